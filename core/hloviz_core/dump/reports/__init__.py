"""Reads the files that XLA writes beside its snapshots: flags, memory and fusion decisions.

Each reader raises `HloError` for a file that is missing or damaged.
"""

from hloviz_core.dump.reports.flags import compile_flags
from hloviz_core.dump.reports.fusion import FusionRecord, fusion_record
from hloviz_core.dump.reports.memory import MemoryReport, memory_report

__all__ = ["FusionRecord", "MemoryReport", "compile_flags", "fusion_record", "memory_report"]
