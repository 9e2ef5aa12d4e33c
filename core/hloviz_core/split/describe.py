"""Describes an inferred step: a short rule to group by, and a sentence with the names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from hloviz_core.analysis.effects import has_own_effect
from hloviz_core.ir import Delta, Edit, Instruction
from hloviz_core.ir.opcodes import async_stage
from hloviz_core.match.callers import NESTING
from hloviz_core.match.correspondence import Place
from hloviz_core.match.pair import ComputationPair, changed_attributes
from hloviz_core.split.aspects import describe_aspects
from hloviz_core.split.expansions import LEAST_EXPANDED
from hloviz_core.split.log import Description, StepLog, distinct
from hloviz_core.split.plan import Move, PlannedChange
from hloviz_core.words import counted, listed

_MOST_OPERANDS = 3  # that a pattern shows
_DEEPEST_DIFFERENCE = 8  # how far up a chain of like instructions to look for what changed
_PLUMBING = ("tuple", "get-tuple-element")


def describe_order(delta: Delta) -> Description:
    """Describes a difference that is in no instruction."""
    old, new = delta.header_before, delta.header_after
    keys = changed_attributes(old.attributes, new.attributes)
    moved = counted(sum(len(edit.after.ranks) for edit in delta.edits), "instruction")
    is_scheduled = "is_scheduled" in new.attributes
    if is_scheduled and "is_scheduled" in keys:
        return Description("schedule", f"only the order changes, and is now fixed: {moved} moved")
    if keys:
        return Description("change module attributes", f"the module's {listed(keys)} changed")
    if old.name != new.name:
        return Description("rename", f"only the module's name changes, to {new.name}", True)
    if not delta.edits:
        return Description("update metadata", "only the table of stack frames changes", True)
    if any(edit.after.ranks for edit in delta.edits):
        return Description("reorder", f"only the order changes: {moved} moved", not is_scheduled)
    return Description("reorder", "only the order of computations changes", True)


def describe_inlining(call: Instruction, moved: int) -> Description:
    callee = re.sub(r"(\.\d+|\.clone|_spmd)+$", "", call.callees[0])
    callee = "body of shard_map" if callee.endswith("manual_computation_body") else callee
    also = f", and {counted(moved, 'instruction')} moved" if moved else ""
    return Description(f"inline {callee}", f"{call.name} gives way to its callee{also}")


def end_change(log: StepLog, pair: ComputationPair, change: PlannedChange) -> None:
    """Makes a step of a change that has just been carried out."""
    name, delta = pair.after.name, log.editor.delta()
    if (edit := delta.edit_in(name)) is None:
        if delta.edits:  # only a callee is rewritten, under its own name
            reason = f"{delta.edits[-1].computation} is rewritten as a whole"
            log.end_step(Description("rewrite computation", reason), Place(name, ""), delta=delta)
        return
    step = _ChangeDescriber(log, pair, delta, edit)
    moves = [move for move in change.moves if step.old(move.old) and move.new in pair.before]
    swaps = tuple([(move.old, move.new) for move in moves if move.old != move.new])
    defined = [*change.define, *change.adapt]
    is_definition = defined and (step.old(defined[0]) or not moves)
    subject = change.remove[0] if change.remove else defined[0] if is_definition else moves[0].old
    place = Place(name, subject if step.old(subject) else "")
    links = log.linker.link(log.module, delta, place, swaps)
    step.moved = len(links.moved)
    if change.remove:
        found = step.of_removal(subject)
    elif place.name in change.adapt:
        found = step.of_adapting(subject)
    else:
        found = step.of_definition(subject, moves) if is_definition else step.of_move(moves[0])
    log.end_step(found, place, links, delta, swaps)


class _ChangeDescriber:
    def __init__(self, log: StepLog, pair: ComputationPair, delta: Delta, edit: Edit) -> None:
        self._module, self._mesh, self._pair = log.module, log.mesh, pair
        self._delta, self._edit = delta, edit
        self._home = log.module.computations[edit.computation]
        self._added = {name: edit.after.instructions[name] for name in edit.added}
        self._removed = [edit.before.instructions[name] for name in edit.removed]
        self.moved = 0  # how many instructions the step only moves

    def old(self, name: str) -> Instruction | None:
        """An instruction as it was before this step."""
        if name in self._added:
            return None
        return self._edit.before.instructions.get(name) or self._home.instructions.get(name)

    def of_removal(self, name: str) -> Description:
        others = len(self._removed) - 1
        also = f", and with it {counted(others, 'other unused instruction')}" if others else ""
        opcode = self._edit.before.instructions[name].opcode
        reason = f"{name} has no users and is removed{also}"
        return Description(f"remove dead {opcode}", reason, True)

    def of_adapting(self, name: str) -> Description:
        old, new = self._edit.before.instructions.get(name), self._home[name]
        found = old and describe_aspects(old, new, self._mesh, is_entry=True)
        found = found or self.of_definition(name, ())
        adapters = [each for each in self._added.values() if _is_adapter(each)]
        if not adapters:
            return found
        note = f"until their own steps, its users read the stand-in {adapters[0].name}"
        return Description(found.rule, f"{found.reason}; {note}")

    def of_move(self, move: Move) -> Description:
        old, new = self.old(move.old), self._home[move.new]
        assert old is not None
        users = [f"in {counted(len(self._edit.changed), 'user')}"] if self._edit.changed else []
        where = " and ".join([*users, *["as the root"][: move.is_root]])
        reason = f"{new.name} replaces {old.name} {where}".rstrip()
        if new.name == old.name:
            reason = self._redefinition(old, new)
        if old.opcode == new.opcode and move.takes_all and old.operands == new.operands:
            return self._of_duplicate(new, reason)
        if found := self._of_special(old, new, reason):
            return found
        if {each.opcode for each in self._added.values()} == {"copy"} and not self._removed:
            return Description("insert copy" if len(self._added) == 1 else "insert copies", reason)
        if old.opcode == "copy" and old.operands == (new.name,):
            return Description("remove copy", reason)
        return self._of_replacement(old, new, reason)

    def of_definition(self, name: str, moves: Sequence[Move]) -> Description:
        old, new = self.old(name), self._home[name]
        if old is None:
            others = len(self._added) - 1
            also = f", like {counted(others, 'other instruction')} with it" if others else ""
            reason = f"{name} is new, and has no users{also}"
            return Description(f"add unused {new.opcode}", reason, not has_own_effect(new))
        is_read = old.opcode == new.opcode == "get-tuple-element" and old.operands and new.operands
        if is_read and old.operands != new.operands:
            was, now = self.old(old.operands[0]), self._home[new.operands[0]]
            if was and now.name in self._edit.after.instructions:
                reason = f"{now.name} replaces {was.name}"
                return self._of_special(was, now, reason) or self._of_replacement(was, now, reason)
        reason = self._redefinition(old, new)
        if found := self._of_special(old, new, reason):
            return found
        if old.opcode == new.opcode and old.operands == new.operands[::-1] != new.operands:
            reason = f"{name} takes its operands in reverse"
            return Description(f"swap operands of {new.opcode}", reason)
        if (old.opcode, old.operands) != (new.opcode, new.operands):
            return self._of_replacement(old, new, reason)
        found = self._of_difference(old, new, reason)
        if any(self._home[move.new].opcode == "copy" for move in moves):
            return Description(f"{found.rule}, insert copy", found.reason)
        return found

    def _redefinition(self, old: Instruction, new: Instruction) -> str:
        was = [name for name in dict.fromkeys(old.operands) if name not in new.operands]
        now = [name for name in dict.fromkeys(new.operands) if name not in old.operands]
        if old.opcode != new.opcode:
            return f"{new.name} is now computed by {new.opcode}, not by {old.opcode}"
        if was and now:
            return f"{new.name} now reads {listed(now)} in place of {listed(was)}"
        if was or now:
            return f"{new.name} {'no longer' if was else 'now also'} reads {listed(was or now)}"
        return f"{new.name} is computed in another way"

    def _of_special(self, old: Instruction, new: Instruction, reason: str) -> Description | None:
        """Describes the rewrites that have a name of their own."""
        dropped = [self.old(name) for name in {old.name, *old.operands}.difference(new.operands)]
        adapters = [each for each in dropped if each and _is_adapter(each)]
        if adapters and not self._added:
            change = "layout" if adapters[0].opcode == "copy" else "type"
            return Description(f"pass new {change} on to its users", reason)
        if not self._added and len(self._delta.edits) == 1:
            return None
        called = {name for each in self._edit.after.instructions.values() for name in each.callees}
        if old.opcode == "call" != new.opcode and old.callees and old.callees[0] not in called:
            return describe_inlining(old, self.moved)
        return (
            self._of_control_flow()
            or self._of_asynchrony(reason)
            or self._of_fusion(old, new, reason)
            or self._of_combining()
            or self._of_expansion()
        )

    def _of_control_flow(self) -> Description | None:
        edit = self._edit
        olds = [
            each
            for each in edit.before.instructions.values()
            if each.opcode in NESTING
            and (each.name not in self._home or any(map(self._delta.edit_in, each.callees)))
        ]
        if not olds or len(self._delta.edits) == 1:
            return None
        old = olds[0]
        news = [each for each in edit.after.instructions.values() if each.opcode == old.opcode]
        work = [e for e in self._added.values() if e.opcode not in (*_PLUMBING, "constant")]
        for call in (each for each in work if each.opcode == "call" and not news):
            if any(each.opcode == old.opcode for each in self._body(call, is_old=False)):
                reason = f"{call.name} now runs {old.name}"
                return Description(f"move {old.opcode} into a call", reason)
        if not news and old.opcode == "conditional":
            return Description("inline branch", f"{old.name} gives way to the branch that it takes")
        body, now = _work(self._body(old, is_old=True)), _work(work)
        if not news and body and (now & body).total() * 2 >= body.total():
            reason = "its trips now stand one after another, in no loop"
            return Description(f"unroll {old.name}", reason)
        if not news:
            return Description(f"remove loop {old.name}", "its results are found without it")
        if news[0].shape.elements == (old.shape,):
            reason = f"{news[0].name} returns a tuple of one element"
            return Description("wrap result in a tuple", reason)
        now = _work(self._body(news[0], is_old=False))
        factor = min((now[kind] // count for kind, count in body.items()), default=0)
        if old.opcode == "while" and factor > 1:
            return Description(f"unroll {old.name}", f"one trip now does the work of {factor}")
        lost, gained = ({opcode for opcode, _ in kinds} for kinds in (body - now, now - body))
        kind = "loop" if old.opcode == "while" else "conditional"
        reason = f"it {_changes(lost, gained) or 'changes'}; no smaller steps were found for this"
        return Description(f"rewrite {kind} {old.name}", reason)

    def _of_asynchrony(self, reason: str) -> Description | None:
        started, ended = (
            [each for each in side if (stage := async_stage(each.opcode)) and stage[1] == "start"]
            for side in (self._added.values(), self._removed)
        )
        if bool(started) == bool(ended):
            return None
        operation = self._operation((started or ended)[0], is_old=not started)
        if ended:
            is_kept = any(each.opcode == operation for each in self._added.values())
            return Description(f"make {operation} synchronous", reason) if is_kept else None
        dones = [e for e in self._added.values() if e.operands == (started[0].name,)]
        if operation in ("copy", "slice") and dones and started[0].operands:
            source = self._home[started[0].operands[0]]
            if source.shape.memory_space != (space := dones[0].shape.memory_space):
                names = distinct(each.operands[0] for each in started)
                verb = "prefetch" if space else "evict"
                return Description(f"{verb} {names} into memory space {space}", reason)
        operations = distinct(self._operation(each, is_old=False) for each in started)
        return Description(f"make {operations} asynchronous", reason)

    def _operation(self, start: Instruction, is_old: bool) -> str:
        if start.opcode != "async-start":
            return start.opcode.removesuffix("-start")
        inside = [e for e in self._body(start, is_old) if e.opcode != "parameter"]
        return inside[-1].opcode if inside else "call"

    def _of_fusion(self, old: Instruction, new: Instruction, reason: str) -> Description | None:
        if new.opcode == "get-tuple-element" and new.operands:
            new = self._home[new.operands[0]]
        if new.opcode != "fusion" or new.name not in self._edit.after.instructions:
            return None
        before = self.old(new.name) or old
        count = self._body_size(new, is_old=False)
        had = self._body_size(before, is_old=True) if before.opcode == "fusion" else 0
        kind = new.string("kind").removeprefix("k").lower()
        kind = "multi-output" if new.shape.is_tuple and had else kind
        if count < had and self._added and self.old(new.name):
            taken = distinct(map(_word, self._added.values()))
            return Description(f"take {taken} out of fusion", reason)
        if count <= had:
            return None
        inside = f"{new.name} now holds {counted(count, 'instruction')}"
        if self.old(new.name):
            return Description(f"fuse {count - had} more into {kind} fusion", inside)
        return Description(f"fuse {count} into {kind} fusion", reason)

    def _of_combining(self) -> Description | None:
        for new in self._added.values():
            olds = [each for each in self._removed if each.opcode == new.opcode]
            if new.facts.collective and olds and len(new.operands) > len(olds[0].operands):
                names = listed([each.name for each in olds])
                reason = f"{new.name} takes {len(new.operands)} operands, and replaces {names}"
                return Description(f"combine {new.opcode}s", reason)
        return None

    def _of_expansion(self) -> Description | None:
        olds = [each for each in self._removed if each.opcode not in (*_PLUMBING, "constant")]
        count = sum(len(edit.added) for edit in self._delta.edits) - self.moved
        if len(olds) != 1 or count < LEAST_EXPANDED or olds[0].facts.inlinable:
            return None
        inputs = {name for each in self._added.values() for name in each.operands}
        own = {name for each in self._removed for name in each.operands}
        if not own.issuperset(inputs - self._added.keys()):  # it also makes other values anew
            return None
        reason = f"{olds[0].name} is written out as {counted(count, 'instruction')}"
        return Description(f"expand {_word(olds[0])}", reason)

    def _of_replacement(self, old: Instruction, new: Instruction, reason: str) -> Description:
        """Describes it as `old → new`. Operands that carry over are blank, so like steps agree."""
        touched = self._edit.after.instructions
        made = [touched.get(name) for name in new.operands if new.name in touched]
        written = [touched.get(new.name), *made, *self._added.values()]
        inputs = {name for each in written if each for name in each.operands}
        consumed = [None if name in inputs else self.old(name) for name in old.operands]
        left, right = _pattern(old, consumed), _pattern(new, made)
        if self._is_slot(old) and new.opcode in ("constant", "broadcast"):
            return Description(f"sink {new.opcode} into body", reason)
        edited = (*self._added.values(), *self._removed)
        is_plumbing = bool(edited) and all(each.opcode in _PLUMBING for each in edited)
        packs = new.opcode in _PLUMBING and any(e.opcode == "tuple" for e in self._added.values())
        if packs and all(each.opcode in _PLUMBING for each in self._removed):
            return Description("repack tuple", reason, is_plumbing)
        is_plumbing &= self._pair.equal_values(old.name, new.name)
        are_fusions = old.opcode == new.opcode == "fusion"
        if left == right or (are_fusions and len(old.operands) != len(new.operands)):
            return self._of_difference(old, new, reason)
        return Description(f"{left} → {right}", reason, is_plumbing)

    def _is_slot(self, old: Instruction) -> bool:
        home = self._home
        if old.opcode != "get-tuple-element" or not old.operands or old.operands[0] not in home:
            return False
        callers = (caller.opcode for _, caller in self._module.callers(home.name))
        return home[old.operands[0]].opcode == "parameter" and "while" in callers

    def _of_difference(self, old: Instruction, new: Instruction, reason: str) -> Description:
        """Says what differs between two instructions of one opcode, or else above them."""
        for _ in range(_DEEPEST_DIFFERENCE):
            if old.opcode != new.opcode:
                return Description(f"replace {_word(old)} by {_word(new)}", reason)
            if more := len(new.operands) - len(old.operands):
                verb = "add operand to" if more > 0 else "drop operand of"
                return Description(f"{verb} {new.opcode}", reason)
            is_entry = self._home is self._module.entry
            if found := describe_aspects(old, new, self._mesh, is_entry):
                return found
            pairs = (
                (self.old(was), self._home[now])
                for was, now in zip(old.operands, new.operands, strict=True)
            )
            differing = [(was, now) for was, now in pairs if was and was != now]
            if not differing:
                return self._of_callees(old, new, reason)
            old, new = differing[0]
        return Description(f"change operand of {new.opcode}", reason)

    def _of_duplicate(self, new: Instruction, reason: str) -> Description:
        verb = "clone" if new.name in self._added else "merge duplicate"
        return Description(f"{verb} {new.opcode}", reason, True)

    def _of_callees(self, old: Instruction, new: Instruction, reason: str) -> Description:
        elsewhere = [edit for edit in self._delta.edits if edit is not self._edit]
        if old.callees == new.callees and not (new.callees and elsewhere):
            return self._of_duplicate(new, reason)
        calls = f"{new.name} now calls {listed(new.callees)} in place of {listed(old.callees)}"
        added = sum(len(edit.added) for edit in elsewhere)
        if added and added <= self.moved:
            return Description("clone computation", calls, True)
        was, now = ({_word(e) for e in self._body(each, each is old)} for each in (old, new))
        if not added and old.callees != new.callees and was == now:
            return Description("merge duplicate computation", calls, True)
        inside = f"the computation of {new.name} {_changes(was - now, now - was) or 'is rewritten'}"
        return Description(f"change computation of {new.opcode}", inside)

    def _body(self, caller: Instruction, is_old: bool) -> list[Instruction]:
        """The instructions of its callees, before or after this step."""
        found: list[Instruction] = []
        for name in caller.callees:
            present = self._module.computations.get(name)
            if is_old and (edit := self._delta.edit_in(name)):
                found += edit.body_before(present).values()
            elif present:
                found += present.instructions.values()
        return found

    def _body_size(self, caller: Instruction, is_old: bool) -> int:
        return sum(each.opcode != "parameter" for each in self._body(caller, is_old))


def _is_adapter(instruction: Instruction) -> bool:
    """Whether it is a convert or copy that stands in for an old value, and is none of XLA's."""
    return instruction.opcode in ("convert", "copy") and any(
        instruction.name.startswith(f"{name}.old") for name in instruction.operands
    )


def _work(instructions: Iterable[Instruction]) -> Counter[tuple[str, str]]:
    """Counts the operations on arrays. Those on scalars only steer, and passes fold them."""
    return Counter(
        (each.opcode, each.shape.without_layout)
        for each in instructions
        if each.shape.rank
        and each.opcode not in (*_PLUMBING, "parameter", "constant", "broadcast", "copy")
    )


def _changes(lost: set[str], gained: set[str]) -> str:
    parts = (("loses", lost), ("gains", gained))
    return " and ".join(f"{verb} {listed(sorted(opcodes))}" for verb, opcodes in parts if opcodes)


def _word(instruction: Instruction) -> str:
    """Its opcode, or the target of a custom-call."""
    is_custom = instruction.opcode == "custom-call"
    return (is_custom and instruction.string("custom_call_target")) or instruction.opcode


def _pattern(instruction: Instruction, operands: Sequence[Instruction | None]) -> str:
    if not any(operands) or len(operands) > _MOST_OPERANDS:
        return _word(instruction)
    return f"{_word(instruction)}({', '.join(_word(each) if each else '_' for each in operands)})"
