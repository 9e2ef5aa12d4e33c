"""Shapes of gather and scatter."""

from hloviz_core.analysis.shapes.agreement import sizes_agree
from hloviz_core.analysis.shapes.movement import sliced_dims
from hloviz_core.analysis.shapes.reductions import check_reducer
from hloviz_core.analysis.shapes.site import (
    Dim,
    Rule,
    Site,
    array_of,
    check_axes,
    check_count,
    dims_without,
    one_or_tuple,
)
from hloviz_core.errors import HloError
from hloviz_core.ir import Shape
from hloviz_core.ir.element_types import INTEGER
from hloviz_core.ir.shape import UNBOUNDED


def _index_batch(site: Site, index: int, index_map: str) -> list[Dim]:
    """The dimensions of the indices, but for the one along which each index vector lies."""
    indices = site.typed(index, INTEGER, "of an integer type")
    axis = site.op.integer("index_vector_dim")
    if not 0 <= axis <= indices.rank:
        raise HloError(f"{site.describe(index)}, so index_vector_dim={axis} is out of range")
    mapped = site.op.ints(index_map)
    check_axes(index_map, mapped, site.operands[0].rank)
    if (length := (*indices.dims, 1)[axis]) != UNBOUNDED:
        check_count(index_map, mapped, length)
    return dims_without(indices, [axis])


def _dropped_axes(site: Site, index: int, collapsed: str, batching: str, paired: str) -> set[int]:
    """The dimensions of the operand that a window lacks."""
    op, rank = site.op, site.operands[0].rank
    check_axes(collapsed, op.ints(collapsed), rank, ascending=True)
    check_axes(batching, op.ints(batching), rank, ascending=True)
    check_axes(f"{collapsed}+{batching}", op.ints(collapsed) + op.ints(batching), rank)
    check_axes(paired, op.ints(paired), site.operands[index].rank)
    check_count(paired, op.ints(paired), len(op.ints(batching)))
    for own, other in zip(op.ints(batching), op.ints(paired), strict=True):
        if not sizes_agree(site.operands[0].dims[own], site.operands[index].dims[other]):
            both = f"{site.describe(0)} and {site.describe(index)}"
            raise HloError(f"{both}, so their batching dimensions differ in size")
    return {*op.ints(collapsed), *op.ints(batching)}


def _interleaved(site: Site, key: str, window: list[Dim], batch: list[Dim]) -> list[Dim]:
    """The window's dimensions at the places that `key` lists, and the batch's between them."""
    places = site.op.ints(key)
    check_count(key, places, len(window))
    check_axes(key, places, len(window) + len(batch), ascending=True)
    dims = list(batch)
    for place, dim in zip(places, window, strict=True):
        dims.insert(place, dim)
    return dims


def _gather(site: Site) -> Shape:
    sizes = sliced_dims(site, "slice_sizes")
    batch = _index_batch(site, 1, "start_index_map")
    dropped = _dropped_axes(
        site, 1, "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims"
    )
    for axis in sorted(dropped):
        if sizes[axis].size > 1:
            raise HloError(f"dimension {axis} is dropped, but its slice size is {sizes[axis].size}")
    window = [dim for axis, dim in enumerate(sizes) if axis not in dropped]
    return array_of(site.operands[0].element_type, _interleaved(site, "offset_dims", window, batch))


def _scatter(site: Site) -> Shape:
    shapes = site.arrays()
    count = len(shapes) // 2
    if not count or len(shapes) % 2 == 0:
        raise HloError(f"scatter takes N arrays, indices and N updates, not {len(shapes)} operands")
    batch = _index_batch(site, count, "scatter_dims_to_operand_dims")
    dropped = _dropped_axes(
        site, count, "inserted_window_dims", "input_batching_dims", "scatter_indices_batching_dims"
    )
    for index, operand in enumerate(shapes[:count]):
        largest = _interleaved(site, "update_window_dims", dims_without(operand, dropped), batch)
        _check_updates(site, count + 1 + index, largest)
    initial = [operand.with_dims(()) for operand in shapes[:count]]
    check_reducer(site.callee("to_apply"), initial, shapes[count + 1 :])
    return one_or_tuple(shapes[:count])


def _check_updates(site: Site, index: int, largest: list[Dim]) -> None:
    updates, window = site.operands[index], site.op.ints("update_window_dims")
    fits = updates.rank == len(largest) and all(
        sizes_agree(size, dim.size) or (axis in window and size < dim.size)
        for axis, (size, dim) in enumerate(zip(updates.dims, largest, strict=True))
    )
    if not fits:
        expected = array_of(updates.element_type, largest).without_layout
        smaller = ", or smaller in update_window_dims" if window else ""
        raise HloError(f"{site.describe(index)}, but should be {expected}{smaller}")


RULES: dict[str, Rule] = {"gather": _gather, "scatter": _scatter}
