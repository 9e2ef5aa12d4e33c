"""The part of both versions that some goals depend on, flattened so that it can be run."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hloviz_core.check.machines import Machines
from hloviz_core.check.operations import is_elided_constant
from hloviz_core.check.scope import Goal, Scope
from hloviz_core.check.terms import Term
from hloviz_core.interpret.budget import CannotRun
from hloviz_core.ir import Shape

_FACTS = frozenset(("constant", "iota", "broadcast", "partition-id", "replica-id"))
"""What these make is no free input, so a region always takes them in."""

BEFORE, AFTER = 1, 2


@dataclass(eq=False, slots=True)
class Node:
    term: Term
    operands: tuple[Node, ...]
    is_input: bool
    is_constant: bool  # no input reaches it
    sides: int = 0  # which versions use it: BEFORE, AFTER or both

    @property
    def shape(self) -> Shape:
        return self.term.shape

    @property
    def opcode(self) -> str:
        return "parameter" if self.is_input else self.term.opcode

    @property
    def name(self) -> str:
        """An element of a tuple is named as in an .npz: `state{0,1}`."""
        return self.term.name.replace("}{", ",")

    @property
    def is_shared(self) -> bool:
        return self.sides == BEFORE | AFTER


class Pair(NamedTuple):
    label: str
    before: Node
    after: Node


class Body(NamedTuple):
    """A loop's condition or body, or a branch."""

    nodes: list[Node]
    root: Node


class Region:
    """What both versions share is an input, unless it is a fact or `is_open`, and so is computed.

    What no machine can run is an input too, as long as both versions share it.
    """

    def __init__(
        self,
        scope: Scope,
        machines: Machines,
        goals: Sequence[Goal],
        is_open: Callable[[Term], bool],
    ) -> None:
        self.scope = scope
        self.machines = machines
        self._is_open = is_open
        self._nodes: dict[Hashable, Node] = {}
        self._node_of: dict[Term, Node] = {}
        self._bodies: dict[Term, list[Body]] = {}
        self._twins: dict[Term, Term] = {}
        self.premises: list[Pair] = []  # operands of an opaque instruction, which must agree
        self.pairs = [self._pair(goal) for goal in goals]
        if self._match_opaque():
            self._nodes, self._node_of = {}, {}
            self.pairs = [self._pair(goal) for goal in goals]
            self.premises = [self._pair(goal) for goal in self._premises()]
        self._mark_sides()
        self.nodes = list(self._nodes.values())  # operands first
        self.inputs = [node for node in self.nodes if node.is_input]
        self._refuse_lone_opaque()

    @cached_property
    def is_per_device(self) -> bool:
        made = (node.term for node in self.nodes if not node.is_input)
        return any(map(self.machines.depends_on_device, made))

    @cached_property
    def work(self) -> int:
        """Of one run on one device, with a loop's body counted once."""
        cost = self.machines.cost
        return sum(node.shape.size if node.is_input else cost(node.term) for node in self.nodes)

    @cached_property
    def signature(self) -> Hashable | None:
        """Equal for regions that differ only in names. None where callees would have to tell."""
        if any(node.term.instruction.callees or self.is_per_device for node in self.nodes):
            return None
        place = {node: index for index, node in enumerate(self.nodes)}
        nodes = tuple(
            node.shape.without_layout
            if node.is_input
            else (node.term.head, *[place[each] for each in node.operands])
            for node in self.nodes
        )
        pairs = tuple((place[p.before], place[p.after]) for p in self.pairs + self.premises)
        return nodes, pairs, len(self.premises)

    @cached_property
    def closed(self) -> list[Node]:
        """The inputs whose makers a wider region could take in."""
        terms = ((node, node.term) for node in self.inputs)
        return [n for n, t in terms if t.unfold or not (t.is_leaf or self.is_opaque(t))]

    def is_opaque(self, term: Term) -> bool:
        whole = term.origin()[0]
        return not (whole.is_leaf or whole.unfold) and self.machines.obstacle(whole) is not None

    def bodies(self, node: Node) -> list[Body]:
        """Of a loop or a conditional, in the order of its callees. Their inputs are parameters."""
        term, terms = node.term, self.scope.terms
        if term not in self._bodies:
            frames = (terms.body(term.frame, callee) for callee in term.instruction.callees)
            self._bodies[term] = [self._body(terms.root(frame)) for frame in frames]
        return self._bodies[term]

    def _body(self, root: Term) -> Body:
        inner = Region(self.scope, self.machines, [Goal("", root, root)], lambda _: True)
        for node in inner.nodes:
            node.sides = BEFORE | AFTER if node.term.in_both else BEFORE
        return Body(inner.nodes, inner.pairs[0].before)

    def _pair(self, goal: Goal) -> Pair:
        return Pair(goal.label.replace("}{", ","), self._node(goal.before), self._node(goal.after))

    def _node(self, root: Term) -> Node:
        known, stack, entered = self._node_of, [root], set()
        while stack:
            if (asked := stack[-1]) in known:
                stack.pop()
                continue
            term = self._resolved(asked)
            is_input = term.is_leaf or self._is_cut(term) or self.is_opaque(term)
            if is_input and term.shape.is_tuple:
                term, is_input = self.scope.terms.regrouped(term), False
            needed = () if is_input else term.operands
            if waiting := [each for each in needed if each not in known]:
                if asked in entered:
                    raise CannotRun(f"{asked.name} depends on itself")
                entered.add(asked)
                stack += reversed(waiting)
                continue
            operands = tuple([known[each] for each in needed])
            constant = not is_input and all(each.is_constant for each in operands)
            key = self._identity(term) if is_input else (term.head, operands)
            node = Node(term, operands, is_input, constant)
            known[stack.pop()] = self._nodes.setdefault(key, node)
        return known[root]

    def _resolved(self, term: Term) -> Term:
        seen = set()
        while term.unfold and not (self._is_cut(term) or (term.is_leaf and term.shape.is_tuple)):
            if term in seen:
                raise CannotRun(f"{term.name} depends on itself")
            seen.add(term)
            term = term.unfold()
        return term

    def _is_cut(self, term: Term) -> bool:
        if not (term.is_leaf or term.origin()[0].in_both) or term.shape.is_tuple:
            return False
        if self._is_open(term) or (term.opcode in _FACTS):
            return False
        return not (term.is_leaf and term.unfold and _is_known(term.unfold()))

    def _identity(self, term: Term) -> Hashable:
        whole, path = term.origin()
        return self._twins.get(whole, whole), path

    def _mark_sides(self) -> None:
        for pair in self.pairs + self.premises:
            pair.before.sides |= BEFORE
            pair.after.sides |= AFTER
        for node in reversed(self._nodes.values()):
            for operand in node.operands:
                operand.sides |= node.sides

    def _match_opaque(self) -> bool:
        """Pairs the opaque instructions that are alike but for operands that may yet agree."""
        while True:
            self._mark_sides()
            lone = self._lone_opaque()
            befores, matched = [term for term in lone if lone[term] == BEFORE], len(self._twins)
            for term in (term for term in lone if lone[term] == AFTER):
                if twin := self._twin(term, befores):
                    befores.remove(twin)
                    self._twins[term] = twin
            if len(self._twins) == matched:
                return bool(matched)
            self.premises = [self._pair(goal) for goal in self._premises()]

    def _twin(self, term: Term, candidates: Iterable[Term]) -> Term | None:
        alike = [c for c in candidates if c.head == term.head and _same_operand_shapes(c, term)]
        namesakes = [each for each in alike if each.name == term.name]
        renamed = [each for each in alike if not (self._is_kept(each) or self._is_kept(term))]
        return next(iter(namesakes + renamed), None)

    def _premises(self) -> Iterator[Goal]:
        for after, before in self._twins.items():
            for old, new in zip(before.operands, after.operands, strict=True):
                yield Goal(before.name, old, new)

    def _lone_opaque(self) -> dict[Term, int]:
        """Those that only one version uses here, with its side."""
        sides: dict[Term, int] = {}
        for node in self._nodes.values():
            if node.is_input and self.is_opaque(node.term):
                whole = node.term.origin()[0]
                sides[whole] = sides.get(whole, 0) | node.sides
        paired = {*self._twins, *self._twins.values()}
        return {t: side for t, side in sides.items() if side != BEFORE | AFTER and t not in paired}

    def _refuse_lone_opaque(self) -> None:
        for term in self._lone_opaque():
            # XLA knows an elided constant's value, and may have relied on it.
            if is_elided_constant(term.instruction) or not self._is_kept(term):
                raise CannotRun(self.machines.obstacle(term) or term.name)

    def _is_kept(self, term: Term) -> bool:
        """Whether both versions have it, even if only one uses it here."""
        frame, scope = term.frame, self.scope
        other = scope.after if frame.version is scope.before else scope.before
        home = frame.computation
        twin = other.find(
            other.header.entry if home == frame.version.header.entry else home, term.name
        )
        if twin is None or any(callee in scope.distinct for callee in twin.callees):
            return term.in_both
        mine = term.instruction
        return twin.opcode == mine.opcode and twin.attributes.essence() == mine.attributes.essence()


def _is_known(definition: Term) -> bool:
    """Whether a leaf is a fact, or only another name for a leaf."""
    return definition.is_leaf or definition.opcode in _FACTS


def _same_operand_shapes(one: Term, other: Term) -> bool:
    return Shape.tuple_of(one.operand_shapes).compatible(Shape.tuple_of(other.operand_shapes))
