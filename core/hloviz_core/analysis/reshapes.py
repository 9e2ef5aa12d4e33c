"""What a reshape or a transpose does to axes, and to the order of elements in memory.

As in XLA, only the minor-to-major order counts here: tiles are the caller's concern.
"""

from collections.abc import Sequence
from math import prod

from hloviz_core.ir import Shape


def axis_groups(source: Sequence[int], target: Sequence[int]) -> list[tuple[range, range]]:
    """Cuts both lists of sizes into the shortest runs of axes that hold the same elements.

    A size-1 axis that has no partner is a run of its own, paired with an empty one.
    """
    if tuple(source) != tuple(target) and not 0 < prod(source) == prod(target):
        return [(range(len(source)), range(len(target)))]
    groups = []
    i = j = 0
    while i < len(source) or j < len(target):
        source_end, target_end = _end_of_group(source, i, target, j)
        groups.append((range(i, source_end), range(j, target_end)))
        i, j = source_end, target_end
    return groups


def _end_of_group(source: Sequence[int], i: int, target: Sequence[int], j: int) -> tuple[int, int]:
    left = source[i] if i < len(source) else 0
    right = target[j] if j < len(target) else 0
    if left != right and 1 in (left, right):
        return i + (left == 1), j + (right == 1)
    while left != right:
        if left < right:
            i += 1
            left *= source[i]
        else:
            j += 1
            right *= target[j]
    return i + 1, j + 1


def unmodified_dimensions(source: Shape, target: Shape) -> dict[int, int]:
    """For each axis that a reshape neither splits nor merges, the axis that it becomes."""
    return {
        before[0]: after[0]
        for before, after in axis_groups(source.dims, target.dims)
        if len(before) == len(after) == 1 and source.dims[before[0]] == target.dims[after[0]]
    }


def reshape_is_bitcast(source: Shape, target: Shape) -> bool:
    """Whether a reshape leaves every element where it is in memory."""
    if source.size != target.size:
        return False
    return source.size == 0 or _strided_runs(source) == _strided_runs(target)


def _strided_runs(shape: Shape) -> list[tuple[int, int]]:
    """(size, stride) of each axis, with neighbours that are also neighbours in memory merged."""
    strides = {}
    stride = 1
    for axis in shape.minor_to_major:
        strides[axis] = stride
        stride *= shape.dims[axis]
    runs: list[tuple[int, int]] = []
    for axis, size in enumerate(shape.dims):
        if size == 1:
            continue
        continues = runs and runs[-1][1] == size * strides[axis]
        runs.append((size * runs.pop()[0] if continues else size, strides[axis]))
    return runs


def transpose_is_bitcast(source: Shape, target: Shape, permutation: Sequence[int]) -> bool:
    """Whether a transpose leaves every element where it is in memory.

    Size-1 axes may lie anywhere, which XLA's function of this name does not allow.
    """
    moved = [permutation[axis] for axis in target.minor_to_major if target.dims[axis] != 1]
    return moved == [axis for axis in source.minor_to_major if source.dims[axis] != 1]


def align_layouts(source: Shape, target: Shape) -> Shape | None:
    """`target` in a layout that makes a reshape from `source` a bitcast, if there is one."""
    if source.size != target.size:
        return None
    if source.size == 0:
        return target
    order = [axis for axis in source.minor_to_major if source.dims[axis] != 1]
    groups = axis_groups(source.dims, target.dims)
    becomes = {axis: after for before, after in groups for axis in before}
    layout = dict.fromkeys(
        axis for old in order for axis in reversed(becomes[old]) if target.dims[axis] != 1
    )
    ones = [axis for axis in reversed(range(target.rank)) if target.dims[axis] == 1]
    aligned = target.with_layout([*layout, *ones])
    return aligned if reshape_is_bitcast(source, aligned) else None
