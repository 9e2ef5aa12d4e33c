"""The one definition of "the same instruction": a key, with what it ignores as its argument."""

from enum import Flag, auto
from functools import lru_cache
from itertools import chain

from hloviz_core.ir import Attributes, Instruction, Shape
from hloviz_core.ir.literal import format_literal, is_elided, written_values

_Pairs = frozenset[tuple[str, str]]

_LONGEST_RESPELLED = 2000
"""A longer literal comes from a printer, which spells each number one way."""


class Ignore(Flag):
    """What two instructions may differ in, and still have one key, besides names and metadata."""

    NOTHING = 0
    LAYOUT = auto()  # with tiles and memory space
    SHARDING = auto()
    FRONTEND_ATTRIBUTES = auto()
    BACKEND_CONFIG = auto()
    CHANNEL_ID = auto()  # its number; whether there is one decides what replica groups mean
    SPELLING = auto()  # of a constant: 1, 1.0 and 1e0, but not 0 and -0
    PLACEMENT = LAYOUT | SHARDING | FRONTEND_ATTRIBUTES


_ATTRIBUTES = {
    Ignore.SHARDING: "sharding",
    Ignore.FRONTEND_ATTRIBUTES: "frontend_attributes",
    Ignore.BACKEND_CONFIG: "backend_config",
    Ignore.CHANNEL_ID: "channel_id",
}
PLACEMENT_KEYS = frozenset(key for flag, key in _ATTRIBUTES.items() if flag in Ignore.PLACEMENT)


class InstructionKey:
    """Called with an instruction, gives a key that is equal for instructions that are the same.

    The key holds no name, so callers compare operands, callees and control predecessors in their
    own terms. An instance remembers the attributes that it has read, so keep one for a whole job.
    """

    def __init__(self, ignore: Ignore = Ignore.NOTHING) -> None:
        self._ignored = {key for flag, key in _ATTRIBUTES.items() if flag in ignore}
        self._has_layout = Ignore.LAYOUT not in ignore
        self._respells = Ignore.SPELLING in ignore
        # By identity, which is much faster to hash. An entry keeps its object alive.
        self._read: dict[int, tuple[_Pairs, Attributes]] = {}

    def __call__(self, instruction: Instruction) -> tuple[str, str, str, _Pairs]:
        """Its opcode, shape, literal and attributes, as they count for this key."""
        _, opcode, shape, _, attributes, literal = instruction
        read = self._read.get(id(attributes))
        if read is None:
            read = self._read[id(attributes)] = self._attributes(attributes), attributes
        if self._respells and opcode == "constant":
            literal = plain_literal(literal, shape)
        return opcode, str(shape) if self._has_layout else shape.without_layout, literal, read[0]

    def _attributes(self, attributes: Attributes) -> _Pairs:
        pairs = [pair for pair in attributes.essence() if pair[0] not in self._ignored]
        if "channel_id" in attributes:
            pairs.append(("channel_id", ""))
        return frozenset(pairs)


def plain_literal(literal: str, shape: Shape) -> str:
    """A constant's value in one spelling. It keeps 0 and -0 apart, and nan and -nan."""
    if len(literal) > _LONGEST_RESPELLED or is_elided(literal) or "nan(" in literal:
        return literal.replace(" ", "")
    return _respelled(literal, shape)


@lru_cache(maxsize=4096)
def _respelled(literal: str, shape: Shape) -> str:
    values = list(chain(*written_values(literal, shape)))
    return format_literal(values, [len(values)])
