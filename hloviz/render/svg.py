"""Writes a sheet as SVG.

It has no style sheet, script, id or outside reference, so any number can share a page.
"""

from functools import cache
from html import escape

from hloviz.render.palette import INK
from hloviz.render.shapes import Curve, Group, Polygon, Rectangle, Shape, Sheet, Stroke, Text
from hloviz.render.text import clipped

LONGEST_TOOLTIP = 100_000

# The last names are for PNG: on Linux, resvg takes a generic family to mean Liberation only.
_MONOSPACED = "ui-monospace, Menlo, 'DejaVu Sans Mono', Consolas, 'Noto Sans Mono', monospace"
_SANS = "system-ui, 'Segoe UI', Helvetica, Arial, 'DejaVu Sans', 'Noto Sans', sans-serif"
_DASHES = {"solid": "", "dashed": ' stroke-dasharray="6 3"', "dotted": ' stroke-dasharray="2 3"'}


def write_svg(sheet: Sheet, digits: int = 1) -> str:
    """Coordinates get `digits` after the point."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{sheet.width:g}" '
        f'height="{sheet.height:g}" viewBox="0 0 {sheet.width:g} {sheet.height:g}" '
        f'role="img" aria-label="{escape(sheet.title)}" '
        f'font-family="{_MONOSPACED}" font-size="12" fill="{INK}">\n'
        f"{_writer(digits).write(sheet.shapes)}</svg>\n"
    )


def svg_fragment(shapes: list[Shape]) -> str:
    """The shapes alone, at whole coordinates, for an SVG that sets the font and its colour."""
    return _writer(0).write(shapes)


class _SvgWriter:
    """Fills templates with `%`, which is the quickest way for a picture's many numbers."""

    def __init__(self, digits: int) -> None:
        n = f"%.{digits}f"
        self._point = f"{n},{n}"
        self._text = f'<text x="{n}" y="{n}"%s%s>%s</text>'
        self._rectangle = f'<rect x="{n}" y="{n}" width="{n}" height="{n}" rx="%g" fill="%s"%s/>'

    def write(self, shapes: list[Shape]) -> str:
        pieces: list[str] = []
        write = pieces.append
        for shape in shapes:
            if isinstance(shape, Text):
                (x, y), text = shape.at, escape(shape.text, quote=False)
                spaces = ' xml:space="preserve"' if "  " in text else ""
                write(self._text % (x, y + 0.34 * shape.size, _font(*shape[2:]), spaces, text))
            elif isinstance(shape, Rectangle):
                write(self._rectangle % (*shape.box, shape.radius, shape.fill, _pen(shape.stroke)))
            elif isinstance(shape, Curve):
                start, *rest = [self._point % each for each in shape.points]
                write(f'<path d="M{start}C{" ".join(rest)}" fill="none"{_pen(shape.stroke)}/>')
            elif isinstance(shape, Polygon):
                points = " ".join([self._point % each for each in shape.points])
                write(f'<polygon points="{points}" fill="{shape.fill}"/>')
            else:
                write(self._group(shape))
        return "".join(pieces)

    def _group(self, group: Group) -> str:
        named = f' data-name="{escape(clipped(group.name, 1000))}"' if group.name else ""
        title = ""
        if group.tooltip:
            title = f"<title>{escape(clipped(group.tooltip, LONGEST_TOOLTIP), quote=False)}</title>"
        return f'<g class="{group.kind}"{named}>{title}{self.write(group.shapes)}</g>\n'


_writer = cache(_SvgWriter)


@cache
def _font(colour: str, size: float, bold: bool, monospaced: bool, centred: bool) -> str:
    options = [
        f' fill="{colour}"' if colour != INK else "",
        f' font-size="{size:g}"' if size != 12 else "",
        ' font-weight="bold"' if bold else "",
        "" if monospaced else f' font-family="{_SANS}"',
        ' text-anchor="middle"' if centred else "",
    ]
    return "".join(options)


@cache
def _pen(stroke: Stroke | None) -> str:
    if stroke is None:
        return ""
    return f' stroke="{stroke.colour}" stroke-width="{stroke.width:g}"{_DASHES[stroke.style]}'
