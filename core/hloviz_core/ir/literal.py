"""The text of constants, to and from flat lists of Python numbers."""

import math
import re
from collections.abc import Sequence

from hloviz_core.errors import HloError
from hloviz_core.ir.element_types import COMPLEX, FLOAT, INTEGER
from hloviz_core.ir.shape import Shape
from hloviz_core.ir.syntax import COMMENT
from hloviz_core.limits import MAX_UNWRITTEN_VALUES

Scalar = bool | int | float | complex

NUMBER = (
    r"(?:-?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?|inf|nan(?:\(0x[0-9a-fA-F]+\))?)|true|false)"
)
_NUMBER = re.compile(NUMBER)
_COMMENT = re.compile(COMMENT)
_NUMBER_OR_COMMENT = re.compile(f"({NUMBER})|{COMMENT}")
_BARE_NEGATIVE_ZERO = re.compile(r"(?<![eE])-0(?![\w.])")


def is_elided(literal: str) -> bool:
    """Whether XLA printed `{...}` in place of the values."""
    return "..." in literal


def literal_values(literal: str, shape: Shape) -> list[list[Scalar]]:
    """The row-major values of each array in `shape`, not yet rounded to its element type.

    As XLA reads it, `f32[3] constant(7)` holds 7, 0 and 0.
    """
    arrays = written_values(literal, shape)
    for leaf, values in zip(shape.leaves(), arrays, strict=True):
        if leaf.is_array and len(values) < leaf.size:
            if leaf.size > MAX_UNWRITTEN_VALUES:
                raise HloError(f"{leaf.without_layout} is too large to fill with zeros")
            values += [type(values[0])(0)] * (leaf.size - 1)
    return arrays


def written_values(literal: str, shape: Shape) -> list[list[Scalar]]:
    """The values that the text gives for each array, checked against its dimensions."""
    if is_elided(literal):
        raise HloError("its value is printed as {...}; dump with --xla_dump_large_constants")
    if "/" in literal:
        literal = _COMMENT.sub("", literal)
    if not shape.is_tuple:
        return [_array_values(literal, shape)]
    parts = _tuple_parts(literal)
    if len(parts) != len(shape.elements):
        raise HloError(f"the tuple has {len(shape.elements)} elements, but {len(parts)} are given")
    return [values for each in map(written_values, parts, shape.elements) for values in each]


def with_signed_zeros(literal: str, shape: Shape) -> str:
    """Respells the float `-0` as `-0.0`. XLA prints the first, but reads it as the integer 0."""
    if not _BARE_NEGATIVE_ZERO.search(literal):
        return literal
    is_float = (
        leaf.element_type in FLOAT or leaf.element_type in COMPLEX
        for leaf, values in zip(shape.leaves(), written_values(literal, shape), strict=True)
        for _ in range(len(values) * (2 if leaf.element_type in COMPLEX else 1))
    )
    return _NUMBER_OR_COMMENT.sub(
        lambda word: "-0.0" if word[1] and next(is_float, False) and word[1] == "-0" else word[0],
        literal,
    )


def _tuple_parts(literal: str) -> list[str]:
    inside = literal.strip()[1:-1]
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r"[(){},]", inside):
        depth += (mark[0] in "({") - (mark[0] in ")}")
        if mark[0] == "," and depth == 0:
            parts.append(inside[start : mark.start()])
            start = mark.end()
    return [*parts, inside[start:]] if inside.strip() else []


def _array_values(literal: str, shape: Shape) -> list[Scalar]:
    if not shape.is_array:
        return []
    words = _NUMBER.findall(literal)
    per_value = 2 if shape.element_type in COMPLEX else 1
    dims = shape.dims if "{" in literal or not shape.size else ()
    if math.prod(dims) >> 64:
        raise HloError("this constant's count of elements does not fit in 64 bits")
    if len(words) != per_value * math.prod(dims):
        raise HloError(
            f"{shape.without_layout} needs {per_value * shape.size} numbers, "
            f"but {len(words)} are given"
        )
    if "{" in literal:
        outline = re.sub(r"[^{}0]", "", _NUMBER.sub("0", literal))
        expected = "0" * per_value
        for size in reversed(dims):
            expected = f"{{{expected * min(size, len(outline) // len(expected) + 1)}}}"
        if outline != expected:
            raise HloError(f"the braces do not follow the dimensions of {shape.without_layout}")
    return _scalars(words, shape.element_type)


def _scalars(words: list[str], element_type: str) -> list[Scalar]:
    if element_type == "pred":
        return [_real(word) != 0 for word in words]
    if element_type in INTEGER:
        return list(map(_integer, words))
    reals = [_real(word) for word in words]
    return list(map(complex, reals[::2], reals[1::2])) if element_type in COMPLEX else list(reals)


def _integer(word: str) -> int:
    if word in ("true", "false"):
        return int(word == "true")
    if not word.lstrip("-").isdigit() or len(word) > 40:
        raise HloError(f"expected an integer, but found {word[:40]}")
    return int(word)


def _real(word: str) -> float:
    return float(word == "true") if word in ("true", "false") else float(word.partition("(")[0])


def format_literal(values: Sequence[object], dims: Sequence[int]) -> str:
    """Row-major values as the text of a constant. A value that is a string stands as it is."""
    items = list(map(_format_scalar, values))
    for axis in reversed(range(len(dims))):
        size, rows = dims[axis], math.prod(dims[:axis])
        gap = " " if len(dims) > 1 and size else ""
        items = [
            f"{{{gap}{', '.join(items[i * size : (i + 1) * size])}{gap}}}" for i in range(rows)
        ]
    return items[0]


def _format_scalar(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, complex):
        return f"({_format_scalar(value.real)}, {_format_scalar(value.imag)})"
    if isinstance(value, float):
        if math.isnan(value):
            return "-nan" if math.copysign(1, value) < 0 else "nan"
        # XLA reads -0 as the integer 0, and would lose the sign.
        return "-0.0" if repr(float(value)) == "-0.0" else repr(float(value)).removesuffix(".0")
    return str(value)
