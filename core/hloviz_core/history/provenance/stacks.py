"""Folds the frames that recursion, or a framework's wrappers, repeat in a Python stack."""

from collections.abc import Iterator, Sequence

from hloviz_core.ir.source import Frame

_LONGEST_RUN = 8


def repeated_runs(frames: Sequence[Frame]) -> Iterator[tuple[Sequence[Frame], int]]:
    """Cuts a stack into runs of frames, each with how many times it stands there in a row."""
    at = 0
    while at < len(frames):
        runs = [(frames[at : at + n], _times(frames, at, n)) for n in range(1, _LONGEST_RUN + 1)]
        run, times = max(runs, key=lambda each: len(each[0]) * (each[1] - 1))
        yield run, times
        at += times * len(run)


def _times(frames: Sequence[Frame], at: int, length: int) -> int:
    times = 1
    while frames[at + times * length : at + (times + 1) * length] == frames[at : at + length]:
        times += 1
    return times
