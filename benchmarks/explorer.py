"""The explorer in a real terminal of 120×40: its first screen, its memory, and its slowest key.

`python benchmarks/explorer.py DUMP` gives only the rows on a large dump, for any dump.
"""

import asyncio
import fcntl
import os
import pty
import random
import resource
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from math import inf
from pathlib import Path
from statistics import median

from harness import (
    HLOVIZ,
    JAXLIB_PARSING,
    SCRATCH,
    UNROLLED,
    Row,
    model,
    process,
    shared_dump,
    transformer_dump,
)

KEY_LIMIT = 0.1
_RANDOM_KEYS = 300
_COMMON_KEYS = "j j pagedown home end N N a tab enter enter escape escape escape"
_LISTS_OF_ACTIONS = ("Actions", "Keys")

_EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self): yield Static("q quit")
Empty().run()
"""

# Every kind of work, from the moment the first screen is up, while steps are made and checked.
_TOUR = """
j j pagedown end home / d o t enter ] ] [ u escape r f + + O U escape w escape B escape y
L j j enter j L escape b escape ? escape n n n p d i j j i d v v N N a N P a G G
F d o t enter escape e E escape ctrl+p escape T T z z c escape g 4 0 0 enter n p W escape
> / c o p y enter B escape s s 2 j j enter 3 1 j j escape < J J K
"""

# Keys that need no step, which are pressed over and over while the steps are made.
_WHILE_WAITING = """
2 j j pagedown enter j j pageup / c o p y enter ] ] o escape u escape f + escape escape r
3 j j 5 5 4 j pagedown 1 tab j tab tab tab > home end L j L ? escape E escape <
"""


def rows() -> Iterator[Row]:
    mixtral = model("mixtral")
    commands = [sys.executable, "-c", _EMPTY_APP], [*HLOVIZ, mixtral], [*HLOVIZ, transformer_dump()]
    turns = [list(map(_first_screen, commands)) for _ in range(7)]
    empty, ours, on_dump = map(median, zip(*turns, strict=True))
    yield Row("Explorer's first screen on Mixtral", ours, "an empty Textual app", empty, target=3)
    yield Row("The same on the transformer's dump", on_dump, "an empty Textual app", empty)

    peer = "a process that parsed it with jaxlib"
    theirs = process([*JAXLIB_PARSING, mixtral]).peak_megabytes
    opened, surveyed = _measured("memory", mixtral)
    yield Row("Peak memory with Mixtral open", opened, peer, theirs, "MB", target=1.5)
    work = "The same once every step is made and checked"
    yield Row(work, surveyed, peer, theirs, "MB", target=1.5)

    for name, path in (("Mixtral", mixtral), ("the transformer's dump", transformer_dump())):
        (on_tour,), (at_random, escape) = _measured("tour", path), _measured("random", path)
        count = len(_TOUR.split()) + _RANDOM_KEYS
        work = f"Longest that the screen is blocked, over {count} keys, on {name}"
        yield Row(work, max(on_tour, at_random), "the limit", KEY_LIMIT, target=1)
        yield Row(f"Longest that Escape takes to end a wait, on {name}", escape, "a key", KEY_LIMIT)
    yield from _large_rows(shared_dump(UNROLLED))


def _large_rows(dump: Path) -> Iterator[Row]:
    """By the clock, and without the cache, so that other processes are at work on the steps."""
    turns = []
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run([*HLOVIZ, "memory", dump], check=True, capture_output=True)
        turns.append([time.perf_counter() - start, *_times_until(dump, b" quit", b"Peak memory")])
    memory, first, peak = map(median, zip(*turns, strict=True))
    yield Row("Explorer's first screen on a large dump", first, "hloviz memory", memory, target=3)
    yield Row("Until it shows the peak memory", peak, "hloviz memory", memory, target=3)
    block, count = _measured("waiting", dump)
    work = f"Longest that the screen is blocked, over {count:.0f} keys, while its steps are made"
    yield Row(work, block, "the limit", KEY_LIMIT, target=1)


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
    """The CPU time of a command that is killed as soon as it shows its footer."""
    before, shown = resource.getrusage(resource.RUSAGE_CHILDREN), b""
    with _in_terminal(command) as terminal:
        while b" quit" not in shown:
            shown += os.read(terminal, 1 << 16)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _times_until(dump: Path, *texts: bytes) -> Iterator[float]:
    """The time by the clock at which the explorer shows each text."""
    start, shown = time.perf_counter(), b""
    with _in_terminal([*HLOVIZ, dump]) as terminal:
        for text in texts:
            while text not in shown:
                shown += os.read(terminal, 1 << 16)
            yield time.perf_counter() - start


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
    while app.main_screen.commands.session.workers.running:
        await asyncio.sleep(0.5)
    return [opened, peak()]


class _Keyboard:
    """Presses keys, and notes the longest that the event loop fails to come round.

    Time in which the machine ran other processes is left out.
    """

    def __init__(self, app) -> None:
        self.app, self.commands = app, app.main_screen.commands
        self.longest_block = 0.0

    async def press(self, key: str, at_least: float, at_most: float) -> float:
        """Waits for the key's work to end, within these bounds, and says how long that was."""
        from textual.events import Key
        from textual.keys import _character_to_key

        event = Key(_character_to_key(key), key) if len(key) == 1 else Key(key, None)
        self.app.post_message(event)
        pressed = last = time.perf_counter()
        pressed_cpu = last_cpu = time.process_time()
        while last - pressed < (at_most if self.commands.activity else at_least):
            await asyncio.sleep(0.002)
            now, cpu = time.perf_counter(), time.process_time()
            self.longest_block = max(self.longest_block, min(now - last, cpu - last_cpu))
            last, last_cpu = now, cpu
        if faults := [each for each in self.commands.session.errors if "A fault in" in each.text]:
            raise RuntimeError(faults)
        return min(last - pressed, last_cpu - pressed_cpu)


async def _tour(app) -> list[float]:
    keyboard = _Keyboard(app)
    for key in _TOUR.split():
        await keyboard.press(key, 0.4, 0.4 if key == "c" else inf)
    return [keyboard.longest_block]


async def _keys_while_waiting(app) -> list[float]:
    keyboard, count = _Keyboard(app), 0
    background = keyboard.commands.session.background
    for key in cycle(_WHILE_WAITING.split()):
        if background.has_all_steps:
            break
        await keyboard.press(key, 0.3, inf)
        count += 1
    return [keyboard.longest_block, count]


async def _random_keys(app) -> list[float]:
    """Escape follows whatever is still at work after a moment, or after a second."""
    from hloviz.tui.actions import ACTIONS

    keys = [action.keys.split()[0] for action in ACTIONS if action.key != "q"]
    keys += _COMMON_KEYS.split()
    keyboard, chance, longest_escape = _Keyboard(app), random.Random(0), 0.0
    for key in chance.choices(keys, k=_RANDOM_KEYS):
        dialog = app.main_screen.dialog
        could_quit = key == "enter" and dialog.is_open and dialog.border_title in _LISTS_OF_ACTIONS
        await keyboard.press("escape" if could_quit else key, 0.15, chance.choice([0.15, 1]))
        if keyboard.commands.activity and not dialog.is_open:
            await asyncio.sleep(KEY_LIMIT)  # a sooner Escape is taken as the next key
            longest_escape = max(longest_escape, await keyboard.press("escape", 0, inf))
    return [keyboard.longest_block, longest_escape]


_MEASURES = {
    "memory": _memory,
    "tour": _tour,
    "random": _random_keys,
    "waiting": _keys_while_waiting,
}


def _measure(what: str, path: str, result: str) -> None:
    from hloviz.api.stepping.opened import open_input
    from hloviz.api.targets.target import Input
    from hloviz.tui.explore import run_explorer
    from hloviz_core.collector import collect_rarely

    async def drive(pilot) -> None:
        await pilot.pause(0)
        figures = await _MEASURES[what](pilot.app)
        Path(result).write_text(" ".join(map(str, figures)))
        pilot.app.exit()

    collect_rarely()  # as the command does
    run_explorer(open_input(Input(path)), auto_pilot=drive)
    os._exit(0)


if __name__ == "__main__":
    if sys.argv[2:]:
        _measure(*sys.argv[1:])
    else:
        from run import format_row

        for each in _large_rows(Path(sys.argv[1]).absolute()):
            print(format_row(each), flush=True)
