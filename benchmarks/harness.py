"""What every benchmark shares: a row of the table, and ways to measure."""

import gzip
import os
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

SHARED = Path(__file__).resolve().parents[2] / "shared"
UNROLLED = "jax0.12-gpu-maxtext_qwen_unrolled"
ONE_JOB = ("--jobs", "1")  # for CPU times, so that no start of a process is among them
HLOVIZ = (sys.executable, "-m", "hloviz")
JAXLIB_PARSING = (
    sys.executable,
    "-c",
    "import sys; from jaxlib import _hlo; _hlo.hlo_module_from_text(open(sys.argv[1]).read())",
)

_scratch = TemporaryDirectory(prefix="hloviz-benchmarks-")
SCRATCH = Path(_scratch.name)

# An installed package has its bytecode, so the commands that are timed must not compile it anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["HLOVIZ_CACHE"] = "off"


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    peer: str
    theirs: float
    unit: str = "s"
    target: float | None = None  # the most that ours / theirs may be
    peer_was_stopped: bool = False  # so the ratio is an upper bound

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_megabytes: float
    output: str


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median CPU time of this process. Freeing the result is not part of it."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
        del result
    return median(times)


def in_turns(*works: Callable[[], object], repeats: int = 3) -> list[float]:
    """The median CPU time of each. They take turns, so that a slow moment falls on all."""
    turns = [[seconds(work, 1) for work in works] for _ in range(repeats)]
    return list(map(median, zip(*turns, strict=True)))


# A child inherits its parent's peak memory, so a small process starts the one that is measured.
_MEASURE = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
unit = 1 if sys.platform == "darwin" else 1024
print("\\n", used.ru_utime + used.ru_stime, used.ru_maxrss * unit / 1e6, end="")
sys.exit(0 if status == 3 else status)  # 3: some step is unchecked
"""


def process(command: Sequence[str | Path], repeats: int = 3) -> Usage:
    """The median CPU time and peak memory of a command and its children. It must succeed."""
    runs = []
    for _ in range(repeats):
        measured = [sys.executable, "-c", _MEASURE, *map(str, command)]
        done = subprocess.run(measured, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        output, _, figures = done.stdout.rpartition("\n")
        runs.append(tuple(map(float, figures.split())))
    return Usage(*map(median, zip(*runs, strict=True)), output)


def model_names() -> list[str]:
    return sorted(path.name.removesuffix(".hlo.gz") for path in SHARED.glob("corpus/models/*.gz"))


@cache
def model(part: str) -> Path:
    """The model whose name contains `part`, as a plain file."""
    (name,) = [name for name in model_names() if part in name]
    path = SCRATCH / f"{name}.hlo"
    path.write_bytes(gzip.decompress((SHARED / f"corpus/models/{name}.hlo.gz").read_bytes()))
    return path


def dump_names(folder: str = "dumps") -> list[str]:
    """Names the dumps in `dumps` or `third-party`, but not the one that unpacks to 2.3 GB."""
    names = (path.name.removesuffix(".tar.xz") for path in SHARED.glob(f"{folder}/*.tar.xz"))
    return sorted(name for name in names if name != UNROLLED)


@cache
def shared_dump(name: str) -> Path:
    """Unpacks one of the shared dumps, so that unpacking is not timed."""
    folder = "dumps" if name in dump_names() else "third-party"
    with tarfile.open(SHARED / f"{folder}/{name}.tar.xz") as archive:
        archive.extractall(SCRATCH / "dumps", filter="data")
    return SCRATCH / "dumps" / name


@cache
def transformer_dump(layers: int = 2) -> Path:
    directory = SCRATCH / f"transformer-{layers}"
    flags = f"--xla_dump_to={directory} --xla_dump_hlo_pass_re=.* --xla_dump_large_constants"
    program = [sys.executable, str(SHARED / "programs/transformer_step.py"), str(layers)]
    subprocess.run(program, env=os.environ | {"XLA_FLAGS": flags}, check=True, capture_output=True)
    return directory
