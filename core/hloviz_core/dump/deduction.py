"""Names work that XLA does outside every pass, from what it changed in the module's text."""

import re

_MEMORY_SPACE = re.compile(r"S\(\d+\)[^{}]*\}")
_SIGNATURE = re.compile(r"^\s*ENTRY\s.*", re.MULTILINE)
_SHAPE = re.compile(r"\w+\[[\d,]*\]")


def deduce_pass(before: str, after: str, last_pipeline: str) -> str | None:
    """Names the work between two snapshots, or gives None if nothing shows what it was.

    `last_pipeline` is the one that wrote the first of them.
    """
    was_scheduled, is_scheduled = ("is_scheduled=true" in text for text in (before, after))
    if is_scheduled and not was_scheduled:
        return "scheduling"
    if "sharding=" in before and _signature(before) != _signature(after):
        return "spmd-partitioning"
    if not was_scheduled:
        return None
    if len(_MEMORY_SPACE.findall(after)) > len(_MEMORY_SPACE.findall(before)):
        return "memory-space-assignment"
    if after.count('"barrier_config"') > before.count('"barrier_config"'):
        return "barrier-assignment"
    # It is all that XLA's GPU compiler does right after that pipeline.
    if last_pipeline == "scheduled-gpu-module" or after.count(" copy(") != before.count(" copy("):
        return "post-scheduling-copy-insertion"
    return None


def _signature(text: str) -> list[str]:
    entry = _SIGNATURE.search(text)
    return _SHAPE.findall(entry[0]) if entry else []
