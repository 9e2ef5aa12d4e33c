"""The step that gives everything which is matched its new name and its new metadata."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from hloviz_core.history.split.editing import overwrite, spare_name
from hloviz_core.ir import Computation, Editor, Instruction, Module
from hloviz_core.match.pair import ComputationPair, Matching, same_but_for_operands
from hloviz_core.rewrite.rewrite import Rewrite

Names = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Renaming(Rewrite):
    """A step that changes nothing but names and metadata. The maps run from old to new."""

    computations: Names = field(default_factory=dict)
    instructions: Mapping[str, Names] = field(default_factory=dict)  # by the old computation


@dataclass(frozen=True)
class Renamed:
    computations: Names
    instructions: Mapping[str, Names]
    pairs: dict[str, ComputationPair]  # those of the matching, now that matched names are equal


def rename(editor: Editor, matching: Matching, target: Module) -> Renamed:
    module = editor.module
    computations = _new_names(matching.computations, module.computations, target.computations)
    instructions = {
        pair.before.name: names
        for pair in matching.pairs.values()
        if (names := _new_names(pair.origins, pair.before, pair.after))
    }
    callers = {home.name for name in computations for home, _ in module.callers(name)}
    rebuilt = [
        _renamed(module.computations[name], computations, instructions.get(name, {}))
        for name in sorted({*computations, *instructions, *callers})
    ]
    for name in computations:
        editor.remove_computation(name)
    for computation in rebuilt:
        overwrite(editor, computation, computation.header.rank)
    if computations:
        editor.set_module_header(module.header._replace(entry=target.header.entry))
    pairs = {
        name: _aligned(pair, module.computations[name], instructions.get(pair.before.name, {}))
        for name, pair in matching.pairs.items()
    }
    for pair in pairs.values():
        _update_metadata(editor, pair)
    return Renamed(computations, instructions, pairs)


def _new_names(origins: Names, before: Container[str], after: Container[str]) -> dict[str, str]:
    names = {old: new for new, old in origins.items() if old != new}
    for name in list(names.values()):
        if name in before and name not in names:
            names[name] = spare_name(name, before, after)
    return names


def _renamed(computation: Computation, computations: Names, names: Names) -> Computation:
    def renamed(instruction: Instruction) -> Instruction:
        if not computations.keys().isdisjoint(instruction.callees):
            attributes = instruction.attributes.with_callees_renamed(
                lambda callee: computations.get(callee, callee)
            )
            instruction = instruction._replace(attributes=attributes)
        return instruction.rewired(names)._replace(
            name=names.get(instruction.name, instruction.name)
        )

    root = computation.header.root
    return Computation(
        computations.get(computation.name, computation.name),
        {each.name: each for each in map(renamed, computation)},
        computation.header._replace(root=names.get(root, root)),
    )


def _aligned(pair: ComputationPair, before: Computation, names: Names) -> ComputationPair:
    if not names:
        return ComputationPair(before, pair.after, pair.origins, pair.old_values, pair.new_values)
    old_values = {names.get(name, name): value for name, value in pair.old_values.items()}
    origins = {name: name for name in pair.origins}
    return ComputationPair(before, pair.after, origins, old_values, pair.new_values)


def _update_metadata(editor: Editor, pair: ComputationPair) -> None:
    before, after = pair.before.instructions, pair.after.instructions
    for name in pair.origins:
        old, new = before[name], after[name]
        if old is not new and old.operands == new.operands and same_but_for_operands(old, new):
            editor.put(pair.after.name, new)
