"""The snapshots of one module, as a source of steps."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from hloviz_core.analysis.mesh import program_mesh
from hloviz_core.cache import Cache, user_cache
from hloviz_core.dump import Dump
from hloviz_core.dump.deduction import deduce_pass
from hloviz_core.dump.pipelines import PassAttribution, attribute_snapshots, uncertain
from hloviz_core.dump.reports.fusion import NO_REASONS, RECORD_ENDING, RECORDED_PASS, record_file
from hloviz_core.dump.runs import Snapshot, refuse_mixed_runs
from hloviz_core.dump.snapshots import parse_snapshot, read_snapshot, usable_snapshots, whole_text
from hloviz_core.dump.storage import StoredFile
from hloviz_core.errors import HloError, unless_damaged
from hloviz_core.history.packing import Unpacker
from hloviz_core.history.splitting import (
    SnapshotPair,
    Split,
    SplitFinder,
    Unreadable,
    after_renumbering,
)
from hloviz_core.history.step import PassRun
from hloviz_core.ir import Module
from hloviz_core.pool import Pool, Worker, free_cores, free_memory
from hloviz_core.progress import Progress, no_progress
from hloviz_core.read.parser import Memo
from hloviz_core.rewrite.rewrite import Rewrite

LARGE = 30 << 20
"""The bytes of changed snapshots from which processes and the cache save more than they cost."""

_PROCESSES_WHEN_LARGE = 4  # at most, for each `LARGE`, since each takes a while to start
_MEMORY_PER_PROCESS, _MEMORY_PER_BYTE = 200 << 20, 30  # the latter of the largest snapshot


class PackedPass(NamedTuple):
    """All that another process needs to walk the steps of a pass."""

    before: StoredFile
    rewrites: bytes
    key: str | None  # in the cache


class DumpSource:
    """Gives XLA's passes as steps. A small dump is split as far as the timeline has come.

    A large one is split ahead in other processes, once the first step is asked for.
    """

    def __init__(self, dump: Dump, module_name: str | None = None, jobs: int | None = None) -> None:
        self.dump, self.jobs = dump, jobs
        self.packed: dict[int, PackedPass] = {}  # by run, with processes or a cache
        self.module = module = dump.find(module_name)
        self.snapshots, ending = usable_snapshots(module.snapshots)
        refuse_mixed_runs(module.name, self.snapshots)
        self.warnings = [
            *dump.archive_warnings,
            *(f"{module.name}: {each}" for each in module.warnings + ending),
        ]
        self.cut_off = len(module.snapshots) - len(self.snapshots)  # files at the end
        self.progress: Progress = no_progress  # within a pass; if it raises, the steps end
        self._memo = Memo()
        self._skipped: list[str] = []
        names = [snapshot.name for snapshot in self.snapshots]
        self._attributions = attribute_snapshots(names, module.pass_regex())
        self.passes: list[PassRun] = []
        self._ends: list[Snapshot] = []  # the one that ends each pass
        for previous, snapshot in pairwise(self.snapshots):
            is_marker = self._attributions[snapshot.name.number].is_marker
            if not is_marker or previous.file.size != snapshot.file.size:
                self._run_for(snapshot, self._attribution(previous, snapshot))
        if any(run.name.startswith("(undumped") for run in self.passes):
            self.warnings.append(
                f"{module.name}: only some passes were dumped, so some changes cannot be credited "
                "to one pass. Dump with --xla_dump_hlo_pass_re=.* to see them all."
            )

    @cached_property
    def initial(self) -> Module:
        module = self.read(self.snapshots[0])
        self.warnings += module.warnings
        return module

    @property
    def gaps(self) -> list[str]:
        """Why the steps are not all of the compile. It may grow as steps are made."""
        return [f"{self.module.name}: {gap}" for gap in (*self.module.gaps, *self._skipped)]

    @property
    def is_large(self) -> bool:
        return sum(self._weights) >= LARGE

    @property
    def processes(self) -> int:
        """How many work on this dump at once. With 1 it is this process itself."""
        return self.processes_with(room=0)

    def processes_with(self, room: int) -> int:
        """As `processes`, for work that takes so many more bytes in each."""
        if not self.is_large:
            return 1
        each = _MEMORY_PER_PROCESS + _MEMORY_PER_BYTE * self.module.size + room
        jobs = self.jobs or min(free_cores(), free_memory() // each - 1)
        return max(min(jobs, _PROCESSES_WHEN_LARGE * sum(self._weights) // LARGE), 1)

    @cached_property
    def cache(self) -> Cache | None:
        """None for protos too, whose text depends on the jaxlib that converts them."""
        is_text = all(each.name.is_text for each in self.snapshots)
        return user_cache() if self.is_large and is_text else None

    def rewrites(self) -> Iterator[tuple[PassRun, Rewrite]]:
        unpacker, renumbering = None, None
        for before, after, attribution, made in self._splits():
            self.warnings += [f"{attribution.name}: {each}" for each in made.warnings]
            if not made.rewrites:
                continue
            run = self._run_for(after, attribution)
            if run.name == RECORDED_PASS:
                self._warn_if_unrecorded(made.record_fault)
            if isinstance(made.rewrites, bytes):
                self.packed[run.index] = PackedPass(before.file, made.rewrites, made.key)
                unpacker = unpacker or Unpacker(self.initial)
                rewrites = unpacker.unpack(made.rewrites)
            else:
                rewrites = iter(made.rewrites)
            yield from ((run, each) for each in after_renumbering(renumbering, rewrites))
            renumbering = made.renumbering

    def _warn_if_unrecorded(self, fault: str) -> None:
        try:
            record_file(self.module)
        except HloError as error:
            fault = str(error)
        if fault:
            self.warnings.append(f"{fault}, so {NO_REASONS}")

    def module_before(self, run: PassRun) -> Module | None:
        """Reads the snapshot that a pass of a large dump starts from. None for a small dump."""
        if (packed := self.packed.get(run.index)) is None:
            return None
        return parse_snapshot(packed.before.name, packed.before.read())

    def module_after(self, run: PassRun) -> Module:
        """Reads XLA's own snapshot after a pass, without making the steps that lead to it."""
        return self.read(self.snapshot_after(run))

    def read(self, snapshot: Snapshot) -> Module:
        return read_snapshot(snapshot, self._memo)

    def snapshot_after(self, run: PassRun) -> Snapshot:
        return self._ends[run.index]

    @cached_property
    def _weights(self) -> list[int]:
        """About how much work each snapshot is. One of the last one's size seldom differs."""
        sizes = (each.file.size for each in self.snapshots)
        return [new if new != old else 0 for old, new in pairwise(sizes)]

    def _splits(self) -> Iterator[tuple[Snapshot, Snapshot, PassAttribution, Split]]:
        """Yields each change between two snapshots, past any that cannot be read."""
        mesh, processes = program_mesh(self.initial), self.processes
        is_here = processes == 1
        packs, cache = not is_here or self.cache is not None, self.cache
        pairs = list(pairwise(self.snapshots))
        files = [self._files(*pair) for pair in pairs]

        def finder(worker: Worker, is_here: bool) -> SplitFinder:
            memo = None if packs else self._memo
            own = (memo, lambda activity: self.progress(activity)) if is_here else (None,)
            return SplitFinder(worker, cache, mesh, packs, *own)

        def tasks(worker: Worker) -> Callable[[int], Split | Unreadable | None]:
            find = finder(worker, is_here).find
            return lambda number: find(files[number])

        last_read, bridge = self.snapshots[0], finder(Worker(None), True)
        with Pool(tasks, self._weights, processes) as pool:
            for number, (previous, snapshot) in enumerate(pairs):
                self.progress(f"reading snapshot {number + 2:,} of {len(self.snapshots):,}")
                if previous is last_read:
                    made = pool.result(number, self.progress)
                else:
                    made = bridge.find(SnapshotPair(last_read.file, snapshot.file, None))
                if isinstance(made, Unreadable):
                    self.warnings.append(f"a snapshot is skipped: {made}")
                    self._skipped.append(f"{snapshot.file.name} cannot be read")
                    continue
                if made is not None:
                    attribution = self._attribution(previous, snapshot)
                    if previous is not last_read:
                        attribution = uncertain(attribution, "unread files")
                    yield last_read, snapshot, attribution, made
                last_read = snapshot

    def _files(self, before: Snapshot, after: Snapshot) -> SnapshotPair:
        is_recorded = self._attributions[after.name.number].name == RECORDED_PASS
        record = self.module.report(RECORD_ENDING) if is_recorded else None
        return SnapshotPair(before.file, after.file, record)

    def _attribution(self, previous: Snapshot, snapshot: Snapshot) -> PassAttribution:
        """The pass that the files' names give, or else the one that the change itself shows."""
        number = snapshot.name.number
        if (found := self._attributions[number]).is_outside:
            name = None
            with unless_damaged():  # a damaged file is reported when it is parsed
                before, after = whole_text(previous), whole_text(snapshot)
                name = deduce_pass(before, after, previous.name.pipeline)
            found = found._replace(name=name or found.name, is_outside=False, is_deduced=bool(name))
            self._attributions[number] = found
        return found

    def _run_for(self, snapshot: Snapshot, attribution: PassAttribution) -> PassRun:
        """Enters the pass that ends with this snapshot in `passes`, and returns it.

        Names and sizes nearly always tell the passes beforehand. One that they hid renumbers only
        later ones, which have no steps yet.
        """
        index = bisect_left(self._ends, snapshot.name.number, key=lambda end: end.name.number)
        run = PassRun(index, attribution.name, attribution.pipeline, attribution.is_deduced)
        if self._ends[index : index + 1] == [snapshot]:
            self.passes[index] = run
        else:
            later = [replace(each, index=each.index + 1) for each in self.passes[index:]]
            self.passes[index:] = [run, *later]
            self._ends.insert(index, snapshot)
        return run
