"""Where an instruction came from, where it went, and what a line of Python led to."""

from hloviz_core.history.lineage.answers import Blame, Event, Lineage, Offspring

__all__ = ["Blame", "Event", "Lineage", "Offspring"]
