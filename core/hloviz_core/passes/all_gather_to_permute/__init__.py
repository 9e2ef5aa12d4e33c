"""Replaces an all-gather with a collective-permute, where each device keeps only one shard."""

from dataclasses import dataclass

from hloviz_core.analysis.devices import Devices, device_counts
from hloviz_core.ir.collectives import Pairs
from hloviz_core.passes.all_gather_to_permute.offsets import shards_taken
from hloviz_core.rewrite.build import Value, op
from hloviz_core.rewrite.context import Context
from hloviz_core.rewrite.guards import why_pinned
from hloviz_core.rewrite.node import Node, site_of
from hloviz_core.rewrite.rule import Decline, Outcome, Pass, Replace, rule

_MAX_PARTITIONS = 1 << 18


@rule(on="dynamic-slice")
def slice_of_all_gather(cut: Node) -> Outcome:
    """dynamic-slice(all-gather(x), table[partition-id]) -> collective-permute(x)"""
    found = match(cut)
    if isinstance(found, Decline):
        return found
    # A device that is the target of no pair receives zeros, so a pair such as {1,1} must stay.
    return Replace(
        permuted(cut, found.gather, found.pairs),
        because=f"each partition keeps one whole shard of {found.gather.name}, and no two the same",
    )


@dataclass(frozen=True)
class SlicedGather:
    """An all-gather, and the slice of it that each device keeps."""

    gather: Node
    pairs: Pairs  # sorted by source


def match(cut: Node) -> SlicedGather | Decline:
    source = cut.operand(0)
    gather = source.operand(0) if source.opcode == "reshape" else source
    if gather.opcode != "all-gather":
        return Decline(f"it slices {gather.name}, which is {gather.opcode}, not all-gather")
    context, _, _ = site_of(cut)
    devices = context.memo(_devices)
    if reason := _why_not_devices(gather, devices) or _why_needed(source) or _why_needed(gather):
        return Decline(reason)
    shard = gather.operand(0).shape
    if cut.shape.size != shard.size or not 0 < shard.size < gather.shape.size:
        return Decline(f"it takes {cut.shape.without_layout}, not one shard {shard.without_layout}")
    taken = shards_taken(cut, shard, gather.dimensions[0], devices.partitions)
    if isinstance(taken, Decline):
        return taken
    senders: dict[int, int] = {}
    for group in gather.replica_groups.groups or [range(devices.partitions)]:
        for target in group:
            if (other := senders.setdefault(group[taken[target]], target)) != target:
                return Decline(
                    "its offsets are no permutation of whole shards: "
                    f"partitions {other} and {target} both take shard {taken[target]}"
                )
    return SlicedGather(gather, tuple(sorted(senders.items())))


def _devices(context: Context) -> Devices:
    return device_counts(context.module)


def _why_not_devices(gather: Node, devices: Devices) -> str | None:
    if gather.channel_id is None or not gather.flag("use_global_device_ids"):
        return f"{gather.name} does not use global device ids"
    if devices.replicas > 1:
        return f"the module has {devices.replicas} replicas, and this needs a single one"
    if devices.partitions == 1:
        return "the module has a single partition"
    if devices.partitions > _MAX_PARTITIONS:
        return f"the module has more than {_MAX_PARTITIONS:,} partitions, too many to list in pairs"
    return None


def _why_needed(node: Node) -> str | None:
    """Says why the all-gather would have to stay.

    The all-gather must go, or nothing is saved and two collectives share its channel.
    """
    if node.user_count > 1:
        return f"{node.name} has several users"
    if node.is_root:
        return f"{node.name} is the root"
    return why_pinned(*site_of(node))


def permuted(cut: Node, gather: Node, pairs: Pairs) -> Value:
    """The collective-permute, in the slice's shape."""
    shard = gather.operand(0)
    is_same_array = shard.shape.dims == cut.shape.dims
    sent = op(
        "collective-permute",
        cut.shape if is_same_array and not cut.has_layouts else shard.shape,
        shard,
        channel_id=gather.channel_id,
        source_target_pairs=pairs,
    )
    if sent.shape == cut.shape:
        return sent
    return op("copy" if is_same_array else "reshape", cut.shape, sent)


ALL_GATHER_TO_PERMUTE = Pass(
    "all-gather-to-collective-permute-simplifier",
    "Turns an all-gather of which each device keeps one shard into a collective-permute",
    (slice_of_all_gather,),
)
