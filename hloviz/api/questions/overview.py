"""`hloviz.overview`: what each pass did to the costs, and the steps that matter most."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from os import PathLike
from typing import Any, NamedTuple

from hloviz.api.expect import expect_count
from hloviz.api.questions.advice import memory_advice
from hloviz.api.questions.compile_time import CompileTimeView, compile_time_view
from hloviz.api.questions.memory import arguments_at, donations, reported_profile
from hloviz.api.questions.model_costs import model_costs, model_costs_json, model_costs_table
from hloviz.api.questions.sharding import sharding_advice
from hloviz.api.questions.stats import refuse_uncountable
from hloviz.api.result import Result
from hloviz.api.targets.device import Device, timer_for
from hloviz.api.targets.module_at_step import ModuleAtStep
from hloviz.api.targets.target import Input, Passes, Target
from hloviz.render.document.parts import (
    DocumentPart,
    Gap,
    Heading,
    RowLink,
    Sentence,
    Styled,
    Table,
    Tree,
    TreeItem,
)
from hloviz.render.document.plain import plain_text
from hloviz_core.cost.collectives import collective_runs, repeats
from hloviz_core.cost.durations import in_seconds
from hloviz_core.cost.holdings import Holdings
from hloviz_core.cost.liveness import estimate_memory
from hloviz_core.cost.savings import savings
from hloviz_core.cost.summary import COST_NAMES, Costs, UnknownCost, format_cost, unknown_costs
from hloviz_core.cost.table import ChargeTable
from hloviz_core.cost.tree import CostNode
from hloviz_core.history.step import PassRun
from hloviz_core.progress import Progress, no_progress
from hloviz_core.provenance.costs import (
    HistoryCosts,
    StepEffect,
    lasting_rises,
    top_steps,
)
from hloviz_core.words import counted, duration, scaled

_COLUMNS = {
    "time": "time",
    "flops": "FLOPs",
    "peak_bytes": "peak",
    "collective_bytes": "moved",
    "copy_bytes": "copied",
    "kernels": "kernels",
    "float_bits": "bits",
    "instructions": "instr.",
}
_LEGEND = "peak: estimated memory. moved: by collectives. bits: the mean width of a FLOP."
_NAME_WIDTH = 34
_SCREEN = 60  # lines
USUAL_TOP = 8
_MOST_ROWS, _FEWEST_ROWS = 18, 6
_MOST_PARTS = 40
_LISTED_OF_A_KIND = 3
_NOTABLE = 10  # a cost is worth a finding where it is a tenth of its total


class PassCosts(NamedTuple):
    run: PassRun
    first_step: int
    steps: int
    costs: Costs  # after the pass


class _PassRow(NamedTuple):
    title: str
    steps: int
    changes: dict[str, float]
    link: RowLink | None


class CostFinding(NamedTuple):
    text: str
    link: RowLink | None


@dataclass(frozen=True, repr=False)
class Overview(Result):
    """The costs of a module over a compile. Peak memory is an estimate, so that rows compare."""

    name: str
    initial: Costs
    passes: tuple[PassCosts, ...]  # those that made steps
    top: tuple[StepEffect, ...]
    findings: tuple[CostFinding, ...]
    xla_peak_bytes: int | None  # XLA's own figure for the last module
    unknown: tuple[UnknownCost, ...]  # in the last module; with any, its costs are lower bounds
    compile_time: CompileTimeView | None  # where the target is a dump whose times are known
    device: str | None  # that time is predicted for
    _model: CostNode[str]
    _is_whole: bool

    def to_json(self) -> dict[str, Any]:
        for costs in (self.initial, *(each.costs for each in self.passes)):
            refuse_uncountable(self.name, *(int(each or 0) for each in costs))
        return {
            "device": self.device,
            "initial": _as_json(self.initial._asdict()),
            "passes": [
                {"pass": run.name, "pass_deduced": run.deduced, "first_step": first, "steps": steps}
                | _as_json(costs._asdict())
                | {"compile_seconds": self._compile_seconds(run)}
                for run, first, steps, costs in self.passes
            ],
            "top": [
                each.step.as_json() | {"changes": _as_json(_changes(each.before, each.after))}
                for each in self.top
            ],
            "findings": [each.text for each in self.findings],
            "parts": model_costs_json(self._model, self.device is not None),
            "xla_peak_bytes": self.xla_peak_bytes,
            "unknown": [each._asdict() for each in self.unknown],
            "compile": self.compile_time and self.compile_time.to_json(),
        }

    def _compile_seconds(self, run: PassRun) -> float | None:
        return self.compile_time.seconds_of(run.index) if self.compile_time else None

    def summary(self) -> str:
        last = self.passes[-1].costs if self.passes else self.initial
        steps = counted(sum(each.steps for each in self.passes), "step")
        costs = (
            f"{scaled(last.flops)} FLOPs and an estimated peak of {scaled(last.peak_bytes, 'B')}"
        )
        bound = "at least " if self.unknown else ""
        findings = counted(len(self.findings), "finding")
        return f"{self.name} has {bound}{costs} after {steps}, with {findings}"

    def document(self) -> Iterator[DocumentPart]:
        if self._is_whole:
            return self._parts(None)
        choices = (list(self._parts(rows)) for rows in range(_MOST_ROWS, _FEWEST_ROWS, -1))
        room = _SCREEN + max(len(self.top) - USUAL_TOP, 0)
        fitting = (x for x in choices if plain_text(x).count("\n") < room)
        return iter(next(fitting, None) or self._parts(_FEWEST_ROWS))

    def _parts(self, rows: int | None) -> Iterator[DocumentPart]:
        """With `rows`, the model has at most so many, and the other lists have fewer."""
        steps = counted(sum(each.steps for each in self.passes), "step")
        runs = counted(len(self.passes), "run")
        if self.compile_time:
            yield from self.compile_time.lead()
        yield Sentence(
            f"{self.name}: {steps} in {runs} of passes. Costs count each trip of a loop."
        )
        if self.compile_time and rows:
            yield self.compile_time.brief()
        if shown := self.findings[: rows and rows // 3]:
            count = len(self.findings)
            yield Heading(
                "Findings"
                if len(shown) == count
                else f"{len(shown)} of {count:,} findings, which --all lists"
            )
            items = [TreeItem(Sentence(text, link=link), "-") for text, link in shown]
            yield Tree(items, is_prose=True)
        yield from model_costs_table(self._model, rows or _MOST_PARTS)
        if self.top:
            is_inferred = any(each.step.rewrite.inferred for each in self.top)
            yield Heading(f"The {'inferred steps' if is_inferred else 'steps'} that matter most")
            yield self._step_table()
        yield Gap()
        yield self._pass_table(rows and rows // 2)
        yield Sentence(Styled(_LEGEND, "muted"))
        notes = [f"time: predicted for {self.device}, and not measured."] if self.device else []
        if self.xla_peak_bytes is not None:
            notes.append(
                f"XLA's own figure for the last peak is {scaled(self.xla_peak_bytes, 'B')}."
            )
        if notes:
            yield Sentence(Styled(" ".join(notes), "muted"))
        if self.compile_time and not rows:
            yield from self.compile_time.section()

    def _pass_table(self, most: int | None) -> Table:
        columns = {key: title for key, title in _COLUMNS.items() if self.device or key != "time"}

        def totals(title: str, costs: Costs) -> list[str]:
            return [title, "", *(format_cost(key, getattr(costs, key)) for key in columns)]

        every = [self.initial, *(each.costs for each in self.passes)]
        lines = [
            _PassRow(_clipped(run), steps, _changes(*ends), RowLink(first, whole_pass=True))
            for (run, first, steps, _), ends in zip(self.passes, pairwise(every), strict=True)
        ]
        if most and len(lines) > most:
            lines = _merged(lines, every, most)
        rows = [totals("at the start", self.initial)]
        for title, steps, changes, _ in lines:
            cells = (format_cost(k, changes[k], True) if changes.get(k) else "" for k in columns)
            rows.append([title, f"{steps:,}", *cells])
        rows.append(totals("at the end, at least" if self.unknown else "at the end", every[-1]))
        links = [RowLink(0), *(each.link for each in lines), None]
        headings = ["pass", "steps", *columns.values()]
        if self.compile_time and not most:
            headings.append("took")
            times = [None, *(self._compile_seconds(each.run) for each in self.passes), None]
            for row, time in zip(rows, times, strict=True):
                row.append("" if time is None else duration(time))
        return Table(headings, rows, "<", links)

    def _step_table(self) -> Table:
        rows = []
        for each in self.top:
            step, cost, before, after = each
            change = format_cost(cost, _changes(before, after)[cost], signed=True)
            what = "" if cost == "time" else f"{change} {COST_NAMES[cost]}"
            time = [format_cost("time", each.time, signed=True)] if self.device else []
            rows.append((str(step.number), *time, what, _clipped(step.run), step.rewrite.rule))
        links = [RowLink(each.step.number) for each in self.top]
        if self.device:
            return Table(("step", "time", "change", "pass", "rewrite"), rows, ">><<<", links)
        return Table(("step", "change", "pass", "rewrite"), rows, "><<<", links)


def overview(
    target: Target,
    *,
    top: int = 8,
    device: Device = None,
    all: bool = False,
    module: str | None = None,
    passes: Passes = None,
    rules: Sequence[str | PathLike[str]] | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Overview:
    """Finds any waste, and the costs by part of the model, by pass, and of the `top` steps.

    Time is predicted for `device`, or else for the device that a dump describes. With `all`, the
    text has every row.
    """
    top = expect_count(top, "top", least=0)
    given = Input(target, module, num_partitions, replica_count, passes, rules, progress, jobs)
    return overview_of(given, top, device, all)[0]


def overview_of(given: Input, top: int, device: Device, all: bool) -> tuple[Overview, HistoryCosts]:
    """The overview, and the costs of the steps that it was made from."""
    at, timer, progress = ModuleAtStep(given), timer_for(given, device), given.progress
    costs = HistoryCosts(at.history, progress, timer)
    with costs.measuring() as table:
        at.module = last = table.module
        reported, unknown = reported_profile(at), unknown_costs(table)
        holdings = Holdings(last, reported or estimate_memory(last, progress), arguments_at(at))
        first_findings = [CostFinding(each.text, each.link) for each in sharding_advice(at)]
        first_findings += _memory_findings(at, holdings)
        name = last.name
        last_findings, model = list(_work_findings(table, unknown)), model_costs(table, holdings)
    dearest = tuple(top_steps(costs, top, progress))
    compile_time = compile_time_view(at.history, {each.step.number for each in dearest})
    passes = [
        PassCosts(e.steps[0].run, e.steps[0].number, len(e.steps), e.after) for e in costs.effects
    ]
    answer = Overview(
        name,
        costs.at(0),
        tuple(passes),
        dearest,
        (*first_findings, *_pass_findings(costs), *last_findings),
        reported.peak_bytes if reported else None,
        unknown,
        compile_time,
        timer.hardware.name if timer else None,
        model,
        all,
        warnings=at.warnings,
    )
    return answer, costs


def _merged(rows: Sequence[_PassRow], costs: Sequence[Costs], most: int) -> list[_PassRow]:
    """Adds up the runs of each pass, and then all passes but those that change a cost the most."""

    def total(title: str, runs: Sequence[_PassRow], link: RowLink | None) -> _PassRow:
        changes = {key: round(sum(x.changes.get(key, 0) for x in runs), 1) for key in _COLUMNS}
        return _PassRow(title, sum(each.steps for each in runs), changes, link)

    by_pass: dict[str, list[_PassRow]] = {}
    for row in rows:
        by_pass.setdefault(row.title, []).append(row)
    merged = [
        total(f"{title} ×{len(runs)}" if runs[1:] else title, runs, runs[0].link)
        for title, runs in by_pass.items()
    ]
    if len(merged) <= most:
        return merged
    highest = {key: max(getattr(each, key) or 0 for each in costs) or 1 for key in _COLUMNS}

    def weight(row: _PassRow) -> float:
        return sum(
            abs(row.changes[key]) / highest[key] for key in _COLUMNS if key != "instructions"
        )

    kept = sorted(merged, key=weight, reverse=True)[: most - 1]
    rest = [row for row in merged if row not in kept]
    return [*(x for x in merged if x in kept), total(f"{len(rest)} others, in --all", rest, None)]


def _as_json(costs: Mapping[str, Any]) -> dict[str, Any]:
    """With the time in seconds."""
    found = dict(costs)
    if "time" in found:
        time = found.pop("time")
        found["seconds"] = None if time is None else in_seconds(time)
    return found


def _changes(before: Costs, after: Costs) -> dict[str, float]:
    pairs = zip(Costs._fields, before, after, strict=True)
    return {name: round((new or 0) - (old or 0), 1) for name, old, new in pairs if old != new}


def _clipped(run: PassRun) -> str:
    """The label, shortened in its name so that "(deduced)" stays."""
    if (excess := len(run.label) - _NAME_WIDTH) <= 0:
        return run.label
    return run.label.replace(run.name, f"{run.name[: -excess - 1]}…", 1)


def _pass_findings(costs: HistoryCosts) -> Iterator[CostFinding]:
    """Yields the passes that raised the peak or changed the precision the most, if that lasted."""
    if not (effects := costs.effects):
        return
    first, last = effects[0].before, effects[-1].after
    for raiser, rise in lasting_rises(effects, "peak_bytes")[:1]:
        if rise * _NOTABLE > last.peak_bytes:
            size = scaled(raiser.change("peak_bytes"), "B")
            text = f"{raiser.steps[0].run.label} raises the estimated peak by {size}"
            yield CostFinding(text, RowLink(costs.step_behind(raiser, "peak_bytes")))
    drift = last.float_bits - first.float_bits
    if last.float_bits and abs(drift) * _NOTABLE > first.float_bits:
        most = max(effects, key=lambda e: (e.after.float_bits - e.before.float_bits) * drift)
        text = (
            f"takes the mean FLOP from {most.before.float_bits:g} to {most.after.float_bits:g} bits"
        )
        link = RowLink(costs.step_behind(most, "float_bits"))
        yield CostFinding(f"{most.steps[0].run.label} {text}", link)


def _memory_findings(at: ModuleAtStep, holdings: Holdings) -> Iterator[CostFinding]:
    arguments, profile = holdings.arguments, holdings.profile
    for saving in savings(holdings, at.first_module) if at.module.is_scheduled else ():
        if saving.bytes * _NOTABLE > profile.peak_bytes:
            advice = memory_advice(saving, holdings)
            size = scaled(saving.bytes, "B")
            yield CostFinding(f"The peak may fall by about {size}: {advice.text}", advice.link)
    if unused := [each for each in arguments if each.fate == "donated in vain"]:
        largest = max(unused, key=lambda each: each.bytes)
        text = f"{donations(arguments)} The largest is {largest.name}"
        yield CostFinding(text, RowLink(None, largest.computation, largest.parameter))
    alive = profile.alive_at(profile.peak_at)
    padding = sum(each.size - each.shape.byte_size for each in alive if each.shape.is_array)
    if padding * _NOTABLE > profile.peak_bytes:
        most = max(alive, key=lambda each: each.size - each.shape.byte_size)
        text = (
            f"{scaled(padding, 'B')} at the peak is tile padding, most in {most.instruction.name}"
        )
        yield CostFinding(text, RowLink(None, most.computation, most.instruction.name))


def _work_findings(table: ChargeTable, unknown: Sequence[UnknownCost]) -> Iterator[CostFinding]:
    repeated = [
        (run.computation.name, run.instruction.name, sentence)
        for run, sentence in repeats(table, collective_runs(table))
    ]
    copies = []
    written = table.total.written
    for home, op, work, runs in table.rows():
        size = work.amounts.copied * runs.copied
        if runs.copied > 1 and size * _NOTABLE > written:
            text = f"runs {runs.copied:,} times, and copies {scaled(size, 'B')} in all"
            copies.append((home.name, op.name, text))
    loops = [(x.computation, x.name, x.reason) for x in unknown if x.opcode == "while"]
    kernels = [(x.computation, x.name, x.reason) for x in unknown if x.opcode != "while"]
    for kind in (repeated, copies, loops, kernels):
        for place, (computation, name, text) in enumerate(kind[:_LISTED_OF_A_KIND], 1):
            more = len(kind) - place if place == _LISTED_OF_A_KIND else 0
            rest = f" (and {more:,} more like it)" if more else ""
            yield CostFinding(f"{name} {text}{rest}", RowLink(None, computation, name))
