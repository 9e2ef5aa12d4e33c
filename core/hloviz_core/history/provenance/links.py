"""Which instruction before a step each instruction after it stems from.

The two sides are walked down together from what the step replaced. Fusions and calls are walked
through, so that a clone meets its original wherever either stands.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from hloviz_core.check.versions import Version
from hloviz_core.history.split.renaming import Renaming
from hloviz_core.ir import Instruction, Module
from hloviz_core.match.values import INLINED
from hloviz_core.rewrite.rewrite import Rewrite

_MAX_HOPS = 1000  # through calls and tuples, which a cycle would make endless


class Place(NamedTuple):
    computation: str
    name: str


@dataclass
class Links:
    """Keys are places after the step and values places before it, but in `merges`."""

    clones: dict[Place, Place] = field(default_factory=dict)  # the same instruction, elsewhere
    rewrites: dict[Place, Place] = field(default_factory=dict)  # made to replace it, or a part
    merges: dict[Place, Place] = field(default_factory=dict)  # another took over its users


def find_links(module_after: Module, rewrite: Rewrite) -> Links:
    if isinstance(rewrite, Renaming):
        return Links(clones=dict(_renamed(module_after, rewrite)))
    return _Walk(module_after, rewrite).links()


def _renamed(module: Module, renaming: Renaming) -> Iterator[tuple[Place, Place]]:
    for old_home in {*renaming.computations, *renaming.instructions}:
        home = renaming.computations.get(old_home, old_home)
        origins = {new: old for old, new in renaming.instructions.get(old_home, {}).items()}
        for name in origins if home == old_home else module.computations[home].instructions:
            yield Place(home, name), Place(old_home, origins.get(name, name))


def _root(side: Version, computation: str) -> Place:
    """A place that holds nothing, if there is no such computation."""
    return Place(computation, side.root(computation) if computation in side else "")


class _Site(NamedTuple):
    place: Place
    caller: _Site | None = None  # the fusion or call that the walk entered by
    indices: tuple[int, ...] = ()  # of the tuple element that is meant, innermost last

    def beside(self, name: str) -> _Site:
        return _Site(Place(self.place.computation, name), self.caller)


def _look_through(side: Version, site: _Site, instruction: Instruction) -> _Site | None:
    """The next place that holds the same value, if this one only hands it on."""
    opcode, operands, indices = instruction.opcode, instruction.operands, site.indices
    if opcode in INLINED and instruction.callees:
        return _Site(_root(side, instruction.callees[0]), site, indices)
    if opcode == "parameter" and site.caller and (caller := side.find(*site.caller.place)):
        for name in caller.operands[instruction.parameter_number :][:1]:
            return site.caller.beside(name)._replace(indices=indices)
    if opcode == "get-tuple-element" and operands:
        return site.beside(operands[0])._replace(indices=(*indices, instruction.tuple_index))
    if opcode == "tuple" and indices and 0 <= indices[-1] < len(operands):
        return site.beside(operands[indices[-1]])._replace(indices=indices[:-1])
    return None


def alike(old: Instruction, new: Instruction) -> bool:
    return (
        (old.opcode, old.literal, len(old.operands)) == (new.opcode, new.literal, len(new.operands))
        and old.shape.compatible(new.shape)
        and (
            old.attributes is new.attributes or old.attributes.essence() == new.attributes.essence()
        )
    )


class _Walk:
    def __init__(self, module: Module, rewrite: Rewrite) -> None:
        self._module, self._rewrite = module, rewrite
        self._before, self._after = Version(module, rewrite.delta), Version(module)
        edits = rewrite.delta.edits
        self._added = {
            Place(e.computation, name): e.after.instructions[name]
            for e in edits
            for name in e.added
        }
        self._inputs = {
            Place(place.computation, name)
            for place, new in self._added.items()
            for name in new.operands
        }
        self._links = Links()
        self._waiting: deque[tuple[_Site, _Site]] = deque()
        self._seen: set[Place] = set()
        self._old_callees: dict[str, None] = {}

    def links(self) -> Links:
        home, links = self._rewrite.computation, self._links
        replaced = [(Place(home, old), Place(home, new)) for old, new in self._rewrite.replacements]
        links.merges = {old: new for old, new in replaced if new not in self._added}
        if not self._added:
            return links
        self._waiting.extend((_Site(old), _Site(new)) for old, new in replaced)
        for edit in self._rewrite.delta.edits:
            for name in edit.changed:
                site = _Site(Place(edit.computation, name))
                self._waiting.append((site, site))
        while self._waiting:
            self._compare(*self._waiting.popleft())
        self._link_by(
            lambda each: (each.opcode, each.shape, each.literal, each.attributes.get("metadata"))
        )
        self._link_by(lambda each: (name := each.metadata.get("op_name")) and (each.opcode, name))
        self._link_the_rest(replaced)
        for old, new in replaced:  # such as a call, whose result is a clone of its callee's root
            if links.clones.get(new, old) != old and old not in self._inputs:
                links.merges[old] = new
        return links

    def _compare(self, old: _Site, new: _Site) -> None:
        for _ in range(_MAX_HOPS):
            was, now = self._before.find(*old.place), self._after.find(*new.place)
            if was is None or now is None or new.place in self._seen:
                return
            if was is now and old.place == new.place and not new.caller:
                return
            is_new = new.place in self._added
            if not (is_new or new.caller or old.place == new.place):
                return
            if is_new and old.place in self._inputs and old.place.name in now.operands:
                return  # it wraps the old value, as an inserted copy does
            inner_old = _look_through(self._before, old, was)
            inner_new = _look_through(self._after, new, now)
            are_twins = old.indices == new.indices and (alike(was, now) or old.place == new.place)
            if (
                is_new
                and are_twins
                and (was.opcode != "parameter" or bool(inner_old) == bool(inner_new))
            ):
                self._links.clones.setdefault(new.place, old.place)
            if inner_old is None and inner_new is None:
                self._old_callees |= {name: None for name in was.callees if name not in now.callees}
                if are_twins:
                    self._descend(old, was, new, now)
                return
            old, new = inner_old or old, inner_new or new

    def _descend(self, old: _Site, was: Instruction, new: _Site, now: Instruction) -> None:
        self._seen.add(new.place)
        for old_name, new_name in zip(was.operands, now.operands, strict=False):
            self._waiting.append((old.beside(old_name), new.beside(new_name)))
        for old_name, new_name in zip(was.callees, now.callees, strict=False):
            roots = _Site(_root(self._before, old_name)), _Site(_root(self._after, new_name))
            self._waiting.append(roots)

    def _link_by(self, key: Callable[[Instruction], Hashable]) -> None:
        """Where the walk could not follow, as into a loop whose tuple changed."""
        clones = self._links.clones
        if unlinked := [place for place in self._added if place not in clones]:
            taken = set(clones.values())
            originals: dict[Hashable, deque[Place]] = defaultdict(deque)
            for place, old in self._possible_originals():
                if place not in taken:
                    originals[key(old)].append(place)
            for place in unlinked:
                if (wanted := key(self._added[place])) and (equals := originals.get(wanted)):
                    clones[place] = equals.popleft()

    def _possible_originals(self) -> Iterator[tuple[Place, Instruction]]:
        delta = self._rewrite.delta
        for edit in delta.edits:
            for name in edit.removed:
                yield Place(edit.computation, name), edit.before.instructions[name]
        # XLA often leaves a loop's old body behind, for a later pass to remove.
        for callee in self._old_callees:
            if callee in self._module.computations and not delta.edit_in(callee):
                for old in self._module.computations[callee]:
                    yield Place(callee, old.name), old

    def _link_the_rest(self, replaced: list[tuple[Place, Place]]) -> None:
        """What is new stems from what it replaces, unless that stays as its input."""
        subject = Place(self._rewrite.computation, self._rewrite.subject)
        takeovers = {new: old for old, new in replaced}
        for place, new in self._added.items():
            old = takeovers.get(place, subject)
            is_replaced = self._before.find(*old) is not None and old not in self._inputs
            is_plumbing = new.opcode in ("parameter", "copy") and place not in takeovers
            if is_replaced and not is_plumbing and place not in self._links.clones:
                self._links.rewrites[place] = old
