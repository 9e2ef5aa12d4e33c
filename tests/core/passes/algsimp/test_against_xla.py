"""Real XLA as the yardstick: how much its algsimp removes, and what its own test modules compute."""

import numpy as np
import pytest

from hloviz_core.analysis.verify import verify
from hloviz_core.interpret.arrays import working
from hloviz_core.read import load, parse
from support.dumps import real_dump
from support.rules import timeline_of
from support.shared import records, shared
from support.values import corpus_array
from support.xla_run import xla_results


def size(module):
    return sum(1 for _ in module.walk())


def simplified(pipeline, module):
    timeline = timeline_of(pipeline, module)
    steps = list(timeline)
    return timeline.module, steps


@pytest.mark.parametrize("program", ["attention", "transformer_step"])
def test_removes_nine_tenths_of_what_xla_does(program):
    dump = real_dump(program if program == "attention" else shared(f"programs/{program}.py"))
    first = min(dump.glob("*.before_algsimp.txt"), key=lambda file: (-largest(file), file.name))
    snapshots = sorted(dump.glob(f"{first.name.split('.')[0]}.*.after_*.txt"))
    start = snapshots.index(first)
    end = start + 1 + (".after_dce." in snapshots[start + 2].name)
    assert ".after_algsimp." in snapshots[start + 1].name
    before = size(load(first))
    ours, _ = simplified("algsimp,dce", load(first))
    assert verify(ours) == []
    assert before - size(ours) >= 0.9 * (before - size(load(snapshots[end]))) > 0


def largest(snapshot):
    """The bytes of the module that this is a snapshot of, as it came from JAX."""
    (start,) = snapshot.parent.glob(f"{snapshot.name.split('.')[0]}.*.before_optimizations.txt")
    return start.stat().st_size


def agree(found, expected):
    return all(
        np.allclose(working(ours), working(theirs), 1e-5, 1e-6, equal_nan=True)
        if working(ours).dtype.kind in "fc"
        else np.array_equal(ours, theirs)
        for ours, theirs in zip(found, expected, strict=True)
    )


@pytest.mark.parametrize("stride", [25, pytest.param(1, marks=pytest.mark.exhaustive)])
def test_xla_gets_its_recorded_results_from_our_output(stride):
    judged = 0
    for record in records("unit-results.jsonl.gz")[::stride]:
        before = parse(record["hlo"])
        problems = len(verify(before))
        after, steps = simplified("fix(algsimp,constant_folding)", before)
        assert len(verify(after)) <= problems, record["id"]
        if steps:
            arguments = list(map(corpus_array, record["arguments"]))
            found = xla_results(str(after), arguments)
            # Where a dot overflows, inf or NaN depends on the processor that made the record.
            assert agree(found, map(corpus_array, record["results"])) or agree(
                found, xla_results(record["hlo"], arguments)
            ), record["id"]
            judged += 1
    assert judged >= 10
