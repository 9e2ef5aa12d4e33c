"""Plots the bytes that are alive over a schedule, with the largest buffers at the peak."""

from collections.abc import Sequence

from hloviz.render import palette
from hloviz.render.geometry import Box, Point
from hloviz.render.shapes import Curve, Group, Polygon, Rectangle, Shape, Sheet, Stroke, Text
from hloviz.render.svg import write_svg
from hloviz.render.text import clipped
from hloviz_core.words import scaled

_WIDTH = 860
_PLOT = Box(90, 84, 740, 220)
_MAX_BUFFERS = 12
_ROW = 20
_BAR = 150  # the width of a buffer that holds the whole peak


def memory_svg(
    title: str,
    curve: Sequence[int],
    peak_at: int,
    buffers: Sequence[tuple[str, int]],
    caption: str,
) -> str:
    """Draws `curve`, the bytes alive at each place in the schedule, and marks `curve[peak_at]`.

    `buffers` has a label and a size for each that is alive then, largest first.
    """
    curve = curve or [0]
    peak_at = min(max(peak_at, 0), len(curve) - 1)
    shapes: list[Shape] = [
        Text((20, 28), clipped(title, 72), size=17, bold=True, monospaced=False),
        Text((20, 50), clipped(caption, 120), palette.MUTED, monospaced=False),
        *_plot(curve, peak_at),
    ]
    rows = list(buffers[:_MAX_BUFFERS])
    if rest := buffers[_MAX_BUFFERS:]:
        rows.append((f"{len(rest):,} more", sum(size for _, size in rest)))
    y = _PLOT.y + _PLOT.height + 50
    if rows:
        shapes.append(Text((20, y), "Alive at the peak", size=13, bold=True, monospaced=False))
    total = max(curve[peak_at], sum(size for _, size in rows), 1)
    for label, size in rows:
        y += _ROW
        bar = Rectangle(Box(110, y - 6, max(1, _BAR * size / total), 12), palette.ACCENT)
        amount = Text((20, y), f"{scaled(size, 'B'):>10}")
        name = Text((122 + _BAR, y), clipped(label, 76))
        shapes.append(Group([bar, amount, name], "buffer", label, label))
    return write_svg(Sheet(clipped(title, 200), _WIDTH, y + _ROW, shapes).on_paper())


def _plot(curve: Sequence[int], peak_at: int) -> list[Shape]:
    left, top, width, height = _PLOT
    most, bottom = max(max(curve), 1), top + height
    shapes: list[Shape] = []
    for share in (0, 0.5, 1):
        y = bottom - share * height
        shapes.append(_line((left, y), (left + width, y), Stroke(palette.RULE)))
        amount = scaled(round(share * most), "B")
        shapes.append(Text((12, y), f"{amount:>10}", palette.MUTED, 11))
    # A column shows the most that is alive in its stretch, so no peak falls between two.
    count = min(len(curve), int(width))
    outline = [(left, bottom)]
    for column in range(count):
        alive = max(curve[column * len(curve) // count : (column + 1) * len(curve) // count])
        y = bottom - height * alive / most
        outline += [(left + width * (column + end) / count, y) for end in (0, 1)]
    shapes.append(Group([Polygon([*outline, (left + width, bottom)], "#8fbfe0")], "curve"))
    x = left + width * (peak_at + 0.5) / len(curve)
    label = f"peak {scaled(curve[peak_at], 'B')}"
    at = (min(max(x, left + 60), left + width - 60), top - 12)
    marker = _line((x, top - 3), (x, bottom), Stroke(palette.INK, 1.2, "dashed"))
    shapes.append(Group([marker, Text(at, label, bold=True, centred=True)], "peak"))
    axis = f"the schedule: {len(curve):,} instructions, from first to last"
    shapes.append(Text((left + width / 2, bottom + 16), axis, palette.MUTED, 11, centred=True))
    return shapes


def _line(start: Point, end: Point, stroke: Stroke) -> Curve:
    return Curve([start, start, end, end], stroke)
