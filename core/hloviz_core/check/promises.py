"""What HLO leaves undefined: indices that break a promise, and the order of ties and updates.

Inputs on which the old version is undefined prove nothing. Where only the new version is, it is
run in a way that XLA would allow, and that differs from the usual one.
"""

import numpy as np

from hloviz_core.check.arithmetic import Arithmetic
from hloviz_core.check.region import AFTER, RegionNode
from hloviz_core.interpret.arrays import Array, grouped, leaves, working
from hloviz_core.interpret.machine import PerDevice
from hloviz_core.ir import Instruction


def run_checking_promises(
    arithmetic: Arithmetic, node: RegionNode, operands: list[PerDevice]
) -> PerDevice:
    """Runs a node on whole arrays, and notes in `arithmetic` where its result is undefined."""
    instruction = node.instruction

    def run(given: list[PerDevice]) -> PerDevice:
        return arithmetic.apply(node, instruction, node.operand_shapes, given)

    if node.is_shared or node.opcode not in ("gather", "scatter", "sort"):
        return run(operands)
    if node.opcode == "sort":
        if instruction.flag("is_stable") or len(operands) == 1:
            return run(operands)
        flipped = run([[np.flip(x, instruction.dimensions) for x in each] for each in operands])
        if node.sides == AFTER:
            return flipped
        if not arithmetic.precise and not _equal(flipped, run(operands)):
            arithmetic.undefined = f"{node.name} is not stable, and has ties"
        return run(operands)
    results, position = list(run(operands)), len(operands) // 2
    for device, indices in enumerate(operands[position]):
        if broken := _broken_promise(node, _index_vectors(instruction, next(leaves(indices)))):
            if node.sides != AFTER:
                arithmetic.undefined = f"the indices of {node.name} {broken}"
            elif broken != _REPEATED:  # a backend may as well skip it
                old = tuple(each[device] for each in operands[:position])
                is_gather, result = node.opcode == "gather", results[device]
                results[device] = (
                    np.zeros_like(result) if is_gather else old if position > 1 else old[0]
                )
    return results


_REPEATED = "repeat, and the order of its updates is not specified"


def _index_vectors(instruction: Instruction, indices: Array) -> Array:
    """The indices on three axes: the batching dimensions, the others, and a vector's entries."""
    axis = instruction.integer("index_vector_dim")
    key = "start" if instruction.opcode == "gather" else "scatter"
    batching = list(instruction.ints(f"{key}_indices_batching_dims"))
    indices = working(indices)[..., None] if axis == indices.ndim else working(indices)
    rest = [each for each in range(indices.ndim) if each not in (*batching, axis)]
    return grouped(indices, batching, rest, [axis])


def _broken_promise(node: RegionNode, vectors: Array) -> str | None:
    instruction = node.instruction
    if not vectors.size:
        return None
    # XLA does not say in what order longer vectors count as sorted, so only the first entry is.
    if instruction.flag("indices_are_sorted") and (vectors[:, 1:, 0] < vectors[:, :-1, 0]).any():
        return "are not sorted" if node.sides != AFTER or vectors.shape[2] == 1 else None
    if node.opcode == "gather":
        numbers, dims = instruction.gather_dimensions, node.operand_shapes[0].dims
        last = [dims[axis] - numbers.slice_sizes[axis] for axis in numbers.start_index_map]
        is_outside = _is_promised_in_bounds(node) and ((vectors < 0) | (vectors > last)).any()
        return "are out of bounds" if is_outside else None
    combiner = node.computations[instruction.callee("to_apply")].root
    is_unique = instruction.flag("unique_indices")
    if not is_unique and combiner.opcode != "parameter":
        return None
    dims = node.operand_shapes[0].dims
    bounds = [dims[axis] for axis in instruction.ints("scatter_dims_to_operand_dims")]
    inside = (each[((each >= 0) & (each < bounds)).all(axis=1)] for each in vectors)
    if vectors.shape[1] > 1 and any(len(np.unique(each, axis=0)) < len(each) for each in inside):
        return "are not unique" if is_unique else _REPEATED
    return None


def _is_promised_in_bounds(gather: RegionNode) -> bool:
    """Whether a TPU's AssumeGatherIndicesInBound makes its indices."""
    node = gather.operands[1]
    while node.operands and node.instruction.facts.family == "data movement":
        node = node.operands[0]
    return node.instruction.string("custom_call_target") == "AssumeGatherIndicesInBound"


def _equal(one: PerDevice, other: PerDevice) -> bool:
    pairs = zip(leaves(tuple(one)), leaves(tuple(other)), strict=True)
    return all(x.tobytes() == y.tobytes() for x, y in pairs)
