"""Users' text, made fit to show."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeVar
from unicodedata import east_asian_width

_Tokens = TypeVar("_Tokens", str, list[str])
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")


def printable(text: str) -> str:
    """Spells out control characters. XML forbids most, and some reorder what follows."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def clipped(text: str, length: int) -> str:
    """Makes a text printable, and cuts it to `length` characters."""
    shown = printable(text[: length + 1])
    return shown if len(shown) <= length else f"{shown[: length - 1]}…"


@lru_cache(maxsize=4096)
def columns(text: str) -> int:
    """The width of a text in a monospaced font."""
    if text.isascii():
        return len(text)
    return len(text) + sum(east_asian_width(c) in "WF" for c in _NOT_ASCII.findall(text))


def joined(*texts: str) -> str:
    """Joins the texts that are not empty, with a dot between them."""
    return " · ".join(filter(None, texts))


def common_start(texts: Sequence[_Tokens]) -> _Tokens:
    """The longest text, or list of tokens, that all of them begin with."""
    first, last = min(texts), max(texts)
    differences = (i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b)
    return first[: next(differences, len(first))]
