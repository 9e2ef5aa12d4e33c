"""`hloviz svg` beside XLA's own picture, and the size and opening time of a report."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from harness import HLOVIZ, ONE_JOB, SCRATCH, Row, model, process, shared_dump

PEER_SECONDS = 60
TARGETS = {"dlrm": 0.33, "resnet50": 0.1, "llama3_8b_cp": 0.1}

_TRAINING = "jax0.12-tpu-sharded_training"
_LARGE = "jax0.12-gpu-maxtext_llama"
_XLA_DOT = """
import pathlib, sys
from jaxlib import _hlo
module = _hlo.hlo_module_from_text(pathlib.Path(sys.argv[1]).read_text())
pathlib.Path(sys.argv[2]).write_text(_hlo.hlo_module_to_dot_graph(module))
"""
# The wheel has Graphviz's dot as a library, and not as a program.
_WHEEL_DOT = "import pygraphviz, sys; pygraphviz.AGraph(sys.argv[1]).draw(format='svg', prog='dot')"


def rows() -> Iterator[Row]:
    output = SCRATCH / "picture.svg"
    for name, target in TARGETS.items():
        ours = process([*HLOVIZ, "svg", model(name), "-o", output]).seconds
        if "listed in order" in (picture := output.read_text()) or "left out" in picture:
            raise RuntimeError(f"not all of {name} was laid out")
        theirs, stopped = _peer_seconds(model(name))
        peer = "jaxlib's DOT through `dot -Tsvg`"
        yield Row(f"`hloviz svg` of all of {name}", ours, peer, theirs, "s", target, stopped)
    step = [*HLOVIZ, "svg", model("mixtral"), "--passes", "algsimp", "--step", "1", "-o", output]
    reading = process([*HLOVIZ, "print", model("mixtral")]).seconds
    for work, command in (("with", step), ("without", [*step, "--no-check"])):
        title = f"`hloviz svg --step 1` on Mixtral, {work} the verdict"
        yield Row(title, process(command).seconds, "`hloviz print` of it", reading)
    dump = shared_dump(_TRAINING)
    full = process([*HLOVIZ, "svg", dump, "-o", output]).seconds
    for view in ("kernels", "layers"):
        ours = process([*HLOVIZ, "svg", dump, "--view", view, "-o", output]).seconds
        yield Row(f"`hloviz svg --view {view}` of {_TRAINING}", ours, "its full view", full)
    yield from _report_rows(shared_dump(_LARGE))


def _report_rows(dump: Path) -> Iterator[Row]:
    import hloviz

    page = SCRATCH / "report.html"
    work = f"`hloviz report --no-check` of {_LARGE}"
    ours = process([*HLOVIZ, "report", dump, "--no-check", "-o", page, *ONE_JOB], repeats=1).seconds
    theirs = process([*HLOVIZ, "steps", dump, *ONE_JOB], repeats=1).seconds
    yield Row(work, ours, "`hloviz steps`", theirs, "s", 5)
    steps = sum(1 for _ in hloviz.replay(dump))
    size = page.stat().st_size / steps / 1000
    yield Row(f"Its size for each 1,000 of its {steps:,} steps", size, "the goal", 1, "MB", 1)
    if shutil.which("chromium"):
        yield Row(
            "Opening it in Chromium, by the clock", _opening_seconds(page), "the goal", 1, "s", 1
        )


def _opening_seconds(report: Path) -> float:
    """The median time until a browser that is already running has painted the first screen."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support.browser import browser

    times = []
    with browser("chromium", SCRATCH / "profile") as page:
        for _ in range(5):
            page.open(report.as_uri())
            page.until("document.getElementById('content').children.length")
            times.append(page.value("performance.now()") / 1000)
    return median(times)


def _peer_seconds(path: Path) -> tuple[float, bool]:
    """The time of the layout alone, without jaxlib's share, and whether it had to be stopped."""
    graph = SCRATCH / "xla.dot"
    subprocess.run([sys.executable, "-c", _XLA_DOT, path, graph], check=True, capture_output=True)
    dot = ["dot", "-Tsvg"] if shutil.which("dot") else [sys.executable, "-c", _WHEEL_DOT]
    start = time.perf_counter()
    try:
        subprocess.run([*dot, graph], check=True, capture_output=True, timeout=PEER_SECONDS)
    except subprocess.TimeoutExpired:
        return PEER_SECONDS, True
    return time.perf_counter() - start, False
