"""The program's device mesh, and shardings and collectives in the names of its axes."""

import re
from collections import Counter
from functools import lru_cache
from itertools import product
from math import prod

from hloviz_core.analysis.devices import GroupMode, group_mode
from hloviz_core.errors import HloError
from hloviz_core.ir import Instruction, Module
from hloviz_core.ir.device_order import MESH, Mesh, parse_mesh
from hloviz_core.ir.dimensions import Ints
from hloviz_core.ir.sharding import Sharding

Axes = tuple[str, ...]

WHOLE = "\N{EN DASH}"
"""Stands for a dimension that is not split."""

_MESH = re.compile(MESH)
_SHARDY_MESH = re.compile(r"#sdy\.mesh<\[([^\]]+)\](?:, *device_ids=\[([\d, ]+)\])?>")
_INVENTED_NAME = re.compile(r"_?axis_\d+")
_MOST_DEVICES = 1 << 16  # above this, listing each device's coordinates is too slow for a label


def program_mesh(module: Module) -> Mesh | None:
    """The mesh whose axes the program named; of several, the largest and most used.

    This walks the module. Before JAX 0.12 only a dump's first snapshots hold the names, so ask
    of its first module and use the answer for all.
    """
    declared = module.header.attributes.get("frontend_attributes", "").replace("\\", "")
    texts = Counter(
        f"mesh[{axes}], device_ids=({ids})" if ids else f"mesh[{axes}]"
        for axes, ids in _SHARDY_MESH.findall(declared)
    )
    for _, each in module.walk():
        for key in ("sharding", "replica_groups"):
            if "mesh[" in (text := each.attributes.get(key, "")):
                texts.update(_MESH.findall(text))
    meshes = filter(None, (_named_mesh(text) for text, _ in texts.most_common()))
    return max(meshes, key=lambda mesh: mesh.order.count, default=None)


def _named_mesh(text: str) -> Mesh | None:
    try:
        mesh = parse_mesh(text)
    except HloError:
        return None
    return mesh if _are_user_names(mesh.names) else None


def _are_user_names(names: Axes) -> bool:
    """Whether there are names, and none is one that XLA makes up."""
    return bool(names) and not any(map(_INVENTED_NAME.match, names))


@lru_cache(maxsize=16)
def _coordinates(mesh: Mesh | None) -> dict[int, Ints]:
    """Each device's position along the axes."""
    if mesh is None or mesh.order.count > _MOST_DEVICES:
        return {}
    return dict(zip(mesh.order.devices(), product(*map(range, mesh.sizes)), strict=True))


def collective_axes(collective: Instruction, mesh: Mesh | None) -> Axes | None:
    """The mesh axes that its replica groups or source-target pairs span. None where unknown."""
    groups = collective.replica_groups
    if groups.axes and _are_user_names(groups.axes):
        return groups.axes
    if mesh is None or not _coordinates(mesh):
        return None
    if "source_target_pairs" in collective.attributes:
        return _axes_spanned(collective.source_target_pairs, mesh)
    mode = group_mode(collective)
    if not groups.count or mode is GroupMode.CROSS_REPLICA_AND_PARTITION:
        all_devices = (tuple(_coordinates(mesh)),)
        return None if mode is GroupMode.CROSS_REPLICA else _axes_spanned(all_devices, mesh)
    if groups.count * (groups.group_size or 0) not in (0, mesh.order.count):
        return None
    return _axes_spanned(groups.groups, mesh)


@lru_cache(maxsize=256)
def _axes_spanned(groups: tuple[Ints, ...], mesh: Mesh) -> Axes | None:
    """The axes along which the devices of some group differ. None if the mesh lacks a device."""
    places = _coordinates(mesh)
    if not all(device in places for group in groups for device in group):
        return None
    return tuple(
        name
        for axis, name in enumerate(mesh.names)
        if any(len({places[device][axis] for device in group}) > 1 for group in groups)
    )


def sharding_axes(sharding: Sharding, mesh: Mesh | None) -> tuple[Axes | None, ...]:
    """For each dimension of a tiled sharding, the axes that split it, major first.

    A dimension that is whole has `()`. One that no list of whole axes describes has None.
    """
    if sharding.axes is not None and _are_user_names(sum(sharding.axes, ())):
        return sharding.axes
    return _deduced_axes(sharding, mesh)


@lru_cache(maxsize=1024)
def _deduced_axes(sharding: Sharding, mesh: Mesh | None) -> tuple[Axes | None, ...]:
    places = _coordinates(mesh)
    if mesh is None or sharding.order is None or sharding.order.count != len(places):
        return tuple(() if count == 1 else None for count in sharding.tiles)
    tiles = {
        places.get(device): tile
        for tile, devices in sharding.devices_by_tile().items()
        for device in devices
    }
    return tuple(
        _splitting_axes({place: tile[dimension] for place, tile in tiles.items() if place}, mesh)
        for dimension in range(len(sharding.tiles))
    )


def _splitting_axes(tile_at: dict[Ints, int], mesh: Mesh) -> Axes | None:
    """The axes whose coordinates, read as the digits of a number, give each device's tile."""
    every = range(len(mesh.sizes))
    strides = [tile_at.get(tuple(int(other == axis) for other in every), 0) for axis in every]
    axes = sorted((axis for axis in every if strides[axis]), key=lambda axis: -strides[axis])
    weights = [prod(mesh.sizes[minor] for minor in axes[i + 1 :]) for i in range(len(axes))]
    fits = len(tile_at) == mesh.order.count and all(
        tile == sum(place[axis] * weight for axis, weight in zip(axes, weights, strict=True))
        for place, tile in tile_at.items()
    )
    return tuple(mesh.names[axis] for axis in axes) if fits else None


def describe_sharding(sharding: Sharding, mesh: Mesh | None) -> str:
    """A sharding in a few words, with an entry a dimension: `(data, 4 ways)`, or `replicated`."""
    if sharding.kind == "tuple":
        return f"({', '.join(describe_sharding(each, mesh) for each in sharding.elements)})"
    if sharding.kind == "maximal":
        return f"device {sharding.device}"
    if sharding.kind != "tiled":
        return sharding.kind
    entries = [
        f"{count} ways" if axes is None else "+".join(axes) or WHOLE
        for count, axes in zip(sharding.tiles, sharding_axes(sharding, mesh), strict=True)
    ]
    tiling = f"({', '.join(entries)})" if prod(sharding.tiles) > 1 else "replicated"
    return ", partly ".join([tiling, *(k for k in sharding.subgroups if k != "replicated")])
