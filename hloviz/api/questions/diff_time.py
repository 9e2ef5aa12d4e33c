"""Which lines and kernels got slower between two profiles."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from hloviz.api.questions.diff_text import source_change
from hloviz.api.questions.measured_time import measured_timing
from hloviz.api.questions.timing import KernelTime, Timing
from hloviz.api.targets.module_at_step import ModuleAtStep
from hloviz.render.document.parts import DocumentPart, Gap, Heading, Sentence, Table, Tree
from hloviz_core.cost.durations import PICOSECONDS, in_seconds
from hloviz_core.cost.lines import LineChange, LineCosts, line_changes, same_lines
from hloviz_core.cost.source import SourceLine
from hloviz_core.diff.modules import twins
from hloviz_core.ir import Module
from hloviz_core.match.correspondence import Place
from hloviz_core.words import duration

_LISTED = 6  # of the slower rows, and half as many of the faster
_SLIGHT = 0.005  # of the longer run


class KernelChange(NamedTuple):
    """A kernel in both profiles, or in only one."""

    a: KernelTime | None
    b: KernelTime | None

    @property
    def seconds(self) -> tuple[float, float]:
        return self.a.seconds if self.a else 0.0, self.b.seconds if self.b else 0.0


@dataclass(frozen=True)
class TimeChange:
    """Two measurements. Lines and kernels come by how much slower they are in B, the most first."""

    a: Timing
    b: Timing
    lines: tuple[LineChange, ...]  # whose one cost is `time`, in picoseconds
    kernels: tuple[KernelChange, ...]

    def as_json(self) -> dict[str, Any]:
        return {
            "seconds": [self.a.seconds, self.b.seconds],
            "lines": [
                {"a": x.a and x.a._asdict(), "b": x.b and x.b._asdict(), "seconds": [*_seconds(x)]}
                for x in self.lines
            ],
            "kernels": [
                {"a": x.a and x.a.name, "b": x.b and x.b.name, "seconds": [*x.seconds]}
                for x in self.kernels
            ],
        }

    def headline(self) -> str:
        old, new = self.a.seconds, self.b.seconds
        share = f" ({new / old - 1:+.0%})" if old else ""
        return f"A run was measured at {duration(old)} in A, and {duration(new)} in B{share}"

    def document(self) -> Iterator[DocumentPart]:
        yield Heading(f"{self.headline()}.")
        yield Tree.of([f"A: {self.a.notes[0]}", f"B: {self.b.notes[0]}"])
        yield from self._table(
            "source line", [(source_change(x), *_seconds(x)) for x in self.lines]
        )
        yield from self._table("kernel", [(_title(x), *x.seconds) for x in self.kernels])

    def _table(self, noun: str, every: list[tuple[str, float, float]]) -> Iterator[DocumentPart]:
        least = _SLIGHT * max(self.a.seconds, self.b.seconds)
        slower = [(name, old, new) for name, old, new in every if new - old > least]
        faster = [(name, old, new) for name, old, new in every if old - new > least]
        shown = slower[:_LISTED] + faster[-_LISTED // 2 :]
        rows = [(duration(y - x, True), duration(x), duration(y), name) for name, x, y in shown]
        yield Gap()
        if rows:
            yield Table(("change", "A", "B", noun), rows, ">>><")
        else:
            yield Sentence(f"No {noun} changed by more than {_SLIGHT:.1%} of a run.")
        if left := len(slower) + len(faster) - len(shown):
            yield Sentence(f"and {left:,} more, which --json lists")


def time_change(old: ModuleAtStep, new: ModuleAtStep) -> TimeChange | None:
    """None unless both are profiles."""
    if not (old.given.profile and new.given.profile):
        return None
    a = measured_timing(old, old.given.profile, None)
    b = measured_timing(new, new.given.profile, None)
    matched = list(twins(old.module, new.module))
    lines = line_changes(_by_line(a), _by_line(b), same_lines(old.module, new.module, matched))
    kernels = _paired(a, b, dict(matched), (old.module, new.module))
    return TimeChange(
        a,
        b,
        tuple(sorted(lines, key=lambda each: _seconds(each)[0] - _seconds(each)[1])),
        tuple(sorted(kernels, key=lambda each: each.seconds[0] - each.seconds[1])),
    )


def _by_line(timing: Timing) -> LineCosts:
    times = defaultdict[SourceLine | None, Counter[str]](Counter)
    for each in timing.kernels:
        times[each.source]["time"] += round(each.exposed_seconds * PICOSECONDS)
    return times


def _paired(
    a: Timing, b: Timing, matched: dict[Place, Place], modules: Sequence[Module]
) -> Iterator[KernelChange]:
    """Pairs kernels by structure, and the rest by JAX's name for the operation and by rank."""
    unpaired = {Place(each.computation, each.name): each for each in b.kernels}
    left = []
    for each in a.kernels:
        place = matched.get(Place(each.computation, each.name))
        if twin := place and unpaired.pop(place, None):
            yield KernelChange(each, twin)
        else:
            left.append(each)
    by_name = defaultdict[Hashable, tuple[list[KernelTime], list[KernelTime]]](lambda: ([], []))
    for side, kernels in enumerate((left, unpaired.values())):
        for each in kernels:
            name = modules[side].computations[each.computation][each.name].metadata.get("op_name")
            by_name[name or (side, each.name)][side].append(each)
    for olds, news in by_name.values():
        yield from (KernelChange(*pair) for pair in zip_longest(olds, news))


def _seconds(change: LineChange) -> tuple[float, float]:
    old, new = change.costs["time"]
    return in_seconds(int(old)), in_seconds(int(new))


def _title(change: KernelChange) -> str:
    names = " → ".join(dict.fromkeys(each.name for each in change if each))
    side = "" if all(change) else " (only in A)" if change.a else " (only in B)"
    source = next((each.source for each in reversed(change) if each), None)
    return names + side + (f", {source}" if source else "")
