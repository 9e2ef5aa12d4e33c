"""Points in long work where its thread can be held still, since Python runs one at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_holds: list[Callable[[], None]] = []


def give_way() -> None:
    """Call it every few milliseconds. It does nothing unless a screen is being served."""
    for hold in _holds:
        hold()


@contextmanager
def held_by(hold: Callable[[], None]) -> Iterator[None]:
    """`hold` runs at each such point, on the thread that reached it."""
    _holds.append(hold)
    try:
        yield
    finally:
        _holds.remove(hold)
