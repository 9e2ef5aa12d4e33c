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
    first = context.memo(_Twins, home).first_like(instruction)
    if first is instruction:
        return Decline("no earlier instruction computes the same")
    twin = Node(first, home, context)
    return Replace(twin, because=f"{first.name} already computes the same")


class _Twins:
    """A computation's instructions by what they compute. Stale entries are dropped when met.

    Most differ from all others in opcode or operands, so attributes are read only for the rest.
    """

    def __init__(self, context: Context, computation: Computation) -> None:
        self._context = proxy(context)  # it holds this, and a cycle would outlive the pass
        self._home = computation
        self._unread: defaultdict[Hashable, list[Instruction]] = defaultdict(list)
        self._crowded: set[Hashable] = set()
        self._keys: dict[str, tuple[Instruction, Hashable]] = {}
        self._places: defaultdict[Hashable, list[tuple[float, str]]] = defaultdict(list)
        for each in reporting(computation.instructions.values(), context.progress):
            self._unread[_outline(each)].append(each)

    def first_like(self, instruction: Instruction) -> Instruction:
        outline = _outline(instruction)
        unread = self._unread[outline]
        if not unread or unread[0] is not instruction:
            unread.append(instruction)
        if len(unread) == 1 and outline not in self._crowded:
            return instruction
        self._crowded.add(outline)
        for each in self._unread.pop(outline):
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
        """Also files it under that key, unless others must not come to depend on it."""
        known = self._keys.get(instruction.name)
        if known and known[0] is instruction:
            return known[1]
        key = _outline(instruction), _essence(self._context, instruction)
        self._keys[instruction.name] = instruction, key
        if not why_ordered(self._context, self._home, instruction):
            heappush(self._places[key], self._home.place(instruction.name))
        return key


def _outline(instruction: Instruction) -> Hashable:
    opcode, operands = instruction.opcode, instruction.operands
    if opcode in _COMMUTATIVE:
        operands = tuple(sorted(operands))
    if opcode == "constant":
        return plain_literal(instruction.literal, instruction.shape)
    return opcode, operands, instruction.literal


def _essence(context: Context, instruction: Instruction) -> Hashable:
    """All that decides what it computes, but for its operands."""
    computations = context.module.computations
    callees = tuple(
        context.memo(_body, computations[name]) if name in computations else name
        for name in instruction.callees
    )
    return _own_essence(context, instruction), callees


def _own_essence(context: Context, instruction: Instruction) -> Hashable:
    return context.memo(_instruction_key, context.module.entry)(instruction)


def _instruction_key(context: Context, _: Computation) -> InstructionKey:
    ignore = Ignore.LABELS | Ignore.SPELLING
    return InstructionKey(ignore if context.has_layouts else ignore | Ignore.LAYOUT)


def _body(context: Context, computation: Computation) -> Hashable:
    """Equal for computations that differ only in names. Front ends make a reducer for each use."""
    if any(is_elided(each.literal) or each.opcode == EXTERNAL for each in computation):
        return computation.name
    numbers = {each.name: number for number, each in enumerate(computation)}
    steps = tuple(
        (_own_essence(context, each), each.callees, tuple(map(numbers.get, each.predecessors)))
        for each in computation
    )
    return steps, numbers[computation.header.root], computation.header.attributes


CSE = Pass(
    "cse",
    "Merges instructions that compute the same",
    (common_subexpression,),
    takes_dynamic_shapes=True,
)
