"""Runs the routines of several devices together, so that they meet at collectives."""

from collections import deque
from collections.abc import Hashable, Sequence

from hloviz_core.interpret.arrays import Array, Value
from hloviz_core.interpret.budget import CannotRun
from hloviz_core.interpret.registry import Meeting, Routine


def run_alone(routine: Routine) -> Value:
    return run_together([routine])[0]


def run_together(routines: Sequence[Routine]) -> list[Value]:
    """Runs each device until it has to wait at a collective, and returns their results."""
    results: dict[int, Value] = {}
    waiting: dict[Hashable, dict[int, Meeting]] = {}
    ready: deque[tuple[int, Sequence[Array] | None]] = deque(
        (d, None) for d in range(len(routines))
    )
    while ready:
        device, answer = ready.popleft()
        try:
            meeting = next(routines[device]) if answer is None else routines[device].send(answer)
        except StopIteration as finished:
            results[device] = finished.value
            continue
        place = meeting.key, meeting.group
        arrived = waiting.setdefault(place, {})
        arrived[device] = meeting
        if len(arrived) == len(meeting.group):
            del waiting[place]
            answers = meeting.exchange([arrived[member].operands for member in meeting.group])
            ready.extend(zip(meeting.group, answers, strict=True))
    for arrived in waiting.values():
        device, meeting = next(iter(arrived.items()))
        absent = next(member for member in meeting.group if member not in arrived)
        raise CannotRun(
            f"deadlock: device {device} waits at {meeting.site.instruction.name} "
            f"for device {absent}, which never gets there"
        )
    return [results[device] for device in range(len(routines))]
