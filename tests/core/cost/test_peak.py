import pytest

from hloviz_core.cost.liveness import estimate_memory, estimate_peak
from hloviz_core.dump import Dump
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.timeline import History, HistoryCursor
from support.examples import GPU_DUMP, TPU_DUMP


@pytest.mark.parametrize("dump", [GPU_DUMP, TPU_DUMP])
def test_the_peak_alone_is_that_of_the_whole_curve(dump):
    cursor, peaks = HistoryCursor(History(DumpSource(Dump(dump)))), set()
    for _ in cursor:
        peaks.add(peak := estimate_peak(cursor.module))
        assert peak == estimate_memory(cursor.module).peak_bytes
    assert len(peaks) > 5
