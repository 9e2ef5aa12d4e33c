"""The module that a pass runs on, and what is worked out once for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TypeVar, TypeVarTuple, cast

from hloviz_core.analysis.effects import Effects
from hloviz_core.analysis.reshapes import transpose_is_bitcast
from hloviz_core.ir import Computation, Instruction, Module, Shape
from hloviz_core.ir.opcodes import facts_of
from hloviz_core.match.links import Linker
from hloviz_core.progress import Progress, no_progress, reporting

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Context:
    """The module and the analyses of it that last for one run of a pass."""

    def __init__(self, module: Module, progress: Progress = no_progress) -> None:
        self.module, self.progress = module, progress
        self.effects = Effects(module)
        self.linker = Linker()
        self.masked: list[str] = []  # for each instruction that a rule was not shown, why not
        self._memos: dict[object, object] = {}

    def memo(self, work_out: Callable[[Context, *Ts], T], *arguments: *Ts) -> T:
        """Returns `work_out(self, *arguments)`, which is computed only the first time."""
        if (key := (work_out, arguments)) not in self._memos:
            self._memos[key] = work_out(self, *arguments)
        return cast(T, self._memos[key])

    @cached_property
    def has_control_edges(self) -> bool:
        return any(each.attributes.control_predecessors for _, each in self._walk())

    @cached_property
    def has_unknown_attributes(self) -> bool:
        return any(each.unknown_attributes for _, each in self._walk())

    @cached_property
    def has_layouts(self) -> bool:
        """Whether layouts are assigned. Text does not say, so this goes by the signs.

        A layout that is not the default is no proof: XLA's builder gives a transpose the layout
        that would make it free, and that spreads to its users, long before any is assigned.
        """
        module = self.module
        if module.is_scheduled or not all(
            each.shape.has_default_layout for each in module.entry.parameters
        ):
            return True
        copies_across = False
        for home, each in self._walk():
            if each.opcode == "bitcast" or each.shape.layout_details:
                return True
            if each.opcode == "copy":
                copies_across |= any(home[name].shape != each.shape for name in each.operands)
        return copies_across and not any(
            mixes_layouts(each.opcode, each.shape, (home[name].shape for name in each.operands))
            for home, each in self._walk()
        )

    def _walk(self) -> Iterator[tuple[Computation, Instruction]]:
        return reporting(self.module.walk(), self.progress)


def mixes_layouts(opcode: str, shape: Shape, operands: Iterable[Shape]) -> bool:
    """Whether it is elementwise across layouts, which layout assignment allows only a copy."""
    if opcode == "copy" or not facts_of(opcode).elementwise:
        return False
    return any(
        each.dims == shape.dims
        and each.minor_to_major != shape.minor_to_major
        and not transpose_is_bitcast(each, shape, range(shape.rank))
        for each in operands
    )
