"""The step that gives everything which is matched its new name and its new metadata."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

from hloviz_core.ir import Computation, Editor, Instruction
from hloviz_core.match.correspondence import Correspondence, Place
from hloviz_core.match.pair import ComputationPair, Matching, same_but_for_operands
from hloviz_core.match.renamed import changed_names
from hloviz_core.rewrite.rewrite import Rewrite
from hloviz_core.split.editing import overwrite, spare_name, with_callees
from hloviz_core.split.log import Description, StepLog
from hloviz_core.words import counted

Names = Mapping[str, str]  # from old to new


@dataclass(frozen=True, slots=True)
class Renaming(Rewrite):
    """A step that changes nothing but names and metadata. A name may pass to another holder."""


def rename(
    log: StepLog, matching: Matching, new_computations: Container[str]
) -> dict[str, ComputationPair]:
    """Makes the step. Returns the pairs of the matching, now that matched names are equal."""
    module = log.module
    computations = _new_names(matching.computations, module.computations, new_computations)
    instructions = {
        pair.before.name: names
        for pair in matching.pairs.values()
        if (names := _new_names(pair.origins, pair.before, pair.after))
    }
    moved = _apply(log.editor, computations, instructions)
    pairs = {
        name: _aligned(pair, module.computations[name], instructions.get(pair.before.name, {}))
        for name, pair in matching.pairs.items()
    }
    for pair in pairs.values():
        _update_metadata(log.editor, pair)
    _end_step(log, computations, moved)
    return pairs


def rename_only(log: StepLog, computations: Names, instructions: Mapping[str, Names]) -> None:
    """Makes a step that gives these names. `instructions` are by their old computation."""
    origins = {new: old for old, new in computations.items()}
    computations = _new_names(origins, log.module.computations, origins)
    _end_step(log, computations, _apply(log.editor, computations, instructions))


def _apply(
    editor: Editor, computations: Names, instructions: Mapping[str, Names]
) -> dict[Place, Place]:
    module = editor.module
    callers = {home.name for name in computations for home, _ in module.callers(name)}
    moved, rebuilt = {}, []
    for home in sorted({*computations, *instructions, *callers}):
        old, names = module.computations[home], instructions.get(home, {})
        rebuilt.append(new := _renamed(old, computations, names))
        for name in names if new.name == home else old.instructions:
            moved[Place(new.name, names.get(name, name))] = Place(home, name)
    for name in computations:
        editor.remove_computation(name)
    for computation in rebuilt:
        overwrite(editor, computation, computation.header.rank)
    if entry := computations.get(module.header.entry):
        editor.set_module_header(module.header._replace(entry=entry))
    return moved


def _end_step(log: StepLog, computations: Names, moved: dict[Place, Place]) -> None:
    delta = log.editor.delta()
    if not delta.edits:
        return
    entry = delta.header_after.entry
    home = entry if delta.edit_in(entry) else delta.edits[-1].computation
    renamed = [(old.name, new.name) for new, old in moved.items() if new.name != old.name]
    parts = [
        f"{names[0][0]} becomes {names[0][1]}"
        + (f", with {counted(len(names) - 1, f'other {noun}')}" if names[1:] else "")
        for names, noun in ((list(computations.items()), "computation"), (renamed, "instruction"))
        if names
    ]
    changed = counted(sum(len(edit.changed) for edit in delta.edits), "instruction")
    rule, reason = "rename", f"only names change: {'; '.join(parts)}"
    if not parts:
        rule, reason = "update metadata", f"only the metadata of {changed} changes"
    description = Description(rule, reason, bookkeeping=True)
    log.end_step(description, Place(home, ""), Correspondence(moved), delta, kind=Renaming)


def _new_names(origins: Names, before: Container[str], after: Container[str]) -> dict[str, str]:
    names = {old: new for new, old in changed_names(origins).items()}
    for name in list(names.values()):
        if name in before and name not in names:
            names[name] = spare_name(name, before, after)
    return names


def _renamed(computation: Computation, computations: Names, names: Names) -> Computation:
    def renamed(instruction: Instruction) -> Instruction:
        if not computations.keys().isdisjoint(instruction.callees):
            instruction = with_callees(instruction, computations)
        instruction, name = instruction.rewired(names), names.get(instruction.name)
        return instruction._replace(name=name) if name else instruction

    root = computation.header.root
    return Computation(
        computations.get(computation.name, computation.name),
        {each.name: each for each in map(renamed, computation)},
        computation.header._replace(root=names.get(root, root)),
    )


def _aligned(pair: ComputationPair, before: Computation, names: Names) -> ComputationPair:
    if not names and before is pair.before:
        return pair
    if not names:
        return ComputationPair(before, pair.after, pair.origins, pair.old_values, pair.new_values)
    old_values = {names.get(name, name): value for name, value in pair.old_values.items()}
    origins = {name: name for name in pair.origins}
    return ComputationPair(before, pair.after, origins, old_values, pair.new_values)


def _update_metadata(editor: Editor, pair: ComputationPair) -> None:
    for new in pair.changed():
        if new.name in pair.origins:
            old = pair.before[new.name]
            if old.operands == new.operands and same_but_for_operands(old, new):
                editor.put(pair.after.name, new)
