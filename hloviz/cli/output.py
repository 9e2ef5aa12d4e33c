"""Results go to standard output; progress and warnings go to standard error."""

import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from hloviz.api.result import Result
from hloviz_core.errors import HloError
from hloviz_core.files import write_whole
from hloviz_core.ir import Module

FINDING = 1
UNCHECKED = 3


def note(message: str) -> None:
    print(message, file=sys.stderr)


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        note(f"warning: {message}")


def print_json(value: object) -> None:
    print(json.dumps(value))


def show(result: Result, as_json: bool) -> None:
    """Prints an answer of the API, with its warnings on standard error."""
    warn(result.warnings)
    print(json.dumps(result.to_json()) if as_json else result)


def refuse_overwriting(output: Path | None, *inputs: str | Path | None) -> None:
    """Call it before the work, so that a slip of the hand costs neither time nor the input."""
    if output is not None and output.is_file():
        for path in inputs:
            if path is not None and Path(path).is_file() and output.samefile(path):
                raise HloError(f"{output} is also the input. Choose another file to write")


def write_module(module: Module, output: Path | None) -> None:
    """As text, or as the output's name asks: `.pb` for an HloModuleProto, `.gz` to compress."""
    if output is None or str(output) == "-":
        sys.stdout.write(str(module))
        return
    from hloviz_core.read.saving import content_for

    write_whole(output, content_for(module, output.name))


class Progress:
    """One line that rewrites itself on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._interval = 0.1 if self._on_terminal else 5.0
        self._due = time.monotonic() + self._interval
        self._showing = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def update(self, message: str) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + self._interval
        if self._on_terminal:
            print(f"\r{message[:78]}\x1b[K", end="", file=sys.stderr, flush=True)
            self._showing = True
        else:
            note(message)

    def clear(self) -> None:
        """Call it before printing a result."""
        if self._showing:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._showing = False
