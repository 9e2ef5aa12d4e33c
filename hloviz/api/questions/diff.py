"""`hloviz.diff`: what differs between two compiles or modules, in flags, costs and structure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from hloviz.api.questions import diff_text
from hloviz.api.questions.diff_costs import CostChanges, charge_tables, cost_changes
from hloviz.api.questions.stats import refuse_uncountable
from hloviz.api.result import Result
from hloviz.api.targets.device import Device
from hloviz.api.targets.module_at_step import ModuleAtStep
from hloviz.api.targets.target import Input, Target
from hloviz.api.targets.timeline import Timeline
from hloviz.render.document.parts import (
    CodeBlock,
    DocumentPart,
    Gap,
    Sentence,
    Styled,
)
from hloviz_core.cost.durations import KernelTimer
from hloviz_core.cost.hardware import Hardware
from hloviz_core.cost.lines import LineChange
from hloviz_core.cost.summary import describe_unknown, unknown_costs
from hloviz_core.cost.table import ChargeTable
from hloviz_core.diff.causes import ArgumentChange, CostCause, argument_changes, cost_causes
from hloviz_core.diff.compiles import AlignedCompiles, align
from hloviz_core.diff.modules import Difference, compare, elided_constants, reordered
from hloviz_core.diff.source import DiffSource
from hloviz_core.dump.reports.flags import compile_flags
from hloviz_core.errors import HloError, unless_damaged
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.ir import Module
from hloviz_core.progress import Progress, no_progress
from hloviz_core.split.renaming import Renaming
from hloviz_core.words import counted, listed

if TYPE_CHECKING:
    from hloviz.api.questions.diff_time import TimeChange
    from hloviz.render.picture import Picture

_LISTED_DIFFERENCES = 14  # lines of two compiles, whose costs and passes come first
_NO_COST_OF_A_RUN = ("instructions", "float_bits")
_SIDES: tuple[Literal["a", "b"], ...] = ("a", "b")


class NotCompared(NamedTuple):
    """Something in which A and B may differ unseen."""

    what: Literal["constants", "snapshots", "costs"]
    side: Literal["a", "b"]
    reason: str
    names: tuple[str, ...] = ()  # of the instructions


@dataclass(frozen=True, repr=False)
class Diff(Result):
    """Each mapping holds only what differs, as a pair of the value in A and the value in B."""

    flags: Mapping[str, tuple[str | None, str | None]]  # None is XLA's default
    costs: Mapping[str, tuple[float, float]]  # of the two last modules
    lines: tuple[LineChange, ...]
    not_compared: tuple[NotCompared, ...]
    causes: Mapping[str, CostCause]  # of two dumps, where the gap in each cost opens
    arguments: tuple[ArgumentChange, ...]  # of the two inputs
    reordered: int  # the kernels at another place in the schedule, if nothing else differs
    tolerance: float | None  # in percent
    _is_second_compile: bool  # of one function, in one dump
    _is_whole: bool
    time: TimeChange | None  # of two profiles
    device: str | None  # that `seconds` in the costs is predicted for
    _bases: Mapping[str, str]
    _is_compiled: bool
    _modules: tuple[Module, Module]  # those that `_difference` is between
    _difference: Difference
    _alignment: AlignedCompiles | None  # of two dumps
    _title: str

    @property
    def equal(self) -> bool:
        """Whether the two have the same structure; for two dumps, after every pass.

        It says nothing of what `not_compared` lists.
        """
        return not self._difference

    @property
    def regressions(self) -> tuple[str, ...]:
        """The costs of a run that are higher in B by more than the tolerance."""
        allowed = 1 + (self.tolerance or 0) / 100
        costs = {key: pair for key, pair in self.costs.items() if key not in _NO_COST_OF_A_RUN}
        if self.time:
            costs["time"] = self.time.a.seconds, self.time.b.seconds
        return tuple(cost for cost, (old, new) in costs.items() if new > old * allowed)

    def __bool__(self) -> bool:
        """Whether B passes: it is within the tolerance, or without one, equal."""
        return self.equal if self.tolerance is None else not self.regressions

    def to_json(self) -> dict[str, Any]:
        refuse_uncountable(self._title, *(int(n) for pair in self.costs.values() for n in pair))
        lines = [
            {"a": a and a._asdict(), "b": b and b._asdict(), "costs": _as_lists(costs)}
            for a, b, costs in self.lines
        ]
        return {
            "equal": self.equal,
            "not_compared": [
                each._asdict() | {"names": list(each.names)} for each in self.not_compared
            ],
            "flags": _as_lists(self.flags),
            "costs": _as_lists(self.costs),
            "device": self.device,
            "causes": diff_text.causes_json(self.causes),
            "regressions": list(self.regressions),
            "arguments": [each._asdict() for each in self.arguments],
            "reordered": self.reordered,
            "lines": lines,
            **({"time": self.time.as_json()} if self.time else {}),
            "attributes": _as_lists(self._difference.attributes),
            "computations": diff_text.computations_json(self._difference),
            **(diff_text.alignment_json(self._alignment) if self._alignment else {}),
        }

    def summary(self) -> str:
        facts = [diff_text.structure_summary(self._difference, self._is_partial).removesuffix(".")]
        if self._alignment and self._alignment.parting:
            facts[0] += f" after {self._alignment.parting.run.label}"
        facts += diff_text.cost_changes(self.costs)
        if self.flags:
            facts.append(f"{counted(len(self.flags), 'flag')} changed")
        if self.tolerance is not None:
            facts.insert(0, self._verdict().removesuffix("."))
        return "; ".join([self.time.headline(), *facts] if self.time else facts)

    def _verdict(self) -> str:
        limit = f"more than {self.tolerance:g}% above A"
        if worse := [diff_text.NAMES[each] for each in self.regressions]:
            return f"B is {limit} in {listed(worse, len(worse))}."
        is_open = any(each.what == "costs" for each in self.not_compared)
        return f"No {'known ' * is_open}cost of B is {limit}."

    def document(self) -> Iterator[DocumentPart]:
        if self.tolerance is not None:
            yield Sentence(Styled(self._verdict(), "good" if self else "wrong"))
            yield Gap()
        if self.arguments:
            yield from diff_text.argument_parts(self.arguments, self._is_whole)
            yield Gap()
        elif self._is_second_compile and self._alignment:
            yield diff_text.second_compile(self.equal or bool(self._alignment.parting))
            yield Gap()
        if self.flags:
            yield diff_text.flag_table(self.flags)
            yield Gap()
        if self._is_compiled and self.costs:
            yield from self.cost_parts()
        elif self._is_compiled and not self.equal:
            yield Sentence("The costs are the same in the end.")
        yield Gap()
        if self._alignment:
            yield from diff_text.alignment_parts(
                self._alignment, bool(self.flags), self._is_partial, self._is_whole
            )
        # Between profiles the question is time, which every instruction would push off the screen.
        if not self.time and (lines := list(diff_text.difference_lines(self._difference))):
            shown = lines if self._is_whole or not self._alignment else lines[:_LISTED_DIFFERENCES]
            yield CodeBlock(shown)
            if rest := len(lines) - len(shown):
                yield Sentence(f"and {counted(rest, 'more line')}, which --all lists")
        yield Sentence(diff_text.structure_summary(self._difference, self._is_partial))
        if self.reordered:
            moved = counted(self.reordered, "kernel")
            yield Sentence(f"The two schedules differ, in the place of {moved}.")
        for reason, sides in _sides_by_reason(self.not_compared).items():
            yield Sentence(f"Not compared in {' and '.join(sides)}: {reason}.")
        if self.time:
            yield from self.time.document()

    def cost_parts(self) -> Iterator[DocumentPart]:
        """The costs that differ, in all and by source line."""
        yield diff_text.cost_table(self.costs, self._bases, self.causes)
        yield Gap()
        yield from diff_text.line_table(self.lines, self._is_whole)

    @property
    def _is_partial(self) -> bool:
        """Whether the structures may differ unseen."""
        return any(each.what != "costs" for each in self.not_compared)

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
            hedge = diff_text.HEDGE if self.not_compared else ""
            same = f"The two have the same structure{hedge}."
            scene = replace(module_scene(cursor.module), reason=same)
        parting = self._alignment.parting if self._alignment else None
        after = f", after {parting.run.name}" if parting else ""
        return draw_scene(replace(scene, title=self._title + after))


def diff(
    a: Target,
    b: Target,
    *,
    output: str | PathLike[str] | None = None,
    tolerance: float | None = None,
    device: Device = None,
    all: bool = False,
    module: str | None = None,
    module_a: str | None = None,
    module_b: str | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Diff:
    """Compares two compiles or modules: their flags, their costs, and where they part.

    With `output`, the difference is also drawn there, as .svg, .png or .dot.
    With `tolerance`, the result is false only if a cost of B is more than so many percent above
    A's. Time is predicted for `device`, or else for the one that the dumps share. `module_a` and
    `module_b` choose each side's own module.
    """
    if tolerance is not None and not (isinstance(tolerance, int | float) and tolerance >= 0):
        raise HloError(f"the tolerance must be a percentage of at least 0, not {tolerance!r}")
    first, second = (
        Input(each, own or module, num_partitions, replica_count, progress=progress, jobs=jobs)
        for each, own in ((a, module_a), (b, module_b))
    )
    if (path := first.destination(output, b)) is not None:
        from hloviz.render.picture import format_of

        format_of(path)
    # The largest module of one run need not be the largest of the other.
    if first.dumped and second.dump and not (second.timeline or module_b):
        name = first.dumped.name
        if any(each.name == name for each in second.dump.modules):
            second = replace(second, module_name=name)
    if not (module or module_a or module_b) and first.profile and second.profile:
        name = first.modules[0].name
        numbers = (n for n, each in enumerate(second.modules, 1) if each.name == name)
        second.module_name = str(next(numbers, "")) or None
    old, new = ModuleAtStep(first), ModuleAtStep(second)
    sources = [each.history.source for each in (old, new) if first.dumped and second.dumped]
    alignment: AlignedCompiles | None = None
    arguments: tuple[ArgumentChange, ...] = ()
    match sources:
        case [DumpSource() as one, DumpSource() as other]:
            alignment = align(one, other, progress)
            modules, difference = (alignment.a, alignment.b), alignment.difference
            inputs = one.initial, other.initial
            arguments = tuple(argument_changes(*inputs))
        case _:
            inputs = modules = old.module, new.module
            difference = compare(*modules)
    flags = _flags(old, new) if alignment else {}
    is_compiled = any(each.given.dumped or each.module.is_scheduled for each in (old, new))
    is_compiled |= tolerance is not None or device is not None
    are_alike = not difference and old.module.is_scheduled and new.module.is_scheduled
    # Without a schedule, two spellings of one module may differ in their estimated peak.
    is_measured = difference or is_compiled
    tables = charge_tables(old, new, device)
    hardware = tables[0].timer.hardware if tables[0].timer else None
    changes = cost_changes(old, new, tables, inputs) if is_measured else CostChanges({}, [], {})
    causes = _causes(old, new, alignment, changes.totals, hardware) if alignment else {}
    not_compared: list[NotCompared] = []
    for side, at, table, *seen in zip(_SIDES, (old, new), tables, inputs, modules, strict=True):
        not_compared += _unseen_structure(side, at, seen, alignment is not None)
        if difference:  # the same instructions have the same costs, known or not
            not_compared += _unseen_costs(side, table)
    measured = None
    if first.profile and second.profile:
        from hloviz.api.questions.diff_time import time_change

        measured = time_change(old, new)
    title = f"{first.path} → {second.path}"
    result = Diff(
        flags,
        changes.totals,
        tuple(changes.lines),
        tuple(not_compared),
        causes,
        arguments,
        reordered(old.module, new.module) if are_alike else 0,
        tolerance,
        _is_second_compile(old, new),
        all,
        measured,
        hardware.name if hardware else None,
        changes.bases,
        is_compiled,
        modules,
        difference,
        alignment,
        title,
        warnings=tuple(dict.fromkeys((*old.warnings, *new.warnings))),
    )
    if path is not None:
        result.svg().save(path)
    return result


def _causes(
    a: ModuleAtStep,
    b: ModuleAtStep,
    alignment: AlignedCompiles,
    costs: Mapping[str, tuple[float, float]],
    hardware: Hardware | None,
) -> dict[str, CostCause]:
    if not alignment.difference:
        return {}
    one, other = a.history.source, b.history.source
    assert isinstance(one, DumpSource)
    assert isinstance(other, DumpSource)
    timer = KernelTimer(hardware) if hardware else None
    with unless_damaged(lambda error: a.given.warn(f"no pass is named for a cost: {error}")):
        return cost_causes(one, other, alignment.passes, costs, a.progress, timer)
    return {}


def _is_second_compile(a: ModuleAtStep, b: ModuleAtStep) -> bool:
    one, other = a.given.dumped, b.given.dumped
    if one is None or other is None or a.given.timeline or a.given.path != b.given.path:
        return False
    return one.name != other.name and a.module.name == b.module.name


def _unseen_structure(
    side: Literal["a", "b"], at: ModuleAtStep, compared: list[Module], by_pass: bool
) -> Iterator[NotCompared]:
    """Yields what one side's text leaves out. A constant may be folded away, or made by folding."""
    if names := max(map(elided_constants, compared), key=len):
        reason = (
            f"the values of {counted(len(names), 'constant')} printed as {{...}}. "
            "`hloviz record` and --xla_dump_large_constants keep them"
        )
        yield NotCompared("constants", side, reason, tuple(names))
    if by_pass and at.given.dumped:
        yield from (NotCompared("snapshots", side, gap) for gap in at.given.dumped.gaps)


def _unseen_costs(side: Literal["a", "b"], table: ChargeTable) -> Iterator[NotCompared]:
    if unknown := unknown_costs(table):
        names = tuple(each.name for each in unknown)
        yield NotCompared("costs", side, describe_unknown(unknown), names)


def _sides_by_reason(not_compared: tuple[NotCompared, ...]) -> dict[str, list[str]]:
    sides: dict[str, list[str]] = {}
    for each in not_compared:
        sides.setdefault(each.reason, []).append(each.side.upper())
    return sides


def _flags(a: ModuleAtStep, b: ModuleAtStep) -> dict[str, tuple[str | None, str | None]]:
    old, new = (each.report(compile_flags, "flags are not compared") for each in (a, b))
    if old is None or new is None:
        return {}
    names = sorted({name for name, _ in old.items() ^ new.items()})
    return {name: (old.get(name), new.get(name)) for name in names}


def _as_lists(pairs: Mapping[str, tuple[Any, Any]]) -> dict[str, list[Any]]:
    return {name: list(pair) for name, pair in pairs.items()}
