"""A scene's before and after, side by side or as a unified diff, with lanes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import groupby, zip_longest
from typing import NamedTuple

from rich.text import Text

from hloviz.render.changes import Status
from hloviz.render.parts import Part, SceneNode, SceneSide
from hloviz.render.scene import Scene
from hloviz.tui.links import Link, Place
from hloviz.tui.pages.code import Pieces, compared, painted, pieces, plain
from hloviz.tui.pages.lanes import Lanes, Vertex, lane_limit, window_rows
from hloviz.tui.pages.page import Page, Viewport, breaks, clipped
from hloviz_core.progress import Progress, no_progress

TONES = {
    Status.REMOVED: "removed",
    Status.ADDED: "added",
    Status.REWIRED: "rewired",
    Status.CHANGED: "rewired",
    Status.MOVED: "here",
    Status.CONTEXT: "node",
}
_UNEDITED = (Status.CONTEXT, Status.MOVED)  # dimmed, and one line each
_MOST_LINES = 7  # for one instruction
_HANG = 2
_DIVIDER = " ┃ "
_EARLIER = " (before)"  # tells the two rows of a changed instruction apart in a unified diff


class Cell(NamedTuple):
    sign: str
    status: Status
    vertex: Vertex
    line: Pieces
    text: str


class Entry(NamedTuple):
    """A row before wrapping: a heading, or an instruction in each column that has it."""

    cells: tuple[Cell | None, ...]
    place: Place | None = None
    heading: tuple[str, ...] = ()  # by column
    left_place: Place | None = None  # of a removed instruction beside an added one


class ComparisonPage(Page):
    def __init__(self, scene: Scene, unified: bool, progress: Progress = no_progress) -> None:
        self.title = scene.title
        self.subtitle = "- removed  + added  ~ rewired  * changed"
        if any(node.status is Status.MOVED for part in scene.parts for node in part.nodes):
            self.subtitle += "  ↕ only moved"
        self._columns = 1 if unified else 2
        self._entries = [
            entry for part in scene.parts for entry in _entries(part, unified, progress)
        ]
        blank = (None,) * self._columns
        self._entries += [Entry(blank, None, (note,)) for note in scene.notes]
        self._lines = [(index, 0) for index in range(len(self._entries))]  # (entry, its line)
        self._column_width = self._lane_count = 0
        self._laid_out: tuple[range, list[Lanes]] | None = None

    def __len__(self) -> int:
        return len(self._lines)

    def link(self, index: int) -> Link | None:
        return self._entries[self._lines[index][0]].place

    def left_link(self, index: int) -> Link | None:
        return self._entries[self._lines[index][0]].left_place

    def continues(self, index: int) -> bool:
        return self._lines[index][1] > 0

    def fitted(self, width: int) -> Page:
        page = copy(self)
        page._column_width = (width - len(_DIVIDER) * (self._columns - 1)) // self._columns
        page._lane_count, page._laid_out = lane_limit(page._column_width), None
        everything = range(len(self._entries))
        if window_rows(0, 0, len(everything)) == everything:
            page._lane_count = max(lanes.count for lanes in page._lanes(everything))
        page._lines = [
            (index, line)
            for index, entry in enumerate(self._entries)
            for line in range(1 + max(len(page._breaks(cell)) for cell in entry.cells))
        ]
        return page

    def line(self, index: int, window: Viewport) -> Text:
        number, line = self._lines[index]
        entry = self._entries[number]
        if len(entry.heading) == 1:
            return Text(entry.heading[0], "heading")
        if entry.heading:
            columns = [Text(heading, "heading") for heading in entry.heading]
        else:
            rows = window_rows(self._lines[window.top][0], window.height, len(self._entries))
            cursor = self._lines[window.cursor][0] if 0 <= window.cursor < len(self) else -1
            selected = cursor - rows.start if cursor in rows else -1
            columns = [
                self._column(cell, line, lanes, number - rows.start, selected)
                for cell, lanes in zip(entry.cells, self._lanes(rows), strict=True)
            ]
        fitted = [clipped(column, self._column_width) for column in columns]
        for text, cell in zip(fitted, entry.cells, strict=True):
            if cell and cell.status not in _UNEDITED:
                text.stylize_before(f"{TONES[cell.status]}-row")
        return Text.assemble((_DIVIDER, "divider")).join(fitted)

    def _column(self, cell: Cell | None, line: int, lanes: Lanes, row: int, selected: int) -> Text:
        tone = TONES[cell.status] if cell else "node"
        if line:
            margin = Text.assemble("  ", lanes.below(row, self._lane_count, selected), " " * _HANG)
        else:
            sign = (f"{cell.sign if cell else '':2}", tone)
            margin = Text.assemble(sign, lanes.beside(row, self._lane_count, selected, tone))
        starts = [0, *self._breaks(cell)]
        if cell is None or line >= len(starts):
            return margin
        end = starts[line + 1] if line + 1 < len(starts) else starts[line] + self._column_width
        text = painted(cell.line, end)[starts[line] : end]
        text.rstrip()
        if cell.status in _UNEDITED:
            text.stylize("context")
        return margin + text

    def _breaks(self, cell: Cell | None) -> list[int]:
        if cell is None:
            return []
        most = 1 if cell.status in _UNEDITED else _MOST_LINES
        return breaks(cell.text, self._column_width - 2 * self._lane_count - 3, _HANG, most)

    def _lanes(self, rows: range) -> list[Lanes]:
        if self._laid_out is None or self._laid_out[0] != rows:
            entries = self._entries[rows.start : rows.stop]
            columns = [[entry.cells[c] for entry in entries] for c in range(self._columns)]
            limit = lane_limit(self._column_width)
            lanes = [Lanes([cell and cell.vertex for cell in cells], limit) for cells in columns]
            self._laid_out = rows, lanes
        return self._laid_out[1]


def _entries(part: Part, unified: bool, progress: Progress) -> Iterator[Entry]:
    name = part.computation
    pairs = _cells(part, progress)
    places = [Place(name, node.name) for node in part.nodes]
    if unified:
        fate = " (new)" if part.roots[0] is None else " (removed)" if part.roots[1] is None else ""
        yield Entry((None,), None, (name + fate,))
        yield from _interleaved(pairs, places)
        return
    before, after = name if part.roots[0] else "(not yet)", name if part.roots[1] else "(removed)"
    yield Entry((None, None), None, (f"Before · {before}", f"After · {after}"))
    for is_shared, run in groupby(map(Entry, pairs, places), lambda entry: all(entry.cells)):
        entries = list(run)
        yield from entries if is_shared else _side_by_side(entries)


def _side_by_side(entries: Sequence[Entry]) -> list[Entry]:
    """Pairs removed rows with added ones from the end, where the two results meet."""
    removed, added = (
        [each for each in reversed(entries) if each.cells[side]] for side in SceneSide
    )
    rows = [
        Entry((old.cells[0], new.cells[1]), new.place, (), old.place) if old and new else old or new
        for old, new in zip_longest(removed, added)
    ]
    return [each for each in reversed(rows) if each]


def _cells(part: Part, progress: Progress) -> list[tuple[Cell | None, Cell | None]]:
    uses = [
        Counter(name for node in part.nodes if (x := node.on(side)) for name in x.operands)
        for side in SceneSide
    ]

    def cell(node: SceneNode, side: SceneSide, line: Pieces) -> Cell | None:
        if (instruction := node.on(side)) is None:
            return None
        # Names repeat from one computation to the next, and lanes must not join them.
        name, *operands = (f"{part.computation}/{n}" for n in (node.name, *instruction.operands))
        vertex = Vertex(name, operands, uses[side][node.name] + node.outside_users[side])
        return Cell(node.status.value, node.status, vertex, line, plain(line))

    pairs = []
    for node in part.nodes:
        progress("")
        before, after = (_pieces(part, node, side) for side in SceneSide)
        if before and after and node.status is not Status.CONTEXT:
            before, after = compared(before, after)
        pairs.append((cell(node, SceneSide.BEFORE, before), cell(node, SceneSide.AFTER, after)))
    return pairs


def _pieces(part: Part, node: SceneNode, side: SceneSide) -> Pieces:
    if (instruction := node.on(side)) is None:
        return []
    other = node.on(SceneSide(1 - side))
    return pieces(
        instruction,
        root=part.roots[side] == node.name,
        edited=node.status not in _UNEDITED,
        versus=other,
    )


def _interleaved(
    pairs: Sequence[tuple[Cell | None, Cell | None]], places: Sequence[Place]
) -> Iterator[Entry]:
    """Yields the rows of a unified diff: two for a changed instruction, one for another."""
    doubled = {a.vertex.name for a, b in pairs if a and b and a.text != b.text}

    def earlier(cell: Cell, sign: str) -> Cell:
        names = (cell.vertex.name, *cell.vertex.operands)
        name, *operands = (n + _EARLIER if n in doubled else n for n in names)
        return cell._replace(sign=sign, vertex=Vertex(name, operands, 0))

    for (before, after), place in zip(pairs, places, strict=True):
        if before and after and before.vertex.name in doubled:
            yield Entry((earlier(before, f"{before.sign}-"),), place)
            yield Entry((after._replace(sign=f"{after.sign}+"),), place)
        elif after:
            yield Entry((after,), place)
        elif before:
            yield Entry((earlier(before, before.sign),), place)
