"""The test that a shell command exits 0 on a module's file."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from hloviz_core.errors import HloError
from hloviz_core.files import write_whole
from hloviz_core.ir import Module

_SHOWN_OUTPUT_BYTES = 1000


class CommandTest:
    def __init__(self, command: str, seconds: float, scratch: Path) -> None:
        self.timeouts = 0
        self._command = command.strip()
        self._seconds = seconds
        self._file = scratch / "candidate.hlo"
        self._log = scratch / "output"

    def __call__(self, module: Module, text: str) -> bool:
        return self._status(text) == 0

    def require_success(self, module: Module) -> None:
        status = self._status(str(module))
        if status is None:
            raise HloError(
                f"the test did not end within {self._seconds:g} s on the input. Raise --timeout"
            )
        if status:
            raise HloError(
                f"the test exits {status} on the input, so there is nothing to keep. It is given "
                f"a file's path, and must exit 0 while the fault shows.{self._end_of_output()}"
            )

    def _status(self, text: str) -> int | None:
        """None where time ran out."""
        write_whole(self._file, text)
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                ["sh", "-c", f'{self._command} "$1"', "sh", self._file],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # a process group of its own, which can be ended whole
            )
        try:
            return process.wait(self._seconds)
        except subprocess.TimeoutExpired:
            self.timeouts += 1
            return None
        finally:
            with suppress(ProcessLookupError, PermissionError):  # all of it has ended
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _end_of_output(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - _SHOWN_OUTPUT_BYTES, 0))
            end = log.read().decode(errors="replace").strip()
        return f" It printed:\n{end}" if end else ""
