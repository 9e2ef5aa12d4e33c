"""A computation: its instructions, their order and their graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import compress, count
from operator import eq, itemgetter, not_
from typing import TYPE_CHECKING, NamedTuple

from hloviz_core.ir.attributes import NO_ATTRIBUTES, Attributes
from hloviz_core.ir.graph import build_graph, patch_graph
from hloviz_core.ir.instruction import EXTERNAL, Instruction
from hloviz_core.ir.walk import dependencies_first
from hloviz_core.ir.wide import differing_operands

if TYPE_CHECKING:
    from hloviz_core.ir.graph import Graph

_FEW = 8  # to sort one in so many instructions is quicker than to pick them from all
_name_of, _operands_of = itemgetter(0), itemgetter(3)


class ComputationHeader(NamedTuple):
    root: str
    attributes: Attributes = NO_ATTRIBUTES  # execution_thread
    rank: float = 0  # its place in the module


class Computation:
    """Named instructions, one of them the root. It changes only through an `Editor` or a `Delta`.

    Order is kept as a rank for each instruction, so that an edit need not renumber the others.
    Ranks may tie or contradict the edges: `ordered` puts operands first regardless.
    """

    __slots__ = (
        "_follows_ranks",
        "_graph",
        "_has_cycle",
        "_ordered",
        "_own_edges",
        "_parameters",
        "_ranks",
        "_successors",
        "edits",
        "header",
        "instructions",
        "name",
    )

    def __init__(
        self,
        name: str,
        instructions: dict[str, Instruction],
        header: ComputationHeader,
        is_ordered: bool = False,
    ) -> None:
        self.name = name
        self.header = header
        self.instructions = instructions  # by name; for their order, iterate the computation
        self._ranks: dict[str, float] | None = None
        self._graph: Graph | None = None
        self._successors: dict[str, dict[str, int]] | None = None  # edges to each
        self._own_edges: set[str] | None = None  # once copies share those, the ones that none has
        self._ordered = list(instructions.values()) if is_ordered else None
        self._has_cycle, self._follows_ranks = False, True  # both are known once `_ordered` is
        self.edits = 0  # so far, which tells whether what was found out about it still holds
        self._parameters: list[Instruction] | None = None

    @staticmethod
    def of(name: str, instructions: Iterable[Instruction], root: str | None = None) -> Computation:
        """Makes one from instructions in order. The last is the root unless one is named."""
        named = {instruction.name: instruction for instruction in instructions}
        return Computation(name, named, ComputationHeader(root or next(reversed(named))))

    def __getitem__(self, name: str) -> Instruction:
        return self.instructions[name]

    def __contains__(self, name: object) -> bool:
        return name in self.instructions

    def __iter__(self) -> Iterator[Instruction]:
        return iter(self.ordered())

    def __len__(self) -> int:
        return len(self.instructions)

    def __repr__(self) -> str:
        return f"<Computation {self.name}: {len(self)} instructions>"

    @property
    def ranks(self) -> dict[str, float]:
        """Each instruction's rank, by name.

        It is built by the first edit at the latest, while `instructions` is still in order.
        """
        if self._ranks is None:
            self._ranks = dict(zip(self.instructions, count(), strict=False))
        return self._ranks

    @property
    def root(self) -> Instruction:
        return self.instructions[self.header.root]

    @property
    def parameters(self) -> list[Instruction]:
        """The parameters, by number. The list is shared until one of them changes."""
        if self._parameters is None:
            found = [each for each in self.instructions.values() if each.opcode == "parameter"]
            self._parameters = sorted(found, key=lambda each: (each.parameter_number, each.name))
        return self._parameters

    @property
    def externals(self) -> list[Instruction]:
        return [each for each in self.instructions.values() if each.opcode == EXTERNAL]

    @property
    def graph(self) -> Graph:
        """The networkx graph: a node for each name, with edges from operand to user.

        An edge's key is the operand's position, or `"control"` for a control dependency.
        """
        if self._graph is None:
            self._graph = build_graph(self.instructions.values())
        return self._graph

    def successors(self, name: str) -> Set[str]:
        """Names the users and control successors of an instruction, in no order.

        Stepping asks only this, which is built in an eighth of the graph's time, without networkx.
        """
        if self._successors is None:
            found: dict[str, dict[str, int]] = {}
            for user, each in self.instructions.items():
                for predecessor in each.operands + each.attributes.control_predecessors:
                    if (edges := found.get(predecessor)) is None:
                        found[predecessor] = {user: 1}
                    else:
                        edges[user] = edges.get(user, 0) + 1
            self._successors = found
        return self._successors.get(name, {}).keys()

    def users(self, name: str) -> list[Instruction]:
        """Lists the instructions that have `name` as an operand, once each, by rank."""
        following = self._sorted(self.successors(name))
        return [
            each for each in following if not each.control_predecessors or name in each.operands
        ]

    def control_successors(self, name: str) -> list[Instruction]:
        following = self._sorted(self.successors(name))
        return [each for each in following if name in each.control_predecessors]

    def _sorted(self, names: Iterable[str]) -> list[Instruction]:
        return [self.instructions[name] for name in sorted(names, key=self.place)]

    def place(self, name: str) -> tuple[float, str]:
        """Returns a key that sorts instructions by rank."""
        return self.ranks[name], name

    def by_rank(self) -> list[str]:
        """Lists the names by their `place`."""
        return list(self.instructions if self._ranks is None else map(_name_of, self._ranked()))

    def _ranked(self) -> list[Instruction]:
        if self._ordered is not None and self._follows_ranks:
            return self._ordered
        body = list(self.instructions.values())
        if self._ranks is None:
            return body
        # Both mappings have their names in the same order, so none need be looked up.
        ranks = list(self._ranks.values())
        places = sorted(range(len(ranks)), key=ranks.__getitem__)
        rising = sorted(ranks)
        if any(map(eq, rising, rising[1:])):
            places.sort(key=lambda at: (ranks[at], body[at].name))
        return list(map(body.__getitem__, places))

    def ordered(self) -> list[Instruction]:
        """Lists the instructions as printed: by rank, but each after all that it depends on.

        The list is shared until the next edit.
        """
        if self._ordered is None:
            instructions, ordered = self.instructions, self._ranked()
            if not (is_sorted := _follows_predecessors(ordered)):
                names = list(map(_name_of, ordered))
                names = dependencies_first(names, lambda name: instructions[name].predecessors)
                ordered = list(map(instructions.__getitem__, names))
            self._has_cycle = not (is_sorted or _follows_predecessors(ordered))
            self._ordered, self._follows_ranks = ordered, is_sorted
        return self._ordered

    def among(self, names: Iterable[str]) -> list[Instruction]:
        """Lists the instructions of these names as printed. A name that it lacks is passed over."""
        ordered, wanted = self.ordered(), set(filter(self.instructions.__contains__, names))
        if self._follows_ranks and _FEW * len(wanted) < len(ordered):
            return self._sorted(wanted)
        return list(compress(ordered, map(wanted.__contains__, map(_name_of, ordered))))

    def reading(self, names: Set[str]) -> Iterator[Instruction]:
        """Yields what has one of these operands, in no order. This builds no index of users."""
        body = self.instructions.values()
        return compress(body, map(not_, map(names.isdisjoint, map(_operands_of, body))))

    @property
    def has_cycle(self) -> bool:
        """Whether no order puts each instruction after all that it depends on."""
        self.ordered()
        return self._has_cycle

    def copy(self) -> Computation:
        twin = Computation(self.name, {}, self.header)
        twin.instructions = self.instructions.copy()
        twin._ranks = None if self._ranks is None else self._ranks.copy()
        twin._ordered, twin._has_cycle = self._ordered, self._has_cycle
        twin._follows_ranks = self._follows_ranks
        if self._successors is not None:
            twin._successors = self._successors.copy()
            self._own_edges, twin._own_edges = set(), set()
        return twin

    def _store(self, name: str, instruction: Instruction | None, rank: float) -> None:
        old, ranks = self.instructions.get(name), self.ranks
        if instruction is None:
            del self.instructions[name], ranks[name]
        else:
            self.instructions[name] = instruction
            ranks[name] = rank
        self._ordered = None
        self.edits += 1
        if (old and old.opcode == "parameter") or (
            instruction and instruction.opcode == "parameter"
        ):
            self._parameters = None
        if self._successors is not None:
            self._move_edges(self._successors, name, *_edges_changed(old, instruction))
        if self._graph is not None and old is not instruction:
            patch_graph(self._graph, name, old, instruction)

    def _renumber(self, ranks: Sequence[float] | None) -> None:
        """Gives the instructions these ranks in their present order, or else those from 0 on."""
        names = list(map(_name_of, body := self._ranked()))
        self.instructions = dict(zip(names, body, strict=True))
        self._ranks = None if ranks is None else dict(zip(names, ranks, strict=True))

    def _move_edges(
        self,
        index: dict[str, dict[str, int]],
        name: str,
        lost: Sequence[str],
        gained: Sequence[str],
    ) -> None:
        if (own := self._own_edges) is not None:  # the others are shared with a copy
            for predecessor in {*lost, *gained}.difference(own):
                own.add(predecessor)
                index[predecessor] = index.get(predecessor, {}).copy()
        for predecessor in gained:
            edges = index.setdefault(predecessor, {})
            edges[name] = edges.get(name, 0) + 1
        for predecessor in lost:
            edges = index[predecessor]
            edges[name] -= 1
            if not edges[name]:
                del edges[name]


def _follows_predecessors(instructions: Iterable[Instruction]) -> bool:
    """Whether each instruction comes after all that it depends on."""
    seen: set[str] = set()
    for each in instructions:
        if not seen.issuperset(each.operands + each.attributes.control_predecessors):
            return False
        seen.add(each.name)
    return True


def _edges_changed(
    old: Instruction | None, new: Instruction | None
) -> tuple[Sequence[str], Sequence[str]]:
    """Lists the predecessors to take away and those to add, once for each edge."""
    if old is None or new is None:
        return old.predecessors if old else (), new.predecessors if new else ()
    lost, gained = differing_operands(old, new)
    return lost + old.attributes.control_predecessors, gained + new.attributes.control_predecessors
