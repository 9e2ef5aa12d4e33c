"""Sorts the files of a dump into modules, each with one run's snapshots in order."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from hloviz_core.dump.names import FIRST, LAST, SnapshotName, parse_name, report_module_id
from hloviz_core.dump.storage import StoredFile

_PASS_REGEX = re.compile(rb'^xla_dump_hlo_pass_re: "(.*)"$', re.MULTILINE)


class Snapshot(NamedTuple):
    name: SnapshotName
    file: StoredFile


@dataclass
class DumpedModule:
    name: str  # unique in the dump
    snapshots: list[Snapshot]
    reports: list[StoredFile]  # the files beside the snapshots: flags, buffers, fusion decisions
    warnings: list[str] = field(default_factory=list)  # those that the files' names give

    @property
    def size(self) -> int:
        """The bytes of its largest snapshot."""
        return max(snapshot.file.size for snapshot in self.snapshots)

    @property
    def full_name(self) -> str:
        """As its files' names start, with their folder."""
        name, file = self.snapshots[0]
        parts = (name.timestamp, f"module_{name.module_id:04}", name.module)
        return f"{file.folder}/{'.'.join(filter(None, parts))}".lstrip("/")

    def report(self, ending: str) -> StoredFile | None:
        """The file beside the snapshots whose name ends so, such as `-live-range.txt`."""
        return next((file for file in self.reports if file.name.endswith(ending)), None)

    def pass_regex(self) -> str | None:
        """The value of --xla_dump_hlo_pass_re, where XLA recorded it."""
        options = self.report(".debug_options")
        found = options and _PASS_REGEX.search(options.read())
        return found[1].decode(errors="replace") if found else None


def is_wanted(file_name: str) -> bool:
    return parse_name(file_name) is not None or report_module_id(file_name) is not None


def catalogue(files: Iterable[StoredFile]) -> list[DumpedModule]:
    """Largest first."""
    by_id: dict[tuple[str, int], list[Snapshot]] = defaultdict(list)
    reports = defaultdict(list)
    for file in sorted(files, key=lambda file: file.name):
        if name := parse_name(file.name):
            by_id[file.folder, name.module_id].append(Snapshot(name, file))
        else:
            reports[file.folder, report_module_id(file.name)].append(file)
    modules = [
        module
        for key, snapshots in by_id.items()
        for run in _by_timestamp(snapshots)
        for module in _modules_with_one_id(run, reports[key])
    ]
    _make_names_unique(modules)
    return sorted(modules, key=lambda module: (-module.size, module.name))


def _by_timestamp(snapshots: list[Snapshot]) -> Iterable[list[Snapshot]]:
    """Timestamps tell runs apart, but only a number that occurs twice shows a second run."""
    if len({(each.name.number, each.name.is_text) for each in snapshots}) == len(snapshots):
        return [snapshots]
    runs = defaultdict(list)
    for snapshot in snapshots:
        runs[snapshot.name.timestamp].append(snapshot)
    return runs.values()


def _modules_with_one_id(
    snapshots: list[Snapshot], reports: list[StoredFile]
) -> Iterable[DumpedModule]:
    names = sorted({snapshot.name.module for snapshot in snapshots} - {""})
    names = names or [f"module_{snapshots[0].name.module_id:04}"]
    for name in names:
        own = [snapshot for snapshot in snapshots if snapshot.name.module in (name, "")]
        module = DumpedModule(name, _in_one_format(own), reports)
        if others := [other for other in names if other != name]:
            module.warnings.append(
                f"the dump mixes runs: {others[0]} has the same module number. "
                "Dump into an empty directory."
            )
        _keep_newest_run(module)
        module.warnings += _gaps([snapshot.name.number for snapshot in module.snapshots])
        yield module


def _in_one_format(snapshots: list[Snapshot]) -> list[Snapshot]:
    """Where a snapshot is there both as text and as a proto, the text."""
    as_text = {snapshot.name.number for snapshot in snapshots if snapshot.name.is_text}
    return [each for each in snapshots if each.name.is_text or each.name.number not in as_text]


def _keep_newest_run(module: DumpedModule) -> None:
    """A later run overwrites the first file, so files older than that are left from another."""
    oldest_first = sorted(module.snapshots, key=lambda snapshot: snapshot.file.modified)
    newest = {snapshot.name.number: snapshot for snapshot in oldest_first}
    kept = [newest[number] for number in sorted(newest)]
    if len(kept) < len(oldest_first):
        shared = next(each for each in module.snapshots if each is not newest[each.name.number])
        start = kept[0].file.modified
        if all(
            snapshot.file.modified >= start for snapshot in (newest[shared.name.number], kept[-1])
        ):
            kept = [snapshot for snapshot in kept if snapshot.file.modified >= start]
        module.warnings.append(
            f"the dump mixes runs: {shared.file.name} has the same number as "
            f"{newest[shared.name.number].file.name}. Only the newer files are used, by their "
            "times. Dump into an empty directory to be sure."
        )
    module.snapshots = kept


def _gaps(numbers: list[int]) -> list[str]:
    between = [number for number in numbers if FIRST < number < LAST]
    if not between:
        return [
            "no pass was dumped, so changes cannot be credited to passes. "
            "Use `hloviz record`, or add --xla_dump_hlo_pass_re=.* to XLA_FLAGS."
        ]
    gaps = [
        f"{low + 1:04}" if high == low + 2 else f"{low + 1:04} to {high - 1:04}"
        for low, high in pairwise([FIRST, *between])
        if high > low + 1
    ]
    if not gaps:
        return []
    return [
        f"the dump has a gap: files are missing ({', '.join(gaps)}). "
        "What changed there cannot be credited to one pass."
    ]


def _make_names_unique(modules: list[DumpedModule]) -> None:
    """A function that is compiled twice gives two modules of one name."""
    counts = Counter(module.name for module in modules)
    full_names = {id(module): module.full_name for module in modules}
    stems = Counter(name.rpartition("/")[2] for name in full_names.values())
    for module in modules:
        if counts[module.name] > 1:
            stem = full_names[id(module)].rpartition("/")[2]
            module.name = stem if stems[stem] == 1 else full_names[id(module)]
