"""Pads that add nothing, that merge, or that a window can do for itself."""

from hloviz_core.ir.dimensions import Pad, Padding, Range, Window
from hloviz_core.passes.algsimp.make import broadcast_to, resized, sliced
from hloviz_core.passes.algsimp.match import algebraic, repeated_scalar, same_scalar, splat
from hloviz_core.rewrite.build import clone
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace


def _crops(pad: Node) -> bool:
    return any(each.low < 0 or each.high < 0 for each in pad.padding)


def _widened(window: Window, pads: list[Pad]) -> Window | None:
    """Returns a window that does this padding too, or None where no window can."""
    if any(min(pad) < 0 or pad.interior for pad in pads):
        return None
    if any(min(each.low, each.high) < 0 or each.base_dilation != 1 for each in window):
        return None
    return Window(
        each._replace(low=each.low + pad.low, high=each.high + pad.high)
        for each, pad in zip(window, pads, strict=True)
    )


@algebraic(on="pad")
def pad_adding_nothing(pad: Node, x: Node, _: Node) -> Outcome:
    """pad(x, v) -> x, where no padding is added"""
    if x.shape.dims != pad.shape.dims or _crops(pad):
        return Decline(f"its padding is {pad.padding}")
    return Replace(x, because=f"it adds nothing to {x.name}")


@algebraic(on="pad")
def pad_of_its_own_value(pad: Node, x: Node, value: Node) -> Outcome:
    """pad(broadcast(v), v) -> broadcast(v) and pad(empty, v) -> broadcast(v)"""
    inside = repeated_scalar(x)
    if x.shape.size and not (inside and same_scalar(inside, value)):
        return Decline(f"{x.name} may hold other values than {value.name}")
    because = f"every element of the result is {value.name}"
    return Replace(broadcast_to(value, pad.shape), because=because)


@algebraic(on="pad")
def negative_pad_as_slice(pad: Node, x: Node, value: Node) -> Outcome:
    """pad(x, v) with negative edges -> slice(pad(x, v))"""
    if not _crops(pad):
        return Decline("none of its edges is negative")
    growth = Padding(
        Pad(max(0, low), max(0, high), interior) for low, high, interior in pad.padding
    )
    ranges, dims = [], []
    for (low, high, _), size in zip(pad.padding, pad.shape.dims, strict=True):
        ranges.append(Range(max(0, -low), max(0, -low) + size))
        dims.append(ranges[-1].limit + max(0, -high))
    shape = resized(pad.shape, dims)
    grown = x if shape.dims == x.shape.dims else clone(pad, x, value, shape=shape, padding=growth)
    return Replace(sliced(grown, pad.shape, ranges), because="a negative edge cuts elements off")


@algebraic(on="pad", of="pad")
def pad_of_pad(outer: Node, inner: Node, value: Node) -> Outcome:
    """pad(pad(x, v), v) -> pad(x, v)"""
    x, inner_value = inner.operands
    if not same_scalar(value, inner_value):
        return Decline(f"{inner.name} may pad with another value than {value.name}")
    if _crops(inner) or _crops(outer):
        return Decline("one of the two has a negative edge")
    if any(each.interior for each in outer.padding):
        return Decline(f"its interior padding spreads out the edges of {inner.name} too")
    padding = Padding(
        Pad(first.low + second.low, first.high + second.high, first.interior)
        for first, second in zip(inner.padding, outer.padding, strict=True)
    )
    because = f"both pad with {value.name}, so their edges add up"
    return Replace(clone(outer, x, value, padding=padding), because=because)


@algebraic(on="convolution", of="pad", exact=False)
def convolution_of_pad(convolution: Node, pad: Node, kernel: Node) -> Outcome:
    """convolution(pad(x, 0), k) -> convolution(x, k), with the padding in its window

    A backend may skip a window's padding, where 0 times an infinite weight would be NaN.
    """
    x, value = pad.operands
    if splat(value) != 0:
        return Decline(f"{pad.name} does not pad with the constant 0")
    axes = convolution.convolution_dimensions
    if any(pad.padding[axes.input_batch] + pad.padding[axes.input_feature]):
        return Decline(f"{pad.name} pads the batch or the features")
    window = _widened(convolution.window, [pad.padding[axis] for axis in axes.input_spatial])
    if window is None or x.shape.size == 0:
        return Decline("the input is cropped, dilated or empty")
    because = f"its window can add the zeros that {pad.name} adds"
    return Replace(clone(convolution, x, kernel, window=window), because=because)
