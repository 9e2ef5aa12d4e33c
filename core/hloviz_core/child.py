"""Calls functions in a child process, for work that may abort or never end."""

import math
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib import import_module
from queue import Empty, SimpleQueue
from tempfile import TemporaryFile
from threading import Thread
from typing import IO, Any, Self, TypeVar

from hloviz_core.errors import HloError
from hloviz_core.progress import Progress, no_progress
from hloviz_core.temporary import writing_temporary_files

T = TypeVar("T")

_KEPT_OUTPUT_BYTES = 1 << 16
_PIPE_BYTES = 1 << 20
_PROGRESS_SECONDS = 0.2


class ChildEndedError(HloError):
    """The child died or ran out of time. `output` is the end of what the call printed."""

    def __init__(self, cause: str, output: str, timed_out: bool, status: int = 0) -> None:
        super().__init__(cause)
        self.output = output
        self.timed_out = timed_out
        self.status = status  # as `subprocess` gives it


class ChildProcess:
    """One Python process that is kept between calls, and started again after it has died.

    It exits when its standard input closes, so it ends with its parent, however that ends.
    """

    def __init__(
        self, environment: Mapping[str, str] | None = None, progress: Progress = no_progress
    ) -> None:
        """`progress` is called while a call waits, so that it can cancel that."""
        self._progress = progress
        self._environment = os.environ | dict(environment or {})
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def call(self, function: Callable[..., T], *arguments: Any, seconds: float | None = None) -> T:
        """Returns what a module-level function returns, or raises what it raises."""
        process = self._process or self.start()
        assert process.stdin is not None
        self._log.seek(0)
        self._log.truncate()
        with suppress(OSError):  # the child has died, which the missing answer tells
            pickle.dump((function, arguments), process.stdin)
            process.stdin.flush()
        try:
            answer = self._await_answer(seconds)
        except Empty:
            self.stop()
            raise ChildEndedError(f"it did not end within {seconds:g} s", "", True) from None
        if answer is None:
            status = process.wait()
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - _KEPT_OUTPUT_BYTES, 0))
            output = self._log.read().decode(errors="replace")
            self.stop()
            raise ChildEndedError(f"it ended with status {status}", output, False, status)
        result: T
        error, result = answer
        if error is not None:
            raise error
        return result

    def _await_answer(self, seconds: float | None) -> Any:
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        while (left := deadline - time.monotonic()) > _PROGRESS_SECONDS:
            with suppress(Empty):
                return self._answers.get(timeout=_PROGRESS_SECONDS)
            self._progress("")
        return self._answers.get(timeout=max(left, 0))

    def stop(self) -> None:
        self._process = None
        with suppress(OSError):  # closing flushes a request that nobody reads any more
            self._resources.close()

    def start(self, preload: Sequence[str] = ()) -> subprocess.Popen[bytes]:
        """Starts it ahead of the first call, and lets it import these modules meanwhile."""
        with writing_temporary_files():
            self._log = self._resources.enter_context(TemporaryFile(buffering=0))  # noqa: SIM115
        self._process = process = subprocess.Popen(
            # -P: a file in the working directory must not stand in for a library.
            [sys.executable, "-P", "-m", __name__, *preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=self._environment,
        )
        _widen(process.stdin)
        self._answers: SimpleQueue[Any] = SimpleQueue()
        reader = Thread(target=_receive, args=(process.stdout, self._answers), daemon=True)
        reader.start()
        self._resources.enter_context(process)
        self._resources.callback(reader.join)
        self._resources.callback(process.kill)
        return process


def _widen(pipe: IO[bytes] | None) -> None:
    """Lets a snapshot pass in fewer pieces. Popen's `pipesize` would fail where this is denied."""
    if sys.platform == "linux" and pipe:
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _receive(stream: IO[bytes], messages: "SimpleQueue[Any]") -> None:
    """Queues each pickled message, and None when the stream ends."""
    try:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                messages.put(pickle.load(stream))
    finally:
        messages.put(None)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers an interrupt
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a function prints must stay out of the answers
    requests: SimpleQueue[Any] = SimpleQueue()
    for name in sys.argv[1:]:
        with suppress(ImportError, OSError):  # the call that needs it will tell
            import_module(name)

    def listen() -> None:
        try:
            _receive(sys.stdin.buffer, requests)
        finally:
            os._exit(0)  # also in the middle of a call

    Thread(target=listen, daemon=True).start()
    for function, arguments in iter(requests.get, None):
        try:
            answer: tuple[Exception | None, object] = None, function(*arguments)
        except Exception as error:
            answer = error, None
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
