"""Two versions of one computation, and which of their instructions correspond."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Set
from dataclasses import dataclass, field
from itertools import compress, filterfalse
from operator import eq, ne

from hloviz_core.ir import Attributes, Computation, Instruction, Shape
from hloviz_core.ir.attributes import ANNOTATION_KEYS
from hloviz_core.match.values import Numbers

Keyed = Iterable[tuple[Hashable, Instruction]]


@dataclass
class ComputationPair:
    before: Computation
    after: Computation
    origins: dict[str, str] = field(default_factory=dict)  # from a name after to its name before
    old_values: Numbers = field(default_factory=dict)  # of what changes, and what may equal that
    new_values: Numbers = field(default_factory=dict)
    _changed: tuple[int, list[Instruction]] | None = field(default=None, repr=False, compare=False)

    @staticmethod
    def by_name(before: Computation, after: Computation) -> ComputationPair:
        names = after.instructions
        pair = ComputationPair(before, after, dict(zip(names, names, strict=True)))
        for each in pair.changed():
            if each.name not in before.instructions:
                del pair.origins[each.name]
        return pair

    def changed(self) -> list[Instruction]:
        """Lists the instructions after that are new, or not as they are before."""
        if self._changed is None or self._changed[0] != self.before.edits:
            self._changed = self.before.edits, _differing(self.after, self.before)
        return self._changed[1]

    def unsettled(self) -> list[Instruction]:
        """Lists the instructions after that have no origin, or are not just as that is."""
        after, origins = self.after.instructions, self.origins
        changed = self.changed()
        same = sum(map(eq, origins, origins.values()))
        if same - sum(origins.get(x.name) == x.name for x in changed) == len(after) - len(changed):
            return changed  # all the others are their own origins
        olds = map(self.before.instructions.get, map(origins.get, after))  # type: ignore[arg-type]
        return list(compress(after.values(), map(ne, olds, after.values())))

    def involved_after(self, reused: Set[str]) -> list[Instruction]:
        """Lists what has `changed`, and what has or reads a name that stands for two values."""
        return _involved(self.after, self.before, reused) if reused else self.changed()

    def involved_before(self, reused: Set[str]) -> list[Instruction]:
        """Lists the like instructions before, with those that go, in no order."""
        if reused:
            return _involved(self.before, self.after, reused)
        before = self.before.instructions
        gone = filterfalse(self.after.instructions.__contains__, before)
        return [before[x] for x in (*gone, *(each.name for each in self.changed())) if x in before]

    def unmatched(self) -> set[str]:
        """Names the instructions before that are the origin of none."""
        return set(self.before.instructions).difference(self.origins.values())

    def equal_values(self, old: str, new: str) -> bool:
        return old in self.old_values and self.old_values[old] == self.new_values.get(new)

    def same_operands(self, old: Instruction, new: Instruction) -> bool:
        """Whether each operand of `new` is matched to that of `old`."""
        return old.operands == tuple(map(self.origins.get, new.operands))


@dataclass
class Matching:
    """The pairs of two modules, by their names after. Identical computations need no pair."""

    computations: dict[str, str] = field(default_factory=dict)  # as `ComputationPair.origins`
    pairs: dict[str, ComputationPair] = field(default_factory=dict)
    # Computations that are paired for their names only, and may compute something else.
    merely_alike: set[str] = field(default_factory=set)


def _differing(home: Computation, other: Computation) -> list[Instruction]:
    """Most passes change few of a large computation, and this is quicker than a loop."""
    own = home.instructions
    return list(compress(own.values(), map(ne, map(other.instructions.get, own), own.values())))


def _involved(home: Computation, other: Computation, reused: Set[str]) -> list[Instruction]:
    others = other.instructions
    return [
        each
        for name, each in home.instructions.items()
        if others.get(name) != each or name in reused or not reused.isdisjoint(each.predecessors)
    ]


def equal_groups(olds: Keyed, news: Keyed) -> Iterator[tuple[list[str], list[str]]]:
    """Yields the old and the new names under each key that both sides have equally often."""
    was, now = _grouped(olds), _grouped(news)
    return ((was[key], names) for key, names in now.items() if len(names) == len(was[key]))


def _grouped(keyed: Keyed) -> defaultdict[Hashable, list[str]]:
    groups = defaultdict(list)
    for key, instruction in keyed:
        groups[key].append(instruction.name)
    return groups


def signature_pairs(
    before: Computation, after: Computation
) -> Iterator[tuple[Instruction, Instruction]]:
    """Pairs the parameters, of which both must have as many, and then the roots."""
    return zip([*before.parameters, before.root], [*after.parameters, after.root], strict=True)


def same_signature(before: Computation, after: Computation) -> bool:
    """Whether both take and return the same shapes, whatever the layouts."""
    return len(before.parameters) == len(after.parameters) and all(
        old.shape.compatible(new.shape) for old, new in signature_pairs(before, after)
    )


def same_bytes(old: Shape, new: Shape) -> bool:
    """Whether two shapes differ at most in their memory spaces."""
    return old is new or old.in_main_memory == new.in_main_memory


def changed_attributes(was: Attributes, now: Attributes) -> list[str]:
    """Lists the keys whose values differ, without metadata and the like."""
    if was is now:
        return []
    keys = dict.fromkeys((*was, *now))
    return [key for key in keys if was.get(key) != now.get(key) and key not in ANNOTATION_KEYS]


def same_but_for_operands(old: Instruction, new: Instruction) -> bool:
    """Whether they print alike, apart from their own names, their operands and their metadata."""
    return (
        old.opcode == new.opcode
        and old.literal == new.literal
        and len(old.operands) == len(new.operands)
        and (old.shape is new.shape or old.shape == new.shape)
        and not changed_attributes(old.attributes, new.attributes)
    )


def by_metadata(before: Computation, after: Computation) -> dict[str, str]:
    """Instructions that alone, on both sides, have their opcode, shape and op_name."""
    groups = equal_groups(_labelled(before), _labelled(after))
    return {news[0]: olds[0] for olds, news in groups if len(olds) == 1}


def _labelled(computation: Computation) -> Keyed:
    for each in computation.instructions.values():
        if op_name := each.metadata.get("op_name"):
            yield (each.opcode, each.shape.without_layout, op_name), each
