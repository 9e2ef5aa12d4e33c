"""Writes a sheet as SVG.

It has no style sheet, script, id or outside reference, so any number can share a page.
"""

from html import escape

from hloviz.render.geometry import Point
from hloviz.render.palette import INK
from hloviz.render.shapes import Curve, Group, Polygon, Rectangle, Shape, Sheet, Stroke, Text
from hloviz.render.text import clipped

LONGEST_TOOLTIP = 100_000

_MONOSPACED = "ui-monospace, Menlo, 'DejaVu Sans Mono', Consolas, monospace"
_SANS = "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif"
_DASHES = {"solid": "", "dashed": ' stroke-dasharray="6 3"', "dotted": ' stroke-dasharray="2 3"'}


def write_svg(sheet: Sheet, longest_tooltip: int = LONGEST_TOOLTIP, digits: int = 1) -> str:
    """Coordinates get `digits` after the point."""
    size = f'width="{sheet.width:g}" height="{sheet.height:g}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} '
            f'viewBox="0 0 {sheet.width:g} {sheet.height:g}" '
            f'role="img" aria-label="{escape(sheet.title)}" '
            f'font-family="{_MONOSPACED}" font-size="12" fill="{INK}">',
            *(_element(shape, longest_tooltip, digits) for shape in sheet.shapes),
            "</svg>\n",
        ]
    )


def _element(shape: Shape, longest_tooltip: int, digits: int) -> str:
    match shape:
        case Text():
            return _text(shape, digits)
        case Rectangle((x, y, width, height), fill, stroke, radius):
            return (
                f'<rect x="{x:.{digits}f}" y="{y:.{digits}f}" '
                f'width="{width:.{digits}f}" height="{height:.{digits}f}" '
                f'rx="{radius:g}" fill="{fill}"{_stroke(stroke)}/>'
            )
        case Curve(points, stroke):
            path = f"M{_points(points[:1], digits)}C{_points(points[1:], digits)}"
            return f'<path d="{path}" fill="none"{_stroke(stroke)}/>'
        case Polygon(points, fill):
            return f'<polygon points="{_points(points, digits)}" fill="{fill}"/>'
        case Group(shapes, kind, name, tooltip):
            named = f' data-name="{escape(clipped(name, 1000))}"' if name else ""
            shown = escape(clipped(tooltip, longest_tooltip), quote=False)
            title = f"<title>{shown}</title>" if tooltip else ""
            inside = "".join([_element(each, longest_tooltip, digits) for each in shapes])
            return f'<g class="{kind}"{named}>{title}{inside}</g>\n'


def _text(text: Text, digits: int) -> str:
    x, y = text.at
    options = [
        f' fill="{text.colour}"' if text.colour != INK else "",
        f' font-size="{text.size:g}"' if text.size != 12 else "",
        ' font-weight="bold"' if text.bold else "",
        "" if text.monospaced else f' font-family="{_SANS}"',
        ' text-anchor="middle"' if text.centred else "",
        ' xml:space="preserve"' if "  " in text.text else "",
    ]
    baseline = y + 0.34 * text.size
    shown = escape(text.text, quote=False)
    return f'<text x="{x:.{digits}f}" y="{baseline:.{digits}f}"{"".join(options)}>{shown}</text>'


def _stroke(stroke: Stroke | None) -> str:
    if stroke is None:
        return ""
    return f' stroke="{stroke.colour}" stroke-width="{stroke.width:g}"{_DASHES[stroke.style]}'


def _points(points: list[Point], digits: int) -> str:
    return " ".join([f"{x:.{digits}f},{y:.{digits}f}" for x, y in points])
