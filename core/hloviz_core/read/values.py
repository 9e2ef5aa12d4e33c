"""Checks the text of an attribute or a constant, and puts it in the form that the IR keeps."""

import re
from functools import lru_cache

from hloviz_core.errors import HloError, Tolerated
from hloviz_core.ir import Shape
from hloviz_core.ir.attributes import CONTROL_KEY, REFERENCE_KEYS
from hloviz_core.ir.element_types import FLOAT, INTEGER, integer_range
from hloviz_core.ir.literal import NUMBER, is_elided, with_signed_zeros, written_values
from hloviz_core.ir.sharding import without_old_tile_shape
from hloviz_core.ir.syntax import COMMENT, STRING
from hloviz_core.ir.typed import PARSERS
from hloviz_core.read.cursor import NAME

CHECKED_KEYS = frozenset((*PARSERS, *REFERENCE_KEYS))
LIST_KEYS = ("branch_computations", "called_computations", CONTROL_KEY)

# XLA keeps the JSON in these as it is written, spaces and all.
_VERBATIM_KEYS = ("backend_config", "frontend_attributes")
_GAP = re.compile(rf"({STRING})|(?:\s|{COMMENT})++")
_REFERENCE = re.compile(rf"%?({NAME})")
_REFERENCES = re.compile(rf"\{{ ?(?:%?{NAME} ?(?:, ?%?{NAME} ?)*+)?\}}")
_LITERAL = re.compile(rf"(?:[\s,(){{}}]++|{NUMBER}(?![\w.])|\.\.\.|{COMMENT})*+")
_PLAIN_INTEGER = re.compile(r"[0-9]{1,19}")
_PLAIN_FLOAT = re.compile(r"[0-9]++(?:\.[0-9]++)?(?:e[+-][0-9]++)?|-?inf")
_OLD_ARRAY_PREFIX = r"[a-z][a-z0-9]*\[[\d,]*\]"
_OLD_PREFIX = re.compile(rf"\((?:[\s,()]|{_OLD_ARRAY_PREFIX})*?\)\s*(?=\()|{_OLD_ARRAY_PREFIX}\s*")


def attribute_value(key: str, text: str) -> str:
    if key in CHECKED_KEYS:
        return _checked(key, text)
    return _one_line(text) if "\n" in text and key not in _VERBATIM_KEYS else text


@lru_cache(maxsize=1 << 12)
def _checked(key: str, text: str) -> str:
    if key in REFERENCE_KEYS and key not in LIST_KEYS:
        if not (name := _REFERENCE.fullmatch(text)):
            raise HloError(f"bad {key}: expected the name of a computation")
        return f"%{name[1]}"
    text = _one_line(text)
    if key in LIST_KEYS:
        if not _REFERENCES.fullmatch(text):
            raise HloError(f"bad {key}: expected names in braces, such as {{a, b}}")
        return "{" + ", ".join(f"%{name}" for name in _REFERENCE.findall(text)) + "}"
    if key == "sharding":
        text = without_old_tile_shape(text)
    try:
        PARSERS[key](text)
    except Tolerated:
        pass
    except HloError as error:
        raise HloError(f"bad {key}: {error.cause}") from None
    return text


def is_plain_scalar(text: str, shape: Shape) -> bool:
    """Whether a constant is one number that needs no further check or change, as most are."""
    if shape.dims:
        return False
    if shape.element_type in FLOAT:
        return bool(_PLAIN_FLOAT.fullmatch(text))
    is_whole = shape.element_type in INTEGER and bool(_PLAIN_INTEGER.fullmatch(text))
    return is_whole and int(text) <= integer_range(shape.element_type)[1]


def constant_literal(text: str, shape: Shape) -> str:
    if "[" in text:  # until 2019 a literal repeated its shape
        text = _OLD_PREFIX.sub("", text)
    text = _one_line(text).strip() if "\n" in text else text.strip()
    if "…" in text:
        text = text.replace("…", "...")
    readable = _LITERAL.match(text)
    if readable and readable.end() < len(text):
        raise HloError(f"a constant holds numbers, not {text[readable.end() :][:24]!r}")
    if text.count("{") != text.count("}"):
        raise HloError("the braces of this constant do not match")
    if is_elided(text):
        return text if shape.is_tuple else "{...}"
    for leaf, values in zip(shape.leaves(), written_values(text, shape), strict=True):
        if leaf.element_type in INTEGER:
            lowest, highest = integer_range(leaf.element_type)
            if leaf.element_type == "u64":  # XLA takes -1 for the highest
                lowest = -(1 << 63)
            if misfits := [value for value in values if not lowest <= value.real <= highest]:
                raise HloError(f"{misfits[0]} does not fit in {leaf.element_type}")
    return with_signed_zeros(text, shape)


def looks_like_a_fill(literal: str, shape: Shape) -> bool:
    """Whether a constant is like `f32[3] constant(7)`, which is not three sevens."""
    return "{" not in literal and shape.size > 1 and any(written_values(literal, shape)[0])


@lru_cache(maxsize=1 << 12)
def parameter_number(text: str) -> str:
    if not (number := re.fullmatch(r"[0-9]{1,9}", _one_line(text).strip())):
        raise HloError("expected the parameter's number, such as parameter(0)")
    return str(int(number[0]))


def _one_line(text: str) -> str:
    return _GAP.sub(lambda found: found[1].replace("\n", r"\n") if found[1] else " ", text)
