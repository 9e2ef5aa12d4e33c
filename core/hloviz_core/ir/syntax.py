"""Pieces of HLO's syntax that several kinds of value share."""

import codecs
import re

from hloviz_core.errors import HloError

STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
COMMENT = r"/\*[\s\S]*?\*/|//[^\n]*"

_ESCAPE = re.compile(rb"\\(?:[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}|[abfnrtv\\'\"])")


def unquote(text: str) -> str:
    """The content of a string. XLA escapes the bytes of its UTF-8, as C does."""
    if not text.startswith('"'):
        return text
    if "\\" not in text:
        return text[1:-1]
    raw = _ESCAPE.sub(lambda found: codecs.escape_decode(found[0])[0], text[1:-1].encode())
    return raw.decode(errors="replace")


def braced_groups(text: str) -> list[str]:
    """Splits `{a}, {b{c}}` into its outermost groups."""
    groups: list[str] = []
    depth = start = end = 0
    for brace in re.finditer(r"[{}]", text):
        if brace[0] == "{" and depth == 0:
            start = brace.start()
            if text[end:start].strip() != ("," if groups else ""):
                break
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            end = brace.end()
            groups.append(text[start:end])
    if text[end:].strip():
        raise HloError("expected groups in braces, with commas between them")
    return groups
