"""Asks the API's questions in the background, and makes the main pane's page of each answer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import hloviz
from hloviz.api.targets.timeline import Timeline
from hloviz.render.document.parts import DocumentPart, Gap, Sentence, Styled, Table
from hloviz.tui.pages.costs import overview_page
from hloviz.tui.pages.document import document_page
from hloviz.tui.pages.page import Page, Row, TextPage, row
from hloviz.tui.session import Mode, Session
from hloviz.tui.state.background import GOES_FIRST
from hloviz_core.progress import Progress

_KEYS = {Mode.MEMORY: "2", Mode.COLLECTIVES: "3", Mode.TIME: "4"}
_STILL_TO_COME = Sentence(Styled("Working out which pass made each, from the steps…", "muted"))


class _Answer(NamedTuple):
    summary: str
    parts: list[DocumentPart]


def result_page(session: Session) -> Page:
    """Shows the answer of the API's function that has the name of the session's mode."""
    return _overview(session) if session.mode is Mode.OVERVIEW else _costs(session)


def waiting_page(session: Session, question: str, known: Sequence[Row] = ()) -> Page:
    activity = session.workers.running.get(question, "")
    waiting = row((f"Working out the {question}… {activity}", "muted"))
    return TextPage([*known, waiting], question.capitalize())


def cancel_abandoned(session: Session) -> None:
    """Ends the work on pages that were left before they were ready. A dump's overview goes on."""
    for mode in _KEYS if session.is_dump else (*_KEYS, Mode.OVERVIEW):
        if mode is not session.mode and mode.name.lower() in session.workers.running:
            session.workers.cancel(mode.name.lower())


def _overview(session: Session) -> Page:
    """A dump's overview needs every pass, so the compiled module's costs stand in for it."""
    known = []
    if session.is_dump:
        known = [row(("The compiled module, which > shows", "name")), Row("")]
        for mode, key in _KEYS.items():
            if (found := _without_steps(session, mode)) is None:
                return waiting_page(session, "overview", known)
            if isinstance(found, _Answer):  # without a device, there is no time
                known.insert(-1, row((f"{key}  ", "key"), found.summary, hang=3))
    options = _options(session, Mode.OVERVIEW)
    found = _poll(session, "overview", Mode.OVERVIEW, session.queries.timeline, options)
    if found is None:
        return waiting_page(session, "overview", known)
    parts, background = _parts(found), session.background
    version = session.history, background.version
    return session.cache.get("overview", version, lambda: overview_page(parts, background))


def _costs(session: Session) -> Page:
    mode, question = session.mode, session.mode.name.lower()
    options = _options(session, mode, session.by_stack)
    if session.is_at_compiled:
        found = _of_compiled(session)
    else:
        options["step"] = session.position
        if session.is_dump or session.position:
            options.pop("profile", None)  # it is of the module that ran
        found = _poll(session, question, mode, session.queries.timeline, options)
    if found is None:
        return waiting_page(session, question)
    hint = "enter goes to the instruction, M to the step that made it, 5 to the tree of calls"
    if session.by_stack:
        hint = "enter opens or folds a call · 5 returns to the rows"
    if session.is_dump and not session.is_at_compiled:
        hint = f"its key again goes to the end · {hint}"
    parts, toggled = _parts(found), session.toggled_branches
    return session.cache.get(
        question,
        (session.moment, session.by_stack, toggled, parts[0] is _STILL_TO_COME),
        lambda: document_page(parts, question.capitalize(), hint, toggled=toggled),
    )


def _of_compiled(session: Session) -> _Answer | str | None:
    """Gives what needs no step at once, and the whole answer when the steps are made."""
    mode, background = session.mode, session.background
    early = _without_steps(session, mode, session.by_stack)
    options = _options(session, mode, session.by_stack)
    names_passes = mode is Mode.COLLECTIVES or options.get("profile") is not None
    if not (names_passes and isinstance(early, _Answer)):
        return early
    if not any(isinstance(part, Table) for part in early.parts) and not session.by_stack:
        return early
    if background.has_all_steps:
        if not session.history.complete:  # the failure has been reported
            return early
        target = partial(session.queries.compiled.target, offers_steps=True)
        if whole := _poll(session, mode.name.lower(), mode, target, options):
            return whole
    return early._replace(parts=[_STILL_TO_COME, *early.parts])


def _without_steps(session: Session, mode: Mode, by_stack: bool = False) -> _Answer | str | None:
    """The answer on a dump's compiled module. Each has a group of its own, and so is kept."""
    group = f"{GOES_FIRST} {mode.name} {by_stack}"
    target = partial(session.queries.compiled.target, offers_steps=False)
    return _poll(session, group, mode, target, _options(session, mode, by_stack))


def _options(session: Session, mode: Mode, by_stack: bool = False) -> dict[str, object]:
    options: dict[str, object] = {"device": session.input.device, "all": True}
    if by_stack:
        options["by"] = "stack"
    if mode is Mode.TIME:
        options["profile"] = session.input.profile
    return options


def _poll(
    session: Session,
    group: str,
    mode: Mode,
    target: Callable[[], Timeline],
    options: dict[str, object],
) -> _Answer | str | None:
    def ask(progress: Progress) -> _Answer:
        result = getattr(hloviz, mode.name.lower())(target(), progress=progress, **options)
        return _Answer(result.summary(), [*result.document(), Gap(), *result.warning_sentences()])

    return session.poll(group, (session.queries, options), ask)


def _parts(found: _Answer | str) -> list[DocumentPart]:
    return [Sentence(Styled(found, "wrong"))] if isinstance(found, str) else found.parts
