"""Where a run gets its inputs: from a trial, or from the user's arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from hloviz_core.analysis.devices import Devices
from hloviz_core.check.machines import seed_of
from hloviz_core.check.region import RegionNode, argument_place, input_name, pin_name
from hloviz_core.check.terms import Term
from hloviz_core.check.trials import KINDS, Trial
from hloviz_core.interpret.arrays import BLOCK, TOKEN, Array, Value, dtype_of, element_at, leaves
from hloviz_core.interpret.inputs import arguments_from, bind, is_global_of, numbered
from hloviz_core.interpret.shards import cut, leaf_shardings
from hloviz_core.interpret.signature import GlobalSignature
from hloviz_core.ir import Instruction, Shape


class Points(NamedTuple):
    """Some elements of an array."""

    lanes: Array  # the set of inputs that each belongs to
    devices: Array
    places: Array  # row-major

    def coordinates(self, dims: Sequence[int]) -> list[Array]:
        index, rest = [], self.places
        for size in dims[:0:-1]:  # several times quicker than np.unravel_index, or %
            above = rest // size
            index.append(rest - above * size)
            rest = above
        return [rest, *index[::-1]] if dims else []

    def at(self, index: Sequence[Array], dims: Sequence[int]) -> Points:
        """The points at other coordinates. One out of range reads some element, to be discarded."""
        places, stride = np.zeros(self.places.shape, np.int64), 1
        for coordinate, size in zip(index[::-1], dims[::-1], strict=True):
            if size > 1:
                offsets = np.clip(coordinate, 0, size - 1, dtype=np.int64)
                offsets *= stride
                places += offsets
                stride *= size
        return self._replace(places=places)

    def widened(self, rows: Array) -> Points:
        """Gives each point a row of places, in that point's lane and on its device."""
        length = rows.size // self.places.size
        lanes, devices = (each.astype(np.int32).repeat(length) for each in self[:2])
        return Points(lanes, devices, rows.reshape(-1))


@dataclass(frozen=True)
class TrialFeed(Trial):
    """Seeded values for a region's inputs."""

    lane: int = 0  # of whole arrays; points name their own

    def elements(self, node: RegionNode, points: Points) -> Array:
        owners = np.array(node.owners, np.int32).take(points.devices)
        return self.values(node.shape, node.seed, points.lanes, owners, points.places)

    def arrays(self, node: RegionNode, devices: Devices) -> Sequence[Value]:
        made = {owner: self.whole(node.shape, node.seed, owner) for owner in set(node.owners)}
        return [made[owner] for owner in node.owners]

    def whole(self, shape: Shape, seed: int, owner: int = 0) -> Array:
        if not shape.is_array:
            return TOKEN
        flat = np.empty(shape.size, dtype_of(shape.element_type))
        lane, device = np.array([self.lane]), np.array([owner])
        with np.errstate(all="ignore"):
            for start in range(0, shape.size, BLOCK):
                places = np.arange(start, min(start + BLOCK, shape.size))
                flat[start : start + BLOCK] = self.values(shape, seed, lane, device, places)
        return flat.reshape(shape.dims)


FILLER = TrialFeed(lane=KINDS.index("small"))
"""For an input that the user's arrays leave out, such as the result of a custom-call."""


@dataclass(frozen=True)
class Given:
    """The entry's arguments, and under `computation/name` any value to be set in mid-module."""

    arguments: Sequence[Value] | None
    pins: Mapping[str, Array]
    signature: GlobalSignature | None = None  # by which global arguments are cut
    lane: ClassVar[int] = 0  # there is only one set of inputs

    @staticmethod
    def of(
        arrays: Mapping[str, Array],
        parameters: Sequence[Instruction],
        signature: GlobalSignature | None = None,
    ) -> Given:
        pins = {name: array for name, array in arrays.items() if "/" in name}
        plain = {name: array for name, array in arrays.items() if "/" not in name}
        arguments = arguments_from(plain, parameters) if plain or not pins else None
        return Given(arguments, pins, signature)

    def check_fit(self, parameters: Sequence[Instruction], devices: Devices) -> None:
        if self.arguments is not None:
            bind(parameters, self.arguments, devices.total)

    def by_position(self) -> dict[str, Array]:
        """Names the arguments' arrays by their position, which outlasts a renaming."""
        arrays = leaves(tuple(self.arguments or ()))
        return numbered([array for array in arrays if array is not TOKEN]) | dict(self.pins)

    def is_pinned(self, term: Term) -> bool:
        return pin_name(term) in self.pins

    def holds(self, term: Term) -> bool:
        """Whether the arrays give this value, so that it need not be seeded."""
        return self._find(term) is not None

    def differs_by_device(self, node: RegionNode) -> bool:
        array = self._find(node.term)
        return array is not None and self._is_spread(node, array)

    def elements(self, node: RegionNode, points: Points) -> Array:
        return next(leaves(self.arrays(node, Devices())[0])).reshape(-1)[points.places]

    def arrays(self, node: RegionNode, devices: Devices) -> Sequence[Value]:
        if (array := self._find(node.term)) is None:
            return [FILLER.whole(node.shape, seed_of(input_name(node.term)))] * devices.total
        if self._is_spread(node, array) and (place := argument_place(node.term)):
            own = node.term.origin()[0].instruction
            leaf = list(own.shape.named_leaves(own.name)).index(node.name)
            global_parameters = self.signature.parameters if self.signature else ()
            for each in (own, *global_parameters[place[0] : place[0] + 1]):
                sharding = leaf_shardings(each.shape, each.sharding)[leaf]
                if is_global_of(array.shape, node.shape, sharding):
                    array = np.stack(cut(array, sharding, devices))
                    break
        return bind([Instruction(node.name, "parameter", node.shape)], [array], devices.total)[0]

    def _is_spread(self, node: RegionNode, array: Array) -> bool:
        """Whether it is a global array of which the input is a shard, or has a row a device."""
        return node.shape.is_static and np.shape(array) != node.shape.dims

    def _find(self, term: Term) -> Array | None:
        if (pinned := self.pins.get(pin_name(term))) is not None:
            return pinned
        if self.arguments is None or (place := argument_place(term)) is None:
            return None
        return next(leaves(element_at(tuple(self.arguments), place)))


Feed = TrialFeed | Given
"""Gives an input's `arrays`, one for each device, or only some of its `elements`."""
