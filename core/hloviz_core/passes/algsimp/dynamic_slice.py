"""Reads and writes at positions that are computed: dynamic-slice, its update, and gather.

XLA clamps each start so that the window fits. An axis that is taken whole thus starts at 0.
"""

from collections.abc import Sequence

from hloviz_core.ir import Shape
from hloviz_core.ir.dimensions import Pad, Padding, Range
from hloviz_core.passes.algsimp.make import broadcast_to, sliced
from hloviz_core.passes.algsimp.match import algebraic, repeated_scalar, same_scalar, splat
from hloviz_core.rewrite.build import clone, op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace

_UNKNOWN_START = Decline("where it starts is not a constant")


def _constant_starts(indices: Sequence[Node], whole: Shape, window: Shape) -> list[int] | None:
    if len(indices) != whole.rank:
        return None
    starts = []
    for index, size, taken in zip(indices, whole.dims, window.dims, strict=True):
        start = 0 if size == taken else splat(index)
        if not isinstance(start, int):
            return None
        starts.append(max(0, min(start, size - taken)))
    return starts


def _window(node: Node) -> tuple[tuple[int, ...], tuple[Node, ...]]:
    """The sizes and the start indices of a dynamic-slice or an update."""
    operands = node.operands
    if node.opcode == "dynamic-slice":
        return node.shape.dims, operands[1:]
    return operands[1].shape.dims, operands[2:]


def _same_window(first: Node, second: Node) -> bool:
    (sizes, starts), (other_sizes, other_starts) = _window(first), _window(second)
    return sizes == other_sizes and all(map(same_scalar, starts, other_starts))


@algebraic(on="dynamic-slice")
def dynamic_slice_as_slice(node: Node, x: Node, *indices: Node) -> Outcome:
    """dynamic-slice(x, constants) -> slice(x) or x"""
    starts = _constant_starts(indices, x.shape, node.shape)
    if starts is None:
        return _UNKNOWN_START
    ranges = [
        Range(start, start + size) for start, size in zip(starts, node.shape.dims, strict=True)
    ]
    because = f"clamped to fit within {x.name}, it always starts at {starts}"
    return Replace(sliced(x, node.shape, ranges), because=because)


@algebraic(on="dynamic-slice", of="broadcast")
def dynamic_slice_of_broadcast(node: Node, source: Node, *_: Node) -> Outcome:
    """dynamic-slice(broadcast(x)) -> broadcast(x), where it cuts only added axes"""
    (x,) = source.operands
    if any(node.shape.dims[axis] != source.shape.dims[axis] for axis in source.dimensions):
        return Decline(f"it cuts an axis of {x.name}")
    because = f"wherever it starts, it finds the same copies of {x.name}"
    return Replace(broadcast_to(x, node.shape, source.dimensions), because=because)


@algebraic(on="dynamic-slice", of="dynamic-update-slice")
def dynamic_slice_of_update(node: Node, source: Node, *_: Node) -> Outcome:
    """dynamic-slice(dynamic-update-slice(x, u, i), i) -> u"""
    if not _same_window(node, source):
        return Decline(f"it may read another window than {source.name} writes")
    return Replace(source.operands[1], because=f"it reads back just what {source.name} writes")


@algebraic(on="dynamic-update-slice")
def update_of_all_or_nothing(node: Node, x: Node, update: Node, *_: Node) -> Outcome:
    """dynamic-update-slice(x, u, i) -> u where u covers x, and x where u is empty"""
    if update.shape.dims == x.shape.dims:
        return Replace(update, because=f"{update.name} overwrites all of {x.name}")
    if update.shape.size == 0:
        return Replace(x, because=f"{update.name} has no elements")
    return Decline(f"{update.name} overwrites part of {x.name}")


@algebraic(on="dynamic-update-slice", of="dynamic-slice", at=1)
def update_with_own_slice(node: Node, x: Node, update: Node, *_: Node) -> Outcome:
    """dynamic-update-slice(x, dynamic-slice(x, i), i) -> x"""
    if update.operand(0) != x or not _same_window(node, update):
        return Decline(f"{update.name} may come from elsewhere than this window of {x.name}")
    return Replace(x, because=f"it writes back what {x.name} already holds there")


@algebraic(on="dynamic-update-slice", of="dynamic-update-slice")
def update_of_update(outer: Node, inner: Node, *rest: Node) -> Outcome:
    """dynamic-update-slice(dynamic-update-slice(x, u, i), v, i) -> dynamic-update-slice(x, v, i)"""
    if not _same_window(outer, inner):
        return Decline(f"it may write another window than {inner.name} does")
    because = f"it overwrites all that {inner.name} writes"
    return Replace(clone(outer, inner.operand(0), *rest), because=because)


@algebraic(on="dynamic-update-slice")
def update_as_pad(node: Node, x: Node, update: Node, *indices: Node) -> Outcome:
    """dynamic-update-slice(broadcast(v), u, constants) -> pad(u, v)"""
    value = repeated_scalar(x)
    if value is None:
        return Decline(f"{x.name} is not a broadcast of a scalar")
    starts = _constant_starts(indices, x.shape, update.shape)
    if starts is None:
        return _UNKNOWN_START
    padding = Padding(
        Pad(start, size - taken - start)
        for start, size, taken in zip(starts, x.shape.dims, update.shape.dims, strict=True)
    )
    because = f"it puts {update.name} at {starts}, with {value.name} all around"
    return Replace(op("pad", node.shape, update, value, padding=padding), because=because)


@algebraic(on="gather")
def gather_of_broadcast(gather: Node, source: Node, _: Node) -> Outcome:
    """gather(broadcast(v), i) -> broadcast(v), for a scalar v"""
    value = repeated_scalar(source)
    if value is None:
        return Decline(f"{source.name} is not a broadcast of a scalar")
    if source.shape.size == 0:
        return Decline(f"{source.name} has no elements to gather")
    return Replace(broadcast_to(value, gather.shape), because=f"every index finds {value.name}")
