"""Where the time of a compile went: as hloviz measured it, or as the files' times tell."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from glob import escape
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hloviz_core.dump.catalogue import DumpedModule
from hloviz_core.dump.names import FIRST, LAST
from hloviz_core.dump.pipelines import attribute_snapshots
from hloviz_core.dump.reports.notes import read_note

TIMES_ENDING = ".hloviz-times.txt"

_GENERATED = (".o", ".ll", ".ptx")
_OWN_FOLDER = "/hloviz-"  # begins the name of a temporary folder that hloviz had XLA dump into


class PassTime(NamedTuple):
    """One run of a pass, without any passes that it ran itself."""

    name: str
    seconds: float
    snapshot: int | None  # the number of the file that it left; None if it changed nothing
    is_pipeline: bool = False


@dataclass(frozen=True)
class CompileTimes:
    """The seconds of one compile."""

    basis: Literal["measured", "files"]
    passes: tuple[PassTime, ...]  # in the order of their starts
    codegen_seconds: float | None
    seconds: float  # of all, with dumping and the work between passes

    def by_pass(self) -> list[tuple[str, float]]:
        """Each pass with the time of all its runs, the slowest first."""
        totals = defaultdict[str, float](float)
        for each in self.passes:
            if not each.is_pipeline:
                totals[each.name] += each.seconds
        return sorted(totals.items(), key=lambda total: -total[1])

    def run_behind(self, name: str, snapshot: int) -> PassTime | None:
        """The run whose change first shows in this snapshot, which may precede its own."""
        runs = (each for each in self.passes if each.name == name and each.snapshot is not None)
        return next((each for each in runs if (each.snapshot or 0) >= snapshot), None)

    def as_json(self) -> dict[str, object]:
        return {
            "basis": self.basis,
            "passes": [list(each) for each in self.passes],
            "codegen_seconds": self.codegen_seconds,
            "seconds": self.seconds,
        }


def compile_times(module: DumpedModule, dump: Path) -> CompileTimes | None:
    """The times that the dump notes, or else those of its files if they can be trusted."""
    if noted := read_note(module, TIMES_ENDING, _from_json):
        return noted
    options = module.report(".debug_options")
    if options and _OWN_FOLDER in options.text():  # a saved capture, whose files are copies
        return None
    return times_of_files(module, dump)


def times_of_files(module: DumpedModule, dump: Path) -> CompileTimes | None:
    """Gives each pass the time since the file before its own.

    None where the times are whole seconds, as in most archives, or not in the order of writing, as
    after a copy.
    """
    snapshots = module.snapshots
    times = [each.file.modified for each in snapshots]
    if len(times) < 3 or snapshots[0].name.number != FIRST or times != sorted(times):
        return None
    if times[0] == times[-1] or all(each == int(each) for each in times):
        return None
    found = attribute_snapshots([each.name for each in snapshots], module.pass_regex())
    passes = []
    for previous, (name, file) in pairwise(snapshots):
        owner = found[name.number]
        if (owner.is_deduced or not owner.is_marker) and not owner.name.startswith("("):
            passes.append(PassTime(owner.name, file.modified - previous.file.modified, name.number))
    is_whole = snapshots[-1].name.number == LAST
    end = _latest(dump.glob(f"{escape(module.full_name)}.*")) if is_whole and dump.is_dir() else 0
    codegen = end - times[-1] if end > times[-1] else None
    return CompileTimes("files", tuple(passes), codegen, times[-1] - times[0] + (codegen or 0))


def _latest(files: Iterable[Path]) -> float:
    """When the last file of generated code was written."""
    generated = (each for each in files if each.name.removesuffix(".gz").endswith(_GENERATED))
    return max((each.lstat().st_mtime for each in generated), default=0)


def _from_json(found: dict[str, Any]) -> CompileTimes:
    passes = (
        PassTime(str(name), _seconds(seconds), None if file is None else int(file), bool(nests))
        for name, seconds, file, nests in found["passes"]
    )
    codegen = found["codegen_seconds"]
    return CompileTimes(
        "measured" if found["basis"] == "measured" else "files",
        tuple(passes),
        None if codegen is None else _seconds(codegen),
        _seconds(found["seconds"]),
    )


def _seconds(value: Any) -> float:
    if not 0 <= float(value) < math.inf:
        raise ValueError(value)
    return float(value)
