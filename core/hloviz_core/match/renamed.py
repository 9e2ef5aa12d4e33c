"""Matches two modules that are the same line for line, apart from names."""

from collections.abc import Iterable, Mapping
from itertools import compress
from operator import attrgetter, is_not, ne

from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.match.pair import ComputationPair, Matching

Names = Mapping[str, str]  # from new to old

_name_of = attrgetter("name")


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
    callees = changed_names(matching.computations)
    keep_callees = before.computations.keys().isdisjoint(callees)
    has_new_name = before.computations.keys() != after.computations.keys()
    for old, new in zip(olds, news, strict=True):
        is_alike = old.ordered() == new.ordered() and old.header.root == new.header.root
        if is_alike and keep_callees and old.name == new.name:
            continue
        if (origins := _origins(old, new, callees, keep_callees)) is None:
            return None
        matching.pairs[new.name] = ComputationPair(old, new, origins)
        has_new_name |= old.instructions.keys() != new.instructions.keys()
    return matching if has_new_name else None


def changed_names(origins: Names) -> Names:
    """Leaves out the names that are their own origins."""
    return dict(compress(origins.items(), map(ne, origins, origins.values())))


def _origins(
    before: Computation, after: Computation, callees: Names, keep_callees: bool
) -> dict[str, str] | None:
    """`keep_callees` says that no name of a computation passes to another holder."""
    olds, news = before.ordered(), after.ordered()
    origins = dict(zip(map(_name_of, news), map(_name_of, olds), strict=True))
    pairs: Iterable[tuple[Instruction, Instruction]] = zip(olds, news, strict=True)
    if keep_callees and before.instructions.keys().isdisjoint(changed_names(origins)):
        pairs = compress(pairs, map(is_not, olds, news))  # a line that is kept means the same
    is_renamed = all(_is_renamed(old, new, origins, callees) for old, new in pairs)
    return origins if is_renamed and origins[after.header.root] == before.header.root else None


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
