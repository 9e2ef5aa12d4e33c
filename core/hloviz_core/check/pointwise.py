"""Runs a region at chosen elements only, by tracing each back to the elements that it reads.

The shapes stay the real ones, so whatever it finds is true of the whole arrays, at a cost that
does not depend on their size. Each point has inputs of its own, so one run is many trials.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from hloviz_core.check.arithmetic import Arithmetic
from hloviz_core.check.feeds import Feed
from hloviz_core.check.gathering import (
    GATHERERS,
    Gathering,
    Points,
    Site,
    is_gatherable,
    terms_read,
)
from hloviz_core.check.outputs import Output
from hloviz_core.check.region import Node, Region
from hloviz_core.interpret.arrays import Array, leaves, literal_array
from hloviz_core.interpret.budget import OverBudget
from hloviz_core.ir import Shape
from hloviz_core.ir.element_types import INTEGER

_MAX_POINTS = 2048
_MIN_POINTS = 8
_MAX_READS = 500_000  # elements in one run
_REPEATS = 8  # by how much reads along different paths may exceed the estimate


def point_count(region: Region) -> int:
    """How many elements of each pair one run can afford; 0 where it cannot run this way."""
    if region.premises or region.is_per_device or not all(map(is_gatherable, region.nodes)):
        return 0
    fan = dict.fromkeys(region.nodes, 0)
    for pair in region.pairs:
        fan[pair.before] = fan[pair.after] = 1
    for node in reversed(region.nodes):
        for operand in node.operands:
            fan[operand] = max(fan[operand], fan[node] * terms_read(node))
    count = min(_MAX_POINTS, _MAX_READS // (sum(fan.values()) * len(region.pairs)))
    return count if count >= _MIN_POINTS else 0


def choose_points(region: Region, shape: Shape, count: int, seed: int) -> Points:
    """Every element if there is room. Else many of them lie where a boundary might be."""
    lanes = np.arange(count)
    if shape.size <= count:
        return Points(lanes, lanes % shape.size)
    random = np.random.default_rng(seed)
    sizes = sorted({0, *(size for node in region.nodes for size in _boundaries(node))})
    index = []
    for size in shape.dims:
        near = random.choice([-1, 1], count) * random.choice(sizes, count)
        near = (near + random.integers(-1, 2, count)) % size
        index.append(np.where(random.random(count) < 0.3, near, random.integers(0, size, count)))
    places = np.ravel_multi_index(index, shape.dims)
    places[:3] = 0, 1, shape.size - 1
    return Points(lanes, places)


def _boundaries(node: Node) -> list[int]:
    instruction = node.term.instruction
    if node.opcode == "constant" and not node.shape.rank and node.shape.element_type in INTEGER:
        position = abs(int(literal_array(instruction.literal, node.shape)))  # if it is an index
        return [position] if position < 1 << 62 else []
    if node.opcode == "pad" and node.shape.rank:
        return [*node.shape.dims, *(abs(end) for pad in instruction.padding for end in pad)]
    if node.opcode == "concatenate":
        sizes = [each.shape.dims[instruction.dimensions[0]] for each in node.operands]
        return [*node.shape.dims, *np.cumsum(sizes).tolist()]
    return list(node.shape.dims)


class Pointwise:
    """One run. Afterwards, `reads` has the elements of each input that it took."""

    def __init__(self, region: Region, feed: Feed, arithmetic: Arithmetic) -> None:
        self.reads: list[tuple[Node, Points, Array]] = []
        self._region = region
        self._feed = feed
        self._arithmetic = arithmetic
        self._known: dict[Hashable, Array] = {}
        self._spent = 0

    def outputs(self, points: list[Points]) -> list[Output]:
        """With points for each pair of the region."""
        outputs = []
        for pair, at in zip(self._region.pairs, points, strict=True):
            before, after = (self.values(node, at)[None] for node in (pair.before, pair.after))
            outputs.append(Output(pair, pair.label, pair.before.shape, False, before, after))
        return outputs

    def values(self, root: Node, points: Points) -> Array:
        stack: list[tuple[Hashable, Gathering]] = []
        request, answer = (root, points), None
        while True:
            if answer is None:
                node, at = request
                key = node, at.lanes.tobytes(), at.places.tobytes()
                if (answer := self._known.get(key)) is None:
                    stack.append((key, self._gather(node, at)))
            if not stack:
                assert answer is not None
                return answer
            try:
                request = next(stack[-1][1]) if answer is None else stack[-1][1].send(answer)
                answer = None
            except StopIteration as done:
                answer = self._known[stack.pop()[0]] = done.value

    def _gather(self, node: Node, points: Points) -> Gathering:
        self._spent += max(points.places.size * terms_read(node), 256)
        if self._spent > _REPEATS * _MAX_READS:
            raise OverBudget("its elements depend on too many others")
        if node.is_input:
            elements = self._feed.elements(node, *points)
            self.reads.append((node, points, elements))
            return next(leaves(self._arithmetic.admit(node, elements)))
        gatherer = GATHERERS.get(node.opcode, GATHERERS["elementwise"])
        return (yield from gatherer(Site(node, self._arithmetic), points))
