"""Runs Graphviz in a child process. A layout holds the GIL and ignores signals; a child can die."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from threading import Timer
from typing import Self

from hloviz_core.errors import HloError

_WORKER = Path(__file__).with_name("engine_worker.py")


class GraphvizFailed(Exception):
    """Graphviz refused a graph, crashed on it, or ran out of time."""


class Graphviz:
    """Lays out any number of graphs in one child, for one thread at a time. Use it in a `with`.

    The child starts at once, so that it loads while the caller does other work. It ends with the
    outermost `with`, and starts again if there is more to draw.
    """

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = _start()
        self._wheel_error = ""
        self._depth = 0

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._stop()

    def render(self, source: str, format: str, seconds: float) -> bytes:
        """Lays out DOT text. Raises `GraphvizFailed`, or `HloError` if there is no Graphviz."""
        if not self._wheel_error:
            outcome, answer = self._ask_child(source, format, seconds)
            if outcome == b"done":
                return answer
            if outcome != b"unavailable":
                raise GraphvizFailed(answer.decode(errors="replace"))
            self._wheel_error = answer.decode(errors="replace")
        return self._run_dot(source, format, seconds)

    def _ask_child(self, source: str, format: str, seconds: float) -> tuple[bytes, bytes]:
        child = self._child = self._child or _start()
        assert child.stdin
        assert child.stdout
        timer = Timer(seconds, child.kill)
        timer.start()
        try:
            with suppress(OSError):  # the child may have answered and left already
                child.stdin.write(json.dumps([source, format, seconds]).encode() + b"\n")
                child.stdin.flush()
            outcome, _, size = child.stdout.readline().partition(b" ")
            answer = child.stdout.read(int(size or 0))
            if outcome and len(answer) == int(size):
                return outcome, answer
        finally:
            timer.cancel()
        self._stop()
        return b"died", f"Graphviz crashed, or took more than {seconds:g} s".encode()

    def _run_dot(self, source: str, format: str, seconds: float) -> bytes:
        if (dot := shutil.which("dot")) is None:
            raise HloError(
                f"pictures need Graphviz, but pygraphviz does not load ({self._wheel_error}) and "
                "there is no dot on PATH. Install the package graphviz (apt install graphviz, "
                "brew install graphviz), or what pygraphviz needs (apt install libx11-6 "
                "libxext6 libxrender1 libglib2.0-0 libexpat1)."
            )
        command = [dot, f"-T{format}"]
        try:
            return subprocess.run(
                command, input=source.encode(), capture_output=True, timeout=seconds, check=True
            ).stdout
        except (OSError, subprocess.SubprocessError) as error:
            raise GraphvizFailed(str(error)) from error

    def _stop(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()
            with suppress(OSError), child:  # closes the pipes, and waits
                pass


def _start() -> subprocess.Popen[bytes]:
    # -P keeps this folder's modules from hiding others of their names.
    return subprocess.Popen(
        [sys.executable, "-P", str(_WORKER)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
