"""Reads snapshots, and tells one that XLA did not finish writing."""

from __future__ import annotations

import re
from collections.abc import Sequence

from hloviz_core.dump.names import FIRST, LAST
from hloviz_core.dump.runs import Snapshot
from hloviz_core.errors import HloError, unless_damaged
from hloviz_core.ir import Module
from hloviz_core.read.loading import text_of
from hloviz_core.read.parser import Memo, parse_module

ENDS_EARLY = "the dump ends early"

_ENTRY = re.compile(r"^\s*ENTRY\s", re.MULTILINE)
_CLOSING = re.compile(r"\n[ \t]*\}")


def whole_text(snapshot: Snapshot) -> str:
    """The snapshot as text. Raises if it is cut off, lest its missing end pass for a change."""
    return _whole_text(snapshot.file.name, snapshot.file.read())


def read_snapshot(snapshot: Snapshot, memo: Memo | None = None) -> Module:
    return parse_snapshot(snapshot.file.name, snapshot.file.read(), memo)


def parse_snapshot(name: str, content: bytes, memo: Memo | None = None) -> Module:
    """Reads the content of the snapshot that has this file name."""
    return parse_module(_whole_text(name, content), name, memo)


def _whole_text(name: str, content: bytes) -> str:
    text = text_of(content, name)
    entry = text.rfind("\nENTRY ")
    if entry < 0 and (found := _ENTRY.search(text)):
        entry = found.start()
    if entry >= 0 and text.endswith(("\n}\n", "\n}\n\n")):
        return text  # as nearly all end, which spares a search through the whole entry
    if entry < 0 or not _CLOSING.search(text, max(entry, text.rfind("{\n", entry))):
        raise HloError(f"{name} is cut off: the compiler may have crashed, or the disk filled")
    return text


def usable_snapshots(dumped: Sequence[Snapshot]) -> tuple[list[Snapshot], list[str]]:
    """Gives the snapshots without the cut-off ones at the end, and warnings on that end."""
    snapshots, errors = list(dumped), list[HloError]()
    while len(snapshots) > 1:  # a full disk leaves every later file empty
        with unless_damaged(errors.append):
            whole_text(snapshots[-1])
            break
        snapshots.pop()
    if errors:
        files = f"{len(errors)} files are" if errors[1:] else "file is"
        return snapshots, [f"the last {files} left out: {errors[-1]}"]
    if FIRST < snapshots[-1].name.number < LAST:
        stop = "The compile may have failed or been stopped after that."
        return snapshots, [f"{ENDS_EARLY}, with {snapshots[-1].file.name}. {stop}"]
    return snapshots, []
