"""Arithmetic, logic and comparison. Each works on any arrays that broadcast together."""

import math
from collections.abc import Callable

import numpy as np

from hloviz_core.analysis.shapes.elementwise import DIRECTIONS
from hloviz_core.interpret.arrays import Array, cast, rounded_to_odd, working
from hloviz_core.interpret.registry import OpSite, kernel
from hloviz_core.ir.element_types import INTEGER

_erf = np.vectorize(math.erf, otypes=[np.float64])


def _round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _sign(x: Array) -> Array:
    return np.where(x == 0, x, np.sign(x))


def maximum(x: Array, y: Array) -> Array:
    """The larger of two values. NaN wins, and −0 is below +0."""
    larger = np.asarray(np.maximum(x, y))
    if x.dtype.kind != "f" or not (ties := x == y).any():
        return larger
    return np.where(ties, np.where(np.signbit(y), x, y), larger)


def minimum(x: Array, y: Array) -> Array:
    return -maximum(-x, -y) if x.dtype.kind == "f" else np.asarray(np.minimum(x, y))


def _divide(x: Array, y: Array) -> Array:
    """Divides. Integers round toward zero, x / 0 has all bits set, and lowest / −1 wraps."""
    if x.dtype.kind not in "iu":
        return _divide_complex(x, y) if x.dtype.kind == "c" else np.asarray(x / y)
    return np.where(y == 0, ~np.zeros_like(x), (x - _remainder(x, y)) // np.where(y == 0, 1, y))


def _divide_complex(x: Array, y: Array) -> Array:
    """Divides as C99 does: infinite by finite is infinite, and finite by infinite is zero."""
    quotient = np.asarray(x / y)
    lost = np.isnan(quotient.real) & np.isnan(quotient.imag)
    if not lost.any():
        return quotient
    for infinite, finite, scale in ((x, y, np.inf), (y, x, 0.0)):
        real, imaginary = infinite.real, infinite.imag
        direction = _complex(
            np.copysign(np.isinf(real), real), np.copysign(np.isinf(imaginary), imaginary)
        )
        turned = direction * np.conj(y) if scale else x * np.conj(direction)
        recovered = _complex(turned.real * scale, turned.imag * scale)
        quotient = np.where(lost & np.isinf(infinite) & np.isfinite(finite), recovered, quotient)
    return quotient


def _remainder(x: Array, y: Array) -> Array:
    """The remainder, with the sign of x. For integers, x % 0 is x."""
    if x.dtype.kind not in "iu":
        return np.asarray(np.fmod(x, y))
    trivial = (y == 0) | (y == -1) if x.dtype.kind == "i" else y == 0
    return np.where(y == 0, x, np.fmod(x, np.where(trivial, 1, y)))


def _power(x: Array, y: Array) -> Array:
    if x.dtype.kind != "i":
        return np.asarray(np.power(x, y))
    whole = np.power(x, np.where(y < 0, y & 1, y))
    return np.where((y < 0) & (x != 1) & (x != -1), 0, whole)


def _atan2(y: Array, x: Array) -> Array:
    if y.dtype.kind != "c":
        return np.asarray(np.arctan2(y, x))
    return np.asarray(-1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)))


def _complex(real: Array, imaginary: Array) -> Array:
    """Builds complex numbers part by part, since `1j * inf` has a NaN in it."""
    dims = np.broadcast_shapes(real.shape, imaginary.shape)
    result = np.empty(dims, np.result_type(real, np.complex64))
    result.real, result.imag = real, imaginary
    return result


def _log1p(x: Array) -> Array:
    if x.dtype.kind != "c":
        return np.asarray(np.log1p(x))
    near_zero = np.log1p(x.real * (2 + x.real) + x.imag * x.imag) / 2  # numpy's loses these digits
    plain = np.log1p(x)
    return _complex(np.where(np.abs(x) < 0.5, near_zero, plain.real), plain.imag)


def _fused_multiply_add(x: Array, y: Array, z: Array) -> Array:
    """x * y + z, with what the product and the sum lose to rounding added back."""
    is_narrow = max(x.itemsize, y.itemsize, z.itemsize) <= 4
    x, y, z = (each.astype(np.promote_types(each.dtype, np.float64)) for each in (x, y, z))
    product = x * y
    total = np.asarray(product + z)
    kept = total - product
    lost = (product - (total - kept)) + (z - kept)
    if is_narrow:  # the product is exact
        return rounded_to_odd(total, lost)
    (a, b), (c, d) = _halves(x), _halves(y)
    lost = lost + ((a * c - product + a * d + b * c) + b * d)
    return np.where(np.isfinite(lost) & (lost != 0), total + lost, total)


def _halves(x: Array) -> tuple[Array, Array]:
    """Two floats with half the digits each, so that products of them are exact."""
    scaled = x * (2.0 ** (np.finfo(x.dtype).nmant // 2 + 1) + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


FUNCTIONS: dict[str, Callable[..., Array]] = {
    "abs": np.abs,
    "acos": np.arccos,
    "acosh": np.arccosh,
    "add": np.add,
    "and": np.bitwise_and,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan2": _atan2,
    "atanh": np.arctanh,
    "cbrt": np.cbrt,
    "ceil": np.ceil,
    "clamp": lambda low, x, high: minimum(maximum(x, low), high),
    "complex": _complex,
    "cosh": np.cosh,
    "cosine": np.cos,
    "divide": _divide,
    "erf": lambda x: _erf(x.astype(np.float64)),
    "exp2": np.exp2,
    "exponential": np.exp,
    "exponential-minus-one": np.expm1,
    "floor": np.floor,
    "fma": _fused_multiply_add,
    "imag": np.imag,
    "is-finite": np.isfinite,
    "log": np.log,
    "log-plus-one": _log1p,
    "log2": np.log2,
    "logistic": _logistic,
    "maximum": maximum,
    "minimum": minimum,
    "multiply": np.multiply,
    "negate": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "power": _power,
    "real": np.real,
    "remainder": _remainder,
    "round-nearest-afz": _round_half_away,
    "round-nearest-even": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sign": _sign,
    "sine": np.sin,
    "sinh": np.sinh,
    "sqrt": np.sqrt,
    "subtract": np.subtract,
    "tan": np.tan,
    "tanh": np.tanh,
    "xor": np.bitwise_xor,
}


@kernel(*FUNCTIONS)
def arithmetic(site: OpSite, *operands: Array) -> Array:
    return FUNCTIONS[site.instruction.opcode](*map(working, operands))


@kernel("select")
def select(site: OpSite, predicate: Array, on_true: Array, on_false: Array) -> Array:
    return np.where(predicate, cast(on_true, site.dtype), cast(on_false, site.dtype))


def total_order_key(x: Array) -> Array:
    """Integers in the order −NaN < −inf < ... < −0 < +0 < ... < +inf < +NaN."""
    x = working(x)
    if x.dtype.kind != "f":
        return x
    bits = x.view(np.int32) if x.dtype == np.float32 else x.astype(np.float64).view(np.int64)
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


@kernel("compare")
def compare(site: OpSite, x: Array, y: Array) -> Array:
    key = total_order_key if site.instruction.comparison_order == "TOTAL" else working
    return np.asarray(DIRECTIONS[site.instruction.string("direction")](key(x), key(y)))


def _unsigned(x: Array, bits: int) -> Array:
    return np.asarray(working(x).astype(np.uint64) & np.uint64((1 << bits) - 1))


@kernel("shift-left", "shift-right-logical", "shift-right-arithmetic")
def shift(site: OpSite, x: Array, amount: Array) -> Array:
    """Shifts by an unsigned amount. One of the type's width or more shifts every bit out."""
    bits = INTEGER[site.instruction.shape.element_type]
    x, amount = _unsigned(x, bits), _unsigned(amount, bits)
    limited = np.minimum(amount, bits - 1)
    if site.instruction.opcode == "shift-right-arithmetic":
        at_top = (x << (64 - bits)).astype(np.int64)
        return np.asarray(at_top >> (limited.astype(np.int64) + (64 - bits)))
    moved = x << limited if site.instruction.opcode == "shift-left" else x >> limited
    return np.where(amount < bits, moved, 0)


@kernel("popcnt")
def population_count(site: OpSite, x: Array) -> Array:
    return np.asarray(np.bitwise_count(_unsigned(x, INTEGER[site.instruction.shape.element_type])))


@kernel("count-leading-zeros")
def count_leading_zeros(site: OpSite, x: Array) -> Array:
    bits = INTEGER[site.instruction.shape.element_type]
    smeared = _unsigned(x, bits)
    for distance in (1, 2, 4, 8, 16, 32):
        smeared = smeared | (smeared >> distance)
    return np.asarray(bits - np.bitwise_count(smeared))


@kernel("mulhi")
def multiply_high(site: OpSite, x: Array, y: Array) -> Array:
    """The upper half of the exact product."""
    bits = INTEGER[site.instruction.shape.element_type]
    x, y = working(x), working(y)
    wide = object if bits == 64 else np.int64 if x.dtype.kind == "i" else np.uint64
    return np.asarray((x.astype(wide) * y.astype(wide)) >> bits).astype(x.dtype)
