"""Common subexpression elimination."""

from collections import defaultdict
from collections.abc import Hashable
from heapq import heappop, heappush
from weakref import proxy

from hloviz_core.ir import EXTERNAL, Computation, Instruction
from hloviz_core.ir.literal import is_elided
from hloviz_core.ir.opcodes import OPCODES
from hloviz_core.match.key import Ignore, InstructionKey, plain_literal
from hloviz_core.progress import reporting
from hloviz_core.rewrite.context import Context
from hloviz_core.rewrite.guards import INPUTS, why_ordered
from hloviz_core.rewrite.node import Node, site_of
from hloviz_core.rewrite.rule import Decline, Outcome, Pass, Replace, rule

# These mark a place or own a buffer, and an after-all may start a chain of effects.
_UNIQUE = (*INPUTS, "after-all", "async-start", "copy-start", "domain")

# Which of 0 and -0 these two give may depend on the order.
_COMMUTATIVE = {name for name, facts in OPCODES.items() if facts.commutative} - {
    "maximum",
    "minimum",
}


@rule()
def common_subexpression(node: Node) -> Outcome:
    """f(x) ... f(x) -> the first f(x)"""
    context, home, instruction = site_of(node)
    if node.opcode in _UNIQUE:
        return Decline(f"each {node.opcode} stands for itself")
    if is_elided(instruction.literal):
        return Decline("its value is printed as {...}, so nothing is known to equal it")
    first = context.memo(_ValueTable, home).first_like(instruction)
    if first is instruction:
        return Decline("no earlier instruction computes the same")
    return Replace(Node(first, home, context), because=f"{first.name} already computes the same")


class _ValueTable:
    """A computation's instructions by what they compute. Stale entries are dropped when met.

    Most differ from all others in opcode or operands, so attributes are read only for the rest.
    """

    def __init__(self, context: Context, computation: Computation) -> None:
        self._context = proxy(context)  # it holds this, and a cycle would outlive the pass
        self._home = computation
        self._pending: defaultdict[Hashable, list[Instruction]] = defaultdict(list)
        self._collided: set[Hashable] = set()
        self._keys: dict[str, tuple[Instruction, Hashable]] = {}
        self._places: defaultdict[Hashable, list[tuple[float, str]]] = defaultdict(list)
        for each in reporting(computation.instructions.values(), context.progress):
            self._pending[_cheap_key(each)].append(each)

    def first_like(self, instruction: Instruction) -> Instruction:
        cheap_key = _cheap_key(instruction)
        pending = self._pending[cheap_key]
        if not pending or pending[0] is not instruction:
            pending.append(instruction)
        if len(pending) == 1 and cheap_key not in self._collided:
            return instruction
        self._collided.add(cheap_key)
        for each in self._pending.pop(cheap_key):
            if self._home.instructions.get(each.name) is each:
                self._key(each)
        return self._first_with(self._key(instruction)) or instruction

    def _first_with(self, key: Hashable) -> Instruction | None:
        places = self._places[key]
        while places:
            first = self._home.instructions.get(places[0][1])
            if first is not None and self._key(first) == key:
                return first
            heappop(places)
        return None

    def _key(self, instruction: Instruction) -> Hashable:
        """Returns the full key, and files the instruction under it unless it has control edges."""
        known = self._keys.get(instruction.name)
        if known and known[0] is instruction:
            return known[1]
        key = _cheap_key(instruction), _operation_key(self._context, instruction)
        self._keys[instruction.name] = instruction, key
        if not why_ordered(self._context, self._home, instruction):
            heappush(self._places[key], self._home.place(instruction.name))
        return key


def _cheap_key(instruction: Instruction) -> Hashable:
    """The opcode and the operands, or a constant's value."""
    opcode, operands = instruction.opcode, instruction.operands
    if opcode in _COMMUTATIVE:
        operands = tuple(sorted(operands))
    if opcode == "constant":
        return plain_literal(instruction.literal, instruction.shape)
    return opcode, operands, instruction.literal


def _operation_key(context: Context, instruction: Instruction) -> Hashable:
    """All that decides what an instruction computes, but for its operands."""
    computations = context.module.computations
    callees = tuple(
        context.memo(_body_key, computations[name]) if name in computations else name
        for name in instruction.callees
    )
    return context.memo(_instruction_key)(instruction), callees


def _instruction_key(context: Context) -> InstructionKey:
    ignore = Ignore.SPELLING
    return InstructionKey(ignore if context.has_layouts else ignore | Ignore.LAYOUT)


def _body_key(context: Context, computation: Computation) -> Hashable:
    """A key for a computation that ignores names, since front ends make a reducer for each use."""
    if any(is_elided(each.literal) or each.opcode == EXTERNAL for each in computation):
        return computation.name
    key = context.memo(_instruction_key)
    numbers = {each.name: number for number, each in enumerate(computation)}
    steps = tuple(
        (key(each), each.callees, tuple(map(numbers.get, each.predecessors)))
        for each in computation
    )
    return steps, numbers[computation.header.root], computation.header.attributes


CSE = Pass(
    "cse",
    "Merges instructions that compute the same",
    (common_subexpression,),
    takes_dynamic_shapes=True,
)
