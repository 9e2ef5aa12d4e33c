"""Parts of a computation around some instructions. Control dependencies count as edges."""

from collections.abc import Collection, Iterable
from heapq import heappop, heappush, nsmallest
from itertools import count
from math import log2

from hloviz_core.ir import Computation
from hloviz_core.ir.walk import dependencies_first, reached


def nearest(computation: Computation, seeds: Iterable[str], limit: int) -> list[str]:
    """At most `limit` names: the seeds, then their neighbours, nearest first.

    An edge is longer the more edges run beside it, so a constant with a thousand users does not
    crowd out the chain that a seed is on. The cost follows `limit`, not the computation, and a
    greater limit only adds names.
    """
    arrival = count()
    frontier = [(0.0, next(arrival), name) for name in seeds]
    found: dict[str, None] = {}
    while frontier and len(found) < limit:
        distance, _, name = heappop(frontier)
        if name in found or name not in computation:
            continue
        found[name] = None
        operands = dict.fromkeys(computation[name].predecessors)
        users = computation.successors(name)
        for neighbours, degree, length in (
            (operands, len(operands), 1.0),
            (nsmallest(limit, users, key=computation.place), len(users), 1.25),
        ):
            for neighbour in neighbours:
                heappush(frontier, (distance + length + log2(degree), next(arrival), neighbour))
    return list(found)


def dependencies(computation: Computation, name: str) -> set[str]:
    """The instruction and all that it depends on."""
    return reached(
        [name], lambda each: computation[each].predecessors if each in computation else ()
    )


def dependents(computation: Computation, name: str) -> set[str]:
    """The instruction and all that depends on it."""
    return reached([name], computation.successors)


def between(computation: Computation, one: str, other: str) -> set[str]:
    """All that lies on a path from either to the other. Empty where there is no path."""
    for source, target in ((one, other), (other, one)):
        if target in (below := dependents(computation, source)):
            return below & dependencies(computation, target)
    return set()


def in_order(computation: Computation, names: Collection[str]) -> list[str]:
    """`names` by rank, each after those of them that it depends on."""
    ranked = sorted(names, key=computation.place)
    return dependencies_first(ranked, lambda name: computation[name].predecessors)
