"""From a page's text to cells on the screen."""

import re

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget

from hloviz.tui.pages.page import clipped
from hloviz.tui.themes import palette

# Names and metadata are the user's text, and must not reach the terminal as commands.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(" ", text)


def strip(widget: Widget, text: Text, width: int, tone: str = "") -> Strip:
    """Exactly so wide. `tone` goes over all but the part of a line that changed."""
    console = palette(widget.app.current_theme.dark, not widget.app.no_color)
    line = clipped(text, width)
    line.plain = printable(line.plain)
    if tone:
        marked = [span for span in line.spans if span.style in ("put", "cut")]
        line.stylize(tone)
        line.spans += marked
    base = widget.rich_style + console.get_style(line.style or Style.null())
    segments = [Segment(s.text, base + s.style) for s in line.render(console)]
    return Strip(segments).adjust_cell_length(width, base)
