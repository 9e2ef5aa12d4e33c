"""The part of both versions that some goals depend on, flattened so that it can be run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hloviz_core.analysis.counters import trips_from
from hloviz_core.analysis.devices import Devices
from hloviz_core.check.machines import Machines
from hloviz_core.check.obligations import Unaccounted
from hloviz_core.check.operations import adapter_sharding, is_elided_constant
from hloviz_core.check.scope import CheckScope, Goal
from hloviz_core.check.terms import TUPLE, Term
from hloviz_core.check.verdict import Subject
from hloviz_core.interpret.arrays import Array, literal_array, working
from hloviz_core.interpret.budget import CannotRun
from hloviz_core.interpret.registry import OpSite
from hloviz_core.ir import Computation, Instruction, Shape

BEFORE, AFTER, BOTH = 1, 2, 3

_KNOWN = frozenset(("constant", "iota", "broadcast", "partition-id", "replica-id"))
"""What these make is no free input, so a region always takes them in."""

_ALGORITHMS = {"default": "dot_bf16_bf16_f32", "high": "dot_bf16_bf16_f32_x3"}
"""How a TPU multiplies f32 at each operand_precision below `highest`."""


@dataclass(eq=False, slots=True)
class RegionNode:
    term: Term
    instruction: Instruction  # the term's, unless the region is shrunken
    operand_shapes: tuple[Shape, ...]
    computations: Mapping[str, Computation]  # where its callees are
    operands: tuple[RegionNode, ...]
    is_input: bool
    is_constant: bool  # no input reaches it
    sides: int = 0  # which versions use it: BEFORE, AFTER or BOTH
    bodies: tuple[LoopBody, ...] = ()  # the condition and the body of a loop in just one version
    seed: int = 0  # of an input
    owners: tuple[int, ...] = (0,)  # of an input: for each device, the first with the same value
    real: RegionNode | None = None  # in a shrunken region, the node that it stands for

    def part(self, path: Sequence[int]) -> RegionNode:
        """The node of an element of a tuple, as far as tuples are made in the region."""
        node = self
        for index in path:
            node = node.operands[index] if node.opcode == "tuple" else node
        return node

    @property
    def shape(self) -> Shape:
        return self.instruction.shape

    @property
    def opcode(self) -> str:
        return "parameter" if self.is_input else self.instruction.opcode

    @property
    def name(self) -> str:
        return self.term.name

    @property
    def literal(self) -> Array:
        """A constant's value, in a type that numpy computes in."""
        return working(literal_array(self.instruction.literal, self.shape))

    @property
    def is_shared(self) -> bool:
        return self.sides == BOTH


class NodePair(NamedTuple):
    label: str
    before: RegionNode
    after: RegionNode
    obstacle: str = ""  # why the instruction that takes these two as an operand cannot be run

    @property
    def is_premise(self) -> bool:
        """Whether they must agree only for such an instruction to give the same result."""
        return bool(self.obstacle)


class LoopBody(NamedTuple):
    """A loop's condition or body. Its inputs are the arrays of the loop's state."""

    nodes: list[RegionNode]
    root: RegionNode


@dataclass(eq=False)
class Region:
    """Pairs of values, with all that they are computed from."""

    scope: CheckScope
    machines: Machines
    nodes: list[RegionNode]  # operands first
    pairs: list[NodePair]
    devices: Devices
    real: Region | None = None  # the region that it stands for, on shrunken shapes

    @property
    def is_shrunken(self) -> bool:
        return self.real is not None

    @cached_property
    def inputs(self) -> list[RegionNode]:
        return [node for node in self.nodes if node.is_input]

    @cached_property
    def all_nodes(self) -> list[RegionNode]:
        """Its nodes, and those within its loops."""
        return list(_within(self.nodes))

    @cached_property
    def unshared(self) -> list[RegionNode]:
        """What just one version computes."""
        return [node for node in self.all_nodes if not (node.is_shared or node.is_input)]

    @cached_property
    def work(self) -> int:
        """An estimate for one run on all devices."""
        return self._work(self.nodes) * self.devices.total

    @cached_property
    def elements(self) -> int:
        """An estimate of those that a run holds at once."""
        held = [*self.inputs, *(node for pair in self.pairs for node in pair[1:3])]
        largest = max(node.shape.size for node in self.all_nodes)
        return (largest + sum(node.shape.size for node in held)) * self.devices.total

    @cached_property
    def signature(self) -> Hashable | None:
        """Equal for regions that differ only in names. None where that would take long to tell."""
        head_of, place = self.scope.terms.head_of, {n: i for i, n in enumerate(self.nodes)}
        parts: list[Hashable] = []
        for node in self.nodes:
            if node.is_input:
                parts.append((node.shape.without_layout, node.owners, node.seed))
                continue
            parts.append(
                (head_of(node.instruction, node.operand_shapes), *map(place.get, node.operands))
            )
            for callee in map(node.computations.__getitem__, node.instruction.callees):
                if any(each.callees or each.shape.rank for each in callee):
                    return None
                at = {each.name: i for i, each in enumerate(callee)}
                parts += [(head_of(x, ()), *map(at.get, x.operands)) for x in callee]
                parts.append(at[callee.header.root])
        pairs = [(place[p.before], place[p.after], p.is_premise) for p in self.pairs]
        return *parts, *pairs, self.devices

    @property
    def choices_of_one_version(self) -> set[str]:
        """What a kernel that only one version has leaves open, such as the signs of vectors."""
        calls = [n for n in self.unshared if n.opcode == "custom-call" or n.instruction.callees]
        old, new = (
            {x for node in calls if node.sides == side for x in self.site(node).open_choices}
            for side in (BEFORE, AFTER)
        )
        return old ^ new

    def site(self, node: RegionNode) -> OpSite:
        """Plans a node, for its work, assumptions and use of devices. Raises `CannotRun`."""
        return self.machines.machine(node.computations).site(node.instruction, node.operand_shapes)

    def _work(self, nodes: Sequence[RegionNode]) -> int:
        total = 0
        for node in nodes:
            if node.is_input:
                total += node.shape.size
            elif node.bodies:
                inner = [each for body in node.bodies for each in body.nodes if not each.is_input]
                total += self._work(inner) * _likely_trips(node)
            elif node.opcode not in ("tuple", "get-tuple-element"):
                trips = _likely_trips(node) if node.opcode == "while" else 1
                total += self.site(node).work * trips
        return total


def _within(nodes: Sequence[RegionNode]) -> Iterator[RegionNode]:
    for node in nodes:
        yield node
        for body in node.bodies:
            yield from _within(body.nodes)


def _likely_trips(loop: RegionNode) -> int:
    """The trips of a counted loop, where a counter that is no constant starts at 0. Otherwise 1."""

    def first(slot: Sequence[int]) -> int:
        start = loop.operands[0].part(slot)
        return int(start.literal) if start.opcode == "constant" else 0

    stated = loop.instruction.known_trip_count
    return stated or trips_from(loop.computations, loop.instruction, first) or 1


def region_of(
    scope: CheckScope, machines: Machines, goals: Sequence[Goal], is_open: Callable[[Term], bool]
) -> Region:
    """Builds the region that the goals depend on.

    What both versions share is an input, unless it `is_open` or is known, as a constant is. What
    no machine can run is an input too, as long as both versions have it.
    """
    for label, before, after in goals:
        if not before.shape.compatible(after.shape):
            was, now = before.shape.without_layout, after.shape.without_layout
            raise CannotRun(f"{label} was {was} and is now {now}, which cannot be compared")
    builder = _RegionBuilder(scope, machines, is_open)
    pairs = builder.pairs(goals)
    nodes = builder.nodes()
    builder.open_loops(nodes)
    region = Region(scope, machines, nodes, pairs, Devices())
    if any(region.site(n).per_device for n in nodes if n.term.head != TUPLE and not n.is_input):
        region.devices = machines.devices()
    seeds: set[int] = set()
    for node in region.inputs:
        node.seed = machines.seed(input_name(node.term), node.shape)
        while node.seed in seeds:  # a callee's instruction, in two of its calls
            node.seed += 1
        seeds.add(node.seed)
    _apply_precisions(region.unshared)
    return region


def unknown_value(term: Term, machines: Machines) -> Unaccounted:
    """The error for a comparison that needs the value of what cannot be run."""
    subject: Subject = "constant" if is_elided_constant(term.instruction) else "kernel"
    return Unaccounted(subject, machines.obstacle(term) or term.name)


def pin_name(term: Term) -> str:
    """The name by which a file of inputs sets a value in mid-module."""
    return f"{term.frame.computation}/{term.name}"


def argument_place(term: Term) -> tuple[int, ...] | None:
    """For a part of the entry's arguments, the parameter's number and the index within it."""
    whole, path = term.origin()
    if whole.opcode != "parameter" or whole.frame.computation != whole.frame.version.header.entry:
        return None
    return whole.instruction.parameter_number, *path


def input_name(term: Term) -> str:
    return str(argument_place(term) or pin_name(term))


def _apply_precisions(unshared: Sequence[RegionNode]) -> None:
    """Where the versions ask for other precisions, gives each product the algorithm of a TPU."""
    products = [n for n in unshared if n.opcode in ("dot", "convolution")]
    products = [n for n in products if n.operand_shapes[0].element_type == "f32"]
    asked = {n: n.instruction.attributes.get("operand_precision", "default") for n in products}
    lowest = {n: min(text.strip("{}").replace(" ", "").split(",")) for n, text in asked.items()}

    def precisions(group: Sequence[RegionNode]) -> list[set[str]]:
        return [{lowest[n] for n in group if n.sides == side} for side in (BEFORE, AFTER)]

    # Where a version mixes precisions, a product is held only against those of its own size.
    # Otherwise one that became a multiply, or came out of a callee, would pass for a change.
    is_mixed = any(len(each) > 1 for each in precisions(products))
    alike = defaultdict(list)
    for node in products:
        sizes = node.shape.size, *sorted(shape.size for shape in node.operand_shapes)
        alike[sizes if is_mixed else ()].append(node)
    changed: list[RegionNode] = []
    for group in alike.values():
        old, new = precisions(group)
        if old and new and old != new:
            changed += group
    for node in changed:
        if lowest[node] in _ALGORITHMS and "algorithm" not in node.instruction.attributes:
            algorithm = _ALGORITHMS[lowest[node]]
            node.instruction = node.instruction.with_attributes({"algorithm": algorithm})


class _RegionBuilder:
    def __init__(
        self, scope: CheckScope, machines: Machines, is_open: Callable[[Term], bool]
    ) -> None:
        self._scope = scope
        self._machines = machines
        self._is_open = is_open
        self._nodes: dict[Hashable, RegionNode] = {}
        self._node_of: dict[Term, RegionNode] = {}
        self._paired: dict[Term, Term] = {}  # what cannot be run: after the step, and before

    def nodes(self) -> list[RegionNode]:
        return list(self._nodes.values())

    def pairs(self, goals: Sequence[Goal]) -> list[NodePair]:
        """Pairs the goals' nodes, and the operands of like instructions that cannot be run."""
        while True:
            self._nodes, self._node_of = {}, {}
            pairs = [NodePair(label, self._node(x), self._node(y)) for label, x, y in goals]
            pairs += [
                NodePair(
                    old.name, self._node(x), self._node(y), self._machines.obstacle(old) or old.name
                )
                for new, old in self._paired.items()
                for x, y in zip(old.operands, new.operands, strict=True)
            ]
            for pair in pairs:
                pair.before.sides |= BEFORE
                pair.after.sides |= AFTER
            for node in reversed(self._nodes.values()):
                for operand in node.operands:
                    operand.sides |= node.sides
            if not self._pair_opaque():
                return pairs

    def open_loops(self, nodes: Sequence[RegionNode]) -> None:
        """Gives each loop that only one version has its nodes, so that they can be perturbed."""
        terms = self._scope.terms
        for loop in (node for node in nodes if node.opcode == "while" and not node.is_shared):
            for callee in loop.instruction.callees:
                inner = _RegionBuilder(self._scope, self._machines, lambda _: True)
                root = inner._node(terms.root(terms.function(loop.term.frame, callee)))
                loop.bodies += (body := LoopBody(inner.nodes(), root),)
                for node in body.nodes:
                    node.sides = loop.sides
                self.open_loops(body.nodes)

    def _node(self, root: Term) -> RegionNode:
        known, stack, entered = self._node_of, [root], set()
        while stack:
            if (asked := stack[-1]) in known:
                stack.pop()
                continue
            term = asked.unfolded(until=self._stays_folded)
            is_input = term.is_leaf or self._is_cut(term) or self._machines.is_opaque(term)
            if is_input and term.shape.is_tuple:
                term, is_input = self._scope.terms.regrouped(term), False
            needed = () if is_input else term.operands
            if waiting := [each for each in needed if each not in known]:
                if asked in entered:
                    raise CannotRun(f"{asked.name} depends on itself")
                entered.add(asked)
                stack += reversed(waiting)
                continue
            operands = tuple([known[each] for each in needed])
            is_constant = not is_input and all(each.is_constant for each in operands)
            whole, path = term.origin()
            key = (self._paired.get(whole, whole), path) if is_input else (term.head, operands)
            parts = term.instruction, term.operand_shapes, term.frame.version
            node = RegionNode(term, *parts, operands, is_input, is_constant)
            known[stack.pop()] = self._nodes.setdefault(key, node)
        return known[root]

    def _stays_folded(self, term: Term) -> bool:
        return self._is_cut(term) or (term.is_leaf and term.shape.is_tuple)

    def _is_cut(self, term: Term) -> bool:
        if not (term.is_leaf or term.origin()[0].in_both) or term.shape.is_tuple:
            return False
        if self._is_open(term) or _is_known(term):
            return False
        if not (term.is_leaf and term.unfold):
            return True
        definition = term.unfold()  # which may be only another name for a leaf
        return not (definition.is_leaf or _is_known(definition))

    def _pair_opaque(self) -> bool:
        """Pairs what cannot be run, and says if it found a new pair. Raises where one is left."""
        sides: dict[Term, int] = {}
        for node in self._nodes.values():
            if node.is_input and self._machines.is_opaque(node.term):
                whole = node.term.origin()[0]
                sides[whole] = sides.get(whole, 0) | node.sides
        paired = {*self._paired, *self._paired.values()}
        unshared = [term for term, side in sides.items() if side != BOTH and term not in paired]
        befores = [term for term in unshared if sides[term] == BEFORE]
        count = len(self._paired)
        for new in (term for term in unshared if sides[term] == AFTER):
            shapes = Shape.tuple_of(new.operand_shapes)
            alike = [x for x in befores if x.head == new.head]
            alike = [x for x in alike if Shape.tuple_of(x.operand_shapes).compatible(shapes)]
            if alike and not new.in_both:
                self._paired[new] = max(alike, key=lambda old: old.name == new.name)
                befores.remove(self._paired[new])
        if len(self._paired) > count:
            return True
        for term in unshared:
            # XLA knows an elided constant's value, and may have relied on it.
            if is_elided_constant(term.instruction) or not self._is_kept(term):
                raise unknown_value(term, self._machines)
        return False

    def _is_kept(self, term: Term) -> bool:
        """Whether both versions have it, even if only one uses it here."""
        frame, scope = term.frame, self._scope
        changed = frame.changed
        if term.in_both or (changed is not None and term.instruction.name not in changed):
            return True
        other = scope.after if frame.version is scope.before else scope.before
        counterparts = (f for f in scope.frames(frame.computation) if f.version is other)
        named = (f for f in counterparts if other.find(f.computation, term.instruction.name))
        return any(scope.terms.value(f, term.instruction.name) is term for f in named)


def _is_known(term: Term) -> bool:
    if term.opcode == "convert" and not term.shape.rank:
        return True  # often of a constant, such as the zero that a sum starts from
    return term.opcode in _KNOWN or adapter_sharding(term.instruction) is not None
