"""Compares the costs of two modules by the line of Python that they are charged to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from hloviz_core.cost.collectives import collective_parts
from hloviz_core.cost.memory import MemoryProfile
from hloviz_core.cost.source import SourceFinder, SourceLine, line_of
from hloviz_core.cost.summary import COLUMNS
from hloviz_core.cost.table import ChargeTable
from hloviz_core.cost.work import transfer
from hloviz_core.ir import Module
from hloviz_core.match.correspondence import Place

LineCosts = Mapping[SourceLine | None, Counter[str]]
"""By line, the amount of each field of `Costs`. None stands for what has no line."""


class LineChange(NamedTuple):
    """A line of the program, which an edit may have moved, with the costs that differ there."""

    a: SourceLine | None
    b: SourceLine | None
    costs: Mapping[str, tuple[float, float]]


def costs_by_line(table: ChargeTable, memory: MemoryProfile) -> LineCosts:
    """Sums the costs by line. A line's part of the peak is its buffers that are alive then."""
    sources = SourceFinder(table.module)
    costs = defaultdict[SourceLine | None, Counter[str]](Counter)
    for row in table.rows():
        total = row.total
        amounts = {cost: n for cost, column in COLUMNS.items() if (n := getattr(total, column))}
        if total.sent and (collective := transfer(row.home, row.op)):
            runs = amounts.pop("collective_bytes") // (collective.shape.byte_size or 1)
            for size, stack in collective_parts(sources, row.home, collective):
                costs[line_of(stack)]["collective_bytes"] += size * runs
        if amounts:
            costs[sources.line(row.home.name, row.op)].update(amounts)
    for each in memory.alive_at(memory.peak_at):
        line = sources.line(each.computation, each.instruction, each.element)
        costs[line]["peak_bytes"] += each.size
    return costs


def same_lines(
    a: Module, b: Module, twins: Iterable[tuple[Place, Place]]
) -> dict[SourceLine, SourceLine]:
    """For a line of B, the line of A that most of its instructions have their twins on."""
    finders = SourceFinder(a), SourceFinder(b)
    votes = Counter[tuple[SourceLine, SourceLine]]()
    for places in twins:
        old, new = (
            finder.own_line(module.computations[home][name])
            for finder, module, (home, name) in zip(finders, (a, b), places, strict=True)
        )
        if old and new:
            votes[old, new] += 1
    found: dict[SourceLine, SourceLine] = {}
    taken = set()
    for old, new in sorted(votes, key=lambda pair: (-votes[pair], pair[0] != pair[1])):
        if old not in taken and new not in found:
            found[new] = old
            taken.add(old)
    return found


def line_changes(
    a: LineCosts, b: LineCosts, moved: Mapping[SourceLine, SourceLine]
) -> list[LineChange]:
    """Lists the lines whose costs differ, first those with the largest share of some cost."""
    taken = set(moved.values())
    pairs: list[tuple[SourceLine | None, SourceLine | None]] = [(x, y) for y, x in moved.items()]
    pairs += [(None if y in taken or y not in a else y, y) for y in b if y and y not in moved]
    paired = {x for x, _ in pairs}
    pairs += [(x, None) for x in a if x and x not in paired]
    changes = []
    for x, y in (*pairs, (None, None)):
        # Only the last pair stands for what has no line. In the others, None is a missing side.
        old = a.get(x, Counter()) if x or not y else Counter()
        new = b.get(y, Counter()) if y or not x else Counter()
        costs = {key: (old[key], new[key]) for key in sorted({*old, *new}) if old[key] != new[key]}
        changes += [LineChange(x, y, costs)] if costs else []
    totals = sum(a.values(), Counter[str]()) | sum(b.values(), Counter[str]())
    return sorted(
        changes,
        key=lambda each: -max(abs(x - y) / totals[key] for key, (x, y) in each.costs.items()),
    )
