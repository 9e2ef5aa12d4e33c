"""Which devices must hold the same value of each of a region's inputs."""

from hloviz_core.analysis.devices import Devices
from hloviz_core.check.operations import adapter_sharding
from hloviz_core.check.region import Region, RegionNode, argument_place
from hloviz_core.interpret.shards import leaf_shardings
from hloviz_core.ir.sharding import Sharding

_REPLICATED = Sharding("replicated")


def assign_owners(region: Region) -> Region:
    """Sets the inputs' `owners`. Devices differ, unless a sharding or an adapter says not."""
    if region.devices.total > 1:
        implied = _implied_by_adapters(region)
        for node in region.inputs:
            sharding, is_in_all_replicas = _declared(node)
            node.owners = _owners(implied.get(node, sharding), is_in_all_replicas, region.devices)
    return region


def _implied_by_adapters(region: Region) -> dict[RegionNode, Sharding]:
    """Infers shardings: a global value is replicated, and a shard has that of its adapter."""
    adapters = {n: found for n in region.nodes if (found := _automatic(n))}
    is_global = {node for node, (_, to_local) in adapters.items() if not to_local}
    for node in region.nodes:
        if node not in adapters and not is_global.isdisjoint(node.operands):
            is_global.add(node)
    is_global |= {node.operands[0] for node, (_, to_local) in adapters.items() if to_local}
    for _, before, after, _ in region.pairs:
        is_global |= {before, after} if {before, after} & is_global else set()
    for node in reversed(region.nodes):
        if node in is_global and not adapter_sharding(node.instruction):
            is_global.update(node.operands)
    shards = {n.operands[0]: how for n, (how, to_local) in adapters.items() if not to_local}
    return shards | dict.fromkeys(is_global, _REPLICATED)


def _automatic(node: RegionNode) -> tuple[Sharding, bool] | None:
    """Like `adapter_sharding`, but not where the global side is itself manual."""
    found = None if node.is_input else adapter_sharding(node.instruction)
    return None if found and "manual" in (found[0].kind, *found[0].subgroups) else found


def _declared(node: RegionNode) -> tuple[Sharding | None, bool]:
    """The sharding of an argument of the entry, and whether all replicas get the same."""
    if argument_place(node.term) is None:
        return None, False
    parameter = node.term.origin()[0].instruction
    leaf = list(parameter.shape.named_leaves(parameter.name)).index(node.name)
    flags = parameter.attributes.get("parameter_replication", "").strip("{}").split(",")
    is_replicated = leaf < len(flags) and flags[leaf].strip() == "true"
    return leaf_shardings(parameter.shape, parameter.sharding)[leaf], is_replicated


def _owners(sharding: Sharding | None, in_all_replicas: bool, devices: Devices) -> tuple[int, ...]:
    width, first = devices.partitions, {}
    if sharding and sharding.kind == "replicated":
        first = dict.fromkeys(range(width), 0)
    elif sharding and sharding.subgroups == ("replicated",):
        first = {each: group[0] for group in sharding.devices_by_tile().values() for each in group}
    places = (divmod(device, width) for device in range(devices.total))
    return tuple((0 if in_all_replicas else r) * width + first.get(p, p) for r, p in places)
