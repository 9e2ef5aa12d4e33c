"""One computation, or the part of it in focus, with its lanes."""

from collections import Counter
from collections.abc import Collection
from itertools import chain

from rich.text import Text

from hloviz.tui.links import Link, Place
from hloviz.tui.pages.code import painted, pieces
from hloviz.tui.pages.lanes import Lanes, Vertex, lane_limit, window_rows
from hloviz.tui.pages.page import Page, Viewport
from hloviz_core.ir import Computation
from hloviz_core.progress import Progress, no_progress, reporting
from hloviz_core.words import counted

MARKS = {
    "problem": ("!", "wrong"),
    "breakpoint": ("◆", "breakpoint"),
    "match": ("›", "match"),
    "source": ("▪", "literal"),
}
"""The sign in the margin, the most urgent first."""


class Listing(Page):
    def __init__(
        self,
        computation: Computation,
        only: Collection[str] | None = None,
        marked: dict[str, Collection[str]] | None = None,
        scope: str = "",
        progress: Progress = no_progress,
    ) -> None:
        """`marked` has names for each of `MARKS`, and `scope` says what `only` holds."""
        everything = computation.ordered()
        self._computation = computation.name
        self._root = computation.header.root
        self._rows = everything if only is None else [x for x in everything if x.name in only]
        self._indices = {each.name: i for i, each in enumerate(reporting(self._rows, progress))}
        self._uses = Counter(
            chain.from_iterable(x.operands for x in reporting(everything, progress))
        )
        self._marked = marked or {}
        self._laid_out: tuple[range, int, Lanes] | None = None
        self.title = f"{computation.name} · {scope}" if scope else computation.name
        size = counted(len(everything), "instruction")
        self.subtitle = size if only is None else f"{len(self._rows):,} of {size} · esc shows all"

    def __len__(self) -> int:
        return len(self._rows)

    def link(self, index: int) -> Link:
        return Place(self._computation, self._rows[index].name)

    def index_of(self, link: Link) -> int | None:
        if isinstance(link, Place) and link.computation == self._computation:
            return self._indices.get(link.name)
        return None

    def line(self, index: int, window: Viewport) -> Text:
        instruction = self._rows[index]
        rows, limit = window_rows(window.top, window.height, len(self)), lane_limit(window.width)
        lanes = self._lanes(rows, limit)
        count = lanes.count if len(rows) == len(self) else limit
        selected = window.cursor - rows.start if window.cursor in rows else -1
        text = painted(
            pieces(instruction, root=instruction.name == self._root),
            window.left + window.width,
            self._lit(index, window.cursor),
        )
        marks = (MARKS[k] for k in MARKS if instruction.name in self._marked.get(k, ()))
        return Text.assemble(
            next(marks, " "),
            lanes.beside(index - rows.start, count, selected),
            text[window.left :] if window.left else text,
        )

    def _lit(self, index: int, cursor: int) -> tuple[str, ...]:
        """The selected value where it is used, and its operands where they are defined."""
        if index == cursor or not 0 <= cursor < len(self):
            return ()
        selected, name = self._rows[cursor], self._rows[index].name
        return (name,) if name in selected.operands else (selected.name,)

    def _lanes(self, rows: range, limit: int) -> Lanes:
        if self._laid_out is None or self._laid_out[:2] != (rows, limit):
            shown = self._rows[rows.start : rows.stop]
            vertices = [Vertex(x.name, x.operands, self._uses[x.name]) for x in shown]
            self._laid_out = rows, limit, Lanes(vertices, limit)
        return self._laid_out[2]
