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

SCHEDULING = "scheduling"


class Credit(NamedTuple):
    """Who made whatever a snapshot has that the one before it lacks."""

    name: str  # in parentheses where no one pass can be named
    pipeline: tuple[str, ...]
    is_marker: bool = False  # no pass has just ended, so the snapshot is mostly a repeat


@dataclass
class _Run:
    """One run of a pipeline, or of a pass that writes files from inside."""

    name: str
    items: list[SnapshotName | _Run] = field(default_factory=list)

    @property
    def last_file(self) -> SnapshotName:
        return next(item for item in reversed(self.items) if not isinstance(item, _Run))


def credit_snapshots(names: Sequence[SnapshotName], regex: str | None) -> dict[int, Credit]:
    """By the snapshots' numbers. `regex` is the one that chose the passes to dump, if known."""
    numbered = [name for name in names if FIRST < name.number < LAST]
    credits = dict(_credit_within(_tree(numbered), (), None))
    filtered = _looks_filtered(numbered) if regex is None else regex != ".*"
    announced = _announced(numbered)
    for previous, name in pairwise(names):
        if name.number == LAST:
            complete = numbered and (not filtered or _nothing_between(previous, name, None))
            credits[LAST] = Credit(
                "(after the last pass)" if complete else _ALL[bool(numbered)], (), True
            )
            continue
        credit = credits[name.number]
        if name.number > previous.number + 1:
            credits[name.number] = uncertain(credit, "missing files")
        elif filtered and not (name in announced or _nothing_between(previous, name, credit)):
            credits[name.number] = uncertain(credit, "undumped passes")
    return credits


_ALL = ("(all passes)", "(undumped passes at the end)")


def uncertain(credit: Credit, others: str) -> Credit:
    """The credit for changes that may as well come from other passes."""
    return credit._replace(name=f"({others} up to {credit.name.strip('()')})")


def _tree(names: Sequence[SnapshotName]) -> _Run:
    top = _Run("")
    for name in names:
        run = None if name.after == PIPELINE_START else _resume(top, name)
        if run is None:
            run = _Run(name.pipeline)
            _announcer(top, name.pipeline).items.append(run)
        run.items.append(name)
    return top


def _open_runs(top: _Run) -> list[_Run]:
    """The latest run at each depth, outermost first."""
    runs = [top]
    while runs[-1].items and isinstance(inner := runs[-1].items[-1], _Run):
        runs.append(inner)
    return runs


def _announcer(top: _Run, pipeline: str) -> _Run:
    """The run whose last file names this pipeline as its next pass, else the top."""
    return next((run for run in _open_runs(top)[:0:-1] if run.last_file.before == pipeline), top)


def _resume(top: _Run, name: SnapshotName) -> _Run | None:
    """The run that this file goes on with. It takes in the runs that started since."""
    for index in reversed(range(len(top.items))):
        for run in _open_runs(_Run("", [top.items[index]]))[:0:-1]:
            if run.name == name.pipeline and run.last_file.before != PIPELINE_END:
                run.items += top.items[index + 1 :]
                del top.items[index + 1 :]
                return run
        if name.stage and _has_pass_files(top.items[index]):
            break
    return None


def _has_pass_files(item: SnapshotName | _Run) -> bool:
    return isinstance(item, _Run) and item.last_file.after not in ("", PIPELINE_START)


def _credit_within(
    run: _Run, path: tuple[str, ...], owner: str | None
) -> Iterator[tuple[int, Credit]]:
    """`owner` is the pass that runs this pipeline as a part of its own work."""
    labels = _labels(run.items)
    for index, item in enumerate(run.items):
        if isinstance(item, _Run):
            inner_owner = _owner(run.items[index:])
            outer = (inner_owner,) if inner_owner and inner_owner != item.name else ()
            yield from _credit_within(item, (*path, *outer, *labels[index]), inner_owner or owner)
        elif item.stage:
            yield item.number, Credit(item.pipeline, (*path, item.stage))
        elif item.after == PIPELINE_START:
            inside = path[: path.index(owner) + 1] if owner in path else path[:-1]
            yield item.number, Credit(owner or _unowned(item), inside, True)
        else:
            previous = run.items[index - 1]
            repeats = isinstance(previous, _Run) and previous.name == item.after
            yield item.number, Credit(item.after, path, repeats)


def _labels(items: Sequence[SnapshotName | _Run]) -> list[tuple[str, ...]]:
    """For each run its name, and its iteration where the same pipeline runs again at once."""
    labels: list[tuple[str, ...]] = []
    for name, group in groupby(items, lambda item: item.name if isinstance(item, _Run) else ""):
        count = len(list(group))
        labels += [(name, f"iteration {i + 1}") if count > 1 else (name,) for i in range(count)]
    return labels


def _owner(items: Sequence[SnapshotName | _Run]) -> str | None:
    """The pass around the first of these items, a run that changed something.

    Were that run a pass of the enclosing pipeline, the next file there would be named after it.
    """
    inner: list[_Run] = []
    for item in items:
        if not isinstance(item, _Run):
            if any(run.name == item.after for run in inner):
                return None
            return item.after if _has_pass_files(inner[0]) else None
        inner.append(item)
    return None


def _unowned(start: SnapshotName) -> str:
    """Scheduling is no pass and has no file: it first shows in the pipeline that follows it."""
    follows_scheduling = "schedul" in start.pipeline and not start.pipeline.startswith("pre")
    return SCHEDULING if follows_scheduling else f"(before {start.pipeline})"


def _announced(names: Sequence[SnapshotName]) -> set[SnapshotName]:
    """The files of passes whose input was dumped too."""
    next_pass: dict[str, str] = {}
    announced = set()
    for name in names:
        if name.after and next_pass.get(name.pipeline) == name.after:
            announced.add(name)
        next_pass[name.pipeline] = name.before
    return announced


def _nothing_between(previous: SnapshotName, name: SnapshotName, credit: Credit | None) -> bool:
    if name.after not in ("", PIPELINE_START):
        return False
    if previous.number == FIRST:
        return False
    owner = credit.name if credit else ""
    return bool(previous.stage) or previous.before in (PIPELINE_END, name.pipeline, owner)


def _looks_filtered(names: Sequence[SnapshotName]) -> bool:
    """Any regex but `.*` dumps both sides of each pass that it matches, changed or not."""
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
