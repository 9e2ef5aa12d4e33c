"""Shardings: which device holds which part of a value."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from math import prod

from hloviz_core.errors import HloError
from hloviz_core.ir.device_order import (
    IOTA,
    MESH,
    NUMBERS,
    DeviceOrder,
    parse_device_order,
    parse_mesh,
)
from hloviz_core.ir.dimensions import Ints, integers_in
from hloviz_core.ir.syntax import STRING, braced_groups

_METADATA = re.compile(
    rf',?\s*metadata=\s*\{{(?:[^{{}}"]|{STRING}|\{{(?:[^{{}}"]|{STRING})*\}})*\}}'
)
_OLD_TILE_SHAPE = r"(?<![\w=])(?:pred|bf16|[suf]\d+|c64|c128)\[[\d,\s]*\](?:\{[\d,\s]*\})?\s*"
_FIELD = re.compile(
    rf"""\s*(?:
        (?P<kind>replicated|maximal|manual|unknown|unreduced)\b(?:=(?P<reduction>max|min|sum))?
      | device=\s*(?P<device>-?\d{{1,20}})
      | devices=\s*\[(?P<tiles>{NUMBERS})\]\s*(?:<=\s*(?P<iota>{IOTA})|(?P<listed>{NUMBERS}))?
      | (?P<replicate>last_tile_dim_replicate)
      | last_tile_dims=\s*\{{(?P<subgroups>[a-z,\s]*)\}}
      | shard_(?:as|like)\s+\d+
    )\s*""",
    re.VERBOSE,
)
_NAMED = re.compile(rf"\s*({MESH})\s*,?\s*(?:\[(.*?)\])?(.*)")
_ONE_DEVICE = re.compile(r"\s*(?:maximal_mesh|single_device)\[\s*device_id=(\d{1,20})\s*\]\s*")
_AXIS_SET = re.compile(r"(manual|unreduced)=(max|min|sum)?\s*(\{[^{}]*\})")


@dataclass(frozen=True)
class Sharding:
    """How a value is spread over the devices."""

    kind: str  # replicated, maximal, manual, unknown, unreduced, tiled or tuple
    device: int | None = None  # of a maximal sharding
    tiles: Ints = ()  # how many along each dimension of the data
    order: DeviceOrder | None = None
    subgroups: tuple[str, ...] = ()  # what the devices that share a tile do with it
    reduction: str = "sum"  # what makes one value of unreduced ones: sum, max or min
    elements: tuple[Sharding, ...] = ()
    # The mesh axes that split each dimension, where the text names them.
    axes: tuple[tuple[str, ...], ...] | None = field(default=None, compare=False)

    def devices_by_tile(self) -> dict[Ints, Ints]:
        """For a tiled sharding, each tile's index and the devices that hold it."""
        if self.order is None:
            return {}
        devices = self.order.devices()
        share = len(devices) // prod(self.tiles)
        indices = product(*map(range, self.tiles))
        return {index: devices[i * share : (i + 1) * share] for i, index in enumerate(indices)}


def without_old_tile_shape(text: str) -> str:
    """Removes a tile's shape from a sharding's text.

    Until 2018 a tiled sharding began with the shape of a tile, which XLA no longer reads.
    """
    return re.sub(rf"({STRING})| {_OLD_TILE_SHAPE}(?=\}})|{_OLD_TILE_SHAPE}", r"\1", text)


@lru_cache(maxsize=1024)
def parse_sharding(text: str) -> Sharding:
    if not (text.startswith("{") and text.endswith("}")):
        raise HloError("expected a sharding in braces, such as {replicated}")
    body = _METADATA.sub("", text)[1:-1].strip()
    if not body or body.startswith("{"):
        return Sharding("tuple", elements=tuple(_single(g[1:-1]) for g in braced_groups(body)))
    return _single(body)


def _single(body: str) -> Sharding:
    if maximal := _ONE_DEVICE.fullmatch(body):
        return Sharding("maximal", device=int(maximal[1]))
    if named := _NAMED.fullmatch(body):
        return _single(named[3]) if named[2] is None else _over_mesh(*named.groups())
    fields: dict[str, str] = {}
    position = 0
    while position < len(body):
        if not (found := _FIELD.match(body, position)):
            raise HloError(f"a sharding has no field {body[position:].strip()[:30]}")
        fields |= {key: value for key, value in found.groupdict().items() if value is not None}
        position = found.end()
    kind = fields.get("kind")
    devices = integers_in(fields.get("listed") or fields.get("device", ""))
    if kind == "maximal":
        if len(devices) != 1:
            raise HloError(f"a maximal sharding names exactly one device, not {len(devices)}")
        return Sharding(kind, device=devices[0])
    if kind:
        if devices or "iota" in fields:
            raise HloError(f"a {kind} sharding names no devices")
        return Sharding(kind, reduction=fields.get("reduction", "sum"))
    return _tiled(fields, devices)


def _tiled(fields: dict[str, str], devices: Ints) -> Sharding:
    if "tiles" not in fields:
        raise HloError("a tiled sharding needs its tile dimensions, as in devices=[2,1]0,1")
    if "iota" not in fields and len(devices) <= 1:
        raise HloError("a tiled sharding needs more than one device; for one, write maximal")
    dims = integers_in(fields["tiles"])
    subgroups = tuple(re.findall(r"[a-z]+", fields.get("subgroups", "")))
    subgroups += ("replicated",) if "replicate" in fields else ()
    if len(subgroups) > len(dims) or 0 in dims:
        raise HloError(f"[{fields['tiles']}] cannot be the dimensions of these tiles")
    order = parse_device_order(fields.get("iota") or fields.get("listed", ""), prod(dims))
    tiles = dims[: len(dims) - len(subgroups)]
    return Sharding("tiled", tiles=tiles, order=order, subgroups=subgroups)


def _over_mesh(mesh_text: str, dimensions: str, rest: str) -> Sharding:
    """Reads `mesh['a'=2,'b'=2], [{'a'}, {?}], manual={'b'}`. A `?` leaves a dimension open."""
    mesh = parse_mesh(mesh_text)
    axes = [mesh.axes_in(group) for group in braced_groups(dimensions)]
    sets = _AXIS_SET.findall(rest)
    shared = {kind: mesh.axes_in(names) for kind, _, names in sets}
    reduction = next((word for _, word, _ in sets if word), "sum")
    named = [axis for group in (*axes, *shared.values()) for axis in group]
    order = mesh.arranged(named, others_first=False)
    tiles = tuple(prod(axis.size for axis in along) for along in axes)
    subgroups = [kind for kind, group in shared.items() if prod(a.size for a in group) > 1]
    subgroups += ["replicated"] * (order.count > prod(axis.size for axis in named))
    if prod(tiles) == 1 and subgroups in (["manual"], ["unreduced"]):
        return Sharding(subgroups[0], reduction=reduction)
    if not mesh.names or not (axes or shared):
        return Sharding("replicated")
    names = tuple(tuple(map(mesh.name_of, along)) for along in axes)
    return Sharding("tiled", None, tiles, order, tuple(subgroups), reduction, axes=names)
