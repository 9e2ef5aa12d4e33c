"""Draws each side of a step on its own, so that the page can move both together.

A side is a list of pieces of SVG, each with its place. Whole cards seldom repeat, but their
boxes, their lines of text and the edges do, so each of those is drawn once, at the origin.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from math import dist

from hloviz.render.changes import Status
from hloviz.render.drawing import (
    draw_card,
    draw_frame,
    draw_line,
    draw_link,
    frames_on,
    wire_stroke,
)
from hloviz.render.engine import Graphviz
from hloviz.render.figure import Card, CardLine, Face, Figure, Key, Wire
from hloviz.render.full_view import full_figures
from hloviz.render.geometry import Box, Point, bounds
from hloviz.render.layout import Layout, lay_out
from hloviz.render.parts import SceneSide
from hloviz.render.scene import Scene
from hloviz.render.shapes import Group
from hloviz.render.sheet import LegendEntry, legend_entries, legend_sheet
from hloviz.render.svg import svg_fragment, write_svg
from hloviz.render.text import clipped
from hloviz_core.ir.device_order import Mesh

_INSET = 16
_KEPT_DRAWINGS = 30_000

_Placed = tuple[int, ...]  # a piece with its x and y, and for a card its row of the diff and lines

Rows = Mapping[tuple[Key, SceneSide], int]
"""The row of the diff that has a card's line."""


class StepPictures:
    """Makes the pictures of a report. `piece` keeps some SVG, and returns its number."""

    def __init__(self, graphviz: Graphviz, mesh: Mesh | None, piece: Callable[[str], int]) -> None:
        self._graphviz, self._mesh, self._piece = graphviz, mesh, piece
        self._boxes: dict[object, str] = {}

    def picture(self, scene: Scene, rows: Rows) -> dict[str, object]:
        """The sides, which have one size, with the legend, the notes and the point to open on."""
        layout = lay_out(full_figures(scene, self._mesh, tooltips=False), self._graphviz)
        figure = layout.figure
        notes = [self._piece(clipped(note, 2_000)) for note in figure.notes]
        if not figure.cards:
            return {"notes": notes}
        placed: dict[SceneSide, list[_Placed]] = {side: [] for side in figure.panels}
        labels: list[tuple[SceneSide, _Placed]] = []  # they go over the cards
        for side, own in placed.items():
            frames = (draw_frame(layout, x, (_INSET, _INSET)) for x in frames_on(layout, side))
            own += [(self._piece(svg_fragment([frame])), 0, 0) for frame in frames]
        for side, (line, label), start in _links(layout):
            placed[side].append((self._piece(line), *start))
            if label:
                labels.append((side, (self._piece(label), *start)))
        for side, card in self._placed_cards(layout, rows):
            placed[side].append(card)
        for side, number in labels:
            placed[side].append(number)
        return {
            "notes": notes,
            "sides": [(clipped(figure.panels[side], 200), own) for side, own in placed.items()],
            "size": (round(layout.width + 2 * _INSET), round(layout.height + 2 * _INSET)),
            "change": _on_sheet(_centre_of_change(layout)),
            "legend": self._piece(_legend(legend_entries(figure))),
        }

    def _placed_cards(self, layout: Layout, rows: Rows) -> Iterator[tuple[SceneSide, _Placed]]:
        piece = self._piece
        for card in layout.figure.cards:
            box = layout.boxes[card.key]
            x, y = _on_sheet((box.x, box.y))
            for side, face in card.faces.items():
                blank = piece(self._blank_card(layout.figure, card, face, box))
                lines = [piece(_line(own, i, card.status)) for i, own in enumerate(face.lines)]
                yield side, (blank, x, y, rows[card.key, side], *lines)

    def _blank_card(self, figure: Figure, card: Card, face: Face, box: Box) -> str:
        looks = (face.family, card.status, box.width, box.height)
        if looks not in self._boxes:
            at_origin = Box(0, 0, box.width, box.height)
            drawn = draw_card(card, face._replace(lines=[]), at_origin, figure)
            # The page takes the name and the tooltip from the diff.
            self._boxes[looks] = svg_fragment([Group(drawn.shapes, drawn.kind)])
        return self._boxes[looks]


@lru_cache(_KEPT_DRAWINGS)
def _line(line: CardLine, row: int, status: Status) -> str:
    return svg_fragment([draw_line(line, row, status)])


def _links(layout: Layout) -> Iterator[tuple[SceneSide, tuple[str, str], tuple[int, int]]]:
    """Yields each link of each side, as its line and its label, with the place where it starts."""
    figure = layout.figure
    for ends, wires in figure.links.items():
        points, status = layout.routes[ends], figure.link_statuses[ends]
        left, top = points[0]
        route = tuple([(round(x - left), round(y - top)) for x, y in points])
        start = _on_sheet((left, top))
        for side, wire in wires.items():
            yield side, _link(route, wire, status), start


@lru_cache(_KEPT_DRAWINGS)
def _link(route: tuple[Point, ...], wire: Wire, status: Status) -> tuple[str, str]:
    line, number = draw_link(list(route), wire_stroke(wire, status), wire.label)
    return svg_fragment(line), svg_fragment(number) if number else ""


@lru_cache(_KEPT_DRAWINGS)
def _legend(entries: tuple[LegendEntry, ...]) -> str:
    return write_svg(legend_sheet(entries), digits=0)


def _on_sheet(point: Point) -> tuple[int, int]:
    return round(point[0] + _INSET), round(point[1] + _INSET)


def _centre_of_change(layout: Layout) -> Point:
    """The middle of the changed card that is nearest to the middle of them all."""
    cards = layout.figure.cards
    edited = [card for card in cards if card.status not in (Status.CONTEXT, Status.MOVED)]
    main = [card for card in edited if card.status is not Status.REWIRED] or edited or cards
    boxes = [layout.boxes[card.key] for card in main]
    middle = bounds(boxes).centre
    return min((box.centre for box in boxes), key=lambda at: dist(at, middle))
