"""Common subexpression elimination."""

from collections.abc import Hashable
from heapq import heappop, heappush

from hloviz_core.ir import EXTERNAL, Computation, Instruction
from hloviz_core.ir.literal import is_elided
from hloviz_core.rewrite.context import Context
from hloviz_core.rewrite.guards import INPUTS, why_pinned
from hloviz_core.rewrite.node import Node, site_of
from hloviz_core.rewrite.rule import Decline, Outcome, Pass, Replace, rule


@rule()
def common_subexpression(node: Node) -> Outcome:
    """f(x) ... f(x) -> the first f(x)"""
    context, home, instruction = site_of(node)
    if reason := _why_unique(context, home, instruction):
        return Decline(reason)
    first = context.memo(_Twins, home).first_like(instruction)
    if first.name == node.name:
        return Decline("no earlier instruction computes the same")
    twin = Node(first, home, context)
    return Replace(twin, because=f"{first.name} already computes the same")


def _why_unique(context: Context, home: Computation, instruction: Instruction) -> str | None:
    if is_elided(instruction.literal):
        return "its value is printed as {...}, so nothing is known to equal it"
    if instruction.opcode in _UNIQUE:
        return f"each {instruction.opcode} stands for itself"
    return why_pinned(context, home, instruction)


# These mark a place or own a buffer, and after-all with no operand starts a chain of effects.
_UNIQUE = (*INPUTS, "after-all", "async-start", "copy-start", "domain")


class _Twins:
    """A computation's instructions by what they compute. Stale entries are dropped when met."""

    def __init__(self, context: Context, computation: Computation) -> None:
        self._context = context
        self._home = computation
        self._places: dict[Hashable, list[tuple[float, str]]] = {}
        self._keys: dict[str, tuple[Instruction, Hashable]] = {}
        for each in computation.instructions.values():
            if not _why_unique(context, computation, each):
                self._enter(each)

    def first_like(self, instruction: Instruction) -> Instruction:
        key = self._enter(instruction)
        places = self._places[key]
        while True:
            first = self._home.instructions.get(places[0][1])
            if first is not None and self._enter(first) == key:
                return first
            heappop(places)

    def _enter(self, instruction: Instruction) -> Hashable:
        known = self._keys.get(instruction.name)
        if known and known[0] is instruction:
            return known[1]
        operands = instruction.operands
        if instruction.facts.commutative and instruction.opcode not in ("maximum", "minimum"):
            operands = tuple(sorted(operands))  # those two may tell 0 from -0 by their order
        key = _essence(self._context, instruction), operands
        self._keys[instruction.name] = instruction, key
        heappush(self._places.setdefault(key, []), self._home.place(instruction.name))
        return key


def _essence(context: Context, instruction: Instruction) -> Hashable:
    """All that decides what it computes, but for its operands."""
    computations = context.module.computations
    callees = tuple(
        context.memo(_body, computations[name]) if name in computations else name
        for name in instruction.callees
    )
    return _own_essence(context, instruction), callees


def _own_essence(context: Context, instruction: Instruction) -> Hashable:
    shape = instruction.shape
    return (
        instruction.opcode,
        str(shape) if context.has_layouts else shape.without_layout,
        instruction.literal.replace(" ", ""),
        instruction.attributes.essence(),
    )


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
