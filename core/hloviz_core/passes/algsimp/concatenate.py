"""Concatenations with fewer operands, or none at all."""

from itertools import pairwise

from hloviz_core.ir.dimensions import Pad, Padding, Range
from hloviz_core.passes.algsimp.make import resized, sliced
from hloviz_core.passes.algsimp.match import algebraic, has_one_user, repeated_scalar
from hloviz_core.rewrite.build import Value, clone, op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace
from hloviz_core.words import counted


def _joined(concatenate: Node, pieces: list[Value]) -> Value:
    return pieces[0] if len(pieces) == 1 else clone(concatenate, *pieces)


def _continues(first: Node, second: Node, axis: int) -> bool:
    """Whether both are slices of one array, and the second begins where the first ends."""
    if first.opcode != "slice" or second.opcode != "slice" or first.operands != second.operands:
        return False
    return all(
        a.limit == b.start and a.stride == b.stride == 1 if each == axis else a == b
        for each, (a, b) in enumerate(zip(first.ranges, second.ranges, strict=True))
    )


def _one_slice(run: list[Node], axis: int) -> Value:
    first = run[0]
    if len(run) == 1:
        return first
    ranges = list(first.ranges)
    ranges[axis] = Range(ranges[axis].start, run[-1].ranges[axis].limit)
    shape = resized(first.shape, [len(range(*part)) for part in ranges])
    return sliced(first.operand(0), shape, ranges)


@algebraic(on="concatenate")
def concatenate_with_nothing(concatenate: Node) -> Outcome:
    """concatenate(x) -> x and concatenate(x, empty, y) -> concatenate(x, y)"""
    (axis,), operands = concatenate.dimensions, concatenate.operands
    pieces: list[Value] = [each for each in operands if each.shape.dims[axis]] or [operands[0]]
    if len(pieces) == len(operands) > 1:
        return Decline("it has several operands, and each adds to the length")
    because = f"its whole length along axis {axis} comes from {counted(len(pieces), 'operand')}"
    return Replace(_joined(concatenate, pieces), because=because)


@algebraic(on="concatenate")
def concatenate_of_slices(concatenate: Node) -> Outcome:
    """concatenate(x[a:b], x[b:c]) -> x[a:c]"""
    (axis,), operands = concatenate.dimensions, concatenate.operands
    runs = [[operands[0]]]
    for before, operand in pairwise(operands):
        if not _continues(before, operand, axis):
            runs.append([])
        runs[-1].append(operand)
    if len(runs) == len(operands):
        return Decline("no two neighbouring operands are adjoining slices of one array")
    source = max(runs, key=len)[0].operand(0)
    return Replace(
        _joined(concatenate, [_one_slice(run, axis) for run in runs]),
        because=f"it joins slices that already adjoin in {source.name}",
    )


@algebraic(on="concatenate")
def concatenate_of_concatenate(outer: Node) -> Outcome:
    """concatenate(concatenate(x, y), z) -> concatenate(x, y, z)"""
    operands = outer.operands
    for position, inner in enumerate(operands):
        if inner.opcode != "concatenate" or inner.dimensions != outer.dimensions:
            continue
        if has_one_user(inner) and operands.count(inner) == 1:
            pieces = (*operands[:position], *inner.operands, *operands[position + 1 :])
            because = f"{inner.name} joins along the same axis, and nothing else uses it"
            return Replace(clone(outer, *pieces), because=because)
    return Decline("no operand is a concatenate along the same axis that is used only once")


@algebraic(on="concatenate")
def concatenate_as_pad(concatenate: Node) -> Outcome:
    """concatenate(x, broadcast(v)) -> pad(x, v), on either side"""
    (axis,), operands = concatenate.dimensions, concatenate.operands
    if len(operands) != 2:
        return Decline(f"it has {counted(len(operands), 'operand')}, not 2")
    first, second = operands
    if value := repeated_scalar(second):
        x, pad = first, Pad(high=second.shape.dims[axis])
    elif value := repeated_scalar(first):
        x, pad = second, Pad(low=first.shape.dims[axis])
    else:
        return Decline("neither operand is a broadcast of a scalar")
    padding = Padding(pad if each == axis else Pad() for each in range(x.shape.rank))
    because = f"all that it adds to {x.name} is copies of {value.name}"
    return Replace(op("pad", concatenate.shape, x, value, padding=padding), because=because)
