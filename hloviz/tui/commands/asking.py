"""Questions whose answers fill the inspector."""

from hloviz.tui.commands.editing import answers
from hloviz.tui.pages.answers import notices_page, why_page
from hloviz.tui.state.session import Session


def ask_why(session: Session) -> None:
    found = answers(session)
    session.answer = why_page(session.selection()[1], found, session.pipeline)


def show_notices(session: Session) -> None:
    session.answer = notices_page(session.errors, session.warnings, session.survey.problems)
