"""Typed attributes of collectives: replica groups and source-target pairs."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod

from hloviz_core.errors import HloError
from hloviz_core.ir.device_order import IOTA, MESH, DeviceOrder, parse_device_order, parse_mesh
from hloviz_core.ir.dimensions import Ints, parse_int_lists

Pairs = tuple[tuple[int, int], ...]

_IOTA_GROUPS = re.compile(rf"\[\s*(\d{{1,20}})\s*,\s*(\d{{1,20}})\s*\]\s*<=\s*({IOTA})")
_MESH_GROUPS = re.compile(rf"({MESH})\s*(\{{.*\}})")


@dataclass(frozen=True)
class ReplicaGroups:
    """Groups in any of their three spellings. With none, all devices form one group."""

    count: int
    group_size: int | None  # None where there is no group, or their sizes differ
    _source: tuple[Ints, ...] | DeviceOrder
    axes: tuple[str, ...] = ()  # that a group spans, where the text names them

    @cached_property
    def groups(self) -> tuple[Ints, ...]:
        if not isinstance(self._source, DeviceOrder):
            return self._source
        devices, size = self._source.devices(), self.group_size or 0
        return tuple(devices[i * size : (i + 1) * size] for i in range(self.count))


@lru_cache(maxsize=256)
def parse_replica_groups(text: str) -> ReplicaGroups:
    if text.startswith("{"):
        groups = parse_int_lists(text)
        sizes = set(map(len, groups))
        return ReplicaGroups(len(groups), sizes.pop() if len(sizes) == 1 else None, groups)
    if iota := _IOTA_GROUPS.fullmatch(text):
        count, size = int(iota[1]), int(iota[2])
        return ReplicaGroups(count, size, parse_device_order(iota[3], count * size))
    if spelled := _MESH_GROUPS.fullmatch(text):
        mesh = parse_mesh(spelled[1])
        axes = mesh.axes_in(spelled[2])
        order = mesh.arranged(axes, others_first=True)
        size = prod(axis.size for axis in axes)
        return ReplicaGroups(order.count // size, size, order, tuple(map(mesh.name_of, axes)))
    raise HloError("expected {{0,1},{2,3}}, [2,2]<=[4] or mesh['x'=2,'y'=2] {'y'}")


@lru_cache(maxsize=256)
def parse_pairs(text: str) -> Pairs:
    lists = parse_int_lists(text)
    if any(len(pair) != 2 for pair in lists):
        raise HloError("each pair is {source,target}")
    return tuple((source, target) for source, target in lists)
