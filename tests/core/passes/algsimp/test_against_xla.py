"""Real XLA as the yardstick for how much algsimp removes."""

import pytest

from hloviz_core.analysis.verify import verify
from hloviz_core.read import load
from support.dumps import real_dump
from support.rules import timeline_of
from support.shared import shared


def size(module):
    return sum(1 for _ in module.walk())


@pytest.mark.parametrize("program", ["attention", "transformer_step"])
def test_removes_nine_tenths_of_what_xla_does(program):
    dump = real_dump(program if program == "attention" else shared(f"programs/{program}.py"))
    first = min(
        dump.glob("*.before_algsimp.txt"), key=lambda file: (-size_at_start(file), file.name)
    )
    snapshots = sorted(dump.glob(f"{first.name.split('.')[0]}.*.after_*.txt"))
    start = snapshots.index(first)
    end = start + 1 + (".after_dce." in snapshots[start + 2].name)
    assert ".after_algsimp." in snapshots[start + 1].name
    before = size(load(first))
    timeline = timeline_of("algsimp,dce", load(first))
    assert list(timeline)
    ours = timeline.module
    assert verify(ours) == []
    assert before - size(ours) >= 0.9 * (before - size(load(snapshots[end]))) > 0


def size_at_start(snapshot):
    """The bytes of the module that this is a snapshot of, as it came from JAX."""
    (start,) = snapshot.parent.glob(f"{snapshot.name.split('.')[0]}.*.before_optimizations.txt")
    return start.stat().st_size
