"""Answers to the user's questions: why, and what is wrong."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from hloviz.tui.links import Place
from hloviz.tui.pages.code import code
from hloviz.tui.pages.page import Row, TextPage, row
from hloviz.tui.state.messages import Message
from hloviz_core.ir import Instruction
from hloviz_core.rewrite.why import NOT_XLAS_REASONS, Answer

if TYPE_CHECKING:
    from hloviz_core.passes.pipeline import Pipeline

_CLOSES = "esc closes"
_MOST_PROBLEMS = 300


def why_page(
    instruction: Instruction, answers: Sequence[Answer], pipeline: Pipeline | None
) -> TextPage:
    """The rules that fire come first, and those that look at every opcode last."""
    running = {each.name for each in pipeline.passes} if pipeline else None
    rows = [Row(code(instruction), hang=None)]
    if pipeline is None:
        rows.append(row((NOT_XLAS_REASONS, "warning")))
    for each in sorted(answers, key=lambda x: (not x.fires, x.rule.opcodes is None)):
        notes = [each.pass_.name]
        if running is not None and each.pass_.name not in running:
            notes.append("not in the pipeline")
        if each.preceded_by:
            notes.append(f"{each.preceded_by} fires first")
        verdict = ("✓ fires    ", "good") if each.fires else ("· declines ", "muted")
        where = (f" ({', '.join(notes)})", "muted")
        rows.append(row(verdict, (each.rule.name, "name"), where, f": {each.reason}", hang=11))
    applies = "A applies one · " * (pipeline is not None and any(each.fires for each in answers))
    return TextPage(rows, f"Why · {instruction.name}", applies + _CLOSES)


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
        rows or [row(("None so far.", "muted"))], "Errors, warnings and problems", _CLOSES
    )


def _notice(label: str, tone: str, text: str) -> list[Row]:
    first, *rest = text.splitlines() or [""]
    rows = [row((label, tone), first, hang=8)]
    for line in rest:
        if line.strip() == "^" and len(rows) > 1:  # it would point astray once the line is wrapped
            _mark_word(rows[-1].text, 8 + line.index("^"))
        else:
            rows.append(row(" " * 8, line, hang=10))
    return rows


def _mark_word(text: Text, start: int) -> None:
    start = min(start, len(text.plain.rstrip()) - 1)  # what is missing is pointed at past the end
    word = re.match(r"\w+", text.plain[start:])
    text.stylize("cut", start, start + (word.end() if word else 1))
