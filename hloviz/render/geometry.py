"""Points and boxes, in typographic points, with y growing downwards."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from math import dist, sqrt
from typing import NamedTuple

Point = tuple[float, float]

_MIN_SHELF_WIDTH = 900


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @staticmethod
    def around(points: Collection[Point]) -> Box:
        xs, ys = zip(*points, strict=True) if points else ((0,), (0,))
        left, top = min(xs), min(ys)
        return Box(left, top, max(xs) - left, max(ys) - top)

    @property
    def corners(self) -> tuple[Point, Point]:
        """Top left and bottom right."""
        return (self.x, self.y), (self.x + self.width, self.y + self.height)

    @property
    def centre(self) -> Point:
        return self.x + self.width / 2, self.y + self.height / 2

    def moved(self, by: Point) -> Box:
        return Box(self.x + by[0], self.y + by[1], self.width, self.height)

    def grown(self, by: float) -> Box:
        return Box(self.x - by, self.y - by, self.width + 2 * by, self.height + 2 * by)

    def holds(self, point: Point) -> bool:
        return 0 <= point[0] - self.x <= self.width and 0 <= point[1] - self.y <= self.height

    def overlaps(self, other: Box) -> bool:
        return (
            -other.height <= other.y - self.y <= self.height
            and -other.width <= other.x - self.x <= self.width
        )


def bounds(boxes: Iterable[Box]) -> Box:
    return Box.around([corner for box in boxes for corner in box.corners])


def along(curve: Sequence[Point], spacing: float) -> Iterator[Point]:
    """Yields points of a curve of cubic Béziers from its start, about `spacing` apart."""
    for first in range(0, len(curve) - 3, 3):
        a, b, c, d = curve[first : first + 4]
        steps = max(4, int(dist(a, d) / spacing))
        for step in range(1, steps + 1):
            t = step / steps
            s = 1 - t
            wa, wb, wc, wd = s * s * s, 3 * s * s * t, 3 * s * t * t, t * t * t
            yield (
                wa * a[0] + wb * b[0] + wc * c[0] + wd * d[0],
                wa * a[1] + wb * b[1] + wc * c[1] + wd * d[1],
            )


def moved(points: list[Point], by: Point) -> list[Point]:
    return [(x + by[0], y + by[1]) for x, y in points]


def shelve(boxes: Sequence[Box], gap: float) -> list[Point]:
    """How far to move each box, so that all stand in reading order in a rough square at (0, 0)."""
    area = sum((box.width + gap) * (box.height + gap) for box in boxes)
    width = max(_MIN_SHELF_WIDTH, 1.2 * sqrt(area), *(box.width for box in boxes))
    moves = []
    x = y = bottom = 0.0
    for box in boxes:
        if x + box.width > width:
            x, y = 0, bottom + gap
        moves.append((x - box.x, y - box.y))
        x, bottom = x + box.width + gap, max(bottom, y + box.height)
    return moves
