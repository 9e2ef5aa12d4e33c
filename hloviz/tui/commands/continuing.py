"""Breakpoints, and running to one."""

from collections import Counter
from functools import partial

from rich.text import Text

from hloviz.api.stepping.breakpoints import KINDS, Breakpoint, names_in, parse_breakpoint
from hloviz.tui.commands.requests import Menu, Option
from hloviz.tui.commands.stepping import arrive
from hloviz.tui.session import Mode, Session
from hloviz.tui.state.messages import Message
from hloviz_core.errors import did_you_mean
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History
from hloviz_core.words import counted


def continue_(session: Session, direction: int = 1) -> None:
    """Runs to the next breakpoint or step that differs. If interrupted, it stays where it is."""
    session.jump_list.leave(session.here)
    start = session.timeline.position
    number = start + direction
    while step := session.background.step(number):
        session.seek(number)
        if stop := _stop_at(session, step):
            arrive(session, number)
            session.message = stop
            return
        number += direction
    arrive(session, number)
    session.message = _no_stop_message(session, start, range(start + direction, number, direction))


def breakpoint_menu(session: Session) -> Menu:
    offered = []
    if step := session.last_step:
        offered += [Breakpoint("rule", step.rewrite.rule), Breakpoint("pass", step.pass_name)]
    if selected := session.find(session.place):
        own = [Breakpoint("instruction", selected.name), Breakpoint("opcode", selected.opcode)]
        offered = own + offered if session.mode is Mode.MODULE else offered + own
    offered += [*session.breakpoints, Breakpoint("verdict", "inexact")]
    offered += [Breakpoint("pass", run.name) for run in session.history.passes]
    offered += [Breakpoint("rule", each.rewrite.rule) for each in session.history.steps]
    options = [
        Option(
            Text.assemble(
                ("◆ ", "breakpoint") if each in session.breakpoints else "  ",
                (f"{each.kind} ", "muted"),
                each.name,
            ),
            partial(toggle_breakpoint, which=each),
        )
        for each in dict.fromkeys(offered)
    ]
    hint = f"choose one, or type {'|'.join(KINDS[:4])} NAME"
    return Menu("Set or clear a breakpoint", options, hint, _toggle_typed)


def toggle_breakpoint(session: Session, which: Breakpoint) -> None:
    if which in session.breakpoints:
        session.breakpoints.remove(which)
        session.say(f"Cleared the breakpoint on {which}.")
    else:
        session.breakpoints.append(which)
        session.say(f"Breakpoint on {which}. c continues to it, and C goes backwards.")
        if which.kind != "verdict":
            session.message = _never_hit_warning(session.history, which) or session.message


def _toggle_typed(session: Session, text: str) -> None:
    toggle_breakpoint(session, parse_breakpoint(text))


def _stop_at(session: Session, step: StepRecord) -> Message | None:
    previous = session.history.step(step.number - 1)

    def hit(status: str = "") -> Message | None:
        hits = (each for each in session.breakpoints if each.stops_at(step, previous, status))
        return next((Message(f"Stopped at the breakpoint on {each}.") for each in hits), None)

    if stop := hit():
        return stop
    verdict = session.background.verdict(step.number)
    if verdict.status == "differs":
        return Message(f"Step {step.number:,} changes the result. e exports it.", "wrong")
    return hit(verdict.status)


def _no_stop_message(session: Session, start: int, passed: range) -> Message:
    """Says that no step differed on the way, and what was not cleared."""
    end, way = ("end", "after") if passed.step > 0 else ("input", "before")
    stretch = f" {way} step {start:,}" if start else ""
    sentences = [f"Reached the {end}: no breakpoint, and no step{stretch} differs."]
    statuses = Counter[str](session.background.verdict(number).status for number in passed)
    doubtful = [status for status in ("inexact", "unchecked") if statuses[status]]
    if doubtful:
        counts = " and ".join(f"{statuses[status]:,} {status}" for status in doubtful)
        sentences.append(f"It passed {counts}; to list such steps, press F and type {doubtful[0]}.")
    if others := session.input.modules[1:]:
        sentences.append(f"m offers {counted(len(others), 'other module')}.")
    return Message(" ".join(sentences), "warning" if doubtful else "note")


def _never_hit_warning(history: History, which: Breakpoint) -> Message | None:
    """Warns of a breakpoint that no step meets, since its name may be misspelt."""
    so_far = "" if history.complete else " so far"
    names = {name for step in history.steps for name in names_in(step, which.kind)}
    if which.name in names:
        return None
    ran = which.kind == "pass" and any(run.name == which.name for run in history.passes)
    hint = "" if ran else did_you_mean(which.name, names)
    return Message(f"Breakpoint on {which}, but no step{so_far} meets it.{hint}", "warning")
