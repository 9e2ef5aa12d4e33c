"""Steps that change what a loop carries, or what a conditional takes and returns.

Each is made on the old loop, in place, and keeps its meaning by construction. The target only says
which to make. Whatever they leave different is split like any other change.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import permutations
from typing import NamedTuple, TypeVar

from hloviz_core.analysis.effects import has_own_effect
from hloviz_core.history.split.editing import needed
from hloviz_core.history.split.log import SMALL_STEP, StepDescription, StepLog
from hloviz_core.history.split.patcher import ModulePatcher
from hloviz_core.history.split.tuples import Path, TupleEditor, leaf_paths
from hloviz_core.ir import Computation, Instruction, Module, Shape
from hloviz_core.ir.attributes import NO_ATTRIBUTES
from hloviz_core.ir.walk import reached
from hloviz_core.match.correspondence import Correspondence, Place
from hloviz_core.match.key import InstructionKey
from hloviz_core.match.loops import (
    NESTING,
    Alignment,
    LoopMatcher,
    LoopPair,
    slot_read,
    slot_updates,
    source,
)
from hloviz_core.match.values import MAX_DEPTH
from hloviz_core.words import listed

T = TypeVar("T")

_EDITS_PER_SLOT = 4  # to hoist one instruction, apart from its users


def change_states(log: StepLog, target: Module) -> None:
    """Makes the steps for every loop and conditional that `target` has with another state."""
    module, homes = log.module, []
    for name, after in target.computations.items():
        before = module.entry if after is target.entry else module.computations.get(name)
        if before is not None and before.instructions != after.instructions:
            nesting = (each for each in after.instructions.values() if each.opcode in NESTING)
            if any(
                _is_rebuilt(module, before.instructions.get(e.name), target, e) for e in nesting
            ):
                homes.append((before, after))
    if homes and not (module.is_fragment or target.is_fragment):
        restater = _Restater(log, target)
        for before, after in homes:
            if module.computations.get(before.name) is before:
                restater.visit(before, after, restater.matcher.align(before, after), depth=0)


def _is_rebuilt(module: Module, old: Instruction | None, target: Module, new: Instruction) -> bool:
    if old is None or old.callees != new.callees or not old.shape.compatible(new.shape):
        return True
    ends = (
        [(p.name, p.shape.without_layout) for p in each.computations[name].parameters]
        for name in new.callees
        if name in module.computations and name in target.computations
        for each in (module, target)
    )
    return any(was != now for was, now in zip(ends, ends, strict=True))


class _Restater:
    def __init__(self, log: StepLog, target: Module) -> None:
        self.log, self.target = log, target
        self.matcher = LoopMatcher(log.module, target, log.table)
        shared = log.module.computations.keys() & target.computations.keys()
        self.patcher = ModulePatcher(log.module, target, shared)
        self.key = InstructionKey()

    def visit(self, home: Computation, after: Computation, values: Alignment, depth: int) -> None:
        module = self.log.module
        for pair in values.pairs if depth < MAX_DEPTH else ():
            callees = pair.old.callees
            is_own = len(set(callees)) == len(callees) and all(
                name in module.computations and len(module.callers(name)) == 1 for name in callees
            )
            is_whole = pair.old.name in home and self.target.computations.keys() >= {
                *pair.new.callees
            }
            if is_own and is_whole and _is_rebuilt(module, pair.old, self.target, pair.new):
                kind = _Loop if pair.old.opcode == "while" else _Conditional
                kind(self, _Scope(home, after, values), pair, depth).run()


class _Scope(NamedTuple):
    """A computation as it is now, as the target has it, and the values of both."""

    home: Computation
    after: Computation
    values: Alignment


class _Use(NamedTuple):
    callee: int  # 0 for the condition, 1 for the body
    user: str
    position: int
    operand: str


class _Caller:
    """What the steps of a loop and of a conditional share."""

    def __init__(self, owner: _Restater, outside: _Scope, pair: LoopPair, depth: int) -> None:
        self._owner, self._log, self._outside = owner, owner.log, outside
        self._pair, self._name, self._depth = pair, pair.old.name, depth
        self._homes = [owner.log.module.computations[name] for name in pair.old.callees]
        self._afters = [owner.target.computations[name] for name in pair.new.callees]
        self._begin()

    def _begin(self) -> None:
        self._outer = TupleEditor(self._log.editor, self._outside.home)
        self._inner = [TupleEditor(self._log.editor, home) for home in self._homes]
        self._moved: dict[Place, Place] = {}

    def _enter(self, position: int, old_argument: int, new_argument: int) -> _Scope:
        """A callee, once the loops inside it have had their steps."""
        home, after, matcher = self._homes[position], self._afters[position], self._owner.matcher
        values, steps = (
            matcher.align(home, after, old_argument, new_argument),
            len(self._log.rewrites),
        )
        if home.name != after.name:
            self._owner.visit(home, after, values, self._depth + 1)
        if len(self._log.rewrites) > steps:
            values = matcher.align(home, after, old_argument, new_argument)
            self._begin()
        return _Scope(home, after, values)

    def _sweep(self) -> None:
        for each in (self._outer, *self._inner):
            callees = [callee for gone in each.sweep() for callee in gone.callees]
            self._owner.patcher.sweep(self._log.editor, callees)

    def _end_step(self, rule: str, reason: str, subject: Place | None = None) -> None:
        self._sweep()
        computations = self._log.module.computations
        moved = {new: old for new, old in self._moved.items() if new.name in computations[new[0]]}
        words = StepDescription(rule, reason, *(subject or (self._outside.home.name, self._name)))
        self._log.end_step(words, Correspondence(moved))
        self._begin()

    def _give_up(self) -> None:
        self._log.roll_back()
        self._begin()


class _Conditional(_Caller):
    def run(self) -> None:
        old, new, values = self._pair.old, self._pair.new, self._outside.values
        homes = [*self._homes, *self._afters]
        if len(old.operands) != len(new.operands) or any(len(h.parameters) != 1 for h in homes):
            return
        arguments = [
            (values.old[was], values.new[now])
            for was, now in zip(old.operands[1:], new.operands[1:], strict=True)
        ]
        branches = [self._enter(position, *each) for position, each in enumerate(arguments)]
        elements = self._log.table.elements
        old_results = [
            elements.get(each.values.old[each.home.header.root], ()) for each in branches
        ]
        results = [elements.get(each.values.new[each.after.header.root], ()) for each in branches]
        if kept := _subset(zip(*old_results, strict=False), zip(*results, strict=False)):
            self._narrow_result(kept)
        for position, (was, now) in enumerate(arguments):
            if (kept := _subset(elements.get(was, ()), elements.get(now, [0]))) is not None:
                self._narrow_operand(position, kept)

    def _narrow_result(self, kept: list[int]) -> None:
        count, paths = len(self._pair.old.shape.elements), [(slot,) for slot in kept]
        self._outer.unpack(self._name)
        shapes = [branch.repack(None, 0, paths) for branch in self._inner]
        self._sweep()
        if not self._outer.reread(self._name, shapes[0], _numbered(paths)):
            self._give_up()
            return
        dropped = _slots("result", set(range(count)).difference(kept))
        self._end_step(f"drop unused {dropped}", f"nothing reads {dropped} of {self._name}")

    def _narrow_operand(self, position: int, kept: list[int]) -> None:
        branch, paths = self._inner[position], [(slot,) for slot in kept]
        (parameter,) = branch.home.parameters
        branch.unpack(parameter.name)
        shape = self._outer.repack(self._name, position + 1, paths)
        if not branch.reread(parameter.name, shape, _numbered(paths)):
            self._give_up()
            return
        dropped = _slots("operand", set(range(len(parameter.shape.elements))).difference(kept))
        reason = f"the branch {branch.home.name} of {self._name} does not read {dropped}"
        self._end_step(f"drop unused {dropped}", reason)


def _subset(olds: Iterable[object], news: Iterable[object]) -> list[int] | None:
    """The positions in `olds` of all `news`, in order. None unless that leaves some out."""
    rest = enumerate(olds := list(olds))
    kept = [next((at for at, old in rest if old == new), -1) for new in news]
    return kept if -1 not in kept and len(kept) < len(olds) else None


class _Loop(_Caller):
    def run(self) -> None:
        pair, table = self._pair, self._log.table
        self._slots = dict(pair.slots)  # from a slot of the target's loop to one of this
        states = table.tuple_of(tuple(pair.old_state)), table.tuple_of(tuple(pair.new_state))
        self._inside = [self._enter(position, *states) for position in (0, 1)]
        if self._flatten() or self._retype() or self._merge_counters():
            return
        to_slots, sunk = self._planned_uses()
        if self._widen(to_slots):
            self._sink(sunk)
            self._narrow(to_slots)

    def _flatten(self) -> bool:
        old, new = self._pair.old.shape, self._pair.new.shape
        paths = leaf_paths(old)
        if [(slot,) for slot in range(len(paths))] != leaf_paths(new) or len(paths) <= len(
            old.elements
        ):
            return False
        self._restate(paths)
        self._end_step("flatten loop state", f"{self._name} now carries no nested tuples")
        return True

    def _planned_uses(self) -> tuple[dict[int, list[_Use]], dict[tuple[int, str], list[_Use]]]:
        """The uses that are to read another slot, and those that are to read none any more."""
        to_slots, sunk = defaultdict(list), defaultdict(list)
        for callee, scope in enumerate(self._inside):
            for user, position, wanted in _wanted_operands(scope, self._pair.old_invariant):
                use = _Use(callee, user.name, position, user.operands[position])
                slot, was = slot_read(scope.after, wanted), slot_read(scope.home, use.operand)
                own = self._slots.get(slot, -1) if slot is not None else -1
                if slot is not None and own != was:
                    if self._holds_same(slot):
                        to_slots[slot].append(use)
                elif slot is None and was in self._pair.old_invariant:
                    sunk[callee, wanted].append(use)
        return to_slots, sunk

    def _holds_same(self, slot: int) -> bool:
        """Whether a slot of the target's loop holds the same value in this one, once it has it."""
        pair = self._pair
        return slot not in pair.slots or pair.old_state[pair.slots[slot]] == pair.new_state[slot]

    def _restate(self, parts: Sequence[Path | str]) -> bool:
        """Makes the state these old elements and outer instructions. False if others are read."""
        slots, count = _numbered(parts), len(self._outer.home[self._name].shape.elements)
        readers = self._readers()
        for editor, name in readers:
            editor.unpack(name)
        old = self._outer.home[self._name].shape
        shape = Shape.tuple_of(
            self._outer.home[part].shape if isinstance(part, str) else _element_shape(old, part)
            for part in parts
        )
        self._outer.repack(self._name, 0, parts)
        body, parameter = readers[2]
        if len(slots) < count:  # the dropped slots' updates go first, since they read the slots
            body.repack(None, 0, parts)
            self._sweep()
            return all(editor.reread(name, shape, slots) for editor, name in readers)
        for editor, name in readers:
            editor.reread(name, shape, slots)
        handed_on = (
            body.element(parameter, (slot,)) if isinstance(part, str) else part
            for slot, part in enumerate(parts)
        )
        body.repack(None, 0, list(handed_on))
        return True

    def _widen(self, to_slots: Mapping[int, list[_Use]]) -> bool:
        """Adds the target's new slots. False if one of them changes from trip to trip."""
        pair, outside = self._pair, self._outside
        slots = [slot for slot in range(len(pair.new_state)) if slot not in self._slots]
        inits = outside.after[pair.new.operands[0]]
        if slots and (inits.opcode != "tuple" or not pair.new_invariant.issuperset(slots)):
            return False
        known = _by_value(outside, before=self._name) if slots else {}
        sizes = {slot: _EDITS_PER_SLOT + len(to_slots.get(slot, ())) for slot in slots}
        kinds = {slot: outside.after[inits.operands[slot]].opcode for slot in slots}
        for group in _grouped(slots, sizes, kinds):
            wanted = [inits.operands[slot] for slot in group]
            names = [self._import(self._outer, outside, self._name, known, n) for n in wanted]
            if not all(names):
                self._give_up()
                return False
            count = len(outside.home[self._name].shape.elements)
            self._restate([*((slot,) for slot in range(count)), *names])
            self._slots |= {slot: count + offset for offset, slot in enumerate(group)}
            uses = [use for slot in group for use in self._read_slot(slot, to_slots.get(slot, ()))]
            where = _slots("slot", map(self._slots.__getitem__, group))
            hoisted = [old for new, old in self._moved.items() if new.name in names]
            if hoisted:
                rule = f"hoist {_plural(kinds[group[0]], len(group))} out of {self._name}"
                reason = f"{_listed(old.name for old in hoisted)}: the same on every trip, so "
                reason += f"now computed before the loop and carried in {where}"
                self._end_step(rule, reason, hoisted[0])
            else:
                reason = f"{self._name} also carries {_listed(names)}, in {where}"
                also = f", in place of {_listed(use.operand for use in uses)}" if uses else ""
                self._end_step("widen loop state", reason + also)
        return True

    def _read_slot(self, slot: int, uses: Iterable[_Use]) -> Iterator[_Use]:
        for use in uses:
            editor = self._inner[use.callee]
            if use.user in editor.home:
                read = editor.element(editor.home.parameters[0].name, (self._slots[slot],))
                editor.set_operand(use.user, use.position, read)
                yield use

    def _sink(self, sunk: Mapping[tuple[int, str], list[_Use]]) -> None:
        for callee, scope in enumerate(self._inside):
            wanted = [name for (at, name) in sunk if at == callee]
            kinds = {name: scope.after[name].opcode for name in wanted}
            sizes = {name: _EDITS_PER_SLOT + len(sunk[callee, name]) for name in wanted}
            for group in _grouped(wanted, sizes, kinds):
                editor, parameter = self._inner[callee], scope.home.parameters[0].name
                known = {
                    self._pair.new_state[slot]: [editor.element(parameter, (own,))]
                    for slot, own in self._slots.items()
                    if kinds[group[0]] != "constant" and self._holds_same(slot)
                }
                slots = set()
                for name in group:
                    known.pop(scope.values.new[name], None)
                    uses = [use for use in sunk[callee, name] if use.user in scope.home]
                    made = uses and self._import(editor, scope, parameter, known, name)
                    for use in uses if made else ():
                        slots.add(slot_read(scope.home, use.operand) or 0)
                        editor.set_operand(use.user, use.position, str(made))
                if not slots:
                    self._give_up()
                    continue
                part = ("condition", "body")[callee]
                reason = f"the {part} of {self._name} computes {_listed(group)} itself, "
                reason += f"and no longer reads {_slots('slot', slots)} for that"
                rule = f"sink {_plural(kinds[group[0]], len(group))} into {part}"
                self._end_step(rule, reason, Place(scope.home.name, ""))

    def _narrow(self, to_slots: Mapping[int, list[_Use]]) -> None:
        """Drops the slots that the target lacks, and puts the others in its order."""
        pair, outer = self._pair, self._outer
        kept = [self._slots[slot] for slot in range(len(pair.new_state))]
        dropped = set(range(len(outer.home[self._name].shape.elements))).difference(kept)
        uses = [use for slot in pair.slots for use in self._read_slot(slot, to_slots.get(slot, ()))]
        if uses:
            replaced = _listed(use.operand for use in uses)
            where = _slots("slot", (self._slots[slot] for slot in pair.slots if slot in to_slots))
            reason = f"{self._name} carries the value of {replaced} already, in {where}"
            self._end_step("read value from loop state", reason)
        if kept == list(range(len(kept))) and not dropped:
            return
        outer = self._outer
        outer.unpack(self._name)
        twins = {pair.old_state[slot]: slot for slot in pair.slots.values()}
        for read in outer.reads(self._name):
            if (slot := read.tuple_index) in dropped & pair.old_invariant:
                outer.replace(read.name, outer.element(outer.home[self._name].operands[0], (slot,)))
            elif slot in dropped and (twin := twins.get(pair.old_state[slot])) is not None:
                outer.replace(read.name, outer.element(self._name, (twin,)))
        if not self._restate([(slot,) for slot in kept]):
            self._give_up()
            return
        if dropped:
            where = _slots("slot", dropped)
            self._end_step(f"drop unused {where}", f"{self._name} has no need to carry {where}")
        else:
            order = ", ".join(map(str, kept))
            self._end_step("reorder loop state", f"{self._name} carries its slots as {order}")

    def _retype(self) -> bool:
        """Changes the element types of slots, with converts on either side. False if none."""
        pair, steps = self._pair, len(self._log.rewrites)
        for slot, own in self._slots.items():
            old, new = pair.old.shape.elements[own], pair.new.shape.elements[slot]
            if not (old.is_array and old.dims == new.dims) or old.compatible(new):
                continue
            outer, body = self._outer, self._inner[1]
            elements = list(outer.home[self._name].shape.elements)
            parts: list[Path | str] = [(at,) for at in range(len(elements))]
            elements[own] = new
            readers = self._readers()
            for editor, name in readers:
                editor.unpack(name)
                editor.change(name, shape=Shape.tuple_of(elements))
                for read in editor.reads(name):
                    if read.tuple_index == own:
                        editor.change(read.name, shape=new)
                        editor.replace(read.name, _converted(editor, read.name, old))
            init = outer.element(outer.home[self._name].operands[0], (own,))
            parts[own] = _converted(outer, init, new)
            outer.repack(self._name, 0, parts)
            if own in pair.old_invariant:
                parts[own] = body.element(readers[2][1], (own,))
            else:
                parts[own] = _converted(body, body.element(body.home.header.root, (own,)), new)
            body.repack(None, 0, parts)
            types = f"from {old.element_type} to {new.element_type}"
            reason = f"{self._name} carries {init} as {new.element_type}, in slot {own}"
            self._end_step(f"change slot {types}", reason)
        return len(self._log.rewrites) > steps

    def _merge_counters(self) -> bool:
        """Derives induction variables from the trip counter, as the target does. False if none."""
        pair, (_, after) = self._pair, self._afters
        steps = _increments(self._homes[1])
        merged = {
            own: steps[own]
            for slot, own in self._slots.items()
            if slot in pair.new_invariant and own in steps
        }
        inits = self._outside.after[pair.new.operands[0]]
        counters = [
            slot
            for slot, step in _increments(after).items()
            if step.literal == "1" and inits.opcode == "tuple"
            if _is_zero(self._outside.after[inits.operands[slot]])
        ]
        if not merged or not counters:
            return False
        shape = pair.new.shape.elements[counters[0]]
        counter = self._slots.get(counters[0], -1)
        init = self._outer.element(self._outer.home[self._name].operands[0], (max(counter, 0),))
        is_counter = counter in steps and steps[counter].literal == "1"
        if not is_counter or not _is_zero(self._outer.home[init]):
            counter = self._add_counter(shape)
        for own, step in merged.items():
            if step.shape.compatible(shape):
                self._derive(own, step, counter)
        return True

    def _add_counter(self, shape: Shape) -> int:
        count, body = len(self._outer.home[self._name].shape.elements), self._inner[1]
        parts: list[Path | str] = [(slot,) for slot in range(count)]
        zero = self._outer.add(Instruction("zero", "constant", shape, literal="0"), self._name)
        self._restate([*parts, zero])
        read = body.element(body.home.parameters[0].name, (count,))
        one = body.add(Instruction("one", "constant", shape, literal="1"), read)
        body.repack(
            None, 0, [*parts, body.add(Instruction("trips", "add", shape, (read, one)), read)]
        )
        self._end_step("widen loop state", f"{self._name} counts its trips in slot {count}")
        return count

    def _derive(self, slot: int, step: Instruction, counter: int) -> None:
        """Makes a slot keep its first value, and its readers add `step` for each trip so far."""
        for editor, name in self._readers():
            editor.unpack(name)
            for read in editor.reads(name):
                if read.tuple_index == slot:
                    first = editor.add(read._replace(name=f"{read.name}.first"), read.name)
                    size = editor.add(step._replace(name=f"{read.name}.step"), read.name)
                    factors = editor.element(name, (counter,)), size
                    product = Instruction(f"{read.name}.offset", "multiply", step.shape, factors)
                    terms = first, editor.add(product, read.name)
                    editor.change(read.name, opcode="add", operands=terms, attributes=NO_ATTRIBUTES)
        body = self._inner[1]
        parts: list[Path | str] = [(at,) for at in range(len(body.home.root.shape.elements))]
        parts[slot] = body.element(body.home.parameters[0].name, (slot,))
        body.repack(None, 0, parts)
        reason = f"slot {slot} of {self._name} grows by {step.literal} a trip, "
        self._end_step("merge induction variable", f"{reason}so it follows from slot {counter}")

    def _readers(self) -> list[tuple[TupleEditor, str]]:
        """The three places that hold the state: the loop's result, and its callees' parameters."""
        inside = ((each, each.home.parameters[0].name) for each in self._inner)
        return [(self._outer, self._name), *inside]

    def _import(
        self,
        editor: TupleEditor,
        scope: _Scope,
        beside: str,
        known: dict[int, list[str]],
        name: str,
    ) -> str:
        """Adds what it takes to have the target's instruction `name`. Empty if that cannot be."""
        after, values, home = scope.after, scope.values.new, scope.home

        def present(name: str) -> str | None:
            equals = [each for each in known.get(values[name], ()) if each in home]
            if name in equals:
                return name
            is_moved = after[name].opcode == "constant" or self._origin(
                after[name], values[name], home
            )
            is_plumbing = after[name].opcode in ("get-tuple-element", "tuple")
            return equals[0] if equals and (is_plumbing or not is_moved) else None

        def operands(name: str) -> list[str]:
            return [each for each in after[name].operands if not present(each)]

        names: dict[str, str] = {}
        for each in map(
            after.__getitem__, needed([name] if not present(name) else [], operands, ())
        ):
            is_movable = each.opcode not in ("parameter", *NESTING) and not has_own_effect(each)
            if not is_movable or each.control_predecessors:
                return ""
            self._owner.patcher.install(self._log.editor, each.callees)
            own = tuple(names.get(operand) or str(present(operand)) for operand in each.operands)
            made = names[each.name] = editor.add(each._replace(operands=own), beside)
            known.setdefault(values[each.name], []).append(made)
            scope.values.old[made] = values[each.name]
            if origin := self._origin(each, values[each.name], home):
                self._moved[Place(home.name, made)] = origin
        return names.get(name) or present(name) or ""

    def _origin(self, new: Instruction, value: int, home: Computation) -> Place | None:
        """The same instruction on the other side of the loop's boundary."""
        key = self._owner.key
        scopes = self._inside[::-1] if home is self._outside.home else [self._outside]
        places = (
            Place(scope.home.name, name)
            for scope in scopes
            for name, held in scope.values.old.items()
            if held == value and name in scope.home and key(scope.home[name]) == key(new)
        )
        return next(places, None)


def _wanted_operands(scope: _Scope, invariant: set[int]) -> Iterator[tuple[Instruction, int, str]]:
    """Each use of a value, with the instruction that provides that value in the target."""
    home, after, (old, new) = scope.home, scope.after, (scope.values.old, scope.values.new)
    providers: dict[tuple[int, bool], str] = {}  # by value, and whether it reads a slot
    twins = defaultdict(list)
    for each in reversed(after.ordered()):
        providers[new[each.name], slot_read(after, each.name) is not None] = each.name
        twins[new[each.name], each.opcode].append(each)
    for user in home:
        equals = twins.get((old[user.name], user.opcode))
        twin = equals and (equals.pop() if equals[1:] else equals[0])
        for position, name in enumerate(user.operands):
            is_handed_on = user is home.root and user.opcode == "tuple" and position in invariant
            if is_handed_on or user.opcode == "get-tuple-element":
                continue
            wanted = twin.operands[position:][:1] if twin else ()
            if wanted and new[wanted[0]] == old[name]:
                yield user, position, wanted[0]
                continue
            is_read = slot_read(home, name) is not None
            if other := providers.get((old[name], is_read)) or providers.get(
                (old[name], not is_read)
            ):
                yield user, position, other


def _is_zero(instruction: Instruction) -> bool:
    return instruction.opcode == "constant" and instruction.literal == "0"


def _increments(body: Computation) -> dict[int, Instruction]:
    """For each slot that grows by an integer constant on every trip, that constant."""
    found = {}
    for slot, update in enumerate(slot_updates(body, len(body.root.shape.elements))):
        if update and update.opcode == "add" and update.shape.element_type[0] in "su":
            for read, step in permutations(map(partial(source, body), update.operands), 2):
                if slot_read(body, read.name) == slot and step.opcode == "constant":
                    found[slot] = step
    return {slot: step for slot, step in found.items() if not step.shape.rank}


def _by_value(scope: _Scope, before: str) -> dict[int, list[str]]:
    """The instructions that hold each value, of those that do not depend on `before`."""
    found, later = defaultdict(list), reached([before], scope.home.successors)
    for each in scope.home:
        if each.name not in later and each.name in scope.values.old:
            found[scope.values.old[each.name]].append(each.name)
    return found


def _grouped(items: Sequence[T], sizes: Mapping[T, int], kinds: Mapping[T, str]) -> list[list[T]]:
    """One group for each item, but constants share a step for as long as it stays small."""
    groups: list[list[T]] = []
    constants: list[T] = []
    for item in items:
        if kinds[item] != "constant":
            groups.append([item])
        elif constants and sum(sizes[each] for each in (*constants, item)) < SMALL_STEP - 8:
            constants.append(item)
        else:
            groups.append(constants := [item])
    return groups


def _converted(editor: TupleEditor, name: str, shape: Shape) -> str:
    return editor.add(Instruction(f"{name}.{shape.element_type}", "convert", shape, (name,)), name)


def _numbered(parts: Sequence[Path | str]) -> dict[Path, int]:
    return {part: slot for slot, part in enumerate(parts) if not isinstance(part, str)}


def _element_shape(shape: Shape, path: Path) -> Shape:
    for index in path:
        shape = shape.elements[index]
    return shape


def _slots(noun: str, numbers: Iterable[int]) -> str:
    ordered = sorted(numbers)
    return f"{_plural(noun, len(ordered))} {_listed(map(str, ordered))}"


def _plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


def _listed(names: Iterable[str]) -> str:
    return listed(list(dict.fromkeys(names)))
