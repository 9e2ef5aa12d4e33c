"""What the explorer is given to open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hloviz_core.history.timeline import History


class OfferedModule(NamedTuple):
    name: str
    size: str
    open: Callable[[], History]


@dataclass(frozen=True)
class Subject:
    history: History
    modules: Sequence[OfferedModule] = ()  # where the input holds several
    opened: int = 0  # which of them `history` is of
    rule_files: Sequence[Path] = ()
