"""The explorer in a real terminal of 120×40: its first screen, its memory, and its slowest key."""

import asyncio
import fcntl
import gc
import os
import pty
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

from harness import HLOVIZ, SCRATCH, Row, model, process, transformer_dump

KEY_LIMIT = 0.1

_EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self): yield Static("q quit")
Empty().run()
"""
_JAXLIB = "import sys; from jaxlib import _hlo; _hlo.hlo_module_from_text(open(sys.argv[1]).read())"

# Every kind of work, from the moment the first screen is up, while steps are made and checked.
_KEYS = """
j j pagedown end home / d o t enter ] ] [ u escape r f + + O U escape w escape B escape y
L j j enter j L escape b escape ? escape n n n p d i j j i d v v N N a N P a G G
F d o t enter escape e E escape ctrl+p escape T T z z c escape g 4 0 0 enter n p W escape
> / c o p y enter B escape <
"""


def rows() -> Iterator[Row]:
    mixtral = model("mixtral")
    commands = [sys.executable, "-c", _EMPTY_APP], [*HLOVIZ, mixtral], [*HLOVIZ, transformer_dump()]
    turns = [list(map(_first_screen, commands)) for _ in range(7)]
    empty, ours, on_dump = map(median, zip(*turns, strict=True))
    yield Row("Explorer's first screen on Mixtral", ours, "an empty Textual app", empty, target=3)
    yield Row("The same on the transformer's dump", on_dump, "an empty Textual app", empty)

    peer = "a process that parsed it with jaxlib"
    theirs = process([sys.executable, "-c", _JAXLIB, mixtral]).peak_megabytes
    opened, surveyed = _measured("memory", mixtral)
    yield Row("Peak memory with Mixtral open", opened, peer, theirs, "MB", target=1.5)
    work = "The same once every step is made and checked"
    yield Row(work, surveyed, peer, theirs, "MB", target=1.5)

    for name, path in (("Mixtral", mixtral), ("the transformer's dump", transformer_dump())):
        (stall,) = _measured("keys", path)
        work = f"Longest that the screen is blocked, over {len(_KEYS.split())} keys, on {name}"
        yield Row(work, stall, "the limit", KEY_LIMIT, target=1)


@contextmanager
def _in_terminal(command: Sequence[str | Path]) -> Iterator[int]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "120", "LINES": "40"}
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    child = subprocess.Popen(command, cwd=SCRATCH, env=environment, **streams)
    os.close(theirs)
    try:
        yield ours
    finally:
        child.kill()
        child.wait()
        os.close(ours)


def _first_screen(command: Sequence[str | Path]) -> float:
    start, shown = time.perf_counter(), b""
    with _in_terminal(command) as terminal:
        while b" quit" not in shown:
            shown += os.read(terminal, 1 << 16)
        return time.perf_counter() - start


def _measured(what: str, path: Path) -> list[float]:
    """Runs this file in a terminal of its own."""
    result = SCRATCH / f"explorer-{what}-{path.name}.txt"
    command = [sys.executable, __file__, what, path, result]
    with _in_terminal(command) as terminal, suppress(OSError):
        while os.read(terminal, 1 << 16):
            pass
    return [float(word) for word in result.read_text().split()]


async def _memory(app) -> list[float]:
    def peak() -> float:
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    opened = peak()
    await asyncio.sleep(1)
    while not app.workbench.desk.session.survey.is_done:
        await asyncio.sleep(0.5)
    return [opened, peak()]


async def _keys(app) -> list[float]:
    """The longest that the event loop, which paints and takes keys, fails to come round."""
    from textual.events import Key
    from textual.keys import _character_to_key

    longest, desk = 0.0, app.workbench.desk
    for key in _KEYS.split():
        app.post_message(Key(_character_to_key(key), key) if len(key) == 1 else Key(key, None))
        pressed = last = time.perf_counter()
        while last < pressed + 0.4 or (desk.activity and key != "c"):
            await asyncio.sleep(0.002)
            now = time.perf_counter()
            longest, last = max(longest, now - last), now
    if desk.session.errors:
        raise RuntimeError(desk.session.errors)
    return [longest]


def _measure(what: str, path: str, result: str) -> None:
    from hloviz.cli.explore import subject_of
    from hloviz.cli.inputs import Input
    from hloviz.tui.app import Explorer, responsive
    from hloviz_core.collector import collector_paused

    async def drive(pilot) -> None:
        await pilot.pause(0)
        figures = await {"memory": _memory, "keys": _keys}[what](pilot.app)
        Path(result).write_text(" ".join(map(str, figures)))
        pilot.app.exit()

    with collector_paused():  # as the command does
        subject = subject_of(Input(path, quiet=True))
        gc.freeze()
    with responsive():
        Explorer(subject).run(auto_pilot=drive)


if __name__ == "__main__":
    _measure(*sys.argv[1:])
