"""`capture`, against compiling the same function with the dump flags."""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import hloviz
from harness import Row, seconds
from hloviz_core.dump.xla_flags import EVERY_PASS

sys.path.append(str(Path(__file__).parents[1] / "tests/support/programs"))


def rows() -> Iterator[Row]:
    from flax_training import arguments, train_step

    given = arguments()

    def compile_with_flags() -> None:
        with TemporaryDirectory() as directory:
            train_step.lower(*given, train=True).compile({"xla_dump_to": directory, **EVERY_PASS})

    def capture() -> None:
        hloviz.capture(train_step, *given, train=True)

    turns = [(seconds(capture, 1), seconds(compile_with_flags, 1)) for _ in range(5)]
    ours, theirs = map(median, zip(*turns, strict=True))
    work = "`hloviz.capture` of a sharded, scanned Flax training step"
    yield Row(work, ours, "compiling it with the dump flags", theirs, target=1.2)
