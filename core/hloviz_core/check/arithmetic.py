"""Three ways to run one instruction: as declared, in higher precision, and shaken.

A shaken run is a precise one in which all that real numbers do not pin down is moved. What the
result then does is the measure of how far the precise run can be trusted, element by element.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hloviz_core.check.floats import epsilon
from hloviz_core.check.machines import Executor
from hloviz_core.check.region import Node
from hloviz_core.interpret.arrays import Array, Value, carried, leaves
from hloviz_core.interpret.machine import PerDevice
from hloviz_core.ir import Instruction, Shape

FINE = 1e-11
"""How far a shaken run moves a value: well above f64's own error, and below any other type's."""

_EXACT = frozenset(
    """abs all-gather all-to-all bitcast bitcast-convert broadcast ceil clamp collective-broadcast
    collective-permute compare complex concatenate constant dynamic-slice dynamic-update-slice
    floor gather get-tuple-element imag iota is-finite maximum minimum negate pad parameter real
    reshape reverse round-nearest-afz round-nearest-even select sign slice sort topk transpose
    tuple""".split()  # noqa: SIM905
)
CONVERSIONS = frozenset(("convert", "reduce-precision"))
_NEVER_ZERO = frozenset(("divide", "exponential", "logistic", "multiply", "power"))
_STAND_INS = (1e30, 0.3)  # for inf and NaN, with either sign


def may_round(node: Node) -> bool:
    return node.opcode not in _EXACT


@dataclass
class Arithmetic:
    """As declared, or with `precise` in higher precision."""

    executor: Executor
    precise: bool = False

    def admit(self, node: Node, value: Value) -> Value:
        """An input, on its way in."""
        return carried(value, node.shape, precise=True) if self.precise else value

    def apply(
        self,
        node: Node,
        instruction: Instruction,
        shapes: Sequence[Shape],
        operands: Sequence[PerDevice],
    ) -> list[Value]:
        """`instruction` is the node's own, or the same on only some of its elements."""
        version = node.term.frame.version
        return self.executor.execute(version, instruction, shapes, operands, self.precise)


class Shaken(Arithmetic):
    """Runs 2k and 2k + 1 move everything in opposite ways, so that one of them tips any tie.

    Only what one version computes alone is moved, and only where it rounds. So an input that
    equals a constant still does, and `>` in place of `>=` is still seen to be wrong.
    """

    def __init__(self, executor: Executor, number: int, reads_bits: bool) -> None:
        """With `reads_bits`, one version may round by hand, so the declared precision counts."""
        super().__init__(executor, precise=True)
        self._random = np.random.default_rng(number // 2)
        self._direction = -1 if number % 2 else 1
        self._stand_in = self._direction * _STAND_INS[number // 2 % len(_STAND_INS)]
        self._reads_bits = reads_bits

    def admit(self, node: Node, value: Value) -> Value:
        wide = super().admit(node, value)
        if isinstance(wide, tuple) or wide.dtype.kind not in "fc":
            return wide
        return np.where(np.isfinite(wide), wide + 0.0, self._stand_in)

    def apply(
        self,
        node: Node,
        instruction: Instruction,
        shapes: Sequence[Shape],
        operands: Sequence[PerDevice],
    ) -> list[Value]:
        if not may_round(node):
            results = super().apply(node, instruction, shapes, operands)
            if node.opcode not in ("bitcast-convert", "negate"):  # which make NaN and -0
                return results
            return [self._defined(node, result, []) for result in results]
        if not node.is_shared and node.opcode not in CONVERSIONS:
            operands = self._moved_operands(node, operands)
        results = super().apply(node, instruction, shapes, operands)
        for device, result in enumerate(results):
            result = self._defined(node, result, [each[device] for each in operands])
            results[device] = self._moved(result, self._reach(node, node))
        return results

    def _moved_operands(self, node: Node, operands: Sequence[PerDevice]) -> list[PerDevice]:
        """A sum's error follows the size of its terms, not of its result."""
        moved: list[PerDevice] = [
            [self._moved(value, self._reach(node, operand)) for value in values]
            for operand, values in zip(node.operands, operands, strict=True)
        ]
        if node.opcode == "power":  # a negative base has only whole powers
            moved[1] = list(map(_whole_kept, operands[0], operands[1], moved[1]))
        return moved

    def _reach(self, user: Node, value: Node) -> float:
        """A constant that only one version has may have been folded, in its declared type."""
        if user.is_shared:
            return 0.0
        if not (self._reads_bits or (value.is_constant and not value.is_shared)):
            return FINE if _can_lose_digits(user) else 0.0
        gap = max((epsilon(leaf.element_type) for leaf in value.shape.leaves()), default=0.0)
        return max(FINE, gap / 2 if gap > 1e-6 else gap * 2)

    def _moved(self, value: Value, reach: float) -> Value:
        if isinstance(value, tuple):
            return tuple(self._moved(each, reach) for each in value)
        if value.dtype.kind not in "fc" or not reach:
            return value
        draw = self._random.uniform(-0.5, 0.5, value.shape)
        factor = 1 + self._direction * reach * (draw + np.copysign(1, draw))
        return np.where(np.isfinite(value), value * factor, value)

    def _defined(self, node: Node, result: Value, operands: Sequence[Value]) -> Value:
        """With a number in place of each inf, NaN, -0 and underflow that arises here."""
        if isinstance(result, tuple):
            return tuple(self._defined(node, each, operands) for each in result)
        if result.dtype.kind not in "fc":
            return result
        sources = [each for each in leaves(tuple(operands)) if each.dtype.kind in "fc"]
        aligned = node.term.instruction.facts.elementwise
        tiny = np.finfo(result.dtype).tiny
        if node.opcode in _NEVER_ZERO and (lost := np.abs(result) < tiny).any():
            lost &= _throughout([(x != 0) & np.isfinite(x) for x in sources], aligned=True)
            result = np.where(lost, self._direction * tiny, result)
        if not np.isfinite(result).all():
            new_inf = np.isinf(result) & _throughout([np.isfinite(x) for x in sources], aligned)
            new_nan = np.isnan(result) & _throughout([~np.isnan(x) for x in sources], aligned)
            result = np.where(new_inf | new_nan, self._stand_in, result)
        return np.asarray(result + 0.0)


def _can_lose_digits(node: Node) -> bool:
    """In a precise run a conversion is exact, unless it starts from 64 bits."""
    return node.opcode not in CONVERSIONS or node.operands[0].shape.element_type.endswith("64")


def _throughout(masks: Sequence[Array], aligned: bool) -> Array:
    result = np.asarray(True)
    for mask in masks:
        result = result & (mask if aligned else mask.all())
    return result


def _whole_kept(base: Value, exponent: Value, moved: Value) -> Value:
    base, exponent, moved = leaves((base, exponent, moved))
    return np.where(base.real < 0, exponent, moved)
