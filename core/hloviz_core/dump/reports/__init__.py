"""Reads the files that XLA writes beside its snapshots: flags, memory and fusion decisions.

Each reader gives None where the dump has no such file, and raises `HloError` for a damaged one.
"""

from hloviz_core.dump.reports.flags import compile_flags
from hloviz_core.dump.reports.fusion import FusionRecord, fusion_record
from hloviz_core.dump.reports.memory import MemoryReport, memory_report

__all__ = ["FusionRecord", "MemoryReport", "compile_flags", "fusion_record", "memory_report"]
