"""Compares two modules, or two compiles, by structure."""

from hloviz_core.history.diff.compiles import AlignedCompiles, PassPair, align
from hloviz_core.history.diff.modules import Difference, Line, compare, twins
from hloviz_core.history.diff.source import DiffSource

__all__ = [
    "AlignedCompiles",
    "DiffSource",
    "Difference",
    "Line",
    "PassPair",
    "align",
    "compare",
    "twins",
]
