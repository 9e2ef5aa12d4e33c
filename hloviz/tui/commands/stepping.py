"""Moving along the timeline."""

from hloviz.api.stepping.compiled import END
from hloviz.tui.links import Place
from hloviz.tui.session import Mode, Session
from hloviz_core.errors import HloError
from hloviz_core.history.step import StepRecord
from hloviz_core.words import counted


def arrive(
    session: Session, position: int, mode: Mode = Mode.STEP, place: Place | None = None
) -> None:
    """Shows the step at a position, or in `Mode.PASS` all of the pass that holds it."""
    session.seek(end_of_pass(session, position) if mode is Mode.PASS else position)
    session.show(mode, place)
    session.answer = None
    session.outline.reveal(session.last_step if mode is Mode.STEP else None)


def next_step(session: Session) -> None:
    if session.position == END or session.background.step(session.position + 1) is None:
        raise _at_end(session)
    arrive(session, session.timeline.position + 1)


def previous_step(session: Session) -> None:
    _last_step(session)
    arrive(session, session.timeline.position - 1)


def skip_bookkeeping(session: Session, direction: int = 1) -> None:
    """Goes to the nearest step that does more than tidy up."""
    if session.position == END and direction > 0:
        raise _at_end(session)
    start = session.timeline.position
    number = start + direction
    while (step := session.background.step(number)) and step.bookkeeping:
        number += direction
    if direction < 0:
        _last_step(session)
    elif step is None and number > start + 1:
        raise HloError("Only bookkeeping follows. n visits it.")
    elif step is None:
        raise _at_end(session)
    arrive(session, number)
    if skipped := abs(number - start) - 1:
        session.say(f"Skipped {counted(skipped, 'step')} of bookkeeping.")


def next_pass(session: Session) -> None:
    """Goes to the next pass's first step, or to all of it where passes are shown whole."""
    if session.position == END:
        raise _at_end(session)
    end = end_of_pass(session, session.position)
    if session.background.step(end + 1):
        arrive(session, end + 1, Mode.PASS if session.mode is Mode.PASS else Mode.STEP)
    elif end > session.timeline.position:
        arrive(session, end)
        session.say("No later pass changes anything, so this is the last step.")
    else:
        raise _at_end(session)


def previous_pass(session: Session) -> None:
    before = session.history.numbers_in(_last_step(session).run.index).start - 1
    if step := session.history.step(before):
        first = session.history.numbers_in(step.run.index).start
        arrive(session, first, Mode.PASS if session.mode is Mode.PASS else Mode.STEP)
    else:
        arrive(session, 0)


def end_of_pass(session: Session, number: int) -> int:
    """The last step of the pass that holds this one."""
    if step := session.history.step(number):
        number = session.history.numbers_in(step.run.index)[-1]
        while (following := session.background.step(number + 1)) and following.run == step.run:
            number += 1
    return number


def to_result(session: Session) -> None:
    go_to(session, END)
    entry = session.module.entry
    session.show(Mode.MODULE, Place(entry.name, entry.header.root))


def go_to(session: Session, position: int) -> None:
    session.jump_list.leave(session.here)
    arrive(session, position)


def go_to_whole_pass(session: Session, number: int) -> None:
    session.jump_list.leave(session.here)
    session.left_for_pass = number
    arrive(session, number, Mode.PASS)


def go_to_typed(session: Session, text: str) -> None:
    digits = text.strip().replace(",", "")
    if not digits.isdecimal() or len(digits) > 18:
        raise HloError("A step is a number, and 0 is the input.")
    go_to(session, int(digits))
    if session.timeline.position < int(digits):
        session.say(f"The last step is {session.timeline.position:,}.")


def toggle_whole_pass(session: Session) -> None:
    number = _last_step(session).number
    if session.mode is Mode.PASS:
        is_within = session.shown_steps[0].number <= session.left_for_pass <= number
        arrive(session, session.left_for_pass if is_within else number)
    else:
        go_to_whole_pass(session, number)


def toggle_unified(session: Session) -> None:
    session.unified = not session.unified
    session.say(
        "Changes show as a unified diff." if session.unified else "Changes show side by side."
    )


def toggle_grouping(session: Session) -> None:
    session.outline.grouped = not session.outline.grouped
    session.jumps += 1


def filter_steps(session: Session, text: str) -> None:
    session.outline.filter = text.strip()


def _last_step(session: Session) -> StepRecord:
    """The step that led here. Raises `HloError` at the input."""
    if (step := session.timeline.last_step) is None:
        raise HloError("This is the input, before any step. n takes the first.")
    return step


def _at_end(session: Session) -> HloError:
    if session.position:
        return HloError("This is the last step.")
    return HloError("No pass changes this module. w says why a rule does not fire.")
