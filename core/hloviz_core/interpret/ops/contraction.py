"""Sums of products. Narrow floats accumulate in f32 and round once, as in XLA's CPU backend."""

from collections.abc import Sequence
from math import prod

import numpy as np

from hloviz_core.interpret.arrays import Array, working
from hloviz_core.interpret.ops.conversion import converted
from hloviz_core.interpret.ops.windows import windows_of
from hloviz_core.interpret.registry import Site, kernel

_PATCH_ELEMENTS = 1 << 24
"""A convolution copies its windows out for BLAS, in parts of about this size."""


def _accumulated(site: Site, lhs: Array, rhs: Array, terms: int) -> tuple[Array, Array]:
    """Both operands in the type that their products are summed in."""
    lhs, rhs, result = working(lhs), working(rhs), working(np.empty(0, site.dtype))
    inexact = [each.dtype for each in (lhs, rhs, result) if each.dtype.kind in "fc"]
    if inexact:
        dtype = np.result_type(*inexact)
    elif result.dtype == bool:
        dtype = result.dtype
    elif max(lhs.itemsize, rhs.itemsize) <= 2 and terms < 1 << 20:
        dtype = np.dtype(np.float64)  # exact at these sizes, and only floats have BLAS
    else:
        dtype = result.dtype
    site.reserve(max(lhs.size, rhs.size, prod(site.dims)), dtype.itemsize)
    return lhs.astype(dtype, copy=False), rhs.astype(dtype, copy=False)


def _finished(site: Site, sums: Array) -> Array:
    element_type = site.instruction.shape.element_type
    shapes = (*site.operand_shapes, site.instruction.shape)
    if all(shape.element_type[0] in "psu" for shape in shapes):
        return sums.astype(np.int64) if sums.dtype.kind == "f" else sums  # so that it wraps
    return converted(sums, element_type, site.context.precise)


def _grouped(x: Array, *groups: Sequence[int]) -> Array:
    """With each group of axes merged into one."""
    dims = [prod(x.shape[axis] for axis in group) for group in groups]
    return x.transpose([axis for group in groups for axis in group]).reshape(dims)


@kernel("dot")
def dot(site: Site, lhs: Array, rhs: Array) -> Array:
    lhs_batch, lhs_summed, rhs_batch, rhs_summed = site.instruction.dot_dimensions
    lhs_free = [axis for axis in range(lhs.ndim) if axis not in lhs_batch + lhs_summed]
    rhs_free = [axis for axis in range(rhs.ndim) if axis not in rhs_batch + rhs_summed]
    dims = [*(lhs.shape[a] for a in (*lhs_batch, *lhs_free)), *(rhs.shape[a] for a in rhs_free)]
    lhs, rhs = _accumulated(site, lhs, rhs, prod(lhs.shape[axis] for axis in lhs_summed))
    left = _grouped(lhs, lhs_batch, lhs_free, lhs_summed)
    right = _grouped(rhs, rhs_batch, rhs_summed, rhs_free)
    return _finished(site, _product(left, right).reshape(dims))


def _product(left: Array, right: Array) -> Array:
    """Row-major, so that BLAS takes both and sums alike wherever the operands came from."""
    return np.asarray(np.ascontiguousarray(left) @ np.ascontiguousarray(right))


@kernel("convolution")
def convolution(site: Site, lhs: Array, rhs: Array) -> Array:
    instruction = site.instruction
    axes, window = instruction.convolution_dimensions, instruction.window
    if not (lhs.size and rhs.size):
        return np.zeros(site.dims, site.dtype)
    lhs, rhs = _accumulated(site, lhs, rhs, rhs.size)
    lhs = lhs.transpose(axes.input_batch, axes.input_feature, *axes.input_spatial)
    rhs = rhs.transpose(axes.kernel_output, axes.kernel_input, *axes.kernel_spatial)
    rhs = np.flip(rhs, tuple(2 + axis for axis, each in enumerate(window) if each.reversed))

    # Either kind of grouping becomes one leading dimension of both operands.
    batch_groups = instruction.integer("batch_group_count", 1)
    groups = batch_groups * instruction.integer("feature_group_count", 1)
    if batch_groups > 1:
        lhs = lhs.reshape(groups, -1, *lhs.shape[1:])
    else:
        lhs = lhs.reshape(len(lhs), groups, -1, *lhs.shape[2:]).swapaxes(0, 1)
    sums = _correlated(windows_of(site, lhs, 0, window), rhs.reshape(groups, -1, *rhs.shape[1:]))

    places = [site.dims[axis] for axis in axes.output_spatial]
    result = sums.transpose(1, 0, 3, 2).reshape(lhs.shape[1], len(rhs), *places)
    order = (axes.output_batch, axes.output_feature, *axes.output_spatial)
    return _finished(site, result.transpose(np.argsort(order)))


def _correlated(patches: Array, filters: Array) -> Array:
    """[group, batch, in, place..., offset...] and [group, out, in, offset...] give
    [group, batch, place, out]."""
    rank = filters.ndim - 3
    offsets = filters.shape[3:]
    looped = next(
        (n for n in range(rank) if patches.size // prod(offsets[:n]) <= _PATCH_ELEMENTS), rank
    )
    places, rest = range(3, 3 + rank), range(3 + rank, patches.ndim - looped)
    sums = np.zeros((), patches.dtype)
    for offset in np.ndindex(offsets[:looped]):
        at = (..., *offset, *[slice(None)] * (rank - looped))
        left = _grouped(patches[at], [0], [1, *places], [2, *rest])
        right = _grouped(filters[at], [0], range(2, filters.ndim - looped), [1])
        sums = sums + _product(left, right)
    return sums.reshape(*patches.shape[:2], -1, filters.shape[1])
