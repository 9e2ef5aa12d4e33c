"""Differential tests on seeded random modules. Integers must keep every bit."""

import numpy as np
import pytest

from hloviz_core.check.checker import Checker
from hloviz_core.interpret.arrays import dtype_of
from hloviz_core.interpret.machine import evaluate
from hloviz_core.passes.algsimp import ALGSIMP
from support.near_patterns import FLOAT_TYPES, INTEGER_TYPES, near_patterns
from support.rules import module_of, run, timeline_of
from support.xla_run import XlaFailure, xla_results, xla_run

PIPELINE = "fix(algsimp,constant_folding)"
INEXACT = {rule.name for rule in ALGSIMP.rules if not rule.exact}


def seeds(quick, exhaustive):
    return pytest.mark.parametrize(
        "seeds",
        [range(quick), pytest.param(range(quick, exhaustive), marks=pytest.mark.exhaustive)],
        ids=["quick", "exhaustive"],
    )


def integers_for(module, seed):
    """Small ones, which are indices in range, mixed with ones that wrap."""
    rng = np.random.default_rng(seed)
    arguments = []
    for shape in (each.shape for each in module.entry.parameters):
        small, large = (rng.integers(-bound, bound, shape.dims) for bound in (3, 1 << 62))
        mixed = np.where(rng.random(shape.dims) < 0.7, small, large)
        arguments.append(mixed.astype(dtype_of(shape.element_type)))
    return arguments


def assert_layouts_agree(module):
    """As layout assignment leaves them: these opcodes cannot change a layout."""
    for each in module.entry:
        if each.opcode in ("add", "select", "slice", "pad", "concatenate", "reverse"):
            for operand in (module.entry[name].shape for name in each.operands):
                if operand.size > 1 and 1 not in operand.dims:
                    assert operand.minor_to_major == each.shape.minor_to_major, module


@seeds(300, 2500)
@pytest.mark.parametrize("with_layouts", [False, True])
def test_integers_keep_their_values(seeds, with_layouts):
    fired = set()
    for seed in seeds:
        text = near_patterns(seed, INTEGER_TYPES, with_layouts)
        before, timeline = module_of(text), run(PIPELINE, text)
        arguments = integers_for(before, seed)
        expected, found = (evaluate(each, arguments) for each in (before, timeline.module))
        np.testing.assert_array_equal(found, expected, text, strict=True)
        assert_layouts_agree(timeline.module)
        fired.update(step.rewrite.rule for step in timeline.history.steps)
    assert len(fired) >= 45


@seeds(60, 600)
def test_only_rules_that_say_so_are_inexact_on_floats(seeds):
    checked = 0
    for seed in seeds:
        text = near_patterns(seed, (*FLOAT_TYPES, "f32", "f32", "s16", "pred"))
        timeline = timeline_of(PIPELINE, text)
        for step in timeline:
            verdict = Checker().check(timeline.module, step.rewrite)
            if verdict.status == "unchecked" and "NaN or overflow hides" in verdict.reason:
                continue
            allowed = ("same", "inexact") if step.rewrite.rule in INEXACT else ("same",)
            assert verdict.status in allowed, (step.rewrite.rule, verdict.lines(), text)
            checked += 1
    assert checked > len(seeds)


@seeds(15, 200)
def test_xla_gives_the_same_integers(seeds):
    judged = 0
    for seed in seeds:
        text = near_patterns(seed, INTEGER_TYPES)
        arguments = integers_for(module_of(text), seed)
        (expected,) = xla_run([(text, arguments)], disabled_passes="algsimp")
        if not isinstance(expected, XlaFailure):
            after = str(run(PIPELINE, text).module)
            (found,) = xla_results(after, arguments, disabled_passes="algsimp")
            np.testing.assert_array_equal(found, expected[0], text, strict=True)
            judged += 1
    assert judged > 0.8 * len(seeds)
