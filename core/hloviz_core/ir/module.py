"""A module: named computations, one of them the entry."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hloviz_core.errors import HloError, did_you_mean
from hloviz_core.ir.attributes import NO_ATTRIBUTES, Attributes
from hloviz_core.ir.computation import Computation
from hloviz_core.ir.instruction import Instruction
from hloviz_core.ir.printer import print_computation
from hloviz_core.ir.source import Frame, StackFrames
from hloviz_core.ir.walk import dependencies_first


class ModuleHeader(NamedTuple):
    name: str
    entry: str
    attributes: Attributes = NO_ATTRIBUTES
    stack_frames: StackFrames = StackFrames()
    next_id: int = 0  # the suffix of the next new name; 0 until the first is made


class Module:
    """An HLO module. `str` gives its text. It changes only through an `Editor` or a `Delta`."""

    def __init__(
        self,
        header: ModuleHeader,
        computations: Iterable[Computation],
        warnings: Iterable[str] = (),
        is_fragment: bool = False,
    ) -> None:
        """Takes the computations over, and ranks them in the order given."""
        self.header = header
        self.computations: dict[str, Computation] = {}
        for rank, computation in enumerate(computations):
            if computation.header.rank != rank:
                computation.header = computation.header._replace(rank=rank)
            self.computations[computation.name] = computation
        self.warnings = tuple(warnings)  # what the reader had to assume
        self.is_fragment = is_fragment  # an excerpt, so that what it lacks is no fault
        self._callers: dict[str, set[tuple[str, str]]] | None = None

    def __str__(self) -> str:
        header = self.header
        parts = [f"HloModule {header.name}{header.attributes}"]
        if header.stack_frames.text:
            parts.append(f"{header.stack_frames.text}\n")
        for computation in self.ordered():
            entry = "ENTRY " if computation.name == header.entry else ""
            parts.append(entry + print_computation(computation))
        return "\n\n".join(parts) + "\n"

    def __repr__(self) -> str:
        return f"<Module {self.name}: {self.instruction_count} instructions>"

    @property
    def name(self) -> str:
        return self.header.name

    @property
    def entry(self) -> Computation:
        return self.computations[self.header.entry]

    @property
    def is_scheduled(self) -> bool:
        return self.header.attributes.get("is_scheduled") == "true"

    @property
    def num_partitions(self) -> int:
        return int(self.header.attributes.get("num_partitions", "1"))

    @property
    def replica_count(self) -> int:
        return int(self.header.attributes.get("replica_count", "1"))

    @property
    def instruction_count(self) -> int:
        """Counts the instructions, without a fragment's external operands."""
        homes = self.computations.values()
        externals = sum(len(each.externals) for each in homes) if self.is_fragment else 0
        return sum([len(each.instructions) for each in homes]) - externals

    def ordered(self) -> list[Computation]:
        """Lists the computations as printed: by rank, but each after those that it calls."""
        computations = self.computations
        callees = {
            name: [callee for i in each.instructions.values() for callee in i.attributes.callees]
            for name, each in computations.items()
        }
        ranked = sorted(computations, key=lambda name: (computations[name].header.rank, name))
        names = dependencies_first(ranked, lambda name: sorted(callees[name]))
        return [computations[name] for name in names]

    def walk(self) -> Iterator[tuple[Computation, Instruction]]:
        """Yields every instruction with its computation, in no particular order."""
        for computation in self.computations.values():
            for instruction in computation.instructions.values():
                yield computation, instruction

    def callers(self, callee: str) -> list[tuple[Computation, Instruction]]:
        if self._callers is None:
            self._callers = {}
            for computation, instruction in self.walk():
                for name in instruction.attributes.callees:
                    self._callers.setdefault(name, set()).add((computation.name, instruction.name))
        sites = sorted(self._callers.get(callee, ()))
        return [(self.computations[home], self.computations[home][name]) for home, name in sites]

    def take_callers(self, twin: Module) -> None:
        """Takes over the index of callers from an equal module, which is then of no more use."""
        self._callers, twin._callers = twin._callers, None

    def fused(self, instruction: Instruction) -> Computation | None:
        """The body of a fusion. None for another instruction, or where the text lacks it."""
        callees = instruction.callees if instruction.opcode == "fusion" else ()
        return self.computations.get(callees[0]) if callees else None

    def find(self, name: str) -> tuple[Computation, Instruction]:
        """Finds the instruction that a user names, as `add.1`, `%add.1` or `main/add.1`."""
        scope, _, name = name.replace("%", "").rpartition("/")
        homes = [c for c in self.computations.values() if name in c and scope in ("", c.name)]
        if not homes:
            known = (instruction.name for _, instruction in self.walk())
            where = scope or self.name
            raise HloError(f"{where} has no instruction {name}.{did_you_mean(name, known)}")
        if len(homes) > 1 and self.entry not in homes:
            choices = ", ".join(f"{home.name}/{name}" for home in homes[:5])
            raise HloError(f"{len(homes)} computations define {name}. Name one: {choices}")
        home = self.entry if self.entry in homes else homes[0]
        return home, home[name]

    def stack(self, instruction: Instruction) -> list[Frame]:
        """The Python stack that made it, innermost frame first."""
        return self.header.stack_frames.stack(instruction.metadata)

    def copy(self) -> Module:
        """Returns a copy that shares the instructions, and so is cheap."""
        twin = Module(self.header, (), self.warnings, self.is_fragment)
        twin.computations = {name: each.copy() for name, each in self.computations.items()}
        return twin

    def _store(
        self, computation: Computation, name: str, instruction: Instruction | None, rank: float
    ) -> None:
        if self._callers is not None:
            old = computation.instructions.get(name)
            for callee in old.attributes.callees if old else ():
                self._callers[callee].discard((computation.name, name))
            for callee in instruction.attributes.callees if instruction else ():
                self._callers.setdefault(callee, set()).add((computation.name, name))
        computation._store(name, instruction, rank)
