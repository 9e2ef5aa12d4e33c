"""Back and forward through where the user has been, as in a browser."""

from typing import Generic, TypeVar

Visit = TypeVar("Visit")


class JumpList(Generic[Visit]):
    def __init__(self) -> None:
        self._behind: list[Visit] = []
        self._ahead: list[Visit] = []

    def leave(self, here: Visit) -> None:
        """Remembers the present place, before a jump."""
        if self._behind[-1:] != [here]:
            self._behind.append(here)
        self._ahead.clear()

    def back(self, here: Visit) -> Visit | None:
        return _move(self._behind, self._ahead, here)

    def forward(self, here: Visit) -> Visit | None:
        return _move(self._ahead, self._behind, here)


def _move(source: list[Visit], other: list[Visit], here: Visit) -> Visit | None:
    while source:
        if (stop := source.pop()) != here:
            other.append(here)
            return stop
    return None
