"""Tells apart the runs that wrote into one directory, and refuses those that are interleaved.

A file's name holds no process id, so a second run overwrites some of the first one's files.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from hloviz_core.dump.names import FIRST, LAST, SnapshotName
from hloviz_core.dump.storage import StoredFile
from hloviz_core.errors import HloError, unless_damaged

_CLOCK_STEP = 2.0  # seconds: a zip archive keeps times no finer than this
_HEADER_BYTES = 1 << 14
_COMPARED_SHAPES = 32  # few enough to fit into that many bytes, whatever their layouts
_PARAMETERS = re.compile(rb"\A[^\n]*?entry_computation_layout=\{\(([^\n]*?)(?:\)->|\Z)")
_SHAPE = re.compile(rb"\w+\[[\d,]*\]")


class Snapshot(NamedTuple):
    name: SnapshotName
    file: StoredFile


def by_timestamp(snapshots: list[Snapshot]) -> Iterable[list[Snapshot]]:
    """Groups snapshots into runs by the timestamps in their names, if a number occurs twice."""
    if len({(each.name.number, each.name.is_text) for each in snapshots}) == len(snapshots):
        return [snapshots]
    runs = defaultdict(list)
    for snapshot in snapshots:
        runs[snapshot.name.timestamp].append(snapshot)
    return runs.values()


def latest_run(snapshots: list[Snapshot]) -> list[Snapshot]:
    """Leaves out what an earlier run left behind, where the files' times show that plainly.

    The latest run overwrote the first file, and then wrote each number once and in order. Times
    that copying has changed do not look like that. `snapshots` must be sorted by number.
    """
    start = snapshots[0].file.modified
    newer = [each for each in snapshots if each.file.modified >= start]
    older = [each for each in snapshots if each.file.modified < start]
    numbers = [each.name.number for each in newer if each.name.number != LAST]
    is_one_run = numbers == list(range(FIRST, len(numbers) - 1)) and all(
        a.file.modified <= b.file.modified for a, b in pairwise(newer)
    )
    if not older or not is_one_run or len(newer) == 1:
        return snapshots
    if {each.name.number for each in older} & {each.name.number for each in newer}:
        return newer
    # Every file was overwritten up to where the latest run stopped.
    stopped = newer[-1].name.number < older[0].name.number
    is_stale = all(each.file.modified < start - _CLOCK_STEP for each in older)
    return newer if stopped and is_stale else snapshots


def refuse_mixed_runs(module: str, snapshots: Sequence[Snapshot]) -> None:
    """Raises if the snapshots come from several compiles, since steps between them are invented."""
    if sign := shared_number(snapshots) or _other_parameters(snapshots):
        raise HloError(
            f"{module}: the dump mixes runs that cannot be told apart: {sign}. "
            "Record again into an empty directory with hloviz record, which keeps processes "
            "apart, or add --xla_dump_include_timestamp to XLA_FLAGS"
        )


def shared_number(snapshots: Sequence[Snapshot]) -> str | None:
    """Names two files that have one number, if there are any."""
    for a, b in pairwise(snapshots):
        if a.name.number == b.name.number:
            return f"{a.file.name} has the same number as {b.file.name}"
    return None


def _other_parameters(snapshots: Sequence[Snapshot]) -> str | None:
    """Names a file of another compile. Only partitioning changes the parameters' shapes, once."""
    known = [(shapes, each) for each in snapshots if (shapes := _parameter_shapes(each))]
    stretches = [list(group) for _, group in groupby(known, lambda each: each[0])]
    seen = set()
    for before, after in pairwise(stretches):
        (old, last), (new, first) = before[-1], after[0]
        seen.add(old)
        if new in seen or (len(old) == len(new) and not _may_be_partitioned(last.file)):
            return f"{last.file.name} and {first.file.name} have different parameters"
    return None


def _parameter_shapes(snapshot: Snapshot) -> tuple[bytes, ...]:
    """Reads the first parameters' shapes from the header. Empty where it does not give them."""
    found = None
    with unless_damaged():  # replaying reports it
        found = _PARAMETERS.match(snapshot.file.read(_HEADER_BYTES))
    if not found:
        return ()
    shapes = _SHAPE.findall(found[1])
    is_enough = found[0].endswith(b"->") or len(shapes) >= _COMPARED_SHAPES
    return tuple(shapes[:_COMPARED_SHAPES]) if is_enough else ()


def _may_be_partitioned(file: StoredFile) -> bool:
    content = file.read()
    return b"num_partitions=" in content or b"sharding=" in content
