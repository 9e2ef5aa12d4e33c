"""The one walk along edges: of instructions, of computations, or of a picture's cards."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reached(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> set[T]:
    """Returns everything reachable from `starts`, including `starts`.

    Importing networkx and building its graph would take far longer than this walk.
    """
    found = set(starts)
    waiting = list(found)
    while waiting:
        fresh = set(neighbours(waiting.pop())) - found
        found |= fresh
        waiting += fresh
    return found
