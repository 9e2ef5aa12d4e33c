"""Replaying a dump, against jaxlib only parsing its snapshots."""

import sys
from collections.abc import Iterator
from pathlib import Path

from harness import Row, process, seconds, transformer_dump
from hloviz_core.dump import Dump
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.timeline import History, HistoryCursor

_REPLAY = """
import sys
from hloviz_core.dump import Dump
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.history.replay import DumpSource
HistoryCursor(History(DumpSource(Dump(sys.argv[1]), jobs=1))).seek(int(sys.argv[2]))
"""


def rows() -> Iterator[Row]:
    dump = transformer_dump(6)
    yield Row(
        "Replaying every step of the dump of `transformer_step.py 6`",
        seconds(lambda: _replay(dump)),
        "jaxlib only parsing its snapshots",
        seconds(lambda: _parse_with_jaxlib(dump)),
        target=2.0,
    )
    at_end, at_start = (
        process([sys.executable, "-c", _REPLAY, dump, str(position)]).peak_megabytes
        for position in (sys.maxsize, 0)
    )
    yield Row(
        "Peak memory after replaying that dump", at_end, "before its first step", at_start, "MB"
    )


def _replay(dump: Path) -> HistoryCursor:
    timeline = HistoryCursor(History(DumpSource(Dump(dump), jobs=1)))
    timeline.seek(sys.maxsize)
    return timeline


def _parse_with_jaxlib(dump: Path) -> None:
    from jaxlib import _hlo

    for snapshot in Dump(dump).find().snapshots:
        _hlo.hlo_module_from_text(snapshot.file.read().decode())
