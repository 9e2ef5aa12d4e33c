"""What one run of one instruction costs, apart from the computations that it runs whole."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from operator import add, mul, sub
from typing import Literal, NamedTuple

from hloviz_core.analysis.asynchronous import is_chained, synchronous
from hloviz_core.cost.flops import flops
from hloviz_core.cost.libraries import declared_cost, library_flops
from hloviz_core.cost.traffic import copies_in, traffic
from hloviz_core.errors import HloError
from hloviz_core.ir import EXTERNAL, Computation, Instruction, Module, Shape
from hloviz_core.ir.element_types import BITS, FLOAT
from hloviz_core.ir.opcodes import OPCODES, async_stage
from hloviz_core.ir.shape import UNBOUNDED
from hloviz_core.ir.targets import target_facts

NO_WORK = frozenset(
    {name for name, facts in OPCODES.items() if facts.aliases} - {"send"}
    | {"after-all", "constant", "send-done", EXTERNAL}
)
"""The opcodes that never cost anything."""

BY_SHAPES = frozenset(
    {name for name, facts in OPCODES.items() if facts.elementwise}
    | {"broadcast", "concatenate", "dynamic-slice", "dynamic-update-slice", "gather", "iota"}
    | {"pad", "reshape", "reverse", "slice", "transpose"}
)
"""The opcodes whose work follows from the shapes of their result and operands."""

_BY_SHAPES_AND_CALLEES = frozenset(
    ("all-gather", "all-reduce", "all-to-all", "reduce", "reduce-scatter", "scatter", "sort")
)


class Amounts(NamedTuple):
    """The columns of the table of charges. Each adds up over instructions and over their runs."""

    flops: int = 0
    float_flops: int = 0  # those on floating-point operands
    float_bits: int = 0  # the width of those operands, summed over these FLOPs
    read: int = 0
    written: int = 0
    padded: int = 0  # as `written`, with the padding of tiles
    sent: int = 0  # the bytes in the results of collectives, and those of transfers
    copied: int = 0
    kernels: int = 0
    unknown: int = 0  # runs of kernels and loops whose cost is known only in part
    # These are in picoseconds, and 0 in a table without a timer.
    matrix: int = 0  # the time of the FLOPs of products alone
    vector: int = 0  # that of the other FLOPs
    network: int = 0  # that of the collectives alone
    time: int = 0  # that of the kernels, as if none overlapped

    def plus(self, other: Amounts) -> Amounts:
        return _new_amounts(map(add, self, other))

    def minus(self, other: Amounts) -> Amounts:
        return _new_amounts(map(sub, self, other))

    def times(self, factors: Amounts) -> Amounts:
        """Multiplies each column by its own factor."""
        return _new_amounts(map(mul, self, factors))

    @staticmethod
    def total(amounts: Iterable[Amounts]) -> Amounts:
        if len(rows := list(amounts)) == 1:
            return rows[0]
        return _new_amounts(map(sum, zip(*rows, strict=True))) if rows else Amounts()

    @staticmethod
    def each(count: int) -> Amounts:
        """The factors that multiply every column by the same number."""
        return Amounts._make([count] * len(Amounts._fields))


_new_amounts: Callable[[Iterable[int]], Amounts] = partial(
    tuple.__new__, Amounts
)  # `_make`, quicker

Bound = Literal["compute", "memory", "network", "launch"]


class Work(NamedTuple):
    amounts: Amounts = Amounts()
    flop_type: str = ""  # the element type that its FLOPs compute on
    why_unknown: str = ""  # what is missing from the amounts, as the end of a sentence
    bound: Bound | None = None  # what takes the most time, in a table with a timer


FREE = Work()


def is_kernel(op: Instruction) -> bool:
    """Whether it launches work of its own on the device, when it stands outside a fusion."""
    if op.opcode == "custom-call":
        return target_facts(op).is_kernel
    if (stage := async_stage(op.opcode)) and stage.stage != "start":
        return False
    return op.opcode not in NO_WORK and not (synchronous(op) if stage else op).facts.control_flow


class WorkMeter:
    """Measures instructions, and those that must do the same work only once."""

    def __init__(self, module: Module, flops_in: Callable[[str], int]) -> None:
        """`flops_in` gives the FLOPs of a computation that an instruction applies to elements."""
        self._module, self._flops_in = module, flops_in
        self._known: dict[Hashable, Work] = {}
        self._alive: list[list[Shape]] = []  # the shapes whose identities are in the keys

    def __call__(self, home: Computation, op: Instruction) -> Work:
        opcode, callees = op.opcode, op.attributes.callees
        detail: Hashable
        if opcode in BY_SHAPES and not callees:
            detail = None
        elif opcode == "dot" and not callees:
            detail = op.attributes.get("lhs_contracting_dims")
        elif opcode in _BY_SHAPES_AND_CALLEES and not is_chained(op):
            present = self._module.computations
            detail = tuple([self._flops_in(each) if each in present else each for each in callees])
        else:
            return work_of(self._module, home, op, self._flops_in)
        # The reader shares one object among equal shapes, and an identity is quick to hash.
        body = home.instructions
        shapes = [op.shape]
        for name in op.operands:
            shapes.append(body[name].shape)
        key = (opcode, detail, *map(id, shapes))
        if (work := self._known.get(key)) is None:
            work = self._known[key] = work_of(self._module, home, op, self._flops_in)
            self._alive.append(shapes)
        return work


def work_of(
    module: Module, home: Computation, op: Instruction, flops_in: Callable[[str], int]
) -> Work:
    """Measures an instruction. One that costs nothing itself gives `FREE`."""
    if missing := [name for name in op.callees if name not in module.computations]:
        why_unknown = f"calls {missing[0]}, which the text lacks"
    else:
        why_unknown = ""
    if not is_kernel(op):
        return Work(Amounts(unknown=1), "", why_unknown) if why_unknown else FREE
    plain = synchronous(op)
    operands = [home[name].shape for name in op.operands]
    read, results = (0, []) if op.opcode == "send" else traffic(module, plain, operands)
    written = sum(each.byte_size for each in results)
    if op.opcode == "custom-call" and (declared := declared_cost(op)):
        count: int | None = declared.flops
        read = max(declared.bytes_accessed - written, 0) if declared.bytes_accessed else read
    else:
        count = 0 if _is_later_link(home, op) else _flops(plain, operands, flops_in)
    if count is None:
        what = plain.string("custom_call_target") or plain.opcode
        why_unknown = f"runs {what}, whose FLOPs are not known"
    elif op.shape.dynamic and UNBOUNDED in op.shape.dims:
        why_unknown = "has a dimension without a bound, which is counted as 1"
    flop_type = _flop_type(operands or [plain.shape]) if count else ""
    float_flops = (count or 0) if flop_type in FLOAT else 0
    amounts = Amounts(
        flops=count or 0,
        float_flops=float_flops,
        float_bits=float_flops and float_flops * BITS[flop_type],
        read=read,
        written=written,
        padded=sum(each.padded_byte_size for each in results),
        sent=moved.shape.byte_size if (moved := transfer(home, op)) else 0,
        copied=sum(copy.shape.byte_size for _, copy in copies_in(module, home, op)),
        kernels=1,
        unknown=int(bool(why_unknown)),
    )
    return Work(amounts, flop_type, why_unknown)


def transfer(home: Computation, op: Instruction) -> Instruction | None:
    """The operation between devices that an instruction is or starts, with the shape that moves.

    A `recv` counts only without its `send`, since one program for all devices has both.
    """
    if op.opcode not in ("send", "recv"):
        plain = synchronous(op)
        return plain if plain.facts.collective and not _is_later_link(home, op) else None
    if op.flag("is_host_transfer") or (op.opcode == "recv" and _has_send(home, op)):
        return None
    return op._replace(shape=op.shape.at((0,)))


def bears_on_transfers(op: Instruction) -> bool:
    """Whether `transfer` looks for it beside another instruction of its computation."""
    return op.opcode == "send" or (
        op.opcode == "custom-call" and bool(target_facts(op).async_stage)
    )


def _has_send(home: Computation, recv: Instruction) -> bool:
    sends = (each for each in home.instructions.values() if each.opcode == "send")
    return any(each.channel_id == recv.channel_id for each in sends)


def _is_later_link(home: Computation, op: Instruction) -> bool:
    """Whether it is a TPU's copy of a collective, in a fusion after the one that starts it."""
    if not (op.facts.collective and is_chained(op)):
        return False
    return all(target_facts(each).async_stage != "start" for each in home.instructions.values())


def _flop_type(operands: list[Shape]) -> str:
    """The type that an operation computes in: that of its first floating-point operand, if any."""
    floats = (each.element_type for each in operands if each.element_type in FLOAT)
    return next(floats, operands[0].first_leaf.element_type)


def _flops(op: Instruction, operands: list[Shape], flops_in: Callable[[str], int]) -> int | None:
    if op.opcode == "custom-call":
        try:
            return library_flops(op, operands)
        except HloError:  # a malformed attribute, which the verifier reports
            return None
    if (found := flops(op, operands)) is None:
        return None
    return found.own + sum(times * flops_in(callee) for callee, times in found.applied)
