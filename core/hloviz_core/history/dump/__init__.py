"""XLA's dumps, as timelines."""

from hloviz_core.history.dump.catalogue import DumpedModule
from hloviz_core.history.dump.dump import Dump
from hloviz_core.history.dump.storage import is_dump

__all__ = ["Dump", "DumpedModule", "is_dump"]
