"""Finds the instructions in an out-of-memory log whose labels leave out the shapes.

Shape: f32[8,128]{1,0:T(8,128)}
XLA label: fusion.3 = fusion(p.1), kind=kLoop, calls=fused_computation.3
"""

import re
from contextlib import suppress
from typing import NamedTuple

from hloviz_core.errors import HloError
from hloviz_core.ir import Shape
from hloviz_core.ir.shape import UNKNOWN
from hloviz_core.ir.syntax import STRING
from hloviz_core.read.cursor import NAME, Cursor
from hloviz_core.read.shapes import read_shape

_FIELD = re.compile(
    rf"""XLA\ [Ll]abel:\ *+(?P<label>)(?=(?:ROOT\ )?%?{NAME}\ =\ {NAME}\()
    | \bShape:\ *+(?P<shape>)
    | \bOperator:(?P<operator>(?:\ ++\w++=(?:{STRING}|\d++))++)
    | \bSize:|=====""",
    re.VERBOSE,
)


class Allocation(NamedTuple):
    """What the other lines of a log's entry say of the instruction in its label."""

    shape: Shape = UNKNOWN
    metadata: str = ""


def labelled_allocations(text: str) -> dict[int, Allocation]:
    """The entries that have a shape, by the offset of the instruction in their label."""
    if not re.search("XLA [Ll]abel:", text):  # far quicker than a search for every field
        return {}
    found, entry, label = {}, Allocation(), None
    cursor = Cursor(text)
    for field in _FIELD.finditer(text):
        if field.lastgroup == "label":
            label = field.end()
        elif field.lastgroup == "shape":
            cursor.position = field.end()
            with suppress(HloError):
                entry = entry._replace(shape=read_shape(cursor))
        elif field.lastgroup == "operator":
            entry = entry._replace(metadata=f"{{{field['operator'].strip()}}}")
        else:
            entry, label = Allocation(), None
        if label is not None and entry.shape is not UNKNOWN:
            found[label] = entry
    return found
