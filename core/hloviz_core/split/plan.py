"""Cuts the difference between two versions of a computation into changes, and orders them.

An instruction is *preserved* if it has the same name and value on both sides. It may take its new
definition at any time, together with the new instructions which that needs, and the computation's
meaning stays. That is the largest change. Mostly a smaller one will do: where an operand is known
to equal the one that replaces it, that one use can move alone, with the other uses of the pair.

Changes are ordered by where their new value stands in the new computation. Whatever a change
depends on is then final already, so no cycle can form.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, filterfalse
from operator import attrgetter

from hloviz_core.analysis.effects import has_own_effect
from hloviz_core.analysis.values import source
from hloviz_core.ir import Instruction, Module
from hloviz_core.ir.element_types import FLOAT
from hloviz_core.ir.walk import reached
from hloviz_core.match.callers import NESTING
from hloviz_core.match.pair import ComputationPair, same_but_for_operands, same_bytes
from hloviz_core.split.expansions import find_expansions
from hloviz_core.split.log import SMALL_STEP
from hloviz_core.split.preserved import READS_BYTES

Swap = tuple[str, str]  # an old value and the new one

_LONGEST_CHAIN = 8  # of new instructions that one step brings in, where the chain can be cut
_EDITS_PER_PART = 20  # of a change that is cut; the first part also brings in the tuple


@dataclass
class Move:
    """`new` takes over uses of `old`."""

    old: str
    new: str
    uses: list[tuple[str, int]] = field(default_factory=list)  # a user and an operand's position
    is_root: bool = False
    takes_all: bool = False  # also the uses by instructions that are yet to be removed


@dataclass
class PlannedChange:
    """What one step does."""

    remove: list[str] = field(default_factory=list)  # unused already
    define: list[str] = field(default_factory=list)  # these take their new definitions
    moves: list[Move] = field(default_factory=list)
    adapt: list[str] = field(default_factory=list)  # as `define`; old users get a convert or copy

    @property
    def rewritten(self) -> list[str]:
        """The preserved instructions that it changes."""
        return [*self.define, *(user for move in self.moves for user, _ in move.uses)]


class ChangePlanner:
    """Plans one computation. `lasting_callees` are those that mean the same on both sides.

    `has_false_namesakes` says whether any other callee has one name on both.
    """

    def __init__(
        self,
        pair: ComputationPair,
        preserved: set[str],
        lasting_callees: Container[str],
        target: Module,
        has_false_namesakes: bool,
    ) -> None:
        self._pair, self._preserved, self._lasting_callees = pair, preserved, lasting_callees
        self._target = target
        self._before, self._after = pair.before.instructions, pair.after.instructions
        self._gone = [self._before[x] for x in filterfalse(preserved.__contains__, self._before)]
        self._reused = {each.name for each in self._gone if each.name in self._after}
        self._news: Collection[Instruction] = (  # all that may have something to do
            self._after.values() if has_false_namesakes else pair.involved_after(self._reused)
        )
        self._new = {each.name for each in self._news if each.name not in preserved}
        self._moves: dict[Swap, Move] = {}
        self._defined: set[str] = set()

    def plan(self) -> list[PlannedChange]:
        pair = self._pair
        altered = self._altered()
        certain = {swap for each in altered for swap in self._certain_swaps(each)}
        certain.update(self._swaps_of_elements(altered))
        for swap in find_expansions(pair, self._news, self._preserved, self._target).items():
            certain.add(swap)
            self._move(*swap).takes_all = True
        for each in altered:
            self._plan_instruction(each, certain)
        old_root, new_root = pair.before.header.root, pair.after.header.root
        if old_root != new_root or old_root not in self._preserved:
            self._move(old_root, new_root).is_root = True
        self._find_inner_duplicates()
        self._find_inner_fusions()
        self._defined.update(_unused(self._new, self._news, new_root))
        gone = {each.name for each in self._gone}
        olds = pair.involved_before(self._reused) if gone else []
        dead = sorted(_unused(gone, olds, old_root), key=pair.before.place)
        return [*(PlannedChange(remove=[name]) for name in dead), *self._in_order()]

    def _altered(self) -> list[Instruction]:
        """The preserved instructions that have something to do, in their new form."""
        before, preserved, reused = self._before, self._preserved, self._reused
        return [
            new
            for new in self._news
            if new.name in preserved
            and (
                before[new.name] != new
                or (reused and not reused.isdisjoint(new.predecessors))
                or (new.attributes.callees and self._attributes_mislead(new))
            )
        ]

    def _attributes_mislead(self, new: Instruction) -> bool:
        """Whether they hold a name that stands for another thing before."""
        return not self._reused.isdisjoint(new.control_predecessors) or any(
            callee not in self._lasting_callees for callee in new.callees
        )

    def _swaps(self, new: Instruction) -> dict[int, Swap]:
        """The operands that differ, by position."""
        operands = enumerate(zip(self._before[new.name].operands, new.operands, strict=False))
        return {at: (was, now) for at, (was, now) in operands if was != now or now in self._reused}

    def _only_operands_differ(self, new: Instruction) -> bool:
        old = self._before[new.name]
        return same_but_for_operands(old, new) and not self._attributes_mislead(new)

    def _certain_swaps(self, new: Instruction) -> set[Swap]:
        """The swaps that this user shows to be replacements, because it keeps its own value."""
        swaps = set(self._swaps(new).values())
        if new.opcode == self._before[new.name].opcode == "tuple":
            return swaps
        return swaps if len(swaps) == 1 and self._only_operands_differ(new) else set()

    def _swaps_of_elements(self, altered: list[Instruction]) -> Iterator[Swap]:
        """The swaps that lead from every element of an old result to its like in one new tuple.

        A user may read hundreds of them, as of a combined collective, and so vouch for none.
        """
        by_whole: dict[str, list[Swap]] = defaultdict(list)
        for swap in {swap: None for each in altered for swap in self._swaps(each).values()}:
            if (old := self._before[swap[0]]).opcode == "get-tuple-element" and old.operands:
                by_whole[old.operands[0]].append(swap)
        for name, swaps in by_whole.items():
            pairs = [(self._before[was], self._after[now]) for was, now in swaps]
            if name in self._after or any(
                (new.opcode, len(new.operands), new.attributes.get("index"))
                != (old.opcode, 1, old.attributes.get("index"))
                for old, new in pairs
            ):
                continue
            (whole, *others) = {operand for _, new in pairs for operand in new.operands}
            is_new = not others and whole not in self._preserved
            if is_new and self._after[whole].shape.compatible(self._before[name].shape):
                yield from swaps

    def _plan_instruction(self, new: Instruction, certain: set[Swap]) -> None:
        swaps = self._swaps(new)
        fitting = {swap for swap in swaps.values() if self._fits(new, *swap)}
        safe = {swap for swap in fitting if swap in certain or self._pair.equal_values(*swap)}
        doubtful = set(swaps.values()) - safe
        # If every other operand keeps its value, so does this user with the last one swapped.
        if len(doubtful) <= 1 and doubtful <= fitting and self._only_operands_differ(new) and swaps:
            safe = fitting
        else:
            self._defined.add(new.name)
            if doubtful and len(swaps) <= 2:  # nothing is gained by a step for half of it
                return
        for place, swap in swaps.items():
            if swap in safe:
                self._move(*swap).uses.append((new.name, place))

    def _fits(self, user: Instruction, old: str, new: str) -> bool:
        was, now = self._before[old].shape, self._after[new].shape
        return same_bytes(was, now) if user.opcode in READS_BYTES else was.compatible(now)

    def _move(self, old: str, new: str) -> Move:
        if (old, new) not in self._moves:
            self._move_wrapped(old, new)
            takes_all = old not in self._after and self._are_equal(old, new)
            self._moves[old, new] = Move(old, new, takes_all=takes_all)
        return self._moves[old, new]

    def _move_wrapped(self, old: str, new: str) -> None:
        """Plans a move of its own for a value that `old` only hands on, if that goes too."""
        inner = source(self._pair.before, old, stop_at=self._after).name
        is_rewritten = inner != old and inner not in self._after
        fits = new in self._preserved and self._before[inner].shape == self._after[new].shape
        if is_rewritten and fits and not self._pair.equal_values(inner, new):
            self._moves.setdefault((inner, new), Move(inner, new, takes_all=True))

    def _are_equal(self, old: str, new: str) -> bool:
        same_layout = self._before[old].shape == self._after[new].shape
        return same_layout and self._pair.equal_values(old, new)

    def _find_inner_duplicates(self) -> None:
        """Plans the merges of operands that came before one duplicate merged into another."""
        waiting = [swap for swap, move in self._moves.items() if move.takes_all]
        while waiting:
            old, new = waiting.pop()
            was, now = self._before[old], self._after[new]
            if new in self._preserved and was.opcode == now.opcode:
                for swap in zip(was.operands, now.operands, strict=False):
                    is_merged = swap[0] not in self._after and swap[1] in self._preserved
                    if is_merged and swap not in self._moves and self._are_equal(*swap):
                        self._move(*swap)
                        waiting.append(swap)

    def _find_inner_fusions(self) -> None:
        """Plans moves by value for fusions that only other new fusions use.

        They have no preserved user to show what they replace. The same goes for an inlined call
        that only other inlined calls used.
        """
        pair = self._pair
        known = [swap for swap, move in self._moves.items() if move.takes_all]
        placed = {new for _, new in known}
        replaced = {old for old, _ in known} | self._reused
        equals: dict[int | None, list[Instruction]] = defaultdict(list)
        for old in self._gone:
            if old.name not in replaced and old.name in pair.old_values:
                equals[pair.old_values[old.name]].append(old)
        for new in reversed(pair.after.among(self._new - placed)) if equals else ():
            candidates = equals.get(pair.new_values.get(new.name), [])
            is_fused = self._after[self._maker(new.name)].facts.inlinable
            for old in reversed(candidates):
                if (is_fused or old.facts.inlinable) and old.shape == new.shape:
                    candidates.remove(old)
                    self._move(old.name, new.name)
                    break

    def _cuts(self) -> Iterator[str]:
        """Names the instructions that get a step early, in a chain that changes type or layout."""
        sizes: dict[str, int] = {}
        for new in self._pair.after.among(self._new) if len(self._reused) > 1 else ():
            bodies = (self._target.computations.get(name, ()) for name in new.callees)
            size = 1 + sum(map(len, bodies)) + sum(sizes.get(n, 0) for n in {*new.operands})
            old = self._before.get(new.name)
            if old and size >= _LONGEST_CHAIN and _is_adaptable(old, new):
                yield new.name
            else:
                sizes[new.name] = size

    def _maker(self, name: str) -> str:
        """Names the instruction that it changes with: its new tuple, its start, or else itself."""
        new = self._after[name]
        if len(new.predecessors) != 1:
            return name
        (operand,) = new.predecessors
        is_element = new.opcode == "get-tuple-element" and operand not in self._preserved
        is_end = new.opcode.endswith("-done") and operand in self._defined
        return operand if is_element or is_end else name

    def _in_order(self) -> list[PlannedChange]:
        if not self._defined and not self._moves:
            return []
        order = self._pair.after.ordered()
        places = dict(zip(map(attrgetter("name"), order), count()))
        changes: dict[tuple[int, int], PlannedChange] = defaultdict(PlannedChange)
        for name in sorted(self._defined, key=places.__getitem__):
            changes[places[self._maker(name)], 0].define.append(name)
        for name in self._cuts():
            changes[places[name], 0].adapt.append(name)
        for turn, move in enumerate(self._moves.values(), 1):
            host = self._host(move)
            key = (places[move.new], turn) if host is None else (places[self._maker(host)], 0)
            changes[key].moves.append(move)
        ordered = [
            part for key in sorted(changes) for part in self._parts(changes[key], order[key[0]])
        ]
        for old in self._gone:
            if old.opcode in NESTING:
                ordered = self._joined(ordered, old)
        return ordered

    def _parts(self, change: PlannedChange, made: Instruction) -> Iterator[PlannedChange]:
        """Cuts a change into several if it packs many values into `made` only to read them."""
        if made.opcode != "tuple" or made.name in self._preserved or not self._only_repacks(change):
            yield change
            return
        packed = self._newly_packed(made)
        if len(packed) + _edit_count(change) <= SMALL_STEP - _EDITS_PER_PART // 2:
            yield change
            return
        if len(packed) > _EDITS_PER_PART // 2:
            for at in range(0, len(packed), _EDITS_PER_PART):
                yield PlannedChange(define=packed[at : at + _EDITS_PER_PART])
        parts = [
            PlannedChange(define=change.define[at : at + _EDITS_PER_PART])
            for at in range(0, len(change.define), _EDITS_PER_PART)
        ]
        for move in change.moves:
            if not parts or _edit_count(parts[-1]) >= _EDITS_PER_PART:
                parts.append(PlannedChange())
            parts[-1].moves.append(move)
        yield from parts

    def _only_repacks(self, change: PlannedChange) -> bool:
        """Whether no instruction with several results, such as a call, gives way to the tuple."""
        names = [*(move.old for move in change.moves), *change.define]
        olds = [self._before[name] for name in names if name in self._before]
        wholes = [
            self._before[o.operands[0]] if o.opcode == "get-tuple-element" else o for o in olds
        ]
        return not change.adapt and not any(
            each.shape.is_tuple and each.opcode != "tuple" and each.name not in self._preserved
            for each in wholes
        )

    def _newly_packed(self, made: Instruction) -> list[str]:
        """Lists the new instructions that a tuple needs, in order, if they can come in unused."""
        after = self._after

        def new_operands(name: str) -> list[str]:
            return [each for each in after[name].predecessors if each not in self._preserved]

        names = sorted(reached(new_operands(made.name), new_operands), key=self._pair.after.place)
        is_plain = not any(
            name in self._before or after[name].callees or has_own_effect(after[name])
            for name in names
        )
        return names if is_plain else []

    def _joined(self, changes: list[PlannedChange], loop: Instruction) -> list[PlannedChange]:
        """Makes all users leave an old loop in one step, so that no module runs it twice."""
        before = self._pair.before
        results = reached([loop.name], lambda name: before.successors(name) - self._preserved)
        users = {user for name in results for user in before.successors(name)} - results
        places = [at for at, each in enumerate(changes) if not users.isdisjoint(each.rewritten)]
        if len(places) < 2:
            return changes
        between = [changes[at] for at in range(places[0], places[-1]) if at not in places]
        inputs = reached([loop.name], lambda name: before[name].predecessors)
        if any(not inputs.isdisjoint(each.rewritten) for each in between):
            return changes  # it may be on its way to after the loop, which would close a cycle
        joined = PlannedChange()
        for each in map(changes.__getitem__, places):
            joined.define += each.define
            joined.adapt += each.adapt
            joined.moves += each.moves
        return [*changes[: places[0]], *between, joined, *changes[places[-1] + 1 :]]

    def _host(self, move: Move) -> str | None:
        """The instruction whose step this move is a part of, if it has none of its own."""
        old, new = move.old, move.new
        if self._maker(new) != new and (new not in self._preserved or new in self._defined):
            return new
        if new not in self._preserved:  # such as a copy that makes up for a new layout
            is_adapter = self._after[new].predecessors == (old,) and old in self._defined
            return old if is_adapter else None
        # XLA gives a replacement the name of what it replaces, even if it has a name already.
        took_name = new in self._defined and old in self._before[new].operands
        return new if took_name else None


def _edit_count(change: PlannedChange) -> int:
    """About how many edits it makes: a move adds a value, rewires its users and removes the old."""
    return len(change.define) + sum(2 + len(move.uses) for move in change.moves)


def _is_adaptable(old: Instruction, new: Instruction) -> bool:
    """Whether `new` seems to be `old` in another floating-point type or layout."""
    was, now = old.shape, new.shape
    if old.opcode != new.opcode or not now.is_array or was.dims != now.dims or was == now:
        return False
    if was.compatible(now):  # to these, another layout may be another value
        return new.opcode not in READS_BYTES
    return was.element_type in FLOAT and now.element_type in FLOAT


def _unused(names: set[str], users: Iterable[Instruction], root: str) -> Iterator[str]:
    if names:
        used = {name for each in users for name in each.predecessors}
        yield from names - used - {root}
