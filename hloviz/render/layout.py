"""Places a figure's cards and routes its links. Graphviz sees sizes only, never users' text."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

from hloviz.render.engine import Graphviz, GraphvizFailed
from hloviz.render.figure import Figure, Key, figure_of
from hloviz.render.scene import Scene
from hloviz.render.simplify import Detail, details_to_try

SECONDS = {Detail.FULL: 5.0, Detail.FOLDED: 20.0}
FRAME_MARGIN = 22
_GAP = 14
_POINTS_PER_INCH = 72
_QUICK = "nslimit=1 nslimit1=1 mclimit=0.1 pack=24 packmode=graph"

Point = tuple[float, float]


class Box(NamedTuple):
    """In points, with y growing downwards."""

    x: float
    y: float
    width: float
    height: float

    def moved(self, by: Point) -> Box:
        return Box(self.x + by[0], self.y + by[1], self.width, self.height)


@dataclass(frozen=True)
class Layout:
    figure: Figure
    detail: Detail
    boxes: dict[Key, Box]
    routes: dict[tuple[Key, Key], list[Point]]  # cubic Béziers, from operand to user
    frames: dict[str, Box]
    width: float
    height: float


def lay_out(scene: Scene, graphviz: Graphviz) -> Layout:
    """In as much detail as Graphviz manages in time; at worst as a list."""
    for detail in details_to_try(scene) if scene.parts else ():
        figure = figure_of(scene, detail)
        try:
            plain = graphviz.render(_source(figure, detail), "plain", SECONDS[detail])
        except GraphvizFailed:
            continue
        return _read(figure, detail, plain.decode())
    return _listed(figure_of(scene, Detail.LISTED))


def _source(figure: Figure, detail: Detail) -> str:
    numbers = {card.key: number for number, card in enumerate(figure.cards)}
    members = defaultdict(list)
    lines = [
        f"digraph {{ nodesep=0.3 ranksep=0.5 {_QUICK if detail is Detail.FOLDED else ''}",
        'node [shape=box fixedsize=true label=""] edge [arrowhead=none]',
    ]
    for number, card in enumerate(figure.cards):
        width, height = card.width / _POINTS_PER_INCH, card.height / _POINTS_PER_INCH
        lines.append(f"{number} [width={width:.3f} height={height:.3f}]")
        members[card.key[0]].append(str(number))
    for index, name in enumerate(figure.clusters):
        inside = " ".join(members[name])
        lines.append(f"subgraph cluster{index} {{ margin={FRAME_MARGIN + 4} {inside} }}")
    lines += [f"{numbers[source]} -> {numbers[target]}" for source, target in figure.links]
    return "\n".join([*lines, "}"])


def _read(figure: Figure, detail: Detail, plain: str) -> Layout:
    """Reads Graphviz's `plain` format, which is in inches, with y growing upwards."""
    (_, _, width, height), *rows = (line.split() for line in plain.replace("\\\n", "").splitlines())

    def point(x: str, y: str) -> Point:
        return float(x) * _POINTS_PER_INCH, (float(height) - float(y)) * _POINTS_PER_INCH

    boxes, routes = {}, {}
    for kind, *fields in rows:
        if kind == "node":
            card = figure.cards[int(fields[0])]
            x, y = point(fields[1], fields[2])
            boxes[card.key] = Box(x - card.width / 2, y - card.height / 2, card.width, card.height)
        elif kind == "edge":
            source, target = (figure.cards[int(number)].key for number in fields[:2])
            values = fields[3 : 3 + 2 * int(fields[2])]
            routes[source, target] = list(map(point, values[::2], values[1::2]))
    return Layout(figure, detail, boxes, routes, _frames(figure, boxes), *point(width, "0"))


def _listed(figure: Figure) -> Layout:
    """Rows of cards, a computation below another. It needs no Graphviz."""
    area = sum((card.width + _GAP) * (card.height + _GAP) for card in figure.cards)
    row_width = max(900, sqrt(area))
    boxes: dict[Key, Box] = {}
    x = y = bottom = right = 0.0
    home = figure.cards[0].key[0] if figure.cards else ""
    for card in figure.cards:
        if card.key[0] != home:
            home, x, y = card.key[0], 0, bottom + 2 * FRAME_MARGIN + _GAP
        elif x + card.width > row_width:
            x, y = 0, bottom + _GAP
        boxes[card.key] = Box(FRAME_MARGIN + x, y, card.width, card.height)
        right, bottom = max(right, x + card.width), max(bottom, y + card.height)
        x += card.width + _GAP
    size = right + 2 * FRAME_MARGIN, bottom + FRAME_MARGIN
    return Layout(figure, Detail.LISTED, boxes, {}, _frames(figure, boxes), *size)


def _frames(figure: Figure, boxes: dict[Key, Box]) -> dict[str, Box]:
    members = defaultdict(list)
    for (home, _), box in boxes.items():
        members[home].append(box)
    frames = {}
    for name in filter(members.get, figure.clusters):
        inside = members[name]
        left = min(box.x for box in inside) - FRAME_MARGIN / 2
        top = min(box.y for box in inside) - FRAME_MARGIN - 2
        right = max(box.x + box.width for box in inside) + FRAME_MARGIN / 2
        bottom = max(box.y + box.height for box in inside) + FRAME_MARGIN / 2
        frames[name] = Box(left, top, right - left, bottom - top)
    return frames
