"""How often a while loop runs: from XLA's annotation, or from the loop's own counter."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from hloviz_core.errors import HloError
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.ir.element_types import INTEGER, integer_range
from hloviz_core.ir.literal import literal_values

_KEEP_THEIR_VALUE = ("bitcast", "broadcast", "convert", "copy", "opt-barrier", "reshape")
_COUNTING = {*INTEGER, "pred"}
_SHARDING_CALLS = ("Sharding", "SPMDFullToShardShape", "SPMDShardToFullShape", "xla.sdy.")
_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "NE": "NE", "EQ": "EQ"}

# A counter is a few instructions from its bound. These keep the search short in any module.
_MAX_VISITS = 2000
_MAX_DEPTH = 64

_Index = tuple[int, ...]  # into nested tuples


class _Integer(NamedTuple):
    """A slot of the loop's state plus an offset. Without a slot, it is a constant."""

    slot: _Index | None
    offset: int


class _Comparison(NamedTuple):
    """Says whether a slot, plus an offset, compares so with a constant."""

    counter: _Integer
    direction: str
    bound: int
    element_type: str


_Value = _Integer | list[_Comparison] | None  # a list is true where all its comparisons are


class _Activation(NamedTuple):
    """A computation, with what is known of its arguments."""

    computation: Computation
    argument: Callable[[int, _Index], _Value]  # the value of a parameter


def trip_count(module: Module, computation: Computation, loop: Instruction) -> int | None:
    """The number of times that a loop runs its body, or None if that depends on the data."""
    if (annotated := loop.known_trip_count) is not None:
        return annotated
    analysis = _CounterAnalysis(module)
    try:
        return analysis.trips(analysis.scope_of(computation), loop)
    except (HloError, LookupError, ValueError):  # an excerpt, or a malformed loop
        return None


class _CounterAnalysis:
    """Follows scalar integers through tuples, calls, fusions and enclosing loops."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._visits = self._depth = 0

    def trips(self, outside: _Activation, loop: Instruction) -> int | None:
        comparisons = self._result(loop.callee("condition"), self._state(outside, loop), ())
        if not isinstance(comparisons, list):
            return None
        counts = []
        for comparison in comparisons:
            progression = self._progression(outside, loop, comparison.counter.slot or ())
            if progression is None or (count := _count(comparison, *progression)) is None:
                return None
            counts.append(count)
        return min(counts)

    def _state(self, outside: _Activation, loop: Instruction) -> Callable[[int, _Index], _Value]:
        return lambda _, slot: self._invariant(outside, loop, slot) or _Integer(slot, 0)

    def _progression(
        self, outside: _Activation, loop: Instruction, slot: _Index
    ) -> tuple[int, int] | None:
        """A counter's first value, and what each trip adds to it."""
        first = self._value(outside, loop.operands[0], slot)
        match first, self._result(loop.callee("body"), self._state(outside, loop), slot):
            case _Integer(None, start), _Integer(same, stride) if same == slot:
                return start, stride
        return None

    def _last_value(self, outside: _Activation, loop: Instruction, slot: _Index) -> _Value:
        """What a slot holds after a loop. A backward loop may take its bound from there."""
        if fixed := self._invariant(outside, loop, slot):
            return fixed
        progression = self._progression(outside, loop, slot)
        if progression is None or (trips := self.trips(outside, loop)) is None:
            return None
        return _Integer(None, progression[0] + trips * progression[1])

    def scope_of(self, computation: Computation) -> _Activation:
        """Activates a computation with the constants that all its callers agree on."""

        def argument(number: int, index: _Index) -> _Value:
            values: list[_Value] = []
            for home, site in self._module.callers(computation.name):
                if site.opcode == "while":
                    values.append(self._invariant(self.scope_of(home), site, index))
                elif site.opcode == "call":
                    values.append(self._value(self.scope_of(home), site.operands[number], index))
                elif site.opcode == "conditional":
                    operand = site.operands[1 + site.callees.index(computation.name)]
                    values.append(self._value(self.scope_of(home), operand, index))
                else:
                    return None
            return values[0] if values and values.count(values[0]) == len(values) else None

        return _Activation(computation, argument)

    def _invariant(self, outside: _Activation, loop: Instruction, slot: _Index) -> _Value:
        """The constant that a slot starts with, if the body leaves it so."""
        following = self._result(loop.callee("body"), lambda _, index: _Integer(index, 0), slot)
        match following:
            case _Integer(None, _) | _Integer(_, 0):
                first = self._value(outside, loop.operands[0], slot)
                is_constant = isinstance(first, _Integer) and first.slot is None
                return first if is_constant and following in (first, (slot, 0)) else None
        return None

    def _result(
        self, callee: str, argument: Callable[[int, _Index], _Value], index: _Index
    ) -> _Value:
        computation = self._module.computations[callee]
        return self._value(_Activation(computation, argument), computation.header.root, index)

    def _value(self, scope: _Activation, name: str, index: _Index) -> _Value:
        self._visits += 1
        if self._visits > _MAX_VISITS or self._depth > _MAX_DEPTH:
            return None
        self._depth += 1
        value = self._evaluate(scope, scope.computation[name], index)
        self._depth -= 1
        return value

    def _evaluate(self, scope: _Activation, op: Instruction, index: _Index) -> _Value:
        def operand(number: int, at: _Index = index) -> _Value:
            return self._value(scope, op.operands[number], at)

        opcode = op.opcode
        if opcode == "custom-call" and op.string("custom_call_target").startswith(_SHARDING_CALLS):
            opcode = "tuple" if len(op.operands) > 1 else "copy"
        match opcode:
            case "parameter":
                return scope.argument(op.parameter_number, index)
            case "get-tuple-element":
                return operand(0, (op.tuple_index, *index))
            case "tuple":
                return operand(index[0], index[1:])
            case "call" | "fusion":
                return self._result(op.callees[0], operand, index)
            case "while":
                return self._last_value(scope, op, index)
            case "copy-start" | "copy-done":
                return operand(0)
        if op.shape.is_array and (op.shape.size != 1 or op.shape.element_type not in _COUNTING):
            return None
        if opcode == "constant" and op.shape.element_type in INTEGER:
            return _Integer(None, int(str(literal_values(op.literal, op.shape)[0][0])))
        if opcode in _KEEP_THEIR_VALUE:
            return operand(0)
        if opcode in ("add", "subtract", "multiply", "compare", "and"):
            element_type = scope.computation[op.operands[0]].shape.element_type
            return _combine(op, operand(0), operand(1), element_type)
        return None


def _combine(op: Instruction, left: _Value, right: _Value, element_type: str) -> _Value:
    match op.opcode, left, right:
        case "and", list(), list():
            return [*left, *right]
        case "add", _Integer(slot, a), _Integer(None, b):
            return _Integer(slot, a + b)
        case "add", _Integer(None, a), _Integer(slot, b):
            return _Integer(slot, a + b)
        case "subtract", _Integer(slot, a), _Integer(None, b):
            return _Integer(slot, a - b)
        case "multiply", _Integer(None, a), _Integer(None, b):
            return _Integer(None, a * b) if abs(a * b) < 1 << 64 else None
        case "compare", _Integer(tuple(), _) as counter, _Integer(None, bound):
            return [_Comparison(counter, op.string("direction"), bound, element_type)]
        case "compare", _Integer(None, bound), _Integer(tuple(), _) as counter:
            return [_Comparison(counter, _MIRRORED[op.string("direction")], bound, element_type)]
    return None


def _count(comparison: _Comparison, start: int, stride: int) -> int | None:
    """The trips until the comparison first fails; None if it never does, or only by overflow."""
    counter, direction, bound, element_type = comparison
    start += counter.offset
    distance, step = (bound - start, stride) if direction[0] != "G" else (start - bound, -stride)
    if direction == "EQ":
        count = 0 if distance else 1 if step else None
    elif direction == "NE":
        count = 0 if not distance else distance // step if step and distance % step == 0 else None
    else:
        distance += direction[1] == "E"
        count = 0 if distance <= 0 else -(-distance // step) if step > 0 else None
    if count is None or count < 0:
        return None
    lowest, highest = integer_range(element_type)
    return count if lowest <= start + count * stride <= highest else None
