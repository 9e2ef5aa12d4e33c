"""Checks of what names devices: replica groups, source-target pairs and shardings."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from hloviz_core.analysis.devices import Devices, GroupMode, group_mode, id_count
from hloviz_core.errors import HloError
from hloviz_core.ir import Computation, Instruction, Module, Shape
from hloviz_core.ir.collectives import parse_pairs, parse_replica_groups
from hloviz_core.ir.device_order import DeviceOrder
from hloviz_core.ir.dimensions import Ints
from hloviz_core.ir.shape import TOKEN, UNKNOWN
from hloviz_core.ir.sharding import Sharding, parse_sharding
from hloviz_core.words import counted

_ID_NOUNS = {GroupMode.FLATTENED_ID: "device", GroupMode.CROSS_PARTITION: "partition"}


def check_collective(module: Module, computation: Computation, op: Instruction) -> None:
    if op.opcode.startswith("collective-permute") and "source_target_pairs" in op.attributes:
        _check_pairs(module, op)
    elif op.facts.collective or "replica_groups" in op.attributes:
        _check_groups(module, op)


def _numbering(module: Module, op: Instruction) -> tuple[int, str]:
    """Counts the ids that a collective's attributes may use, and names their kind.

    As in XLA, a count of 1 means that none is stated.
    """
    mode = group_mode(op)
    count = id_count(mode, Devices(module.replica_count, module.num_partitions))
    return count, _ID_NOUNS.get(mode, "replica")


def _check_groups(module: Module, op: Instruction) -> None:
    groups = op.replica_groups
    if op.flag("use_global_device_ids") and (op.channel_id is None or not groups.count):
        raise HloError("use_global_device_ids=true needs a channel_id and replica_groups")
    if op.opcode == "all-reduce" and op.channel_id is not None and op.channel_id < 1:
        raise HloError(f"channel_id={op.channel_id} must be positive")
    if not groups.count or op.opcode.startswith("collective-broadcast"):
        return  # a broadcast may leave devices out
    if groups.group_size is None and not op.opcode.startswith("all-reduce"):
        raise HloError("its replica groups must be of one size")
    listed = _devices_in_groups(op.attributes["replica_groups"])
    count, noun = _numbering(module, op)
    if count not in (1, listed):
        has = counted(count, noun)
        raise HloError(f"its replica groups list {counted(listed, noun)}, but the module has {has}")


@lru_cache(maxsize=256)
def _devices_in_groups(text: str) -> int:
    """Counts the devices in replica groups, and checks that each is in exactly one."""
    groups = parse_replica_groups(text)
    if groups.group_size == 0 or (text.startswith("{") and not all(groups.groups)):
        raise HloError("one of its replica groups is empty")
    if groups.group_size and not (text.startswith("{") or "device_ids" in text):
        return groups.count * groups.group_size  # a permutation by construction, however large
    devices = [device for group in groups.groups for device in group]
    if (repeated := _repeated(devices)) is not None:
        raise HloError(f"its replica groups list {repeated} more than once")
    if missing := set(range(len(devices))).difference(devices):
        last = len(devices) - 1
        raise HloError(f"its replica groups should cover 0 to {last}, but lack {min(missing)}")
    return len(devices)


def _repeated(devices: Iterable[int], allowed: int = 1) -> int | None:
    return next((device for device, times in Counter(devices).items() if times > allowed), None)


def _check_pairs(module: Module, op: Instruction) -> None:
    # In place, a device sends several slices, and is in a pair for each.
    slices = max(op.attributes.get("slice_sizes", "").count("{") - 1, 1)
    highest = _highest_in_pairs(op.attributes["source_target_pairs"], slices)
    count, noun = _numbering(module, op)
    if 1 < count <= highest:
        raise HloError(f"its pairs name {noun} {highest}, but the module has {count}")


@lru_cache(maxsize=256)
def _highest_in_pairs(text: str, slices: int) -> int:
    pairs = parse_pairs(text)
    for role, devices in zip(("source", "target"), zip(*pairs, strict=True), strict=False):
        if min(devices) < 0:
            raise HloError(f"{role} {min(devices)} is negative")
        if (repeated := _repeated(devices, slices)) is not None:
            raise HloError(f"{repeated} is the {role} of more than {counted(slices, 'pair')}")
    return max(map(max, pairs), default=0)


def check_sharding(module: Module, computation: Computation, op: Instruction) -> None:
    text = op.attributes.get("sharding")
    if text is not None and op.shape not in (UNKNOWN, TOKEN):
        _check_sharding(text, op.shape, module.num_partitions)


@lru_cache(maxsize=1024)
def _check_sharding(text: str, shape: Shape, partitions: int) -> None:
    sharding, leaves = parse_sharding(text), list(shape.leaves())
    parts = sharding.elements if sharding.kind == "tuple" else (sharding,) * len(leaves)
    if sharding.kind == "tuple" and shape.is_array:
        raise HloError(f"its sharding is that of a tuple, but its shape is {shape.without_layout}")
    if len(parts) != len(leaves) and (leaves or len(parts) > 1):
        has = counted(len(leaves), "array")
        raise HloError(f"its sharding has {counted(len(parts), 'part')}, but its shape has {has}")
    for part, leaf in zip(parts, leaves, strict=False):
        if leaf.is_array:
            _check_tiles(part, leaf, partitions)


def _check_tiles(sharding: Sharding, shape: Shape, partitions: int) -> None:
    device = sharding.device or 0
    if device < 0 or 1 < partitions <= device:
        raise HloError(f"its sharding names device {device}, which does not exist")
    if sharding.order is None:
        return
    if sharding.tiles and len(sharding.tiles) != shape.rank:  # over a mesh, [] suits any rank
        raise HloError(
            f"its sharding tiles {counted(len(sharding.tiles), 'dimension')}, "
            f"but {shape.without_layout} has {shape.rank}"
        )
    listed = _listed(sharding.order)
    if (repeated := _repeated(listed)) is not None:
        raise HloError(f"its sharding lists device {repeated} more than once")
    spanned = max(sharding.order.count, max(listed, default=0) + 1)
    if 1 < partitions < spanned:
        raise HloError(f"its sharding spans {spanned:,} devices, but num_partitions={partitions}")


def _listed(order: DeviceOrder | Ints | None) -> Ints:
    """The devices that the text spells out. An iota has none, and needs no check."""
    while isinstance(order, DeviceOrder):
        order = order.base
    return order or ()
