"""What an instruction's values were in one run: their range, their NaNs and a few elements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hloviz_core.interpret.arrays import (
    Array,
    Value,
    blocks,
    cast,
    leaves,
    literal_text,
    unbroadcast,
    working,
)
from hloviz_core.interpret.machine import Machine
from hloviz_core.interpret.registry import OpSite, Routine
from hloviz_core.words import counted

_SHOWN = 8  # elements


@dataclass
class ArraySummary:
    """Gathers all the arrays that are added. The elements shown are those of the first."""

    elements: Array | None = None
    size: int = 0
    low: Any = None  # of all but the NaNs; None for complex numbers and predicates
    high: Any = None
    nans: int = 0
    infinities: int = 0
    arrays: int = 0

    def add(self, array: Array) -> ArraySummary:
        if self.elements is None:
            self.elements = array.flat[:_SHOWN] if array.ndim else array
            self.size = array.size
        self.arrays += 1
        distinct = unbroadcast(array)
        for block in blocks(distinct.shape) if array.size else ():
            self._add_numbers(working(distinct[block]), array.size // distinct.size)
        return self

    def _add_numbers(self, numbers: Array, repeats: int) -> None:
        if numbers.dtype.kind in "fc" and not np.isfinite(numbers).all():
            is_nan = np.isnan(numbers)
            numbers = numbers[~is_nan]
            self.nans += int(is_nan.sum()) * repeats
            self.infinities += int(np.isinf(numbers).sum()) * repeats
        if numbers.size and numbers.dtype.kind in "iuf":
            low, high = numbers.min(), numbers.max()
            self.low = low if self.low is None else min(self.low, low)
            self.high = high if self.high is None else max(self.high, high)

    @property
    def start(self) -> str:
        """The first elements, as `{1, 2, ...}`."""
        if self.elements is None or not self.size:
            return "{}"
        text = literal_text(self.elements)
        return f"{text[:-1]}, ...}}" if self.size > _SHOWN else text

    @property
    def spread(self) -> str:
        """The range and the count of NaNs, as `from 1 to 9, 2 NaN`."""
        parts = []
        if self.low is not None and self.elements is not None:
            ends = (cast(np.asarray(end), self.elements.dtype) for end in (self.low, self.high))
            parts.append("from {} to {}".format(*map(literal_text, ends)))
        return ", ".join(parts + [f"{self.nans:,} NaN"] * bool(self.nans))


@dataclass
class ValueSummary:
    """An instruction's values over all devices and loop iterations, for each array that it has."""

    arrays: list[ArraySummary] = field(default_factory=list)

    def add(self, value: Value) -> None:
        found = list(leaves(value))
        self.arrays = self.arrays or [ArraySummary() for _ in found]
        for summary, array in zip(self.arrays, found, strict=True):
            summary.add(array)

    def lines(self) -> Iterator[str]:
        for index, each in enumerate(self.arrays):
            label = f"{{{index}}}: " if self.arrays[1:] else ""
            counts = [each.spread] if each.spread else []
            counts += [] if each.nans else ["no NaN"]
            counts += [f"{each.infinities:,} infinite"] if each.infinities else []
            yield label + ", ".join(counts)
            yield " " * len(label) + each.start
        if self.arrays and (runs := self.arrays[0].arrays) > 1:
            yield f"over {counted(runs, 'run')} (devices and iterations); elements of the first"

    def __str__(self) -> str:
        return "\n".join(self.lines())


class SummarizingMachine(Machine):
    """Keeps a summary of each instruction that it runs, by computation and name."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.summaries: dict[tuple[str, str], ValueSummary] = {}
        self._homes: dict[int, str] = {}  # the computation of each site, by its id

    def call(self, callee: str, device: int, arguments: Sequence[Value]) -> Routine:
        plan = self.planner.plan(callee)
        self._homes |= {id(site): callee for site, _ in plan.steps}
        for parameter, argument in zip(plan.parameters, arguments, strict=True):
            self._add(callee, parameter.name, argument)
        return super().call(callee, device, arguments)

    def perform(self, site: OpSite, device: int, operands: Sequence[Value]) -> Routine:
        result = yield from super().perform(site, device, operands)
        if home := self._homes.get(id(site)):
            self._add(home, site.instruction.name, result)
        return result

    def _add(self, computation: str, name: str, value: Value) -> None:
        self.spend(sum(unbroadcast(array).size for array in leaves(value)))
        self.summaries.setdefault((computation, name), ValueSummary()).add(value)
