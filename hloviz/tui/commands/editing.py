"""Editing the pipeline of hloviz's own passes, and skipping or applying a rule."""

from dataclasses import replace
from functools import partial

from rich.text import Text

from hloviz.api.stepping import branching, recompiling
from hloviz.api.stepping.opened import OfferedModule
from hloviz.tui.commands.requests import Menu, Option
from hloviz.tui.commands.stepping import arrive
from hloviz.tui.links import Place, ToStep
from hloviz.tui.pages.document import document_page
from hloviz.tui.session import Mode, Session
from hloviz_core.errors import HloError
from hloviz_core.rewrite.why import Answer


def edit_pipeline(session: Session, text: str) -> None:
    session.switch_history(branching.with_passes(session.timeline, text))
    pipeline = branching.own_pipeline(session.history)
    session.say(f"From here on the passes are {pipeline or 'none'}. n takes the next step.")


def skip_step(session: Session) -> None:
    branching.own_pipeline(session.history)
    if (step := session.timeline.last_step) is None or session.mode is not Mode.STEP:
        raise HloError("x skips the step on screen, and none is shown.")
    session.seek(step.number - 1)
    session.switch_history(branching.branch(session.timeline, skip=True))
    arrive(session, step.number)
    session.say(f"Skipped {step.rewrite.rule} at {step.rewrite.subject}.")


def without_pass(session: Session) -> None:
    """Opens the difference as a further module, so that `m` leads back."""
    history, row = session.history, session.result_rows.get(session.mode)
    step = history.step(row.number) if isinstance(row, ToStep) else session.timeline.last_step
    if step is None:
        raise HloError("X compiles without the pass on screen, and none is shown.")
    name = step.pass_name
    work = partial(recompiling.without_pass, session.input, history, session.queries.inputs, name)
    found, difference = session.workers.wait_for(f"Compiling without {name}", work)
    if difference:
        modules = session.input.modules or [OfferedModule(session.module.name, "", lambda: history)]
        offered = OfferedModule(f"the difference without {name}", "", lambda: difference)
        kept = session.input.kept if session.input.modules else (history,)
        session.input = replace(session.input, modules=[*modules, offered], kept=kept)
        session.opened = len(modules)
        session.open(difference)
        arrive(session, next((each.number for each in difference if not each.bookkeeping), 0))
        session.say(f"These steps lead to the module compiled without {name}. m goes back.")
    parts = [*found.document(), *found.warning_sentences()]
    session.answer = document_page(parts, f"Without {name}", "esc closes")


def apply_menu(session: Session) -> Menu:
    firing = [answer for answer in rule_answers(session) if answer.fires]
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
    reload = partial(branching.with_rules_reloaded, session.history, files)
    position = session.timeline.position
    session.open(session.workers.wait_for("Loading your rules", lambda _: reload()))
    session.say(f"Reloaded {', '.join(file.name for file in files)}.")
    arrive(session, position)


def rule_answers(session: Session) -> list[Answer]:
    """Asks every rule about the selected instruction."""
    session.selection()
    ask = partial(branching.rule_answers, session.history, session.module.copy(), session.place)
    return session.workers.wait_for("Asking the rules", ask)


def _apply(session: Session, answer: Answer, place: Place) -> None:
    session.switch_history(branching.branch(session.timeline, apply=(answer, *place)))
    arrive(session, session.timeline.position + 1)
