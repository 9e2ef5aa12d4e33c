"""Draws one side of a layout: frames, links and cards."""

from __future__ import annotations

from math import dist

from hloviz.render import palette
from hloviz.render.figure import (
    COLUMN_WIDTH,
    INDENT,
    LINE_HEIGHT,
    PADDING,
    Card,
    Face,
    Figure,
    Wire,
)
from hloviz.render.geometry import Box, Point, moved
from hloviz.render.layout import Layout
from hloviz.render.palette import MARKS, Mark
from hloviz.render.scene import Side, Status
from hloviz.render.shapes import Curve, Group, Polygon, Rectangle, Shape, Stroke, Text
from hloviz.render.text import clipped

ARROW = 8
_LABEL_DISTANCE = 19


def draw_side(layout: Layout, side: Side, origin: Point) -> list[Shape]:
    figure = layout.figure
    cards = [card for card in figure.cards if side in card.faces]
    homes = {card.key[0] for card in cards}
    frames = [(name, box.moved(origin)) for name, box in layout.frames.items() if name in homes]
    shapes: list[Shape] = [_frame(name, box) for name, box in frames]
    labels: list[Shape] = []
    for ends, wires in figure.links.items():
        if side in wires:
            points = moved(layout.routes[ends], origin)
            stroke = wire_stroke(wires[side], figure.link_status(wires))
            shapes.append(Group(arrow(points, stroke), "edge", f"{ends[0][1]} → {ends[1][1]}"))
            if wires[side].label:
                at = before_end(points, _LABEL_DISTANCE)
                labels.append(operand_number(at, wires[side].label, stroke.colour))
    for card in cards:
        box = layout.boxes[card.key].moved(origin)
        shapes.append(_card(card, card.faces[side], box, figure))
    return shapes + labels


def wire_stroke(wire: Wire, status: Status) -> Stroke:
    mark = MARKS.get(status)
    stroke = outline(mark) if mark else Stroke(palette.WIRE, 1.2)
    return stroke if wire.kind == "operand" else stroke._replace(style="dotted")


def outline(mark: Mark) -> Stroke:
    return Stroke(mark.colour, 2, "dashed" if mark.dashed else "solid")


def card_stroke(figure: Figure, card: Card) -> Stroke:
    if mark := MARKS.get(card.status):
        return outline(mark)
    return Stroke(palette.INK, 3) if card.key == figure.centre else Stroke(palette.OUTLINE)


def card_fill(figure: Figure, card: Card, face: Face) -> str:
    """Where there are two sides, only what changed is tinted."""
    if mark := MARKS.get(card.status):
        return mark.tint
    return palette.PAPER if len(figure.sides) > 1 else face.family.tint


def badge(mark: Mark, centre: Point) -> list[Shape]:
    x, y = centre
    return [
        Rectangle(Box(x - 8, y - 8, 16, 16), mark.colour, radius=8),
        Text(centre, mark.sign, palette.PAPER, 13, bold=True, centred=True),
    ]


def arrow(points: list[Point], stroke: Stroke) -> list[Shape]:
    (x, y), (back_x, back_y) = points[-1], before_end(points, ARROW)
    length = dist((x, y), (back_x, back_y)) or 1
    dx, dy = (back_x - x) * ARROW / length, (back_y - y) * ARROW / length
    head = [(x, y), (x + dx + dy / 2.2, y + dy - dx / 2.2), (x + dx - dy / 2.2, y + dy + dx / 2.2)]
    # The line stops inside the head, or its blunt end would show at the tip.
    line = [*points[:-1], (x + dx * 0.7, y + dy * 0.7)]
    return [Curve(line, stroke), Polygon(head, stroke.colour)]


def _card(card: Card, face: Face, box: Box, figure: Figure) -> Group:
    mark = MARKS.get(card.status)
    shapes: list[Shape] = [
        Rectangle(box, card_fill(figure, card, face), card_stroke(figure, card), radius=5),
        Rectangle(Box(box.x + 4, box.y + 5, 4, box.height - 10), face.family.stripe, radius=2),
    ]
    colours = {"muted": palette.MUTED, "changed": mark.colour if mark else palette.INK}
    for row, (text, tone) in enumerate(face.lines):
        at = (box.x + INDENT, box.y + PADDING + (row + 0.5) * LINE_HEIGHT)
        colour = colours.get(tone, palette.INK)
        shapes.append(Text(at, text, colour, bold=tone in ("name", "changed")))
    if mark:
        shapes += badge(mark, (box.x + box.width + 2, box.y + 13))
    return Group(shapes, f"node {card.status.name.lower()}", card.key[1], face.tooltip)


def _frame(name: str, box: Box) -> Group:
    title = clipped(name, max(2, int((box.width - 12) / (COLUMN_WIDTH * 11 / 12))))
    text = Text((box.x + 8, box.y + 11), title, palette.MUTED, 11, bold=True)
    ground = Rectangle(box, palette.FRAME, Stroke(palette.RULE), radius=8)
    return Group([ground, text], "cluster", name, name)


def operand_number(centre: Point, label: str, colour: str) -> Group:
    x, y = centre
    width = 6 + 6 * len(label)
    pill = Rectangle(Box(x - width / 2, y - 6, width, 12), palette.PAPER, Stroke(colour, 0.7), 6)
    return Group([pill, Text((x, y), label, size=10, centred=True)], "operand")


def before_end(points: list[Point], distance: float) -> Point:
    """The place on the curve that is about so far from its end."""
    for last in range(len(points) - 1, 2, -3):
        a, b, c, d = points[last - 3 : last + 1]
        steps = max(4, int(dist(a, d) / 2))
        for step in range(1, steps + 1):
            s = step / steps
            t = 1 - s
            x, y = (
                s**3 * a[i] + 3 * s * s * t * b[i] + 3 * s * t * t * c[i] + t**3 * d[i]
                for i in (0, 1)
            )
            if dist((x, y), points[-1]) >= distance:
                return x, y
    return points[0]
