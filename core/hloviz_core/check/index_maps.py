"""For each opcode that allows it, which elements of its operands an element of it reads."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from itertools import cycle
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from hloviz_core.analysis.devices import Devices, group_mode
from hloviz_core.check.arithmetic import Arithmetic
from hloviz_core.check.feeds import Points
from hloviz_core.check.operations import adapter_sharding, operand_axes
from hloviz_core.check.region import Region, RegionNode
from hloviz_core.check.solver.scope import reducer_of, terms_reduced
from hloviz_core.interpret.arrays import Array, cast, dtype_of, garbage, leaves
from hloviz_core.interpret.budget import CannotRun, OverBudget
from hloviz_core.interpret.ops.asynchronous import operation_key
from hloviz_core.interpret.ops.bits import tiles_cancel, tiling_levels
from hloviz_core.interpret.ops.collectives import groups_by_device, routes
from hloviz_core.interpret.shards import tiling
from hloviz_core.ir import Attributes, Instruction, Shape
from hloviz_core.ir.dimensions import WindowDimension
from hloviz_core.ir.element_types import BITS
from hloviz_core.ir.walk import reached

_MAX_TERMS_READ = 1 << 24  # by a minimum or a maximum; a solver is quicker at more
_MAX_SOLVED = 16  # elements of such a result

Reads: TypeAlias = Generator[tuple[RegionNode, Points], Array, Array]
"""Asks for elements of operands, one request after another, and returns its own."""


class TraceSite(NamedTuple):
    """A node whose elements are being traced."""

    node: RegionNode
    arithmetic: Arithmetic
    region: Region

    @property
    def devices(self) -> Devices:
        return self.region.devices

    @property
    def instruction(self) -> Instruction:
        return self.node.instruction

    @property
    def dims(self) -> tuple[int, ...]:
        return self.node.shape.dims

    def read(self, position: int, points: Points, index: Sequence[Array]) -> Reads:
        operand = self.node.operands[position]
        return (yield operand, points.at(index, operand.shape.dims))

    def compute(
        self, dims: Sequence[int], operands: Sequence[Array], opcode: str = "", **attributes: object
    ) -> Array:
        """Runs the node's operation, or with `opcode` a part of it, on other dimensions."""
        own = self.instruction
        kept = {k: own.attributes[k] for k in ("to_apply", "algorithm") if k in own.attributes}
        base = Attributes(kept) if opcode else own.attributes
        instruction = own._replace(
            opcode=opcode or own.opcode,
            shape=own.shape.with_dims(dims),
            operands=(own.name,) * len(operands),
            attributes=base.updated(attributes) if attributes else base,
        )
        sources = zip(cycle(self.node.operands), operands)
        shapes = [node.shape.with_dims(array.shape) for node, array in sources]
        (result,) = self.arithmetic.apply(self.node, instruction, shapes, [[x] for x in operands])
        return next(leaves(result))


def _filled(where: Array, values: Array, filler: Array | int = 0) -> Array:
    return np.where(where, values, cast(np.asarray(filler), values.dtype))


def _elementwise(site: TraceSite, points: Points) -> Reads:
    operands = []
    for operand in site.node.operands:  # clamp takes scalars for its bounds
        operands.append((yield operand, points if operand.shape.rank else points.at([], [])))
    return site.compute(points.places.shape, operands, "map" * (site.node.opcode == "map"))


def _constant(site: TraceSite, points: Points) -> Reads:
    yield from ()
    return site.compute(site.dims, []).reshape(-1)[points.places]


def _iota(site: TraceSite, points: Points) -> Reads:
    yield from ()
    counts = points.coordinates(site.dims)[site.instruction.iota_dimension]
    return cast(counts, dtype_of(site.node.shape.element_type, site.arithmetic.precise))


def _reshape(site: TraceSite, points: Points) -> Reads:
    return (yield site.node.operands[0], points)


def _broadcast(site: TraceSite, points: Points) -> Reads:
    index = points.coordinates(site.dims)
    return site.read(0, points, [index[axis] for axis in site.instruction.dimensions])


def _transpose(site: TraceSite, points: Points) -> Reads:
    index = points.coordinates(site.dims)
    return site.read(0, points, [index[axis] for axis in np.argsort(site.instruction.dimensions)])


def _address(shape: Shape, points: Points) -> Points:
    """Where in memory these elements are, by the shape's layout and tiles."""
    index, order = points.coordinates(shape.dims), shape.minor_to_major[::-1]
    points = points.at([index[axis] for axis in order], [shape.dims[axis] for axis in order])
    for dims, padded, split, tiled in tiling_levels(shape):
        index = points.at(points.coordinates(dims), padded).coordinates(split)
        points = points.at([index[axis] for axis in tiled], [split[axis] for axis in tiled])
    return points


def _at_address(shape: Shape, points: Points) -> tuple[Points, Array]:
    """The inverse of `_address`, and which of the addresses are no padding."""
    inside, order = np.ones(points.places.shape, bool), shape.minor_to_major[::-1]
    for dims, padded, split, tiled in reversed(tiling_levels(shape)):
        index = points.coordinates([split[axis] for axis in tiled])
        index = points.at([index[axis] for axis in np.argsort(tiled)], split).coordinates(padded)
        inside &= np.all([i < size for i, size in zip(index, dims, strict=True)], axis=0)
        points = points.at(index, dims)
    index = points.coordinates([shape.dims[axis] for axis in order])
    return points.at([index[order.index(axis)] for axis in range(shape.rank)], shape.dims), inside


def _bitcast(site: TraceSite, points: Points) -> Reads:
    """Reads by address: of one operand, or of one after another for a TPU's ConcatBitcast."""
    *sources, target = memory_layouts(site.node)
    addresses, result = _address(target, points).places, None
    for operand, source in zip(site.node.operands, sources, strict=True):
        within = points._replace(places=np.clip(addresses, 0, _memory_size(source) - 1))
        at, inside = _at_address(source, within)
        values = yield operand, at
        values = _filled(inside, values, garbage(values.dtype))
        result = values if result is None else np.where(addresses >= 0, values, result)
        addresses = addresses - _memory_size(source)
    assert result is not None
    return result


def memory_layouts(node: RegionNode) -> list[Shape]:
    """The shapes of a bitcast's operands and its own, without tiles that make no difference."""
    shapes = [*node.operand_shapes, node.shape]
    is_plain = len(shapes) == 2 and tiles_cancel(*shapes)
    return [replace(each, layout_details="") for each in shapes] if is_plain else shapes


def _memory_size(shape: Shape) -> int:
    return prod(levels[-1].padded) if (levels := tiling_levels(shape)) else shape.size


def _reverse(site: TraceSite, points: Points) -> Reads:
    index = points.coordinates(site.dims)
    for axis in site.instruction.dimensions:
        index[axis] = site.dims[axis] - 1 - index[axis]
    return site.read(0, points, index)


def _slice(site: TraceSite, points: Points) -> Reads:
    pairs = zip(points.coordinates(site.dims), site.instruction.ranges, strict=True)
    return site.read(0, points, [part.start + i * part.stride for i, part in pairs])


def _pad(site: TraceSite, points: Points) -> Reads:
    index, inside = points.coordinates(site.dims), np.ones(points.places.shape, bool)
    for axis, size in enumerate(site.node.operands[0].shape.dims):
        pad = site.instruction.padding[axis]
        index[axis], between = np.divmod(index[axis] - pad.low, pad.interior + 1)
        inside &= (between == 0) & (index[axis] >= 0) & (index[axis] < size)
    kept = yield from site.read(0, points, index)
    return np.where(inside, kept, (yield from site.read(1, points, [])))


def _concatenate(site: TraceSite, points: Points) -> Reads:
    index, (axis,) = points.coordinates(site.dims), site.instruction.dimensions
    along, sizes = index[axis], [each.shape.dims[axis] for each in site.node.operands]
    ends = np.cumsum(sizes)
    holders = np.minimum(np.searchsorted(ends, along, side="right"), len(sizes) - 1)
    result = None
    for position in np.unique(holders).tolist() or [0]:  # a few of what may be hundreds
        index[axis] = along - (ends[position] - sizes[position])
        part = yield from site.read(position, points, index)
        result = part if result is None else np.where(holders == position, part, result)
    assert result is not None
    return result


def _starts(
    site: TraceSite, points: Points, first: int, sizes: Sequence[int]
) -> Generator[tuple[RegionNode, Points], Array, list[Array]]:
    starts = []
    for axis, whole in enumerate(site.node.operands[0].shape.dims):
        start = yield from site.read(first + axis, points, [])
        starts.append(np.clip(start.astype(np.float64), 0, whole - sizes[axis]).astype(np.int64))
    return starts


def _dynamic_slice(site: TraceSite, points: Points) -> Reads:
    starts = yield from _starts(site, points, 1, site.dims)
    index = list(map(np.add, points.coordinates(site.dims), starts))
    return (yield from site.read(0, points, index))


def _dynamic_update_slice(site: TraceSite, points: Points) -> Reads:
    sizes = site.node.operands[1].shape.dims
    starts = yield from _starts(site, points, 2, sizes)
    index, inside = points.coordinates(site.dims), np.ones(points.places.shape, bool)
    for axis, size in enumerate(sizes):
        index[axis] = index[axis] - starts[axis]
        inside &= (index[axis] >= 0) & (index[axis] < size)
    update = yield from site.read(1, points, index)
    return np.where(inside, update, (yield site.node.operands[0], points))


def _terms(site: TraceSite, position: int, points: Points) -> Reads:
    """A row for each point: the elements of a dot's or a reduce's operand that go into it."""
    operand, coordinates = site.node.operands[position], points.coordinates(site.dims)
    kept, summed = operand_axes(site.instruction, position, operand.shape)
    index = {axis: coordinates[result_axis] for result_axis, axis in kept.items()}
    dims, zeros = operand.shape.dims, np.zeros_like(points.places)
    places = points.at([index.get(axis, zeros) for axis in range(len(dims))], dims).places
    for axis in summed:
        places = np.add.outer(places, np.arange(dims[axis]) * prod(dims[axis + 1 :]))
    return (yield operand, points.widened(places)).reshape(zeros.size, -1)


def _is_solved(node: RegionNode) -> bool:
    """Whether it is the least or the greatest of more known integers than can be read."""
    if node.opcode != "reduce" or not node.is_constant or terms_reduced(node) <= _MAX_TERMS_READ:
        return False
    is_logical = node.shape.element_type == "pred" and reducer_of(node) in ("and", "or")
    return is_logical or reducer_of(node) in ("maximum", "minimum")


def _extremes(site: TraceSite, position: int, points: Points) -> Reads:
    """A row for each point, with only the element that a solver finds to be the extreme one."""
    from hloviz_core.check.solver.questions import extreme_place

    asked = list(zip(points.devices.tolist(), points.places.tolist(), strict=True))
    if len(set(asked)) > _MAX_SOLVED:
        raise OverBudget(f"too large to run: {site.node.name}")
    found = {each: extreme_place(site.region, site.node, *each) for each in set(asked)}
    if None in found.values():
        raise OverBudget(f"too large to run: {site.node.name}")
    places = np.array([found[each] for each in asked])
    return (yield site.node.operands[position], points._replace(places=places)).reshape(-1, 1)


def _reduce(site: TraceSite, points: Points) -> Reads:
    rows = yield from (_extremes if _is_solved(site.node) else _terms)(site, 0, points)
    start = yield from site.read(1, points, [])
    return site.compute(points.places.shape, [rows, start[0, ...]], dimensions=(1,))


def _dot(site: TraceSite, points: Points) -> Reads:
    lhs = yield from _terms(site, 0, points)
    rhs = yield from _terms(site, 1, points)
    return _products(site, [lhs, rhs])


def _products(site: TraceSite, rows: Sequence[Array]) -> Array:
    axes = {
        f"{side}_{kind}_dims": (axis,)
        for side in ("lhs", "rhs")
        for axis, kind in enumerate(("batch", "contracting"))
    }
    return site.compute(rows[0].shape[:1], rows, "dot", **axes)


def _convolution(site: TraceSite, points: Points) -> Reads:
    """Computes it as a dot over the input features and the taps that meet no dilation's hole."""
    axes, (lhs, rhs) = site.instruction.convolution_dimensions, site.node.operand_shapes
    taps = [_tap_count(each) for each in site.instruction.window]
    count, length = points.places.size, terms_read(site.node)
    terms = points._replace(places=np.arange(length))
    grid = points._replace(places=np.broadcast_to(0, (count, length)))
    feature, *offsets = terms.coordinates([rhs.dims[axes.kernel_input], *taps])
    index = [each[:, None] for each in points.coordinates(site.dims)]
    inside = np.ones((count, length), bool)
    output = index[axes.output_feature]
    groups = site.instruction.integer("feature_group_count", 1)
    first = output // (site.dims[axes.output_feature] // groups) * rhs.dims[axes.kernel_input]
    left = {axes.input_batch: index[axes.output_batch], axes.input_feature: first + feature}
    right = {axes.kernel_output: output, axes.kernel_input: feature}
    spatial = axes.input_spatial, axes.kernel_spatial, axes.output_spatial
    for d, tap, source, kernel, axis in zip(
        site.instruction.window, offsets, *spatial, strict=True
    ):
        start = index[axis] * d.stride - d.low
        if d.window_dilation == 1:
            tap = tap * d.base_dilation + -start % d.base_dilation
        dilated = start + tap * d.window_dilation
        left[source] = at = dilated // d.base_dilation  # several times quicker than np.divmod
        inside &= (at * d.base_dilation == dilated) & (tap < d.size)
        inside &= (at >= 0) & (at < lhs.dims[source])
        right[kernel] = d.size - 1 - tap if d.reversed else tap
    sides = []
    for operand, side in zip(site.node.operands, (left, right), strict=False):
        places = grid.at([side[axis] for axis in sorted(side)], operand.shape.dims).places
        values = yield operand, points.widened(places)
        sides.append(_filled(inside, values.reshape(count, length)))
    return _products(site, sides)


def _tap_count(d: WindowDimension) -> int:
    return -(-d.size // d.base_dilation) if d.window_dilation == 1 else d.size


def _device_id(site: TraceSite, points: Points) -> Reads:
    yield from ()
    replica, partition = np.divmod(points.devices, site.devices.partitions)
    ids = replica if site.node.opcode == "replica-id" else partition
    return cast(ids, dtype_of(site.node.shape.element_type))


def _collective(site: TraceSite, points: Points) -> Reads:
    """An all-gather, all-reduce, all-to-all or reduce-scatter of one array."""
    instruction, opcode = site.instruction, site.node.opcode
    groups = groups_by_device(instruction.replica_groups, group_mode(instruction), site.devices)
    members = [groups.get(device, ()) for device in range(site.devices.total)]
    if len({len(each) for each in members}) > 1:
        raise CannotRun(
            f"the replica groups of {instruction.name} are uneven, or leave a device out"
        )
    peers = np.array(members)[points.devices]
    rank = (peers == points.devices[:, None]).argmax(axis=1)
    index, (axis,) = points.coordinates(site.dims), instruction.dimensions or (0,)
    if opcode in ("all-gather", "all-to-all"):
        piece = site.dims[axis] // peers.shape[1]
        sender, index[axis] = np.divmod(index[axis], piece)
        index[axis] += rank * piece * (opcode == "all-to-all")
        sent = points._replace(devices=peers[np.arange(len(peers)), sender])
        return (yield from site.read(0, sent, index))
    if opcode == "reduce-scatter":
        index[axis] = index[axis] + rank * site.dims[axis]
    total = yield from site.read(0, points._replace(devices=peers[:, 0]), index)
    for column in peers.T[1:]:
        term = yield from site.read(0, points._replace(devices=column), index)
        total = site.compute(points.places.shape, [total, term], "map")
    return total


def _collective_permute(site: TraceSite, points: Points) -> Reads:
    sources, _ = routes(
        site.instruction.source_target_pairs, group_mode(site.instruction), site.devices
    )
    senders = np.array([sources.get(d, -1) for d in range(site.devices.total)])[points.devices]
    values = yield site.node.operands[0], points._replace(devices=np.maximum(senders, 0))
    return _filled(senders >= 0, values)


def _adapter(site: TraceSite, points: Points) -> Reads:
    """Cuts a global array into shards, or joins them."""
    sharding, to_local = adapter_sharding(site.instruction) or (None, False)
    whole, part = (site.node.operands[0].shape.dims, site.dims)[:: 1 if to_local else -1]
    how = tiling(sharding, whole, part, count := site.devices.partitions)
    index = points.coordinates(site.dims)
    partitions = points.devices if site.devices.total == count else points.devices % count
    if to_local:
        starts = np.array([how.tile_of[each] for each in range(count)], int) * np.array(part, int)
        index = [i + x[partitions] if x.any() else i for i, x in zip(index, starts.T, strict=True)]
        values = yield from site.read(0, points, index)
        inside = np.all([i < size for i, size in zip(index, whole, strict=True)], axis=0)
        return _filled(inside, values, garbage(values.dtype))
    tiles = [0 if x == y else i // x for i, x, y in zip(index, part, whole, strict=True)]
    index = [i - tile * size for i, tile, size in zip(index, tiles, part, strict=True)]
    holders = how.holders()[(partitions, *tiles)]
    held = points._replace(devices=points.devices - partitions + holders)
    return (yield from site.read(0, held, index))


def _uninitialized(site: TraceSite, points: Points) -> Reads:
    yield from ()
    dtype = dtype_of(site.node.shape.element_type, site.arithmetic.precise)
    return np.full(points.places.shape, garbage(dtype))


INDEX_MAPS: dict[str, Callable[[TraceSite, Points], Reads]] = {
    **dict.fromkeys(("all-gather", "all-reduce", "all-to-all", "reduce-scatter"), _collective),
    **dict.fromkeys(("bitcast-convert", "elementwise", "map"), _elementwise),
    **dict.fromkeys(("partition-id", "replica-id"), _device_id),
    "bitcast": _bitcast,
    "broadcast": _broadcast,
    "collective-permute": _collective_permute,
    "concatenate": _concatenate,
    "constant": _constant,
    "convolution": _convolution,
    "custom-call:AllocateBuffer": _uninitialized,
    "custom-call:AssumeGatherIndicesInBound": _elementwise,
    "custom-call:ConcatBitcast": _bitcast,
    "custom-call:SPMDFullToShardShape": _adapter,
    "custom-call:SPMDShardToFullShape": _adapter,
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


def index_map_of(node: RegionNode) -> Callable[[TraceSite, Points], Reads] | None:
    """The function that runs a node at single elements. None where it needs whole arrays."""
    instruction, shape, operands = node.instruction, node.shape, node.operand_shapes
    index_map = INDEX_MAPS.get(
        "elementwise" if instruction.facts.elementwise else operation_key(instruction)
    )
    if index_map is _bitcast:
        *sources, target = memory_layouts(node)
        is_whole = sum(map(_memory_size, sources)) == _memory_size(target)
        is_possible = is_whole and all(x.element_type == shape.element_type for x in sources)
    elif index_map is _adapter:
        is_possible = "unreduced" not in str(instruction.attributes)
    elif node.opcode == "bitcast-convert":
        is_possible = BITS[shape.element_type] == BITS[operands[0].element_type]
    elif node.opcode == "reduce":
        is_possible = _is_one_constant(node.operands[1])
    elif node.opcode.startswith("dynamic-"):  # old text gives the starts as one vector
        is_possible = not any(
            x.rank for x in operands[1 if node.opcode == "dynamic-slice" else 2 :]
        )
    else:
        is_batched = instruction.integer("batch_group_count", 1) > 1
        is_possible = not is_batched and (node.opcode != "collective-permute" or len(operands) == 1)
    return index_map if is_possible else None


def _is_one_constant(node: RegionNode) -> bool:
    """Whether a node has the same value on all inputs and on all devices."""
    return node.is_constant and not any(
        each.opcode in ("partition-id", "replica-id")
        or each.instruction.facts.collective
        or (each.shape.rank and adapter_sharding(each.instruction))
        for each in reached([node], lambda each: each.operands)
    )


def terms_read(node: RegionNode) -> int:
    """How many elements of an operand go into one of its own."""
    instruction = node.instruction
    if node.opcode == "convolution":
        features = node.operand_shapes[1].dims[instruction.convolution_dimensions.kernel_input]
        return features * prod(map(_tap_count, instruction.window))
    if node.opcode not in ("reduce", "dot") or _is_solved(node):
        return 1
    axes = instruction.ints("lhs_contracting_dims" if node.opcode == "dot" else "dimensions")
    return prod(node.operand_shapes[0].dims[axis] for axis in axes)
