"""Describes new instructions. The driver names them and puts them in place."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hloviz_core.ir import NO_ATTRIBUTES, Attributes, Shape
from hloviz_core.ir.attributes import CALLEE_KEYS, CONTROL_KEY
from hloviz_core.ir.dimensions import Pad, Padding, Range, Ranges
from hloviz_core.rewrite.lines import Line, calling_line
from hloviz_core.rewrite.node import Node, site_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class New:
    """An instruction yet to be made. One used twice is made once."""

    opcode: str
    shape: Shape
    operands: tuple[Value, ...] = ()
    attributes: Attributes = NO_ATTRIBUTES
    literal: str = ""
    line: Line = field(default_factory=calling_line, repr=False)


Value = Node | New


def op(opcode: str, shape: Shape, *operands: Value, **attributes: object) -> New:
    """Describes any instruction: `op("transpose", shape, x, dimensions=(1, 0))`."""
    return New(opcode, shape, operands, NO_ATTRIBUTES.updated(_typed(attributes)))


def iota(shape: Shape, dimension: int) -> New:
    """Describes an iota, which counts from 0 along one dimension."""
    return op("iota", shape, iota_dimension=dimension)


def constant(shape: Shape, value: ArrayLike) -> New:
    """Describes a constant: an array of that shape, or one number that is broadcast."""
    import numpy as np  # slow to import, and most passes never need it

    from hloviz_core.interpret.arrays import dtype_of, literal_text

    with np.errstate(all="ignore"):
        array = np.asarray(value).astype(dtype_of(shape.element_type))
    if array.shape == shape.dims:
        return New("constant", shape, literal=literal_text(array))
    if array.shape:
        raise ValueError(f"a constant {shape.without_layout} cannot hold {list(array.shape)}")
    return op("broadcast", shape, constant(shape.with_dims(()), array), dimensions=())


def clone(node: Node, *operands: Value, shape: Shape | None = None, **attributes: object) -> New:
    """Describes a copy of a node, with whichever operands, shape and attributes are given."""
    shape = shape or node.shape
    # These describe the node's own value or its place, not what it does.
    dropped: dict[str, object] = {CONTROL_KEY: None, "origin": None}
    if shape.dims != node.shape.dims or shape.elements != node.shape.elements:
        dropped["sharding"] = None
    kept = node.attributes.updated(dropped | _typed(attributes))
    return New(node.opcode, shape, operands or node.operands, kept, site_of(node)[2].literal)


def _typed(attributes: dict[str, object]) -> dict[str, object]:
    """Turns plain Python values into those that print as their attribute must."""
    return {key: _typed_value(key, value) for key, value in attributes.items()}


def _typed_value(key: str, value: object) -> object:
    if hasattr(value, "tolist"):  # from numpy
        value = value.tolist()
    if isinstance(value, tuple | list):
        if key == "padding":
            return Padding(Pad(*each) for each in value)
        if key == "slice":
            return Ranges(Range(*each) for each in value)
    elif isinstance(value, str) and not value.startswith(("%", "{", '"')):
        if key in CALLEE_KEYS:
            return f"%{value}"
        if key == "custom_call_target":
            return json.dumps(value, ensure_ascii=False)
    return value


def unfold(value: Value) -> tuple[list[New], list[Node]]:
    """Lists the new instructions in a value, operands first, and the existing nodes it uses."""
    made: dict[New, None] = {}
    used: dict[Node, None] = {}
    stack = [value]
    while stack:
        top = stack[-1]
        if isinstance(top, Node):
            used[top] = None
        elif waiting := [each for each in top.operands if each not in made and each not in used]:
            stack += reversed(waiting)
            continue
        else:
            made[top] = None
        stack.pop()
    return list(made), list(used)
