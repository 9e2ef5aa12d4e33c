"""Shapes of dots and convolutions."""

import re
from contextlib import suppress

from hloviz_core.analysis.shapes.agreement import higher_precision, sizes_agree
from hloviz_core.analysis.shapes.reductions import window_positions
from hloviz_core.analysis.shapes.site import (
    Dim,
    Rule,
    Site,
    array_of,
    check_axes,
    check_count,
    dims_of,
    dims_without,
)
from hloviz_core.errors import HloError
from hloviz_core.ir import Shape
from hloviz_core.ir.attributes import spell
from hloviz_core.ir.dimensions import Ints
from hloviz_core.ir.shape import UNBOUNDED

# `2x4` keeps 2 of every 4 elements along a dimension. Until 2025 a dot wrote it `L.1@2:4`.
_SPARSITY = re.compile(r"([lr])hs=\{\s*sparsity=(\d{1,9})x(\d{1,9})\s+dimension=(\d{1,9})")
_OLD_SPARSITY = re.compile(r"([LR])\.(\d{1,9})@(\d{1,9}):(\d{1,9})")


def _as_dense(site: Site, kernel_axis: int | None = None) -> Site:
    """Gives sparse operands the shapes that they stand for, or only the kernel, along one axis."""
    attributes, operands = site.op.attributes, list(site.operands)
    sparse = _SPARSITY.findall(attributes.get("sparsity_config", "")) + [
        (side, kept, block, axis)
        for side, axis, kept, block in _OLD_SPARSITY.findall(attributes.get("sparsity", ""))
    ]
    for side, kept, block, written_axis in sparse:
        index = "lr".index(side.lower())
        if kernel_axis is not None and not index:
            continue
        axis = int(written_axis) if kernel_axis is None else kernel_axis
        dims = list((shape := kernel_of(operands[index])).dims)
        if axis >= len(dims) or not int(kept) or dims[axis] % int(kept):
            continue  # XLA lets it pass where the shapes agree as they are
        dims[axis] = dims[axis] // int(kept) * int(block)
        operands[index] = shape.with_dims(dims)
    return site._replace(operands=operands) if sparse else site


def _result_type(site: Site, lhs: Shape, rhs: Shape) -> str:
    if site.has_shape:
        return site.declared_array.element_type
    return higher_precision(lhs.element_type, rhs.element_type)


def _dot_dims(site: Site, rhs_groups: Ints = ()) -> list[Dim]:
    lhs, rhs, numbers = site.array(0), site.array(1), site.op.dot_dimensions
    lhs_used = numbers.lhs_batch_dims + numbers.lhs_contracting_dims
    rhs_used = numbers.rhs_batch_dims + numbers.rhs_contracting_dims + rhs_groups
    for key, axes in numbers._asdict().items():
        check_axes(key, axes, lhs.rank if key.startswith("lhs") else rhs.rank)
    for index, used in enumerate((lhs_used, rhs_used)):
        if len(set(used)) != len(used):
            raise HloError(f"a dimension of operand {site.op.operands[index]} has two roles")
    for role in ("batch", "contracting"):
        left = [lhs.dims[axis] for axis in site.op.ints(f"lhs_{role}_dims")]
        right = [rhs.dims[axis] for axis in site.op.ints(f"rhs_{role}_dims")]
        if len(left) != len(right) or not all(map(sizes_agree, left, right)):
            raise HloError(
                f"{site.describe(0)} and {site.describe(1)}, so their {role} dimensions "
                f"differ in size: {spell(left)} and {spell(right)}"
            )
    lhs_dims = dims_of(lhs)
    batch = [lhs_dims[axis] for axis in numbers.lhs_batch_dims]
    return batch + dims_without(lhs, lhs_used) + dims_without(rhs, rhs_used)


def _dot(site: Site) -> Shape:
    dims = _dot_dims(_as_dense(site))
    return array_of(_result_type(site, *site.operands[:2]), dims)


def _scaled_dot(site: Site) -> Shape:
    shapes = site.arrays()
    for index, (operand, scale) in enumerate(zip(shapes[:2], shapes[2:], strict=True)):
        absent = scale.size == 1 and scale.element_type == operand.element_type == "bf16"
        divides = scale.rank == operand.rank and all(
            part and whole % part == 0 for whole, part in zip(operand.dims, scale.dims, strict=True)
        )
        if not (absent or divides):
            whole = operand.without_layout
            raise HloError(f"{site.describe(index + 2)}, which does not divide {whole} into blocks")
    if not (shapes[2].dims or shapes[3].dims):
        raise HloError("both scales are scalars, but at least one must have dimensions")
    return _dot(site)


def _ragged_dot(site: Site) -> Shape:
    lhs, rhs, sizes = site.arrays()
    ragged, groups = site.op.ints("lhs_ragged_dims"), site.op.ints("rhs_group_dims")
    check_count("lhs_ragged_dims", ragged, 1)
    check_axes("lhs_ragged_dims", ragged, lhs.rank)
    check_axes("rhs_group_dims", groups, rhs.rank)
    dims = _dot_dims(site, groups)
    batch, contracting = site.op.dot_dimensions[:2]
    free = tuple(axis for axis in range(lhs.rank) if axis not in batch + contracting)
    check_count("rhs_group_dims", groups, int(ragged[0] in free))
    order = batch + (contracting if ragged[0] in contracting else free)
    outer = tuple(lhs.dims[axis] for axis in order[: order.index(ragged[0])])
    if not sizes.dims or sizes.dims[:-1] not in ((), outer):
        expected = ",".join([*map(str, outer), "groups"])
        raise HloError(f"{site.describe(2)}, but should have dimensions [{expected}]")
    count = dims_of(sizes)[-1]
    if groups and not sizes_agree(count.size, rhs.dims[groups[0]]):
        raise HloError(f"{site.describe(1)}, but dimension {groups[0]} should be {count.size}")
    leading = [count] if ragged[0] in contracting else []
    return array_of(_result_type(site, lhs, rhs), leading + dims)


def kernel_of(rhs: Shape) -> Shape:
    """Returns the kernel's array. A sparse kernel may be a pair of values and indices."""
    return rhs.elements[0] if len(rhs.elements) == 2 else rhs


def _convolution(site: Site) -> Shape:
    if "sparsity_config" in site.op.attributes:
        with suppress(HloError):  # before JAX 0.12, the kernel's features were the sparse axis
            return _dense_convolution(_as_dense(site, site.op.convolution_dimensions.kernel_input))
    return _dense_convolution(_as_dense(site))


def _dense_convolution(site: Site) -> Shape:
    lhs, kernel, labels = site.array(0), kernel_of(site.operands[1]), site.op.convolution_dimensions
    rank = len(labels.input_spatial) + 2
    if "?" in site.op.attributes["dim_labels"]:
        raise HloError("dim_labels must give each dimension a role")
    for index, shape in enumerate((lhs, kernel)):
        if shape.rank != rank:
            raise HloError(f"{site.describe(index)}, but dim_labels gives it rank {rank}")
    window = site.op.window
    spatial = window_positions([dims_of(lhs)[axis] for axis in labels.input_spatial], window)
    extent = [kernel.dims[axis] for axis in labels.kernel_spatial]
    if not all(map(sizes_agree, extent, [each.size for each in window])):
        raise HloError(f"{site.describe(1)}, but window={window} has another size")
    dims = dict(zip(labels.output_spatial, spatial, strict=True))
    for axis, source in zip(labels.output_spatial, labels.kernel_spatial, strict=True):
        dims[axis] = Dim(dims[axis].size, dims[axis].dynamic or source in kernel.dynamic)
    dims[labels.output_batch] = _grouped_batch(site, lhs, kernel)
    dims[labels.output_feature] = dims_of(kernel)[labels.kernel_output]
    return array_of(_result_type(site, lhs, kernel), [dims[axis] for axis in range(rank)])


def _grouped_batch(site: Site, lhs: Shape, kernel: Shape) -> Dim:
    """The batch dimension of the result, once the group counts are known to fit."""
    labels = site.op.convolution_dimensions
    feature_groups = site.op.integer("feature_group_count", 1)
    batch_groups = site.op.integer("batch_group_count", 1)
    if min(feature_groups, batch_groups) != 1:
        raise HloError("group counts must be positive, and only one may be above 1")
    taken = kernel.dims[labels.kernel_input] * feature_groups
    if not sizes_agree(lhs.dims[labels.input_feature], max(taken, UNBOUNDED)):
        given = lhs.dims[labels.input_feature]
        raise HloError(f"{site.describe(0)}, with {given} features, but the kernel takes {taken}")
    batch, outputs = dims_of(lhs)[labels.input_batch], kernel.dims[labels.kernel_output]
    if max(outputs, 0) % (groups := feature_groups * batch_groups):
        raise HloError(f"{outputs} output features cannot form {groups} groups")
    if max(batch.size, 0) % batch_groups:
        raise HloError(f"a batch of {batch.size} cannot form {batch_groups} groups")
    return Dim(batch.size // batch_groups, batch.dynamic)


RULES: dict[str, Rule] = {
    "convolution": _convolution,
    "dot": _dot,
    "dot-general": _dot,
    "ragged-dot": _ragged_dot,
    "scaled-dot": _scaled_dot,
}
