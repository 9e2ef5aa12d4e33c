"""The snapshots of one module, as a source of steps."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from hloviz_core.dump import Dump
from hloviz_core.dump.catalogue import Snapshot
from hloviz_core.dump.pipelines import SCHEDULING, Credit, credit_snapshots, uncertain
from hloviz_core.dump.snapshots import read_snapshot, usable_snapshots
from hloviz_core.errors import HloError
from hloviz_core.history.split.splitter import split
from hloviz_core.history.step import PassRun
from hloviz_core.ir import Module
from hloviz_core.read.parser import Memo
from hloviz_core.rewrite.rewrite import Rewrite


class DumpSource:
    """Reads a snapshot only when the steps before it have been taken."""

    def __init__(self, dump: Dump, module_name: str | None = None) -> None:
        self.dump = dump
        self.module = module = dump.find(module_name)
        self.snapshots, ending = usable_snapshots(module)
        self.warnings = [
            *dump.archive_warnings,
            *(f"{module.name}: {each}" for each in module.warnings + ending),
        ]
        self.cut_off = len(module.snapshots) - len(self.snapshots)  # files at the end
        self._memo = Memo()
        self._credits = credit_snapshots([s.name for s in self.snapshots], module.pass_regex())
        self.passes: list[PassRun] = []
        self._numbers: list[int] = []  # of the snapshot that ends each pass
        for previous, snapshot in pairwise(self.snapshots):
            credit = self._credits[snapshot.name.number]
            if not credit.is_marker or previous.file.size != snapshot.file.size:
                self._run_for(snapshot, credit)
        if any(run.name.startswith("(undumped") for run in self.passes):
            self.warnings.append(
                f"{module.name}: only some passes were dumped, so some changes cannot be credited "
                "to one pass. Dump with --xla_dump_hlo_pass_re=.* to see them all."
            )

    @cached_property
    def initial(self) -> Module:
        module = read_snapshot(self.snapshots[0], self._memo)
        self.warnings += module.warnings
        return module

    def rewrites(self) -> Iterator[tuple[PassRun, Rewrite]]:
        module = self.initial.copy()
        for snapshot, credit, target in self._changed_snapshots():
            if credit.name.startswith("(before") and target.is_scheduled > module.is_scheduled:
                credit = credit._replace(name=SCHEDULING)
            if rewrites := split(module, target):
                run = self._run_for(snapshot, credit)
                yield from ((run, rewrite) for rewrite in rewrites)

    def module_after(self, run: PassRun) -> Module:
        """XLA's own snapshot, without the steps that lead to it."""
        snapshot = next(s for s in self.snapshots if s.name.number == self._numbers[run.index])
        return read_snapshot(snapshot, self._memo)

    def _changed_snapshots(self) -> Iterator[tuple[Snapshot, Credit, Module]]:
        previous = self.snapshots[0].file.read()
        follows_failure = False
        for snapshot in self.snapshots[1:]:
            credit = self._credits[snapshot.name.number]
            try:
                content = snapshot.file.read()
                target = (
                    None if content == previous else read_snapshot(snapshot, self._memo, content)
                )
            except HloError as error:
                self.warnings.append(f"a snapshot is skipped: {error}")
                follows_failure = True
                continue
            if target is not None:
                yield (
                    snapshot,
                    uncertain(credit, "unread files") if follows_failure else credit,
                    target,
                )
            previous, follows_failure = content, False

    def _run_for(self, snapshot: Snapshot, credit: Credit) -> PassRun:
        """Names and sizes nearly always tell the runs beforehand. Else the list is put right.

        That renumbers only later runs, which have no steps yet.
        """
        number = snapshot.name.number
        index = bisect_left(self._numbers, number)
        run = PassRun(index, credit.name, credit.pipeline)
        if self._numbers[index : index + 1] == [number]:
            self.passes[index] = run
        else:
            later = [replace(each, index=each.index + 1) for each in self.passes[index:]]
            self.passes[index:] = [run, *later]
            self._numbers.insert(index, number)
        return run
