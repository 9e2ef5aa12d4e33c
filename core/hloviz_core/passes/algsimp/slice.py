"""Slices that can read from further up."""

from hloviz_core.ir.dimensions import Pad, Range
from hloviz_core.passes.algsimp.make import broadcast_to, resized, sliced
from hloviz_core.passes.algsimp.match import algebraic
from hloviz_core.rewrite.build import iota
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace


def _as_range(positions: range) -> Range:
    """The tightest way to write a slice of these positions."""
    if not positions:
        return Range(0, 0)
    return Range(positions[0], positions[-1] + 1, positions.step if len(positions) > 1 else 1)


def _within(taken: range, held: range) -> Range | None:
    """The positions `taken` as a slice of those `held`, if all of them are held."""
    if not taken or not all(each in held for each in (*taken[:2], taken[-1])):
        return None
    stride = max(1, taken.step // held.step)
    return _as_range(range(held.index(taken[0]), held.index(taken[-1]) + 1, stride))


def _unpadded(pad: Pad, size: int) -> range:
    """Where the operand's elements lie along a padded axis."""
    step = pad.interior + 1
    return range(pad.low, pad.low + (size - 1) * step + 1, step)


@algebraic(on="slice")
def slice_of_everything(node: Node, x: Node) -> Outcome:
    """slice(x) -> x, where it takes every element"""
    if x.shape.dims != node.shape.dims:
        return Decline(f"it takes only {node.shape.without_layout} of {x.shape.without_layout}")
    return Replace(x, because=f"it takes all of {x.name}")


@algebraic(on="slice", of="slice")
def slice_of_slice(outer: Node, inner: Node) -> Outcome:
    """slice(slice(x)) -> slice(x)"""
    (x,) = inner.operands
    ranges = [
        _as_range(range(*first)[slice(*second)])
        for first, second in zip(inner.ranges, outer.ranges, strict=True)
    ]
    return Replace(sliced(x, outer.shape, ranges), because=f"it can read straight from {x.name}")


@algebraic(on="slice", of="iota")
def slice_of_iota(node: Node, source: Node) -> Outcome:
    """slice(iota) -> iota, where it still counts 0, 1, 2, ..."""
    start, _, stride = node.ranges[source.iota_dimension]
    if (start, stride) != (0, 1):
        return Decline(f"it counts from {start} in steps of {stride}")
    return Replace(
        iota(node.shape, source.iota_dimension),
        because=f"it keeps the first values of {source.name}",
    )


@algebraic(on="slice", of="broadcast")
def slice_of_broadcast(node: Node, source: Node) -> Outcome:
    """slice(broadcast(x)) -> broadcast(slice(x))"""
    (x,), axes = source.operands, source.dimensions
    shape = resized(x.shape, [node.shape.dims[axis] for axis in axes])
    part = sliced(x, shape, [node.ranges[axis] for axis in axes])
    because = f"only the part of {x.name} that is kept needs repeating"
    return Replace(broadcast_to(part, node.shape, axes), because=because)


@algebraic(on="slice", of="concatenate")
def slice_of_concatenate(node: Node, source: Node) -> Outcome:
    """slice(concatenate(x, y)) -> slice(x), where it lies within one operand"""
    (axis,), ranges = source.dimensions, list(node.ranges)
    start = 0
    for piece in source.operands:
        end = start + piece.shape.dims[axis]
        if inside := _within(range(*ranges[axis]), range(start, end)):
            ranges[axis] = inside
            because = f"all that it takes comes from {piece.name}"
            return Replace(sliced(piece, node.shape, ranges), because=because)
        start = end
    return Decline(f"it does not lie within one operand of {source.name}")


@algebraic(on="slice", of="pad")
def slice_of_pad(node: Node, source: Node) -> Outcome:
    """slice(pad(x, v)) -> slice(x) or broadcast(v), where it takes only the one or the other"""
    x, value = source.operands
    ranges = []
    for part, pad, size in zip(node.ranges, source.padding, x.shape.dims, strict=True):
        held = _unpadded(pad, size)
        if part.limit <= held.start or part.start >= held.stop:
            return Replace(broadcast_to(value, node.shape), because="all that it takes is padding")
        if inside := _within(range(*part), held):
            ranges.append(inside)
    if len(ranges) < x.shape.rank:
        return Decline(f"it may take both padding and elements of {x.name}")
    return Replace(sliced(x, node.shape, ranges), because="it takes none of the padding")
