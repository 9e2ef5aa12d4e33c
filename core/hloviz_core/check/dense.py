"""Runs a region on whole arrays, on all its devices."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hloviz_core.check.arithmetic import Arithmetic
from hloviz_core.check.comparison import Outputs
from hloviz_core.check.feeds import Feed
from hloviz_core.check.promises import run_checking_promises
from hloviz_core.check.region import LoopBody, Region, RegionNode
from hloviz_core.interpret.arrays import Array, by_leaf, element_at, map_distinct
from hloviz_core.interpret.budget import INSTRUCTION_WORK, CannotRun
from hloviz_core.interpret.machine import PerDevice


class DenseRun:
    """One run. It goes into the loops that only one version has, so that they can be perturbed."""

    def __init__(self, region: Region, feed: Feed, arithmetic: Arithmetic) -> None:
        self._region = region
        self._feed = feed
        self._arithmetic = arithmetic

    def outputs(self) -> list[Outputs]:
        pairs = self._region.pairs
        wanted = [node for pair in pairs for node in (pair.before, pair.after)]
        values, outputs = self._run(self._region.nodes, wanted, self._input), []
        for pair in pairs:
            columns = zip(by_leaf(values[pair.before]), by_leaf(values[pair.after]), strict=True)
            named = zip(pair.before.shape.named_leaves(pair.label).items(), columns, strict=True)
            for (label, shape), (before, after) in named:
                if len({each.shape for each in (*before, *after)}) > 1:
                    raise CannotRun(f"the dynamic size of {label} differs by version or by device")
                if before[0].size:
                    shape = shape.with_dims(before[0].shape)
                    outputs.append(Outputs(pair, label, shape, _rows(before), _rows(after)))
        return outputs

    def _input(self, node: RegionNode) -> PerDevice:
        arrays = self._feed.arrays(node, self._region.devices)
        return map_distinct(partial(self._arithmetic.admit, node), arrays)

    def _run(
        self,
        nodes: Sequence[RegionNode],
        wanted: Sequence[RegionNode],
        given: Callable[[RegionNode], PerDevice],
    ) -> dict[RegionNode, PerDevice]:
        uses = Counter([*wanted, *(operand for node in nodes for operand in node.operands)])
        values: dict[RegionNode, PerDevice] = {}
        for node in nodes:
            operands = [values[each] for each in node.operands]
            values[node] = given(node) if node.is_input else self._compute(node, operands)
            for operand in node.operands:
                uses[operand] -= 1
                if not uses[operand]:
                    del values[operand]
        return values

    def _compute(self, node: RegionNode, operands: list[PerDevice]) -> PerDevice:
        if node.opcode == "tuple":
            return [tuple(each[d] for each in operands) for d in range(self._region.devices.total)]
        if isinstance(index := node.term.head, int):
            return [each[index] for each in operands[0]]
        if node.bodies:
            return self._loop(node, operands[0])
        return run_checking_promises(self._arithmetic, node, operands)

    def _loop(self, node: RegionNode, state: PerDevice) -> PerDevice:
        """Obeys known_trip_count, as XLA's runtimes do. The budget ends an endless loop."""
        (condition, body), stated, trip = node.bodies, node.instruction.known_trip_count, 0
        while stated is None or trip < stated:
            goes_on = {True} if stated else set(map(bool, self._call(condition, state)))
            if len(goes_on) > 1:  # the interpreter lets each device go its own way
                return self._arithmetic.apply(node, node.instruction, node.operand_shapes, [state])
            if not goes_on.pop():
                break
            state, trip = self._call(body, state), trip + 1
            self._arithmetic.spend(INSTRUCTION_WORK)
        return state

    def _call(self, body: LoopBody, state: PerDevice) -> PerDevice:
        def given(node: RegionNode) -> PerDevice:
            return [element_at(value, node.term.origin()[1]) for value in state]

        return self._run(body.nodes, [body.root], given)[body.root]


def _rows(arrays: Sequence[Array]) -> Array:
    return np.stack([each.reshape(-1) for each in arrays])
