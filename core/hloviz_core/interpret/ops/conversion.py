"""Conversions between element types that keep the value as nearly as they can."""

import numpy as np

from hloviz_core.interpret.arrays import Array, cast, dtype_of, element_type_of, working
from hloviz_core.interpret.registry import OpSite, kernel
from hloviz_core.ir.element_types import COMPLEX, INTEGER, integer_range


def converted(x: Array, element_type: str, precise: bool) -> Array:
    x = working(x)
    if element_type == "pred":
        return np.asarray(x != 0)
    if x.dtype.kind == "c" and element_type not in COMPLEX:
        x = x.real
    if x.dtype.kind == "f" and element_type in INTEGER:
        x = _saturated(x, element_type)
    return cast(x, dtype_of(element_type, precise))


def _saturated(x: Array, element_type: str) -> Array:
    """Converts floats to integers toward zero, with NaN as 0 and the type's limits beyond them."""
    low, high = integer_range(element_type)
    integer = np.int64 if low else np.uint64
    below, above = x <= float(low), x >= float(high + 1)
    inside = np.where(below | above | np.isnan(x), 0, x).astype(integer)
    return np.where(below, integer(low), np.where(above, integer(high), inside))


@kernel("convert")
def convert(site: OpSite, x: Array) -> Array:
    return converted(x, site.instruction.shape.element_type, site.context.precise)


@kernel("stochastic-convert")
def stochastic_convert(site: OpSite, x: Array, random: Array) -> Array:
    """Rounds away from zero where the random bits, as a fraction, are below the fractional part."""
    bits = INTEGER[site.operand_shapes[1].element_type]
    x = working(x).astype(np.float64)
    fraction, whole = np.modf(np.abs(x))
    away = working(random) < np.ldexp(fraction, bits).astype(np.uint64)
    return _saturated(np.copysign(whole + away, x), site.instruction.shape.element_type)


@kernel("reduce-precision")
def reduce_precision(site: OpSite, x: Array) -> Array:
    """Rounds the mantissa to even, then takes what the exponent cannot hold to 0 or inf."""
    if site.context.precise:
        return x
    exponent_bits = site.instruction.integer("exponent_bits")
    mantissa_bits = site.instruction.integer("mantissa_bits")
    x = working(x) if x.itemsize == 1 else x  # most fp8 types have no inf to overflow to
    own_exponent, own_mantissa = _FORMATS[element_type_of(x.dtype)]
    bits = x.view(f"u{x.itemsize}")
    if (dropped := own_mantissa - mantissa_bits) > 0:
        half = ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)
        bits = (bits + half) >> dropped << dropped
    if exponent_bits < own_exponent:
        field = ((1 << own_exponent) - 1) << own_mantissa
        bias, reach = (1 << (own_exponent - 1)) - 1, (1 << (exponent_bits - 1)) - 1
        exponent = (bits & field) >> own_mantissa
        zero = bits & (1 << (own_exponent + own_mantissa))
        bits = np.where(exponent > bias + reach, zero | field, bits)
        bits = np.where(exponent <= bias - reach, zero, bits)
    return np.where(np.isnan(working(x)), x, np.asarray(bits).view(x.dtype))


_FORMATS = {"bf16": (8, 7), "f16": (5, 10), "f32": (8, 23), "f64": (11, 52)}
