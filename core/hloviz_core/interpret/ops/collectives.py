"""Opcodes that move data between devices, and those that tell a device which one it is."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from hloviz_core.analysis.devices import Devices, GroupMode, device_groups, group_mode, id_count
from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import Array, garbage, working
from hloviz_core.interpret.ops.reduction import UFUNCS, fold, fold_natively
from hloviz_core.interpret.registry import Members, OpSite, Rendezvous, Routine, packed, routine
from hloviz_core.ir.collectives import Pairs, ReplicaGroups
from hloviz_core.ir.dimensions import Ints


@routine("replica-id", "partition-id", per_device=True)
def device_id(site: OpSite, device: int) -> Routine:
    yield from ()
    replica, partition = divmod(device, site.context.devices.partitions)
    return np.asarray(replica if site.instruction.opcode == "replica-id" else partition)


def _all_gather(site: OpSite, members: Members) -> Members:
    (axis,) = site.instruction.dimensions
    return [[np.concatenate(parts, axis) for parts in zip(*members, strict=True)]] * len(members)


def _all_reduce(site: OpSite, members: Members) -> Members:
    reducer = site.instruction.callee("to_apply")
    opcode, totals = site.context.sole_operation(reducer), []
    for first, *rest in zip(*members, strict=True):
        others = np.stack([first, *rest])[1:]
        if opcode in UFUNCS and first.dtype != np.float16:  # XLA's CPU backend sums bf16 as f32
            totals.append(fold_natively(opcode, working(others), (0,), working(first)))
        else:
            totals += fold(site, reducer, [np.moveaxis(others, 0, -1)], [first])
    return [totals] * len(members)


def _reduce_scatter(site: OpSite, members: Members) -> Members:
    (axis,) = site.instruction.dimensions
    shards = [np.split(total, len(members), axis) for total in _all_reduce(site, members)[0]]
    return list(zip(*shards, strict=True))


def _all_to_all(site: OpSite, members: Members) -> Members:
    """Member i's piece j becomes member j's piece i. The pieces are operands, or slices of one."""
    if not site.instruction.dimensions:
        if len(members[0]) != len(members):
            raise HloError(f"it has {len(members[0])} operands for a group of {len(members)}")
        return list(zip(*members, strict=True))
    (axis,) = site.instruction.dimensions
    pieces = [np.split(operand, len(members), axis) for (operand,) in members]
    return [[np.concatenate(received, axis)] for received in zip(*pieces, strict=True)]


def _collective_reduce(site: OpSite, members: Members) -> Members:
    """Gives the total to the group's first member. What the others get is not specified."""
    totals = _all_reduce(site, members)[0]
    others = [np.broadcast_to(garbage(each.dtype), each.shape) for each in members[0]]
    return [totals, *[others] * (len(members) - 1)]


def _collective_broadcast(site: OpSite, members: Members) -> Members:
    return [members[0]] * len(members)


_EXCHANGES = {
    "all-gather": _all_gather,
    "all-reduce": _all_reduce,
    "all-reduce-start": _all_reduce,
    "all-to-all": _all_to_all,
    "collective-broadcast": _collective_broadcast,
    "collective-reduce": _collective_reduce,
    "reduce-scatter": _reduce_scatter,
}


@routine(*_EXCHANGES, per_device=True)
def within_groups(site: OpSite, device: int, *operands: Array) -> Routine:
    instruction = site.instruction
    groups = groups_by_device(
        instruction.replica_groups, group_mode(instruction), site.context.devices
    )
    if device in groups:
        exchange = partial(_EXCHANGES[instruction.opcode], site)
        return packed(site, (yield _rendezvous(site, groups[device], operands, exchange)))
    if instruction.opcode != "collective-broadcast":
        raise HloError(f"device {device} is in none of its replica groups")
    return packed(site, _zeros(operands))


@routine("collective-permute", per_device=True)
def collective_permute(site: OpSite, device: int, *operands: Array) -> Routine:
    """Sends along the pairs. A device that is the target of no pair gets zeros."""
    instruction = site.instruction
    if "slice_sizes" in instruction.attributes:
        raise HloError("the interpreter has no collective-permute in place")
    pairs, mode = instruction.source_target_pairs, group_mode(instruction)
    sources, groups = routes(pairs, mode, site.context.devices)
    group = groups.get(device, (device,))

    def exchange(members: Members) -> Members:
        sent = dict(zip(group, members, strict=True))
        return [sent[sources[d]] if d in sources else _zeros(sent[d]) for d in group]

    return packed(site, (yield _rendezvous(site, group, operands, exchange)))


def _zeros(like: Sequence[Array]) -> list[Array]:
    return [np.zeros(each.shape, each.dtype) for each in like]


def _rendezvous(
    site: OpSite, group: Ints, operands: Sequence[Array], exchange: Callable[[Members], Members]
) -> Rendezvous:
    """Makes a device's request, keyed so that equal collectives in different branches meet."""
    instruction, context = site.instruction, site.context
    reducers = [context.sole_operation(name) or name for name in instruction.callees]
    shapes = [shape.without_layout for shape in site.operand_shapes]
    key: tuple[object, ...] = (
        instruction.opcode,
        instruction.attributes.essence(),
        *reducers,
        *shapes,
    )
    return Rendezvous(site, key, group, operands, exchange)


def _check_ids(ids: Sequence[int], mode: GroupMode, devices: Devices, where: str) -> None:
    count = id_count(mode, devices)
    if outside := [each for each in ids if not 0 <= each < count]:
        raise HloError(
            f"its {where} name {outside[0]}, but there are only {count} {mode.value}. "
            "Set the counts with --num-partitions and --replica-count"
        )
    if len(set(ids)) != len(ids):
        raise HloError(f"its {where} repeat an id")


@lru_cache(maxsize=64)
def groups_by_device(listed: ReplicaGroups, mode: GroupMode, devices: Devices) -> dict[int, Ints]:
    """The group of each device that has one."""
    lists = listed.groups if any(listed.groups) else [tuple(range(id_count(mode, devices)))]
    _check_ids([each for ids in lists for each in ids], mode, devices, "replica groups")
    groups = (group for ids in lists for group in device_groups(mode, ids, devices))
    return {device: group for group in groups for device in group}


@lru_cache(maxsize=64)
def routes(
    pairs: Pairs, mode: GroupMode, devices: Devices
) -> tuple[dict[int, int], dict[int, Ints]]:
    """The source of each target, and for each device all that pairs link it to."""
    _check_ids([target for _, target in pairs], mode, devices, "targets")
    _check_ids(list({source for source, _ in pairs}), mode, devices, "sources")
    links = [link for pair in pairs for link in device_groups(mode, pair, devices)]
    sources = {target: source for source, target in links}
    groups: dict[int, Ints] = {}
    for link in links:
        joined = tuple(sorted({each for end in link for each in groups.get(end, (end,))}))
        groups.update(dict.fromkeys(joined, joined))
    return sources, groups
