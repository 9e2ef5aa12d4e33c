"""Works out the `Correspondence` of one step from its delta.

The values that the step touches are numbered on both sides, with fusions and calls entered, so that
a clone gets the number of its original wherever either stands.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from itertools import repeat

from hloviz_core.ir import Delta, Instruction, Module
from hloviz_core.ir.walk import dependencies_first
from hloviz_core.match.correspondence import NO_LINKS, Correspondence, Place
from hloviz_core.match.key import InstructionKey
from hloviz_core.match.values import MAX_DEPTH, ValueTable, may_equal

Instructions = Mapping[str, Instruction]
_Found = tuple[Place, Instruction]

_WORK_PER_EDIT = 8
"""How many instructions may be read for each one edited. Calls can nest to exponential size."""


class Linker:
    """Keep one for many steps: it remembers the attributes that it has read."""

    def __init__(self, table: ValueTable | None = None) -> None:
        self._table = table or ValueTable()
        self._key = InstructionKey()

    def link(
        self,
        module: Module,
        delta: Delta,
        subject: Place,
        replacements: Sequence[tuple[str, str]],
        copies: Mapping[Place, _Found] | None = None,
    ) -> Correspondence:
        """`module` is as the step leaves it. `replacements` are in the subject's computation.

        `copies` has the original of each added instruction, where the step's maker knows them.
        """
        home = subject.computation
        takeovers = [(Place(home, old), Place(home, new)) for old, new in replacements]
        added = {
            Place(edit.computation, name): edit.after.instructions[name]
            for edit in delta.edits
            for name in edit.added
        }
        merged = {old: new for old, new in takeovers if new not in added}
        if not added:
            return Correspondence(merged=merged) if merged else NO_LINKS
        moved: dict[Place, Place] = {}
        rewritten: dict[Place, Place] = {}
        pairs: Iterable[tuple[_Found, _Found]] = ()
        olds = (edit.before.instructions[name] for edit in delta.edits for name in edit.removed)
        if copies:
            pairs = ((new, copies[new[0]]) for new in added.items())
        elif len(delta.edits) > 1 or any(old.attributes.callees for old in olds):
            pairs = self._equal_values(module, delta, home, added)
        for (to, now), (at, was) in pairs:
            is_copy = bool(copies) and now.attributes is was.attributes  # which needs no keys
            (moved if is_copy or self._key(now) == self._key(was) else rewritten)[to] = at
        for label in (_labels, _operation):
            if len(moved) + len(rewritten) < len(added):
                _link_by(label, added, delta, moved, rewritten)
        inputs = {n for at, new in added.items() if at.computation == home for n in new.operands}
        replaced = {new: old for old, new in takeovers}
        for place, new in added.items():
            old = replaced.get(place, subject)
            if not old.name or old.name in inputs:  # it wraps the old value, as a new copy does
                continue
            if origin := moved.get(place) or rewritten.get(place):
                if place in replaced and origin != old:  # such as a call and its callee's root
                    merged[old] = place
            elif place in replaced or new.opcode not in ("parameter", "copy"):
                rewritten[place] = old
        return Correspondence(moved, {}, rewritten, merged)

    def _equal_values(
        self, module: Module, delta: Delta, home: str, added: Container[Place]
    ) -> Iterable[tuple[_Found, _Found]]:
        """Each added instruction that does what an old one did, to the same values."""
        if (edit := delta.edit_in(home)) is None:
            return
        changed = set(edit.changed)
        roots = {
            name: new
            for name, new in edit.after.instructions.items()
            if name not in changed or new.attributes.callees
        }
        table = self._table.emptied()  # a small one is much quicker, and no number outlasts a step
        new_side = _StepNumbering(table, module, delta, changed, is_before=False)
        new_side.number(home, roots)
        old_side = _StepNumbering(table, module, delta, changed, True, new_side.unentered)
        inputs = {name for new in roots.values() for name in new.operands} - set(edit.added)
        ends = edit.before.instructions
        old_side.number(home, old_side.leading_to(home, ends, inputs, new_side.forms))
        for identity, news in new_side.found.items():
            if olds := old_side.found.get(identity):
                yield from _paired([x for x in _placed(news) if x[0] in added], _placed(olds))


def _placed(found: Iterable[tuple[str, Instruction]]) -> list[_Found]:
    return [(Place(home, each.name), each) for home, each in found]


def _paired(news: Iterable[_Found], olds: Sequence[_Found]) -> Iterable[tuple[_Found, _Found]]:
    """Of instructions that are all equal, those with the same metadata, and else in their order."""
    if len(olds) == 1:
        yield from zip(news, repeat(olds[0]))
        return
    labelled: dict[str | None, list[_Found]] = defaultdict(list)
    for old in reversed(olds):
        labelled[old[1].attributes.get("metadata")].append(old)
    others = list(reversed(olds))  # for what is relabelled, as all that XLA inlines may be
    for new in news:
        equals = labelled.get(new[1].attributes.get("metadata")) or others
        yield new, equals.pop() if len(equals) > 1 else equals[0]


class _StepNumbering:
    """Numbers what a step touches, as it is before or after."""

    def __init__(
        self,
        table: ValueTable,
        module: Module,
        delta: Delta,
        changed: Container[str],
        is_before: bool,
        shared: Container[str] = (),
    ) -> None:
        """`shared` are the callees that both sides call as they are."""
        self._table, self._module, self._changed = table, module, changed
        self._is_before, self._shared = is_before, shared
        self._edits = {edit.computation: edit for edit in delta.edits}
        edited = sum(len(e.before.instructions) + len(e.after.instructions) for e in delta.edits)
        self._work = _WORK_PER_EDIT * edited
        # By form and operands' values, each with its computation.
        self.found = defaultdict[int, list[tuple[str, Instruction]]](list)
        self.forms: set[int] = set()
        self.unentered: set[str] = set()

    def leading_to(
        self, home: str, ends: Instructions, inputs: Container[str], forms: Container[int]
    ) -> Instructions:
        """Adds to `ends` the producers that may have been cloned, as one of these forms."""
        present, found = self._module.computations[home].instructions, dict(ends)
        waiting, most = deque(ends.values()), len(ends) + self._work // _WORK_PER_EDIT
        while waiting and len(found) < most:
            for name in waiting.popleft().operands:
                producer = None if name in found or name in inputs else present.get(name)
                if producer and may_equal(self._module, producer, forms, self._table):
                    found[name] = producer
                    waiting.append(producer)
        return found

    def number(
        self, home: str, body: Instructions, arguments: Sequence[int] | None = None, depth: int = 0
    ) -> dict[str, int]:
        table, values = self._table, dict[str, int]()
        table.budget.spend(len(body))
        for name in dependencies_first(list(body), lambda name: body[name].operands):
            each = body[name]
            operands = tuple([values.get(o) or table.number((home, o)) for o in each.operands])
            value, extra = table.plumbing(each, operands), None
            if each.attributes.callees:
                extra = self._results(each, operands, depth)
                value = extra[0] if each.facts.inlinable else None
            elif each.opcode == "parameter" and arguments is not None:
                operands = tuple(arguments[each.parameter_number :][:1])
                value = operands[0] if operands else None
            identity = table.number((form := table.form(each), operands, extra))
            self.forms.add(form)
            self.found[identity].append((home, each))
            if depth or name not in self._changed:
                values[name] = value or identity
        return values

    def _results(self, caller: Instruction, operands: Sequence[int], depth: int) -> tuple[int, ...]:
        """The value of each callee's root. A loop's is that of its first iteration."""
        results = []
        for position, name in enumerate(caller.callees):
            if (callee := self._entered(name, depth)) is None:
                self.unentered.add(name)
                results.append(self._table.number((name, operands)))
                continue
            if caller.opcode == "conditional":
                arguments = operands[position + 1 :]
            elif caller.facts.inlinable or caller.facts.control_flow:
                arguments = operands
            else:  # a reducer or a comparator, which is the same only for the same caller
                keys = ((caller.opcode, operands, n) for n in range(2 * len(operands)))
                arguments = [self._table.number(key) for key in keys]
            results.append(self.number(name, callee[0], arguments, depth + 1).get(callee[1], 0))
        return tuple(results)

    def _entered(self, name: str, depth: int) -> tuple[Instructions, str] | None:
        """A callee's instructions and root, unless it is to be taken as a whole."""
        edit, present = self._edits.get(name), self._module.computations.get(name)
        if depth > MAX_DEPTH or self._work < 0:
            return None
        if edit is None:
            if present is None or not self._is_before or name in self._shared:
                return None
            body, header = present.instructions, present.header
        else:
            side = edit.before if self._is_before else edit.after
            if side.header is None:
                return None
            body, header = present.instructions if present else {}, side.header
            if self._is_before:
                body = edit.body_before(present)
        self._work -= len(body)
        return body, header.root


def _labels(each: Instruction) -> Hashable:
    metadata = each.attributes.get("metadata")
    return metadata and (each.opcode, each.shape.without_layout, each.literal, metadata)


def _operation(each: Instruction) -> Hashable:
    metadata = each.attributes.get("metadata")
    return metadata and (each.opcode, metadata)


def _link_by(
    label: Callable[[Instruction], Hashable],
    added: Mapping[Place, Instruction],
    delta: Delta,
    moved: Mapping[Place, Place],
    rewritten: dict[Place, Place],
) -> None:
    """Takes what is added to be a new version of what is removed and has its label."""
    wanted = [
        (place, key)
        for place, new in added.items()
        if place not in moved and place not in rewritten and (key := label(new))
    ]
    if not wanted:
        return
    taken = {*moved.values(), *rewritten.values()}
    originals: dict[Hashable, deque[Place]] = defaultdict(deque)
    for edit in delta.edits:
        for name in edit.removed:
            if (place := Place(edit.computation, name)) not in taken:
                originals[label(edit.before.instructions[name])].append(place)
    for place, key in wanted:
        if equals := originals.get(key):
            rewritten[place] = equals.popleft()
