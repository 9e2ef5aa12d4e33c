"""Keeps the latest result of each kind of work."""

from collections.abc import Callable
from typing import TypeVar, cast

from hloviz_core.progress import Progress

T = TypeVar("T")


class LatestCache:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._latest: dict[str, tuple[object, object]] = {}

    def get(self, kind: str, key: object, make: Callable[[], T]) -> T:
        if kind not in self._latest or self._latest[kind][0] != key:
            self._progress("")
            self._latest[kind] = key, make()
        return cast(T, self._latest[kind][1])
