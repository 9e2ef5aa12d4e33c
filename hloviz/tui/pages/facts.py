"""Rows with a label in the margin, as the inspector has them."""

from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from hloviz.api.source_lines import source_file
from hloviz.tui.links import Link
from hloviz.tui.pages.page import Row, row
from hloviz_core.ir.source import Frame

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
    for frame in frames:
        function = f" in {frame.function}" if frame.function else ""
        facts.append((Text.assemble(str(frame), (function, "muted")), None))
        if (file := source_file(frame.file)) and 0 < frame.line <= len(file.lines):
            source = file.lines[frame.line - 1].strip()[:200]
            facts.append((Text.assemble("  ", (source, "literal")), None))
    if lender and frames:
        facts.append((Text(f"inherited from {lender}: it has no source of its own", "muted"), None))
    return labelled("source", facts)


def said(label: str, lines: Iterable[str]) -> Iterator[Row]:
    return labelled(label, [(Text(line), None) for line in lines])
