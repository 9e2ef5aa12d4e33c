"""Algebraic simplification: a file for each family of rules.

On one instruction, rules are tried family by family, and within a file from the top.

The pass ends because each rule removes an instruction, shrinks the array that one works on, or
moves one way only: from divide to multiply, from subtracting a constant to adding it, from a
constant on the left to the right, from concatenate and update to pad, and from pad to slice.
"""

from importlib import import_module

from hloviz_core.passes.tuple_simplifier import element_of_known_tuple
from hloviz_core.rewrite.rule import Pass, Rule

_ORDER = """reshape arithmetic logic compare select convert broadcast constants powers transpose
    slice dynamic_slice concatenate pad reduce dot copy"""
FAMILIES = [import_module(f"{__name__}.{name}") for name in _ORDER.split()]

_RULES = [each for family in FAMILIES for each in vars(family).values() if isinstance(each, Rule)]

ALGSIMP = Pass(
    "algsimp",
    "Simplifies instructions by algebraic identities",
    (*_RULES, element_of_known_tuple),
)
