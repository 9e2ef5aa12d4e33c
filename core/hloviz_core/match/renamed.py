"""Matches two modules that are the same line for line, apart from names."""

from collections.abc import Mapping

from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.match.pair import ComputationPair, Matching

Names = Mapping[str, str]  # from new to old


def match_renamed(before: Module, after: Module) -> Matching | None:
    """Pairs everything by its place, if that is all it takes, and there is a new name.

    Several passes of each compile only rename, and this is far quicker than numbering values.
    Where no name is new, two like instructions may have only changed places.
    """
    olds, news = (list(each.computations.values()) for each in (before, after))
    if list(map(len, olds)) != list(map(len, news)):
        return None
    matching = Matching(dict(zip(after.computations, before.computations, strict=True)))
    if matching.computations[after.header.entry] != before.header.entry:
        return None
    has_new_name = before.computations.keys() != after.computations.keys()
    for old, new in zip(olds, news, strict=True):
        if (origins := _origins(old, new, matching.computations)) is None:
            return None
        if old.name != new.name or old.ordered() != new.ordered():
            matching.pairs[new.name] = ComputationPair(old, new, origins)
            has_new_name |= old.instructions.keys() != new.instructions.keys()
    return matching if has_new_name else None


def _origins(before: Computation, after: Computation, callees: Names) -> dict[str, str] | None:
    origins: dict[str, str] = {}
    for old, new in zip(before, after, strict=True):
        if not _is_renamed(old, new, origins, callees):
            return None
        origins[new.name] = old.name
    return origins if origins[after.header.root] == before.header.root else None


def _is_renamed(old: Instruction, new: Instruction, origins: Names, callees: Names) -> bool:
    attributes = new.attributes
    if attributes.callees:
        attributes = attributes.with_callees_renamed(lambda name: callees.get(name, name))
    if controls := attributes.control_predecessors:
        attributes = attributes.with_control_predecessors(
            tuple(origins.get(x, x) for x in controls)
        )
    operands = tuple(map(origins.get, new.operands))
    return old[1:] == (new.opcode, new.shape, operands, attributes, new.literal)
