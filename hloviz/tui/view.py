"""Turns a session into all that the screen shows. An unchanged page stays the same object."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from rich.text import Text

from hloviz.api.stepping.branching import pipeline_text
from hloviz.api.stepping.compiled import END
from hloviz.api.stepping.source_lines import instructions_by_line, source_file
from hloviz.render.scene import pass_scene, step_scene
from hloviz.tui.inspector import inspector_page
from hloviz.tui.links import Link, Place, ToComputation, ToModule, ToPass, ToSourceLine, ToStep
from hloviz.tui.pages import sidebar
from hloviz.tui.pages.comparison import ComparisonPage
from hloviz.tui.pages.listing import Listing
from hloviz.tui.pages.page import Page
from hloviz.tui.pages.plot import CostPlot
from hloviz.tui.pages.source import missing_source_page, source_page
from hloviz.tui.pages.words import VERDICT_MARKS
from hloviz.tui.results import cancel_abandoned, result_page, waiting_page
from hloviz.tui.session import Mode, Session
from hloviz.tui.state.layers import LayerNode
from hloviz.tui.state.messages import Message
from hloviz_core.progress import Progress
from hloviz_core.words import counted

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
    plot: CostPlot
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
        self._cache = session.cache
        self._has_source = False
        self._layer_tree: LayerNode | None = None

    def view(self) -> ScreenContent:
        session = self._session
        if session.mode is Mode.MODULE:
            session.keep_selection_valid()
        cancel_abandoned(session)
        totals, line = session.background.totals, session.source_line()
        source, from_line = self._source(line)
        return ScreenContent(
            steps=self._steps(),
            browser=PaneContent(self._browser(), (ToComputation(session.place.computation),)),
            modules=PaneContent(self._modules(), (ToModule(session.opened),)),
            main=PaneContent(self._main(from_line), session.cursor_links),
            source=source,
            inspector=PaneContent(inspector_page(session)),
            plot=CostPlot(totals, len(totals), session.position),
            breadcrumb=_breadcrumb(session),
            status=_status(session),
            message=session.message,
            mode=session.mode,
            is_answering=session.answer is not None,
            has_witness=session.mode is Mode.STEP
            and session.position in session.background.findings,
            pipeline=pipeline_text(session.history),
            source_line=f"{PurePath(line.file).name}:{line.line}" if line else "",
            jumps=session.jumps,
        )

    def _steps(self) -> PaneContent:
        session = self._session
        outline, position = session.outline, session.position
        breakpoints = list(session.breakpoints)
        choices = outline.filter, outline.grouped, outline.folds.copy(), id(outline.revealed)
        page = self._cache.get(
            "steps",
            (session.history, position, session.background.version, choices, breakpoints),
            lambda: sidebar.steps_page(outline, session.background, position, breakpoints),
        )
        step = session.last_step
        whole = (ToPass(step.run.index),) if step else ()
        return PaneContent(page, whole if session.mode is Mode.PASS else (ToStep(position), *whole))

    def _browser(self) -> Page:
        session = self._session
        if session.shows_layers:
            return self._layers()
        with_problems = {place.computation for place in session.problems()}
        return self._cache.get(
            "computations",
            (session.moment, with_problems),
            lambda: sidebar.computations_page(session.module, with_problems),
        )

    def _layers(self) -> Page:
        """The list of layers. After a step, the old one stays until the new one is ready."""
        session, toggled = self._session, self._session.toggled_layers
        if (tree := session.layers() or self._layer_tree) is None:
            return waiting_page(session, "layers")
        self._layer_tree = tree
        key = id(tree), toggled
        return self._cache.get("layers", key, lambda: sidebar.layers_page(tree, toggled))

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
        index = partial(instructions_by_line, session.module_copy(), at.file)
        found = session.poll("source", (session.moment, at.file), index)
        by_line = {} if isinstance(found, str) else found
        page = self._cache.get("source", (at, by_line), lambda: source_page(at, file, by_line))
        return PaneContent(page, (at,)), (by_line or {}).get(at.line, ())

    def _main(self, from_line: Sequence[Place]) -> Page:
        session = self._session
        if session.mode.is_result:
            return result_page(session)
        if session.mode.is_change:
            key = session.moment, session.mode, session.unified
            return self._cache.get("comparison", key, self._comparison)
        name = session.place.computation
        is_current = session.matched_at == session.moment
        marked: dict[str, Collection[str]] = {
            "problem": {place.name for place in session.problems() if place.computation == name},
            "breakpoint": {each.name for each in session.breakpoints if each.kind == "instruction"},
            "match": session.matches.by_computation.get(name, ()) if is_current else (),
            "source": {place.name for place in from_line if place.computation == name},
        }
        home, only = session.module.computations[name], session.in_focus()
        scope = str(session.focus) if only else ""
        return self._cache.get(
            "listing",
            (session.moment, name, only, scope, marked),
            lambda: Listing(home, only, marked, scope, session.workers.let_screen_paint),
        )

    def _comparison(self) -> Page:
        session = self._session
        steps = session.shown_steps
        if session.mode is Mode.STEP:
            return ComparisonPage(
                step_scene(session.module, steps[0], _STEP_NODES), session.unified
            )
        module, unified = session.module.copy(), session.unified

        def lay_out(progress: Progress) -> Page:
            scene = pass_scene(module, steps, _PASS_NODES, progress=progress)
            return ComparisonPage(scene, unified, progress)

        return session.workers.wait_for("Laying out the pass", lay_out)


def _breadcrumb(session: Session) -> list[tuple[str, Link]]:
    crumbs: dict[str, tuple[str, Link]] = {}
    place: Place | None = session.place
    while place and place.computation not in crumbs:  # an invalid module may call in a circle
        crumbs[place.computation] = place.computation, place
        place = session.caller_of(place.computation)
    return [(session.module.name, ToStep(0)), *reversed(crumbs.values())]


def _status(session: Session) -> Text:
    history, background, position = session.history, session.background, session.position
    parts = []
    notices = {
        "error": len(session.errors),
        "problem": sum(map(len, background.problems.values())),
        "warning": len(session.warnings),
    }
    if listed := ", ".join(counted(count, kind) for kind, count in notices.items() if count):
        tone = "wrong" if session.errors or background.problems else "warning"
        parts.append(Text(f"! {listed}", tone))
    found = Counter(background.verdicts[number].status for number in background.findings)
    parts += [
        Text(f"{VERDICT_MARKS[s][0]} {n:,} {s}", VERDICT_MARKS[s][1])
        for s, n in sorted(found.items())
    ]
    if background.has_all_steps and len(background.verdicts) < len(history.steps):
        parts.append(Text(f"checked {len(background.verdicts):,}", "muted"))
    total = f"{len(history.steps):,}{'' if history.complete or background.has_all_steps else '+'}"
    if position == END:
        parts.append(Text(f"compiled module · {counted(len(history.steps), 'step')} made"))
    else:
        parts.append(Text(f"step {position:,} of {total}"))
    return Text("  ").join(parts)
