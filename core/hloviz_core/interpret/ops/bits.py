"""Opcodes that read the same bits another way."""

import re
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import Array, cast, dtype_of, garbage
from hloviz_core.interpret.ops.movement import padded
from hloviz_core.interpret.registry import OpSite, kernel
from hloviz_core.ir import Shape
from hloviz_core.ir.dimensions import Pad
from hloviz_core.ir.element_types import BITS

_TILES = re.compile(r"T((?:\([^)]*\))+)")


@kernel("bitcast")
def bitcast(site: OpSite, x: Array) -> Array:
    """Lays the operand out as its layout says, and reads that memory by the result's layout."""
    (source,), target = site.operand_shapes, site.instruction.shape
    if not (source.is_array and target.is_array):
        raise HloError("the interpreter has no bitcast of tuples or tokens")
    if not (source.rank or target.rank) and BITS[source.element_type] == BITS[target.element_type]:
        # In a comparator or a reducer, x holds many scalars at once.
        return x if source.element_type == target.element_type else bitcast_convert(site, x)
    if tiles_cancel(source, target):
        source, target = (replace(shape, layout_details="") for shape in (source, target))
    memory = to_memory(site, x, source)
    if source.element_type != target.element_type:
        memory = _reinterpreted(memory, source.element_type, target.element_type)
    return from_memory(memory, target)


def tiles_cancel(source: Shape, target: Shape) -> bool:
    """Whether tiles move the elements of both shapes alike, so that they can be left out."""

    def movement(shape: Shape) -> object:
        if not (tiles := _tiles_of(shape)) or shape.size == 1:
            return None
        sizes = [*(shape.dims[axis] for axis in shape.minor_to_major), *[1] * len(tiles[0])]
        tiled = sizes[: len(tiles[0])]
        # Rows may be regrouped freely as long as no tile straddles two groups.
        if tiles[0][0] and tiled[-1] % tiles[0][0] == 0:
            tiled.pop()
        return tiles, tiled, BITS[shape.element_type], shape.size

    return movement(source) == movement(target)


def _tiles_of(shape: Shape) -> list[list[int]]:
    """Each level of tiling, major first. 0 stands for `*`, which merges a dimension."""
    found = _TILES.search(shape.layout_details)
    levels = found[1][1:-1].split(")(") if found else []
    return [[0 if "*" in size else int(size) for size in each.split(",")] for each in levels]


class _Level(NamedTuple):
    """One level of tiling as XLA defines it: a pad, a reshape and a transpose."""

    dims: list[int]  # before it, with `*` dimensions merged
    padded: list[int]
    split: list[int]  # each tiled dimension as a count of tiles, and a tile's size
    order: list[int]  # which takes the tiles' sizes to the minor end


def tiling_levels(shape: Shape) -> list[_Level]:
    dims, levels = [shape.dims[axis] for axis in shape.minor_to_major[::-1]], []
    for tile in _tiles_of(shape):
        dims = [1] * (len(tile) - len(dims)) + dims
        outer, pairs, merged = dims[: -len(tile)], [], 1
        for extent, size in zip(dims[-len(tile) :], tile, strict=True):
            merged *= extent
            if size:
                pairs.append((merged, size))
                merged = 1
        split = [*outer, *(n for extent, size in pairs for n in (-(-extent // size), size))]
        axes = list(range(len(split)))
        order = [*axes[: len(outer)], *axes[len(outer) :: 2], *axes[len(outer) + 1 :: 2]]
        padded = [*outer, *(extent + -extent % size for extent, size in pairs)]
        levels.append(_Level([*outer, *(extent for extent, _ in pairs)], padded, split, order))
        dims = [split[axis] for axis in order]
    return levels


def to_memory(site: OpSite, x: Array, shape: Shape) -> Array:
    """The elements in the order of their addresses. The padding of tiles is garbage."""
    x = x.transpose(shape.minor_to_major[::-1])
    for level in tiling_levels(shape):
        padding = [Pad(0, new - old) for old, new in zip(level.dims, level.padded, strict=True)]
        x = padded(site, x.reshape(level.dims), garbage(x.dtype), padding)
        x = x.reshape(level.split).transpose(level.order)
    return x.reshape(-1)


def from_memory(memory: Array, shape: Shape) -> Array:
    """The inverse of `to_memory`."""
    levels, major_to_minor = tiling_levels(shape), shape.minor_to_major[::-1]
    if memory.size != (size := prod(levels[-1].padded) if levels else shape.size):
        raise HloError(f"{shape} takes {size:,} elements of memory, but is given {memory.size:,}")
    for level in reversed(levels):
        tiled = memory.reshape([level.split[axis] for axis in level.order])
        memory = tiled.transpose(np.argsort(level.order)).reshape(level.padded)
        memory = memory[tuple(map(slice, level.dims))]
    laid_out = memory.reshape([shape.dims[axis] for axis in major_to_minor])
    return laid_out.transpose(np.argsort(major_to_minor))


@kernel("bitcast-convert")
def bitcast_convert(site: OpSite, x: Array) -> Array:
    """Reads bits as another type. Narrower parts lie along the last dimension, low bits first."""
    source, target = site.operand_shapes[0].element_type, site.instruction.shape.element_type
    result = _reinterpreted(x.reshape(-1), source, target)
    return result.reshape(x.shape if BITS[source] == BITS[target] else site.dims)


def _reinterpreted(flat: Array, source: str, target: str) -> Array:
    octets = np.ascontiguousarray(cast(flat, dtype_of(source))).view(np.uint8)
    if min(BITS[source], BITS[target]) < 8:  # numpy gives each such element a byte of its own
        bits = np.unpackbits(octets[:, None], axis=1, count=min(BITS[source], 8), bitorder="little")
        octets = np.packbits(bits.reshape(-1, min(BITS[target], 8)), axis=1, bitorder="little")
    return octets.reshape(-1).view(dtype_of(target))
