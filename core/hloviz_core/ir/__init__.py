"""Shapes, instructions, computations and modules, and the deltas that change them."""

from hloviz_core.ir.attributes import NO_ATTRIBUTES, Attributes
from hloviz_core.ir.computation import Computation
from hloviz_core.ir.delta import Delta, Edit, Editor
from hloviz_core.ir.instruction import EXTERNAL, Instruction
from hloviz_core.ir.module import Module
from hloviz_core.ir.shape import Shape

__all__ = [
    "EXTERNAL",
    "NO_ATTRIBUTES",
    "Attributes",
    "Computation",
    "Delta",
    "Edit",
    "Editor",
    "Instruction",
    "Module",
    "Shape",
]
