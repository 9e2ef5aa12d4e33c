"""Places a figure's cards and routes its links. Graphviz sees sizes only, never users' text."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from hloviz.render.engine import Graphviz, GraphvizFailed
from hloviz.render.figure import Figure, Key, figure_of
from hloviz.render.geometry import Box, Point, moved, shelve
from hloviz.render.scene import Scene
from hloviz.render.simplify import Detail, details_to_try
from hloviz_core.ir.walk import reached

SECONDS = {Detail.FULL: 5.0, Detail.FOLDED: 20.0}
_FRAME_TOP = 24  # room for the computation's name
_FRAME_SIDE = 12
_GAP = 24
_POINTS_PER_INCH = 72
_HUGE = 3000  # cards

Boxes = dict[Key, Box]
Routes = dict[tuple[Key, Key], list[Point]]


@dataclass(frozen=True)
class Layout:
    figure: Figure
    boxes: Boxes
    routes: Routes  # cubic Béziers, from operand to user
    frames: dict[str, Box]  # around each computation but the first
    width: float
    height: float


def lay_out(scene: Scene, graphviz: Graphviz) -> Layout:
    """In as much detail as Graphviz manages in time; at worst as a list."""
    for detail in details_to_try(scene):
        figure = figure_of(scene, detail)
        try:
            plain = graphviz.render(_source(figure), "plain", SECONDS[detail])
        except GraphvizFailed:
            continue
        return _arranged(figure, *_read(figure, plain.decode()))
    figure = figure_of(scene, Detail.LISTED)
    return _arranged(figure, {c.key: Box(0, 0, c.width, c.height) for c in figure.cards}, {})


def _source(figure: Figure) -> str:
    # With `pack`, dot lays out each connected piece alone, which is far quicker.
    lines = [
        f"digraph {{ nodesep=0.3 ranksep=0.5 pack=true packmode=array {_effort(figure)}",
        'node [shape=box fixedsize=true label=""] edge [arrowhead=none]',
    ]
    numbers = {card.key: number for number, card in enumerate(figure.cards)}
    members = defaultdict(list)
    for number, card in enumerate(figure.cards):
        width, height = card.width / _POINTS_PER_INCH, card.height / _POINTS_PER_INCH
        lines.append(f"{number} [width={width:.3f} height={height:.3f}]")
        members[card.key[0]].append(str(number))
    for index, name in enumerate(_clusters(figure)):
        inside = " ".join(members[name])
        lines.append(f"subgraph cluster{index} {{ margin={_FRAME_TOP + 2} {inside} }}")
    lines += [f"{numbers[source]} -> {numbers[target]}" for source, target in figure.links]
    return "\n".join([*lines, "}"])


def _effort(figure: Figure) -> str:
    """Caps dot's iterations. Straightening a long chain takes it the longest."""
    if figure.detail is Detail.FULL:
        return ""
    return f"nslimit={0.05 if len(figure.cards) > _HUGE else 4} nslimit1=4 mclimit=0.3"


def _clusters(figure: Figure) -> list[str]:
    """The framed computations that a link joins to another. The rest are framed afterwards."""
    joined = {end[0] for ends in figure.links if ends[0][0] != ends[1][0] for end in ends}
    return [name for name in figure.computations[1:] if name in joined]


def _read(figure: Figure, plain: str) -> tuple[Boxes, Routes]:
    """Reads Graphviz's `plain` format, which is in inches, with y growing upwards."""

    def point(x: str, y: str) -> Point:
        return float(x) * _POINTS_PER_INCH, -float(y) * _POINTS_PER_INCH

    boxes, routes = {}, {}
    for kind, *fields in map(str.split, plain.replace("\\\n", "").splitlines()):
        if kind == "node":
            card = figure.cards[int(fields[0])]
            x, y = point(fields[1], fields[2])
            boxes[card.key] = Box(x - card.width / 2, y - card.height / 2, card.width, card.height)
        elif kind == "edge":
            source, target = (figure.cards[int(number)].key for number in fields[:2])
            values = fields[3 : 3 + 2 * int(fields[2])]
            routes[source, target] = list(map(point, values[::2], values[1::2]))
    for ends in figure.links.keys() - routes.keys():  # dot drops an edge that it cannot route
        routes[ends] = _straight(boxes[ends[0]], boxes[ends[1]])
    return boxes, routes


def _straight(source: Box, target: Box) -> list[Point]:
    start = (source.x + source.width / 2, source.y + source.height)
    end = (target.x + target.width / 2, target.y)
    return [start, start, end, end]


def _arranged(figure: Figure, boxes: Boxes, routes: Routes) -> Layout:
    """Packs the connected pieces, those of one computation together."""
    clusters = set(_clusters(figure))
    piece_of = _pieces(figure, clusters)
    outlines: dict[Key, list[Point]] = defaultdict(list)
    for card in figure.cards:
        margin = _FRAME_TOP if card.key[0] in clusters else 0
        outlines[piece_of[card.key]] += boxes[card.key].grown(margin).corners
    for (source, _), route in routes.items():
        outlines[piece_of[source]] += route
    by_home: dict[str, dict[Key, Box]] = defaultdict(dict)
    pieces = [(piece, Box.around(points)) for piece, points in outlines.items()]
    if routes:  # the tallest first waste least room, but a mere list keeps its order
        pieces.sort(key=lambda item: -item[1].height)
    telling = {piece_of[card.key] for card in figure.cards if len(card.faces) < len(figure.sides)}
    pieces.sort(key=lambda item: (item[0][0] != figure.computations[0], item[0] not in telling))
    for piece, box in pieces:
        by_home[piece[0]][piece] = box
    moves, size = _shelved(by_home, figure.computations[:1])
    boxes = {key: box.moved(moves[piece_of[key]]) for key, box in boxes.items()}
    routes = {ends: moved(route, moves[piece_of[ends[0]]]) for ends, route in routes.items()}
    return Layout(figure, boxes, routes, _frames(figure, boxes, routes), size.width, size.height)


def _pieces(figure: Figure, clusters: set[str]) -> dict[Key, Key]:
    """For each card, the first card that it is connected to. A cluster counts as connected."""
    neighbours = defaultdict(list)
    anchors = {card.key[0]: card.key for card in figure.cards}
    ties = [(card.key, anchors[card.key[0]]) for card in figure.cards if card.key[0] in clusters]
    for one, other in (*figure.links, *ties):
        neighbours[one].append(other)
        neighbours[other].append(one)
    piece_of: dict[Key, Key] = {}
    for card in figure.cards:
        if card.key not in piece_of:
            piece_of |= dict.fromkeys(reached([card.key], neighbours.__getitem__), card.key)
    return piece_of


def _shelved(
    by_home: dict[str, dict[Key, Box]], unframed: list[str]
) -> tuple[dict[Key, Point], Box]:
    """How far each piece moves, and the bounds of them all."""
    inner, blocks = [], []
    for home, pieces in by_home.items():
        inner.append(dict(zip(pieces, shelve(list(pieces.values()), _GAP), strict=True)))
        block = _bounds([pieces[piece].moved(move) for piece, move in inner[-1].items()])
        blocks.append(block if home in unframed else block.grown(_FRAME_TOP))
    outer = shelve(blocks, _GAP)
    moves = {
        piece: (x + dx, y + dy)
        for pieces_moves, (dx, dy) in zip(inner, outer, strict=True)
        for piece, (x, y) in pieces_moves.items()
    }
    return moves, _bounds(list(map(Box.moved, blocks, outer)))


def _frames(figure: Figure, boxes: Boxes, routes: Routes) -> dict[str, Box]:
    members: dict[str, list[Point]] = defaultdict(list)
    for (home, _), box in boxes.items():
        members[home] += box.corners
    for ((home, _), (target_home, _)), route in routes.items():
        if home == target_home:
            members[home] += route[::3]  # the points that the curve runs through
    frames = {}
    for name in filter(members.get, figure.computations[1:]):
        x, y, width, height = Box.around(members[name]).grown(_FRAME_SIDE)
        title = _FRAME_TOP - _FRAME_SIDE
        frames[name] = Box(x, y - title, width, height + title)
    return frames


def _bounds(boxes: list[Box]) -> Box:
    return Box.around([corner for box in boxes for corner in box.corners])
