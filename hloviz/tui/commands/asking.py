"""Questions whose answers fill the inspector."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hloviz.tui.commands.editing import answers
from hloviz.tui.commands.following import follow
from hloviz.tui.pages.code import code
from hloviz.tui.pages.notices import notices_page, why_page
from hloviz.tui.pages.page import Row
from hloviz.tui.pages.provenance import blame_page, descendants_page, maker_link, source_rows
from hloviz.tui.state.session import Session
from hloviz_core.errors import HloError

if TYPE_CHECKING:
    from hloviz_core.history.provenance import Ancestry


def ask_why(session: Session) -> None:
    found = answers(session)
    session.answer = why_page(session.selection()[1], found, session.pipeline)


def ask_origin(session: Session) -> None:
    _, instruction = session.selection()
    session.answer = blame_page(_blame(session), instruction)


def to_maker(session: Session) -> None:
    """Goes to the step that made the selected instruction."""
    _, instruction = session.selection()
    if (link := maker_link(_blame(session))) is None:
        raise HloError(f"No step made {instruction.name}: it is from the input.")
    follow(session, link)


def ask_fate(session: Session) -> None:
    _, instruction = session.selection()
    name, position, provenance = (
        "/".join(session.place),
        session.timeline.position,
        session.provenance,
    )
    source = next(source_rows(_blame(session)))
    last = session.make_all_steps()
    descendants = session.workers.wait_for(
        "Following it", lambda _: provenance.fate(name, position)
    )
    head = [Row(code(instruction), hang=None), source]
    session.answer = descendants_page(f"Where {instruction.name} went", descendants, last, head)


def ask_source_line(session: Session, text: str) -> None:
    file, _, line = text.strip().rpartition(":")
    if not file or not line.isdecimal() or len(line) > 9:
        raise HloError("Write a file and a line, as in train.py:12.")
    last, provenance = session.make_all_steps(), session.provenance
    descendants = session.workers.wait_for(
        "Following it", lambda _: provenance.from_line(file, int(line))
    )
    session.answer = descendants_page(f"What came of {file}:{line}", descendants, last, ())


def show_notices(session: Session) -> None:
    session.answer = notices_page(session.errors, session.warnings, session.background.problems)


def _blame(session: Session) -> Ancestry:
    name, position, provenance = (
        "/".join(session.place),
        session.timeline.position,
        session.provenance,
    )
    return session.workers.wait_for("Tracing it back", lambda _: provenance.blame(name, position))
