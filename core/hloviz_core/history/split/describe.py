"""Words for an inferred step: a short description to group by, and a sentence with the names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from hloviz_core.history.split.aspects import Words, describe_aspects
from hloviz_core.history.split.log import StepDescription, StepLog
from hloviz_core.history.split.plan import Move, PlannedChange
from hloviz_core.ir import Delta, Edit, Instruction
from hloviz_core.ir.opcodes import async_stage
from hloviz_core.match.correspondence import Place
from hloviz_core.match.loops import NESTING
from hloviz_core.match.pair import ComputationPair, changed_attributes
from hloviz_core.words import counted, listed

_MOST_OPERANDS = 3  # that a pattern shows
_DEEPEST_DIFFERENCE = 8  # how far up a chain of like instructions to look for what changed
_LEAST_EXPANDED = 12  # instructions in place of one, which no pattern could show
_PLUMBING = ("tuple", "get-tuple-element")


def describe_order(delta: Delta) -> Words:
    """Describes a difference that is in no instruction."""
    old, new = delta.header_before, delta.header_after
    keys = changed_attributes(old.attributes, new.attributes)
    moved = counted(sum(len(edit.after.ranks) for edit in delta.edits), "instruction")
    if "is_scheduled" in keys and "is_scheduled" in new.attributes:
        return Words("schedule", f"only the order changes, and is now fixed: {moved} moved")
    if keys:
        return Words("change module attributes", f"the module's {listed(keys)} changed")
    if old.name != new.name:
        return Words("rename", f"only the module's name changes, to {new.name}", True)
    if not delta.edits:
        return Words("update metadata", "only the table of stack frames changes", True)
    if any(edit.after.ranks for edit in delta.edits):
        return Words("reorder", f"only the order changes: {moved} moved", not _is_scheduled(delta))
    return Words("reorder", "only the order of computations changes", True)


def _is_scheduled(delta: Delta) -> bool:
    return "is_scheduled" in delta.header_after.attributes


def end_change(log: StepLog, pair: ComputationPair, change: PlannedChange) -> None:
    """Makes a step of a change that has just been carried out."""
    name, delta = pair.after.name, log.editor.delta()
    if (edit := delta.edit_in(name)) is None:
        if delta.edits:  # only a callee is rewritten, under its own name
            reason = f"{delta.edits[-1].computation} is rewritten as a whole"
            log.end_step(StepDescription("rewrite computation", reason, name), delta=delta)
        return
    step = _StepWords(log, pair, delta, edit)
    moves = [move for move in change.moves if step.old(move.old) and move.new in pair.before]
    swaps = tuple([(move.old, move.new) for move in moves if move.old != move.new])
    defined = [*change.define, *change.adapt]
    is_definition = defined and (step.old(defined[0]) or not moves)
    subject = change.remove[0] if change.remove else defined[0] if is_definition else moves[0].old
    links = log.link(delta, Place(name, subject if step.old(subject) else ""), swaps)
    step.moved = len(links.moved)
    if change.remove:
        words = step.of_removal(subject)
    elif subject in change.adapt and step.old(subject):
        words = step.of_adapting(subject)
    else:
        words = step.of_definition(subject, moves) if is_definition else step.of_move(moves[0])
    subject = subject if step.old(subject) else ""
    log.end_step(StepDescription(*words[:2], name, subject, swaps, words[2]), links, delta)


class _StepWords:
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

    def of_removal(self, name: str) -> Words:
        others = len(self._removed) - 1
        also = f", and with it {counted(others, 'instruction')} that only it used" if others else ""
        opcode = self._edit.before.instructions[name].opcode
        return Words(f"remove dead {opcode}", f"{name} has no users and is removed{also}", True)

    def of_adapting(self, name: str) -> Words:
        old, new = self._edit.before.instructions.get(name), self._home[name]
        words = old and describe_aspects(old, new, self._mesh, is_entry=True)
        words = words or self.of_definition(name, ())
        adapters = [each for each in self._added.values() if _is_adapter(each)]
        if not adapters:
            return words
        note = f"until their own steps, its users read the stand-in {adapters[0].name}"
        return Words(words.rule, f"{words.reason}; {note}")

    def of_move(self, move: Move) -> Words:
        old, new = self.old(move.old), self._home[move.new]
        assert old is not None
        users = [f"in {counted(len(self._edit.changed), 'user')}"] if self._edit.changed else []
        where = " and ".join([*users, *["as the root"][: move.is_root]])
        reason = f"{new.name} replaces {old.name} {where}".rstrip()
        if new.name == old.name:
            reason = self._redefinition(old, new)
        if old.opcode == new.opcode and move.takes_all and old.operands == new.operands:
            is_copy = new.name in self._added
            return Words(f"{'clone' if is_copy else 'merge duplicate'} {old.opcode}", reason, True)
        if words := self._of_special(old, new, reason):
            return words
        if {each.opcode for each in self._added.values()} == {"copy"} and not self._removed:
            return Words("insert copy" if len(self._added) == 1 else "insert copies", reason)
        if old.opcode == "copy" and old.operands == (new.name,):
            return Words("remove copy", reason)
        return self._of_replacement(old, new, reason)

    def of_definition(self, name: str, moves: Sequence[Move]) -> Words:
        old, new = self.old(name), self._home[name]
        if old is None:
            is_dead = not (new.facts.side_effect or new.flag("custom_call_has_side_effect"))
            return Words(f"add unused {new.opcode}", f"{name} is new, and has no users", is_dead)
        is_read = old.opcode == new.opcode == "get-tuple-element" and old.operands and new.operands
        if is_read and old.operands != new.operands:
            was, now = self.old(old.operands[0]), self._home[new.operands[0]]
            if was and now.name in self._edit.after.instructions:
                reason = f"{now.name} replaces {was.name}"
                return self._of_special(was, now, reason) or self._of_replacement(was, now, reason)
        reason = self._redefinition(old, new)
        if words := self._of_special(old, new, reason):
            return words
        if old.opcode == new.opcode and old.operands == new.operands[::-1] != new.operands:
            return Words(f"swap operands of {new.opcode}", f"{name} takes its operands in reverse")
        if (old.opcode, old.operands) != (new.opcode, new.operands):
            return self._of_replacement(old, new, reason)
        words = self._of_difference(old, new, reason)
        if any(self._home[move.new].opcode == "copy" for move in moves):
            return Words(f"{words.rule}, insert copy", words.reason)
        return words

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

    def _of_special(self, old: Instruction, new: Instruction, reason: str) -> Words | None:
        """Describes the rewrites that have a name of their own."""
        dropped = [self.old(name) for name in {old.name, *old.operands}.difference(new.operands)]
        adapters = [each for each in dropped if each and _is_adapter(each)]
        if adapters and not self._added:
            change = "layout" if adapters[0].opcode == "copy" else "type"
            return Words(f"pass new {change} on to its users", reason)
        if not self._added and len(self._delta.edits) == 1:
            return None
        called = {name for each in self._edit.after.instructions.values() for name in each.callees}
        if old.opcode == "call" != new.opcode and old.callees and old.callees[0] not in called:
            callee = re.sub(r"(\.\d+|\.clone|_spmd)+$", "", old.callees[0])
            callee = "body of shard_map" if callee.endswith("manual_computation_body") else callee
            moved = f", and {counted(self.moved, 'instruction')} moved" if self.moved else ""
            return Words(f"inline {callee}", f"{old.name} gives way to its callee{moved}")
        return (
            self._of_control_flow()
            or self._of_asynchrony(reason)
            or self._of_fusion(old, new, reason)
            or self._of_combining()
            or self._of_expansion()
        )

    def _of_control_flow(self) -> Words | None:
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
                return Words(f"move {old.opcode} into a call", f"{call.name} now runs {old.name}")
        if not news and old.opcode == "conditional":
            return Words("inline branch", f"{old.name} gives way to the branch that it takes")
        body, now = _work(self._body(old, is_old=True)), _work(work)
        if not news and body and (now & body).total() * 2 >= body.total():
            return Words(f"unroll {old.name}", "its trips now stand one after another, in no loop")
        if not news:
            return Words(f"remove loop {old.name}", "its results are found without it")
        if news[0].shape.elements == (old.shape,):
            return Words("wrap result in a tuple", f"{news[0].name} returns a tuple of one element")
        now = _work(self._body(news[0], is_old=False))
        factor = min((now[kind] // count for kind, count in body.items()), default=0)
        if old.opcode == "while" and factor > 1:
            return Words(f"unroll {old.name}", f"one trip now does the work of {factor}")
        parts = [
            f"{verb} {listed(sorted({opcode for opcode, _ in kinds}))}"
            for verb, kinds in (("loses", body - now), ("gains", now - body))
            if kinds
        ]
        kind = "loop" if old.opcode == "while" else "conditional"
        reason = f"it {' and '.join(parts) or 'changes'}; no smaller steps were found for this"
        return Words(f"rewrite {kind} {old.name}", reason)

    def _of_asynchrony(self, reason: str) -> Words | None:
        started, ended = (
            [each for each in side if (stage := async_stage(each.opcode)) and stage[1] == "start"]
            for side in (self._added.values(), self._removed)
        )
        if bool(started) == bool(ended):
            return None
        operation = self._operation((started or ended)[0], is_old=not started)
        if ended:
            is_kept = any(each.opcode == operation for each in self._added.values())
            return Words(f"make {operation} synchronous", reason) if is_kept else None
        dones = [e for e in self._added.values() if e.operands == (started[0].name,)]
        if operation in ("copy", "slice") and dones and started[0].operands:
            source = self._home[started[0].operands[0]]
            if source.shape.memory_space != (space := dones[0].shape.memory_space):
                names = listed([*dict.fromkeys(each.operands[0] for each in started)])
                verb = "prefetch" if space else "evict"
                return Words(f"{verb} {names} into memory space {space}", reason)
        operations = dict.fromkeys(self._operation(each, is_old=False) for each in started)
        return Words(f"make {listed(list(operations))} asynchronous", reason)

    def _operation(self, start: Instruction, is_old: bool) -> str:
        if start.opcode != "async-start":
            return start.opcode.removesuffix("-start")
        inside = [e for e in self._body(start, is_old) if e.opcode != "parameter"]
        return inside[-1].opcode if inside else "call"

    def _of_fusion(self, old: Instruction, new: Instruction, reason: str) -> Words | None:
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
            taken = listed(list(dict.fromkeys(map(_word, self._added.values()))))
            return Words(f"take {taken} out of fusion", reason)
        if count <= had:
            return None
        inside = f"{new.name} now holds {counted(count, 'instruction')}"
        if self.old(new.name):
            return Words(f"fuse {count - had} more into {kind} fusion", inside)
        return Words(f"fuse {count} into {kind} fusion", reason)

    def _of_combining(self) -> Words | None:
        for new in self._added.values():
            olds = [each for each in self._removed if each.opcode == new.opcode]
            if new.facts.collective and olds and len(new.operands) > len(olds[0].operands):
                names = listed([each.name for each in olds])
                reason = f"{new.name} takes {len(new.operands)} operands, and replaces {names}"
                return Words(f"combine {new.opcode}s", reason)
        return None

    def _of_expansion(self) -> Words | None:
        olds = [each for each in self._removed if each.opcode not in (*_PLUMBING, "constant")]
        count = sum(len(edit.added) for edit in self._delta.edits) - self.moved
        if len(olds) != 1 or count < _LEAST_EXPANDED or olds[0].facts.inlinable:
            return None
        reason = f"{olds[0].name} is written out as {counted(count, 'instruction')}"
        return Words(f"expand {_word(olds[0])}", reason)

    def _of_replacement(self, old: Instruction, new: Instruction, reason: str) -> Words:
        """Operands that merely carry over are left blank, so that like steps read alike."""
        touched = self._edit.after.instructions
        made = [touched.get(name) for name in new.operands if new.name in touched]
        written = [touched.get(new.name), *made, *self._added.values()]
        inputs = {name for each in written if each for name in each.operands}
        consumed = [None if name in inputs else self.old(name) for name in old.operands]
        left, right = _pattern(old, consumed), _pattern(new, made)
        if self._is_slot(old) and new.opcode in ("constant", "broadcast"):
            return Words(f"sink {new.opcode} into body", reason)
        edited = (*self._added.values(), *self._removed)
        is_plumbing = bool(edited) and all(each.opcode in _PLUMBING for each in edited)
        packs = new.opcode in _PLUMBING and any(e.opcode == "tuple" for e in self._added.values())
        if packs and all(each.opcode in _PLUMBING for each in self._removed):
            return Words("repack tuple", reason, is_plumbing)
        is_plumbing &= self._pair.equal_values(old.name, new.name)
        is_regrouped = old.opcode == new.opcode == "fusion" and len(old.operands) != len(
            new.operands
        )
        if left == right or is_regrouped:
            return self._of_difference(old, new, reason)
        return Words(f"{left} → {right}", reason, is_plumbing)

    def _is_slot(self, old: Instruction) -> bool:
        home = self._home
        if old.opcode != "get-tuple-element" or not old.operands or old.operands[0] not in home:
            return False
        callers = (caller.opcode for _, caller in self._module.callers(home.name))
        return home[old.operands[0]].opcode == "parameter" and "while" in callers

    def _of_difference(self, old: Instruction, new: Instruction, reason: str) -> Words:
        """Says what differs between two instructions of one opcode, or else above them."""
        for _ in range(_DEEPEST_DIFFERENCE):
            if old.opcode != new.opcode:
                return Words(f"replace {_word(old)} by {_word(new)}", reason)
            if len(old.operands) != len(new.operands):
                verb = (
                    "add operand to" if len(new.operands) > len(old.operands) else "drop operand of"
                )
                return Words(f"{verb} {new.opcode}", reason)
            is_entry = self._home is self._module.entry
            if words := describe_aspects(old, new, self._mesh, is_entry):
                return words
            pairs = (
                (self.old(was), self._home[now])
                for was, now in zip(old.operands, new.operands, strict=True)
            )
            differing = [(was, now) for was, now in pairs if was and was != now]
            if not differing:
                return self._of_callees(old, new, reason)
            old, new = differing[0]
        return Words(f"change operand of {new.opcode}", reason)

    def _of_callees(self, old: Instruction, new: Instruction, reason: str) -> Words:
        elsewhere = [edit for edit in self._delta.edits if edit is not self._edit]
        if old.callees == new.callees and not (new.callees and elsewhere):
            verb = "clone" if new.name in self._added else "merge duplicate"
            return Words(f"{verb} {new.opcode}", reason, True)
        calls = f"{new.name} now calls {listed(new.callees)} in place of {listed(old.callees)}"
        added = sum(len(edit.added) for edit in elsewhere)
        if added and added <= self.moved:
            return Words("clone computation", calls, True)
        was, now = ({_word(e) for e in self._body(each, each is old)} for each in (old, new))
        if not added and old.callees != new.callees and was == now:
            return Words("merge duplicate computation", calls, True)
        parts = [
            f"{verb} {listed(sorted(opcodes))}"
            for verb, opcodes in (("loses", was - now), ("gains", now - was))
            if opcodes
        ]
        inside = f"the computation of {new.name} {' and '.join(parts) or 'is rewritten'}"
        return Words(f"change computation of {new.opcode}", inside)

    def _body(self, caller: Instruction, is_old: bool) -> list[Instruction]:
        """The instructions of its callees, before or after this step."""
        found: list[Instruction] = []
        for name in caller.callees:
            present = self._module.computations.get(name)
            body = present.instructions if present else {}
            if is_old and (edit := self._delta.edit_in(name)):
                kept = body.keys() - edit.after.instructions.keys()
                body = {**{name: body[name] for name in kept}, **edit.before.instructions}
            found += body.values()
        return found

    def _body_size(self, caller: Instruction, is_old: bool) -> int:
        return sum(each.opcode != "parameter" for each in self._body(caller, is_old))


def _is_adapter(instruction: Instruction) -> bool:
    """Whether it is a convert or copy that stands in for an old value, and is none of XLA's."""
    is_named = any(instruction.name.startswith(f"{name}.old") for name in instruction.operands)
    return is_named and instruction.opcode in ("convert", "copy")


def _work(instructions: Iterable[Instruction]) -> Counter[tuple[str, str]]:
    """Counts the operations on arrays. Those on scalars only steer, and passes fold them."""
    return Counter(
        (each.opcode, each.shape.without_layout)
        for each in instructions
        if each.shape.rank
        and each.opcode not in (*_PLUMBING, "parameter", "constant", "broadcast", "copy")
    )


def _word(instruction: Instruction) -> str:
    """Its opcode, or the target of a custom-call."""
    is_custom = instruction.opcode == "custom-call"
    return (is_custom and instruction.string("custom_call_target")) or instruction.opcode


def _pattern(instruction: Instruction, operands: Sequence[Instruction | None]) -> str:
    if not any(operands) or len(operands) > _MOST_OPERANDS:
        return _word(instruction)
    return f"{_word(instruction)}({', '.join(_word(each) if each else '_' for each in operands)})"
