"""Changes of element type: convert, bitcast-convert, and the parts of complex numbers."""

from hloviz_core.ir.element_types import BITS, integer_range
from hloviz_core.passes.algsimp.match import INTEGERS, NUMBERS, algebraic
from hloviz_core.rewrite.build import clone, iota, op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace

_SIGNIFICANT_BITS = {"bf16": 8, "f16": 11, "f32": 24, "f64": 53}
_WIDER_FLOATS = {"bf16": ("f32", "f64"), "f16": ("f32", "f64"), "f32": ("f64",)}


def _holds_integers(element_type: str, low: int, high: int) -> bool:
    if element_type in INTEGERS:
        lowest, highest = integer_range(element_type)
        return lowest <= low and high <= highest
    bits = _SIGNIFICANT_BITS.get(element_type)
    return bits is not None and max(-low, high) <= 1 << bits


def _is_lossless(source: str, target: str) -> bool:
    if source == "pred":
        return target in NUMBERS
    if source in INTEGERS:
        return _holds_integers(target, *integer_range(source))
    return target in _WIDER_FLOATS.get(source, ())


@algebraic(on=("convert", "bitcast-convert"))
def convert_to_same_type(convert: Node, x: Node) -> Outcome:
    """convert(x) -> x, where x has that type"""
    if x.shape.element_type != convert.shape.element_type or not x.shape.is_array:
        return Decline(f"it turns {x.shape.element_type} into {convert.shape.element_type}")
    return Replace(x, because=f"{x.name} is already {x.shape.element_type}")


@algebraic(on="convert", of="convert")
def convert_of_convert(outer: Node, inner: Node) -> Outcome:
    """convert(convert(x)) -> convert(x), where the inner one loses nothing"""
    (x,) = inner.operands
    first, middle, last = (each.shape.element_type for each in (x, inner, outer))
    if not _is_lossless(first, middle):
        return Decline(f"{inner.name} may change a value on its way from {first} to {middle}")
    if last not in NUMBERS and last != "pred":
        return Decline(f"XLA may round to {last} in stages, which differ for {first} and {middle}")
    through_float = first in INTEGERS and middle not in INTEGERS and last in INTEGERS
    if through_float and not _is_lossless(first, last):
        return Decline(f"{middle} saturates to {last}, where {first} would wrap")
    return Replace(
        x if first == last else op("convert", outer.shape, x),
        because=f"{middle} holds every {first} exactly",
    )


@algebraic(on="convert", of="iota")
def convert_of_iota(convert: Node, source: Node) -> Outcome:
    """convert(iota) -> iota"""
    last = source.shape.dims[source.iota_dimension] - 1
    for element_type in (source.shape.element_type, convert.shape.element_type):
        if not _holds_integers(element_type, 0, last):
            return Decline(f"{element_type} may not count to {last:,} exactly")
    return Replace(
        iota(convert.shape, source.iota_dimension), because=f"both types count to {last:,} exactly"
    )


@algebraic(on="bitcast-convert", of="bitcast-convert")
def merge_bitcast_converts(outer: Node, inner: Node) -> Outcome:
    """bitcast-convert(bitcast-convert(x)) -> bitcast-convert(x)"""
    (x,) = inner.operands
    because = f"both keep the bits of {x.name}"
    if x.shape.compatible(outer.shape):
        return Replace(x, because=because)
    if len({BITS[each.shape.element_type] for each in (x, inner, outer)}) > 1:
        return Decline("the three types differ in width, so the axes are regrouped")
    return Replace(clone(outer, x), because=because)


@algebraic(on=("real", "imag"), of="complex")
def part_of_complex(part: Node, source: Node) -> Outcome:
    """real(complex(x, y)) -> x and imag(complex(x, y)) -> y"""
    value = source.operands[part.opcode == "imag"]
    return Replace(value, because=f"{value.name} is that part of {source.name}")


@algebraic(on="complex")
def complex_of_parts(node: Node, real: Node, imag: Node) -> Outcome:
    """complex(real(z), imag(z)) -> z"""
    if (real.opcode, imag.opcode) != ("real", "imag") or real.operands != imag.operands:
        return Decline("its operands are not the real and the imaginary part of one value")
    (z,) = real.operands
    if z.shape.element_type != node.shape.element_type:
        return Decline(f"{z.name} is {z.shape.element_type}, not {node.shape.element_type}")
    return Replace(z, because=f"it puts {z.name} back together")
