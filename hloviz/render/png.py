"""Writes a sheet as PNG, with Graphviz as the painter, so that users install nothing else."""

from collections.abc import Iterator
from math import sqrt

from graphviz import Graph

from hloviz.render.dot import literal
from hloviz.render.engine import Graphviz, GraphvizFailed
from hloviz.render.geometry import Point
from hloviz.render.shapes import Curve, Group, Polygon, Rectangle, Shape, Sheet, Stroke, Text
from hloviz_core.errors import HloError

_SECONDS = 60
_SCALE = 2
_MIN_SCALE = 0.5  # below it, the text cannot be read
_MAX_SIDE = 32_000  # Cairo's limit, in pixels
_MAX_PIXELS = 50_000_000
_CIRCLE = 0.45  # how far from a corner the control points of its rounding lie, in radii


def write_png(sheet: Sheet, graphviz: Graphviz) -> bytes:
    fitting = sqrt(_MAX_PIXELS / (sheet.width * sheet.height))
    scale = min(_SCALE, _MAX_SIDE / max(sheet.width, sheet.height), fitting)
    if scale < _MIN_SCALE:
        raise HloError(
            f"at {sheet.width:,.0f} by {sheet.height:,.0f} pixels this picture is too large for "
            "PNG. Write it as SVG, or draw less of it."
        )
    try:
        return graphviz.render(_source(sheet, scale), "png", _SECONDS)
    except GraphvizFailed as error:
        raise HloError(f"cannot paint the PNG: {error}. Write it as SVG.") from error


def _source(sheet: Sheet, scale: float) -> str:
    """Text as pinned nodes, over everything else as the graph's background, in xdot."""
    graph = Graph(
        graph_attr={
            "layout": "nop2",
            "dpi": f"{72 * scale:.1f}",
            "pad": "0",
            "notranslate": "true",
        },
        node_attr={"shape": "none", "fixedsize": "true", "margin": "0", "height": "0.01"},
    )
    graph.attr(bb=f"0,0,{sheet.width:g},{sheet.height:g}")
    operations = []
    for number, shape in enumerate(_flattened(sheet.shapes)):
        if isinstance(shape, Text):
            graph.node(str(number), **_text_attributes(shape, sheet))
        else:
            operations.append(f'"{_operation(shape, sheet.height)} "')
    # In pieces, since older versions refuse a string past 16,384 characters.
    graph.body.append(f"_background={' + '.join(operations)}\n")
    return str(graph.source)


def _flattened(shapes: list[Shape]) -> Iterator[Rectangle | Curve | Polygon | Text]:
    for shape in shapes:
        if isinstance(shape, Group):
            yield from _flattened(shape.shapes)
        else:
            yield shape


def _text_attributes(text: Text, sheet: Sheet) -> dict[str, str]:
    x, y = text.at
    width = 1 if text.centred else sheet.width - x - 1
    font = "monospace" if text.monospaced else "sans-serif"
    return {
        "label": literal(text.text + ("" if text.centred else "\n")),
        "pos": f"{x + width / 2:.1f},{sheet.height - y:.1f}",
        "width": f"{width / 72:.4f}",
        "fontname": f"{font} bold" if text.bold else font,
        "fontsize": f"{text.size:g}",
        "fontcolor": text.colour,
    }


def _operation(shape: Rectangle | Curve | Polygon, height: float) -> str:
    def path(points: list[Point]) -> str:
        return " ".join([str(len(points)), *(f"{x:.1f} {height - y:.1f}" for x, y in points)])

    if isinstance(shape, Curve):
        return f"{_pen(shape.stroke)} B {path(shape.points)}"
    fill = f"C {_string(shape.fill)}"
    if isinstance(shape, Polygon):
        return f"{_pen(None)} {fill} P {path(shape.points)}"
    return f"{_pen(shape.stroke)} {fill} b {path(_rounded(shape))}"


def _pen(stroke: Stroke | None) -> str:
    colour, width, style = stroke or Stroke("#00000000")
    return f"c {_string(colour)} S {_string(f'{style},setlinewidth({width:g})')}"


def _string(text: str) -> str:
    return f"{len(text)} -{text}"


def _rounded(rectangle: Rectangle) -> list[Point]:
    """Its outline as Béziers, clockwise: a side, then a corner, four times."""
    x, y, width, height = rectangle.box
    radius, near = rectangle.radius, rectangle.radius * _CIRCLE
    points = [(x + radius, y)]
    corners = ((x + width, y), (x + width, y + height), (x, y + height), (x, y))
    for (cx, cy), (dx, dy) in zip(corners, ((1, 0), (0, 1), (-1, 0), (0, -1)), strict=True):
        start = (cx - dx * radius, cy - dy * radius)
        points += [points[-1], start, start, (cx - dx * near, cy - dy * near)]
        points += [(cx - dy * near, cy + dx * near), (cx - dy * radius, cy + dx * radius)]
    return points
