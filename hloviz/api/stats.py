"""`hloviz.stats`: instructions, bytes written and FLOPs, by opcode."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from hloviz.api.inputs import Input, Target
from hloviz.api.result import Result, RowLink, Table
from hloviz_core.cost.model import CostModel
from hloviz_core.cost.work import (
    Measure,
    bytes_written,
    equal_work,
    flops,
    flops_with_libraries,
    padded_bytes_written,
)
from hloviz_core.errors import HloError
from hloviz_core.ir import EXTERNAL, Module
from hloviz_core.words import scaled

_HEADINGS = ("instructions", "bytes", "FLOPs", "executed bytes", "executed FLOPs")
_LISTED_LOOPS = 10


class Counts(NamedTuple):
    """`bytes` and `flops` count a loop once, as XLA does. The executed ones count every trip."""

    instructions: int
    bytes: int
    flops: int
    executed_bytes: int
    executed_flops: int


@dataclass(frozen=True)
class LoopTrips:
    name: str
    computation: str
    trips: int | None  # None where it depends on the data


@dataclass(frozen=True)
class ModuleStats:
    name: str
    computations: int
    total: Counts
    argument_bytes: int
    result_bytes: int
    opcodes: Mapping[str, Counts]  # the most frequent first; they add up to the total
    loops: tuple[LoopTrips, ...]
    padded_bytes: int  # as `total.bytes`, with the padding of tiles


@dataclass(frozen=True, repr=False)
class Stats(Result):
    """The counts of each module that the target holds."""

    modules: tuple[ModuleStats, ...]

    def to_json(self) -> dict[str, Any]:
        return {"modules": [_as_json(each) for each in self.modules]}

    def _parts(self) -> Iterator[str | Table]:
        repeats = any(each.total[1:3] != each.total[3:] for each in self.modules)
        headings = _HEADINGS if repeats else _HEADINGS[:3]

        def cells(counts: Counts) -> list[str]:
            return [f"{counts.instructions:,}", *map(scaled, counts[1 : len(headings)])]

        if len(self.modules) != 1:
            rows = [[m.name, f"{m.computations:,}", *cells(m.total)] for m in self.modules]
            yield Table(("module", "computations", *headings), rows)
            return
        (found,) = self.modules
        yield found.name
        facts = [
            ("computations", f"{found.computations:,}"),
            ("instructions", f"{found.total.instructions:,}"),
            ("argument bytes", scaled(found.argument_bytes)),
            ("result bytes", scaled(found.result_bytes)),
        ]
        if found.padded_bytes != found.total.bytes:
            facts.append(("bytes with tile padding", scaled(found.padded_bytes)))
        yield from (Table((), facts), "")
        rows = [[opcode, *cells(counts)] for opcode, counts in found.opcodes.items()]
        yield Table(("opcode", *headings), [*rows, ["total", *cells(found.total)]])
        if found.loops:
            yield from ("", *_loop_table(found.loops))


def stats(
    target: Target,
    *,
    module: str | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
) -> Stats:
    """Counts the instructions, bytes written and FLOPs of each module, by opcode."""
    given = Input(target, module, num_partitions, replica_count)
    found = tuple(map(module_stats, given.every_module()))
    return Stats(found, warnings=tuple(given.warnings))


def module_stats(module: Module) -> ModuleStats:
    groups = {c.name: equal_work(c.instructions.values()) for c in module.computations.values()}

    def by_opcode(model: CostModel, measure: Measure) -> Counter[str]:
        shares = Counter[str]()
        for _, instruction, share in model.shares(measure, groups):
            shares[instruction.opcode] += share
        return shares

    counts = Counter([each.opcode for _, each in module.walk()])
    del counts[EXTERNAL]
    once, looped = CostModel(module, count_loops=False), CostModel(module)
    loops = tuple(LoopTrips(i.name, home, looped.trips(home, i)) for home, i in looped.loops())
    columns = [
        counts,
        by_opcode(once, bytes_written),
        by_opcode(once, flops),
        by_opcode(looped, bytes_written),
        by_opcode(looped, flops_with_libraries),
    ]
    ranked = sorted(counts, key=lambda opcode: (-counts[opcode], opcode))
    return ModuleStats(
        module.name,
        len(module.computations),
        Counts._make(column.total() for column in columns),
        sum(parameter.shape.byte_size for parameter in module.entry.parameters),
        module.entry.root.shape.byte_size,
        {opcode: Counts._make(column[opcode] for column in columns) for opcode in ranked},
        loops,
        by_opcode(once, padded_bytes_written).total(),
    )


def refuse_uncountable(name: str, *counts: int) -> None:
    """Raises `HloError` for a count that readers of JSON would take for infinity."""
    if max(counts, default=0) > sys.float_info.max:
        raise HloError(f"the counts of {name} are too large for JSON. Leave out --json")


def _as_json(found: ModuleStats) -> dict[str, Any]:
    refuse_uncountable(
        found.name, *found.total, found.padded_bytes, found.argument_bytes, found.result_bytes
    )
    return {
        "name": found.name,
        "computations": found.computations,
        **found.total._asdict(),
        "padded_bytes": found.padded_bytes,
        "argument_bytes": found.argument_bytes,
        "result_bytes": found.result_bytes,
        "opcodes": {opcode: counts._asdict() for opcode, counts in found.opcodes.items()},
        "loops": [asdict(loop) for loop in found.loops],
    }


def _loop_table(loops: tuple[LoopTrips, ...]) -> Iterator[str | Table]:
    shown = sorted(loops, key=lambda loop: loop.trips is not None)[:_LISTED_LOOPS]
    rows = [
        (loop.name, "unknown, counted once" if loop.trips is None else f"{loop.trips:,}")
        for loop in shown
    ]
    links = [RowLink(None, loop.computation, loop.name) for loop in shown]
    yield Table(("loop", "trips"), rows, links=links)
    if len(loops) > len(shown):
        yield f"and {len(loops) - len(shown):,} more, which --json lists"
