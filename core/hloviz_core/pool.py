"""Does a numbered list of tasks in several processes, and gives the results in any order asked.

Neighbouring tasks share most of their input, so each process takes a run of them. One that has
finished takes the later half of the longest run that is left.
"""

import atexit
import os
import sys
from bisect import bisect_left
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from threading import Lock, Thread
from typing import Any, Generic, Self, TypeVar

from hloviz_core.child import ChildEndedError, ChildProcess
from hloviz_core.collector import collect_rarely, reuse_freed_memory
from hloviz_core.errors import HloError
from hloviz_core.processes import signal_of
from hloviz_core.progress import Progress

T = TypeVar("T")

_PROGRESS_SECONDS = 0.05
_NICENESS = 5  # so that the explorer's screen does not wait for a core
_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Worker:
    """Keeps one object between tasks, in a process that starts with the first call.

    Without `child`, it keeps the object in this process.
    """

    def __init__(self, child: ChildProcess | None) -> None:
        self._child = child
        self._kept: list[Any] = []

    def keep(self, make: Callable[..., object], *arguments: object) -> None:
        """Replaces the object with what `make` returns."""
        if self._child:
            self._in_child(self._child, _keep, make, *arguments)
        else:
            self._kept[:] = [make(*arguments)]

    def call(self, method: Callable[..., T], *arguments: object) -> T:
        """Calls a method of the object."""
        if self._child is None:
            return method(self._kept[0], *arguments)
        result: T = self._in_child(self._child, _call, method, *arguments)
        return result

    @staticmethod
    def _in_child(child: ChildProcess, function: Callable[..., T], *arguments: object) -> T:
        try:
            return child.call(function, *arguments)
        except ChildEndedError as error:
            name, words = signal_of(error.status), error.output.strip().rpartition("\n")[2]
            how = f"was ended by {name}" if name else f"ended with status {error.status}"
            raise HloError(
                f"one of hloviz's worker processes {how}{f' ({words})' if words else ''}. If "
                "memory is short, use fewer with --jobs. With --jobs 1 there is none"
            ) from None


class Pool(Generic[T]):
    """Runs tasks ahead of the one who asks for their results, until its `with` block ends.

    `tasks` is called once for each worker, and gives the function that does a task by its number.
    That runs in a thread of this process, and should leave the work to the worker. With one job
    there is neither a thread nor a process, and each task runs when it is asked for.
    """

    def __init__(
        self, tasks: Callable[[Worker], Callable[[int], T]], weights: Sequence[int], jobs: int
    ) -> None:
        self._tasks = tasks
        self._before = [0, *accumulate(weights)]  # the weight of all tasks before each
        self._results = {number: Future[T]() for number in range(len(weights))}
        self._lock, self._is_closed = Lock(), False
        count = min(jobs, len(weights)) if jobs > 1 else 0
        self._runs = [range(0 if each else len(weights)) for each in range(count)]
        self._threads = [Thread(target=self._work, args=(n,), daemon=True) for n in range(count)]
        self._here = None if count else tasks(Worker(None))

    def __enter__(self) -> Self:
        reuse_freed_memory()  # for the files that pass through
        atexit.register(self._close)  # for a generator that is never run to its end
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def result(self, number: int, progress: Progress) -> T:
        """Waits for a task, and returns or raises as it did. Each can be asked for once."""
        if self._here:
            return self._here(number)
        future = self._results[number]
        while not wait([future], _PROGRESS_SECONDS).done:
            progress("")
        return self._results.pop(number).result()

    def _close(self) -> None:
        atexit.unregister(self._close)
        self._is_closed = True
        for thread in self._threads:
            with suppress(RuntimeError):  # the collector may close it from one of its own threads
                thread.join()

    def _stop_if_closed(self, activity: str = "") -> None:
        if self._is_closed:
            raise CancelledError

    def _work(self, own: int) -> None:
        environment = dict.fromkeys(_THREAD_COUNTS, "1")  # the cores are shared out already
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        with ChildProcess(environment, self._stop_if_closed) as child:
            try:
                task = self._tasks(Worker(child))
                while not self._is_closed and (number := self._take(own)) is not None:
                    self._results[number].set_result(task(number))
            except BaseException as error:
                self._fail(error)

    def _fail(self, error: BaseException) -> None:
        """Stops all work. Each task that is not done raises the error."""
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                for future in self._results.copy().values():
                    with suppress(Exception):  # it is done
                        future.set_exception(error)

    def _take(self, own: int) -> int | None:
        runs, before = self._runs, self._before
        with self._lock:
            if not runs[own]:
                longest = max(runs, key=lambda run: before[run.stop] - before[run.start])
                if not longest:
                    return None
                half = (before[longest.start] + before[longest.stop]) / 2
                middle = bisect_left(before, half, longest.start, longest.stop - 1)
                runs[runs.index(longest)] = range(longest.start, middle)
                runs[own] = range(middle, longest.stop)
            number, runs[own] = runs[own].start, runs[own][1:]
            return number


def free_cores() -> int:
    """The cores that this process may use, less those that others keep busy, but at least two."""
    present = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else present
    with suppress(OSError, ValueError):  # Linux, in a container with a share of the processor
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        allowed = min(allowed, -(-quota // period))
    busy = 0
    with suppress(OSError):  # Linux, which counts this process among those that run
        busy = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1
    return min(allowed, max(present - busy, 2))


def free_memory() -> int:
    """The bytes that more processes could take. It is boundless where the system does not say."""
    free = sys.maxsize
    with suppress(OSError, ValueError, IndexError):
        free = int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) << 10
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free


_kept: list[object] = []  # in a worker's process


def _keep(make: Callable[..., object], *arguments: object) -> None:
    if not _kept:
        collect_rarely()
        reuse_freed_memory()
        if hasattr(os, "nice"):
            os.nice(_NICENESS)
    _kept.clear()
    _kept.append(make(*arguments))


def _call(method: Callable[..., T], *arguments: object) -> T:
    return method(_kept[0], *arguments)
