"""Reads the out-of-memory logs that are not plain HLO.

A GPU's has no instructions at all, and a TPU's labels may leave out the shapes:

Shape: f32[8,128]{1,0:T(8,128)}
XLA label: fusion.3 = fusion(p.1), kind=kLoop, calls=fused_computation.3
"""

import re
from contextlib import suppress
from itertools import count, islice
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
_GPU_BUFFER = re.compile(r"\bBuffer (\d{1,9}):\s+Size:")
_OPCODE = re.compile(r"XLA Label: *([a-z][\w-]*)")
_GPU_SHAPE = re.compile(r"(?:\bShape|Entry Parameter (?P<argument>Subshape)): *")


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


def peak_buffers_as_hlo(text: str) -> str | None:
    """Writes the "Peak buffers" of a GPU's log as a module in which all are alive at once."""
    if "HloModule" in text or "Peak buffers:" not in text:
        return None
    _, *pieces = _GPU_BUFFER.split(text.partition("Peak buffers:")[2])
    lines: list[str] = []
    made, arguments = [], count()
    for number, entry in zip(pieces[::2], pieces[1::2], strict=True):
        if (field := _GPU_SHAPE.search(entry)) is None:
            continue
        cursor = Cursor(entry)
        cursor.position = field.end()
        try:
            shape = read_shape(cursor)
        except HloError:  # the log is cut off here
            continue
        label = found[1] if (found := _OPCODE.search(entry)) else "buffer"
        name = f"{'parameter' if field['argument'] else label}.{len(lines) + 1}"
        operators = (each["operator"] for each in _FIELD.finditer(entry) if each["operator"])
        metadata = "".join(f", metadata={{{each.strip()}}}" for each in islice(operators, 1))
        # The log names no operands, so only an opaque call can stand for what wrote a buffer.
        call = f'custom-call(), custom_call_target="buffer {number} of the log"'
        written = f"parameter({next(arguments)})" if field["argument"] else call
        lines.append(f"%{name} = {shape} {written}{metadata}")
        if not field["argument"]:
            made.append(f"%{name}")
    if not lines:
        return None
    lines.append(f'%peak = () custom-call({", ".join(made)}), custom_call_target="the peak"')
    return "\n".join(["HloModule peak_buffers, is_scheduled=true", "ENTRY %log {", *lines, "}"])
