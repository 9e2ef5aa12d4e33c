"""Words for an inferred step: a short description to group by, and a sentence with the names."""

from collections.abc import Sequence

from hloviz_core.history.split.log import StepDescription
from hloviz_core.history.split.plan import Change, Move
from hloviz_core.ir import Delta, Edit, Instruction, Module
from hloviz_core.ir.attributes import CALLEE_KEYS
from hloviz_core.match.pair import ComputationPair, changed_attributes
from hloviz_core.match.values import PLACEMENT_KEYS
from hloviz_core.words import counted

_MOST_OPERANDS = 3
_LONGEST_QUOTE = 120


def describe_order(delta: Delta) -> tuple[str, str]:
    """The rule and reason of a difference that is in no instruction."""
    old, new = delta.header_before, delta.header_after
    keys = [
        key
        for key in dict.fromkeys((*old.attributes, *new.attributes))
        if old.attributes.get(key) != new.attributes.get(key)
    ]
    moved = counted(sum(len(edit.after.ranks) for edit in delta.edits), "instruction")
    if "is_scheduled" in keys and "is_scheduled" in new.attributes:
        return "schedule", f"only the order changes, and is now fixed: {moved} moved"
    if keys:
        return "change module attributes", f"the module's {', '.join(keys)} changed"
    if old.name != new.name:
        return "rename", f"only the module's name changes, to {new.name}"
    if not delta.edits:
        return "update metadata", "only the table of stack frames changes"
    if any(edit.after.ranks for edit in delta.edits):
        return "reorder", f"only the order changes: {moved} moved"
    return "reorder", "only the order of computations changes"


def describe_change(
    module: Module, pair: ComputationPair, change: Change, delta: Delta
) -> StepDescription:
    """`module` is as the change leaves it."""
    name = pair.after.name
    edit = delta.edit_in(name)
    if edit is None:  # only a callee is rewritten, under its own name
        return StepDescription(
            "rewrite computation", f"{delta.edits[0].computation} is rewritten", name
        )
    words = _Words(module, pair, edit)
    moves = [move for move in change.moves if words.old(move.old) and move.new in pair.before]
    swaps = tuple((move.old, move.new) for move in moves if move.old != move.new)
    if change.remove:
        subject, (rule, reason) = change.remove[0], words.of_removal(change.remove[0])
    elif change.define and (words.old(change.define[0]) or not moves):
        subject, (rule, reason) = change.define[0], words.of_definition(change.define[0], moves)
    else:
        subject, (rule, reason) = moves[0].old, words.of_move(moves[0])
    return StepDescription(rule, reason, name, subject if words.old(subject) else "", swaps)


class _Words:
    def __init__(self, module: Module, pair: ComputationPair, edit: Edit) -> None:
        self._module, self._pair, self._edit = module, pair, edit
        self._home = module.computations[edit.computation]
        self._added = set(edit.added)

    def old(self, name: str) -> Instruction | None:
        """As it was before this step."""
        if name in self._added:
            return None
        return self._edit.before.instructions.get(name) or self._home.instructions.get(name)

    def of_removal(self, name: str) -> tuple[str, str]:
        others = len(self._edit.removed) - 1
        also = f", and with it {counted(others, 'instruction')} that only it used" if others else ""
        opcode = self._edit.before.instructions[name].opcode
        return f"remove dead {opcode}", f"{name} has no users and is removed{also}"

    def of_move(self, move: Move) -> tuple[str, str]:
        old, new = self.old(move.old), self._home[move.new]
        assert old is not None
        users = [counted(len(self._edit.changed), "user")] if self._edit.changed else []
        where = " and ".join([*(f"in {each}" for each in users), *["as the root"][: move.is_root]])
        reason = f"{new.name} replaces {old.name} {where}".rstrip()
        if fusion := self._new_fusion(new):
            return self._of_fusion(fusion), reason
        if old.opcode == "call" and new.opcode != "call":
            return "inline call", reason
        if new.opcode == "copy" and new.name in self._added and new.operands == (old.name,):
            return "insert copy", reason
        if old.opcode == new.opcode and move.takes_all and old.operands == new.operands:
            return f"merge duplicate {old.opcode}", reason
        return self._arrow(old, new), reason

    def of_definition(self, name: str, moves: Sequence[Move]) -> tuple[str, str]:
        old, new = self.old(name), self._home[name]
        if old is None:
            return f"add unused {new.opcode}", f"{name} is new, and has no users"
        if old.opcode == new.opcode == "get-tuple-element" and old.operands and new.operands:
            was, now = self.old(old.operands[0]), self._home[new.operands[0]]
            if was and now.name in self._edit.after.instructions:
                return self._arrow(was, now), f"{now.name} replaces {was.name}"
        if old.opcode == new.opcode and old.operands == new.operands[::-1] != new.operands:
            return f"swap operands of {new.opcode}", f"{name} takes its operands in reverse order"
        if (old.opcode, old.operands) != (new.opcode, new.operands):
            return self._arrow(old, new), f"{name} is now computed in another way"
        aspects = _aspects(old, new) or {"computation": "its computation"}
        is_placement = aspects.keys() <= set(PLACEMENT_KEYS)
        copied = any(self._home[move.new].opcode == "copy" for move in moves)
        rule = f"change {', '.join(aspects)}{'' if is_placement else f' of {new.opcode}'}"
        reason = f"{name} changes {' and '.join(aspects.values())}"
        return f"{rule}, insert copy" if copied else rule, reason

    def _new_fusion(self, new: Instruction) -> Instruction | None:
        if new.opcode == "get-tuple-element" and new.operands:
            new = self._home[new.operands[0]]
        return new if new.opcode == "fusion" and new.name in self._added else None

    def _of_fusion(self, fusion: Instruction) -> str:
        bodies = [self._module.computations.get(name, ()) for name in fusion.callees]
        count = sum(each.opcode != "parameter" for body in bodies for each in body)
        return f"fuse {count} into {fusion.string('kind').removeprefix('k').lower()} fusion"

    def _arrow(self, old: Instruction, new: Instruction) -> str:
        """Operands that merely carry over are left blank, so that like steps read alike."""
        touched = self._edit.after.instructions
        made = [touched.get(name) for name in new.operands if new.name in touched]
        written = [touched.get(new.name), *made, *map(touched.get, self._added)]
        inputs = {name for each in written if each for name in each.operands}
        consumed = [None if name in inputs else self.old(name) for name in old.operands]
        return f"{_pattern(old, consumed)} → {_pattern(new, made)}"


def _pattern(instruction: Instruction, operands: Sequence[Instruction | None]) -> str:
    if not any(operands) or len(operands) > _MOST_OPERANDS:
        return instruction.opcode
    return f"{instruction.opcode}({', '.join(each.opcode if each else '_' for each in operands)})"


def _aspects(old: Instruction, new: Instruction) -> dict[str, str]:
    """What differs, in a word and in full."""
    values: dict[str, tuple[object, object]] = {}
    if old.literal != new.literal:
        values["value"] = old.literal, new.literal
    if old.shape != new.shape:
        values["layout" if old.shape.compatible(new.shape) else "shape"] = old.shape, new.shape
    for key in changed_attributes(old, new):
        word = "computation" if key in CALLEE_KEYS else key
        values[word] = old.attributes.get(key, "none"), new.attributes.get(key, "none")
    return {
        word: f"its {word}"
        if len(f"{was}{now}") > _LONGEST_QUOTE
        else f"its {word} from {was} to {now}"
        for word, (was, now) in values.items()
    }
