"""A compile of 161,125 steps, by the clock and on all free cores, against jaxlib parsing it.

It takes about a quarter of an hour, and needs Linux. Only jaxlib 0.12 reads this dump, so
PEER_PYTHON may name another Python that has it.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness import HLOVIZ, SCRATCH, UNROLLED, Row, shared_dump
from hloviz_core.dump import Dump

_PARSING = """
import sys
from jaxlib import _hlo
for path in sys.argv[1:]:
    _hlo.hlo_module_from_text(open(path).read())
"""
_PEER = "jaxlib parsing its snapshots"
_MOST_MEGABYTES = 2000
_POLL_SECONDS = 0.2


def rows() -> Iterator[Row]:
    dump, cache = shared_dump(UNROLLED), SCRATCH / "cache"
    snapshots = [dump / each.file.name for each in Dump(dump).find().snapshots]
    parsing, _, _ = _run(
        [os.environ.get("PEER_PYTHON", sys.executable), "-c", _PARSING, *snapshots]
    )
    peaks = []

    def timed(*arguments: str, is_first: bool = False) -> tuple[float, bytes]:
        if is_first:
            shutil.rmtree(cache, ignore_errors=True)
        seconds, megabytes, output = _run([*HLOVIZ, arguments[0], dump, *arguments[1:]], cache)
        peaks.append(megabytes)
        print(f"{arguments[0]}: {megabytes:,.0f} MB", file=sys.stderr)
        return seconds, output

    first, answer = timed("overview", is_first=True)
    yield Row("The first `overview`", first, _PEER, parsing, target=1)
    for command in (("overview",), ("collectives",), ("blame", "all-gather-start.20")):
        yield Row(f"A later `{command[0]}`", timed(*command)[0], _PEER, parsing, target=0.2)
    yield Row("A first `bisect`", timed("bisect", is_first=True)[0], _PEER, parsing, target=4)
    alone, same_answer = timed("overview", "--jobs", "1", is_first=True)
    assert same_answer == answer
    yield Row("The first `overview` with one job", alone, "with the free cores", first)
    yield Row("Memory of all processes", max(peaks), "the limit", _MOST_MEGABYTES, "MB", 1)


def _run(command: Sequence[str | Path], cache: Path = SCRATCH) -> tuple[float, float, bytes]:
    """The seconds, the most megabytes that it and its children held at once, and its output."""
    environment = os.environ | {"HLOVIZ_CACHE": "on", "XDG_CACHE_HOME": str(cache)}
    output, start, peak = SCRATCH / "output", time.perf_counter(), 0
    with output.open("wb") as file:
        running = subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL, env=environment)
        while running.poll() is None:
            peak = max(peak, _resident_bytes(running.pid))
            time.sleep(_POLL_SECONDS)
    assert running.returncode in (0, 3), command  # 3: some step is unchecked
    return time.perf_counter() - start, peak / 1e6, output.read_bytes()


def _resident_bytes(process: int) -> int:
    total, folder = 0, Path(f"/proc/{process}")
    with suppress(OSError):  # it has ended meanwhile
        total += int((folder / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        for children in folder.glob("task/*/children"):
            total += sum(_resident_bytes(int(each)) for each in children.read_text().split())
    return total
