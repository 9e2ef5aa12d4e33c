"""A module's costs in a few numbers, and the instructions that they are charged to."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hloviz_core.analysis.asynchronous import synchronous
from hloviz_core.cost.collectives import collective_runs
from hloviz_core.cost.liveness import estimate_memory
from hloviz_core.cost.memory import MemoryProfile
from hloviz_core.cost.model import CostModel
from hloviz_core.cost.work import flops_with_libraries, is_kernel
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.ir.element_types import BITS, FLOAT
from hloviz_core.progress import reporting
from hloviz_core.words import scaled


class Costs(NamedTuple):
    """What one run costs on one device. Work and traffic count each trip of a loop."""

    instructions: int
    flops: int
    peak_bytes: int
    collective_bytes: int
    copy_bytes: int
    kernels: int
    float_bits: float  # the mean width of the operands of floating-point FLOPs; 0 without any


COST_NAMES = {
    "instructions": "instructions",
    "flops": "FLOPs",
    "peak_bytes": "peak memory",
    "collective_bytes": "collectives",
    "copy_bytes": "copies",
    "kernels": "kernels",
    "float_bits": "bits a FLOP",
}


def format_cost(cost: str, amount: float, signed: bool = False) -> str:
    """Writes an amount of one of the fields of `Costs`."""
    if cost == "float_bits":
        return f"{amount:{'+' * signed}g}"
    return scaled(int(amount), "B" if cost.endswith("bytes") else "", signed)


class Charge(NamedTuple):
    """One instruction's part of a cost."""

    cost: str  # a field of `Costs`
    computation: Computation
    instruction: Instruction
    amount: int


def module_costs(model: CostModel, memory: MemoryProfile | None = None) -> Costs:
    """Measures a module. Without `memory`, its peak is an estimate."""
    totals = Counter[str]()
    widths = Counter[int]()
    for cost, home, op, amount in charges(model):
        totals[cost] += amount
        if cost == "flops" and (bits := _float_bits(home, op)):
            widths[bits] += amount
    mean = sum(bits * flops for bits, flops in widths.items()) / (widths.total() or 1)
    return Costs(
        model.module.instruction_count,
        totals["flops"],
        (memory or estimate_memory(model.module, model.progress)).peak_bytes,
        totals["collective_bytes"],
        totals["copy_bytes"],
        totals["kernels"],
        round(mean, 1),
    )


def charges(model: CostModel) -> Iterator[Charge]:
    """Yields the parts of the FLOPs, the collective and copy bytes, and the kernels."""
    for home, op, flops in model.shares(flops_with_libraries):
        yield Charge("flops", home, op, flops)
    for run in collective_runs(model):
        yield Charge("collective_bytes", run.home, run.collective, run.total_bytes)
    for home in model.computations():
        if (runs := model.runs(home.name)) and not model.is_fused(home.name):
            for op in filter(is_kernel, reporting(home.instructions.values(), model.progress)):
                yield Charge("kernels", home, op, runs)
                if copied := sum(
                    copy.shape.byte_size for _, copy in copies_in(model.module, home, op)
                ):
                    yield Charge("copy_bytes", home, op, runs * copied)


def copies_in(
    module: Module, home: Computation, op: Instruction
) -> Iterable[tuple[Computation, Instruction]]:
    """The copies that a kernel writes to memory: itself, or those that are a fusion's results."""
    if op.opcode in ("copy", "copy-start"):
        return [(home, synchronous(op))]
    if (fused := module.fused(op)) is None:
        return ()
    results = [fused.root.name] if fused.root.opcode != "tuple" else fused.root.operands
    written = (fused[name] for name in results)
    inner = (fused[i.operands[0]] if i.opcode == "bitcast" and i.operands else i for i in written)
    copies = (each for each in inner if each.opcode == "copy" and each.operands)
    # A copy of what the fusion itself computes, in the same layout, writes nothing more.
    pairs = ((each, fused[each.operands[0]]) for each in copies)
    return [
        (fused, new) for new, old in pairs if old.opcode == "parameter" or old.shape != new.shape
    ]


def _float_bits(home: Computation, op: Instruction) -> int:
    """The width that an operation computes in: that of its first floating-point operand."""
    for name in op.operands:
        if name in home and (element_type := home[name].shape.element_type) in FLOAT:
            return BITS[element_type]
    return 0
