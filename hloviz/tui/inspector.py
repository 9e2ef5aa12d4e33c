"""Chooses what the inspector shows. An unchanged page stays the same object."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from hloviz.api.questions import blame_text
from hloviz.api.stepping.compiled import END
from hloviz.api.stepping.stepwise import ModuleValues
from hloviz.tui.links import ToStep
from hloviz.tui.pages.costs import guide_page
from hloviz.tui.pages.detail import detail, removed_detail
from hloviz.tui.pages.page import Page, Row, TextPage
from hloviz.tui.pages.step import pass_description, step_description
from hloviz.tui.pages.values import value_rows
from hloviz.tui.session import Mode, Session
from hloviz_core.history.step import StepRecord
from hloviz_core.progress import Progress

if TYPE_CHECKING:
    from hloviz_core.provenance.queries import Ancestry


def inspector_page(session: Session) -> Page:
    if session.answer is not None:
        return session.answer
    history = session.history
    match session.result_rows.get(session.mode):
        case ToStep(number, None, is_pass) if step := history.step(number):
            numbers = history.numbers_in(step.run.index) if is_pass else [number]
            return _description(session, [history.steps[each - 1] for each in numbers], is_pass)
        case None | ToStep() if session.mode.is_result:
            return session.cache.get("guide", None, guide_page)
    if session.mode.is_change and not session.inspects_instruction:
        return _description(session, session.shown_steps, session.mode is Mode.PASS)
    return _instruction(session)


def _description(session: Session, steps: Sequence[StepRecord], is_pass: bool) -> Page:
    background = session.background
    values = _value_rows(session) if session.mode.is_change else []
    known = (
        sum(step.number in background.verdicts for step in steps),
        steps[-1].number < len(background.totals),
    )
    return session.cache.get(
        "description",
        (session.history, steps[-1].number, is_pass, known, values),
        partial(pass_description, steps, background, values)
        if is_pass
        else partial(step_description, steps[0], background, values, session.input.folders),
    )


def _instruction(session: Session) -> Page:
    place, values = session.place, _value_rows(session)
    if session.find(place) is None:
        removed = session.find_before(place)
        return removed_detail(removed, values) if removed else TextPage(title="Instruction")
    problems, folders = session.problems().get(place, []), session.input.folders
    ancestry = _ancestry(session) if session.position else blame_text.FROM_THE_INPUT
    return session.cache.get(
        "detail",
        (session.history, session.position, place, problems, ancestry is None, values),
        lambda: detail(session.module, place, problems, ancestry or "tracing…", values, folders),
    )


def _ancestry(session: Session) -> Ancestry | str | None:
    """Where the selection came from, or None while that is being traced."""
    name, position = "/".join(session.place), session.position
    if position == END:
        return "follows once the steps are made"
    blame = partial(session.queries.provenance.blame, name, position)
    return session.poll("blame", (session.moment, name), blame)


def _value_rows(session: Session) -> list[Row]:
    """The selection's values around the change on screen, or else in the present module."""
    queries, position, steps = session.queries, session.position, session.shown_steps
    if queries.inputs is None:
        return []
    positions = (steps[0].number - 1, position) if steps else (position,)

    def run(progress: Progress) -> list[ModuleValues]:
        return [queries.values(each, progress) for each in positions]

    runs = session.poll("values", (queries, positions), run)
    if isinstance(runs, str):
        runs = [runs for _ in positions]
    return list(value_rows(runs, session.place, steps))
