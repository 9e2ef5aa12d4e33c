"""What accounts for a difference: the pass behind a cost, the arguments behind a second compile."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import zip_longest
from typing import NamedTuple

from hloviz_core.analysis.mesh import describe_sharding, program_mesh
from hloviz_core.cost.aliasing import argument_path, donated_arguments
from hloviz_core.cost.durations import KernelTimer
from hloviz_core.cost.summary import Costs
from hloviz_core.cost.table import ChargeTable
from hloviz_core.diff.compiles import PassPair
from hloviz_core.diff.spelling import plain_attributes
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.step import PassRun
from hloviz_core.ir import Instruction, Module
from hloviz_core.progress import Progress
from hloviz_core.timing.schedule import timed_costs

_DIGITS = 12  # enough for a picosecond, and too few for the noise of subtracting floats


class CostCause(NamedTuple):
    """Where the gap between two compiles in one cost opens."""

    passes: PassPair | None  # None for their inputs
    change: float  # what that adds to B's cost less A's


def cost_causes(
    a: DumpSource,
    b: DumpSource,
    passes: Sequence[PassPair],
    costs: Mapping[str, tuple[float, float]],
    progress: Progress,
    timer: KernelTimer | None,
) -> dict[str, CostCause]:
    """Finds for each cost a pass at which the gap crosses half of its last width.

    It halves the list of passes, so as to read few snapshots. It does so first among the passes
    that both compiles have, since between those one compile may only be ahead of the other.
    """
    states: list[tuple[PassRun | None, PassRun | None]] = [(None, None)]
    for pair in passes:
        states.append((pair.a or states[-1][0], pair.b or states[-1][1]))
    shared = [
        -1,
        0,
        *(n for n, pair in enumerate(passes[:-1], 1) if pair.a and pair.b),
        len(passes),
    ]

    @cache
    def measured(source: DumpSource, run: PassRun | None) -> Costs:
        progress(f"costs after {run.name}" if run else "costs of the input")
        module = source.module_after(run) if run else source.initial
        return timed_costs(ChargeTable(module, timer=timer))

    def gap(cost: str, state: int) -> float:
        if state < 0:  # before the inputs
            return 0
        old, new = (getattr(x, cost) or 0 for x in map(measured, (a, b), states[state]))
        return float(new - old)

    def crossing(cost: str, among: Sequence[int]) -> tuple[int, int]:
        low, high = 0, len(among) - 1
        while high - low > 1:
            middle = (low + high) // 2
            is_open = gap(cost, among[middle]) / gap(cost, len(passes)) >= 0.5
            low, high = (low, middle) if is_open else (middle, high)
        return among[low], among[high]

    found = {}
    for cost, (old, new) in costs.items():
        if gap(cost, len(passes)) * (new - old) <= 0:
            continue  # our estimate does not show what XLA's figures do
        first, end = crossing(cost, shared)
        before, after = crossing(cost, range(first, end + 1))
        opening = passes[before] if after else None
        found[cost] = CostCause(opening, round(gap(cost, after) - gap(cost, before), _DIGITS))
    return found


class ArgumentChange(NamedTuple):
    """An argument as two modules take it, in words. None where one does not."""

    name: str
    a: str | None
    b: str | None


def argument_changes(a: Module, b: Module) -> Iterator[ArgumentChange]:
    """Yields the arguments that differ in name, shape, sharding or donation."""
    old, new = _arguments(a), _arguments(b)
    if old.keys() == new.keys() or any("op_name" in op.metadata for op in a.entry.parameters):
        pairs = [(name, old.get(name), new.get(name)) for name in old | new]
    else:  # without paths, only their places pair them
        both = zip_longest(old.values(), new.values())
        pairs = [(f"parameter {number}", *each) for number, each in enumerate(both)]
    for name, x, y in pairs:
        if (x and x.meaning) != (y and y.meaning):
            yield ArgumentChange(name, x.words if x else None, y.words if y else None)


class _Taken(NamedTuple):
    meaning: object
    words: str


def _arguments(module: Module) -> dict[str, _Taken]:
    mesh, donated = program_mesh(module), {number for number, _ in donated_arguments(module)}

    def taken(op: Instruction) -> _Taken:
        shape, is_donated = op.shape.without_layout, op.parameter_number in donated
        sharding = plain_attributes(op).get("sharding") or op.attributes.get("sharding")
        words = [shape, describe_sharding(op.sharding, mesh) if op.sharding else ""]
        words.append("donated" * is_donated)
        return _Taken((shape, sharding, is_donated), ", ".join(filter(None, words)))

    return {argument_path(op): taken(op) for op in module.entry.parameters}
