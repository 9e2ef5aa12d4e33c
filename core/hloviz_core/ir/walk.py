"""The walks along edges: of instructions, of computations, or of a picture's cards."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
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


def breadth_first(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Yields everything reachable from `starts` once, nearest first, and only as far as is asked.

    The neighbours of each are looked up after it is yielded.
    """
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for each in found:
        yield each
        for neighbour in neighbours(each):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)


def dependencies_first(names: Sequence[T], dependencies: Callable[[T], Iterable[T]]) -> list[T]:
    """Sorts `names` so that each follows what it depends on, and else keeps their order.

    Dependencies outside `names` are ignored and cycles are cut, so invalid modules print too.
    """
    waiting = set(names)
    ordered = []
    for start in names:
        if start not in waiting:
            continue
        waiting.remove(start)
        if waiting.isdisjoint(dependencies(start)):
            ordered.append(start)
            continue
        stack = [(start, iter(dependencies(start)))]
        while stack:
            name, rest = stack[-1]
            needed = next((each for each in rest if each in waiting), None)
            if needed is None:
                ordered.append(name)
                stack.pop()
            else:
                waiting.remove(needed)
                stack.append((needed, iter(dependencies(needed))))
    return ordered
