"""No step of our own passes is wrong."""

import pytest

from hloviz_core.check.checker import Checker
from hloviz_core.passes import DEFAULT_PIPELINE
from hloviz_core.read import parse
from support.random_modules import random_module
from support.rules import timeline_of
from support.shared import records

PIPELINES = [DEFAULT_PIPELINE, "reshape-decomposer,layout_normalization"]
exhaustive = pytest.mark.exhaustive


def assert_all_right(modules, pipeline):
    checker, count = Checker(), 0
    for name, module in modules:
        timeline = timeline_of(pipeline, module)
        for step in timeline:
            verdict = checker.check(timeline.module, step.rewrite)
            assert verdict.status in ("same", "inexact"), (name, step.rewrite.rule, verdict)
            count += 1
    assert count > 10


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 100), marks=exhaustive)])
def test_on_random_modules_with_random_layouts(seeds, pipeline):
    assert_all_right(((seed, random_module(seed)) for seed in seeds), pipeline)


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("stride", [10, pytest.param(1, marks=exhaustive)])
def test_on_the_modules_of_xlas_tests(stride, pipeline):
    cases = records("unit-results.jsonl.gz")[::stride]
    assert_all_right(((case["id"], parse(case["hlo"])) for case in cases), pipeline)
