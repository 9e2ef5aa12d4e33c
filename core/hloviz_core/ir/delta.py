"""Reversible changes to a module, and the editor that records them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from hloviz_core.ir.computation import Computation, ComputationHeader
from hloviz_core.ir.instruction import Instruction
from hloviz_core.ir.module import Module, ModuleHeader
from hloviz_core.ir.renumbering import Renumbering
from hloviz_core.ir.wide import packed


class Side(NamedTuple):
    """What an edit touches in a computation, as it is before or after."""

    header: ComputationHeader | None  # None where the computation does not exist
    instructions: Mapping[str, Instruction]  # only those that the other side lacks or has otherwise
    ranks: Mapping[str, float]  # of those, and of any that only move


class Edit(NamedTuple):
    """The part of a delta in one computation."""

    computation: str
    before: Side
    after: Side

    @property
    def removed(self) -> list[str]:
        return [name for name in self.before.instructions if name not in self.after.instructions]

    @property
    def added(self) -> list[str]:
        return [name for name in self.after.instructions if name not in self.before.instructions]

    @property
    def changed(self) -> list[str]:
        return [name for name in self.after.instructions if name in self.before.instructions]

    def body_before(self, after: Computation | None) -> dict[str, Instruction]:
        """All the instructions that the computation had, given what the edit left of it."""
        body = dict(after.instructions if after else {})
        for name in self.added:
            del body[name]
        body.update(self.before.instructions)
        return body


@dataclass(frozen=True, slots=True)
class Delta:
    """A change to a module, which can be applied and reversed."""

    edits: tuple[Edit, ...]
    header_before: ModuleHeader
    header_after: ModuleHeader
    renumbering: Renumbering | None = None  # comes before the edits

    def edit_in(self, computation: str) -> Edit | None:
        return next((edit for edit in self.edits if edit.computation == computation), None)

    def reversed(self) -> Delta:
        edits = tuple(Edit(edit.computation, edit.after, edit.before) for edit in self.edits)
        undoing = self.renumbering and self.renumbering.reversed()
        return Delta(edits, self.header_after, self.header_before, undoing)

    def apply(self, module: Module) -> None:
        renumbering = self.renumbering
        if renumbering and not renumbering.is_undoing:
            renumbering.apply(module)
        self.apply_edits(module)
        if renumbering and renumbering.is_undoing:
            renumbering.apply(module)

    def apply_edits(self, module: Module) -> None:
        module.header = self.header_after
        for edit in self.edits:
            name, (header, instructions, ranks) = edit.computation, edit.after
            if edit.before.header is None and header is not None:
                module.computations[name] = Computation(name, {}, header)
            computation = module.computations[name]
            for gone in edit.removed:
                module._store(computation, gone, None, 0)
            for kept, rank in ranks.items():
                module._store(computation, kept, instructions.get(kept) or computation[kept], rank)
            if header is None:
                del module.computations[name]
            else:
                computation.header = header


class Editor:
    """Changes a module at once, and remembers enough to give the net change as a `Delta`."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._header = module.header
        self._headers: dict[str, ComputationHeader | None] = {}
        self._originals: dict[str, dict[str, tuple[Instruction | None, float]]] = {}

    def put(self, computation: str, instruction: Instruction, rank: float | None = None) -> None:
        """Adds an instruction, or overwrites its namesake, whose rank is then the default."""
        home = self._touch(computation, instruction.name)
        place = home.ranks[instruction.name] if rank is None else rank
        self.module._store(home, instruction.name, instruction, place)

    def remove(self, computation: str, name: str) -> None:
        self.module._store(self._touch(computation, name), name, None, 0)

    def set_root(self, computation: str, root: str) -> None:
        header = self.module.computations[computation].header
        self.set_computation_header(computation, header._replace(root=root))

    def set_computation_header(self, computation: str, header: ComputationHeader) -> None:
        """Makes the computation, empty, where it does not exist."""
        self._remember(computation)
        if computation not in self.module.computations:
            self.module.computations[computation] = Computation(computation, {}, header)
        self.module.computations[computation].header = header

    def add_computation(self, computation: Computation) -> None:
        self.set_computation_header(computation.name, computation.header)
        for name, instruction in computation.instructions.items():
            self.put(computation.name, instruction, computation.ranks[name])

    def remove_computation(self, computation: str) -> None:
        self._remember(computation)
        for name in list(self.module.computations[computation].instructions):
            self.remove(computation, name)
        del self.module.computations[computation]

    def set_module_header(self, header: ModuleHeader) -> None:
        self.module.header = header

    def fresh_name(self, stem: str) -> str:
        """A name that no instruction or computation of this module has had."""
        number = self.module.header.next_id or self._highest_suffix() + 1
        self.module.header = self.module.header._replace(next_id=number + 1)
        return f"{stem}.{number}"

    def delta(self) -> Delta:
        edits = (self._edit(name) for name in self._headers)
        real = tuple(edit for edit in edits if edit.before != edit.after)
        return Delta(real, self._header, self.module.header)

    def roll_back(self) -> None:
        self.delta().reversed().apply(self.module)

    def _remember(self, computation: str) -> None:
        if computation not in self._headers:
            present = self.module.computations.get(computation)
            self._headers[computation] = None if present is None else present.header
            self._originals[computation] = {}

    def _touch(self, computation: str, name: str) -> Computation:
        self._remember(computation)
        home = self.module.computations[computation]
        if name not in (originals := self._originals[computation]):
            originals[name] = home.instructions.get(name), home.ranks.get(name, 0)
        return home

    def _edit(self, computation: str) -> Edit:
        home = self.module.computations.get(computation)
        present, ranks = ({}, {}) if home is None else (home.instructions, home.ranks)
        olds, news, old_ranks, new_ranks = {}, {}, {}, {}
        for name, (old, rank) in self._originals[computation].items():
            new = present.get(name)
            if old == new:
                if new and rank != ranks[name]:  # it only moves
                    old_ranks[name], new_ranks[name] = rank, ranks[name]
                continue
            if old:
                olds[name], old_ranks[name] = old, rank
            if new:
                news[name], new_ranks[name] = new, ranks[name]
        before = Side(self._headers[computation], packed(olds), old_ranks)
        after = Side(None if home is None else home.header, packed(news), new_ranks)
        return Edit(computation, before, after)

    def _highest_suffix(self) -> int:
        computations = self.module.computations
        bodies = (each.instructions for each in computations.values())
        names = " ".join(chain(computations, *bodies, *self._originals.values()))
        return max(map(int, re.findall(r"\.([0-9]{1,18}) ", f"{names} ")), default=0)
