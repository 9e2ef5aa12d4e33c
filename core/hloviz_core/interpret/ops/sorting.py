"""Sort and top-k. Both are stable, which XLA allows even where it does not promise it."""

from collections.abc import Iterator

import numpy as np

from hloviz_core.interpret.arrays import Array, Value
from hloviz_core.interpret.ops.elementwise import total_order_key
from hloviz_core.interpret.registry import OpSite, kernel, packed


@kernel("sort")
def sort(site: OpSite, *operands: Array) -> Value:
    """Sorts by a sorting network, so that any comparator runs on whole arrays, log² n times."""
    (axis,) = site.instruction.dimensions
    comparator = site.instruction.callee("to_apply")
    site.reserve(operands[0].size)
    rows = [np.moveaxis(operand, axis, 0).copy() for operand in operands]
    origin = np.broadcast_to(np.arange(len(rows[0])), rows[0].T.shape).T.copy()
    for low, high in _bitonic_stages(len(origin)):
        pairs = [(row[low], row[high]) for row in rows]
        (before,) = site.context.apply(comparator, *(x for pair in pairs for x in pair))
        (after,) = site.context.apply(comparator, *(x for pair in pairs for x in pair[::-1]))
        origins = origin[low], origin[high]
        swap = np.where(before == after, origins[0] > origins[1], after)
        for row, (x, y) in zip([*rows, origin], [*pairs, origins], strict=True):
            row[low], row[high] = np.where(swap, y, x), np.where(swap, x, y)
    return packed(site, [np.moveaxis(row, 0, axis) for row in rows])


def _bitonic_stages(length: int) -> Iterator[tuple[Array, Array]]:
    """Yields the pairs that each stage compares, without those that reach past the end."""
    positions = np.arange(length)
    for level in range(1, max(length - 1, 0).bit_length() + 1):
        for mask in ((1 << level) - 1, *(1 << bit for bit in reversed(range(level - 1)))):
            partners = positions ^ mask
            low = positions[(positions < partners) & (partners < length)]
            yield low, low ^ mask


@kernel("topk", "custom-call:TopK", "custom-call:__gpu$TopK")
def top_k(site: OpSite, x: Array) -> Value:
    site.reserve(x.size)
    key = total_order_key(x)
    order = np.argsort(~key if site.instruction.flag("largest", True) else key, kind="stable")
    indices = order[..., : site.instruction.shape.elements[0].dims[-1]]
    return np.take_along_axis(x, indices, -1), indices
