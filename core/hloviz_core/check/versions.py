"""The module before a step, seen through the module after it, which stays untouched."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from hloviz_core.check.operations import acts_outside
from hloviz_core.interpret.budget import CannotRun
from hloviz_core.ir import Computation, Delta, Edit, Instruction, Module
from hloviz_core.ir.walk import reached


class Version(Mapping[str, Computation]):
    """A module's computations, with a delta undone.

    `find` and `root` cost the same in any size of module. Asking for a whole computation that the
    delta touches copies it.
    """

    def __init__(self, module: Module, undone: Delta | None = None) -> None:
        self.header = undone.header_before if undone else module.header
        self._module = module
        self._edits = {edit.computation: edit for edit in undone.edits} if undone else {}
        self._restored: dict[str, Computation] = {}
        self._summaries: dict[str, tuple[set[str], bool]] = {}

    def __contains__(self, name: object) -> bool:
        if isinstance(name, str) and (edit := self._edits.get(name)):
            return edit.before.header is not None
        return name in self._module.computations

    def __getitem__(self, name: str) -> Computation:
        if name not in self._edits:
            return self._module.computations[name]
        if name not in self._restored:
            self._restored[name] = self._restore(self._edits[name])
        return self._restored[name]

    def __iter__(self) -> Iterator[str]:
        names = dict.fromkeys((*self._module.computations, *self._edits))
        return (name for name in names if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @cached_property
    def module(self) -> Module:
        """Only for reading. Making it walks the computations."""
        twin = Module(self.header, ())
        twin.computations = dict(self)
        return twin

    def root(self, computation: str) -> str:
        edit = self._edits.get(computation)
        header = edit and edit.before.header
        return (header or self[computation].header).root

    def find(self, computation: str, name: str) -> Instruction | None:
        if edit := self._edits.get(computation):
            if name in edit.before.instructions:
                return edit.before.instructions[name]
            if name in edit.after.instructions:
                return None
        home = self._module.computations.get(computation)
        return None if home is None else home.instructions.get(name)

    def callers(self, callee: str) -> list[tuple[str, Instruction]]:
        """Each instruction that calls it, with the name of the computation that holds that."""
        edits = self._edits
        found = [
            (home.name, caller)
            for home, caller in self._module.callers(callee)
            if home.name not in edits or caller.name not in edits[home.name].after.instructions
        ]
        return found + self._undone_callers.get(callee, [])

    @cached_property
    def _undone_callers(self) -> dict[str, list[tuple[str, Instruction]]]:
        """By callee. One step may rename all of a module, and then each computation asks."""
        found = defaultdict(list)
        for home, edit in self._edits.items():
            for each in edit.before.instructions.values():
                for callee in dict.fromkeys(each.callees):
                    found[callee].append((home, each))
        return found

    def reaches_effect(self, instruction: Instruction) -> bool:
        """Whether it acts on the outside, itself or through what it calls."""
        return acts_outside(instruction) or any(
            self._contents(name)[1] for name in self.called_by(instruction)
        )

    def called_by(self, instruction: Instruction) -> set[str]:
        """Names the computations that it calls, however indirectly."""
        return reached(instruction.callees, lambda name: self._contents(name)[0])

    def _contents(self, computation: str) -> tuple[set[str], bool]:
        """What a computation calls, and whether one of its own instructions has an effect."""
        if computation not in self._summaries:
            body = self[computation].instructions.values() if computation in self else ()
            callees = {callee for each in body for callee in each.callees}
            self._summaries[computation] = callees, any(map(acts_outside, body))
        return self._summaries[computation]

    @property
    def entry(self) -> Computation:
        return self[self.header.entry]

    @property
    def parameters(self) -> list[Instruction]:
        """The entry's parameters. The entry is copied only where the delta touches one."""
        if (edit := self._edits.get(self.header.entry)) and edit.after.header:
            touched = *edit.before.instructions.values(), *edit.after.instructions.values()
            if all(each.opcode != "parameter" for each in touched):
                return self._module.computations[edit.computation].parameters
        return self.entry.parameters

    def instruction(self, computation: str, name: str) -> Instruction:
        if (found := self.find(computation, name)) is None:
            raise CannotRun(f"{computation} uses {name}, and does not define it")
        return found

    def _restore(self, edit: Edit) -> Computation:
        if edit.before.header is None:
            raise KeyError(edit.computation)
        scratch = Module(self.header, ())
        if (present := self._module.computations.get(edit.computation)) is not None:
            scratch.computations[edit.computation] = present.copy()
        Delta((edit,), self.header, self.header).reversed().apply(scratch)
        return scratch.computations[edit.computation]
