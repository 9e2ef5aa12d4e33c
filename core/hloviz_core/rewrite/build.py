"""Describes new instructions. The driver names them and puts them in place."""

from __future__ import annotations

from dataclasses import dataclass

from hloviz_core.ir import NO_ATTRIBUTES, Attributes, Shape
from hloviz_core.rewrite.node import Node


@dataclass(frozen=True, eq=False)
class New:
    """An instruction yet to be made. One used twice is made once."""

    opcode: str
    shape: Shape
    operands: tuple[Value, ...] = ()
    attributes: Attributes = NO_ATTRIBUTES
    literal: str = ""


Value = Node | New


def op(opcode: str, shape: Shape, *operands: Value, **attributes: object) -> New:
    """Any instruction: `op("transpose", shape, x, dimensions=(1, 0))`."""
    return New(opcode, shape, operands, NO_ATTRIBUTES.updated(attributes))
