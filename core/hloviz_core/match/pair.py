"""Two versions of one computation, and which of their instructions correspond."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from hloviz_core.ir import Computation, Instruction, Shape
from hloviz_core.ir.attributes import ANNOTATION_KEYS
from hloviz_core.match.values import Numbers

_MEMORY_SPACE = re.compile(r"(?<![A-Z])S\(\d+\)")


@dataclass
class ComputationPair:
    before: Computation
    after: Computation
    origins: dict[str, str] = field(default_factory=dict)  # from a name after to its name before
    old_values: Numbers = field(default_factory=dict)  # both are empty where nothing is new
    new_values: Numbers = field(default_factory=dict)

    @staticmethod
    def by_name(before: Computation, after: Computation) -> ComputationPair:
        return ComputationPair(
            before, after, {name: name for name in after.instructions if name in before}
        )

    def equal_values(self, old: str, new: str) -> bool:
        return old in self.old_values and self.old_values[old] == self.new_values.get(new)


@dataclass
class Matching:
    computations: dict[str, str] = field(default_factory=dict)  # as `ComputationPair.origins`
    pairs: dict[str, ComputationPair] = field(
        default_factory=dict
    )  # by name after; none for the identical
    # Computations that are paired for their names only, and may compute something else.
    merely_alike: set[str] = field(default_factory=set)


def same_signature(before: Computation, after: Computation) -> bool:
    """Whatever the layouts."""
    old, new = ([*each.parameters, each.root] for each in (before, after))
    return len(old) == len(new) and all(
        was.shape.compatible(now.shape) for was, now in zip(old, new, strict=True)
    )


def without_memory_space(shape: Shape) -> str:
    """As text. Shapes that agree in this have the same bytes, wherever those are kept."""
    text = str(shape)
    return (
        _MEMORY_SPACE.sub("", text).replace(":}", "}").replace("[]{}", "[]")
        if "S(" in text
        else text
    )


def changed_attributes(old: Instruction, new: Instruction) -> list[str]:
    """Their keys, without metadata and the like."""
    was, now = old.attributes, new.attributes
    if was is now:
        return []
    keys = dict.fromkeys((*was, *now))
    return [key for key in keys if was.get(key) != now.get(key) and key not in ANNOTATION_KEYS]


def same_but_for_operands(old: Instruction, new: Instruction) -> bool:
    """And but for names and metadata."""
    return (
        old.opcode == new.opcode
        and old.literal == new.literal
        and len(old.operands) == len(new.operands)
        and (old.shape is new.shape or old.shape == new.shape)
        and not changed_attributes(old, new)
    )
