"""The opcodes, one file to a family. Importing a file registers its own."""

from hloviz_core.interpret.ops import asynchronous, bits, control, conversion, elementwise, movement
from hloviz_core.interpret.registry import OPERATIONS

__all__ = ["OPERATIONS", "asynchronous", "bits", "control", "conversion", "elementwise", "movement"]
