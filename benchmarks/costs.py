"""The estimate of peak memory against XLA's own figure, and the cost commands against `steps`."""

from collections.abc import Iterator

import hloviz
from harness import HLOVIZ, ONE_JOB, Row, dump_names, process, shared_dump

_TARGETS = {"memory": 2.0, "collectives": 2.0, "overview": 3.0}


def rows() -> Iterator[Row]:
    yield from _accuracy()
    yield from _speed()


def _accuracy() -> Iterator[Row]:
    """How far off the estimate is, in either direction."""
    for name in dump_names() + dump_names("third-party"):
        reported = hloviz.memory(shared_dump(name))
        assert reported.basis == "xla", reported.warnings
        text = str(hloviz.load(shared_dump(name)))
        ours, theirs = hloviz.memory(hloviz.parse(text)).peak_bytes, reported.peak_bytes
        work, target = f"Estimated peak's error (`{name}`)", None if "-tpu" in name else 0.1
        yield Row(work, abs(ours - theirs) / 1e6, "XLA's peak", theirs / 1e6, "MB", target)


def _speed() -> Iterator[Row]:
    for name in dump_names():
        steps = process([*HLOVIZ, "steps", shared_dump(name), *ONE_JOB], 1).seconds
        for command, target in _TARGETS.items():
            ours = process([*HLOVIZ, command, shared_dump(name), *ONE_JOB], 1).seconds
            yield Row(f"`{command}` (`{name}`)", ours, "`steps`", steps, target=target)
