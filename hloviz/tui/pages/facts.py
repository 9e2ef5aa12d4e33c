"""Rows with a label in the margin, as the inspector has them."""

from collections.abc import Iterable, Iterator, Sequence
from linecache import getline
from pathlib import Path

from rich.text import Text

from hloviz.tui.links import Link
from hloviz.tui.pages.page import Row, row
from hloviz_core.ir.source import Frame

LABEL_WIDTH = 10
_MOST_SOURCE_BYTES = 1 << 22

Fact = tuple[Text, Link | None]


def labelled(label: str, facts: Iterable[Fact], wrap: bool = True) -> Iterator[Row]:
    for text, link in facts:
        yield row(
            (f"{label:{LABEL_WIDTH}}", "label"), text, link=link, hang=wrap * LABEL_WIDTH or None
        )
        label = ""


def stack_rows(frames: Sequence[Frame], lender: str = "") -> Iterator[Row]:
    """Innermost first, each with its line of source where the file is at hand."""
    facts: list[Fact] = []
    for frame in frames:
        function = f" in {frame.function}" if frame.function else ""
        facts.append((Text.assemble(str(frame), (function, "muted")), None))
        if source := _source_line(frame):
            facts.append((Text.assemble("  ", (source, "literal")), None))
    if lender and frames:
        facts.append((Text(f"inherited from {lender}: it has no source of its own", "muted"), None))
    return labelled("source", facts)


def _source_line(frame: Frame) -> str:
    try:
        path = Path(frame.file)
        if path.is_file() and path.stat().st_size <= _MOST_SOURCE_BYTES:
            return getline(frame.file, frame.line).strip()[:200]
    except (OSError, ValueError):
        pass  # the name comes from the module, and need not be a path at all
    return ""


def said(label: str, lines: Iterable[str]) -> Iterator[Row]:
    return labelled(label, [(Text(line), None) for line in lines])
