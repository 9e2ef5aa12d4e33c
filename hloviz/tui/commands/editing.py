"""Changing the course of our own passes."""

from functools import partial

from rich.text import Text

from hloviz.tui.commands.requests import Menu, Option
from hloviz.tui.commands.stepping import arrive
from hloviz.tui.links import Place
from hloviz.tui.state.session import Mode, Session
from hloviz_core.errors import HloError
from hloviz_core.history.rules import RuleSource, branch
from hloviz_core.history.timeline import History
from hloviz_core.passes import PASSES
from hloviz_core.passes.pipeline import USER_PASS, Pipeline, parse_pipeline
from hloviz_core.rewrite.rule import Pass
from hloviz_core.rewrite.why import Answer, why


def edit_pipeline(session: Session, text: str) -> None:
    """The steps so far stay, and the new pipeline runs on their result."""
    _own_pipeline(session)
    pipeline = parse_pipeline(text, _user_rules(session))
    session.go_on_with(branch(session.timeline, pipeline))
    session.say(f"From here on the passes are {pipeline or 'none'}. n takes the next step.")


def skip_step(session: Session) -> None:
    _own_pipeline(session)
    if (step := session.timeline.last_step) is None or session.mode is not Mode.STEP:
        raise HloError("x skips the step on screen, and none is shown.")
    session.seek(step.number - 1)
    session.go_on_with(branch(session.timeline, skip=True))
    arrive(session, step.number)
    session.say(f"Skipped {step.rewrite.rule} at {step.rewrite.subject}.")


def apply_menu(session: Session) -> Menu:
    _own_pipeline(session)
    firing = [answer for answer in answers(session) if answer.fires]
    if not firing:
        raise HloError(f"No rule fires at {session.place.name}. w says why not.")
    options = [
        Option(
            Text.assemble(
                (each.rule.name, "name"), (f" {each.pass_.name}: {each.reason}", "muted")
            ),
            partial(_apply, answer=each, place=session.place),
        )
        for each in firing
    ]
    return Menu(f"Apply a rule at {session.place.name}", options)


def reload_rules(session: Session) -> None:
    """Starts over from the input, and comes back to the same number of steps."""
    if not (files := session.input.rule_files):
        raise HloError("There are no rules of yours to reload. Start hloviz with --rules FILE.py.")
    from hloviz_core.passes.user_rules import load_rules

    rules = session.workers.wait_for("Loading your rules", lambda _: load_rules(files))
    pipeline = parse_pipeline(str(_own_pipeline(session)), rules)
    position = session.timeline.position
    session.open(History(RuleSource(session.history.source.initial, pipeline)))
    session.say(f"Reloaded {', '.join(file.name for file in files)}.")
    arrive(session, position)


def answers(session: Session) -> list[Answer]:
    """Of every rule on the selected instruction, those of the pipeline first."""
    home, instruction = session.selection()
    passes = {each.name: each for each in session.pipeline.passes} if session.pipeline else {}
    ask = partial(why, session.module.copy(), home.name, instruction.name)
    return session.workers.wait_for(
        "Asking the rules", lambda _: ask({**passes, **PASSES}.values())
    )


def _apply(session: Session, answer: Answer, place: Place) -> None:
    session.go_on_with(branch(session.timeline, apply=(answer, place.computation, place.name)))
    arrive(session, session.timeline.position + 1)


def _own_pipeline(session: Session) -> Pipeline:
    if (pipeline := session.pipeline) is None:
        raise HloError(
            "These steps are not from our passes. E exports the module, to run them on it."
        )
    return pipeline


def _user_rules(session: Session) -> Pass | None:
    return next((each for each in _own_pipeline(session).passes if each.name == USER_PASS), None)
