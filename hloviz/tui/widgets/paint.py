"""From a page's text to cells on the screen."""

import re
from typing import NamedTuple

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget

from hloviz.tui.themes import palette

KEY_GAP = 0.01  # seconds in which keys are taken, between two pieces of slow work

# Names and metadata are the user's text, and must not reach the terminal as commands.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Painter(NamedTuple):
    tones: Console
    base: Style

    @staticmethod
    def of(widget: Widget) -> "Painter":
        return Painter(
            palette(widget.app.current_theme.dark, not widget.app.no_color), widget.rich_style
        )

    def paint(
        self, text: Text, width: int, tone: str = "", start: int = 0, end: int | None = None
    ) -> Strip:
        """Paints a line at this width. `tone` covers `start` to `end`, except for what changed."""
        if not text and not tone:
            return Strip.blank(width, self.base)
        line = text[: 2 * width] if len(text) > 2 * width else text.copy()
        line.plain = _CONTROL.sub(" ", line.plain)  # of the same length, so spans stay put
        line.truncate(width, overflow="ellipsis", pad=True)
        line.stylize_before(line.style)
        if tone:
            marked = [span for span in line.spans if span.style in ("put", "cut")]
            line.stylize(tone, start, end)
            line.spans += marked
        segments = [Segment(each.text, self.base + each.style) for each in line.render(self.tones)]
        return Strip(segments).adjust_cell_length(width, self.base)
