"""Sums of products. Narrow floats accumulate in f32 and round once, as in XLA's CPU backend."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import Array, cast, dtype_of, grouped, working
from hloviz_core.interpret.budget import product_work
from hloviz_core.interpret.ops.conversion import converted
from hloviz_core.interpret.ops.windows import windows_of
from hloviz_core.interpret.registry import OpSite, kernel
from hloviz_core.ir import Instruction, Shape
from hloviz_core.ir.dimensions import (
    ConvolutionDimensions,
    DotDimensions,
    Ints,
    Window,
    WindowDimension,
)

_PATCH_ELEMENTS = 1 << 24
"""A convolution copies its windows out for BLAS, in parts of about this size."""


_MAX_TAP_TABLE = 1 << 23  # places times taps of one dimension, to find whether it slides

_ALGORITHM = re.compile(r"dot_(any_f8|[a-z]+\d+)_\1_([a-z]+\d+)(?:_x(\d)|_fast_accum)?")
_ORDERS = {None: 0, "3": 1, "6": 2, "9": 4}
"""An algorithm of N products splits operands into parts, and takes pairs up to this order."""


def sum_of_products(
    site: OpSite, multiply: Callable[[Array, Array], Array], lhs: Array, rhs: Array, algorithm: str
) -> Array:
    """Applies a dot or a convolution to the operands as the algorithm rounds them."""
    lhs, rhs = _accumulated(site, lhs, rhs)
    if (algorithm := algorithm.lower().removeprefix("alg_")) in ("", "unset"):
        return multiply(lhs, rhs)
    if not (found := _ALGORITHM.fullmatch(algorithm)) or found[3] not in _ORDERS:
        raise HloError(f"hloviz does not know its algorithm {algorithm}")
    if site.context.precise or lhs.dtype.kind != "f" or found[1] == "any_f8":
        return multiply(lhs, rhs)
    order = _ORDERS[found[3]]
    left, right = (_parts(x, found[1], min(order, 2) + 1) for x in (lhs, rhs))
    pairs = [(x, y) for i, x in enumerate(left) for y in right[: order - i + 1]]
    sums = multiply(*pairs[0])
    if order:  # an infinity in the first parts must not meet a zero in the others
        rest = sum(multiply(*pair) for pair in pairs[:0:-1])
        sums = sums + np.where(np.isfinite(rest), rest, 0)
    return working(cast(sums, dtype_of(found[2])))


def _parts(x: Array, element_type: str, count: int) -> list[Array]:
    """Values that the type holds, largest first, whose sum comes ever nearer to x."""
    parts = []
    for _ in range(count):
        if element_type == "tf32":  # the exponent of f32, and the digits of f16
            digits, exponent = np.frexp(x)
            parts.append(np.ldexp(np.rint(digits * 2048) / 2048, exponent))
        else:
            parts.append(working(cast(x, dtype_of(element_type))))
        x = x - parts[-1]
    return parts


def _accumulated(site: OpSite, lhs: Array, rhs: Array) -> tuple[Array, Array]:
    """Both operands in the type that their products are summed in."""
    declared = site.instruction.shape.first_leaf
    lhs, rhs = working(lhs), working(rhs)
    result = working(np.empty(0, dtype_of(declared.element_type, site.context.precise)))
    inexact = [each.dtype for each in (lhs, rhs, result) if each.dtype.kind in "fc"]
    if inexact:
        dtype = np.result_type(*inexact)
    elif result.dtype == bool:
        dtype = result.dtype
    elif min(lhs.size, rhs.size) << 8 * (lhs.itemsize + rhs.itemsize) < 1 << 53:
        dtype = np.dtype(np.float64)  # exact at these sizes, and only floats have BLAS
    else:
        dtype = result.dtype
    site.reserve(max(lhs.size, rhs.size, declared.size), dtype.itemsize)
    return lhs.astype(dtype, copy=False), rhs.astype(dtype, copy=False)


def finished(site: OpSite, sums: Array) -> Array:
    """The sums in the type of the instruction's first result."""
    declared = site.instruction.shape.first_leaf
    if all(shape.element_type[0] in "psu" for shape in (*site.operand_shapes, declared)):
        return sums.astype(np.int64) if sums.dtype.kind == "f" else sums  # so that it wraps
    return converted(sums, declared.element_type, site.context.precise)


def _dot_work(instruction: Instruction, operands: tuple[Shape, ...]) -> int:
    terms = prod(operands[0].dims[axis] for axis in instruction.ints("lhs_contracting_dims"))
    return product_work(instruction.shape, operands, instruction.shape.size * terms)


@kernel("dot", "dot-general", work=_dot_work)
def dot(site: OpSite, lhs: Array, rhs: Array) -> Array:
    multiply = partial(contract, site.instruction.dot_dimensions)
    algorithm = site.instruction.string("algorithm")
    return finished(site, sum_of_products(site, multiply, lhs, rhs, algorithm))


def contract(axes: DotDimensions, lhs: Array, rhs: Array) -> Array:
    """A dot, whose result has the batch axes, then the free ones of `lhs` and of `rhs`."""
    lhs_batch, lhs_summed, rhs_batch, rhs_summed = axes
    lhs_free = [axis for axis in range(lhs.ndim) if axis not in lhs_batch + lhs_summed]
    rhs_free = [axis for axis in range(rhs.ndim) if axis not in rhs_batch + rhs_summed]
    dims = [*(lhs.shape[a] for a in (*lhs_batch, *lhs_free)), *(rhs.shape[a] for a in rhs_free)]
    left = grouped(lhs, lhs_batch, lhs_free, lhs_summed)
    right = grouped(rhs, rhs_batch, rhs_summed, rhs_free)
    return _product(left, right).reshape(dims)


def _product(left: Array, right: Array) -> Array:
    """Multiplies row-major copies, so that BLAS sums alike wherever the operands came from."""
    return np.asarray(np.ascontiguousarray(left) @ np.ascontiguousarray(right))


class Convolution(NamedTuple):
    """All that decides a convolution, apart from its operands."""

    axes: ConvolutionDimensions
    window: Window
    dims: Ints  # of its result
    feature_groups: int = 1
    batch_groups: int = 1

    @staticmethod
    def of(instruction: Instruction) -> "Convolution":
        return Convolution(
            instruction.convolution_dimensions,
            instruction.window,
            instruction.shape.first_leaf.dims,
            instruction.integer("feature_group_count", 1),
            instruction.integer("batch_group_count", 1),
        )

    def taps(self, lhs_dims: Ints) -> "list[_Taps] | None":
        """The taps of each spatial dimension if no window slides, as in a TPU's dots; else None."""
        pairs = zip(self.window, self.axes.input_spatial, self.axes.output_spatial, strict=True)
        found = [_taps(each, lhs_dims[source], self.dims[place]) for each, source, place in pairs]
        is_dot = self.feature_groups == self.batch_groups == 1 and all(found)
        return list(filter(None, found)) if is_dot else None


class _Taps(NamedTuple):
    """Which input element meets which kernel element, along a dimension that does not slide."""

    inputs: Array
    offsets: Array
    is_summed: bool  # all into one place; otherwise each place has one pair


@lru_cache(maxsize=256)
def _taps(window: WindowDimension, size: int, places: int) -> _Taps | None:
    if not 0 < places * window.size <= _MAX_TAP_TABLE:
        return None
    starts = np.arange(places) * window.stride - window.low
    spread = np.add.outer(starts, np.arange(window.size) * window.window_dilation)
    inputs, holes = np.divmod(spread, window.base_dilation)
    place, offsets = np.nonzero((holes == 0) & (inputs >= 0) & (inputs < size))
    if places > 1 and not np.array_equal(place, np.arange(places)):
        return None
    inputs = inputs[place, offsets]
    if places > 1:  # an operand that stays at one element is broadcast
        inputs, offsets = (x[:1] if (x == x[0]).all() else x for x in (inputs, offsets))
    return _Taps(inputs, offsets, places == 1) if max(len(inputs), len(offsets)) >= places else None


def _convolution_work(instruction: Instruction, operands: tuple[Shape, ...]) -> int:
    spec, (lhs, rhs) = Convolution.of(instruction), operands
    terms = rhs.size // max(rhs.dims[spec.axes.kernel_output], 1)
    if (taps := spec.taps(lhs.dims)) is not None:
        terms = rhs.dims[spec.axes.kernel_input] * prod(len(t.inputs) for t in taps if t.is_summed)
    return product_work(instruction.shape, operands, instruction.shape.size * terms)


@kernel("convolution", work=_convolution_work)
def convolution(site: OpSite, lhs: Array, rhs: Array) -> Array:
    multiply = partial(convolve, site, Convolution.of(site.instruction))
    algorithm = site.instruction.string("algorithm")
    return finished(site, sum_of_products(site, multiply, lhs, rhs, algorithm))


def convolve(site: OpSite, spec: Convolution, lhs: Array, rhs: Array) -> Array:
    if not (lhs.size and rhs.size):
        return np.zeros(spec.dims, lhs.dtype)
    axes, taps = spec.axes, spec.taps(lhs.shape)
    lhs = lhs.transpose(axes.input_batch, axes.input_feature, *axes.input_spatial)
    rhs = rhs.transpose(axes.kernel_output, axes.kernel_input, *axes.kernel_spatial)
    rhs = np.flip(rhs, tuple(2 + axis for axis, each in enumerate(spec.window) if each.reversed))
    result = _sliding(site, spec, lhs, rhs) if taps is None else _as_dot(taps, lhs, rhs)
    order = (axes.output_batch, axes.output_feature, *axes.output_spatial)
    return result.transpose(np.argsort(order))


def _as_dot(taps: Sequence[_Taps], lhs: Array, rhs: Array) -> Array:
    """[batch, in, space...] and [out, in, space...] give [batch, out, space...]."""
    summed, batch, lhs_free, rhs_free = [1], [], [0], [1]
    for axis, each in enumerate(taps, 2):
        lhs, rhs = _taken(lhs, each.inputs, axis), _taken(rhs, each.offsets, axis)
        if each.is_summed:
            summed.append(axis)
        elif len(each.inputs) == len(each.offsets):
            batch.append(axis)
        else:
            (lhs_free if len(each.inputs) > 1 else rhs_free).append(axis)
    left = grouped(lhs, batch, lhs_free + rhs_free[1:], summed)
    right = grouped(rhs, batch, summed, [0, *rhs_free[1:], *lhs_free[1:]])
    dims = [lhs.shape[a] for a in batch + lhs_free] + [rhs.shape[a] for a in (0, *rhs_free[1:])]
    sums = _product(left, right).reshape(dims + [1] * len(summed[1:]))
    return sums.transpose(np.argsort(batch + lhs_free + rhs_free + summed[1:]))


def _taken(x: Array, indices: Array, axis: int) -> Array:
    return x if np.array_equal(indices, np.arange(x.shape[axis])) else x.take(indices, axis)


def _sliding(site: OpSite, spec: Convolution, lhs: Array, rhs: Array) -> Array:
    """Like `_as_dot`, for any window."""
    # Either kind of grouping becomes one leading dimension of both operands.
    groups = spec.batch_groups * spec.feature_groups
    if spec.batch_groups > 1:
        lhs = lhs.reshape(groups, -1, *lhs.shape[1:])
    else:
        lhs = lhs.reshape(len(lhs), groups, -1, *lhs.shape[2:]).swapaxes(0, 1)
    patches = windows_of(site, lhs, 0, spec.window)
    sums = _correlated(patches, rhs.reshape(groups, -1, *rhs.shape[1:]))
    places = [spec.dims[axis] for axis in spec.axes.output_spatial]
    return sums.transpose(1, 0, 3, 2).reshape(lhs.shape[1], len(rhs), *places)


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
        left = grouped(patches[at], [0], [1, *places], [2, *rest])
        right = grouped(filters[at], [0], range(2, filters.ndim - looped), [1])
        sums = sums + _product(left, right)
    return sums.reshape(*patches.shape[:2], -1, filters.shape[1])
