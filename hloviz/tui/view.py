"""Turns a session into all that the screen shows. An unchanged page stays the same object."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from rich.text import Text

import hloviz
from hloviz.api.branching import pipeline_text
from hloviz.api.source_lines import instructions_by_line, source_file
from hloviz.api.stepwise import HistoryQueries, ModuleValues
from hloviz.render.scene import pass_scene, step_scene
from hloviz.tui.links import Link, Place, ToComputation, ToModule, ToPass, ToSourceLine, ToStep
from hloviz.tui.pages import sidebar
from hloviz.tui.pages.comparison import Comparison
from hloviz.tui.pages.costs import guide_page, overview_parts
from hloviz.tui.pages.detail import detail, removed_detail
from hloviz.tui.pages.listing import Listing
from hloviz.tui.pages.page import Page, Row, TextPage, row
from hloviz.tui.pages.plot import Plot
from hloviz.tui.pages.result import ResultPage, ResultPart, result_parts
from hloviz.tui.pages.source import missing_source_page, source_page
from hloviz.tui.pages.step import pass_description, step_description
from hloviz.tui.pages.values import value_rows
from hloviz.tui.pages.words import VERDICT_MARKS
from hloviz.tui.state.cache import LatestCache
from hloviz.tui.state.messages import Message, failure
from hloviz.tui.state.runs import steps_of
from hloviz.tui.state.session import Mode, Session
from hloviz_core.history.step import StepRecord
from hloviz_core.progress import Progress
from hloviz_core.words import counted

if TYPE_CHECKING:
    from hloviz_core.history.provenance import Ancestry

_STEP_NODES = 600
_PASS_NODES = 3000


class PaneContent(NamedTuple):
    page: Page
    cursor: tuple[Link, ...] = ()  # it belongs on the first of these that the page has


@dataclass(frozen=True)
class ScreenContent:
    steps: PaneContent
    browser: PaneContent
    modules: PaneContent
    main: PaneContent
    source: PaneContent | None  # None where it is not wanted
    inspector: PaneContent
    plot: Plot
    breadcrumb: list[tuple[str, Link]]
    status: Text
    message: Message | None
    mode: Mode
    is_answering: bool
    has_witness: bool
    pipeline: str  # as its prompt starts
    source_line: str  # of the selection
    jumps: int


class ViewBuilder:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._cache = LatestCache()
        self._has_source = False

    def view(self) -> ScreenContent:
        session = self._session
        if session.mode is Mode.MODULE:
            session.keep_selection_valid()
        totals, line = session.background.totals, session.source_line()
        source, from_line = self._source(line)
        return ScreenContent(
            steps=self._steps(),
            browser=PaneContent(self._browser(), (ToComputation(session.place.computation),)),
            modules=PaneContent(self._modules(), (ToModule(session.opened),)),
            main=PaneContent(self._main(from_line), session.cursor_links),
            source=source,
            inspector=PaneContent(self._inspector()),
            plot=Plot(totals, len(totals), session.timeline.position),
            breadcrumb=_breadcrumb(session),
            status=_status(session),
            message=session.message,
            mode=session.mode,
            is_answering=session.answer is not None,
            has_witness=session.mode is Mode.STEP
            and session.timeline.position in session.background.findings,
            pipeline=pipeline_text(session.history),
            source_line=f"{PurePath(line.file).name}:{line.line}" if line else "",
            jumps=session.jumps,
        )

    def _steps(self) -> PaneContent:
        session = self._session
        outline, position = session.outline, session.timeline.position
        breakpoints = list(session.breakpoints)
        choices = outline.filter, outline.grouped, outline.folds.copy(), id(outline.revealed)
        page = self._cache.get(
            "steps",
            (session.moment, session.background.version, choices, breakpoints),
            lambda: sidebar.steps_page(outline, session.background, position, breakpoints),
        )
        step = session.timeline.last_step
        whole = (ToPass(step.run.index),) if step else ()
        return PaneContent(page, whole if session.mode is Mode.PASS else (ToStep(position), *whole))

    def _browser(self) -> Page:
        session = self._session
        if session.shows_layers:
            toggled = session.toggled_layers
            key = session.moment, toggled
            return self._cache.get(
                "layers", key, lambda: sidebar.layers_page(session.layers(), toggled)
            )
        troubled = {place.computation for place in self._problems()}
        return self._cache.get(
            "computations",
            (session.moment, troubled),
            lambda: sidebar.computations_page(session.module, troubled),
        )

    def _modules(self) -> Page:
        modules, opened = self._session.input.modules, self._session.opened
        return self._cache.get("modules", opened, lambda: sidebar.modules_page(modules, opened))

    def _source(self, at: ToSourceLine | None) -> tuple[PaneContent | None, Sequence[Place]]:
        """The source pane, and the instructions that came from its line."""
        session = self._session
        file = source_file(at.file, session.input.folders) if at else None
        self._has_source |= file is not None  # it stays, so that the panes keep still
        by_default = self._has_source and not session.mode.is_result
        if not (by_default if session.shows_source is None else session.shows_source):
            return None, ()
        if at is None or file is None:
            return PaneContent(self._cache.get("source", at, lambda: missing_source_page(at))), ()
        module = self._cache.get("module", session.moment, session.module.copy)
        by_line = session.workers.peek(
            "source", (session.moment, at.file), partial(instructions_by_line, module, at.file)
        )
        page = self._cache.get("source", (at, by_line), lambda: source_page(at, file, by_line))
        return PaneContent(page, (at,)), (by_line or {}).get(at.line, ())

    def _main(self, from_line: Sequence[Place]) -> Page:
        session = self._session
        if session.mode.is_result:
            return self._result()
        if session.mode.is_change:
            key = session.moment, session.mode, session.unified
            return self._cache.get("comparison", key, self._comparison)
        name = session.place.computation
        is_current = session.matched_at == session.timeline.position
        marked: dict[str, Collection[str]] = {
            "problem": {place.name for place in self._problems() if place.computation == name},
            "breakpoint": {each.name for each in session.breakpoints if each.kind == "instruction"},
            "match": session.matches.by_computation.get(name, ()) if is_current else (),
            "source": {place.name for place in from_line if place.computation == name},
        }
        only = session.in_focus()
        scope = str(session.focus) if only else ""
        return self._cache.get(
            "listing",
            (session.moment, name, only, scope, marked),
            lambda: Listing(session.module.computations[name], only, marked, scope),
        )

    def _result(self) -> Page:
        """The answer is worked out in the background, and its progress stands in for it."""
        session = self._session
        mode, background = session.mode, session.background
        name, is_overview = mode.name.lower(), mode is Mode.OVERVIEW
        position = None if is_overview else session.timeline.position
        title = name.capitalize()
        if position is not None and not (session.is_dump and session.is_at_end):
            title += f" · after step {position:,}" if position else " · of the input"
        ask = partial(_answer, name, session.queries, position)
        if (parts := session.workers.peek(name, (session.history, position), ask)) is None:
            activity = session.workers.running.get(name) or "starting"
            return TextPage([row((f"Working out the {name}… {activity}", "muted"))], title)
        if not is_overview:
            to_end = "its key again goes to the end · " * (
                session.is_dump and not session.is_at_end
            )
            subtitle = f"{to_end}enter goes to the instruction, M to the step that made it"
            return self._cache.get(name, id(parts), lambda: ResultPage((), title, subtitle, parts))
        return self._cache.get(
            name,
            (id(parts), background.version),
            lambda: ResultPage(
                (),
                title,
                "← → scroll · z zooms",
                overview_parts(parts, background),
                len(session.history.steps),
            ),
        )

    def _comparison(self) -> Page:
        session = self._session
        steps = session.shown_steps
        if session.mode is Mode.STEP:
            return Comparison(step_scene(session.module, steps[0], _STEP_NODES), session.unified)
        module, unified = session.module.copy(), session.unified
        return session.workers.wait_for(
            "Laying out the pass",
            lambda _: Comparison(pass_scene(module, steps, _PASS_NODES), unified),
        )

    def _inspector(self) -> Page:
        session = self._session
        if session.answer is not None:
            return session.answer
        steps, background, is_pass = (
            session.shown_steps,
            session.background,
            session.mode is Mode.PASS,
        )
        match session.result_rows.get(session.mode):
            case ToStep(number, None, is_pass) if step := session.history.step(number):
                numbers = steps_of(session.history, step.run.index) if is_pass else [number]
                steps = [session.history.steps[each - 1] for each in numbers]
            case None | ToStep() if session.mode.is_result:
                return self._cache.get("guide", None, guide_page)
            case _ if not steps or session.inspects_instruction:
                return self._detail()
        runs = self._values(steps) if session.mode.is_change else ()
        known = (
            runs == () or (runs is None, session.place),
            sum(step.number in background.verdicts for step in steps),
            steps[-1].number < len(background.totals),
        )
        return self._cache.get(
            "description",
            (session.history, steps[-1].number, is_pass, known),
            lambda: (
                pass_description(steps, background, self._value_rows(runs, steps))
                if is_pass
                else step_description(steps[0], background, self._value_rows(runs, steps))
            ),
        )

    def _values(self, steps: Sequence[StepRecord]) -> Sequence[ModuleValues] | None:
        """The runs around the steps, or of this module. None until done; empty without inputs."""
        queries, position = self._session.queries, self._session.timeline.position
        if queries.inputs is None:
            return ()
        positions = (steps[0].number - 1, position) if steps else (position,)
        return self._session.workers.peek(
            "values",
            (queries, positions),
            lambda progress: [queries.values(each, progress) for each in positions],
        )

    def _value_rows(
        self, runs: Sequence[ModuleValues] | None, steps: Sequence[StepRecord]
    ) -> list[Row]:
        return [] if runs == () else list(value_rows(runs, self._session.place, steps))

    def _detail(self) -> Page:
        session = self._session
        place, position = session.place, session.timeline.position
        steps = session.shown_steps
        runs = self._values(steps)
        if session.find(place) is None:
            removed = session.as_it_was(place)
            return (
                removed_detail(removed, self._value_rows(runs, steps))
                if removed
                else TextPage(title="Instruction")
            )
        problems = self._problems().get(place, [])
        past: Ancestry | str = "from the input"
        if position:
            blame = partial(session.queries.provenance.blame, "/".join(place), position)
            key = session.moment, place
            past = session.workers.peek("blame", key, lambda _: blame()) or "tracing…"
        return self._cache.get(
            "detail",
            (session.moment, place, problems, isinstance(past, str), len(steps), runs is None),
            lambda: detail(session.module, place, problems, past, self._value_rows(runs, steps)),
        )

    def _problems(self) -> dict[Place, list[str]]:
        """Those of the input, for as long as their instructions stay as they were."""
        session = self._session
        found, initial = session.background.problems, session.history.source.initial.computations

        def is_as_it_was(place: Place) -> bool:
            home = initial.get(place.computation)
            return home is not None and session.find(place) == home.instructions.get(place.name)

        return self._cache.get(
            "problems",
            (session.moment, len(found)),
            lambda: {place: texts for place, texts in found.items() if is_as_it_was(place)},
        )


def _answer(
    question: str, queries: HistoryQueries, step: int | None, progress: Progress
) -> list[ResultPart]:
    """Asks the API's function of this name. If that fails, the page says why."""
    options = {} if step is None else {"step": step}
    try:
        return result_parts(
            getattr(hloviz, question)(queries.timeline(), progress=progress, **options)
        )
    except Exception as error:
        return [row((failure(error).text, "wrong"))]


def _breadcrumb(session: Session) -> list[tuple[str, Link]]:
    crumbs: dict[str, tuple[str, Link]] = {}
    place: Place | None = session.place
    while place and place.computation not in crumbs:  # an invalid module may call in a circle
        crumbs[place.computation] = place.computation, place
        place = session.caller_of(place.computation)
    return [(session.module.name, ToStep(0)), *reversed(crumbs.values())]


def _status(session: Session) -> Text:
    history, background, position = session.history, session.background, session.timeline.position
    parts = []
    notices = {
        "error": len(session.errors),
        "problem": sum(map(len, background.problems.values())),
        "warning": len(session.warnings),
    }
    if listed := ", ".join(counted(count, kind) for kind, count in notices.items() if count):
        parts.append(Text(f"! {listed}", "wrong" if any(list(notices.values())[:2]) else "warning"))
    found = Counter(background.verdicts[number].status for number in background.findings)
    parts += [
        Text(f"{VERDICT_MARKS[s][0]} {n:,} {s}", VERDICT_MARKS[s][1])
        for s, n in sorted(found.items())
    ]
    if background.has_all_steps and len(background.verdicts) < len(history.steps):
        parts.append(Text(f"checked {len(background.verdicts):,}", "muted"))
    total = f"{len(history.steps):,}{'' if history.complete or background.has_all_steps else '+'}"
    parts.append(Text(f"step {position:,} of {total}"))
    return Text("  ").join(parts)
