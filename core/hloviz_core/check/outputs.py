"""Tells rounding from inexactness from a wrong value, by running again in higher precision."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from hloviz_core.check.arithmetic import CONVERSIONS, FINE, Arithmetic, Shaken, may_round
from hloviz_core.check.floats import epsilon, float_limits
from hloviz_core.check.machines import Executor
from hloviz_core.check.region import Pair, Region
from hloviz_core.interpret.arrays import Array, working
from hloviz_core.ir import Shape

_MARGIN = 1.5  # over the most that shaking moved an element
_BLATANT = 100  # times the same
_SHAKES = 4
_COARSE_SHAKES = 12  # with folded constants the noise is close to the error, and must be well known
_DIGITS_KEPT = 0.6  # a result that keeps this share of its type's digits has only been rounded


class Output(NamedTuple):
    """One array in both versions: a row for each device, and a column for each element run."""

    pair: Pair
    label: str
    shape: Shape
    is_premise: bool
    before: Array
    after: Array


class Mismatch(NamedTuple):
    status: Literal["inexact", "differs"]
    output: Output
    device: int
    column: int

    @property
    def is_sign_of_zero(self) -> bool:
        """Which is reported only where nothing else is amiss."""
        _, output, device, column = self
        return bool(output.before[device, column] == output.after[device, column])


Run = Callable[[Arithmetic], list[Output]]


class Judge:
    def __init__(self, region: Region, executor: Executor) -> None:
        self.executor = executor
        lone = [node for node in region.nodes if not node.is_shared]
        self._reads_bits = any(
            node.opcode == "bitcast-convert" and epsilon(node.operands[0].shape.element_type)
            for node in lone
        )
        folds = any(node.is_constant or node.opcode in ("while", "conditional") for node in lone)
        self._shakes = _COARSE_SHAKES if folds or self._reads_bits else _SHAKES
        rounded = (n.shape for n in lone if may_round(n) and n.opcode not in CONVERSIONS)
        gaps = (epsilon(leaf.element_type) for shape in rounded for leaf in shape.leaves())
        self._gap = max(gaps, default=0.0)
        self._has_floats = any(
            epsilon(leaf.element_type) for shape in _shapes(region) for leaf in shape.leaves()
        )
        self.saw_numbers = False  # whether any trial gave something besides NaN
        self.agreed_precisely = False  # on tame inputs, in numbers, in higher precision

    def mismatch(self, run: Run, is_tame: bool) -> Mismatch | None:
        """The worst that one set of inputs shows."""
        with np.errstate(all="ignore"):
            outputs = self._run(run, Arithmetic(self.executor))
            self.saw_numbers |= not outputs or any(_has_numbers(each.before) for each in outputs)
            unequal = [_unequal(each.before, each.after) for each in outputs]
            if not any(mask.any() for mask in unequal):
                return None
            wrong = self._wrong(run, unequal, is_tame) if self._has_floats else unequal
            if found := _first("differs", outputs, iter(wrong)):
                return found
            found = _first("inexact", outputs, map(self._beyond_rounding, outputs, unequal))
            return found or _first("inexact", outputs, map(_zeros_apart, outputs, unequal))

    def _run(self, run: Run, arithmetic: Arithmetic) -> list[Output]:
        self.executor.begin_run()
        return run(arithmetic)

    def _wrong(self, run: Run, unequal: list[Array], is_tame: bool) -> list[Array]:
        """Where the versions still part in higher precision, and by more than shaking explains."""
        precise = self._run(run, Arithmetic(self.executor, precise=True))
        gaps = [_distance(each.before, each.after) for each in precise]
        wrong = [m & (g > FINE * _size(o)) for m, g, o in zip(unequal, gaps, precise, strict=True)]
        if is_tame and not any(mask.any() for mask in wrong):
            self.agreed_precisely |= all(np.isfinite(working(o.before)).all() for o in precise)
        # Tame inputs overflow nothing, so a number that they turn into inf or NaN is wrong.
        lost = [mask & is_tame & _is_lost(o) for mask, o in zip(wrong, precise, strict=True)]
        noise = [np.zeros((2, *gap.shape), gap.dtype) for gap in gaps]
        for number in range(self._shakes):
            if not any(mask.any() for mask in wrong + lost):
                break
            if number == _SHAKES and any(map(_is_blatant, wrong, gaps, noise)):
                return [
                    w & (g > _BLATANT * n.sum(axis=0))
                    for w, g, n in zip(wrong, gaps, noise, strict=True)
                ]
            shaken = Shaken(self.executor, number, self._reads_bits)
            for i, moved in enumerate(self._run(run, shaken)):
                still = precise[i]
                drift = [_distance(moved.before, still.before), _distance(moved.after, still.after)]
                noise[i] = np.maximum(noise[i], drift)
                wrong[i] &= gaps[i] > _MARGIN * noise[i].sum(axis=0)
                lost[i] &= noise[i][0] <= _size(still) / 100
        return list(map(np.logical_or, wrong, lost))

    def _beyond_rounding(self, output: Output, unequal: Array) -> Array:
        before, after = working(output.before), working(output.after)
        if before.dtype.kind not in "fc" or not unequal.any():
            return unequal
        gap = max(self._gap, epsilon(output.shape.element_type))
        distance, size = _distance(before, after), _size(output)
        # An element that a sum left near zero is measured against its neighbours.
        typical = np.median(size[size > 0]) if size.any() else 0
        far = distance > gap**_DIGITS_KEPT * np.maximum(size, typical)
        if gap < 1e-6:  # in a narrow type, ordinary sums lose every digit now and then
            far |= distance > size / 2
        far &= distance > float_limits(output.shape.element_type).tiny
        return np.asarray(unequal & far)


def _shapes(region: Region) -> Iterator[Shape]:
    """Of its nodes, and of everything that they call."""
    yield from (node.shape for node in region.nodes)
    waiting = [(n.term.frame.version, c) for n in region.nodes for c in n.term.instruction.callees]
    seen = set()
    while waiting:
        version, name = waiting.pop()
        if (id(version), name) not in seen and name in version:
            seen.add((id(version), name))
            for instruction in version[name]:
                yield instruction.shape
                waiting += ((version, callee) for callee in instruction.callees)


def _is_blatant(wrong: Array, gaps: Array, noise: Array) -> bool:
    """So many elements are so far off that more shakes would explain nothing."""
    far = wrong & (gaps > _BLATANT * noise.sum(axis=0))
    return bool(far.sum() >= max(8, far.size / 4))


def _zeros_apart(output: Output, unequal: Array) -> Array:
    return np.asarray(unequal & (working(output.before) == working(output.after)))


def _first(
    status: Literal["inexact", "differs"], outputs: list[Output], masks: Iterator[Array]
) -> Mismatch | None:
    for output, mask in zip(outputs, masks, strict=True):
        if mask.any():
            column, device = np.unravel_index(np.argmax(mask.T), mask.T.shape)
            return Mismatch(status, output, int(device), int(column))
    return None


def _unequal(before: Array, after: Array) -> Array:
    """All NaNs are equal, and the two zeros are not."""
    before, after = working(before), working(after)
    if before.dtype.kind == "c":
        return np.asarray(_unequal(before.real, after.real) | _unequal(before.imag, after.imag))
    if before.dtype.kind != "f":
        return np.asarray(before != after)
    differ = (before != after) | (np.signbit(before) != np.signbit(after))
    return np.asarray(differ & ~(np.isnan(before) & np.isnan(after)))


def _distance(one: Array, other: Array) -> Array:
    """Between integers 0 or 1, and between a number and what is none, inf."""
    if one.dtype.kind not in "fc":
        return np.asarray(working(one) != working(other), np.float64)
    apart = np.abs(one - other)
    alike = (one == other) | (np.isnan(one) & np.isnan(other))
    return np.where(alike, 0, np.where(np.isnan(apart), np.inf, apart))


def _size(output: Output) -> Array:
    """The larger of the two, of those that are finite floats."""
    sides = (working(output.before), working(output.after))
    if sides[0].dtype.kind not in "fc":
        return np.zeros(output.before.shape)
    return np.asarray(np.maximum(*(np.where(np.isfinite(x), np.abs(x), 0) for x in sides)))


def _is_lost(output: Output) -> Array:
    return np.asarray(np.isfinite(working(output.before)) & ~np.isfinite(working(output.after)))


def _has_numbers(array: Array) -> bool:
    return not np.isnan(working(array)).all()
