"""Opcodes that read the same bits another way."""

import re

import numpy as np

from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import Array, cast, dtype_of
from hloviz_core.interpret.registry import Site, kernel
from hloviz_core.ir import Shape
from hloviz_core.ir.element_types import BITS

_TILES = re.compile(r"T(?:\([^)]*\))+")


@kernel("bitcast")
def bitcast(site: Site, x: Array) -> Array:
    """Lays the operand out as its layout says, and reads that memory by the result's layout."""
    (source,), target = site.operand_shapes, site.instruction.shape
    if not (source.is_array and target.is_array):
        raise HloError("the interpreter has no bitcast of tuples or tokens")
    if not (source.rank or target.rank) and BITS[source.element_type] == BITS[target.element_type]:
        # In a comparator or a reducer, x holds many scalars at once.
        return x if source.element_type == target.element_type else bitcast_convert(site, x)
    if _tiling(source) != _tiling(target):
        raise HloError("where its tiles put each element is the backend's own choice")
    memory = x.transpose(source.minor_to_major[::-1]).reshape(-1)
    if source.element_type != target.element_type:
        memory = _reinterpreted(memory, source.element_type, target.element_type)
    if memory.size != target.size:
        raise HloError(f"{source.without_layout} and {target.without_layout} differ in size")
    major_to_minor = target.minor_to_major[::-1]
    laid_out = memory.reshape([target.dims[axis] for axis in major_to_minor])
    return laid_out.transpose(np.argsort(major_to_minor))


def _tiling(shape: Shape) -> object:
    """Where this is equal, tiles move the elements of both shapes alike, and so cancel out."""
    tiles = _TILES.search(shape.layout_details)
    if tiles is None or shape.size == 1:
        return None
    first = tiles[0][2:].partition(")")[0].split(",")[::-1]
    sizes = [*(shape.dims[axis] for axis in shape.minor_to_major), *[1] * len(first)]
    tiled = sizes[: len(first)]
    # Rows may be regrouped freely as long as no tile straddles two groups.
    if first[-1].isdigit() and tiled[-1] % max(int(first[-1]), 1) == 0:
        tiled.pop()
    return tiles[0], tiled, BITS[shape.element_type]


@kernel("bitcast-convert")
def bitcast_convert(site: Site, x: Array) -> Array:
    """A wider element is the narrower ones along the last dimension, least significant first."""
    source, target = site.operand_shapes[0].element_type, site.instruction.shape.element_type
    result = _reinterpreted(x.reshape(-1), source, target)
    return result.reshape(x.shape if BITS[source] == BITS[target] else site.dims)


def _reinterpreted(flat: Array, source: str, target: str) -> Array:
    octets = np.ascontiguousarray(cast(flat, dtype_of(source))).view(np.uint8)
    if min(BITS[source], BITS[target]) < 8:  # numpy gives each such element a byte of its own
        bits = np.unpackbits(octets[:, None], axis=1, count=min(BITS[source], 8), bitorder="little")
        octets = np.packbits(bits.reshape(-1, min(BITS[target], 8)), axis=1, bitorder="little")
    return octets.reshape(-1).view(dtype_of(target))
