"""Rows with a label in the margin, as the inspector has them."""

from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from hloviz.api.source_lines import source_file
from hloviz.tui.links import Link
from hloviz.tui.pages.page import Row, row
from hloviz_core.ir.source import Frame, repeated_runs
from hloviz_core.words import counted

LABEL_WIDTH = 10

Fact = tuple[Text, Link | None]


def labelled(label: str, facts: Iterable[Fact], wrap: bool = True) -> Iterator[Row]:
    for text, link in facts:
        yield row(
            (f"{label:{LABEL_WIDTH}}", "label"), text, link=link, hang=wrap * LABEL_WIDTH or None
        )
        label = ""


def stack_rows(frames: Sequence[Frame], lender: str = "") -> Iterator[Row]:
    """Lists the frames, innermost first, with the line of each file that is at hand."""
    facts: list[Fact] = []
    for run, times in repeated_runs(frames):
        facts += [(text, None) for frame in run for text in _frame_lines(frame)]
        if times > 1:
            facts.append(
                (Text(f"{times:,} times the last {counted(len(run), 'frame')}", "muted"), None)
            )
    if frames and lender:
        facts.append((Text(f"inherited from {lender}: it has no source of its own", "muted"), None))
    return labelled("source", facts)


def _frame_lines(frame: Frame) -> Iterator[Text]:
    yield Text.assemble(str(frame), (f" in {frame.function}" if frame.function else "", "muted"))
    if (file := source_file(frame.file)) and 0 < frame.line <= len(file.lines):
        yield Text.assemble("  ", (file.lines[frame.line - 1].strip()[:200], "literal"))


def and_more(count: int) -> list[Fact]:
    """A line on how many a list leaves out, if any."""
    return [(Text(f"and {count:,} more", "muted"), None)] * (count > 0)


def said(label: str, lines: Iterable[str]) -> Iterator[Row]:
    return labelled(label, [(Text(line), None) for line in lines])
