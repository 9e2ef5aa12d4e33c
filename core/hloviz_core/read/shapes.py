"""Reads shapes."""

import re
from functools import lru_cache

from hloviz_core.errors import HloError, did_you_mean
from hloviz_core.ir import Shape
from hloviz_core.ir.dimensions import integers_in
from hloviz_core.ir.element_types import BITS
from hloviz_core.ir.shape import UNBOUNDED, descending
from hloviz_core.ir.syntax import COMMENT
from hloviz_core.limits import MAX_RANK
from hloviz_core.read.cursor import SPACE, Cursor

SHAPE_START = re.compile(rf"b?\(|[a-z][a-z0-9]*+{SPACE}\[")

_TYPES = (*BITS, "token", "opaque")
# A brace after a shape opens its layout only before a digit or a colon.
_ARRAY = re.compile(
    r"([a-z][a-z0-9]*+)\s*\[([^\[\]]*+)\](?:\s*\{(?=\s*[\d:])([^{}:]*+)(?::([^{}]*+))?\})?"
)
_TYPE = re.compile(r"[a-z][a-z0-9]*+\s*\[")
_SIZE = re.compile(r"\s*(?:\?|(<=)?\s*(\d{1,19}))\s*")
_ORDER = re.compile(r"\s*(?:\d{1,9}\s*(?:,\s*\d{1,9}\s*)*)?")
_DETAILS = re.compile(r"(?:[A-Z#*]*+\([\w,*+~:]*+\))*+")


def read_shape(cursor: Cursor) -> Shape:
    if array := cursor.take(_ARRAY):
        try:
            return _array(*array.groups(""))
        except HloError as error:
            raise cursor.error(error.cause, array.start()) from None
    if unclosed := cursor.peek(_TYPE):
        raise cursor.error("this '[' is never closed", unclosed.end() - 1)
    with cursor.nested():
        if cursor.eat("b("):
            shape = Shape("buffer", elements=(read_shape(cursor),))
        elif cursor.eat("("):
            elements = [] if cursor.sees(")") else [read_shape(cursor)]
            while cursor.eat(","):
                elements.append(read_shape(cursor))
            shape = Shape.tuple_of(elements)
        else:
            raise cursor.expected("a shape, such as f32[2,3]")
    cursor.expect(")", "to end the shape")
    return shape


def parse_shape(text: str) -> Shape:
    if array := _ARRAY.fullmatch(text):
        return _array(*array.groups(""))
    cursor = Cursor(text)
    shape = read_shape(cursor)
    if not cursor.at_end():
        raise cursor.expected("the end of the shape")
    return shape


@lru_cache(maxsize=1 << 14)
def _array(element_type: str, sizes: str, order: str, details: str) -> Shape:
    if element_type not in _TYPES:
        raise HloError(f"{element_type} is no element type.{did_you_mean(element_type, _TYPES)}")
    sizes = re.sub(COMMENT, "", sizes)
    dims, dynamic = [], set()
    for axis, written in enumerate(sizes.split(",") if sizes.strip() else ()):
        if not (size := _SIZE.fullmatch(written)):
            found = (written.split() or [""])[0][:24]
            raise HloError(f"a dimension's size is a whole number, <=N or ?, not {found!r}")
        dims.append(int(size[2] or UNBOUNDED))
        if size[1] or not size[2]:
            dynamic.add(axis)
    if len(dims) > MAX_RANK:
        raise HloError(f"{len(dims)} dimensions are more than the limit of {MAX_RANK}")
    details = "".join(details.split())
    if not _ORDER.fullmatch(order) or not _DETAILS.fullmatch(details):
        raise HloError("expected a layout, such as {1,0} or {1,0:T(8,128)}")
    minor_to_major = integers_in(order) if order or details else descending(len(dims))
    if sorted(minor_to_major) != list(range(len(dims))):
        raise HloError(f"the layout {{{order}}} must list each of {len(dims)} dimensions once")
    return Shape(element_type, tuple(dims), minor_to_major, details, frozenset(dynamic))
