"""Runs a region on whole arrays, on all its devices."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from hloviz_core.check.arithmetic import Arithmetic
from hloviz_core.check.feeds import Feed
from hloviz_core.check.outputs import Output
from hloviz_core.check.region import Body, Node, Region
from hloviz_core.interpret.arrays import Array, element_at, leaves
from hloviz_core.interpret.budget import CannotRun
from hloviz_core.interpret.inputs import named_leaves
from hloviz_core.interpret.machine import PerDevice


def run_dense(region: Region, feed: Feed, arithmetic: Arithmetic) -> list[Output]:
    def given(node: Node) -> PerDevice:
        arrays = feed.arrays(node, arithmetic.executor.devices)
        distinct = {id(each): each for each in arrays}
        admitted = {key: arithmetic.admit(node, each) for key, each in distinct.items()}
        return [admitted[id(each)] for each in arrays]

    pairs = region.pairs + region.premises
    wanted = [node for pair in pairs for node in (pair.before, pair.after)]
    values = _Run(region, arithmetic).nodes(region.nodes, wanted, given)
    outputs = []
    for number, pair in enumerate(pairs):
        columns = zip(_by_leaf(values[pair.before]), _by_leaf(values[pair.after]), strict=True)
        named = zip(named_leaves(pair.label, pair.before.shape), columns, strict=True)
        for (label, shape), (before, after) in named:
            if len({each.shape for each in (*before, *after)}) > 1:
                raise CannotRun(f"the dynamic size of {label} differs by version or by device")
            if before[0].size:
                is_premise = number >= len(region.pairs)
                shape = shape.with_dims(before[0].shape)
                outputs.append(Output(pair, label, shape, is_premise, _rows(before), _rows(after)))
    return outputs


def _by_leaf(values: PerDevice) -> list[tuple[Array, ...]]:
    return list(zip(*map(leaves, values), strict=True))


def _rows(arrays: Sequence[Array]) -> Array:
    return np.stack([each.reshape(-1) for each in arrays])


class _Run:
    """Goes into loops and branches that only one version has, so that they can be shaken too."""

    def __init__(self, region: Region, arithmetic: Arithmetic) -> None:
        self._region = region
        self._arithmetic = arithmetic

    def nodes(
        self, nodes: Sequence[Node], wanted: Sequence[Node], given: Callable[[Node], PerDevice]
    ) -> dict[Node, PerDevice]:
        uses = Counter([*wanted, *(operand for node in nodes for operand in node.operands)])
        values: dict[Node, PerDevice] = {}
        for node in nodes:
            operands = [values[each] for each in node.operands]
            values[node] = given(node) if node.is_input else self._compute(node, operands)
            for operand in node.operands:
                uses[operand] -= 1
                if not uses[operand]:
                    del values[operand]
        return values

    def _compute(self, node: Node, operands: list[PerDevice]) -> PerDevice:
        if node.opcode == "tuple":
            devices = range(self._arithmetic.executor.devices.total)
            return [tuple(each[device] for each in operands) for device in devices]
        if self._arithmetic.precise and not node.is_shared:
            if node.opcode == "while":
                return self._loop(node, operands[0])
            if node.opcode == "conditional" and (selector := _agreed(operands[0])) is not None:
                index = int(not selector) if isinstance(selector, bool) else selector
                branch = index if 0 <= index < len(operands) - 1 else -1
                return self._call(self._region.bodies(node)[branch], operands[1:][branch])
        return self._plainly(node, operands)

    def _plainly(self, node: Node, operands: list[PerDevice]) -> PerDevice:
        term = node.term
        return self._arithmetic.apply(node, term.instruction, term.operand_shapes, operands)

    def _loop(self, node: Node, state: PerDevice) -> PerDevice:
        """The machine's budget ends one that does not end."""
        condition, body = self._region.bodies(node)
        while goes_on := _agreed(self._call(condition, state)):
            state = self._call(body, state)
            self._arithmetic.executor.count_trip(node.name)
        return self._plainly(node, [state]) if goes_on is None else state

    def _call(self, body: Body, argument: PerDevice) -> PerDevice:
        def given(node: Node) -> PerDevice:
            return [element_at(value, node.term.origin()[1]) for value in argument]

        return self.nodes(body.nodes, [body.root], given)[body.root]


def _agreed(scalars: PerDevice) -> int | None:
    """None where devices differ."""
    found = {array.item() for array in leaves(tuple(scalars))}
    return found.pop() if len(found) == 1 else None
