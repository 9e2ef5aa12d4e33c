"""Back and forward through where the user has been, as in a browser."""

from typing import Generic, TypeVar

Stop = TypeVar("Stop")


class Trail(Generic[Stop]):
    def __init__(self) -> None:
        self._behind: list[Stop] = []
        self._ahead: list[Stop] = []

    def leave(self, here: Stop) -> None:
        """Call it before each jump."""
        if self._behind[-1:] != [here]:
            self._behind.append(here)
        self._ahead.clear()

    def back(self, here: Stop) -> Stop | None:
        return _move(self._behind, self._ahead, here)

    def forward(self, here: Stop) -> Stop | None:
        return _move(self._ahead, self._behind, here)


def _move(source: list[Stop], other: list[Stop], here: Stop) -> Stop | None:
    while source:
        if (stop := source.pop()) != here:
            other.append(here)
            return stop
    return None
