"""Where a run gets its inputs: from a trial, or from the user's arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol
from zlib import crc32

import numpy as np

from hloviz_core.analysis.devices import Devices
from hloviz_core.check.region import Node, Region
from hloviz_core.check.terms import Term
from hloviz_core.check.trials import Landmarks, Trial
from hloviz_core.interpret.arrays import TOKEN, Array, Value, cast, dtype_of, element_at, leaves
from hloviz_core.interpret.inputs import arguments_from, bind, named_leaves, numbered
from hloviz_core.ir import Instruction, Shape

_FILLER = Trial("small", 0, Landmarks())
_CHUNK = 1 << 16  # making elements takes many times their own memory


class Feed(Protocol):
    def arrays(self, node: Node, devices: Devices) -> Sequence[Value]:
        """An input's value on each device."""

    def elements(self, node: Node, lanes: Array, places: Array) -> Array:
        """Some of its elements on the first device, by their row-major places."""


@dataclass(frozen=True)
class TrialFeed:
    region: Region
    trial: Trial
    lane: int = 0

    @cached_property
    def _slots(self) -> dict[Node, int]:
        return {node: slot for slot, node in enumerate(self.region.inputs)}

    def elements(self, node: Node, lanes: Array, places: Array) -> Array:
        return self.trial.values(node.shape.element_type, self._slots[node], lanes, places)

    def arrays(self, node: Node, devices: Devices) -> Sequence[Value]:
        owners = _owners(node.term, devices)
        made = {
            owner: _whole(self.trial, node.shape, self._slots[node], self.lane, owner)
            for owner in set(owners)
        }
        return [made[owner] for owner in owners]


@dataclass(frozen=True)
class Given:
    """The entry's arguments, and under `computation/name` any value to be set in mid-module.

    What neither gives, such as the result of a custom-call, is seeded by its name.
    """

    arguments: Sequence[Value] | None
    pins: Mapping[str, Array]

    @staticmethod
    def of(arrays: Mapping[str, Array], parameters: Sequence[Instruction]) -> Given:
        pins = {name: array for name, array in arrays.items() if "/" in name}
        plain = {name: array for name, array in arrays.items() if "/" not in name}
        return Given(arguments_from(plain, parameters) if plain or not pins else None, pins)

    def check_fit(self, parameters: Sequence[Instruction], devices: Devices) -> None:
        if self.arguments is not None:
            bind(parameters, self.arguments, devices.total)

    def by_position(self) -> dict[str, Array]:
        """Under names that outlast a renaming."""
        arrays = leaves(tuple(self.arguments or ()))
        return numbered([array for array in arrays if array is not TOKEN]) | dict(self.pins)

    def is_pinned(self, term: Term) -> bool:
        return pin_name(term) in self.pins

    def elements(self, node: Node, lanes: Array, places: Array) -> Array:
        return next(leaves(self.arrays(node, Devices())[0])).reshape(-1)[places]

    def differs_by_device(self, node: Node) -> bool:
        array = self._find(node.term)
        return array is not None and array.ndim > node.shape.rank

    def arrays(self, node: Node, devices: Devices) -> Sequence[Value]:
        if (array := self._find(node.term)) is None:
            return [filler(seed_name(node.term), node.shape)] * devices.total
        stand_in = Instruction(node.name, "parameter", node.shape)
        return bind([stand_in], [array], devices.total)[0]

    def _find(self, term: Term) -> Array | None:
        if (pinned := self.pins.get(pin_name(term))) is not None:
            return pinned
        if self.arguments is None or (place := argument_place(term)) is None:
            return None
        return next(leaves(element_at(tuple(self.arguments), place)))


def pin_name(term: Term) -> str:
    return f"{term.frame.computation}/{term.name.replace('}{', ',')}"


def argument_place(term: Term) -> tuple[int, ...] | None:
    """For a part of the entry's arguments, the parameter's number and the index within it."""
    whole, path = term.origin()
    if whole.opcode != "parameter" or whole.frame.computation != whole.frame.version.header.entry:
        return None
    return whole.instruction.parameter_number, *path


def seed_name(term: Term) -> str:
    place = argument_place(term)
    return pin_name(term) if place is None else place_name(place[0], place[1:])


def place_name(number: int, path: tuple[int, ...]) -> str:
    return next(named_leaves(str(number), Shape("token"), path))[0]


def filler(name: str, shape: Shape) -> Array:
    return _whole(_FILLER, shape, crc32(name.encode()) >> 12, 0, 0)


def _whole(trial: Trial, shape: Shape, slot: int, lane: int, device: int) -> Array:
    if not shape.is_array:
        return TOKEN
    if trial.scalar is not None and not shape.rank:
        with np.errstate(all="ignore"):
            return cast(np.array(trial.scalar), dtype_of(shape.element_type))
    flat = np.empty(shape.size, dtype_of(shape.element_type))
    for start in range(0, shape.size, _CHUNK):
        places = np.arange(start, min(start + _CHUNK, shape.size))
        flat[places] = trial.values(
            shape.element_type, slot, np.array([lane]), places + device * shape.size
        )
    return flat.reshape(shape.dims)


def _owners(term: Term, devices: Devices) -> list[int]:
    """For each device, the first that is declared to hold the same value of this input."""
    owners = list(range(devices.total))
    if devices.total == 1 or (place := argument_place(term)) is None:
        return owners
    parameter, width = term.origin()[0].instruction, devices.partitions
    names = [name for name, _ in named_leaves(str(place[0]), parameter.shape)]
    leaf = names.index(place_name(place[0], place[1:]))
    flags = parameter.attributes.get("parameter_replication", "").strip("{}").split(",")
    if leaf < len(flags) and flags[leaf].strip() == "true":
        owners = [device % width for device in owners]
    if (sharding := parameter.sharding) is None:
        return owners
    sharding = sharding.elements[leaf] if leaf < len(sharding.elements) else sharding
    groups = [range(width)] if sharding.kind == "replicated" else []
    shared = sharding.devices_by_tile().values() if sharding.subgroups == ("replicated",) else ()
    first = {partition: group[0] for group in (*groups, *shared) for partition in group}
    return [owner - owner % width + first.get(owner % width, owner % width) for owner in owners]
