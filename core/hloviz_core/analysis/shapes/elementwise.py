"""Shapes of elementwise operations and conversions."""

import re
from collections.abc import Collection
from dataclasses import replace
from operator import eq, ge, gt, le, lt, ne

from hloviz_core.analysis.shapes.agreement import higher_precision, sizes_agree, types_agree
from hloviz_core.analysis.shapes.site import Dim, Rule, Site, array_of, dims_of, each_of, tighter
from hloviz_core.errors import HloError
from hloviz_core.ir import Shape
from hloviz_core.ir.element_types import (
    BITS,
    COMPLEX,
    COMPLEX_PART,
    FLOAT,
    INTEGER,
    SIGNED,
    UNSIGNED,
)
from hloviz_core.ir.shape import UNBOUNDED

INEXACT = FLOAT | COMPLEX
_NUMBERS = INEXACT | INTEGER
_SIGNED_NUMBERS = INEXACT | SIGNED
_LOGICAL = {"pred", *INTEGER}
_COMPLEX_OF = {part: whole for whole, part in COMPLEX_PART.items()}

DIRECTIONS = {"EQ": eq, "NE": ne, "GE": ge, "GT": gt, "LE": le, "LT": lt}
"""The directions of a compare, each with its test of two numbers or arrays."""


def _unary(types: Collection[str], kind: str) -> Rule:
    return lambda site: site.typed(0, types, kind)


def _component(types: Collection[str], kind: str) -> Rule:
    def rule(site: Site) -> Shape:
        shape = site.typed(0, types, kind)
        part = COMPLEX_PART.get(shape.element_type)
        return shape.with_type(part) if part else shape

    return rule


def _binary(types: Collection[str], kind: str) -> Rule:
    def rule(site: Site) -> Shape:
        site.typed(0, types, kind)
        return _joined(site)

    return rule


def _joined(site: Site) -> Shape:
    """Joins the dimensions of the operands.

    Inference lets a scalar or a dimension of size 1 stretch. The verifier then objects.
    """
    lhs, rhs = site.operands[0], site.array(1)
    if lhs is rhs and not lhs.dynamic:
        return lhs
    if not types_agree(lhs.element_type, rhs.element_type):
        raise _unequal(site, "element types")
    element_type = higher_precision(lhs.element_type, rhs.element_type)
    if lhs.dims == rhs.dims and UNBOUNDED not in lhs.dims:
        return _with_dynamism(lhs.with_type(element_type), rhs)
    if not (lhs.dims and rhs.dims):
        return array_of(element_type, dims_of(lhs if lhs.dims else rhs))
    if lhs.rank != rhs.rank:
        raise _unequal(site, "dimensions")
    pairs = zip(dims_of(lhs), dims_of(rhs), strict=True)
    return array_of(element_type, [_stretched(site, a, b) for a, b in pairs])


def _stretched(site: Site, a: Dim, b: Dim) -> Dim:
    if a.size == 1 or b.size == 1:
        return b if a.size == 1 else a
    if not sizes_agree(a.size, b.size):
        raise _unequal(site, "dimensions")
    return tighter(a, b)


def _unequal(site: Site, what: str) -> HloError:
    return HloError(f"{site.describe(0)} and {site.describe(1)}, but their {what} must be the same")


def _with_dynamism(shape: Shape, *others: Shape) -> Shape:
    dynamic = shape.dynamic.union(*(other.dynamic for other in others))
    return shape if dynamic == shape.dynamic else replace(shape, dynamic=dynamic)


def _compare(site: Site) -> Shape:
    element_type = site.array(0).element_type
    if (direction := site.op.string("direction")) not in DIRECTIONS:
        raise HloError(f"direction={direction} is none of {', '.join(DIRECTIONS)}")
    order = site.op.string("type")
    if order and order not in _comparison_types(element_type):
        raise HloError(f"type={order} cannot compare {element_type}")
    if order and "order" in site.op.attributes:
        raise HloError("it has both type and order, but may have only one")
    if site.op.string("order") not in ("", "TOTAL") and element_type in _LOGICAL:
        raise HloError(f"order={site.op.string('order')} cannot compare {element_type}")
    return _joined(site).with_type("pred")


def _comparison_types(element_type: str) -> tuple[str, ...]:
    if element_type in INEXACT:
        return ("FLOAT", "TOTALORDER") if element_type in FLOAT else ("FLOAT",)
    return ("SIGNED",) if element_type in SIGNED else ("UNSIGNED",)


def _complex(site: Site) -> Shape:
    real = site.typed(0, _COMPLEX_OF, "f32 or f64")
    site.typed(1, [real.element_type], real.element_type)
    return _joined(site).with_type(_COMPLEX_OF[real.element_type])


def _clamp(site: Site) -> Shape:
    operand = site.array(1)
    for bound in (0, 2):
        expected = operand if site.array(bound).dims else operand.with_dims(())
        site.expect(bound, expected, any_precision=True)
    return operand


def _fma(site: Site) -> Shape:
    first = site.typed(0, FLOAT, "floating-point")
    for index in (1, 2):
        site.expect(index, first, any_precision=True)
    widest = higher_precision(*(shape.element_type for shape in site.operands))
    return _with_dynamism(first.with_type(widest), *site.operands)


def _select(site: Site) -> Shape:
    predicate, on_true, on_false = site.arrays()
    site.expect(2, on_true, any_precision=True)
    site.expect(0, on_true.with_type("pred") if predicate.dims else Shape.array("pred"))
    element_type = higher_precision(on_true.element_type, on_false.element_type)
    result = (predicate if predicate.dims else on_true).with_type(element_type)
    if "E(" in on_true.layout_details:
        result = _packed_like(result, on_true)
    if UNBOUNDED not in (*result.dims, *on_true.dims, *on_false.dims):
        return _with_dynamism(result, on_true, on_false)
    pairs = zip(dims_of(on_true), dims_of(on_false), strict=True)
    known = array_of(element_type, [b if a.size == UNBOUNDED else a for a, b in pairs])
    return known.with_layout(result.minor_to_major)


def _packed_like(shape: Shape, model: Shape) -> Shape:
    """Gives a shape the element size that the layout of `model` states."""
    packing = "".join(re.findall(r"E\(\d+\)", model.layout_details))
    details = re.sub(r"(E\(\d+\))?(?=S\(|$)", packing, shape.layout_details, count=1)
    return replace(shape, layout_details=details)


def _convert(site: Site) -> Shape:
    return site.array(0).with_type(site.declared_array.element_type)


def _bitcast_convert(site: Site) -> Shape:
    operand, target = site.array(0), site.declared_array.element_type
    source = operand.element_type
    narrow, wide = sorted((BITS[source], BITS[target]))
    if (source in COMPLEX) != (target in COMPLEX) or wide % narrow:
        raise HloError(f"the bits of {source} cannot be read as {target}")
    if narrow == wide:
        return operand.with_type(target)
    if BITS[source] == wide:
        return array_of(target, [*dims_of(operand), Dim(wide // narrow)])
    if operand.dims[-1:] != (wide // narrow,):
        raise HloError(f"{site.describe(0)}, but its last dimension must be {wide // narrow}")
    return array_of(target, dims_of(operand)[:-1])


def _stochastic_convert(site: Site) -> Shape:
    operand = site.typed(0, FLOAT, "floating-point")
    random_type = f"u{BITS[operand.element_type]}"
    if random_type not in UNSIGNED:
        raise HloError(f"no unsigned type is as wide as {operand.element_type}")
    site.expect(1, operand.with_type(random_type))
    return _convert(site)


def _reduce_precision(site: Site) -> Shape:
    if site.op.integer("exponent_bits") < 1 or site.op.integer("mantissa_bits") < 0:
        raise HloError("exponent_bits must be at least 1, and mantissa_bits at least 0")
    return site.typed(0, FLOAT, "floating-point")


RULES: dict[str, Rule] = {
    **each_of(
        "cbrt ceil erf floor round-nearest-afz round-nearest-even", _unary(FLOAT, "floating-point")
    ),
    **each_of(
        """acos acosh asin asinh atanh cosh cosine exp2 exponential exponential-minus-one log
        log-plus-one log2 logistic rsqrt sine sinh sqrt tan tanh""",
        _unary(INEXACT, "floating-point or complex"),
    ),
    **each_of("count-leading-zeros popcnt", _unary(INTEGER, "of an integer type")),
    **each_of("real imag", _component(INEXACT, "floating-point or complex")),
    "abs": _component(_SIGNED_NUMBERS, "of a signed type"),
    "sign": _unary(_SIGNED_NUMBERS, "of a signed type"),
    "negate": _unary(_NUMBERS, "numeric"),
    "not": _unary(_LOGICAL, "pred or of an integer type"),
    "is-finite": lambda site: site.typed(0, FLOAT, "floating-point").with_type("pred"),
    **each_of("add maximum minimum mulhi multiply", _binary(BITS, "an array")),
    **each_of(
        "divide power remainder shift-left shift-right-arithmetic shift-right-logical subtract",
        _binary(_NUMBERS, "numeric"),
    ),
    **each_of("and or xor", _binary(_LOGICAL, "pred or of an integer type")),
    "atan2": _binary(INEXACT, "floating-point or complex"),
    "bitcast-convert": _bitcast_convert,
    "clamp": _clamp,
    "compare": _compare,
    "complex": _complex,
    "convert": _convert,
    "fma": _fma,
    "reduce-precision": _reduce_precision,
    "select": _select,
    "stochastic-convert": _stochastic_convert,
}
