"""The module that a pass runs on, and what is worked out once for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TypeVar, cast

from hloviz_core.analysis.effects import Effects
from hloviz_core.ir import Computation, Instruction, Module, Shape
from hloviz_core.ir.opcodes import facts_of

T = TypeVar("T")


class Context:
    """Lasts for one run of a pass."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.effects = Effects(module)
        self._memos: dict[tuple[object, str], object] = {}

    def memo(self, work_out: Callable[[Context, Computation], T], computation: Computation) -> T:
        """`work_out(self, computation)`, as it was when first asked for."""
        key = (work_out, computation.name)
        if key not in self._memos:
            self._memos[key] = work_out(self, computation)
        return cast(T, self._memos[key])

    @cached_property
    def has_control_edges(self) -> bool:
        return any(each.attributes.control_predecessors for _, each in self.module.walk())

    @cached_property
    def has_layouts(self) -> bool:
        """Whether layouts are assigned. Text does not say, so this goes by the signs.

        A layout that is not the default is no proof: XLA's builder gives a transpose the layout
        that would make it free, and that spreads to its users, long before any is assigned.
        """
        module = self.module
        if module.is_scheduled or any(each.opcode == "bitcast" for _, each in module.walk()):
            return True
        unusual = [site for site in module.walk() if not site[1].shape.has_default_layout]
        if any(_is_pinned(module, *site) for site in unusual):
            return True
        return not all(_is_from_builder(*site) for site in unusual) and not any(
            mixes_layouts(each.opcode, each.shape, [home[name].shape for name in each.operands])
            for home, each in module.walk()
        )


def mixes_layouts(opcode: str, shape: Shape, operands: Iterable[Shape]) -> bool:
    """Whether it is elementwise across layouts, which layout assignment allows only a copy."""
    if opcode == "copy" or not facts_of(opcode).elementwise:
        return False
    orders = {
        tuple(axis for axis in each.minor_to_major if each.dims[axis] != 1)
        for each in (shape, *operands)
        if each.dims == shape.dims
    }
    return len(orders) > 1


def _is_pinned(module: Module, home: Computation, instruction: Instruction) -> bool:
    """Whether somebody must have asked for its unusual layout."""
    is_input = instruction.opcode == "parameter" and home is module.entry
    return is_input or any(leaf.layout_details for leaf in instruction.shape.leaves())


def _is_from_builder(home: Computation, instruction: Instruction) -> bool:
    """Whether its unusual layout may be a transpose's, handed on."""
    opcode = instruction.opcode
    if opcode == "copy":
        return all(home[name].shape == instruction.shape for name in instruction.operands)
    return (
        opcode in ("transpose", "parameter")
        or bool(instruction.callees)
        or not all(home[name].shape.has_default_layout for name in instruction.operands)
    )
