"""The passes on real HLO, with XLA as the judge."""

import pytest

from hloviz_core.analysis.verify import verify
from hloviz_core.passes import DEFAULT_PIPELINE, PASSES
from hloviz_core.read import parse
from support.rules import timeline_of
from support.shared import MODELS, model_text, records
from support.values import assert_same, corpus_array
from support.xla import xla_print
from support.xla_run import xla_results

EVERY_PASS = f"{DEFAULT_PIPELINE},reshape-decomposer,layout_normalization,dce"
exhaustive = pytest.mark.exhaustive


def test_no_pass_is_left_out():
    assert all(name in EVERY_PASS for name in PASSES)


@pytest.mark.parametrize("stride", [60, pytest.param(1, marks=exhaustive)])
def test_the_default_pipeline_keeps_what_xla_computes(stride):
    changed = 0
    for record in records("unit-results.jsonl.gz")[::stride]:
        timeline = timeline_of(DEFAULT_PIPELINE, parse(record["hlo"]))
        problems = len(verify(timeline.module))  # a few are invalid on purpose
        for step in timeline:
            assert len(verify(timeline.module)) <= problems, (record["id"], step.rewrite.rule)
        if timeline.position:
            changed += 1
            # Not the recorded results: two of those hang on how XLA happened to round.
            arguments = list(map(corpus_array, record["arguments"]))
            found = xla_results(str(timeline.module), arguments)
            expected = xla_results(record["hlo"], arguments)
            assert_same(found, expected, ulps=16, note=record["id"])
    assert changed


@pytest.mark.parametrize("stride", [20, pytest.param(1, marks=exhaustive)])
def test_every_pass_ends_on_modules_that_may_be_invalid(stride):
    for record in records("unit-modules.jsonl.gz")[::stride]:
        timeline = timeline_of(EVERY_PASS, parse(record["hlo"]))
        was_valid = not verify(timeline.module)
        timeline.seek(10**9)
        assert not (was_valid and verify(timeline.module)), record["id"]


QUICK = ("diffrax", "mha_block", "resnet50")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n.startswith(QUICK) else exhaustive) for n in MODELS]
)
def test_every_pass_runs_to_the_end_of_a_model_and_xla_reads_the_result(name):
    timeline = timeline_of(EVERY_PASS, parse(model_text(name)))
    timeline.seek(10**9)
    assert timeline.position
    assert verify(timeline.module) == []
    assert (
        parse(xla_print(str(timeline.module))).instruction_count
        == timeline.module.instruction_count
    )
