"""An instruction as a rule sees it: read-only, and linked to its neighbours."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

from hloviz_core.ir import EXTERNAL, Attributes, Computation, Instruction, Shape
from hloviz_core.ir.literal import is_elided
from hloviz_core.ir.typed import TypedAttributes
from hloviz_core.limits import MAX_COMPUTED_RANK, MAX_UNWRITTEN_VALUES
from hloviz_core.rewrite.context import Context

if TYPE_CHECKING:
    from hloviz_core.interpret.arrays import Array


class Node(TypedAttributes):
    """An instruction as a rule sees it, valid until the next rewrite.

    Nodes are equal when they are the same instruction.
    """

    __slots__ = ("_computation", "_context", "_instruction", "_operands", "name", "opcode", "shape")

    def __init__(self, instruction: Instruction, computation: Computation, context: Context):
        self._instruction = instruction
        self._computation = computation
        self._context = context
        self._operands: tuple[Node, ...] | None = None
        self.name: str = instruction.name
        self.opcode: str = instruction.opcode
        self.shape: Shape = instruction.shape

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Node)
            and self.name == other.name
            and self._computation is other._computation
        )

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<Node {self._instruction}>"

    @property
    def attributes(self) -> Attributes:
        return self._instruction.attributes

    @property
    def operands(self) -> tuple[Node, ...]:
        if self._operands is None:
            home, context, names = self._computation, self._context, self._instruction.operands
            make = type(self)
            self._operands = tuple([make(home.instructions[n], home, context) for n in names])
        return self._operands

    def operand(self, index: int) -> Node:
        """`node.operands[index]`, without listing the others."""
        home = self._computation
        return type(self)(home.instructions[self._instruction.operands[index]], home, self._context)

    @property
    def users(self) -> tuple[Node, ...]:
        home = self._computation
        return tuple([type(self)(user, home, self._context) for user in home.users(self.name)])

    @property
    def user_count(self) -> int:
        """`len(node.users)`, without listing them."""
        if not self._context.has_control_edges:
            return len(self._computation.successors(self.name))
        return len(self._computation.users(self.name))

    @property
    def is_root(self) -> bool:
        return self._computation.header.root == self.name

    @property
    def has_layouts(self) -> bool:
        """Whether the module has its layouts assigned, so that a rewrite must keep them."""
        return self._context.has_layouts

    @property
    def value(self) -> Array | None:
        """A constant's array. None for any other node, and for a constant printed as `{...}`."""
        literal, shape = self._instruction.literal, self.shape
        if self.opcode != "constant" or is_elided(literal) or not shape.is_array:
            return None
        if shape.rank > MAX_COMPUTED_RANK:
            return None
        if shape.size > MAX_UNWRITTEN_VALUES and "{" not in literal:
            return None  # one number, and more zeros than memory holds
        return _array(literal, shape.element_type, shape.dims)

    def called(self, key: str) -> Node | None:
        """The root of the computation in `to_apply` or the like; None where it is missing."""
        callee = self._context.module.computations.get(self.callee(key))
        return None if callee is None else type(self)(callee.root, callee, self._context)


class MaskingNode(Node):
    """Shows an instruction with unknown attributes as an opaque value, which no rule matches."""

    __slots__ = ()

    def __init__(self, instruction: Instruction, computation: Computation, context: Context):
        if reason := instruction.why_unknown:
            context.masked.append(reason)
            instruction = instruction._replace(opcode=EXTERNAL, operands=(), literal="")
        super().__init__(instruction, computation, context)


@lru_cache(maxsize=1024)
def _array(literal: str, element_type: str, dims: tuple[int, ...]) -> Array:
    from hloviz_core.interpret.arrays import literal_array  # imports numpy

    array = literal_array(literal, Shape.array(element_type, dims))
    array.flags.writeable = False  # every rule that asks gets the same one
    return array


def site_of(node: Node) -> tuple[Context, Computation, Instruction]:
    """Returns a node's context, computation and instruction, which rules do not see."""
    return node._context, node._computation, node._instruction


def node_at(context: Context, computation: str, name: str) -> Node:
    home = context.module.computations[computation]
    return Node(home[name], home, context)
