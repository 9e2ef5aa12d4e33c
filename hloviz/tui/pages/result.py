"""Any `Result` of the API as a page, whose rows lead to their instructions and steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich.text import Text

from hloviz.api.result import Result, RowLink, Table
from hloviz.tui.links import Link, Place, ToStep
from hloviz.tui.pages.page import Page, Row, TextPage, row

ResultPart = str | Table | Row

_NARROWEST = 22  # of a column that is shortened to fit
_KEPT_ENDING = 10  # of a shortened cell, since a name's number or "(deduced)" stands there
_MOST_SKIPPED = 8  # lines without a link that one move of the cursor passes
_MOST_ROWS = 2_000  # of one table


@dataclass(frozen=True, eq=False)
class ResultPage(TextPage):
    """A result's lines and tables. Rows are made anew for each width, so that tables fit."""

    parts: Sequence[ResultPart] = ()
    step: int | None = None  # that the result's instructions are of, if not of the present one

    def fitted(self, width: int) -> Page:
        rows = [each for part in self.parts for each in self._rows(part, width)]
        return TextPage.fitted(replace(self, rows=rows), width)

    def stop_near(self, index: int, direction: int) -> int:
        """Finds the next row that leads somewhere, within a few lines."""
        ahead = range(len(self))[index::direction][:_MOST_SKIPPED]
        return next((each for each in ahead if self.link(each)), ahead[-1])

    def _rows(self, part: ResultPart, width: int) -> Iterator[Row]:
        if isinstance(part, Table):
            yield from self._table_rows(part, width)
        elif isinstance(part, Row):
            yield part
        elif "│" in part or "└" in part:  # a plot
            yield Row(Text(part, "here"), hang=None)
        else:
            yield from (row((line, "name" * line.endswith(":"))) for line in part.split("\n"))

    def _table_rows(self, table: Table, width: int) -> Iterator[Row]:
        """Yields a table's rows. A last column of text wraps, and numbers scroll sideways."""
        left_out = len(table.rows) - _MOST_ROWS
        table = replace(table, rows=table.rows[:_MOST_ROWS])
        lines = (_narrowed(table, width) if table.headings else table).lines()
        if table.headings:
            yield Row(Text(next(lines), "heading"), hang=None)
        links = table.links or [None] * len(table.rows)
        is_pass = list(table.headings[:1]) == ["pass"]
        for line, cells, link in zip(lines, table.rows, links, strict=False):
            ends_in_text = table.align[len(cells) - 1 : len(cells)] == "<"
            hang = min(max(len(line) - len(cells[-1]), 2), width // 3) if ends_in_text else None
            yield Row(line, link and self._target(link, is_pass), hang)
        if left_out > 0:
            yield row((f"and {left_out:,} more, which the command of this name lists", "muted"))

    def _target(self, link: RowLink, is_pass: bool) -> Link:
        place = Place(link.computation, link.name)
        step = self.step if link.step is None else link.step
        if step is None:
            return place
        return ToStep(step, place if link.name else None, is_pass and step > 0)


def result_parts(result: Result) -> list[ResultPart]:
    return [*result._parts(), *(row(("warning: ", "warning"), each) for each in result.warnings)]


def _narrowed(table: Table, width: int) -> Table:
    """Shortens the widest columns of text, as far as they stay readable."""
    widths = [max(map(len, column)) for column in zip(table.headings, *table.rows, strict=True)]
    texts = [i for i in range(len(widths) - 1) if table.align[i : i + 1] == "<"]
    for _ in range(sum(widths) + 2 * (len(widths) - 1) - width if texts else 0):
        if widths[widest := max(texts, key=widths.__getitem__)] <= _NARROWEST:
            break
        widths[widest] -= 1
    return replace(table, rows=[list(map(_shortened, cells, widths)) for cells in table.rows])


def _shortened(cell: str, width: int) -> str:
    if len(cell) <= width:
        return cell
    return f"{cell[: width - _KEPT_ENDING - 1]}…{cell[-_KEPT_ENDING:]}"
