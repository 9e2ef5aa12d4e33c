"""The difference between two modules, whatever their names, order and metadata."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from hloviz_core.errors import HloError
from hloviz_core.history.diff.likeness import guess
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.ir.literal import is_elided, literal_values
from hloviz_core.match.modules import match
from hloviz_core.match.pair import ComputationPair, Matching

_LAYOUT = "entry_computation_layout"


class Line(NamedTuple):
    """An instruction that only one side has, or that the two have differently."""

    before: Instruction | None
    after: Instruction | None


class Section(NamedTuple):
    """The differences in one computation, which one side may lack."""

    before: Computation | None
    after: Computation | None
    lines: list[Line]


@dataclass(frozen=True)
class Difference:
    attributes: dict[str, tuple[str | None, str | None]]  # those of the module that differ
    sections: list[Section]  # the entry first
    elided: int  # constants that are printed as {...}, and so may differ unseen

    def __bool__(self) -> bool:
        return bool(self.attributes or self.sections)

    def counts(self) -> dict[str, int]:
        lines = [line for section in self.sections for line in section.lines]
        removed = sum(line.after is None for line in lines)
        added = sum(line.before is None for line in lines)
        return {"removed": removed, "added": added, "changed": len(lines) - removed - added}


def compare(a: Module, b: Module) -> Difference:
    matching = match(a, b, guess)
    pairs = sorted(matching.pairs.values(), key=lambda pair: pair.after is not b.entry)
    sections = [Section(p.before, p.after, list(_lines(p, matching))) for p in pairs]
    paired = set(matching.computations.values())
    sections += [
        Section(each, None, [Line(old, None) for old in each])
        for each in a.ordered()
        if each.name not in paired
    ]
    sections += [
        Section(None, each, [Line(None, new) for new in each])
        for each in b.ordered()
        if each.name not in matching.computations
    ]
    elided = sum(each.opcode == "constant" and is_elided(each.literal) for _, each in b.walk())
    return Difference(_attributes(a, b), [each for each in sections if each.lines], elided)


def _attributes(a: Module, b: Module) -> dict[str, tuple[str | None, str | None]]:
    old, new = (_stated(module) for module in (a, b))
    differing = sorted({key for key, _ in old.items() ^ new.items()})
    if _LAYOUT not in old or _LAYOUT not in new:  # it is optional, and the entry says the same
        differing = [key for key in differing if key != _LAYOUT]
    return {key: (old.get(key), new.get(key)) for key in differing}


def _stated(module: Module) -> dict[str, str]:
    return dict(module.header.attributes.essence())


def _lines(pair: ComputationPair, matching: Matching) -> Iterator[Line]:
    """Each changed instruction follows what was removed and added ahead of it."""
    kept = set(pair.origins.values())
    places = {old.name: place for place, old in enumerate(pair.before)}
    removed = [old for old in reversed(pair.before.ordered()) if old.name not in kept]
    added: list[Line] = []
    for new in pair.after:
        if new.name not in pair.origins:
            added.append(Line(None, new))
            continue
        old = pair.before[pair.origins[new.name]]
        is_root = old is pair.before.root, new is pair.after.root
        if is_root[0] != is_root[1] or not _same(old, new, pair.origins, matching.computations):
            while removed and places[removed[-1].name] < places[old.name]:
                yield Line(removed.pop(), None)
            yield from (*added, Line(old, new))
            added = []
    yield from (Line(old, None) for old in reversed(removed))
    yield from added


def _same_literal(old: Instruction, new: Instruction) -> bool:
    """However the numbers are spelt. As text, NaN equals itself and 0 is not −0."""
    if old.literal == new.literal or new.opcode != "constant":
        return old.literal == new.literal
    try:
        was, now = (str(literal_values(each.literal, each.shape)) for each in (old, new))
    except HloError:
        return False
    return was == now


def _same(
    old: Instruction, new: Instruction, origins: Mapping[str, str], callees: Mapping[str, str]
) -> bool:
    return (
        (old.opcode, old.shape, old.operands)
        == (new.opcode, new.shape, tuple(map(origins.get, new.operands)))
        and _same_literal(old, new)
        and set(old.control_predecessors) == set(map(origins.get, new.control_predecessors))
        and old.callees == tuple(callees.get(name, name) for name in new.callees)
        and (
            old.attributes is new.attributes or old.attributes.essence() == new.attributes.essence()
        )
    )
