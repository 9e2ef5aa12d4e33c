"""Predicts the time of a module, and describes the kernels of any timed run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from hloviz.api.questions.timing import Exchange, KernelTime, Timing
from hloviz.api.targets.device import hardware_for
from hloviz.api.targets.module_at_step import ModuleAtStep
from hloviz_core.analysis.asynchronous import synchronous
from hloviz_core.analysis.devices import is_global
from hloviz_core.cost.collectives import CollectiveRun, collective_runs
from hloviz_core.cost.durations import KernelTimer, in_seconds
from hloviz_core.cost.hardware import Hardware
from hloviz_core.cost.source import SourceFinder
from hloviz_core.cost.summary import unknown_costs
from hloviz_core.cost.table import ChargeTable
from hloviz_core.errors import HloError
from hloviz_core.progress import reporting
from hloviz_core.timing.run import COMPUTATION, TimedRun
from hloviz_core.timing.schedule import predicted_run

_STRIP_PARTS = 560  # as many as the widest strip has columns


def predicted_timing(at: ModuleAtStep, hardware: Hardware) -> Timing:
    table = timed_table(at, hardware)
    run = predicted_run(table)
    return Timing(
        at.title,
        in_seconds(run.time),
        "xla" if table.timer and table.timer.cycles else "estimate",
        hardware.name,
        tuple(kernel_times(table, run)),
        unknown_costs(table),
        tuple(_notes(table, run)),
        lane_shares(run),
    )


def timed_table(at: ModuleAtStep, hardware: Hardware | None) -> ChargeTable:
    """The table with time, in which XLA's own estimates stand for ours where they apply."""
    timer = KernelTimer(hardware, xla_cycles(at, hardware)) if hardware else None
    return ChargeTable(at.module, at.progress, timer)


def xla_cycles(at: ModuleAtStep, hardware: Hardware) -> dict[str, int]:
    """XLA's own estimates by kernel. They are of a dump's last module, on its own TPU."""
    if not (hardware.is_tpu and at.given.dumped and at.module.is_scheduled and at.is_last):
        return {}
    from hloviz_core.dump.reports.device import estimated_cycles

    own = hardware_for(at.given)
    if own is None or own.name != hardware.name:
        return {}
    cycles = at.report(estimated_cycles, "XLA's own estimates are not used") or {}
    return {op.name: cycles[op.name] for _, op in at.module.walk() if op.name in cycles}


def lane_shares(run: TimedRun) -> dict[str, list[float]]:
    lanes = run.lanes.items()
    return {name: x.shares(_STRIP_PARTS) for name, x in lanes if x.busy or name == COMPUTATION}


def kernel_times(
    table: ChargeTable, run: TimedRun, is_measured: bool = False
) -> Iterator[KernelTime]:
    """Describes the kernels of a run, the slowest first."""
    sources = SourceFinder(table.module)
    collectives = defaultdict[tuple[str, str], list[CollectiveRun]](list)
    for each in collective_runs(table):
        collectives[each.computation.name, each.instruction.name].append(each)
    for kernel in reporting(sorted(run.kernels, key=lambda each: -each.time), table.progress):
        home, op = kernel.home, kernel.op
        inside = collectives.get((home.name, op.name), [])
        is_unknown = table.charged(home.name, op.name).unknown
        yield KernelTime(
            op.name,
            home.name,
            inside[0].collective.opcode if inside else synchronous(op).opcode,
            kernel.lane,
            in_seconds(kernel.time),
            in_seconds(kernel.exposed),
            not kernel.is_asynchronous,
            kernel.trips if is_measured or table.runs.is_known(home.name) else None,
            None if is_unknown else table.bound(home, op),
            sources.line(home.name, op),
            sources.calls(home.name, op),
            _exchange(table, inside, kernel.trips) if inside else None,
        )


def _exchange(table: ChargeTable, inside: list[CollectiveRun], trips: int) -> Exchange:
    size, first = trips * sum(x.collective.shape.byte_size for x in inside), inside[0].collective
    with suppress(HloError):  # a malformed attribute, which the verifier reports
        if table.timer is None:
            return Exchange(size, first.replica_groups.group_size, None)
        if first.opcode not in ("send", "recv"):
            spread = table.timer.spread(table.module, first)
            return Exchange(size, spread.size, spread.crosses_hosts)
    return Exchange(size, None, None)


def _notes(table: ChargeTable, run: TimedRun) -> Iterator[str]:
    module, cycles = table.module, table.timer.cycles if table.timer else {}
    if own := [each for each in run.kernels if each.op.name in cycles]:
        share = sum(each.time for each in own) / (run.time or 1)
        yield f"{share:.0%} of that is from XLA's own estimated_cycles, and the rest from hloviz's."
        yield "Both are estimates, and nothing was run."
    else:
        yield "An estimate from each kernel's FLOPs and bytes. Nothing was run."
    if not module.is_scheduled:
        yield "It has no schedule yet: nothing overlaps, and what is not fused yet is a kernel."
    if is_global(module):
        yield "It is not partitioned yet, so one device has all the work."
