"""`hloviz.diff`: what differs between two compiles or modules, in flags, costs and structure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from hloviz.api import diff_text
from hloviz.api.inputs import Input, Target
from hloviz.api.memory import reported_profile
from hloviz.api.module_at_step import ModuleAtStep
from hloviz.api.result import Result, Table
from hloviz.api.stats import refuse_uncountable
from hloviz.api.timeline import Timeline
from hloviz_core.cost.lines import LineChange, costs_by_line, line_changes, same_lines
from hloviz_core.cost.liveness import estimate_memory
from hloviz_core.cost.model import CostModel
from hloviz_core.cost.summary import Costs, module_costs
from hloviz_core.dump.reports.flags import compile_flags
from hloviz_core.history.diff.compiles import AlignedCompiles, align
from hloviz_core.history.diff.modules import Difference, compare, twins
from hloviz_core.history.diff.source import DiffSource
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.split.renaming import Renaming
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.ir import Module
from hloviz_core.progress import Progress, no_progress

if TYPE_CHECKING:
    from hloviz.render.picture import Picture


@dataclass(frozen=True, repr=False)
class Diff(Result):
    """Each mapping holds only what differs, as a pair of the value in A and the value in B."""

    flags: Mapping[str, tuple[str | None, str | None]]  # None is XLA's default
    costs: Mapping[str, tuple[float, float]]  # of the two last modules
    lines: tuple[LineChange, ...]
    _peak_basis: str
    _is_compiled: bool
    _modules: tuple[Module, Module]  # those that `_difference` is between
    _difference: Difference
    _alignment: AlignedCompiles | None  # of two dumps
    _title: str

    @property
    def equal(self) -> bool:
        """Whether the two have the same structure; for two dumps, after every pass."""
        return not self._difference

    def to_json(self) -> dict[str, Any]:
        refuse_uncountable(self._title, *(int(n) for pair in self.costs.values() for n in pair))
        lines = [
            {"a": a and a._asdict(), "b": b and b._asdict(), "costs": _as_lists(costs)}
            for a, b, costs in self.lines
        ]
        return {
            "equal": self.equal,
            "flags": _as_lists(self.flags),
            "costs": _as_lists(self.costs),
            "lines": lines,
            "attributes": _as_lists(self._difference.attributes),
            "computations": diff_text.computations_json(self._difference),
            **(diff_text.alignment_json(self._alignment) if self._alignment else {}),
        }

    def _parts(self) -> Iterator[str | Table]:
        if self.flags:
            yield from (diff_text.flag_table(self.flags), "")
        if self._is_compiled and self.costs:
            yield from (diff_text.cost_table(self.costs, self._peak_basis), "")
            yield from diff_text.line_table(self.lines)
        elif self._is_compiled and not self.equal:
            yield from ("The costs are the same in the end.", "")
        if self._alignment:
            yield from diff_text.alignment_lines(self._alignment, bool(self.flags))
        yield from diff_text.difference_lines(self._difference)

    def timeline(self) -> Timeline:
        """Steps that lead from A to B, where the two first differ."""
        return Timeline(History(DiffSource(*self._modules)))

    def svg(self) -> Picture:
        """Draws the difference, with A before and B after."""
        from hloviz.render.picture import draw_scene
        from hloviz.render.scene import module_scene, pass_scene

        cursor = HistoryCursor(History(DiffSource(*self._modules)))
        steps = [step for step in cursor if not isinstance(step.rewrite, Renaming)]
        if self._difference and steps:
            counts = self._difference.summary()
            scene = replace(pass_scene(cursor.module, steps), reason=counts, inferred=False)
        else:
            scene = replace(module_scene(cursor.module), reason="The two have the same structure.")
        parting = self._alignment.parting if self._alignment else None
        after = f", after {parting.run.name}" if parting else ""
        return draw_scene(replace(scene, title=self._title + after))


def diff(
    a: Target,
    b: Target,
    *,
    output: str | PathLike[str] | None = None,
    module: str | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    progress: Progress = no_progress,
) -> Diff:
    """Compares two compiles or modules: their flags, their costs, and where they part.

    With `output`, the difference is also drawn there, as .svg, .png or .dot.
    """
    first, second = (
        Input(each, module, num_partitions, replica_count, progress=progress) for each in (a, b)
    )
    if (path := first.destination(output, b)) is not None:
        from hloviz.render.picture import format_of

        format_of(path)
    # The largest module of one run need not be the largest of the other.
    if first.dumped and second.dump and not second.timeline:
        name = first.dumped.name
        if any(each.name == name for each in second.dump.modules):
            second = replace(second, module_name=name)
    old, new = ModuleAtStep(first), ModuleAtStep(second)
    sources = [each.history.source for each in (old, new) if first.dumped and second.dumped]
    alignment: AlignedCompiles | None = None
    match sources:
        case [DumpSource() as one, DumpSource() as other]:
            alignment = align(one, other, progress)
            modules, difference = (alignment.a, alignment.b), alignment.difference
            inputs = one.initial, other.initial
        case _:
            inputs = modules = old.module, new.module
            difference = compare(*modules)
    flags = _flags(old, new) if alignment else {}
    is_compiled = any(each.given.dumped or each.module.is_scheduled for each in (old, new))
    # Without a schedule, two spellings of one module may differ in their estimated peak.
    is_measured = difference or is_compiled
    costs, lines, basis = _costs(old, new, inputs) if is_measured else ({}, [], "")
    title = f"{first.path} → {second.path}"
    warnings = tuple(dict.fromkeys((*old.warnings, *new.warnings)))
    result = Diff(
        flags,
        costs,
        tuple(lines),
        basis,
        is_compiled,
        modules,
        difference,
        alignment,
        title,
        warnings=warnings,
    )
    if path is not None:
        result.svg().save(path)
    return result


def _flags(a: ModuleAtStep, b: ModuleAtStep) -> dict[str, tuple[str | None, str | None]]:
    old, new = (each.report(compile_flags, "flags are not compared") for each in (a, b))
    if old is None or new is None:
        return {}
    names = sorted({name for name, _ in old.items() ^ new.items()})
    return {name: (old.get(name), new.get(name)) for name in names}


def _costs(
    a: ModuleAtStep, b: ModuleAtStep, inputs: tuple[Module, Module]
) -> tuple[dict[str, tuple[float, float]], list[LineChange], str]:
    """The totals and the lines that differ, and whose figures the peaks are."""
    a.progress("comparing costs")
    are_dumps = a.given.dumped and b.given.dumped
    reported = list(filter(None, map(reported_profile, (a, b)))) if are_dumps else []
    profiles = reported if reported[1:] else [estimate_memory(each.module) for each in (a, b)]
    sides = list(zip((a.module, b.module), profiles, strict=True))
    old, new = (module_costs(CostModel(module), memory) for module, memory in sides)
    totals = {name: (x, y) for name, x, y in zip(Costs._fields, old, new, strict=True) if x != y}
    in_a, in_b = (costs_by_line(*side) for side in sides)
    lines = line_changes(in_a, in_b, same_lines(*inputs, twins(*inputs))) if totals else []
    return totals, lines, "XLA's" if reported[1:] else "estimated"


def _as_lists(pairs: Mapping[str, tuple[Any, Any]]) -> dict[str, list[Any]]:
    return {name: list(pair) for name, pair in pairs.items()}
