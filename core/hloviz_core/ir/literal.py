"""The text of constants, to and from flat lists of Python numbers."""

import math
import re
from collections.abc import Sequence

from hloviz_core.errors import HloError
from hloviz_core.ir.element_types import COMPLEX, INTEGER
from hloviz_core.ir.shape import Shape
from hloviz_core.ir.syntax import COMMENT

Scalar = bool | int | float | complex

NUMBER = (
    r"(?:-?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?|inf|nan(?:\(0x[0-9a-fA-F]+\))?)|true|false)"
)
_NUMBER = re.compile(NUMBER)
_COMMENT = re.compile(COMMENT)


def is_elided(literal: str) -> bool:
    """Whether XLA printed `{...}` in place of the values."""
    return "..." in literal


def literal_values(literal: str, shape: Shape) -> list[list[Scalar]]:
    """The row-major values of each array in `shape`, not yet rounded to its element type."""
    if is_elided(literal):
        raise HloError("its value is printed as {...}; dump with --xla_dump_large_constants")
    words = _NUMBER.findall(_COMMENT.sub("", literal))
    arrays = []
    start = 0
    for leaf in shape.leaves():
        count = leaf.size * (2 if leaf.element_type in COMPLEX else 1) if leaf.is_array else 0
        arrays.append(_scalars(words[start : start + count], leaf.element_type))
        start += count
    if start != len(words):
        raise HloError(f"{shape.without_layout} needs {start} numbers, but {len(words)} are given")
    return arrays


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
        return repr(float(value)).removesuffix(".0")
    return str(value)
