"""Runs the routines of several devices together, so that they meet at collectives."""

from collections import deque
from collections.abc import Hashable, Sequence

from hloviz_core.interpret.arrays import Array, Value
from hloviz_core.interpret.budget import CannotRun
from hloviz_core.interpret.registry import Rendezvous, Routine


def run_alone(routine: Routine) -> Value:
    return run_together([routine])[0]


def run_together(routines: Sequence[Routine]) -> list[Value]:
    """Runs each device until it has to wait at a collective, and returns their results."""
    results: dict[int, Value] = {}
    waiting: dict[Hashable, dict[int, Rendezvous]] = {}
    ready: deque[tuple[int, Sequence[Array] | None]] = deque(
        (d, None) for d in range(len(routines))
    )
    while ready:
        device, answer = ready.popleft()
        try:
            rendezvous = next(routines[device]) if answer is None else routines[device].send(answer)
        except StopIteration as finished:
            results[device] = finished.value
            continue
        place = rendezvous.key, rendezvous.group
        arrived = waiting.setdefault(place, {})
        arrived[device] = rendezvous
        if len(arrived) == len(rendezvous.group):
            del waiting[place]
            answers = rendezvous.exchange([arrived[member].operands for member in rendezvous.group])
            ready.extend(zip(rendezvous.group, answers, strict=True))
    for arrived in waiting.values():
        device, rendezvous = next(iter(arrived.items()))
        absent = next(member for member in rendezvous.group if member not in arrived)
        raise CannotRun(
            f"deadlock: device {device} waits at {rendezvous.site.instruction.name} "
            f"for device {absent}, which never gets there"
        )
    return [results[device] for device in range(len(routines))]
