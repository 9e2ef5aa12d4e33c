"""One instruction: a frozen value that names its operands."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from hloviz_core.ir.attributes import NO_ATTRIBUTES, Attributes
from hloviz_core.ir.opcodes import KNOWN_VALUES, OPCODES, Opcode, facts_of, split_async
from hloviz_core.ir.shape import Shape
from hloviz_core.ir.typed import TypedAttributes

EXTERNAL = "external"
"""The opcode that stands for an operand which a fragment uses and does not define."""

KNOWN_TRIP_COUNT = re.compile(
    r'known_?[tT]rip_?[cC]ount[\\"\s]*:\s*\{(?:[\\"\s]*n[\\"\s]*:[\\"\s]*(\d{1,19}))?'
)


class _Fields(NamedTuple):
    name: str
    opcode: str
    shape: Shape
    operands: tuple[str, ...] = ()
    attributes: Attributes = NO_ATTRIBUTES
    literal: str = ""  # what a constant or a parameter has between its parentheses


class Instruction(_Fields, TypedAttributes):
    """One instruction. It is a named tuple, for speed, so copy it with `_replace`."""

    __slots__ = ()

    @property
    def facts(self) -> Opcode:
        return facts_of(self.opcode)

    @property
    def unknown_attributes(self) -> tuple[str, ...]:
        """The attributes whose meaning hloviz does not know, on an opcode that it does know.

        Each is a key, or `key=value` where only the value is new. Nothing may run, rewrite or
        judge an instruction that has any, since it might change what the instruction does.
        """
        opcode, attributes = self.opcode, self.attributes
        if opcode in OPCODES:
            known = OPCODES[opcode].attributes
            if opcode not in KNOWN_VALUES and known.issuperset(attributes):
                return ()
        elif short := split_async(opcode):
            opcode = short.operation
            known = OPCODES[opcode].attributes | OPCODES["async-start"].attributes
        else:
            return ()
        unknown = []
        for key in attributes:
            if key not in known:
                unknown.append(key)
            elif (values := KNOWN_VALUES.get(opcode, {}).get(key)) and attributes[
                key
            ] not in values:
                unknown.append(f"{key}={attributes[key]}")
        return tuple(unknown)

    @property
    def why_unknown(self) -> str | None:
        """A reason to decline, which names the unknown attributes. None where there is none."""
        if not (unknown := self.unknown_attributes):
            return None
        noun = "attributes" if unknown[1:] else "attribute"
        return f"hloviz does not know the {noun} {', '.join(unknown)} of {self.opcode} {self.name}"

    @property
    def parameter_number(self) -> int:
        return int(self.literal)

    @property
    def known_trip_count(self) -> int | None:
        """The number of trips that a loop's backend_config states, if it does."""
        found = KNOWN_TRIP_COUNT.search(self.attributes.get("backend_config", ""))
        return int(found[1] or 0) if found else None

    @property
    def predecessors(self) -> tuple[str, ...]:
        """All that must come first: operands, then control predecessors."""
        return self.operands + self.attributes.control_predecessors

    def with_attributes(self, changes: Mapping[str, object]) -> Instruction:
        """Itself with these attributes, spelled as HLO. None removes one."""
        return self._replace(attributes=self.attributes.updated(changes))

    def rewired(self, new_names: Mapping[str, str]) -> Instruction:
        """Itself with the new names, as operands and as control predecessors."""
        attributes = self.attributes
        if not new_names.keys().isdisjoint(controls := attributes.control_predecessors):
            attributes = attributes.with_control_predecessors(
                tuple(new_names.get(name, name) for name in controls)
            )
        elif new_names.keys().isdisjoint(self.operands):
            return self
        operands = tuple(map(new_names.get, self.operands, self.operands))
        return Instruction(self.name, self.opcode, self.shape, operands, attributes, self.literal)

    def __str__(self) -> str:
        inside = self.literal or ", ".join([f"%{name}" for name in self.operands])
        return f"%{self.name} = {self.shape} {self.opcode}({inside}){self.attributes}"
