"""Lines up the passes of two dumps, and finds where the two compiles first part."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from itertools import groupby
from typing import NamedTuple

from hloviz_core.collector import building_to_keep
from hloviz_core.diff.modules import Difference, compare
from hloviz_core.dump.runs import Snapshot
from hloviz_core.dump.snapshots import parse_snapshot
from hloviz_core.errors import HloError, unless_damaged
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.step import PassRun
from hloviz_core.ir import Module
from hloviz_core.pool import Pool, Worker
from hloviz_core.progress import Progress, no_progress
from hloviz_core.read.parser import Memo


class PassPair(NamedTuple):
    """A pass in both compiles. XLA leaves out one that changed nothing, so a side may be None."""

    a: PassRun | None
    b: PassRun | None

    @property
    def run(self) -> PassRun:
        run = self.a or self.b
        assert run is not None
        return run

    @property
    def is_uncertain(self) -> bool:
        """Whether it stands for any number of passes."""
        return self.run.name.startswith("(")


@dataclass(frozen=True)
class AlignedCompiles:
    """The passes of two compiles side by side, and the first difference between them."""

    passes: list[PassPair]
    parting: PassPair | None  # None if the compiles never part, or differ from their inputs on
    a: Module  # just after they part, or at the end if they never do
    b: Module
    difference: Difference


class _Stop(NamedTuple):
    """A place where the compiles are compared, with the snapshot that each has there."""

    after: PassPair
    snapshots: tuple[Snapshot, Snapshot]


class _Outcome(NamedTuple):
    differs: bool = False
    damaged: tuple[int, HloError] | None = None  # the side that cannot be read, and why


def align(a: DumpSource, b: DumpSource, progress: Progress = no_progress) -> AlignedCompiles:
    """Compares after each pass. A snapshot that cannot be read adds a warning to its source."""
    passes, inputs = list(_paired(a.passes, b.passes)), (a.initial, b.initial)
    if difference := compare(*inputs):
        return AlignedCompiles(passes, None, *inputs, difference)
    stops, compared = list(_stops(a, b, passes)), list[_Stop]()

    def tasks(worker: Worker) -> Callable[[int], _Outcome]:
        worker.keep(Memo)
        return lambda number: _outcome(worker, stops[number])

    weights = [stop.snapshots[0].file.size for stop in stops]
    with Pool(tasks, weights, min(a.processes, b.processes)) as pool:
        for number, stop in enumerate(stops):
            progress(f"comparing after {stop.after.run.name}")
            differs, damaged = pool.result(number, progress)
            if damaged:
                _warn((a, b)[damaged[0]], damaged[1])
            else:
                compared.append(stop)
            if differs:
                break
    for after, (one, other) in reversed(compared):  # equal texts may be damaged alike
        with unless_damaged(partial(_warn, a)):
            difference = compare(old := a.read(one), new := b.read(other))
            return AlignedCompiles(passes, after if difference else None, old, new, difference)
    return AlignedCompiles(passes, None, *inputs, difference)


def _warn(source: DumpSource, error: HloError) -> None:
    source.warnings.append(f"a snapshot is skipped: {error}")


def _outcome(worker: Worker, stop: _Stop) -> _Outcome:
    texts, errors = list[tuple[str, bytes]](), list[HloError]()
    with unless_damaged(errors.append):
        for snapshot in stop.snapshots:
            texts.append((snapshot.file.name, snapshot.file.read()))
    if errors:
        return _Outcome(damaged=(len(texts), errors[0]))
    return _Outcome() if texts[0][1] == texts[1][1] else worker.call(_compare_texts, texts)


@building_to_keep()
def _compare_texts(memo: Memo, texts: list[tuple[str, bytes]]) -> _Outcome:
    memo.forget_old_lines()
    modules = []
    for side, (name, content) in enumerate(texts):
        try:
            modules.append(parse_snapshot(name, content, memo))
        except HloError as error:
            return _Outcome(damaged=(side, error))
    return _Outcome(bool(compare(*modules)))


def _stops(a: DumpSource, b: DumpSource, passes: list[PassPair]) -> Iterator[_Stop]:
    old, new = a.snapshots[0], b.snapshots[0]
    for stretch in _stretches(passes):
        for pair in stretch:
            old = a.snapshot_after(pair.a) if pair.a else old
            new = b.snapshot_after(pair.b) if pair.b else new
        yield _Stop(stretch[-1], (old, new))


def _stretches(passes: list[PassPair]) -> Iterator[list[PassPair]]:
    """Groups the passes to run between comparisons: one each, or all across a dump's gap."""
    for in_both, group in groupby(passes, lambda pair: bool(pair.a and pair.b)):
        pairs = list(group)
        if not in_both and any(pair.is_uncertain for pair in pairs):
            yield sorted(pairs, key=lambda pair: pair.is_uncertain)
        else:
            yield from ([pair] for pair in pairs)


def _paired(a: list[PassRun], b: list[PassRun]) -> Iterator[PassPair]:
    matcher = SequenceMatcher(None, list(map(_key, a)), list(map(_key, b)), autojunk=False)
    for tag, a_start, a_end, b_start, b_end in matcher.get_opcodes():
        old, new = a[a_start:a_end], b[b_start:b_end]
        if tag == "equal":
            yield from map(PassPair, old, new)
        else:
            yield from (PassPair(run, None) for run in old)
            yield from (PassPair(None, run) for run in new)


def _key(run: PassRun) -> tuple[str, ...]:
    """Identifies a run. A first iteration is left out, since a loop that ran once names none."""
    return (*(label for label in run.pipeline if label != "iteration 1"), run.name)
