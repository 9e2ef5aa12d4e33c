import os
from pathlib import Path

import pytest

from hloviz_core import pool
from hloviz_core.pool import Pool
from hloviz_core.progress import no_progress


@pytest.mark.parametrize("jobs", [1, 2, 5, 40])
def test_each_task_is_done_once(jobs):
    done, weights = [], [0, 9, 1, 0, 0, 50, 3, 3, 0, 1, 1, 0]

    def task(number):
        done.append(number)
        return number * number

    with Pool(lambda worker: task, weights, jobs) as running:
        results = [running.result(number, no_progress) for number in range(len(weights))]
    assert results == [number * number for number in range(len(weights))]
    assert sorted(done) == list(range(len(weights)))


def test_a_worker_keeps_its_object_in_another_process():
    def tasks(worker):
        worker.keep(list, "ab")
        worker.call(list.append, "c")
        kept = worker.call(list.copy)
        worker.keep(os.getpid)
        return lambda number: (kept, worker.call(int))

    with Pool(tasks, [1], 2) as running:
        kept, process = running.result(0, no_progress)
    assert kept == ["a", "b", "c"]
    assert process != os.getpid()


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_task_that_fails_raises_where_its_result_is_asked_for(jobs):
    with Pool(lambda worker: lambda n: 1 // n, [1] * 6, jobs) as running:  # noqa: SIM117
        with pytest.raises(ZeroDivisionError):
            running.result(0, no_progress)


@pytest.mark.parametrize(
    ("quota", "running", "free"),
    [("max 100000", 1, 32), ("max 100000", 25, 8), ("max 100000", 90, 2), ("350000 100000", 1, 4)],
)
def test_free_cores_heed_a_container_and_other_work(monkeypatch, quota, running, free):
    files = {"cpu.max": quota, "loadavg": f"0.5 0.5 0.5 {running}/900 77"}
    monkeypatch.setattr(Path, "read_text", lambda path: files[path.name])
    monkeypatch.setattr(os, "cpu_count", lambda: 32)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(32), raising=False)
    assert pool.free_cores() == free
