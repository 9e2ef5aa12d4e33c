"""The files that XLA dumps: snapshots, pipelines, flags and reports."""

from hloviz_core.dump.catalogue import DumpedModule
from hloviz_core.dump.dump import Dump
from hloviz_core.dump.storage import is_dump

__all__ = ["Dump", "DumpedModule", "is_dump"]
