"""Standard output and error: all of the text is written, and none of it controls the terminal."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

BAD_INPUT = 2

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class _CleanStream:
    """Shows control characters as octal escapes, as HLO writes them in its strings."""

    def __init__(self, stream: TextIO) -> None:
        self.exact = stream

    def write(self, text: str) -> int:
        self.exact.write(_CONTROL.sub(_escaped, text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.exact, name)


def _escaped(control: re.Match[str]) -> str:
    return "".join(f"\\{byte:03o}" for byte in control[0].encode())


@contextmanager
def clean_streams() -> Iterator[None]:
    """Cleans whatever is printed, since names and messages may come from the user's files."""
    out, error = (cast(TextIO, _CleanStream(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(error if sys.stderr else io.StringIO()):
        yield


def exact(stream: TextIO) -> TextIO:
    """The stream without the cleaning, for hloviz's own escapes and for HLO that goes to a file."""
    return getattr(stream, "exact", stream)


def set_up_streams() -> None:
    """Makes standard output UTF-8, as HLO is read, and buffered.

    Without a buffer, as under PYTHONUNBUFFERED, Python drops the rest of a short write silently.
    """
    if sys.stdout is None:
        print("error: standard output is closed", file=sys.stderr)
        sys.exit(BAD_INPUT)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout = io.TextIOWrapper(
            open(sys.stdout.fileno(), "wb", closefd=False),  # noqa: SIM115
            encoding="utf-8",
            errors="backslashreplace",
            line_buffering=sys.stdout.line_buffering or sys.stdout.write_through,
        )
