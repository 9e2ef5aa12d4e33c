"""The test that a shell command exits 0 on a module's file."""

import os
import subprocess
from pathlib import Path

from hloviz_core.errors import HloError
from hloviz_core.files import write_whole
from hloviz_core.ir import Module

_SHOWN_OUTPUT_BYTES = 1000
_ON_WINDOWS = os.name == "nt"

# Runs the command in $0 on the file in $1. A background shell waits for standard input to close
# and then kills the process group, so all that a try starts ends with it, and with hloviz.
_SUPERVISOR = """
exec 3<&0 </dev/null
(trap '' HUP INT TERM; read -r line <&3; kill -s KILL 0) &
sh -c "$0" sh "$1" 3<&-
"""


class CommandTest:
    """Passes a module if the command exits 0 in time when given its file."""

    def __init__(self, command: str, seconds: float, scratch: Path) -> None:
        self.timeouts = 0
        self._command = command.strip()
        self._seconds = seconds
        self._file = scratch / "candidate.hlo"
        self._log = scratch / "output"

    def __call__(self, module: Module, text: str) -> bool:
        return self._status(text) == 0

    def require_success(self, module: Module) -> None:
        """Raises `HloError`, with the end of the command's output, unless the module passes."""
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
        """The command's exit status, or None where time ran out."""
        write_whole(self._file, text)
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                f'{self._command} "{self._file}"'
                if _ON_WINDOWS
                else ["sh", "-c", _SUPERVISOR, f'{self._command} "$1"', str(self._file)],
                shell=_ON_WINDOWS,
                stdin=subprocess.DEVNULL if _ON_WINDOWS else subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # a process group of its own; Windows ignores it
            )
        with process:  # leaving closes its standard input, and waits
            try:
                return process.wait(self._seconds)
            except subprocess.TimeoutExpired:
                self.timeouts += 1
                return None
            finally:
                if _ON_WINDOWS and process.poll() is None:
                    tree = ["taskkill", "/F", "/T", "/PID", str(process.pid)]
                    subprocess.run(tree, capture_output=True, check=False)

    def _end_of_output(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - _SHOWN_OUTPUT_BYTES, 0))
            end = log.read().decode(errors="replace").strip()
        return f" It printed:\n{end}" if end else ""
