"""Finds what is missing from the record of a compile. Each gap is told in a sentence."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from hloviz_core.dump.names import FIRST, LAST
from hloviz_core.dump.pipelines import attribute_snapshots
from hloviz_core.dump.runs import Snapshot
from hloviz_core.dump.snapshots import whole_text
from hloviz_core.errors import HloError, unless_damaged

_MATCHES_EVERY_NAME = (".*", ".+")


def missing_files(snapshots: Sequence[Snapshot]) -> Iterator[str]:
    """Tells what the files' numbers show to be missing before the last of them."""
    numbers = [snapshot.name.number for snapshot in snapshots]
    if numbers[0] != FIRST:
        yield "the dump lacks the module before optimization, which is the program as written"
    between = [number for number in numbers if FIRST < number < LAST]
    if not between:
        yield (
            "no pass was dumped, so changes cannot be credited to passes. "
            "Use `hloviz record`, or add --xla_dump_hlo_pass_re=.* to XLA_FLAGS"
        )
    missing = [
        f"{low + 1:04}" if high == low + 2 else f"{low + 1:04} to {high - 1:04}"
        for low, high in pairwise([FIRST, *between])
        if high > low + 1
    ]
    if missing:
        yield (
            f"the dump has a gap: files are missing ({', '.join(missing)}). "
            "What changed there cannot be credited to one pass"
        )


def missing_end(snapshots: Sequence[Snapshot]) -> Iterator[str]:
    if (last := snapshots[-1]).name.number != LAST:
        yield f"the dump ends with {last.file.name}, and lacks the module after optimization"


def unreadable_files(snapshots: Sequence[Snapshot]) -> Iterator[str]:
    """Tells of the snapshots that are cut off or cannot be read. It parses none."""
    errors: list[HloError] = []
    for snapshot in snapshots:
        # A proto takes a child process to read, so only a likely victim of a crash is tried.
        if snapshot.name.is_text or not snapshot.file.size or snapshot is snapshots[-1]:
            with unless_damaged(errors.append):
                whole_text(snapshot)
    if len(errors) > 1:
        yield f"{len(errors):,} snapshots cannot be read. Of these, {errors[0]}"
    elif errors:
        yield str(errors[0])


def undumped_passes(
    snapshots: Sequence[Snapshot], pass_regex: str | None, pipeline_regex: str | None
) -> Iterator[str]:
    """Tells of the regexes that kept passes out of the dump. None is one that is not recorded."""
    if pipeline_regex and pipeline_regex not in _MATCHES_EVERY_NAME:
        yield f"--xla_dump_hlo_pipeline_re={pipeline_regex} left the other pipelines out"
    if pass_regex not in _MATCHES_EVERY_NAME:
        passes = attribute_snapshots([snapshot.name for snapshot in snapshots], pass_regex)
        if any(each.name.startswith("(undumped") for each in passes.values()):
            yield "only some passes were dumped. Dump with --xla_dump_hlo_pass_re=.* to see all"
