"""Draws one side of a layout: frames, links and cards."""

from __future__ import annotations

from math import dist

from hloviz.render import palette
from hloviz.render.changes import Status
from hloviz.render.figure import INDENT, LINE_HEIGHT, PADDING, Card, CardLine, Face, Figure, Wire
from hloviz.render.geometry import Box, Point, along, bounds, moved
from hloviz.render.layout import Layout
from hloviz.render.palette import MARKS, Mark
from hloviz.render.parts import SceneSide
from hloviz.render.shapes import Curve, Group, Polygon, Rectangle, Shape, Stroke, Text

ARROW = 8
_LABEL_DISTANCE = 19
_BOLD = ("name", "changed")  # tones


def draw_side(layout: Layout, side: SceneSide, origin: Point) -> list[Shape]:
    figure = layout.figure
    shapes: list[Shape] = [draw_frame(layout, name, origin) for name in frames_on(layout, side)]
    labels: list[Shape] = []
    for ends, wires in figure.links.items():
        if side in wires:
            stroke = wire_stroke(wires[side], figure.link_statuses[ends])
            line, label = draw_link(moved(layout.routes[ends], origin), stroke, wires[side].label)
            shapes.append(Group(line, "edge", f"{ends[0][1]} → {ends[1][1]}"))
            labels += label
    for card in figure.cards:
        if side in card.faces:
            box = layout.boxes[card.key].moved(origin)
            shapes.append(draw_card(card, card.faces[side], box, figure))
    return shapes + labels


def draw_link(points: list[Point], stroke: Stroke, label: str) -> tuple[list[Shape], list[Shape]]:
    """Its arrow, and its label if it has one, which goes over the cards."""
    line = arrow(points, stroke)
    if not label:
        return line, []
    return line, [operand_number(before_end(points, _LABEL_DISTANCE), label, stroke.colour)]


def frames_on(layout: Layout, side: SceneSide) -> list[str]:
    """The frames that hold a card of this side, a parent before its children."""
    if len(layout.figure.panels) == 1:
        return list(layout.frames)
    homes = {card.key[0] for card in layout.figure.cards if side in card.faces}
    return [name for name in layout.frames if name in homes]


def extent_of(layout: Layout, side: SceneSide) -> Box:
    """The part of the layout that one side uses."""
    figure = layout.figure
    boxes = [layout.boxes[card.key] for card in figure.cards if side in card.faces]
    boxes += [layout.frames[name] for name in frames_on(layout, side)]
    boxes += [Box.around(layout.routes[ends]) for ends, x in figure.links.items() if side in x]
    return bounds(boxes)


def wire_stroke(wire: Wire, status: Status) -> Stroke:
    mark = MARKS.get(status)
    stroke = outline(mark) if mark else Stroke(palette.WIRE, 1.2)
    return stroke if wire.kind == "operand" else stroke._replace(style="dotted")


def outline(mark: Mark) -> Stroke:
    if mark is MARKS[Status.MOVED]:
        return Stroke(palette.DIMMED)
    return Stroke(mark.colour, 2, "dashed" if mark.dashed else "solid")


def card_stroke(figure: Figure, card: Card) -> Stroke:
    if mark := MARKS.get(card.status):
        return outline(mark)
    return Stroke(palette.INK, 3) if card.key == figure.centre else Stroke(palette.OUTLINE)


def card_fill(figure: Figure, card: Card, face: Face) -> str:
    """The colour of a card. Where there are two sides, only what changed is tinted."""
    if mark := MARKS.get(card.status):
        return mark.tint
    return palette.PAPER if len(figure.panels) > 1 else face.tint or face.family.tint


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


def frame_fill(figure: Figure, name: str) -> str:
    """The colour of a frame, which differs from that of the frame around it."""
    depth = 0
    while name := figure.frames[name].parent:
        depth += 1
    return palette.PANEL if depth % 2 else palette.FRAME


def draw_card(card: Card, face: Face, box: Box, figure: Figure) -> Group:
    mark, is_dimmed = MARKS.get(card.status), card.status is Status.MOVED
    stripe = palette.DIMMED if is_dimmed else face.family.stripe
    shapes: list[Shape] = [
        Rectangle(box, card_fill(figure, card, face), card_stroke(figure, card), radius=5),
        Rectangle(Box(box.x + 4, box.y + 5, 4, box.height - 10), stripe, radius=2),
        *_lines(face.lines, card.status, (box.x + INDENT, box.y + PADDING)),
    ]
    if face.share is not None:
        track = Box(box.x + INDENT, box.y + box.height - PADDING - 4, box.width - 2 * INDENT, 4)
        bar = track._replace(width=track.width * face.share)
        shapes += [Rectangle(track, palette.RULE), Rectangle(bar, palette.ACCENT)]
    if mark:
        shapes += badge(mark, (box.x + box.width + 2, box.y + 13))
    return Group(shapes, f"node {card.status.name.lower()}", card.key[1], face.tooltip)


def _lines(lines: list[CardLine], status: Status, corner: Point) -> list[Text]:
    return [draw_line(line, row, status, corner) for row, line in enumerate(lines)]


def draw_line(line: CardLine, row: int, status: Status, corner: Point = (INDENT, PADDING)) -> Text:
    """One line of a card or a title. Without the `corner` of the text, the card is at (0, 0)."""
    at = (corner[0], corner[1] + (row + 0.5) * LINE_HEIGHT)
    if line.tone == "muted" or status is Status.MOVED:
        return Text(at, line.text, palette.MUTED)
    mark = MARKS.get(status) if line.tone == "changed" else None
    return Text(at, line.text, mark.colour if mark else palette.INK, bold=line.tone in _BOLD)


def draw_frame(layout: Layout, name: str, origin: Point) -> Group:
    title, fill = layout.figure.frames[name], frame_fill(layout.figure, name)
    ground = Rectangle(layout.frames[name].moved(origin), fill, Stroke(palette.RULE), radius=8)
    text = _lines(title.lines, Status.CONTEXT, layout.titles[name].moved(origin).corners[0])
    return Group([ground, *text], "cluster", name, title.tooltip)


def operand_number(centre: Point, label: str, colour: str) -> Group:
    x, y = centre
    width = 6 + 6 * len(label)
    pill = Rectangle(Box(x - width / 2, y - 6, width, 12), palette.PAPER, Stroke(colour, 0.7), 6)
    return Group([pill, Text((x, y), label, size=10, centred=True)], "operand")


def before_end(points: list[Point], distance: float) -> Point:
    """The place on the curve that is about so far from its end."""
    far = (point for point in along(points[::-1], 3) if dist(point, points[-1]) >= distance)
    return next(far, points[0])
