"""Finds the global shapes and shardings of a dump's arguments and result."""

from bisect import bisect_left
from weakref import WeakKeyDictionary

from hloviz_core.dump.runs import Snapshot
from hloviz_core.dump.snapshots import read_snapshot
from hloviz_core.errors import unless_damaged
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.timeline import History
from hloviz_core.interpret.signature import GlobalSignature
from hloviz_core.read.parser import Memo

_FOUND: WeakKeyDictionary[History, GlobalSignature] = WeakKeyDictionary()


def global_signature(history: History) -> GlobalSignature:
    """The signature of the last snapshot before partitioning, or else of the first module."""
    if history not in _FOUND:
        source = history.source
        first = GlobalSignature.of(source.initial)
        if isinstance(source, DumpSource) and source.initial.num_partitions > 1:
            first = _last_global(first, source.snapshots)
        _FOUND[history] = first
    return _FOUND[history]


def _last_global(first: GlobalSignature, snapshots: list[Snapshot]) -> GlobalSignature:
    last, known, memo = first, 0, Memo()

    def is_partitioned(position: int) -> bool:
        nonlocal last, known
        for later in range(position, len(snapshots)):  # past any that cannot be read
            module = None
            with unless_damaged():
                module = read_snapshot(snapshots[later], memo)
            if module is None:
                continue
            if first.is_partitioned(module):
                return True
            if later > known:
                last, known = GlobalSignature.of(module), later
            return False
        return True

    bisect_left(range(len(snapshots)), True, key=is_partitioned)
    return last
