"""A position in the text being read, and the tokens that every part of the grammar needs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hloviz_core.errors import HloError, Location
from hloviz_core.ir.syntax import COMMENT, STRING
from hloviz_core.limits import MAX_NESTING

NAME = r"[A-Za-z_][A-Za-z0-9_.\-]*+"
SPACE = rf"(?:\s++|{COMMENT})*+"
CUT = r"(?:\.\.\.++|…)"

_SPACE = re.compile(SPACE)
_REFERENCE = re.compile(rf"%?({NAME})")
_BRACKET = re.compile(rf"""\[[\d,]*+\]|\{{[\d,]*+\}}|{STRING}|'[^'"\n]*'|{COMMENT}|[\[\](){{}}"]""")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Cursor:
    """A position in a text. Looking for a token skips the space and comments before it."""

    def __init__(self, text: str, file: str = "", original: str | None = None) -> None:
        """Starts at the beginning. `text` is `original` with parts blanked, but nothing moved."""
        self.text = text
        self.file = file
        self.position = 0
        self.end = len(text)
        self._original = text if original is None else original
        self._depth = 0
        self._skipped_to = -1  # where no space or comment begins
        self._counted = (0, 1)  # an offset and its line, to keep many warnings linear

    def skip_space(self) -> int:
        if self.position != self._skipped_to:
            if space := _SPACE.match(self.text, self.position, self.end):
                self.position = space.end()
            self._skipped_to = self.position if self.position < self.end else -1
        return self.position

    def at_end(self) -> bool:
        return self.skip_space() >= self.end

    def peek(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.skip_space(), self.end)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := self.peek(pattern):
            self.position = found.end()
        return found

    def sees(self, token: str) -> bool:
        return self.text.startswith(token, self.skip_space(), self.end)

    def eat(self, token: str) -> bool:
        if seen := self.sees(token):
            self.position += len(token)
        return seen

    def expect(self, token: str, purpose: str) -> None:
        if not self.eat(token):
            raise self.expected(f"'{token}' {purpose}")

    def name(self, what: str) -> str:
        if not (found := self.take(_REFERENCE)):
            raise self.expected(what)
        return found[1]

    def line_end(self) -> int:
        newline = self.text.find("\n", self.position, self.end)
        return self.end if newline < 0 else newline

    def skip_brackets(self) -> None:
        """Moves from an opening bracket to just past its partner."""
        opened: list[int] = []
        for token in _BRACKET.finditer(self.text, self.position, self.end):
            if token[0] == '"':
                raise self.error("this string is never closed", token.start())
            if token[0] in _CLOSERS:
                opened.append(token.start())
                if len(opened) > MAX_NESTING:
                    raise self._too_deep(token.start())
            elif token[0] in _CLOSERS.values():
                if token[0] != _CLOSERS[self.text[opened[-1]]]:
                    break
                opened.pop()
            if not opened:
                self.position = token.end()
                return
        raise self.error(f"this '{self.text[opened[-1]]}' is never closed", opened[-1])

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self._depth >= MAX_NESTING:
            raise self._too_deep(self.position)
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def expected(self, what: str) -> HloError:
        before = self.position
        if self.at_end():
            last = len(self.text[:before].rstrip())
            return self.error(f"expected {what}, but the text ends. Is it cut off?", last)
        found = self.text[self.position : self.position + 24].split()[0]
        return self.error(f"expected {what}, but found {found!r}")

    def error(self, cause: str, offset: int | None = None) -> HloError:
        offset = self.position if offset is None else offset
        start = self._original.rfind("\n", 0, offset) + 1
        end = self._original.find("\n", offset)
        line_text = self._original[start : None if end < 0 else end]
        return HloError(
            cause, Location(self.file, self.line(offset), offset - start + 1, line_text)
        )

    def line(self, offset: int) -> int:
        known, line = self._counted
        newlines = self.text.count("\n", min(known, offset), max(known, offset))
        self._counted = (offset, line + newlines if offset >= known else line - newlines)
        return self._counted[1]

    def _too_deep(self, offset: int) -> HloError:
        return self.error(f"this is nested deeper than the limit of {MAX_NESTING}", offset)
