"""The child of engine.py, run as a script. It imports nothing of ours, so that it starts fast.

A request is a line of JSON. An answer is `OUTCOME SIZE` on a line, then that many bytes.
"""

import json
import math
import os
import signal
import sys
from typing import BinaryIO


def serve(answers: BinaryIO) -> None:
    def answer(outcome: str, content: bytes) -> None:
        answers.write(f"{outcome} {len(content)}\n".encode() + content)
        answers.flush()

    try:
        from pygraphviz import AGraph
    except (ImportError, OSError) as error:
        answer("unavailable", str(error).encode())
        return
    for request in sys.stdin.buffer:
        source, format, seconds = json.loads(request)
        _die_after(math.ceil(seconds) + 1)
        try:
            graph = AGraph(string=source)
            answer("done", graph.draw(format=format, prog="dot"))
            graph.close()
        except ValueError as error:
            answer("failed", str(error).encode())
        _die_after(0)


def _die_after(seconds: int) -> None:
    """Ends a layout whose parent was killed, and so can no longer kill it. 0 cancels."""
    if hasattr(signal, "alarm"):
        signal.alarm(seconds)


if __name__ == "__main__":
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not pass for an answer
    serve(pipe)
