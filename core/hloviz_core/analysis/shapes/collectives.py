"""Shapes of collectives."""

from dataclasses import replace

from hloviz_core.analysis.shapes.site import U32, Rule, Site, each_of, one_or_tuple
from hloviz_core.analysis.shapes.transfers import async_state
from hloviz_core.errors import HloError
from hloviz_core.ir import Shape
from hloviz_core.ir.shape import UNBOUNDED


def _shard_count(site: Site, whole: Shape, shard: Shape, axis: int) -> int:
    """How many devices share a gathered or scattered dimension.

    XLA reads a count of 1 as not stated, and then believes the shapes.
    """
    has_sizes = axis < min(whole.rank, shard.rank) and min(whole.dims[axis], shard.dims[axis]) > 0
    implied = -(-whole.dims[axis] // shard.dims[axis]) if has_sizes else 1
    count = site.op.replica_groups.group_size or site.replicas
    if site.op.channel_id is not None and not site.op.flag("use_global_device_ids"):
        # The groups list replicas, and every partition of each takes part.
        count *= site.partitions if site.partitions > 1 else max(implied // count, 1)
    return implied if count == 1 else count


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    if shape.dims[axis] == UNBOUNDED:
        return shape
    return replace(shape, dims=(*shape.dims[:axis], size, *shape.dims[axis + 1 :]))


def _gathered(site: Site, declared: Shape) -> Shape:
    shapes = site.arrays()
    axis = site.axis(min(shape.rank for shape in shapes))
    count = _shard_count(site, declared.first_leaf, shapes[0], axis)
    return one_or_tuple([_resized(shape, axis, shape.dims[axis] * count) for shape in shapes])


def _all_gather_start(site: Site) -> Shape:
    result = _gathered(site, async_state(site.declared, "its shape")[1])
    return Shape.tuple_of([one_or_tuple(site.operands), result])


def _check_split(site: Site, index: int, axis: int, count: int) -> None:
    if max(site.operands[index].dims[axis], 0) % count:
        raise HloError(f"{site.describe(index)}, and {count} devices cannot share dimension {axis}")


def _check_reducer(site: Site) -> None:
    """Checks only the reducer's arity, since XLA lets one serve operands of several types."""
    reducer = site.callee("to_apply")
    if len(reducer.parameters) != 2 * len(site.operands):
        reducer.check_arity(2)


def _reduce_scatter(site: Site) -> Shape:
    shapes = site.arrays()
    _check_reducer(site)
    axis = site.axis(min(shape.rank for shape in shapes))
    count = _shard_count(site, shapes[0], site.op.shape.first_leaf, axis)
    for index in range(len(shapes)):
        _check_split(site, index, axis, count)
    return one_or_tuple([_resized(shape, axis, shape.dims[axis] // count) for shape in shapes])


def _all_reduce(site: Site) -> Shape:
    _check_reducer(site)
    return one_or_tuple(site.arrays())


def _data_operands(site: Site) -> Shape:
    """The operands of a broadcast or a reduce, but for a last one that gives each a root."""
    shapes = site.arrays()
    if not site.op.flag("has_dynamic_root"):
        return one_or_tuple(shapes)
    if len(shapes) < 2:
        raise HloError("with has_dynamic_root it takes at least 2 operands, but has 1")
    site.expect(len(shapes) - 1, Shape.array("s32", [len(shapes) - 1]))
    return one_or_tuple(shapes[:-1])


def _collective_reduce(site: Site) -> Shape:
    _check_reducer(site)
    return _data_operands(site)


def _all_to_all(site: Site) -> Shape:
    """Infers an all-to-all, which splits one array or takes an operand for each device."""
    shapes = site.arrays()
    everyone = site.replicas if site.op.channel_id is None else site.partitions
    count = site.op.replica_groups.group_size or (everyone if everyone > 1 else None)
    if "dimensions" in site.op.attributes:
        if len(shapes) != 1:
            raise HloError(f"with dimensions it takes 1 operand, but has {len(shapes)}")
        _check_split(site, 0, site.axis(shapes[0].rank), count or 1)
        return shapes[0]
    if count not in (None, len(shapes)):
        raise HloError(f"it takes an operand for each of {count} devices, but has {len(shapes)}")
    for index in range(1, len(shapes)):
        site.expect(index, shapes[0])
    return Shape.tuple_of(shapes)


def _ragged_all_to_all(site: Site) -> Shape:
    _, output, offsets, *_ = site.arrays()
    if offsets.rank not in (1, 2):
        raise HloError(f"{site.describe(2)}, but must have rank 1 or 2")
    for index in (3, 4, 5):
        site.expect(index, offsets)
    return output


def _permuted(site: Site) -> tuple[Shape, Shape]:
    """Returns the shapes that a collective-permute sends and receives."""
    if "slice_sizes" not in site.op.attributes:
        return one_or_tuple(site.arrays()), one_or_tuple(site.operands)
    if len(site.operands) != 4:  # in place: input, output, and the offsets into each
        raise HloError(f"with slice_sizes it takes 4 operands, but has {len(site.operands)}")
    return site.operands[0], site.operands[1]


def _collective_permute_start(site: Site) -> Shape:
    return Shape.tuple_of([*_permuted(site), *site.op.shape.elements[2:]])


RULES: dict[str, Rule] = {
    **each_of("all-reduce all-reduce-start", _all_reduce),
    **each_of("partition-id replica-id", lambda site: U32),
    "all-gather": lambda site: _gathered(site, site.op.shape),
    "all-gather-start": _all_gather_start,
    "all-reduce-done": lambda site: site.operands[0],
    "all-to-all": _all_to_all,
    "collective-broadcast": _data_operands,
    "collective-permute": lambda site: _permuted(site)[1],
    "collective-permute-start": _collective_permute_start,
    "collective-reduce": _collective_reduce,
    "ragged-all-to-all": _ragged_all_to_all,
    "reduce-scatter": _reduce_scatter,
}
