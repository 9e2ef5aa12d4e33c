"""Which shard of an all-gather a dynamic-slice takes on each partition."""

from math import prod

from hloviz_core.analysis.devices import Devices
from hloviz_core.ir import Computation, Instruction, Shape
from hloviz_core.ir.opcodes import facts_of
from hloviz_core.rewrite.node import Node, site_of
from hloviz_core.rewrite.rule import Decline

_MAX_INSTRUCTIONS = 100
_MAX_ELEMENTS = 1 << 22
_TABLES = ("broadcast", "concatenate", "constant", "iota")
_LOOKUPS = ("bitcast", "dynamic-slice", "gather", "partition-id", "reshape", "slice")


def shards_taken(cut: Node, shard: Shape, axis: int, partitions: int) -> list[int] | Decline:
    """For each partition, the shard's position in its group. `axis` is the gathered one.

    In row-major order the gathered array is [rows, shards, run], and no reshape alters that. The
    slice is a shard where it spans every row, and takes one whole run from each.
    """
    dims, sizes = cut.operand(0).shape.dims, cut.shape.dims
    rows, run = prod(shard.dims[:axis]), prod(shard.dims[axis:])
    narrowed = [a for a in range(len(dims)) if sizes[a] != dims[a]]
    first, last = narrowed[0], narrowed[-1]
    if prod(dims[:first]) != rows or prod(sizes[first:last]) != 1:
        return Decline("it cuts across the shards, not along the gathered dimension")
    starts = [0] * partitions
    for a in narrowed:
        offsets = _by_partition(cut.operand(1 + a), partitions)
        if isinstance(offsets, Decline):
            return offsets
        stride, highest = prod(dims[a + 1 :]), dims[a] - sizes[a]
        for partition, offset in enumerate(offsets):
            starts[partition] += stride * min(max(offset, 0), highest)  # dynamic-slice clamps
    for partition, start in enumerate(starts):
        if start % run:
            return Decline(
                "its offsets are no permutation of whole shards: "
                f"partition {partition} starts inside shard {start // run}"
            )
    return [start // run for start in starts]


def _by_partition(offset: Node, partitions: int) -> list[int] | Decline:
    # numpy is slow to import, and few modules get this far.
    from hloviz_core.interpret.machine import Budget, CannotRun, Machine

    lookup = _offset_computation(offset)
    if isinstance(lookup, Decline):
        return lookup
    machine = Machine({lookup.name: lookup}, Devices(1, partitions), Budget(devices=partitions))
    try:
        values = machine.run(lookup.name, [])
    except CannotRun as error:
        return Decline(f"its offset {offset.name} cannot be worked out: {error.cause}")
    return [int(value.item()) for value in values if not isinstance(value, tuple)]


def _offset_computation(offset: Node) -> Computation | Decline:
    """The instructions that compute an offset from constants and partition-id alone."""
    found: dict[str, Instruction] = {}
    waiting = [offset]
    while waiting:
        node = waiting.pop()
        if node.opcode not in _TABLES + _LOOKUPS and not facts_of(node.opcode).elementwise:
            return Decline(
                f"its offset is no table looked up by partition-id: {node.name} is {node.opcode}"
            )
        if len(found) > _MAX_INSTRUCTIONS or node.shape.size > _MAX_ELEMENTS:
            return Decline(f"its offset {offset.name} takes too much work for a table lookup")
        if node.name not in found:
            instruction = site_of(node)[2]
            unordered = instruction.attributes.with_control_predecessors(())
            found[node.name] = instruction._replace(attributes=unordered)
            waiting += node.operands
    return Computation.of("offset", found.values(), root=offset.name)
