"""The tree of pipelines, passes and steps, with its folds, its filter and its grouping."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import NamedTuple

from hloviz.api.breakpoints import touched
from hloviz.tui.links import Fold, ToPass, ToStep
from hloviz.tui.state.background import BackgroundChecker
from hloviz_core.history.step import PassRun, StepRecord
from hloviz_core.progress import reporting

BOOKKEEPING = "bookkeeping"

_FEW_STEPS = 60  # so few that every pass starts open


class Item(NamedTuple):
    link: Fold | ToPass | ToStep
    depth: int
    label: str = ""
    steps: Sequence[int] = ()  # those within, in order
    is_open: bool | None = None  # None where there is nothing to open


@dataclass
class Outline:
    filter: str = ""
    grouped: bool = False
    folds: dict[Fold | ToPass, bool] = field(default_factory=dict)  # as the user set them
    revealed: StepRecord | None = None  # all that holds it is open
    _texts: dict[int, str] = field(default_factory=dict)  # what the filter searches, by step

    def reveal(self, step: StepRecord | None) -> None:
        self.revealed = step
        if step:
            closed_around = (ToPass(step.run.index), _group(step))
            self.folds = {
                link: is_open
                for link, is_open in self.folds.items()
                if is_open or (isinstance(link, ToPass) and link not in closed_around)
            }

    def items(self, background: BackgroundChecker) -> list[Item]:
        history = background.history
        # A run after the last step so far may yet have some.
        last = history.steps[-1].run.index if history.steps else -1
        runs = list(history.passes) if history.complete else history.passes[: last + 1]
        within = {run.index: self._kept(background, history.numbers_in(run.index)) for run in runs}
        if self.filter:
            runs = [run for run in runs if within[run.index]]
        items = self._level(background, runs, within, 0)
        return [_step_item(0, 0), *reporting(items, background.workers.let_screen_paint)]

    def _kept(self, background: BackgroundChecker, numbers: range) -> Sequence[int]:
        if not (words := self.filter.lower().split()):
            return numbers
        paced = reporting(numbers, background.workers.let_screen_paint)
        texts = ((number, self._searchable(background, number)) for number in paced)
        return [number for number, text in texts if all(word in text for word in words)]

    def _searchable(self, background: BackgroundChecker, number: int) -> str:
        if number not in self._texts:
            self._texts[number] = _words_of(background.history.steps[number - 1])
        verdict = background.verdicts.get(number)
        outcome = f"{verdict.status} {verdict.inexactness or ''}" if verdict else ""
        return f"{self._texts[number]} {outcome}"

    def _level(
        self,
        background: BackgroundChecker,
        runs: Sequence[PassRun],
        within: dict[int, Sequence[int]],
        depth: int,
    ) -> Iterator[Item]:
        """Pipelines and passes that changed something, and a fold for each stretch of others."""
        blocks = _blocks(runs, depth)
        for busy, stretch in groupby(blocks, lambda block: any(within[r.index] for r in block)):
            neighbours = list(stretch)
            quiet = [run for block in neighbours for run in block]
            if not busy and len(quiet) > 1:
                yield from self._quiet(quiet, depth)
                continue
            for block in neighbours:
                if len(block[0].pipeline) > depth and busy:
                    yield from self._pipeline(background, block, within, depth)
                else:
                    yield from self._pass(background, block[0], within[block[0].index], depth)

    def _quiet(self, runs: Sequence[PassRun], depth: int) -> Iterator[Item]:
        link = Fold("quiet", runs[0].index)
        is_open = self.folds.get(link, False)
        yield Item(link, depth, f"{len(runs)} changed nothing", (), is_open)
        for run in runs if is_open else ():
            yield Item(ToPass(run.index), depth + 1, "/".join((*run.pipeline[depth:], run.label)))

    def _pipeline(
        self,
        background: BackgroundChecker,
        runs: Sequence[PassRun],
        within: dict[int, Sequence[int]],
        depth: int,
    ) -> Iterator[Item]:
        link = Fold("pipeline", runs[0].index, str(depth))
        is_open = self.folds.get(link, True)
        steps = [number for run in runs for number in within[run.index]]
        yield Item(link, depth, runs[0].pipeline[depth], steps, is_open)
        if is_open:
            yield from self._level(background, runs, within, depth + 1)

    def _pass(
        self, background: BackgroundChecker, run: PassRun, numbers: Sequence[int], depth: int
    ) -> Iterator[Item]:
        link, steps = ToPass(run.index), background.history.steps
        few = background.history.complete and len(steps) <= _FEW_STEPS
        revealed = self.revealed is not None and self.revealed.run == run
        is_open = self.folds.get(link, few or revealed or bool(self.filter))
        yield Item(link, depth, run.label, numbers, is_open if numbers else None)
        if is_open:
            list_steps = self._groups if self.grouped else self._steps
            yield from list_steps([steps[number - 1] for number in numbers], depth + 1)

    def _steps(self, steps: Sequence[StepRecord], depth: int) -> Iterator[Item]:
        """One row for each step, and one fold for each run of bookkeeping."""
        for is_bookkeeping, stretch in groupby(steps, lambda step: step.bookkeeping):
            numbers = [step.number for step in stretch]
            if not is_bookkeeping or len(numbers) == 1 or self.filter:
                yield from (_step_item(number, depth) for number in numbers)
                continue
            link = Fold(BOOKKEEPING, numbers[0])
            is_open = self.folds.get(link, False)
            yield Item(link, depth, BOOKKEEPING, numbers, is_open)
            # A closed fold still shows the step that the user has stepped to.
            here = self.revealed.number if self.revealed else 0
            yield from (_step_item(n, depth + 1) for n in numbers if is_open or n == here)

    def _groups(self, steps: Sequence[StepRecord], depth: int) -> Iterator[Item]:
        groups: dict[Fold, list[int]] = {}
        for step in steps:
            groups.setdefault(_group(step), []).append(step.number)
        revealed = self.revealed and _group(self.revealed)
        for link, numbers in sorted(groups.items(), key=lambda group: -len(group[1])):
            is_open = self.folds.get(link, link == revealed)
            yield Item(link, depth, link.name, numbers, is_open)
            if is_open:
                yield from (_step_item(number, depth + 1) for number in numbers)


@cache  # an open pass may have many thousands, and is listed anew after each key
def _step_item(number: int, depth: int) -> Item:
    return Item(ToStep(number), depth)


def _blocks(runs: Sequence[PassRun], depth: int) -> list[list[PassRun]]:
    """Groups the runs of each pipeline at this depth. A pass at this depth stands alone."""
    grouped = groupby(runs, lambda r: r.pipeline[depth] if len(r.pipeline) > depth else r.index)
    return [list(block) for _, block in grouped]


def _group(step: StepRecord) -> Fold:
    return Fold("group", step.run.index, step.rewrite.rule)


def _words_of(step: StepRecord) -> str:
    words = [step.run.label, step.rewrite.rule, step.rewrite.computation]
    words += [BOOKKEEPING] * step.bookkeeping
    words += [f"{each.name} {each.opcode}" for each in touched(step)]
    return " ".join(words).lower()
