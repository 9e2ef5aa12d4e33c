"""Places a figure's cards and routes its links. Graphviz sees sizes only, never users' text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from hloviz.render.engine import Graphviz, GraphvizFailed
from hloviz.render.figure import Figure, Key, Wire
from hloviz.render.geometry import Box, Point, along, bounds, moved, shelve
from hloviz.render.parts import SceneSide
from hloviz.render.simplify import Detail
from hloviz_core.ir.walk import reached

SECONDS = {Detail.FULL: 5.0, Detail.FOLDED: 20.0}
FRAME_MARGIN = 10
_GAP = 24
_POINTS_PER_INCH = 72
_HUGE = 3000  # cards
_CARRIED = Wire("carried")
_TITLE = "\0title"  # in a key: the room that a frame's title takes

Boxes = dict[Key, Box]
Routes = dict[tuple[Key, Key], list[Point]]


@dataclass(frozen=True)
class Layout:
    figure: Figure
    boxes: Boxes
    routes: Routes  # cubic Béziers, from operand to user
    frames: dict[str, Box]
    titles: dict[str, Box]  # of the frames; no route crosses one
    width: float
    height: float


def lay_out(figures: Iterable[tuple[Detail, Figure]], graphviz: Graphviz) -> Layout:
    """Lays out the first figure that Graphviz manages in time. The last one is a mere list."""
    for detail, figure in figures:
        graph = _SlotGraph(figure, detail)
        if detail is Detail.LISTED or not figure.cards:
            break
        try:
            plain = graphviz.render(graph.source(), "plain", SECONDS[detail])
        except GraphvizFailed:
            continue
        return graph.arranged(*graph.read(plain.decode()))
    return graph.arranged({key: Box(0, 0, *size) for key, size in graph.sizes.items()}, {})


class _SlotGraph:
    """The graph that Graphviz lays out: a node for each place that one or two cards take.

    A frame that a link enters or leaves is a cluster, with its title as a node so that links keep
    clear of it. Any other is put around its cards afterwards, which is far quicker.
    """

    def __init__(self, figure: Figure, detail: Detail) -> None:
        self._figure, self._detail = figure, detail
        self._slot = {card.key: figure.slots.get(card.key, card.key) for card in figure.cards}
        self.sizes: dict[Key, Point] = {}
        for card in figure.cards:
            width, height = self.sizes.get(slot := self._slot[card.key], (0, 0))
            self.sizes[slot] = (max(width, card.width), max(height, card.height))
        self._edge_of = {ends: self._edge(ends) for ends in figure.links}
        self._edges = dict.fromkeys(self._edge_of.values())
        self._parents = {
            name: title.parent
            for name, title in figure.frames.items()
            if name not in figure.shared_frames
        }
        homes = {(source[0], target[0]) for source, target, _ in self._edges}
        hosts = [(self._host(one), self._host(other)) for one, other in homes]
        joined = {name for one, other in hosts if one != other for name in (one, other)}
        if detail is not Detail.LISTED:
            joined.update(each for pair in self._parents.items() if pair[1] for each in pair)
        self._clusters = {name: None for name in self._parents if name in joined}
        self._title_sizes: dict[str, Point] = {}
        for name, title in figure.frames.items():
            host = self._host(name)
            self._title_sizes[host] = max(title.size, self._title_sizes.get(host, (0, 0)))
        for name in self._clusters:
            self.sizes[name, _TITLE] = self._title_sizes[name]
        self._piece_of = self._pieces()
        self._twin = self._twins()

    def _host(self, frame: str) -> str:
        """The frame whose place this one takes, which is most often itself."""
        return self._figure.shared_frames.get(frame, frame)

    def _home(self, slot: Key) -> str:
        return self._host(slot[0])

    def _edge(self, ends: tuple[Key, Key]) -> tuple[Key, Key, bool]:
        """A link between slots. One to a loop's next trip is turned, to leave the rows in order."""
        source, target = self._slot[ends[0]], self._slot[ends[1]]
        if self._figure.links[ends].get(SceneSide.AFTER) == _CARRIED:
            return target, source, True
        return source, target, False

    def source(self) -> str:
        effort = f"nslimit={0.05 if len(self.sizes) > _HUGE else 4} nslimit1=4 mclimit=0.3"
        wires = (wire for each in self._figure.links.values() for wire in each.values())
        row_gap = 0.42 if any(wire.label for wire in wires) else 0.3  # labels stand between rows
        numbers = {slot: number for number, slot in enumerate(self.sizes) if slot not in self._twin}
        # With `pack`, dot lays out each connected piece alone: far quicker, unless there is one.
        is_connected = len({self._piece_of[slot] for slot in numbers}) == 1
        lines = [
            f"digraph {{ nodesep=0.3 ranksep={row_gap}",
            "" if is_connected else "pack=true packmode=array",
            "" if self._detail is Detail.FULL else effort,
            'node [shape=box fixedsize=true label=""] edge [arrowhead=none]',
        ]
        inside = defaultdict(list)
        for slot, number in numbers.items():
            width, height = (each / _POINTS_PER_INCH for each in self.sizes[slot])
            lines.append(f"{number} [width={width:.3f} height={height:.3f}]")
            member = f"{{ rank=source {number} }}" if slot[1] == _TITLE else str(number)
            inside[self._home(slot)].append(member)
        for index, name in reversed(list(enumerate(self._clusters))):
            cluster = (
                f"subgraph cluster{index} {{ margin={FRAME_MARGIN + 4} {' '.join(inside[name])} }}"
            )
            (inside[self._parents[name]] if self._parents[name] else lines).append(cluster)
        lines += [f"{numbers[a]} -> {numbers[b]}" for a, b, _ in self._edges if a in numbers]
        for name in self._clusters:
            above = (numbers[self._slot[key]] for key in self._figure.frames[name].below)
            lines += [f"{each} -> {numbers[name, _TITLE]}" for each in above]
        return "\n".join([*lines, "}"])

    def read(self, plain: str) -> tuple[Boxes, Routes]:
        """Reads Graphviz's `plain` format, which is in inches, with y growing upwards."""
        slots, boxes, curves = list(self.sizes), {}, defaultdict(list)
        for kind, *fields in map(str.split, plain.replace("\\\n", "").splitlines()):
            if kind == "node":
                slot, [(x, y)] = slots[int(fields[0])], _points(fields[1:3])
                width, height = self.sizes[slot]
                boxes[slot] = Box(x - width / 2, y - height / 2, width, height)
            elif kind == "edge":
                ends = (slots[int(fields[0])], slots[int(fields[1])])
                curves[ends].append(_points(fields[3 : 3 + 2 * int(fields[2])]))
        routes = {}
        for ends, (source, target, is_turned) in self._edge_of.items():
            source, target = self._twin.get(source, source), self._twin.get(target, target)
            # dot drops an edge that it cannot route.
            found = curves[source, target] or [_straight(boxes[source], boxes[target])]
            routes[ends] = found[-1][::-1] if is_turned else found[0]
        return {slot: boxes[self._twin.get(slot, slot)] for slot in slots}, routes

    def arranged(self, boxes: Boxes, routes: Routes) -> Layout:
        """Packs the connected pieces, those of one frame together."""
        piece_of = self._piece_of
        outlines: dict[Key, list[Point]] = defaultdict(list)
        for slot, box in boxes.items():
            outlines[piece_of[slot]] += box.corners
        for name, box in self._frames(boxes, routes, self._clusters).items():
            outlines[piece_of[name, _TITLE]] += box.corners
        for (source, _), route in routes.items():
            outlines[piece_of[self._slot[source]]] += route
        moves, size = self._packed({key: Box.around(each) for key, each in outlines.items()})
        boxes = {slot: box.moved(moves[piece_of[slot]]) for slot, box in boxes.items()}
        routes = {
            ends: moved(route, moves[piece_of[self._slot[ends[0]]]])
            for ends, route in routes.items()
        }
        frames = self._frames(boxes, routes, self._parents)
        titles = self._titles(frames, boxes, routes)
        shown = [name for name in self._figure.frames if self._host(name) in frames]
        return Layout(
            self._figure,
            {key: boxes[slot] for key, slot in self._slot.items()},
            routes,
            {name: frames[self._host(name)] for name in shown},
            {name: titles[self._host(name)] for name in shown},
            size.width,
            size.height,
        )

    def _pieces(self) -> dict[Key, Key]:
        """For each slot, the first slot that it is connected to. A cluster counts as connected."""
        ties = [ends[:2] for ends in self._edges]
        ties += [
            (x, (self._home(x), _TITLE)) for x in self.sizes if self._home(x) in self._clusters
        ]
        ties += [
            ((x, _TITLE), (self._parents[x], _TITLE)) for x in self._clusters if self._parents[x]
        ]
        neighbours = defaultdict(list)
        for one, other in ties:
            neighbours[one].append(other)
            neighbours[other].append(one)
        piece_of: dict[Key, Key] = {}
        for slot in self.sizes:
            if slot not in piece_of:
                piece_of |= dict.fromkeys(reached([slot], neighbours.__getitem__), slot)
        return piece_of

    def _twins(self) -> dict[Key, Key]:
        """Maps each piece that repeats an earlier one to that, so that dot sees only the first."""
        if len(set(self._piece_of.values())) == 1:
            return {}
        members: dict[Key, list[Key]] = defaultdict(list)
        place, edges = {}, defaultdict(list)
        for slot in self.sizes:
            place[slot] = len(members[self._piece_of[slot]])
            members[self._piece_of[slot]].append(slot)
        for source, target, _ in self._edges:
            edges[self._piece_of[source]].append((place[source], place[target]))
        firsts: dict[object, list[Key]] = {}
        twins: dict[Key, Key] = {}
        for piece, slots in members.items():
            if slots[-1][1] != _TITLE:
                form = (tuple([self.sizes[slot] for slot in slots]), tuple(edges[piece]))
                if (first := firsts.setdefault(form, slots)) is not slots:
                    twins.update(zip(slots, first, strict=True))
        return twins

    def _packed(self, pieces: dict[Key, Box]) -> tuple[dict[Key, Point], Box]:
        """How far each piece moves, and the bounds of them all."""
        order = list(pieces)
        if self._edges:  # the tallest first waste least room, but a mere list keeps its order
            order.sort(key=lambda piece: -pieces[piece].height)
        order.sort(key=lambda piece: self._home(piece) in self._parents)
        by_home = defaultdict(list)
        for piece in order:
            by_home[self._home(piece)].append(piece)
        inner, blocks = [], []
        for home, own in by_home.items():
            inner.append(dict(zip(own, shelve([pieces[x] for x in own], _GAP), strict=True)))
            block = bounds(pieces[piece].moved(move) for piece, move in inner[-1].items())
            is_framed = home in self._parents and home not in self._clusters
            blocks.append(self._with_title(home, block) if is_framed else block)
        outer = shelve(blocks, _GAP)
        moves = {
            piece: (x + dx, y + dy)
            for own_moves, (dx, dy) in zip(inner, outer, strict=True)
            for piece, (x, y) in own_moves.items()
        }
        return moves, bounds(map(Box.moved, blocks, outer))

    def _with_title(self, name: str, content: Box) -> Box:
        """The frame around cards that are in no cluster."""
        width, height = self._title_sizes[name]
        above = height + FRAME_MARGIN / 2
        inside = Box(
            content.x, content.y - above, max(content.width, width), content.height + above
        )
        return inside.grown(FRAME_MARGIN)

    def _frames(self, boxes: Boxes, routes: Routes, names: Collection[str]) -> dict[str, Box]:
        members: dict[str, list[Point]] = defaultdict(list)
        for slot, box in boxes.items():
            if (home := self._home(slot)) in names:
                members[home] += box.corners
        for ends, route in routes.items() if members else ():
            source, target, _ = self._edge_of[ends]
            if (home := self._home(source)) in names and home == self._home(target):
                members[home] += route[::3]  # the points that the curve runs through
        frames = {}
        for name in filter(members.get, reversed(list(names))):  # children first
            content = Box.around(members[name])
            if name in self._clusters:
                frames[name] = content.grown(FRAME_MARGIN)
                members[self._parents[name]] += frames[name].corners
            else:
                frames[name] = self._with_title(name, content)
        return frames

    def _titles(self, frames: dict[str, Box], boxes: Boxes, routes: Routes) -> dict[str, Box]:
        """Slides each title from the room that dot kept for it to the first gap on its row."""
        spans = [(Box.around(route), route) for route in routes.values()] if self._clusters else []
        titles = {}
        for name, frame in frames.items():
            width, height = self._title_sizes[name]
            left = frame.x + FRAME_MARGIN
            first = Box(left, frame.y + FRAME_MARGIN, width, height)
            kept = titles[name] = boxes.get((name, _TITLE), first)
            if kept.x <= left:
                continue
            row = Box(left, kept.y, kept.x + width - left, kept.height).grown(4)
            near = (route for span, route in spans if span.overlaps(row))
            crossings = (point for route in near for point in along(route, 3))
            for x in sorted(x for x, y in crossings if row.holds((x, y))):
                if x < left + width + 6:
                    left = x + 6
            titles[name] = kept._replace(x=min(left, kept.x))
        return titles


def _points(inches: list[str]) -> list[Point]:
    pairs = zip(inches[::2], inches[1::2], strict=True)
    return [(float(x) * _POINTS_PER_INCH, float(y) * -_POINTS_PER_INCH) for x, y in pairs]


def _straight(source: Box, target: Box) -> list[Point]:
    start = (source.x + source.width / 2, source.y + source.height)
    end = (target.x + target.width / 2, target.y)
    return [start, start, end, end]
