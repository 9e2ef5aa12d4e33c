"""Walks parts of a history side by side, in as many processes as its dump may use."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from hloviz_core.cache import key_of
from hloviz_core.dump.snapshots import parse_snapshot
from hloviz_core.history.packing import Unpacker
from hloviz_core.history.replay import DumpSource, PackedPass
from hloviz_core.history.splitting import after_renumbering
from hloviz_core.history.step import PassRun, StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.ir import Module
from hloviz_core.ir.renumbering import Renumbering
from hloviz_core.pool import Pool, Worker
from hloviz_core.progress import Progress, no_progress
from hloviz_core.rewrite.rewrite import Rewrite

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_BYTES_PER_STEP = 2000  # of a snapshot, whose walk takes about as long as one step


class Part(NamedTuple):
    """The steps between two positions in one pass. There is at least one."""

    start: int
    stop: int


class Walker(Protocol[T_co]):
    """Work on the steps of a history. What it gives for a part must not depend on earlier ones."""

    @property
    def cursor(self) -> HistoryCursor: ...

    def walk(self, stop: int) -> T_co:
        """Moves the cursor to this position, and gives the result for the steps on the way."""


MakeWalker = Callable[[History, Progress], Walker[T]]
"""It is sent to other processes, so it must be a class, or a `partial` of one."""


def is_large(history: History) -> bool:
    return isinstance(history.source, DumpSource) and history.source.is_large


def walk_parts(
    history: History,
    make: MakeWalker[T],
    parts: Sequence[Part],
    progress: Progress,
    key: str = "",
    room: int = 0,
) -> Generator[T]:
    """Yields the result of each part. With a `key` they are lists, which the cache may keep.

    `room` is the bytes that a walker needs beyond its module.
    """
    source, weights = history.source, [stop - start for start, stop in parts]
    jobs = source.processes_with(room) if isinstance(source, DumpSource) and source.packed else 1
    if jobs > 1:
        sizes = (_packed(history, part).before.size for part in parts)
        weights = [x + size // _BYTES_PER_STEP for x, size in zip(weights, sizes, strict=True)]

    def tasks(worker: Worker) -> Callable[[int], T]:
        walk = _InWorker(history, make, worker) if jobs > 1 else _Here(history, make, progress)
        if not key:
            return lambda number: walk(parts[number])
        return lambda number: remembered(history, parts[number], key, partial(walk, parts[number]))

    with Pool(tasks, weights, jobs) as pool:
        for number in range(len(parts)):
            yield pool.result(number, progress)


def remembered(history: History, part: Part, key: str, find: Callable[[], T]) -> T:
    """What `find` gives for a part, from the cache if it is there. It must be as JSON reads it."""
    source = history.source
    if not (isinstance(source, DumpSource) and source.cache):
        return find()
    packed, before = _packed(history, part), _pass_start(history, part)
    if packed.key is None:
        return find()
    whole_key = key_of(key, packed.key, f"{part.start - before}:{part.stop - before}")
    if stored := source.cache.get(whole_key):
        known: T = json.loads(zlib.decompress(stored))
        return known
    found = find()
    with suppress(ValueError):  # a count of more digits than Python writes
        source.cache.put(whole_key, zlib.compress(json.dumps(found).encode(), 1))
    return found


def _packed(history: History, part: Part) -> PackedPass:
    assert isinstance(history.source, DumpSource)
    return history.source.packed[history.steps[part.start].run.index]


def _pass_start(history: History, part: Part) -> int:
    return history.numbers_in(history.steps[part.start].run.index).start - 1


class _Here:
    """Walks parts on the history itself."""

    def __init__(self, history: History, make: MakeWalker[Any], progress: Progress) -> None:
        self._make, self._progress = partial(make, history, progress), progress
        self._walker: Walker[Any] | None = None

    def __call__(self, part: Part) -> Any:
        self._walker = self._walker or self._make()
        self._walker.cursor.seek(part.start, self._progress)
        return self._walker.walk(part.stop)


class _InWorker:
    """Gives a worker each pass that it needs, and a snapshot where it has not come that way."""

    def __init__(self, history: History, make: MakeWalker[Any], worker: Worker) -> None:
        self._history, self._make, self._worker = history, make, worker
        self._held: range | None = None  # the numbers of the steps that the worker has

    def __call__(self, part: Part) -> Any:
        run = self._history.steps[part.start].run
        if (numbers := self._history.numbers_in(run.index)) != self._held:
            packed, renumbering = _packed(self._history, part), None
            if self._held and self._held.stop == numbers.start:
                renumbering = self._history.steps[numbers.start - 1].rewrite.delta.renumbering
            else:
                snapshot = packed.before.name, packed.before.read()
                self._worker.keep(_Excerpt, self._make, *snapshot, numbers.start - 1)
            self._worker.call(_Excerpt.hold, run, packed.rewrites, renumbering)
            self._held = numbers
        return self._worker.call(_Excerpt.walk, part)


@dataclass
class _Start:
    """A source that has only its first module."""

    initial: Module
    passes: Sequence[PassRun] = ()
    warnings: Sequence[str] = ()
    gaps: Sequence[str] = ()

    def rewrites(self) -> Iterator[tuple[PassRun, Rewrite]]:
        return iter(())


class _Excerpt(History):
    """A worker's view of a history: one pass at a time, with the steps' own numbers."""

    def __init__(self, make: MakeWalker[Any], name: str, content: bytes, position: int) -> None:
        super().__init__(_Start(module := parse_snapshot(name, content)))
        self._unpacker, self._walker = Unpacker(module), make(self, no_progress)
        self._walker.cursor.position = self._before = position

    def hold(self, run: PassRun, packed: bytes, renumbering: Renumbering | None) -> None:
        """Goes on to the next pass."""
        self._walker.cursor.seek(end := self._before + len(self.steps))
        rewrites = after_renumbering(renumbering, self._unpacker.unpack(packed))
        self._before = end
        self.steps = [StepRecord(n, run, each) for n, each in enumerate(rewrites, end + 1)]

    def walk(self, part: Part) -> Any:
        self._walker.cursor.seek(part.start)
        return self._walker.walk(part.stop)

    def step(self, number: int) -> StepRecord | None:
        place = number - self._before - 1
        return self.steps[place] if 0 <= place < len(self.steps) else None

    def pass_of(self, step: StepRecord, progress: Progress = no_progress) -> list[StepRecord]:
        return self.steps
