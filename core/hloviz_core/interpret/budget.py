"""What one machine may spend, and the error for all that it cannot run."""

from dataclasses import dataclass
from math import prod

from hloviz_core.errors import HloError
from hloviz_core.ir import Instruction, Shape

INSTRUCTION_WORK = 5_000
"""Of any instruction, however small. A unit of work is one element read or written."""

_PRODUCTS_PER_UNIT = 16  # BLAS is that much faster than an elementwise op
_BLAS_TYPES = ("f32", "bf16", "f16", "c64", "f8")


class CannotRun(HloError):
    """The interpreter has no value to give, and will not guess one."""


class OverBudget(CannotRun):
    """The module could run, but only with a larger budget."""


@dataclass(frozen=True)
class Budget:
    """The limits on one machine's memory, work, loop iterations and devices."""

    memory: int = 2 << 30  # bytes of the values that are alive at once, over all devices
    work: int = 10**11  # in all that the machine runs
    iterations: int = 100_000  # of one loop
    devices: int = 1024

    def scaled(self, factor: int) -> "Budget":
        limits = (self.memory, self.work, self.iterations, self.devices)
        return Budget(*(limit * factor for limit in limits))

    def check_memory(self, needed: int, what: str) -> None:
        if needed > self.memory:
            raise OverBudget(f"{what} needs {needed:,} bytes, past the budget of {self.memory:,}")

    def check_iterations(self, needed: int, loop: str) -> None:
        if needed > self.iterations:
            raise OverBudget(f"{loop} runs past the budget of {self.iterations:,} iterations")

    def check_work(self, needed: int, what: str) -> None:
        if needed > self.work:
            raise OverBudget(
                f"{what} needs {needed:,} units of work, past the budget of {self.work:,}"
            )


DEFAULT_BUDGET = Budget()


def product_work(result: Shape, operands: tuple[Shape, ...], products: int) -> int:
    """The work of a dot or a convolution that multiplies this many pairs."""
    speed = _PRODUCTS_PER_UNIT if operands[0].element_type.startswith(_BLAS_TYPES) else 1
    return INSTRUCTION_WORK + sum(each.size for each in (result, *operands)) + products // speed


def own_work(instruction: Instruction, operands: tuple[Shape, ...]) -> int:
    """Estimates an instruction's work on one device, without the computations that it calls."""
    opcode, result = instruction.opcode, instruction.shape
    if opcode in ("tuple", "get-tuple-element", "while", "call", "conditional", "fusion"):
        return INSTRUCTION_WORK
    work = INSTRUCTION_WORK + sum(leaf.size for leaf in result.leaves())
    if opcode in ("slice", "dynamic-slice", "gather") or not operands:
        return work
    work += sum(leaf.size for operand in operands for leaf in operand.leaves())
    first = operands[0]
    if opcode in ("reduce-window", "select-and-scatter"):
        windows = operands[1] if opcode == "select-and-scatter" else result.first_leaf
        return work + windows.size * prod(each.size for each in instruction.window)
    if opcode in ("cholesky", "triangular-solve"):
        return work + result.size * first.dims[-1]
    if opcode in ("sort", "topk", "fft"):
        return work * max(first.dims, default=1).bit_length()
    return work
