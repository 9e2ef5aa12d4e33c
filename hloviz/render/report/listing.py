"""A scene as a unified diff in HTML, with the part of each line that changed marked."""

from collections.abc import Iterator
from html import escape

from hloviz.render.changes import Status
from hloviz.render.line_diff import Span, changed_spans
from hloviz.render.parts import Part, SceneNode, SceneSide
from hloviz.render.scene import Scene
from hloviz.render.text import printable

_KEPT = 160  # characters at each end of a long stretch
_MAX_MARKS = 40


def diff_html(scene: Scene) -> str:
    """A `div` for each computation's name and for each line."""
    lines = []
    for part in scene.parts:
        lines.append(f'<div class="computation">%{plain_html(part.computation)}</div>')
        lines += [line for node in part.nodes for line in _lines(part, node)]
    return "".join(lines)


def plain_html(text: str) -> str:
    return escape(printable(text))


def _lines(part: Part, node: SceneNode) -> Iterator[str]:
    before, after = part.line(node, SceneSide.BEFORE), part.line(node, SceneSide.AFTER)
    if before == after or node.status is Status.MOVED:
        kind = "moved" if node.status is Status.MOVED else "context"
        yield _line(kind, node.status.value, after or before or "", [])
        return
    spans = changed_spans(before, after) if before and after else ([], [])
    if before:
        yield _line("removed", "-", before, spans[SceneSide.BEFORE])
    if after:
        yield _line("added", "+", after, spans[SceneSide.AFTER])


def _line(kind: str, sign: str, text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end in spans[:_MAX_MARKS]:
        pieces += [_shortened(text[done:start]), f"<mark>{_shortened(text[start:end])}</mark>"]
        done = end
    return f'<div class="{kind}">{sign} {"".join(pieces)}{_shortened(text[done:])}</div>'


def _shortened(text: str) -> str:
    if len(text) <= 3 * _KEPT:
        return plain_html(text)
    gap = f"<i> … {len(text) - 2 * _KEPT:,} characters … </i>"
    return plain_html(text[:_KEPT]) + gap + plain_html(text[-_KEPT:])
