"""Splits each change between two snapshots by itself, so that any process can do any of them."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from hloviz_core.cache import Cache, digest, key_of
from hloviz_core.collector import building_to_keep
from hloviz_core.dump.reports.fusion import read_fusion_record
from hloviz_core.dump.snapshots import parse_snapshot
from hloviz_core.dump.storage import StoredFile
from hloviz_core.errors import HloError, unless_damaged
from hloviz_core.history.packing import pack
from hloviz_core.ir import Module
from hloviz_core.ir.device_order import Mesh
from hloviz_core.ir.renumbering import Renumbering
from hloviz_core.match.values import Forms
from hloviz_core.pool import Worker
from hloviz_core.progress import Progress, no_progress
from hloviz_core.read.parser import Memo
from hloviz_core.rewrite.rewrite import Rewrite
from hloviz_core.split.splitter import UNSPLIT, split


class SnapshotPair(NamedTuple):
    before: StoredFile
    after: StoredFile
    record: StoredFile | None  # XLA's record of the fusions that it made in between


class Split(NamedTuple):
    """The steps from one snapshot to the next."""

    rewrites: Sequence[Rewrite] | bytes  # as they were made, or packed
    renumbering: Renumbering  # which must come before the steps of the next pass
    warnings: list[str]
    record_fault: str = ""  # why XLA's record of its fusions could not be used
    key: str | None = None  # in the cache, if it may be kept there


class Unreadable(HloError):
    """A snapshot cannot be read, so the history goes on without it."""


def _as_unreadable(error: HloError) -> None:
    raise Unreadable(error.cause, error.location) from None


class PassSplitter:
    """Splits the change from the snapshot that it read last to the next one that it is given.

    What it remembers of earlier snapshots saves time, and has no bearing on the steps.
    """

    def __init__(
        self, mesh: Mesh | None, packs: bool, memo: Memo | None, progress: Progress = no_progress
    ) -> None:
        self._mesh, self._packs, self._progress = mesh, packs, progress
        self._memo, self._forms = memo or Memo(), Forms()
        self._module: Module | None = None

    @building_to_keep()
    def start_from(self, name: str, content: bytes) -> None:
        with unless_damaged(_as_unreadable):
            self._module = parse_snapshot(name, content, self._memo)

    @building_to_keep()
    def split_to(self, name: str, content: bytes, record: tuple[str, bytes] | None) -> Split:
        assert self._module is not None
        if self._packs and self._memo.forget_old_lines():
            self._forms = Forms()
        module, warnings = self._module, list[str]()
        self.start_from(name, content)
        target = self._module
        made = split(
            module, target, False, self._mesh, self._forms, self._progress, warnings.append
        )
        target.take_callers(module)
        fault = ""
        if record:
            try:
                made = list(_as_recorded(made, *record))
            except HloError as error:
                fault = str(error)
        edits = [edit for each in made for edit in each.delta.edits]
        edited = dict.fromkeys(edit.computation for edit in edits)
        renumbering = Renumbering.of(module, edited, any(not x.before.header for x in edits))
        return Split(pack(made) if self._packs and made else made, renumbering, warnings, fault)


def after_renumbering(
    renumbering: Renumbering | None, rewrites: Iterable[Rewrite]
) -> Iterator[Rewrite]:
    """Joins the rewrites of a pass to those of the pass before, whose renumbering this is."""
    for each in rewrites:
        yield (
            replace(each, delta=replace(each.delta, renumbering=renumbering))
            if renumbering
            else each
        )
        renumbering = None


def _as_recorded(rewrites: Iterable[Rewrite], name: str, content: bytes) -> Iterator[Rewrite]:
    """Names the steps that make fusions after XLA's own record of its decisions."""
    record = read_fusion_record(name, content)
    for rewrite in rewrites:
        added = (name for edit in rewrite.delta.edits for name in edit.added)
        described = rewrite.rule != UNSPLIT and record.describe(added)
        yield replace(rewrite, rule=described[0], reason=described[1]) if described else rewrite


class SplitFinder:
    """Finds splits in the cache, and has a worker make those that are not there."""

    def __init__(self, worker: Worker, cache: Cache | None, *arguments: object) -> None:
        """`arguments` are those of `PassSplitter`, of which the mesh is the first."""
        self._worker, self._cache, self._arguments = worker, cache, arguments
        self._last: tuple[StoredFile, bytes, bytes] | None = None  # with its content and digest
        self._held: bytes | None = None  # the content that the worker read last
        self._has_splitter = False

    def find(self, pair: SnapshotPair) -> Split | Unreadable | None:
        """Gives the error if a file cannot be read, and None if both snapshots are the same."""
        try:
            return self._find(pair)
        except Unreadable as error:
            return error

    def _find(self, pair: SnapshotPair) -> Split | None:
        (old, old_digest), (new, new_digest) = self._read(pair.before), self._read(pair.after)
        if old == new:
            return None
        record = None
        if file := pair.record:
            record = file.name, b""  # which is told of as damaged
            with unless_damaged():
                record = file.name, file.read()
        if self._cache is None:
            return self._made(pair, old, new, record)
        mesh = repr(self._arguments[0])
        key = key_of("split", old_digest, new_digest, mesh, record[1] if record else b"")
        if stored := self._cache.get(key):
            return _loaded(stored, key)
        made = self._made(pair, old, new, record)
        if made.warnings or made.record_fault:
            return made  # the cause may be gone next time, as a lack of memory is
        self._cache.put(key, _stored(made))
        return made._replace(key=key)

    def _made(
        self, pair: SnapshotPair, old: bytes, new: bytes, record: tuple[str, bytes] | None
    ) -> Split:
        if not self._has_splitter:
            self._worker.keep(PassSplitter, *self._arguments)
            self._has_splitter = True
        held, self._held = self._held, None
        if held != old:
            self._worker.call(PassSplitter.start_from, pair.before.name, old)
        made = self._worker.call(PassSplitter.split_to, pair.after.name, new, record)
        self._held = new
        return made

    def _read(self, file: StoredFile) -> tuple[bytes, bytes]:
        last = self._last
        if last is None or last[0] is not file:
            with unless_damaged(_as_unreadable):
                content = file.read()
            if last and last[1] == content:
                last = file, *last[1:]
            else:
                last = file, content, digest(content) if self._cache else b""
            self._last = last
        return last[1:]


def _stored(made: Split) -> bytes:
    head = zlib.compress(made.renumbering.to_bytes(), 1)
    packed = made.rewrites or b""
    assert isinstance(packed, bytes)
    return len(head).to_bytes(8) + head + packed


def _loaded(stored: bytes, key: str) -> Split:
    end = 8 + int.from_bytes(stored[:8])
    return Split(stored[end:], Renumbering.from_bytes(zlib.decompress(stored[8:end])), [], key=key)
