"""The costs that differ between the two sides of `hloviz.diff`, in all and by source line."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from hloviz.api.questions.memory import allocated_bytes, reported_profile
from hloviz.api.questions.predicted_time import xla_cycles
from hloviz.api.targets.device import Device, hardware_for, named_hardware
from hloviz.api.targets.module_at_step import ModuleAtStep
from hloviz_core.cost.durations import KernelTimer, in_seconds
from hloviz_core.cost.hardware import Hardware
from hloviz_core.cost.lines import LineChange, LineCosts, costs_by_line, line_changes, same_lines
from hloviz_core.cost.liveness import estimate_memory
from hloviz_core.cost.memory import MemoryProfile
from hloviz_core.cost.source import SourceFinder, SourceLine
from hloviz_core.cost.summary import Costs
from hloviz_core.cost.table import ChargeTable
from hloviz_core.diff.modules import twins
from hloviz_core.ir import Module
from hloviz_core.timing.schedule import predicted_run, timed_costs


class CostChanges(NamedTuple):
    totals: dict[str, tuple[float, float]]
    lines: list[LineChange]
    bases: dict[str, str]  # whose figures the peaks are, and which device the times are for


def charge_tables(a: ModuleAtStep, b: ModuleAtStep, device: Device) -> list[ChargeTable]:
    """Times both sides for one device, and by XLA's estimates only if both have them."""
    hardware = _shared_hardware(a, b) if device is None else named_hardware(device)
    if hardware is None:
        return [ChargeTable(each.module, each.progress) for each in (a, b)]
    cycles = [xla_cycles(each, hardware) for each in (a, b)]
    return [
        ChargeTable(at.module, at.progress, KernelTimer(hardware, own if all(cycles) else None))
        for at, own in zip((a, b), cycles, strict=True)
    ]


def _shared_hardware(a: ModuleAtStep, b: ModuleAtStep) -> Hardware | None:
    """The device of the sides that are dumps, unless they name different ones."""
    devices = [hardware_for(each.given) for each in (a, b) if each.given.dumped]
    names = {each and each.name for each in devices}
    return devices[0] if len(names) == 1 else None


def cost_changes(
    a: ModuleAtStep, b: ModuleAtStep, tables: list[ChargeTable], inputs: tuple[Module, Module]
) -> CostChanges:
    a.progress("comparing costs")
    are_xlas = all(each.given.dumped or each.given.allocated_bytes for each in (a, b))
    reported = [reported_profile(each) if are_xlas else None for each in (a, b)]
    profiles = [each for each in reported if each]
    basis = "XLA's" if profiles[1:] else "estimated"
    if not profiles[1:]:
        profiles = [estimate_memory(each.module) for each in (a, b)]
    sides = list(zip(tables, profiles, strict=True))
    old, new = (timed_costs(*side) for side in sides)
    # A `Compiled` tells only what XLA allocates, so that is what both sides are measured by.
    if are_xlas and not (a.given.dumped and b.given.dumped):
        x, y = (
            allocated_bytes(at, own or estimate, hardware_for(at.given))
            for at, own, estimate in zip((a, b), reported, profiles, strict=True)
        )
        if x and y:
            old, new, basis = old._replace(peak_bytes=x), new._replace(peak_bytes=y), "allocated"
    pairs = zip(Costs._fields, old, new, strict=True)
    totals = _with_seconds({name: (x or 0, y or 0) for name, x, y in pairs if x != y})
    in_a, in_b = (_by_line(*side) for side in sides)
    lines = line_changes(in_a, in_b, same_lines(*inputs, twins(*inputs))) if totals else []
    bases = {"peak_bytes": basis}
    if timer := tables[0].timer:
        bases["seconds"] = timer.hardware.name
    return CostChanges(totals, [x._replace(costs=_with_seconds(x.costs)) for x in lines], bases)


def _by_line(table: ChargeTable, memory: MemoryProfile) -> LineCosts:
    """A line's time is what its kernels add to the total, so without what is hidden."""
    costs = defaultdict[SourceLine | None, Counter[str]](Counter, costs_by_line(table, memory))
    if table.timer:
        sources = SourceFinder(table.module)
        for kernel in predicted_run(table).kernels:
            costs[sources.line(kernel.home.name, kernel.op)]["time"] += kernel.exposed
    return costs


def _with_seconds(costs: Mapping[str, tuple[Any, Any]]) -> dict[str, tuple[float, float]]:
    """Puts `seconds` first, in place of the table's `time` in picoseconds."""
    others = {name: pair for name, pair in costs.items() if name != "time"}
    if "time" not in costs:
        return others
    old, new = map(in_seconds, costs["time"])
    return {"seconds": (old, new)} | others
