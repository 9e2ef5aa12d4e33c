"""Lists of devices and meshes, which are expanded only on request."""

from __future__ import annotations

import re
from dataclasses import dataclass
from math import prod

from hloviz_core.errors import HloError, Tolerated
from hloviz_core.ir.dimensions import Ints, integers_in
from hloviz_core.limits import MAX_DEVICES

NUMBERS = r"\s*\d{1,20}\s*(?:,\s*\d{1,20}\s*)*+"
IOTA = rf"\[{NUMBERS}\](?:\s*T\({NUMBERS}\))?"
_AXIS_NAME = r"""(?:'[^']*'|"[^"]*")"""
MESH = rf"mesh\[[^\]]*\](?:\s*,\s*device_ids=\s*\((?:{IOTA}|{NUMBERS})\))?"


@dataclass(frozen=True)
class DeviceOrder:
    """Devices (0, 1, 2, ... unless `base` gives others), reshaped, transposed and flattened."""

    dims: Ints
    permutation: Ints
    base: DeviceOrder | Ints | None = None

    @property
    def count(self) -> int:
        return prod(self.dims)

    def devices(self) -> Ints:
        if self.count > MAX_DEVICES:
            raise HloError(f"{self.count:,} devices are too many to list (limit {MAX_DEVICES:,})")
        places = [0]
        for axis in self.permutation:
            stride = prod(self.dims[axis + 1 :])
            places = [place + i * stride for place in places for i in range(self.dims[axis])]
        if self.base is None:
            return tuple(places)
        base = self.base.devices() if isinstance(self.base, DeviceOrder) else self.base
        return tuple(base[place] for place in places)


def parse_device_order(text: str, count: int) -> DeviceOrder:
    """Reads `[4,2]T(1,0)` or `0,2,1,3`, which must hold `count` devices."""
    if text.lstrip().startswith("["):
        shape, _, transposition = text.partition("T")
        dims = integers_in(shape)
        permutation = integers_in(transposition) or tuple(range(len(dims)))
        if sorted(permutation) != list(range(len(dims))):
            raise HloError(f"T{transposition} is no permutation of {len(dims)} dimensions")
        order = DeviceOrder(dims, permutation)
    else:
        listed = integers_in(text)
        order = DeviceOrder((len(listed),), (0,), listed)
    _refuse_uncountable(max(count, order.count))
    if order.count != count:
        fault = Tolerated if order.count > count > 1 else HloError
        raise fault(f"it arranges {count} devices but gives {order.count}")
    return order


def _refuse_uncountable(count: int) -> None:
    if count >> 64:
        raise HloError("its count of devices does not fit in 64 bits")


@dataclass(frozen=True)
class MeshAxis:
    """An axis of a mesh, or the factor of it of this `size` that follows `pre_size`."""

    index: int
    pre_size: int
    size: int


@dataclass(frozen=True)
class Mesh:
    """Devices arranged along named axes."""

    names: tuple[str, ...]
    sizes: Ints
    order: DeviceOrder

    def axes_in(self, text: str) -> list[MeshAxis]:
        """Reads `{'x','y':(2)4}`."""
        axes = []
        for quoted, pre_size, size in re.findall(
            rf"({_AXIS_NAME})(?:\s*:\s*\((\d{{1,20}})\)\s*(\d{{1,20}}))?", text
        ):
            known = {str(i): i for i in range(len(self.names))}
            known |= {name: i for i, name in enumerate(self.names)}
            if (index := known.get(quoted[1:-1])) is None:
                raise HloError(f"the mesh has no axis {quoted}")
            axes.append(MeshAxis(index, int(pre_size or 1), int(size or self.sizes[index])))
        return axes

    def name_of(self, axis: MeshAxis) -> str:
        """The axis's name, with XLA's suffix where it is only a part: `x:(1)2`."""
        is_whole = axis.size == self.sizes[axis.index]
        return self.names[axis.index] + ("" if is_whole else f":({axis.pre_size}){axis.size}")

    def arranged(self, axes: list[MeshAxis], *, others_first: bool) -> DeviceOrder:
        """The devices with `axes` in the order given, after or before the rest of the mesh."""
        factors: list[MeshAxis] = []
        for index, whole in enumerate(self.sizes):
            covered = 1
            for axis in sorted((a for a in axes if a.index == index), key=lambda a: a.pre_size):
                end = axis.pre_size * axis.size
                if not end or axis.pre_size % covered or whole % end:
                    raise HloError(f"the parts of axis {self.names[index]} overlap or do not fit")
                if axis.pre_size > covered:
                    factors.append(MeshAxis(index, covered, axis.pre_size // covered))
                factors.append(axis)
                covered = end
            if whole > covered:
                factors.append(MeshAxis(index, covered, whole // covered))
        named = [factors.index(axis) for axis in axes]
        others = [place for place in range(len(factors)) if place not in named]
        permutation = others + named if others_first else named + others
        return DeviceOrder(tuple(axis.size for axis in factors), tuple(permutation), self.order)


def parse_mesh(text: str) -> Mesh:
    """Reads text that matches `MESH`."""
    axes_text, _, device_text = text.partition("]")
    axes = re.findall(rf"({_AXIS_NAME})\s*=\s*(\d{{1,20}})", axes_text)
    sizes = tuple(int(size) for _, size in axes)
    if 0 in sizes:
        raise HloError("a mesh axis cannot have size 0")
    _refuse_uncountable(prod(sizes))
    listed = device_text.partition("(")[2][:-1] or f"[{prod(sizes)}]"
    names = tuple(name[1:-1] for name, _ in axes)
    return Mesh(names, sizes, parse_device_order(listed, prod(sizes)))
