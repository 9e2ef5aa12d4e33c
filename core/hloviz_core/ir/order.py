"""A stable topological order, for instructions and for computations."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

_Name = TypeVar("_Name", bound=Hashable)


def dependencies_first(
    names: Sequence[_Name], dependencies: Callable[[_Name], Iterable[_Name]]
) -> list[_Name]:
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
