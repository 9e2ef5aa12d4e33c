"""The graph as lanes beside a listing.

A value's lane runs down from its row to its last user, and each user reaches sideways for it.
A lane that is only crossed stays unbroken (`─│─`), so every junction is an edge. Where lanes
run out, the longest edges are left undrawn, and an arrow marks both of their ends.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text

_ARROWS = {(False, False): " ", (True, False): "↑", (False, True): "↓", (True, True): "↕"}
_JUNCTIONS = {  # by whether the lane goes on, and where it meets the horizontal
    (True, "first"): "├",
    (True, "middle"): "┼",
    (True, "last"): "┤",
    (False, "first"): "╰",
    (False, "middle"): "┴",
    (False, "last"): "╯",
}


class Vertex(NamedTuple):
    name: str
    operands: Sequence[str]
    uses: int  # as an operand anywhere, among these rows or not


class Lanes:
    """Lays out the edges among consecutive rows, some perhaps blank, in at most `limit` lanes."""

    def __init__(self, vertices: Sequence[Vertex | None], limit: int) -> None:
        self._vertices = vertices
        self._operands: list[set[int]] = [set() for _ in vertices]  # by row, those drawn
        self._last_user = list(range(len(vertices)))
        self._choose_edges(max(limit - 1, 1))
        self._column: dict[int, int] = {}
        self._above: list[dict[int, int]] = []  # by row: the columns that come in, and whose
        self._assign_columns()
        self._arrows = self._mark_undrawn()
        self.count = max(self._column.values(), default=0) + 1

    def beside(self, row: int, count: int, selected: int = -1, tone: str = "node") -> Text:
        """Draws a row's lanes in `2 * count + 1` cells, with the selected row's edges lit."""
        glyphs, tones = self._verticals(self._above[row], row, count, selected)
        if (home := self._column.get(row)) is not None:
            self._reach(row, home, glyphs, tones, selected)
            glyphs[2 * home], tones[2 * home] = "●", "lit" if row == selected else tone
        glyphs[-1] = self._arrows[row]
        return _painted(glyphs, tones)

    def below(self, row: int, count: int, selected: int = -1) -> Text:
        """Draws the lanes beside the further lines of a row that wraps."""
        return _painted(*self._verticals(self._above[row + 1], row + 1, count, selected))

    def _verticals(
        self, lanes: dict[int, int], row: int, count: int, selected: int
    ) -> tuple[list[str], list[str]]:
        glyphs, tones = [" "] * (2 * count), ["lane"] * (2 * count)
        feeding = self._operands[selected] if row <= selected < len(self._operands) else ()
        for column, source in lanes.items():
            glyphs[2 * column] = "│"
            if source == selected or source in feeding:
                tones[2 * column] = "lit"
        return glyphs, tones

    def _reach(
        self, row: int, home: int, glyphs: list[str], tones: list[str], selected: int
    ) -> None:
        sources = {self._column[source]: source for source in self._operands[row]}
        first, last = min([home, *sources]), max([home, *sources])
        for cell in range(2 * first, 2 * last):
            if glyphs[cell] == " ":
                glyphs[cell] = "─"
        for column, source in sources.items():
            where = "first" if column == first else "last" if column == last else "middle"
            glyphs[2 * column] = _JUNCTIONS[self._last_user[source] > row, where]
            if selected in (row, source):
                for cell in range(2 * min(column, home), 2 * max(column, home) + 1):
                    if glyphs[cell] != "│":
                        tones[cell] = "lit"

    def _choose_edges(self, room: int) -> None:
        """Chooses the edges that fit, shortest first, with a free cell below each value."""
        rows = {vertex.name: row for row, vertex in enumerate(self._vertices) if vertex}
        edges = [
            (row - rows[name], rows[name])
            for row, vertex in enumerate(self._vertices)
            if vertex
            for name in rows.keys() & vertex.operands
            if rows[name] < row
        ]
        load = [1 if vertex else 0 for vertex in self._vertices]
        for length, source in sorted(edges):
            user = source + length
            gaps = range(max(self._last_user[source], source + 1), user)
            if all(load[gap] < room for gap in gaps):
                for gap in gaps:
                    load[gap] += 1
                self._last_user[source] = user
                self._operands[user].add(source)

    def _assign_columns(self) -> None:
        lanes: dict[int, int] = {}
        resting = None
        for row, vertex in enumerate(self._vertices):
            self._above.append(lanes)
            going_on = {c: source for c, source in lanes.items() if self._last_user[source] > row}
            column = None
            if vertex:
                free = (c for c in range(len(lanes) + 2) if c not in lanes and c != resting)
                column = self._column[row] = min(lanes.keys() - going_on.keys() or free)
                if self._last_user[row] > row:
                    going_on[column] = row
            lanes, resting = going_on, column
        self._above.append(lanes)

    def _mark_undrawn(self) -> list[str]:
        drawn_uses: Counter[str] = Counter()
        lacks_operand = []
        for vertex, sources in zip(self._vertices, self._operands, strict=True):
            names = {each.name for source in sources if (each := self._vertices[source])}
            operands = vertex.operands if vertex else ()
            drawn_uses.update(name for name in operands if name in names)
            lacks_operand.append(not names.issuperset(operands))
        return [
            _ARROWS[up, vertex is not None and drawn_uses[vertex.name] < vertex.uses]
            for vertex, up in zip(self._vertices, lacks_operand, strict=True)
        ]


def lane_limit(width: int) -> int:
    return min(max(width // 12, 4), 9)


def window_rows(top: int, height: int, total: int) -> range:
    """The rows to lay out for a window. They move in strides, so lanes keep still as it scrolls."""
    stride = 16
    if total <= height + 3 * stride:
        return range(total)
    first = top // stride * stride
    return range(max(first - stride // 2, 0), min(first + stride + height + stride // 2, total))


def _painted(glyphs: list[str], tones: list[str]) -> Text:
    text = Text("".join(glyphs) + " ", "lane")
    for cell, tone in enumerate(tones):
        if tone != "lane":
            text.stylize(tone, cell, cell + 1)
    return Text.assemble(text)
