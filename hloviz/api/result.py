"""What every answer can do: be text, JSON, or a table in a notebook."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from textwrap import wrap
from typing import Any, NamedTuple

_SHORT_GROUP = re.compile(r"\([^()]{1,40}\)")  # such as a sharding, which is kept on one line


class RowLink(NamedTuple):
    """Where a row leads in the explorer: to a step, or to an instruction after that step."""

    step: int | None = None  # None: in the module that was asked about
    computation: str = ""
    name: str = ""


@dataclass(frozen=True)
class Table:
    """Rows of text in columns."""

    headings: Sequence[str]  # empty for a table without any
    rows: Sequence[Sequence[str]]
    align: str = "<"  # < or > for each column; those left out are numbers, and go right
    links: Sequence[RowLink | None] = ()  # one for each row, or none at all

    def lines(self) -> Iterator[str]:
        rows = [self.headings, *self.rows] if self.headings else self.rows
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        template = "  ".join(f"{{:{self._side(i)}{width}}}" for i, width in enumerate(widths))
        return (template.format(*row).rstrip() for row in rows)

    def html(self) -> str:
        def line(cells: Sequence[str], tag: str) -> str:
            sides = {"<": "left", ">": "right"}
            return "".join(
                f'<{tag} style="text-align:{sides[self._side(i)]}">{escape(cell)}</{tag}>'
                for i, cell in enumerate(cells)
            )

        rows = [line(self.headings, "th"), *(line(row, "td") for row in self.rows)]
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows if row)}</table>"

    def _side(self, column: int) -> str:
        return self.align[column : column + 1] or ">"


def paragraphs(entries: Iterable[tuple[str, str, RowLink | None]], width: int) -> Table:
    """A table of labels, each beside a text that is wrapped over as many rows as it needs."""
    rows, links = [], []
    for label, text, link in entries:
        tied = _SHORT_GROUP.sub(lambda group: group[0].replace(" ", "\xa0"), text)
        lines = wrap(tied, width, break_on_hyphens=False, break_long_words=False)
        for number, line in enumerate(lines):
            rows.append(("" if number else label, line.replace("\xa0", " ")))
            links.append(link)
    return Table((), rows, "<<", links)


@dataclass(frozen=True, repr=False)
class Result(ABC):
    """The answer to a question. `str()` is the command's text, and `to_json()` its `--json`."""

    warnings: tuple[str, ...] = field(default=(), kw_only=True)

    @abstractmethod
    def to_json(self) -> Any:
        """What the command prints with `--json`, as dicts and lists."""

    @abstractmethod
    def _parts(self) -> Iterable[str | Table]:
        """The lines and tables of its text, in order."""

    def __str__(self) -> str:
        parts = ([part] if isinstance(part, str) else part.lines() for part in self._parts())
        return "\n".join(line for lines in parts for line in lines)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))  # what IPython shows where it cannot show HTML

    def _repr_html_(self) -> str:
        parts = [*(f"warning: {each}" for each in self.warnings), *self._parts()]
        return "".join(
            f'<pre style="margin:0">{escape(part) or " "}</pre>'
            if isinstance(part, str)
            else part.html()
            for part in parts
        )
