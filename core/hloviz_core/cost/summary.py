"""A module's costs in a few numbers."""

from typing import Any, NamedTuple

from hloviz_core.cost.durations import in_seconds
from hloviz_core.cost.liveness import estimate_peak
from hloviz_core.cost.memory import MemoryProfile
from hloviz_core.cost.table import ChargeTable
from hloviz_core.cost.work import Amounts
from hloviz_core.words import counted, duration, listed, scaled


class Costs(NamedTuple):
    """What one run costs on one device. Work and traffic count each trip of a loop."""

    instructions: int
    flops: int
    peak_bytes: int
    collective_bytes: int
    copy_bytes: int
    kernels: int
    float_bits: float  # the mean width of the operands of floating-point FLOPs; 0 without any
    time: int | None = None  # predicted, in picoseconds; None without a device

    @property
    def seconds(self) -> float | None:
        return None if self.time is None else in_seconds(self.time)


COST_NAMES = {
    "instructions": "instructions",
    "flops": "FLOPs",
    "peak_bytes": "peak memory",
    "collective_bytes": "collectives",
    "copy_bytes": "copies",
    "kernels": "kernels",
    "float_bits": "bits a FLOP",
    "time": "time",
}

COLUMNS = {
    "collective_bytes": "sent",
    "copy_bytes": "copied",
    "flops": "flops",
    "kernels": "kernels",
}
"""The fields of `Costs` that are sums of rows, each with its column in the table of charges."""


class UnknownCost(NamedTuple):
    """An instruction whose cost is known only in part, so that totals are lower bounds."""

    name: str
    computation: str
    opcode: str
    reason: str  # a sentence without its subject


def format_cost(cost: str, amount: float, signed: bool = False) -> str:
    """Writes an amount of one of the fields of `Costs`, or of its `seconds`."""
    if cost == "time":
        return duration(in_seconds(int(amount)), signed)
    if cost == "seconds":
        return duration(amount, signed)
    if cost == "float_bits":
        return f"{amount:{'+' * signed}g}"
    return scaled(int(amount), "B" if cost.endswith("bytes") else "", signed)


def module_costs(table: ChargeTable, memory: MemoryProfile | None = None) -> Costs:
    """Sums up a module. Without `memory`, its peak is an estimate."""
    sums = summed_costs(table.total)
    return Costs(
        instructions=table.module.instruction_count,
        peak_bytes=memory.peak_bytes if memory else estimate_peak(table.module, table.progress),
        **sums,
    )


def summed_costs(total: Amounts) -> dict[str, Any]:
    """The fields of `Costs` that follow from a table's total, without a walk of the module."""
    sums = {cost: getattr(total, column) for cost, column in COLUMNS.items()}
    return sums | {"float_bits": round(total.float_bits / (total.float_flops or 1), 1)}


def unknown_costs(table: ChargeTable) -> tuple[UnknownCost, ...]:
    return tuple(
        UnknownCost(op.name, home.name, op.opcode, work.why_unknown)
        for home, op, work, _ in table.unknown()
    )


def describe_unknown(unknown: tuple[UnknownCost, ...]) -> str:
    """Says what is not known, as `the work of 2 kernels (eigh.1 and qr.3)`."""
    loops = [each.name for each in unknown if each.opcode == "while"]
    others = [each.name for each in unknown if each.opcode != "while"]
    causes = [
        f"{what} of {counted(len(names), noun)} ({listed(names, 3)})"
        for what, noun, names in (
            ("the work", "kernel", others),
            ("the further trips", "loop", loops),
        )
        if names
    ]
    return " and ".join(causes)
