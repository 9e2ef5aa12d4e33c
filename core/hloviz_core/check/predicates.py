"""Notices the conditions that no input tried has met, solves for them, and forces them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hloviz_core.check.region import Region, RegionNode
from hloviz_core.check.trials import Number
from hloviz_core.interpret.arrays import Value, leaves, working
from hloviz_core.interpret.machine import PerDevice
from hloviz_core.ir.element_types import INTEGER, integer_range
from hloviz_core.ir.walk import reached

_DECIDING = frozenset(("and", "compare", "is-finite", "or"))
_MOVING = frozenset(
    """all-gather bitcast broadcast collective-permute dynamic-slice gather reshape reverse slice
    transpose""".split()  # noqa: SIM905
)
_MAX_DEPTH = 200  # instructions between a condition and an input

Solution = dict[int, Number]
"""By an input's seed, the number to fill it with."""


@dataclass
class Predicates:
    """Notes the values that each condition takes, and gives the `forced` ones another."""

    forced: Mapping[RegionNode, bool] = field(default_factory=dict)
    _seen: dict[RegionNode, set[bool]] = field(default_factory=dict)
    _operands: dict[RegionNode, list[int]] = field(default_factory=dict)  # a hash for each run

    def begin_run(self) -> None:
        for hashes in self._operands.values():
            hashes.append(0)

    def pass_on(
        self, node: RegionNode, operands: Sequence[PerDevice], results: list[Value], notes: bool
    ) -> list[Value]:
        """Returns a condition's results, or its forced value. With `notes` it records them."""
        arrays = list(leaves(tuple(results)))
        if node in self.forced:
            return [np.full(each.shape, self.forced[node]) for each in arrays]
        is_noted = notes and node.opcode in _DECIDING
        if is_noted and len(seen := self._seen.setdefault(node, set())) < 2:
            seen.update(value for x in arrays for value in (True, False) if (x == value).any())
            sides = [working(next(leaves(each[0]))) for each in operands]
            if node.instruction.string("direction") in ("LT", "LE", "GT", "GE"):
                seen.update((True, False) * bool((sides[0] == sides[1]).any()))  # at its boundary
            hashes = self._operands.setdefault(node, [0])
            hashes[-1] = hash((hashes[-1], *(x.reshape(-1)[:64].tobytes() for x in sides)))
        return results

    def unmet(self, region: Region) -> dict[RegionNode, bool]:
        """The conditions that bear on the rewrite and kept one value, each with the other value."""
        bearing, outer = set(region.unshared), set(region.nodes)
        for node in reversed(region.all_nodes):
            if node in bearing and (not node.is_shared or node.shape.element_type == "pred"):
                bearing.update(node.operands)
        return {
            node: not next(iter(seen))
            for node, seen in self._seen.items()
            if len(seen) == 1
            and node in bearing
            and not node.is_constant
            # A loop's counter runs alike on all inputs, so what it never meets is not chance.
            and (node in outer or len(set(self._operands[node]) - {0}) > 1)
            and not _is_decided_by_range(node)
        }


def may_be_forced(node: RegionNode) -> bool:
    """Whether a condition may take either value. An `and` or `or` needs independent operands."""
    if node.opcode not in ("and", "or"):
        return True
    one, other = (
        {x for x in reached([each], lambda n: n.operands) if x.is_input} for each in node.operands
    )
    return bool(one and other) and one.isdisjoint(other)


def solutions(region: Region, node: RegionNode, target: Number) -> Iterator[Solution]:
    """Guesses at inputs that give a node this value. Only a run shows whether one does."""
    starts = {
        each: _element(loop.operands[0], each.term.origin()[1])
        for loop in region.all_nodes
        for body in loop.bodies
        for each in body.nodes
        if each.is_input
    }
    for offset in (0, 1, -1) if node.shape.element_type == "pred" else (0,):
        try:
            yield _Solver(starts, offset).solve(node, target, _MAX_DEPTH)
        except (ArithmeticError, ValueError):  # no number gives it
            continue


def _element(node: RegionNode, path: Sequence[int]) -> RegionNode:
    for index in path:
        node = node.operands[index] if node.opcode == "tuple" else node
    return node


_INVERSES: dict[str, Callable[[Number], Number]] = {
    "abs": abs,
    "convert": lambda y: y,
    "exponential": math.log,
    "log": math.exp,
    "negate": lambda y: -y,
    "rsqrt": lambda y: y**-2,
    "sqrt": lambda y: y * y,
    "tanh": math.atanh,
}


@dataclass
class _Solver:
    """Undoes one operation after another, from a condition back to the inputs."""

    starts: Mapping[RegionNode, RegionNode]  # for a loop's state, what it is on the first trip
    offset: int  # from equality, for the operands of a comparison
    visited: set[RegionNode] = field(default_factory=set)

    def solve(self, node: RegionNode, y: Number, depth: int) -> Solution:
        node = self.starts.get(node, node)
        if node.is_input:
            return {node.seed: y}
        if node.is_constant or not depth or node in self.visited:
            return {}
        self.visited.add(node)
        found: Solution = {}
        for operand, value in self._operand_values(node, y):
            found = self.solve(operand, value, depth - 1) | found
        return found

    def _operand_values(self, node: RegionNode, y: Number) -> list[tuple[RegionNode, Number]]:
        opcode, operands = node.opcode, node.operands
        if opcode in _INVERSES:
            return [(operands[0], _INVERSES[opcode](y))]
        if node.shape.element_type == "pred" and opcode != "compare":
            return [(each, y if opcode != "not" else not y) for each in operands]
        if opcode in ("select", "clamp"):
            return [(each, y) for each in operands[1 : 3 if opcode == "select" else 2]]
        if len(operands) != 2 or not node.instruction.facts.elementwise:
            return [(each, y) for each in operands[:1]]
        if opcode == "multiply" and operands[0] is operands[1]:
            return [(operands[0], math.sqrt(y))]
        is_first = not operands[0].is_constant
        unknown, other = operands if is_first else operands[::-1]
        if (c := _constant(other)) is None:
            c = int(opcode in ("multiply", "divide"))
        modulus = 1 << INTEGER.get(node.shape.element_type, 0)
        return [(unknown, self._undone(opcode, y, c, is_first, modulus)), (other, c)]

    def _undone(self, opcode: str, y: Number, c: Number, is_first: bool, modulus: int) -> Number:
        """The x for which `opcode(x, c)` is y, or without `is_first`, `opcode(c, x)`."""
        if opcode == "multiply" and modulus > 1 and c % 2:
            return int(y) * pow(int(c), -1, modulus)
        whole = modulus > 1
        inverses: dict[str, Callable[[], Number]] = {
            "add": lambda: y - c,
            "compare": lambda: c + self.offset,
            "divide": lambda: y * c if is_first else c / y,
            "multiply": lambda: y // c if whole else y / c,
            "shift-left": lambda: int(y) >> min(int(c), 64),
            "shift-right-arithmetic": lambda: int(y) << min(int(c), 64),
            "shift-right-logical": lambda: int(y) << min(int(c), 64),
            "subtract": lambda: y + c if is_first else c - y,
            "xor": lambda: int(y) ^ int(c),
        }
        return inverses.get(opcode, lambda: y)()


def _constant(node: RegionNode) -> Number | None:
    """One of the values of a constant, or of a broadcast of one."""
    while node.opcode in _MOVING or node.opcode == "convert":
        node = node.operands[0]
    if node.opcode != "constant" or not (node.shape.is_array and node.shape.size):
        return None
    number: Number = node.literal.real.item(0)
    return number


def _is_decided_by_range(node: RegionNode) -> bool:
    """Whether the ranges of a comparison's operands lie apart, so that it has only one value."""
    if node.opcode != "compare":
        return False
    (low, high), (other_low, other_high) = (_range(each, 8) for each in node.operands)
    return node.operands[0] is node.operands[1] or high < other_low or other_high < low


def _range(node: RegionNode, depth: int) -> tuple[Number, Number]:
    """Bounds on all of a node's values but NaN."""
    element_type, opcode = node.shape.element_type, node.opcode
    widest: tuple[Number, Number] = (0, 1) if element_type == "pred" else (-math.inf, math.inf)
    widest = integer_range(element_type) if element_type in INTEGER else widest
    if opcode == "constant" and node.shape.is_array and node.shape.size:
        values = node.literal.real
        return values.min().item(), values.max().item()
    if not depth or len(node.operands) > 3 or opcode == "collective-permute":
        return widest
    ranges = [_range(each, depth - 1) for each in node.operands]
    lows, highs = ([each[end] for each in ranges] for end in (0, 1))
    found = widest
    if opcode in _MOVING - {"bitcast"} or (opcode == "convert" and math.isfinite(sum(ranges[0]))):
        found = (math.floor(lows[0]), math.ceil(highs[0])) if opcode == "convert" else ranges[0]
    elif opcode in ("iota", "partition-id", "replica-id"):
        found = 0, max(node.shape.dims, default=1 << 20) - 1
    elif opcode in ("add", "subtract"):
        other = ranges[1] if opcode == "add" else (-highs[1], -lows[1])
        found = lows[0] + other[0], highs[0] + other[1]
    elif opcode in ("maximum", "minimum"):
        found = (max(lows), max(highs)) if opcode == "maximum" else (min(lows), min(highs))
    elif opcode == "clamp":
        found = min(max(lows[:2]), lows[2]), min(max(highs[:2]), highs[2])
    elif opcode == "select":
        found = min(lows[1:]), max(highs[1:])
    elif opcode == "and" and max(lows) >= 0:
        found = 0, min(high for low, high in ranges if low >= 0)
    elif opcode == "remainder" and lows[1] > 0:
        found = 0 if lows[0] >= 0 else 1 - highs[1], highs[1] - (element_type in INTEGER)
    elif opcode in ("cosine", "logistic", "sign", "sine", "tanh"):
        found = -1, 1
    elif opcode in ("abs", "exponential", "sqrt") and element_type not in INTEGER:
        found = 0, math.inf
    return found if widest[0] <= found[0] <= found[1] <= widest[1] else widest
