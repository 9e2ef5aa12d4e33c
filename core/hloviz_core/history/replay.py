"""The snapshots of one module, as a source of steps."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

from hloviz_core.analysis.mesh import program_mesh
from hloviz_core.dump import Dump
from hloviz_core.dump.deduction import deduce_pass
from hloviz_core.dump.pipelines import PassAttribution, attribute_snapshots, uncertain
from hloviz_core.dump.reports.fusion import NO_REASONS, RECORDED_PASS, fusion_record
from hloviz_core.dump.runs import Snapshot, refuse_mixed_runs
from hloviz_core.dump.snapshots import read_snapshot, usable_snapshots, whole_text
from hloviz_core.errors import DumpChanging, HloError
from hloviz_core.history.step import PassRun
from hloviz_core.ir import Module
from hloviz_core.match.values import Forms
from hloviz_core.progress import Progress, no_progress
from hloviz_core.read.parser import Memo
from hloviz_core.rewrite.rewrite import Rewrite
from hloviz_core.split.splitter import UNSPLIT, split


class DumpSource:
    """Gives XLA's passes as steps. A snapshot is parsed only when the timeline reaches it."""

    def __init__(self, dump: Dump, module_name: str | None = None) -> None:
        self.dump = dump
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
        module = read_snapshot(self.snapshots[0], self._memo)
        self.warnings += module.warnings
        return module

    @property
    def gaps(self) -> list[str]:
        """Why the steps are not all of the compile. It may grow as steps are made."""
        return [f"{self.module.name}: {gap}" for gap in (*self.module.gaps, *self._skipped)]

    def rewrites(self) -> Iterator[tuple[PassRun, Rewrite]]:
        module, mesh = self.initial.copy(), program_mesh(self.initial)
        forms = Forms()
        for snapshot, attribution, target in self._changed_snapshots():
            warn = partial(self._warn_of, attribution.name)
            if rewrites := split(module, target, False, mesh, forms, self.progress, warn):
                run = self._run_for(snapshot, attribution)
                if run.name == RECORDED_PASS:
                    rewrites = list(self._as_recorded(rewrites))
                yield from ((run, rewrite) for rewrite in rewrites)

    def _warn_of(self, pass_name: str, message: str) -> None:
        self.warnings.append(f"{pass_name}: {message}")

    def _as_recorded(self, rewrites: Iterable[Rewrite]) -> Iterator[Rewrite]:
        """Names the steps that make fusions after XLA's own record of its decisions."""
        try:
            record = fusion_record(self.module)
        except HloError as error:
            self.warnings.append(f"{error}, so {NO_REASONS}")
            record = None
        for rewrite in rewrites:
            added = (name for edit in rewrite.delta.edits for name in edit.added)
            described = record and rewrite.rule != UNSPLIT and record.describe(added)
            yield replace(rewrite, rule=described[0], reason=described[1]) if described else rewrite

    def module_after(self, run: PassRun) -> Module:
        """Reads XLA's own snapshot after a pass, without making the steps that lead to it."""
        return read_snapshot(self.snapshot_after(run), self._memo)

    def snapshot_after(self, run: PassRun) -> Snapshot:
        return self._ends[run.index]

    def _changed_snapshots(self) -> Iterator[tuple[Snapshot, PassAttribution, Module]]:
        last_content = self.snapshots[0].file.read()
        follows_failure = False
        for previous, snapshot in pairwise(self.snapshots):
            self.progress("")
            try:
                content = snapshot.file.read()
                is_repeat = content == last_content
                target = None if is_repeat else read_snapshot(snapshot, self._memo, content)
            except DumpChanging:
                raise
            except HloError as error:
                self.warnings.append(f"a snapshot is skipped: {error}")
                self._skipped.append(f"{snapshot.file.name} cannot be read")
                follows_failure = True
                continue
            if target is not None:
                attribution = self._attribution(previous, snapshot)
                if follows_failure:
                    attribution = uncertain(attribution, "unread files")
                yield snapshot, attribution, target
            last_content, follows_failure = content, False

    def _attribution(self, previous: Snapshot, snapshot: Snapshot) -> PassAttribution:
        """The pass that the files' names give, or else the one that the change itself shows."""
        number = snapshot.name.number
        if (found := self._attributions[number]).is_outside:
            name = None
            with suppress(HloError):  # a damaged file is reported when it is parsed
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
