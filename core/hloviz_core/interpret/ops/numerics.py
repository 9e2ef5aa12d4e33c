"""Fourier transforms, triangular matrices and batch normalization."""

import numpy as np

from hloviz_core.interpret.arrays import Array, Value, working
from hloviz_core.interpret.ops.movement import spread
from hloviz_core.interpret.registry import OpSite, kernel

_TRANSFORMS = {"FFT": "fftn", "IFFT": "ifftn", "RFFT": "rfftn", "IRFFT": "irfftn"}


@kernel("fft")
def fft(site: OpSite, x: Array) -> Array:
    lengths = site.instruction.ints("fft_length")
    if not x.size or 0 in lengths:
        return np.zeros(site.dims, site.dtype)
    transform = getattr(np.fft, _TRANSFORMS[site.instruction.string("fft_type")])
    return np.asarray(transform(working(x), lengths, range(-len(lengths), 0)))


def _adjoint(x: Array) -> Array:
    return np.conj(x.mT)


# numpy.linalg has no long double and no triangular solve, so these two go a column at a time.


@kernel("cholesky")
def cholesky(site: OpSite, a: Array) -> Array:
    """Factors into one triangle, with zeros in the other. NaN if it is not positive definite."""
    lower = site.instruction.flag("lower")
    a = working(a) if lower else _adjoint(working(a))
    factor = np.zeros(a.shape, a.dtype)
    for j in range(a.shape[-1]):
        known = factor[..., j:, :j] @ _adjoint(factor[..., j : j + 1, :j])
        column = a[..., j:, j] - known[..., 0]
        factor[..., j:, j] = column / np.sqrt(column[..., :1].real)
    failed = np.isnan(factor).any((-2, -1), keepdims=True)
    factor = np.where(failed, np.nan, factor)
    return factor if lower else _adjoint(factor)


@kernel("triangular-solve")
def triangular_solve(site: OpSite, a: Array, b: Array) -> Array:
    instruction = site.instruction
    a, lower, left = working(a), instruction.flag("lower"), instruction.flag("left_side")
    transposition = instruction.string("transpose_a").upper()
    a = np.conj(a) if transposition == "ADJOINT" else a
    if (transposition in ("TRANSPOSE", "ADJOINT")) == left:  # x a = b is aᵀ xᵀ = bᵀ
        a, lower = a.mT, not lower
    x = (working(b) if left else working(b).mT).copy()
    size = a.shape[-1]
    for i in range(size) if lower else reversed(range(size)):
        solved = slice(i) if lower else slice(i + 1, size)
        x[..., i : i + 1, :] -= a[..., i : i + 1, solved] @ x[..., solved, :]
        if not instruction.flag("unit_diagonal"):
            x[..., i, :] /= a[..., i, i, None]
    return x if left else x.mT


class _Features:
    """Moves between an operand and its vectors of one value a feature."""

    def __init__(self, site: OpSite, x: Array) -> None:
        self.axis = site.instruction.integer("feature_index")
        self.epsilon = float(np.float32(site.instruction.string("epsilon")))
        self.dims = x.shape
        self.count = x.size // max(x.shape[self.axis], 1)

    def spread(self, vector: Array) -> Array:
        return spread(working(vector), [self.axis], self.dims)

    def sum(self, x: Array) -> Array:
        return np.asarray(x.sum(tuple(axis for axis in range(x.ndim) if axis != self.axis)))

    def inverse_deviation(self, variance: Array) -> Array:
        return self.spread(1 / np.sqrt(working(variance) + self.epsilon))

    def normalized(self, x: Array, mean: Array, variance: Array) -> Array:
        return np.asarray((working(x) - self.spread(mean)) * self.inverse_deviation(variance))


@kernel("batch-norm-inference")
def batch_norm_inference(
    site: OpSite, x: Array, scale: Array, offset: Array, mean: Array, variance: Array
) -> Array:
    features = _Features(site, x)
    scaled = features.normalized(x, mean, variance) * features.spread(scale)
    return np.asarray(scaled + features.spread(offset))


@kernel("batch-norm-training")
def batch_norm_training(site: OpSite, x: Array, scale: Array, offset: Array) -> Value:
    features, x = _Features(site, x), working(x)
    mean = features.sum(x) / features.count
    variance = features.sum(np.square(x - features.spread(mean))) / features.count
    return batch_norm_inference(site, x, scale, offset, mean, variance), mean, variance


@kernel("batch-norm-grad")
def batch_norm_grad(
    site: OpSite, x: Array, scale: Array, mean: Array, variance: Array, gradient: Array
) -> Value:
    features, gradient = _Features(site, x), working(gradient)
    normalized = features.normalized(x, mean, variance)
    of_scale, of_offset = features.sum(gradient * normalized), features.sum(gradient)
    shared = features.spread(of_offset) + normalized * features.spread(of_scale)
    factor = features.spread(scale) * features.inverse_deviation(variance)
    return factor * (gradient - shared / features.count), of_scale, of_offset
