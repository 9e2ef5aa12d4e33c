"""The list of errors, warnings and problems."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from rich.text import Text

from hloviz.tui.links import Place
from hloviz.tui.pages.page import Row, TextPage, row
from hloviz.tui.state.messages import Message

_MOST_PROBLEMS = 300


def notices_page(
    errors: Sequence[Message], warnings: Sequence[str], problems: Mapping[Place, Sequence[str]]
) -> TextPage:
    rows = [each for error in reversed(errors) for each in _notice("error   ", "wrong", error.text)]
    rows += [each for warning in warnings for each in _notice("warning ", "warning", warning)]
    listed = [(place, text) for place, texts in problems.items() for text in texts]
    rows += [
        row(("problem ", "wrong"), (f"{place.name}: ", "name"), text, link=place, hang=8)
        for place, text in listed[:_MOST_PROBLEMS]
    ]
    if len(listed) > _MOST_PROBLEMS:
        rows.append(row(f"and {len(listed) - _MOST_PROBLEMS:,} more, which hloviz verify lists"))
    return TextPage(
        rows or [row(("None so far.", "muted"))], "Errors, warnings and problems", "esc closes"
    )


def _notice(label: str, tone: str, text: str) -> list[Row]:
    first, *rest = text.splitlines() or [""]
    lines: list[Text] = []
    for line in rest:
        if line.strip() == "^" and lines:  # it would point astray once the line is wrapped
            _mark_word(lines[-1], line.index("^"))
        else:
            lines.append(Text(line))
    return [row((label, tone), first, hang=8), *(row(" " * 8, line, hang=10) for line in lines)]


def _mark_word(text: Text, start: int) -> None:
    start = min(start, len(text.plain.rstrip()) - 1)  # what is missing is pointed at past the end
    word = re.match(r"\w+", text.plain[start:])
    text.stylize("cut", start, start + (word.end() if word else 1))
