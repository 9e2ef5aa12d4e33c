"""The work of one instruction: its own, and how often it runs each computation that it calls.

FLOPs follow XLA's cost analysis; docs/costs.md lists the differences. Ill-typed instructions
get some count, never an error.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from math import gcd, prod
from typing import NamedTuple

from hloviz_core.analysis.asynchronous import synchronous
from hloviz_core.errors import HloError
from hloviz_core.ir import EXTERNAL, Instruction, Shape
from hloviz_core.ir.dimensions import WindowDimension
from hloviz_core.ir.opcodes import OPCODES, async_stage

ShapeOf = Callable[[str], Shape]


class Work(NamedTuple):
    """An instruction's own amount by some measure, and the computations that add to it."""

    own: int = 0
    calls: tuple[tuple[str, int], ...] = ()  # each callee, and the times that it runs


Measure = Callable[[Instruction, ShapeOf], Work]

_NOTHING = Work()
_MOST_WINDOW_STEPS = 1 << 16
_GEMM_CONTRACTION = re.compile(r'lhs_contracting_dimensions\\?":\s*\[([^\]]*)\]')


def runs_callees_whole(op: Instruction) -> bool:
    """Whether it is control flow or a fusion, and does not apply its callee to each element."""
    facts = _unwrapped(op).facts
    return facts.control_flow or facts.inlinable


def is_kernel(op: Instruction) -> bool:
    """Whether it launches work of its own on the device, when it stands outside a fusion."""
    op = _unwrapped(op)
    return not (op.facts.aliases or op.facts.control_flow or op.opcode in ("constant", EXTERNAL))


def bytes_written(op: Instruction, shape_of: ShapeOf) -> Work:
    """The bytes of its result, or for control flow those that its computations write."""
    op = _unwrapped(op)
    if op.facts.control_flow:
        return _each_callee(op, 1)
    return _NOTHING if op.facts.aliases or op.opcode == EXTERNAL else Work(op.shape.byte_size)


def padded_bytes_written(op: Instruction, shape_of: ShapeOf) -> Work:
    """Like `bytes_written`, but with the padding of tiles."""
    work = bytes_written(op, shape_of)
    return Work(_unwrapped(op).shape.padded_byte_size) if work.own else work


def flops(op: Instruction, shape_of: ShapeOf) -> Work:
    """The FLOPs that XLA's cost analysis counts for it."""
    op = _unwrapped(op)
    if rule := _FLOPS.get(op.opcode):
        try:
            return rule(op, [shape_of(name) for name in op.operands] or [op.shape])
        except HloError:  # a malformed attribute, which the verifier reports
            return _NOTHING
    facts = op.facts
    if facts.elementwise and op.opcode != "copy":
        return Work(op.shape.size)
    return _each_callee(op, 1) if facts.control_flow or facts.inlinable else _NOTHING


def flops_with_libraries(op: Instruction, shape_of: ShapeOf) -> Work:
    """Like `flops`, but also counts cuBLAS products and cuDNN convolutions."""
    if op.opcode != "custom-call" or not op.operands:
        return flops(op, shape_of)
    return _library_call(op, [shape_of(name) for name in op.operands[:2]])


def equal_work(instructions: Iterable[Instruction]) -> list[tuple[Instruction, int]]:
    """Groups instructions that do the same work by every measure, as one of them and their count.

    For most, the opcode and the shape decide, and the reader shares one object among equal shapes.
    """
    groups = defaultdict[Hashable, list[Instruction]](list)
    for op in instructions:
        is_plain = op.opcode in _BY_SHAPE_ALONE and not op.attributes.callees
        groups[(op.opcode, id(op.shape)) if is_plain else op.name].append(op)
    return [(group[0], len(group)) for group in groups.values()]


def _unwrapped(op: Instruction) -> Instruction:
    """The operation whose work it does: `dot` for `dot-start`, and none for `dot-done`."""
    if (parts := async_stage(op.opcode)) is None:
        return op
    return synchronous(op) if parts.stage == "start" else op._replace(opcode="async-done")


def _each_callee(op: Instruction, times: int) -> Work:
    return Work(0, tuple([(callee, max(times, 0)) for callee in op.callees]))


def _extent(shape: Shape, axis: int) -> int:
    return abs(shape.dims[axis]) if -shape.rank <= axis < shape.rank else 1


def _every_element(op: Instruction, operands: list[Shape]) -> Work:
    return Work(sum(leaf.size for leaf in op.shape.leaves()))


def _dot(op: Instruction, operands: list[Shape]) -> Work:
    width = prod(_extent(operands[0], axis) for axis in op.ints("lhs_contracting_dims"))
    return Work(2 * op.shape.size * width)


def _ragged_dot(op: Instruction, operands: list[Shape]) -> Work:
    """Where groups split the contraction, each element of the result sums only its own group."""
    splits = set(op.ints("lhs_ragged_dims")) & set(op.ints("lhs_contracting_dims"))
    return Work(_dot(op, operands).own // (max(_extent(op.shape, 0), 1) if splits else 1))


def _convolution(op: Instruction, operands: list[Shape]) -> Work:
    if "dim_labels" not in op.attributes:
        return _NOTHING
    lhs, labels = operands[0], op.convolution_dimensions
    features = _extent(lhs, labels.input_feature) // max(op.integer("feature_group_count", 1), 1)
    rows = _extent(op.shape, labels.output_batch) * _extent(op.shape, labels.output_feature)
    axes = zip(op.window, labels.input_spatial, labels.output_spatial, strict=False)
    taps = prod(_taps(w, _extent(lhs, i), _extent(op.shape, o)) for w, i, o in axes)
    return Work(2 * features * rows * taps)


def _library_call(op: Instruction, operands: list[Shape]) -> Work:
    target, result = op.string("custom_call_target"), op.shape.first_leaf
    if target.startswith("__cublas"):
        found = _GEMM_CONTRACTION.search(op.attributes.get("backend_config", ""))
        axes = re.findall(r"\d{1,9}", found[1]) if found else []
        width = prod(_extent(operands[0], int(axis)) for axis in axes)
        return Work(2 * result.size * width) if found else _NOTHING
    if not target.startswith("__cudnn$conv"):
        return _NOTHING
    # A backward call has the window and labels of its forward convolution, and as many FLOPs.
    source = result if "BackwardInput" in target else operands[0]
    output = operands[0 if "BackwardInput" in target else -1] if "Backward" in target else result
    return _convolution(op._replace(shape=output), [source])


@lru_cache(maxsize=1024)
def _taps(window: WindowDimension, inputs: int, outputs: int) -> int:
    """How often, along one dimension, the kernel meets an element and not padding or a hole."""
    spacing = window.base_dilation
    if min(window.size, window.stride, window.window_dilation, spacing) < 1:
        return 0
    # Position = output * stride + tap * dilation - low. Walk the shorter; count the other.
    (few, few_step), (many, step) = sorted(
        [(outputs, window.stride), (window.size, window.window_dilation)]
    )
    if few > _MOST_WINDOW_STEPS:
        return few * many // spacing
    shared = gcd(step, spacing)
    period, last = spacing // shared, (inputs - 1) * spacing
    inverse = pow(step // shared, -1, period)
    total = 0
    for offset in range(-window.low, few * few_step - window.low, few_step):
        lowest, highest = max(-(offset // step), 0), min((last - offset) // step, many - 1)
        if offset % shared == 0 and lowest <= highest:
            phase = -offset // shared * inverse
            total += (highest - phase) // period - (lowest - 1 - phase) // period
    return total


def _window_size(op: Instruction) -> int:
    return prod(each.size for each in op.window)


def _select_and_scatter(op: Instruction, operands: list[Shape]) -> Work:
    sources = operands[1].size if len(operands) > 1 else 0
    times = (sources * max(_window_size(op) - 1, 0), sources)
    return Work(0, tuple(zip(op.callees, times, strict=False)))


def _scan(op: Instruction, operands: list[Shape]) -> Work:
    has_input = len(op.operands) > op.integer("num_carries")
    scanned = operands[0] if has_input else op.shape.first_leaf
    return _each_callee(op, _extent(scanned, next(iter(op.dimensions), 0)))


def _fft(op: Instruction, operands: list[Shape]) -> Work:
    stages = prod(max(length.bit_length() - 1, 0) for length in op.ints("fft_length"))
    return Work(8 * stages * operands[0].size)


_FLOPS: dict[str, Callable[[Instruction, list[Shape]], Work]] = {
    "all-reduce": _every_element,
    "cholesky": lambda op, x: Work(_extent(x[0], -1) * x[0].size // 3),
    "convolution": _convolution,
    "dot": _dot,
    "dot-general": _dot,
    "fft": _fft,
    "fma": lambda op, x: Work(2 * op.shape.size),
    "map": lambda op, x: _each_callee(op, op.shape.size),
    "ragged-dot": _ragged_dot,
    "reduce": lambda op, x: _each_callee(op, x[0].size - op.shape.first_leaf.size),
    "reduce-window": lambda op, x: _each_callee(
        op, (_window_size(op) - 1) * op.shape.first_leaf.size
    ),
    "rng": _every_element,
    "rng-bit-generator": _every_element,
    "scaled-dot": _dot,
    "scan": _scan,
    "scatter": lambda op, x: _each_callee(op, x[-1].size),
    "select-and-scatter": _select_and_scatter,
    "sort": lambda op, x: Work(x[0].size * max(x[0].size - 1, 0).bit_length()),
    "triangular-solve": lambda op, x: Work(2 * _extent(x[0], -1) * x[-1].size),
}
_BY_SHAPE_ALONE = {each for each in OPCODES if not async_stage(each)} - {*_FLOPS, "custom-call"}
