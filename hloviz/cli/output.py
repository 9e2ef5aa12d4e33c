"""Results go to standard output; progress and warnings go to standard error."""

import json
import math
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from hloviz.api.targets.target import Input
from hloviz.cli.streams import exact
from hloviz_core.files import write_whole
from hloviz_core.ir import Module

if TYPE_CHECKING:
    from hloviz.api.result import Result

T = TypeVar("T")

FINDING = 1
UNCHECKED = 3

PRINTS_JSON = ContextVar("PRINTS_JSON", default=False)
"""Then a log gets no progress, since a script may read both streams as one."""


def note(message: str) -> None:
    print(message, file=sys.stderr)


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        note(f"warning: {message}")


def print_json(value: object) -> None:
    print(json.dumps(value))


def input_of(path: str, module: str | None, **common: Any) -> Input:
    """What a command's path and common options stand for. Its warnings are printed at once."""
    return Input(path, module, **common, on_warnings=warn)


def ask(question: Callable[..., T], *arguments: object, **options: object) -> T:
    """Calls a function of the API, and shows its progress meanwhile."""
    with ProgressLine() as line:
        return question(*arguments, **options, progress=line.update)


def exit_status(counts: Mapping[Any, int], strict: bool) -> int:
    """The exit status for so many verdicts of each status."""
    if counts.get("differs") or counts.get("failed") or (strict and counts.get("inexact")):
        return FINDING
    return UNCHECKED if counts.get("unchecked") else 0


def show(result: "Result", as_json: bool, notes: Iterable[str] = ()) -> None:
    """Prints an answer of the API, with its warnings and notes on standard error."""
    warn(result.warnings)
    print(json.dumps(result.to_json()) if as_json else result)
    for each in notes:
        note(each)


def write_module(module: Module, output: Path | None) -> None:
    """Writes a module as text, or as the name asks: `.pb` for a proto, `.gz` to compress."""
    if output is None or str(output) == "-":
        (sys.stdout if sys.stdout.isatty() else exact(sys.stdout)).write(str(module))
        return
    from hloviz_core.read.saving import content_for

    write_whole(output, content_for(module, output.name))


class ProgressLine:
    """One line that rewrites itself on a terminal, and a line now and then in a log.

    Its `update` is the `progress` argument of long work.
    """

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._interval = 0.1 if self._on_terminal else math.inf if PRINTS_JSON.get() else 5.0
        self._due = time.monotonic() + self._interval
        self._showing = False
        self._message = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def update(self, message: str) -> None:
        self._message = message = message or self._message
        if time.monotonic() < self._due or not message:
            return
        self._due = time.monotonic() + self._interval
        if self._on_terminal:
            _clear_line()
            print(message[:78], end="", file=sys.stderr, flush=True)
            self._showing = True
        else:
            note(message)

    def clear(self) -> None:
        """Erases the line, so that a result can be printed."""
        if self._showing:
            _clear_line()
            self._showing = False


def _clear_line() -> None:
    print("\r\x1b[K", end="", file=exact(sys.stderr), flush=True)
