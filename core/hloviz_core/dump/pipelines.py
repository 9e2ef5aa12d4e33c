"""The tree of pipelines, and the pass behind each snapshot, from the files' names alone.

A name holds only the innermost pipeline. But a pipeline that writes a file has been running since
its start, so every pipeline that started in between ran inside it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import NamedTuple

from hloviz_core.dump.names import FIRST, LAST, PIPELINE_END, PIPELINE_START, SnapshotName


class PassAttribution(NamedTuple):
    """The pass that made the difference between a snapshot and the one before it."""

    name: str  # in parentheses where no one pass can be named
    pipeline: tuple[str, ...]
    is_marker: bool = False  # no pass has just ended, so the snapshot is mostly a repeat
    is_outside: bool = False  # the work, if there is any, was done outside every pass
    is_deduced: bool = False  # the file that shows the change is not named after this pass


@dataclass
class _PipelineRun:
    """One run of a pipeline, or of a pass that writes files from inside."""

    name: str
    items: list[SnapshotName | _PipelineRun] = field(default_factory=list)

    @property
    def last_file(self) -> SnapshotName:
        return next(item for item in reversed(self.items) if not isinstance(item, _PipelineRun))


def attribute_snapshots(
    names: Sequence[SnapshotName], regex: str | None
) -> dict[int, PassAttribution]:
    """Gives each snapshot's number its pass. `regex` chose the passes to dump, if known."""
    numbered = [name for name in names if FIRST < name.number < LAST]
    found = dict(_attribute_within(_tree(numbered), (), None))
    filtered = _looks_filtered(numbered) if regex is None else regex != ".*"
    announced = _announced(numbered)
    for previous, name in pairwise(names):
        if name.number == LAST:
            complete = numbered and (not filtered or _nothing_between(previous, name))
            undumped = "(undumped passes at the end)" if numbered else "(all passes)"
            label = "(after the last pass)" if complete else undumped
            found[LAST] = PassAttribution(label, (), is_marker=True, is_outside=bool(complete))
            continue
        attribution = found[name.number]
        is_sure = name in announced or _nothing_between(previous, name, attribution.name)
        if name.number > previous.number + 1:
            found[name.number] = uncertain(attribution, "missing files")
        elif filtered and not is_sure:
            found[name.number] = uncertain(attribution, "undumped passes")
    return found


def uncertain(attribution: PassAttribution, others: str) -> PassAttribution:
    """Marks an attribution whose changes may as well come from other passes."""
    name = f"({others} up to {attribution.name.strip('()')})"
    return attribution._replace(name=name, is_outside=False)


def _tree(names: Sequence[SnapshotName]) -> _PipelineRun:
    top = _PipelineRun("")
    for name in names:
        run = None if name.after == PIPELINE_START else _resume(top, name)
        if run is None:
            run = _PipelineRun(name.pipeline)
            _announcer(top, name.pipeline).items.append(run)
        run.items.append(name)
    return top


def _open_runs(top: _PipelineRun) -> list[_PipelineRun]:
    """The latest run at each depth, outermost first."""
    runs = [top]
    while runs[-1].items and isinstance(inner := runs[-1].items[-1], _PipelineRun):
        runs.append(inner)
    return runs


def _announcer(top: _PipelineRun, pipeline: str) -> _PipelineRun:
    """The run whose last file names this pipeline as its next pass, else the top."""
    return next((run for run in _open_runs(top)[:0:-1] if run.last_file.before == pipeline), top)


def _resume(top: _PipelineRun, name: SnapshotName) -> _PipelineRun | None:
    """The run that this file goes on with. It takes in the runs that started since."""
    for index in reversed(range(len(top.items))):
        for run in _open_runs(_PipelineRun("", [top.items[index]]))[:0:-1]:
            if run.name == name.pipeline and run.last_file.before != PIPELINE_END:
                run.items += top.items[index + 1 :]
                del top.items[index + 1 :]
                return run
        if name.stage and _has_pass_files(top.items[index]):
            break
    return None


def _has_pass_files(item: SnapshotName | _PipelineRun) -> bool:
    return isinstance(item, _PipelineRun) and item.last_file.after not in ("", PIPELINE_START)


def _attribute_within(
    run: _PipelineRun, path: tuple[str, ...], owner: str | None
) -> Iterator[tuple[int, PassAttribution]]:
    """Attributes the files of one run. `owner` is the pass that runs it as a part of its work."""
    labels = _labels(run.items)
    for index, item in enumerate(run.items):
        if isinstance(item, _PipelineRun):
            inner_owner = _owner(run.items[index:])
            # A pipeline that changed nothing may as well have run before that pass as inside it.
            is_inside = inner_owner and inner_owner != item.name and _has_pass_files(item)
            outer = (inner_owner,) if inner_owner and is_inside else ()
            yield from _attribute_within(
                item, (*path, *outer, *labels[index]), inner_owner or owner
            )
        elif item.stage:
            yield item.number, PassAttribution(item.pipeline, (*path, item.stage))
        elif item.after == PIPELINE_START:
            yield item.number, _at_start(item, path, owner)
        else:
            previous = run.items[index - 1]
            repeats = isinstance(previous, _PipelineRun) and previous.name == item.after
            yield item.number, PassAttribution(item.after, path, repeats)


def _at_start(start: SnapshotName, path: tuple[str, ...], owner: str | None) -> PassAttribution:
    """Attributes what changed before a pipeline started."""
    if owner is None:
        return PassAttribution(f"(before {start.pipeline})", path[:-1], True, is_outside=True)
    inside = path[: path.index(owner) + 1] if owner in path else (*path[:-1], owner)
    return PassAttribution(owner, inside, True, is_deduced=True)


def _labels(items: Sequence[SnapshotName | _PipelineRun]) -> list[tuple[str, ...]]:
    """Gives each run its name, and its iteration where one pipeline runs again at once."""
    labels: list[tuple[str, ...]] = []
    for name, group in groupby(
        items, lambda item: item.name if isinstance(item, _PipelineRun) else ""
    ):
        count = len(list(group))
        labels += [(name, f"iteration {i + 1}") if count > 1 else (name,) for i in range(count)]
    return labels


def _owner(items: Sequence[SnapshotName | _PipelineRun]) -> str | None:
    """The pass that made any change which shows at the start of the first item, a nested run.

    A pass that changes the module gets a file when it ends, so it is the one in the enclosing
    pipeline's next file. None where that file is for one of the nested runs itself.
    """
    inner: list[str] = []
    for item in items:
        if not isinstance(item, _PipelineRun):
            return None if item.after in inner else item.after or item.pipeline
        inner.append(item.name)
    return None


def _announced(names: Sequence[SnapshotName]) -> set[SnapshotName]:
    """Finds the files of passes whose input was dumped too."""
    next_pass: dict[str, str] = {}
    announced = set()
    for name in names:
        if name.after and next_pass.get(name.pipeline) == name.after:
            announced.add(name)
        next_pass[name.pipeline] = name.before
    return announced


def _nothing_between(previous: SnapshotName, name: SnapshotName, owner: str = "") -> bool:
    """Whether no pass but `owner` can have run between two files."""
    if name.after not in ("", PIPELINE_START) or previous.number == FIRST:
        return False
    return bool(previous.stage) or previous.before in (PIPELINE_END, name.pipeline, owner)


def _looks_filtered(names: Sequence[SnapshotName]) -> bool:
    """Whether the regex was not `.*`: any other dumps both sides of a pass, changed or not."""
    between = [name for name in names if not name.stage]
    announced = _announced(between)
    announcing = {(name.pipeline, name.after) for name in announced}
    paired = all(
        name in announced
        or (name.pipeline, name.before) in announcing
        or name.before == PIPELINE_END
        for name in between[:-1]
    )
    starts = [name.pipeline for name in between if name.after == PIPELINE_START]
    return paired and (len(starts) > 1 or any(name.pipeline not in starts for name in between))
