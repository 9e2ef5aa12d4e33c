"""For each opcode that allows it, which elements of its operands an element of it reads."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from hloviz_core.analysis.shapes import infer_shape
from hloviz_core.check.arithmetic import Arithmetic
from hloviz_core.check.region import Node
from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import Array, cast, dtype_of, leaves
from hloviz_core.ir import Instruction, Shape
from hloviz_core.ir.element_types import BITS


class Points(NamedTuple):
    lanes: Array  # which set of inputs each belongs to
    places: Array  # row-major

    def coordinates(self, dims: Sequence[int]) -> list[Array]:
        return list(np.unravel_index(self.places, dims)) if dims else []

    def at(self, index: Sequence[Array], dims: Sequence[int]) -> Points:
        """In the same lanes. An index out of range reads some element, to be discarded."""
        places = np.zeros_like(self.places)
        for coordinate, size in zip(index, dims, strict=True):
            places = places * size + np.clip(coordinate, 0, size - 1)
        return Points(self.lanes, places)


Gathering: TypeAlias = Generator[tuple[Node, Points], Array, Array]
"""Asks for elements of operands, one request after another, and returns its own."""


class Site(NamedTuple):
    node: Node
    arithmetic: Arithmetic

    @property
    def instruction(self) -> Instruction:
        return self.node.term.instruction

    @property
    def dims(self) -> tuple[int, ...]:
        return self.node.shape.dims

    def read(self, position: int, points: Points, index: Sequence[Array]) -> Gathering:
        operand = self.node.operands[position]
        return (yield operand, points.at(index, operand.shape.dims))

    def compute(
        self, dims: Sequence[int], operands: Sequence[Array], **attributes: object
    ) -> Array:
        """The node's own operation, on arrays of other dimensions."""
        instruction = self.instruction._replace(shape=self.node.shape.with_dims(dims))
        if attributes:
            instruction = instruction._replace(
                attributes=instruction.attributes.updated(attributes)
            )
        pairs = zip(self.node.operands, operands, strict=True)
        shapes = [node.shape.with_dims(array.shape) for node, array in pairs]
        (result,) = self.arithmetic.apply(self.node, instruction, shapes, [[x] for x in operands])
        return next(leaves(result))


def _elementwise(site: Site, points: Points) -> Gathering:
    operands = []
    for operand in site.node.operands:  # clamp takes scalars for its bounds
        operands.append((yield operand, points if operand.shape.rank else points.at([], [])))
    return site.compute(points.places.shape, operands)


def _constant(site: Site, points: Points) -> Gathering:
    yield from ()
    return site.compute(site.dims, []).reshape(-1)[points.places]


def _iota(site: Site, points: Points) -> Gathering:
    yield from ()
    counts = points.coordinates(site.dims)[site.instruction.iota_dimension]
    return cast(counts, dtype_of(site.node.shape.element_type, site.arithmetic.precise))


def _reshape(site: Site, points: Points) -> Gathering:
    return (yield site.node.operands[0], points)


def _broadcast(site: Site, points: Points) -> Gathering:
    index = points.coordinates(site.dims)
    return site.read(0, points, [index[axis] for axis in site.instruction.dimensions])


def _transpose(site: Site, points: Points) -> Gathering:
    index = points.coordinates(site.dims)
    return site.read(0, points, [index[axis] for axis in np.argsort(site.instruction.dimensions)])


def _bitcast(site: Site, points: Points) -> Gathering:
    source, target = site.node.term.operand_shapes[0], site.node.shape
    index, order = points.coordinates(target.dims), target.minor_to_major[::-1]
    memory = points.at([index[axis] for axis in order], [target.dims[axis] for axis in order])
    order = source.minor_to_major[::-1]
    index = memory.coordinates([source.dims[axis] for axis in order])
    return site.read(0, points, [index[order.index(axis)] for axis in range(source.rank)])


def _reverse(site: Site, points: Points) -> Gathering:
    index = points.coordinates(site.dims)
    for axis in site.instruction.dimensions:
        index[axis] = site.dims[axis] - 1 - index[axis]
    return site.read(0, points, index)


def _slice(site: Site, points: Points) -> Gathering:
    pairs = zip(points.coordinates(site.dims), site.instruction.ranges, strict=True)
    return site.read(0, points, [part.start + i * part.stride for i, part in pairs])


def _pad(site: Site, points: Points) -> Gathering:
    index, inside = points.coordinates(site.dims), np.ones(points.places.shape, bool)
    for axis, size in enumerate(site.node.operands[0].shape.dims):
        pad = site.instruction.padding[axis]
        index[axis], between = np.divmod(index[axis] - pad.low, pad.interior + 1)
        inside &= (between == 0) & (index[axis] >= 0) & (index[axis] < size)
    kept = yield from site.read(0, points, index)
    return np.where(inside, kept, (yield from site.read(1, points, [])))


def _concatenate(site: Site, points: Points) -> Gathering:
    index, (axis,) = points.coordinates(site.dims), site.instruction.dimensions
    result = yield from site.read(0, points, index)
    for position, previous in enumerate(site.node.operands[:-1], start=1):
        index[axis] = index[axis] - previous.shape.dims[axis]
        result = np.where(index[axis] >= 0, (yield from site.read(position, points, index)), result)
    return result


def _starts(
    site: Site, points: Points, first: int, sizes: Sequence[int]
) -> Generator[tuple[Node, Points], Array, list[Array]]:
    starts = []
    for axis, whole in enumerate(site.node.operands[0].shape.dims):
        start = yield from site.read(first + axis, points, [])
        starts.append(np.clip(start.astype(np.float64), 0, whole - sizes[axis]).astype(np.int64))
    return starts


def _dynamic_slice(site: Site, points: Points) -> Gathering:
    starts = yield from _starts(site, points, 1, site.dims)
    index = list(map(np.add, points.coordinates(site.dims), starts))
    return (yield from site.read(0, points, index))


def _dynamic_update_slice(site: Site, points: Points) -> Gathering:
    sizes = site.node.operands[1].shape.dims
    starts = yield from _starts(site, points, 2, sizes)
    index, inside = points.coordinates(site.dims), np.ones(points.places.shape, bool)
    for axis, size in enumerate(sizes):
        index[axis] = index[axis] - starts[axis]
        inside &= (index[axis] >= 0) & (index[axis] < size)
    update = yield from site.read(1, points, index)
    return np.where(inside, update, (yield site.node.operands[0], points))


def _along(
    site: Site, position: int, points: Points, kept: dict[int, Array], axes: Sequence[int]
) -> Gathering:
    """A row for each point: all of the operand along `axes`, at the `kept` coordinates."""
    dims = site.node.operands[position].shape.dims
    count, length = points.places.size, prod(dims[axis] for axis in axes)
    rows = Points(np.repeat(points.lanes, length), np.tile(np.arange(length), count))
    index = dict(zip(axes, rows.coordinates([dims[axis] for axis in axes]), strict=True))
    index |= {axis: np.repeat(coordinate, length) for axis, coordinate in kept.items()}
    flat = yield from site.read(position, rows, [index[axis] for axis in range(len(dims))])
    return flat.reshape(count, length)


def _reduce(site: Site, points: Points) -> Gathering:
    axes, rank = sorted(site.instruction.dimensions), site.node.operands[0].shape.rank
    others = [axis for axis in range(rank) if axis not in axes]
    kept = dict(zip(others, points.coordinates(site.dims), strict=True))
    rows = yield from _along(site, 0, points, kept, axes)
    start = yield from site.read(1, points, [])
    return site.compute(points.places.shape, [rows, start[0, ...]], dimensions=(1,))


def _dot(site: Site, points: Points) -> Gathering:
    numbers, index = site.instruction.ints, points.coordinates(site.dims)
    free = iter(index[len(numbers("lhs_batch_dims")) :])
    rows = []
    for position, side in enumerate(("lhs", "rhs")):
        axes = numbers(f"{side}_contracting_dims")
        kept = dict(zip(numbers(f"{side}_batch_dims"), index, strict=False))
        others = range(site.node.operands[position].shape.rank)
        kept |= {axis: next(free) for axis in others if axis not in (*axes, *kept)}
        rows.append((yield from _along(site, position, points, kept, axes)))
    batched = {f"{side}_batch_dims": (0,) for side in ("lhs", "rhs")}
    batched |= {f"{side}_contracting_dims": (1,) for side in ("lhs", "rhs")}
    return site.compute(points.places.shape, rows, **batched)


GATHERERS: dict[str, Callable[[Site, Points], Gathering]] = {
    "elementwise": _elementwise,
    "bitcast": _bitcast,
    "bitcast-convert": _elementwise,
    "broadcast": _broadcast,
    "concatenate": _concatenate,
    "constant": _constant,
    "dot": _dot,
    "dynamic-slice": _dynamic_slice,
    "dynamic-update-slice": _dynamic_update_slice,
    "iota": _iota,
    "pad": _pad,
    "reduce": _reduce,
    "reshape": _reshape,
    "reverse": _reverse,
    "slice": _slice,
    "transpose": _transpose,
}


def is_gatherable(node: Node) -> bool:
    shape, operands = node.shape, node.term.operand_shapes
    if not (shape.is_array and shape.is_static and 0 < shape.size < 1 << 62):
        return False
    if node.is_input:
        return True
    if not _is_well_typed(node):  # on whole arrays the interpreter would notice; here nothing does
        return False
    if node.opcode == "bitcast":
        tiled = any("T" in each.layout_details for each in (shape, *operands))
        return not tiled and _is_regrouping(shape, operands[0])
    if node.opcode == "bitcast-convert":
        return BITS[shape.element_type] == BITS[operands[0].element_type]
    if node.opcode == "reduce":
        return node.operands[1].is_constant
    if node.opcode.startswith("dynamic-"):  # old text gives the starts as one vector
        first = 1 if node.opcode == "dynamic-slice" else 2
        return node.opcode in GATHERERS and not any(each.rank for each in operands[first:])
    return node.opcode in GATHERERS or node.term.instruction.facts.elementwise


def _is_well_typed(node: Node) -> bool:
    term = node.term
    try:
        inferred = infer_shape(term.instruction, term.operand_shapes, term.frame.version)
    except HloError:
        return False
    return inferred is None or inferred.dims == node.shape.dims


def _is_regrouping(one: Shape, other: Shape) -> bool:
    return one.element_type == other.element_type and one.size == other.size


def terms_read(node: Node) -> int:
    """How many elements of an operand go into one of its own."""
    if node.opcode not in ("reduce", "dot"):
        return 1
    axes = node.term.instruction.ints(
        "lhs_contracting_dims" if node.opcode == "dot" else "dimensions"
    )
    return prod(node.operands[0].shape.dims[axis] for axis in axes)
