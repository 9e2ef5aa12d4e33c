"""The one error that bad input raises."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import NamedTuple

_EXCERPT_WIDTH = 120


class Location(NamedTuple):
    """A place in the user's own file. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    line_text: str

    def excerpt(self) -> str:
        """The line, clipped around the column, above a caret."""
        start = max(0, self.column - 1 - _EXCERPT_WIDTH // 2)
        clipped = self.line_text[start : start + _EXCERPT_WIDTH]
        shown = "".join(c if c.isprintable() else " " for c in clipped)
        head = "…" if start else ""
        tail = "…" if start + _EXCERPT_WIDTH < len(self.line_text) else ""
        return f"  {head}{shown}{tail}\n  {' ' * (len(head) + self.column - 1 - start)}^"


class HloError(Exception):
    """Input that hloviz cannot use. The message names the place, the cause and the way out."""

    def __init__(self, cause: str, location: Location | None = None) -> None:
        super().__init__(cause, location)
        self.cause = cause
        self.location = location

    def __str__(self) -> str:
        if (at := self.location) is None:
            return self.cause
        return f"{at.file}:{at.line}:{at.column}: {self.cause}\n{at.excerpt()}"


class Tolerated(HloError):
    """A fault in an attribute that XLA's parser lets pass. Ours does too; the verifier tells."""


class DumpChanging(HloError):
    """A dump that is being written, moved or removed. Unlike damage, nothing works around it."""


@contextmanager
def unless_damaged(tell: Callable[[HloError], object] | None = None) -> Iterator[None]:
    """Ends a block that reads a dump at an `HloError`, and gives that to `tell`.

    Use it in place of `except HloError` there, which would also hide `DumpChanging`.
    """
    try:
        yield
    except DumpChanging:
        raise
    except HloError as error:
        if tell:
            tell(error)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing where no name is near."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""
