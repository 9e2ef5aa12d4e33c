"""Instructions' histories for the detail view, which must never wait for one."""

from __future__ import annotations

from concurrent.futures import Future, wait
from functools import cached_property
from typing import TYPE_CHECKING

from hloviz.tui.links import Place
from hloviz.tui.state.pace import in_background
from hloviz_core.history.timeline import History

if TYPE_CHECKING:
    from hloviz_core.history.lineage import Blame, Lineage

_PATIENCE = 0.015


class Pasts:
    def __init__(self, history: History) -> None:
        self._history = history
        self._asked: tuple[Place, int] | None = None
        self._answer: Future[Blame] | None = None

    @cached_property
    def lineage(self) -> Lineage:
        from hloviz_core.history.lineage import Lineage  # not for the first screen

        return Lineage(self._history)

    @property
    def is_tracing(self) -> bool:
        return self._answer is not None and not self._answer.done()

    def peek(self, place: Place, position: int) -> Blame | None:
        """None while it is being traced. Ask again once `is_tracing` is over."""
        if self._asked != (place, position) and not self.is_tracing:
            self._asked = place, position
            self._answer = in_background(lambda: self.lineage.blame(str(place), position))
            wait([self._answer], _PATIENCE)
        if self._answer is None or self._asked != (place, position) or self.is_tracing:
            return None
        return self._answer.result()
