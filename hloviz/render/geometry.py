"""Points and boxes, in typographic points, with y growing downwards."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import sqrt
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
        return Box(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))

    @property
    def corners(self) -> tuple[Point, Point]:
        """Top left and bottom right."""
        return (self.x, self.y), (self.x + self.width, self.y + self.height)

    def moved(self, by: Point) -> Box:
        return Box(self.x + by[0], self.y + by[1], self.width, self.height)

    def grown(self, by: float) -> Box:
        return Box(self.x - by, self.y - by, self.width + 2 * by, self.height + 2 * by)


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
