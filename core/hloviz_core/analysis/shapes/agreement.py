"""When XLA takes two shapes to agree. Layouts never matter, and `?` agrees with any size."""

from hloviz_core.ir import Shape
from hloviz_core.ir.element_types import BITS, COMPLEX, FLOAT, SIGNED
from hloviz_core.ir.shape import UNBOUNDED

# XLA prefers range to precision, so bf16 outranks f16.
_FLOATS_BY_RANGE = (
    *("f4e2m1fn", "f6e2m3fn", "f8e3m4", "f6e3m2fn", "f8e4m3b11fnuz", "f8e4m3", "f8e4m3fnuz"),
    *("f8e4m3fn", "f8e5m2fnuz", "f8e5m2", "f16", "f8e8m0fnu", "bf16", "f32", "f64"),
)
_FLOAT_RANK = {name: rank for rank, name in enumerate(_FLOATS_BY_RANGE)}


def sizes_agree(a: int, b: int) -> bool:
    return a == b or UNBOUNDED in (a, b)


def dims_agree(a: Shape, b: Shape) -> bool:
    return a.dims == b.dims or (a.rank == b.rank and all(map(sizes_agree, a.dims, b.dims)))


def types_agree(a: str, b: str) -> bool:
    """Whether they are the same, but for floating-point precision."""
    return a == b or (a in FLOAT and b in FLOAT)


def agree(a: Shape, b: Shape, *, any_precision: bool = False) -> bool:
    if a is b:
        return True
    if a.element_type != b.element_type and not (
        any_precision and types_agree(a.element_type, b.element_type)
    ):
        return False
    if not (a.elements or b.elements):
        return dims_agree(a, b)
    return len(a.elements) == len(b.elements) and all(
        agree(x, y, any_precision=any_precision)
        for x, y in zip(a.elements, b.elements, strict=True)
    )


def higher_precision(*element_types: str) -> str:
    return max(
        set(element_types),
        key=lambda t: (t in COMPLEX, _FLOAT_RANK.get(t, -1), t != "pred", BITS[t], t in SIGNED),
    )
