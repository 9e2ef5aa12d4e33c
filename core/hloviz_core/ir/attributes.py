"""An instruction's attributes, kept as the text that follows each `key=`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar, overload

T = TypeVar("T")

CALLEE_KEYS = (
    "to_apply",
    "calls",
    "condition",
    "body",
    "select",
    "scatter",
    "true_computation",
    "false_computation",
    "branch_computations",
    "called_computations",
)
CONTROL_KEY = "control-predecessors"
REFERENCE_KEYS = frozenset((*CALLEE_KEYS, CONTROL_KEY))
"""Attributes whose value is `%name` or `{%name, ...}`."""

ANNOTATION_KEYS = frozenset(("metadata", "origin", "statistics"))
"""Attributes that tell where an instruction came from, and never affect what it does."""

_REFERENCE = re.compile(r"%([\w.\-]+)")
_SPACE_OUTSIDE_STRINGS = re.compile(r'("(?:[^"\\]|\\.)*")|(?<=[,{\[])\s+|\s+(?=[,}\]])')


class Attributes(Mapping[str, str]):
    """An immutable, ordered mapping. The reader shares one among instructions that agree."""

    __slots__ = ("_values", "callees", "control_predecessors")

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values
        self.callees: tuple[str, ...] = ()
        self.control_predecessors: tuple[str, ...] = ()
        if keys := REFERENCE_KEYS.intersection(values):
            if len(keys) == 1 and (text := values[next(iter(keys))])[:1] == "%":
                self.callees = (text[1:],)  # as nearly all are, and quicker so
                return
            callees = " ".join([values[key] for key in CALLEE_KEYS if key in values])
            self.callees = tuple(_REFERENCE.findall(callees))
            if CONTROL_KEY in values:
                self.control_predecessors = self.references(CONTROL_KEY)

    def __getitem__(self, key: str) -> str:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __contains__(self, key: object) -> bool:
        return key in self._values

    @overload
    def get(self, key: str, /) -> str | None: ...
    @overload
    def get(self, key: str, /, default: str | T) -> str | T: ...
    def get(self, key: str, /, default: object = None) -> object:
        return self._values.get(key, default)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attributes) and self._values == other._values

    def __hash__(self) -> int:
        return hash(frozenset(self._values.items()))

    def __str__(self) -> str:
        """Prints them as they follow the operands, with a comma before each."""
        return "".join([f", {key}={value}" for key, value in self._values.items()])

    def __repr__(self) -> str:
        return f"Attributes({dict(self._values)})"

    def as_dict(self) -> dict[str, str]:
        return dict(self._values)

    def references(self, key: str) -> tuple[str, ...]:
        """Lists the names in an attribute that is one of `REFERENCE_KEYS`."""
        return tuple(_REFERENCE.findall(self._values.get(key, "")))

    def updated(self, changes: Mapping[str, object]) -> Attributes:
        """Returns a copy with these values, spelled as HLO. None removes its key."""
        merged = {**self._values, **changes}
        return Attributes({key: spell(value) for key, value in merged.items() if value is not None})

    def with_control_predecessors(self, names: tuple[str, ...]) -> Attributes:
        listed = ", ".join(f"%{name}" for name in dict.fromkeys(names))
        return self.updated({CONTROL_KEY: f"{{{listed}}}" if names else None})

    def with_callees_renamed(self, rename: Callable[[str], str]) -> Attributes:
        return self.updated(
            {
                key: _REFERENCE.sub(lambda found: f"%{rename(found[1])}", self._values[key])
                for key in CALLEE_KEYS
                if key in self._values
            }
        )

    def essence(self) -> frozenset[tuple[str, str]]:
        """What decides behaviour, however it is spaced, with no annotation and no reference."""
        return frozenset(
            (key, _SPACE_OUTSIDE_STRINGS.sub(r"\1", value) if " " in value else value)
            for key, value in self._values.items()
            if key not in ANNOTATION_KEYS and key not in REFERENCE_KEYS
        )


def spell(value: object) -> str:
    """Writes a Python value as the text of an attribute. Typed attributes print themselves."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if type(value) in (tuple, list, range):
        assert isinstance(value, tuple | list | range)
        return f"{{{','.join(map(spell, value))}}}"
    return str(value)


NO_ATTRIBUTES = Attributes({})
