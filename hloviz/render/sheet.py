"""Composes a picture: heading, verdict, the sides next to each other, and the legend."""

from __future__ import annotations

from collections.abc import Iterable
from textwrap import wrap
from typing import NamedTuple

from hloviz.render import palette
from hloviz.render.changes import Status
from hloviz.render.drawing import (
    arrow,
    badge,
    draw_side,
    extent_of,
    operand_number,
    outline,
    wire_stroke,
)
from hloviz.render.figure import COLUMN_WIDTH, Figure, Wire
from hloviz.render.geometry import Box, Point, bounds
from hloviz.render.layout import Layout
from hloviz.render.palette import MARKS, VERDICT_MARKS
from hloviz.render.parts import SceneSide
from hloviz.render.shapes import Group, Rectangle, Shape, Sheet, Stroke, Text
from hloviz.render.text import clipped, columns
from hloviz_core.check.verdict import Verdict

GUTTER = 16
_MARGIN = 20
_INSET = 20
_PANEL_TITLE = 24
_MIN_WIDTH = 680
_LEGEND_WIDTH = 860
_EMPTY_WIDTH = 100  # of a side that has nothing to show
_MAX_SIDE_BY_SIDE = 900  # the width of a layout whose sides always stand next to each other
_WORTH_CROPPING = 150
_MAX_TEXT_WIDTH = 2400
_MAX_CHARACTERS = 600
_MAX_VERDICT_LINES = 30
_WIRE_NAMES = {
    "control": "control dependency",
    "call": "result of a callee",
    "carried": "carried to the next trip",
}


def compose(layout: Layout, verdict: Verdict | None) -> Sheet:
    """The whole picture of a layout."""
    figure = layout.figure
    panels = _panels(layout)
    page = _SheetWriter(round(bounds(panel.box for panel in panels).width))
    page.paragraph(figure.title, palette.INK, 17, bold=True)
    page.paragraph(figure.reason, palette.INK, 13)
    for note in figure.notes:
        page.paragraph(note, palette.MUTED, 12)
    if verdict:
        page.verdict(verdict)
    if figure.cards:
        page.panels(layout, panels)
        page.legend(legend_entries(figure))
    width, height = page.width + 2 * _MARGIN, round(page.y + _MARGIN - 6)
    return Sheet(clipped(figure.title, _MAX_CHARACTERS), width, height, page.shapes).on_paper()


def legend_entries(figure: Figure) -> tuple[LegendEntry, ...]:
    """The marks that a figure uses, each with its meaning."""
    statuses = {card.status for card in figure.cards}
    statuses |= set(figure.link_statuses.values())
    wires = [wire for each in figure.links.values() for wire in each.values()]
    families = {face.family for card in figure.cards for face in card.faces.values()}
    entries: list[LegendEntry] = [(s.name.lower(), s) for s in MARKS if s in statuses]
    if any(wire.label for wire in wires):
        entries.append(("operand number", "0"))
    if dotted := sorted({_WIRE_NAMES[w.kind] for w in wires if w.kind != "operand"}):
        entries.append((" or ".join(dotted), Wire("control")))
    entries += [(family.name, family) for family in sorted(families) if family.name]
    return tuple(entries)


def legend_sheet(entries: Iterable[LegendEntry]) -> Sheet:
    """A picture of a legend alone."""
    page = _SheetWriter(_LEGEND_WIDTH)
    page.y = -6
    page.legend(entries)
    return Sheet("Legend", page.width + 2 * _MARGIN, page.y + 6, page.shapes).on_paper()


class _SidePanel(NamedTuple):
    side: SceneSide
    box: Box  # from the corner of the first panel
    origin: Point  # where in its box the layout's corner lies


def _panels(layout: Layout) -> list[_SidePanel]:
    """Puts the sides in a row, or in a column where that is nearer a page's shape.

    A side that uses little of the layout gets a smaller panel.
    """
    sides = list(layout.figure.panels)
    whole = Box(0, 0, layout.width, layout.height)
    is_stacked = layout.width > max(_MAX_SIDE_BY_SIDE, 1.2 * layout.height)
    least = _MIN_WIDTH if is_stacked else (_MIN_WIDTH + GUTTER) / len(sides) - GUTTER
    panels, x, y = [], 0.0, 0.0
    for side in sides:
        used, shown = extent_of(layout, side) if sides[1:] else whole, whole
        if is_stacked and whole.height - used.height > _WORTH_CROPPING:
            shown = whole._replace(y=used.y, height=used.height)
        elif not is_stacked and whole.width - used.width > max(_WORTH_CROPPING, whole.width / 3):
            shown = whole._replace(x=used.x, width=used.width)
        width = round(max(shown.width + 2 * _INSET, least if used.width else _EMPTY_WIDTH))
        top = _INSET + _PANEL_TITLE * bool(layout.figure.panels[side])
        box = Box(x, y, width, shown.height + top + _INSET)
        panels.append(_SidePanel(side, box, ((width - shown.width) / 2 - shown.x, top - shown.y)))
        x, y = (0, y + box.height + GUTTER) if is_stacked else (x + width + GUTTER, 0)
    return panels


class _SheetWriter:
    """Collects the shapes of a picture from its top downwards."""

    def __init__(self, width: float) -> None:
        self.width = width
        self.y: float = _MARGIN - 4
        self.shapes: list[Shape] = []
        self._text_width = min(width, _MAX_TEXT_WIDTH)

    def paragraph(self, text: str, colour: str, size: int, bold: bool = False) -> None:
        character = size * (0.66 if bold else 0.58)  # a generous average for sans-serif fonts
        for line in _wrapped(text, self._text_width / character):
            at = (_MARGIN, self.y + size * 0.75)
            self.shapes.append(Text(at, line, colour, size, bold, monospaced=False))
            self.y += size * 1.5

    def verdict(self, verdict: Verdict) -> None:
        mark = VERDICT_MARKS[verdict.status]
        room = (self._text_width - 44) / COLUMN_WIDTH
        head, *witness = (_wrapped(line, room) for line in verdict.lines())
        lines = head + [line for wrapped in witness for line in wrapped]
        if len(lines) > _MAX_VERDICT_LINES:  # the inputs come first, and the wrong value last
            lines[_MAX_VERDICT_LINES // 3 : -2 * _MAX_VERDICT_LINES // 3] = ["  …"]
        top = self.y + 6
        box = Box(_MARGIN, top, self._text_width, 16 * len(lines) + 12)
        shapes: list[Shape] = [Rectangle(box, mark.tint, Stroke(mark.colour), radius=6)]
        shapes += badge(mark, (_MARGIN + 17, top + 14))
        for row, line in enumerate(lines):
            shapes.append(Text((_MARGIN + 33, top + 14 + 16 * row), line, bold=row < len(head)))
        self.shapes.append(Group(shapes, "verdict", verdict.status))
        self.y = top + box.height

    def panels(self, layout: Layout, panels: list[_SidePanel]) -> None:
        top = self.y + 10
        for side, box, (x, y) in panels:
            box = box.moved((_MARGIN, top))
            title = clipped(layout.figure.panels[side], int((box.width - 24) / COLUMN_WIDTH))
            shapes: list[Shape] = [Rectangle(box, palette.PANEL, Stroke(palette.RULE), 8)]
            if title:
                shapes.append(Text((box.x + 12, box.y + 17), title, palette.MUTED, bold=True))
            shapes += draw_side(layout, side, (box.x + x, box.y + y))
            self.shapes.append(Group(shapes, "side", side.name.lower() if panels[1:] else ""))
            self.y = box.y + box.height

    def legend(self, entries: Iterable[LegendEntry]) -> None:
        shapes: list[Shape] = []
        x, y = 0.0, self.y + 20
        for name, sample in entries:
            indent = _SAMPLE_WIDTHS[type(sample)]
            width = indent + len(name) * 6.4 + 16
            if x and x + width > self._text_width:
                x, y = 0, y + 22
            shapes += _sample(sample, (_MARGIN + x, y))
            shapes.append(Text((_MARGIN + x + indent, y), name, palette.MUTED, 11, False, False))
            x += width
        self.shapes.append(Group(shapes, "legend"))
        self.y = y + 8


_Sample = Status | Wire | palette.FamilyColours | str  # the last is an operand number
LegendEntry = tuple[str, _Sample]
_SAMPLE_WIDTHS = {Status: 40, Wire: 40, palette.FamilyColours: 12, str: 20}


def _sample(sample: _Sample, at: Point) -> list[Shape]:
    x, y = at
    if isinstance(sample, Status):
        mark = MARKS[sample]
        card = Rectangle(Box(x, y - 7, 26, 14), mark.tint, outline(mark), radius=3)
        return [card, *badge(mark, (x + 26, y))]
    if isinstance(sample, Wire):
        return arrow([(x + 11 * i, y) for i in range(4)], wire_stroke(sample, Status.CONTEXT))
    if isinstance(sample, palette.FamilyColours):
        return [Rectangle(Box(x, y - 7, 6, 14), sample.stripe, radius=2)]
    return operand_number((x + 7, y), sample, palette.WIRE).shapes


def _wrapped(text: str, room: float) -> list[str]:
    shown = clipped(text, _MAX_CHARACTERS)
    narrowing = len(shown) / max(1, columns(shown))  # below 1 where characters are wide
    return wrap(shown, max(10, int(room * narrowing)), break_on_hyphens=False)
