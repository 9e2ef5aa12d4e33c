"""Shapes of operations that only move elements."""

from dataclasses import replace

from hloviz_core.analysis.shapes.agreement import higher_precision, sizes_agree, types_agree
from hloviz_core.analysis.shapes.site import (
    S32,
    Dim,
    Rule,
    Site,
    array_of,
    check_axes,
    check_count,
    dims_of,
    tighter,
)
from hloviz_core.errors import HloError
from hloviz_core.ir import Shape
from hloviz_core.ir.attributes import spell
from hloviz_core.ir.dimensions import Ranges
from hloviz_core.ir.element_types import BITS, INTEGER
from hloviz_core.ir.shape import UNBOUNDED
from hloviz_core.words import counted


def _retyped(shape: Shape, element_type: str) -> Shape:
    return shape if shape.element_type == element_type else shape.with_type(element_type)


def _broadcast(site: Site) -> Shape:
    operand, axes = site.array(0), site.op.dimensions
    if not site.has_shape:  # XLA's parser then takes the dimensions for sizes to put in front
        if min(axes, default=0) < 0:
            raise HloError(f"dimensions={spell(axes)} cannot be negative")
        return array_of(operand.element_type, [*map(Dim, axes), *dims_of(operand)])
    result = _retyped(site.declared_array, operand.element_type)
    check_count("dimensions", axes, operand.rank)
    check_axes("dimensions", axes, result.rank)
    sizes = list(result.dims)
    for axis, size in zip(axes, operand.dims, strict=True):
        sizes[axis] = size
    return result if tuple(sizes) == result.dims else replace(result, dims=tuple(sizes))


def _check_countable(*shapes: Shape) -> None:
    if any(shape.size >> 63 for shape in shapes):
        raise HloError("it has more elements than XLA can count in 63 bits")


def _reshape(site: Site) -> Shape:
    operand, result = site.array(0), site.declared_array
    _check_countable(operand, result)
    if operand.size != result.size and UNBOUNDED not in (*operand.dims, *result.dims):
        raise HloError(
            f"{site.describe(0)}, of {counted(operand.size, 'element')}, "
            f"but {result.without_layout} has {result.size:,}"
        )
    return _retyped(result, operand.element_type)


def _dynamic_reshape(site: Site) -> Shape:
    result = _reshape(site)
    check_count("its size operands", site.operands[1:], result.rank)
    for index in range(1, len(site.operands)):
        site.typed(index, ["s32"], "s32")
    return result


def _bitcast(site: Site) -> Shape:
    operand, result = site.operands[0], site.declared
    if not (operand.is_array and result.is_array) or _is_padded(operand) or _is_padded(result):
        return result
    _check_countable(operand, result)
    # Types narrower than a byte are packed only once layouts are assigned.
    same_bits = operand.size * BITS[operand.element_type] == result.size * BITS[result.element_type]
    if not same_bits and operand.byte_size != result.byte_size:
        raise HloError(
            f"{site.describe(0)}, of {counted(operand.byte_size, 'byte')}, "
            f"but {result.without_layout} has {result.byte_size:,}"
        )
    return result


def _is_padded(shape: Shape) -> bool:
    """Whether the backend decides the shape's size in memory."""
    return bool(shape.dynamic) or "T(" in shape.layout_details or "L(" in shape.layout_details


def _copy(site: Site) -> Shape:
    """Infers a copy's shape. A copy into the host's memory may also reshape."""
    operand, result = site.operands[0], site.op.shape
    if "S(5)" in result.layout_details and "S(5)" not in operand.layout_details:
        return _retyped(result, operand.element_type)
    return operand


def _transpose(site: Site) -> Shape:
    operand, permutation = site.array(0), site.op.dimensions
    check_count("dimensions", permutation, operand.rank)
    check_axes("dimensions", permutation, operand.rank)
    moved_to = {source: axis for axis, source in enumerate(permutation)}
    return Shape(
        operand.element_type,
        tuple([operand.dims[source] for source in permutation]),
        tuple([moved_to.get(source, source) for source in operand.minor_to_major]),
        operand.layout_details,
        frozenset([moved_to[source] for source in operand.dynamic]),
    )


def _reverse(site: Site) -> Shape:
    check_axes("dimensions", site.op.dimensions, site.array(0).rank)
    return site.operands[0]


def _shuffle(site: Site) -> Shape:
    if not site.op.dimensions:
        raise HloError("dimensions={} must name at least one dimension")
    if site.op.string("mode") == "rotate":
        check_count("shifts", site.op.ints("shifts"), len(site.op.dimensions))
    return _reverse(site)


def _iota(site: Site) -> Shape:
    result = site.declared_array
    if not 0 <= site.op.iota_dimension < result.rank:
        axis = site.op.iota_dimension
        raise HloError(f"iota_dimension={axis} is out of range for {result.without_layout}")
    if result.element_type == "pred":
        raise HloError("an iota cannot count in pred")
    return result


def _concatenate(site: Site) -> Shape:
    first, *others = shapes = site.arrays()
    joined = site.axis(first.rank)
    dims = dims_of(first)
    for index, other in enumerate(others, 1):
        fits = other.rank == first.rank and all(
            axis == joined or sizes_agree(dims[axis].size, size)
            for axis, size in enumerate(other.dims)
        )
        if not fits or not types_agree(first.element_type, other.element_type):
            raise HloError(
                f"{site.describe(0)} and {site.describe(index)}, "
                f"but they may differ only in dimension {joined}"
            )
        pairs = enumerate(zip(dims, dims_of(other), strict=True))
        dims = [_sum(a, b) if axis == joined else tighter(a, b) for axis, (a, b) in pairs]
    return array_of(higher_precision(*(shape.element_type for shape in shapes)), dims)


def _sum(a: Dim, b: Dim) -> Dim:
    size = UNBOUNDED if UNBOUNDED in (a.size, b.size) else a.size + b.size
    return Dim(size, a.dynamic or b.dynamic)


def _pad(site: Site) -> Shape:
    operand, value = site.arrays()
    site.expect(1, operand.with_dims(()), any_precision=True)
    padding = site.op.padding
    check_count("padding", padding, operand.rank)
    dims = []
    for axis, (dim, pad) in enumerate(zip(dims_of(operand), padding, strict=True)):
        size = dim.size + pad.low + pad.high + max(dim.size - 1, 0) * pad.interior
        if pad.interior < 0:
            raise HloError(f"padding={padding} has negative interior padding")
        if size < 0 and dim.size != UNBOUNDED:
            raise HloError(f"padding={padding} leaves dimension {axis} with size {size}")
        dims.append(dim if dim.size == UNBOUNDED else Dim(size, dim.dynamic))
    return array_of(higher_precision(operand.element_type, value.element_type), dims)


def _slice(site: Site) -> Shape:
    operand, ranges = site.array(0), site.op.ranges
    check_count("slice", ranges, operand.rank)
    dims = []
    for axis, (dim, part) in enumerate(zip(dims_of(operand), ranges, strict=True)):
        bounded = dim.size != UNBOUNDED
        if (
            not 0 <= part.start <= part.limit
            or part.stride < 1
            or (bounded and part.limit > dim.size)
        ):
            text = str(Ranges([part]))[1:-1]
            raise HloError(f"{site.describe(0)}, and {text} is no slice of its dimension {axis}")
        size = -((part.start - part.limit) // part.stride)
        dims.append(Dim(size, dim.dynamic and bounded and size != 1))
    return array_of(operand.element_type, dims)


def _check_start_indices(site: Site, first: int, rank: int) -> None:
    starts = site.operands[first:]
    if len(starts) == 1 and starts[0].rank == 1:  # the old form: all indices in one vector
        site.expect(first, site.typed(first, INTEGER, "of an integer type").with_dims([rank]))
        return
    check_count("its start indices", starts, rank)
    if starts:
        scalar = site.typed(first, INTEGER, "of an integer type").with_dims(())
        for index in range(first, len(site.operands)):
            site.expect(index, scalar)


def sliced_dims(site: Site, key: str) -> list[Dim]:
    """The sizes that an attribute cuts from operand 0. A dimension taken whole stays dynamic."""
    operand, sizes = site.array(0), site.op.ints(key)
    check_count(key, sizes, operand.rank)
    pairs = list(zip(sizes, dims_of(operand), strict=True))
    if any(size < 0 or size > dim.size != UNBOUNDED for size, dim in pairs):
        raise HloError(f"{site.describe(0)}, and {key}={spell(sizes)} does not fit in it")
    return [Dim(size, dim.dynamic and size == dim.size) for size, dim in pairs]


def _dynamic_slice(site: Site) -> Shape:
    operand = site.array(0)
    _check_start_indices(site, 1, operand.rank)
    dims = sliced_dims(site, "dynamic_slice_sizes")
    return array_of(operand.element_type, [dim if dim.size > 1 else Dim(dim.size) for dim in dims])


def _dynamic_update_slice(site: Site) -> Shape:
    update, target = site.array(1), site.operands[0]
    is_buffer = not target.is_tuple and target.elements
    operand = target.elements[0] if is_buffer else site.array(0)
    _check_start_indices(site, 2, operand.rank)
    if (
        update.rank != operand.rank
        or not types_agree(update.element_type, operand.element_type)
        or any(a > b != UNBOUNDED for a, b in zip(update.dims, operand.dims, strict=True))
    ):
        raise HloError(f"{site.describe(1)}, which does not fit in {operand.without_layout}")
    return target


def _get_dimension_size(site: Site) -> Shape:
    site.axis(site.array(0).rank)
    return S32


def _set_dimension_size(site: Site) -> Shape:
    operand = site.array(0)
    site.expect(1, S32)
    return replace(operand, dynamic=operand.dynamic | {site.axis(operand.rank)})


RULES: dict[str, Rule] = {
    "bitcast": _bitcast,
    "broadcast": _broadcast,
    "concatenate": _concatenate,
    "copy": _copy,
    "dynamic-reshape": _dynamic_reshape,
    "dynamic-slice": _dynamic_slice,
    "dynamic-update-slice": _dynamic_update_slice,
    "get-dimension-size": _get_dimension_size,
    "iota": _iota,
    "pad": _pad,
    "reshape": _reshape,
    "reverse": _reverse,
    "set-dimension-size": _set_dimension_size,
    "shuffle": _shuffle,
    "slice": _slice,
    "transpose": _transpose,
}
