"""Shardings and collectives, device by device."""

from collections.abc import Iterator, Sequence
from itertools import islice

from hloviz.tui.pages.words import device_list
from hloviz_core.analysis.devices import device_counts, group_mode, id_count
from hloviz_core.ir import Instruction, Module, Shape
from hloviz_core.ir.sharding import Sharding
from hloviz_core.words import counted

_MOST_ROWS = 64
_KINDS = {
    "replicated": "replicated: every device holds all of it",
    "manual": "manual: each device holds its own value of this shape",
    "unreduced": "unreduced: each device holds one term of a sum",
    "unknown": "left for the compiler to choose",
}


def sharding_lines(sharding: Sharding, shape: Shape) -> list[str]:
    if sharding.kind == "tuple":
        pairs = enumerate(zip(sharding.elements, shape.leaves(), strict=False))
        lines = (f"{{{i}}} {line}" for i, pair in pairs for line in sharding_lines(*pair))
        return _capped(lines)
    if sharding.kind == "maximal":
        return [f"device {sharding.device} holds all of it"]
    if sharding.kind != "tiled":
        return [_KINDS.get(sharding.kind, sharding.kind)]
    shared = f", each {' and '.join(sharding.subgroups)} over its devices" * bool(
        sharding.subgroups
    )
    tiles = (
        f"{_extent(index, sharding.tiles, shape)} on device{'s' * (len(devices) > 1)} "
        + device_list(devices)
        for index, devices in sharding.devices_by_tile().items()
    )
    return [f"{'×'.join(map(str, sharding.tiles)) or 1} tiles{shared}", *_capped(tiles)]


def collective_lines(module: Module, instruction: Instruction) -> list[str]:
    mode = group_mode(instruction)
    if "source_target_pairs" in instruction.attributes:
        return _pair_lines(instruction.source_target_pairs, id_count(mode, device_counts(module)))
    groups = instruction.replica_groups
    if not groups.count:
        return [] if instruction.opcode.endswith("-done") else [f"one group of all {mode.value}"]
    size = f"{groups.group_size:,} " if groups.group_size else ""
    lines = (f"group {i}: {device_list(group)}" for i, group in enumerate(groups.groups))
    return [f"{counted(groups.count, 'group')} of {size}{mode.value}", *_capped(lines)]


def _pair_lines(pairs: Sequence[tuple[int, int]], devices: int) -> list[str]:
    targets = {target for _, target in pairs}
    devices = max([devices, *(max(pair) + 1 for pair in pairs)])
    idle = list(islice((d for d in range(devices) if d not in targets), 1 << 16))
    arrows = [f"{source}→{target}" for source, target in pairs[: 4 * _MOST_ROWS]]
    more = f"  and {len(pairs) - len(arrows):,} more" * (len(pairs) > len(arrows))
    left_out = f"nothing reaches {device_list(idle)}: zeros there"
    return [
        f"source→target  {'  '.join(arrows) or 'none'}{more}",
        left_out if idle else "every device receives",
    ]


def _extent(index: Sequence[int], tiles: Sequence[int], shape: Shape) -> str:
    if shape.rank != len(tiles):
        return f"tile [{','.join(map(str, index))}]"
    ranges = []
    for i, count, size in zip(index, tiles, shape.dims, strict=True):
        stride = -(-size // count)
        ranges.append(
            f"{min(i * stride, size)}:{min((i + 1) * stride, size)}" if count > 1 else ":"
        )
    return f"[{', '.join(ranges)}]"


def _capped(lines: Iterator[str]) -> list[str]:
    shown = list(islice(lines, _MOST_ROWS + 1))
    return shown if len(shown) <= _MOST_ROWS else [*shown[:-1], "…"]
