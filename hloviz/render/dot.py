"""Writes a picture as DOT: real nodes, edges and clusters, pinned where the SVG has them."""

from __future__ import annotations

from textwrap import wrap

from graphviz import Digraph, nohtml

from hloviz.render import palette
from hloviz.render.drawing import (
    ARROW,
    before_end,
    card_fill,
    card_stroke,
    frame_fill,
    frames_on,
    wire_stroke,
)
from hloviz.render.figure import Card, Figure
from hloviz.render.geometry import Box, Point
from hloviz.render.layout import Layout
from hloviz.render.palette import MARKS
from hloviz.render.parts import SceneSide
from hloviz.render.text import clipped
from hloviz_core.check.verdict import Verdict

_LONGEST = 2_000  # escaped, it stays under the 16,384 characters that Graphviz reads
_INSET = 30


def write_dot(layout: Layout, verdict: Verdict | None) -> str:
    graph = Digraph(comment="Delete the line layout=nop2 to let dot place the nodes afresh.")
    graph.attr(layout="nop2")
    graph.attr(fontname="monospace", fontsize="12", labeljust="l", labelloc="t")
    graph.attr("node", shape="box", fixedsize="true", fontname="monospace", fontsize="11")
    graph.attr("edge", fontname="monospace", fontsize="10", arrowsize="0.7")
    for index, side in enumerate(layout.figure.panels):
        with graph.subgraph(name=f"cluster_{side.name.lower()}") as panel:
            _DotPanel(layout, side, index * (layout.width + 3 * _INSET)).write(panel)
    graph.attr(label=_literal(_heading(layout.figure, verdict)))
    return str(graph.source)


def _literal(text: str) -> str:
    """Escapes text for a label or a tooltip. A line that ends is aligned left."""
    return str(nohtml(text.replace("\\", "\\\\").replace("&", "&amp;").replace("\n", "\\l")))


def _heading(figure: Figure, verdict: Verdict | None) -> str:
    statuses = {card.status for card in figure.cards}
    legend = "   ".join(f"{m.sign} {s.name.lower()}" for s, m in MARKS.items() if s in statuses)
    paragraphs = [figure.title, figure.reason, *figure.notes]
    paragraphs += [*(verdict.lines()[:30] if verdict else ()), legend]
    return "".join(f"{line}\n" for each in paragraphs for line in wrap(clipped(each, 300), 100))


class _DotPanel:
    def __init__(self, layout: Layout, side: SceneSide, left: float) -> None:
        self._layout, self._side, self._left = layout, side, left
        cards = enumerate(layout.figure.cards)
        self._ids = {card.key: f"{side.name.lower()}{number}" for number, card in cards}

    def write(self, panel: Digraph) -> None:
        layout, figure = self._layout, self._layout.figure
        bounds = Box(-_INSET, -_INSET, layout.width + 2 * _INSET, layout.height + 2 * _INSET)
        self._frame(panel, figure.panels[self._side], bounds, palette.PANEL, bounds.grown(-8))
        shown = frames_on(layout, self._side)
        graphs = {name: Digraph(f"{panel.name}_{number}") for number, name in enumerate(shown)}
        for card in figure.cards:
            if self._side in card.faces:
                self._node(graphs.get(card.key[0], panel), card)
        for name in reversed(shown):
            title, box = figure.frames[name], layout.frames[name]
            text = "\n".join(line.text for line in title.lines)
            self._frame(graphs[name], text, box, frame_fill(figure, name), layout.titles[name])
            graphs.get(title.parent, panel).subgraph(graphs[name])
        self._edges(panel)

    def _frame(self, cluster: Digraph, title: str, box: Box, fill: str, place: Box) -> None:
        corners = ((box.x, box.y + box.height), (box.x + box.width, box.y))
        lines = [clipped(line, 100) for line in title.splitlines() or [""]]
        centre = (place.x + 3.7 * max(map(len, lines)), place.y + 7 * len(lines))
        cluster.attr(label=_literal("\n".join([*lines, ""])), lp=self._place(centre))
        cluster.attr(bb=",".join(map(self._place, corners)))
        cluster.attr(style="filled,rounded", fillcolor=fill, color=palette.RULE)

    def _node(self, graph: Digraph, card: Card) -> None:
        face, box = card.faces[self._side], self._layout.boxes[card.key]
        mark = MARKS.get(card.status)
        stroke = card_stroke(self._layout.figure, card)
        lines = "".join(f"{line.text}\n" for line in face.lines)
        graph.node(
            self._ids[card.key],
            label=_literal(f"{mark.sign} {lines}" if mark else lines),
            tooltip=_literal(clipped(face.tooltip, _LONGEST)),
            pos=self._place(box.centre),
            width=f"{box.width / 72:.2f}",
            height=f"{box.height / 72:.2f}",
            style=f"filled,rounded,{stroke.style}",
            color=stroke.colour,
            penwidth=f"{stroke.width:g}",
            fillcolor=card_fill(self._layout.figure, card, face),
        )

    def _edges(self, graph: Digraph) -> None:
        figure = self._layout.figure
        for ends, wires in figure.links.items():
            if (wire := wires.get(self._side)) is None:
                continue
            stroke = wire_stroke(wire, figure.link_statuses[ends])
            *route, tip = self._layout.routes[ends]
            route.append(before_end([*route, tip], ARROW))
            graph.edge(
                *(self._ids[end] for end in ends),
                headlabel=wire.label or None,
                pos=f"e,{' '.join(map(self._place, [tip, *route]))}",
                style=stroke.style,
                color=stroke.colour,
                penwidth=f"{stroke.width:g}",
            )

    def _place(self, point: Point) -> str:
        return f"{self._left + _INSET + point[0]:.1f},{self._layout.height + _INSET - point[1]:.1f}"
