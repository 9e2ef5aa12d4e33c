"""XLA's unit-test modules, against what jaxlib computed for them."""

import numpy as np
import pytest

import hloviz
from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import working
from support.shared import records
from support.values import assert_same, corpus_array, our_results

_ENDLESS = "the loop's condition is always true; XLA deletes the loop, and we refuse it"
_SPARSE = "XLA's CPU backend ignores sparsity_config, and we refuse it"

EXPLAINED = {
    "hlo_ordering_test.cc::RootNotLastInstruction#3": _ENDLESS,
    "value_range_test.cc::MultiplyValuePassedToLoop#3": _ENDLESS,
    "while_loop_simplifier_test.cc::FlattenNestedTuple#15": _ENDLESS,
    "while_loop_simplifier_test.cc::FlattenNestedTupleWithOriginalValue#42": _ENDLESS,
    "while_loop_simplifier_test.cc::OnlyConstantsInLoopCarry#16": _ENDLESS,
    "while_loop_simplifier_test.cc::OnlyConstantsInLoopCarryWithOriginalValue#17": _ENDLESS,
    "while_util_test.cc::MakeInstructionLiveInWithOriginalValue#1": _ENDLESS,
    "hlo_parser_test.cc::SparsityConfig_RHSOnly#388": _SPARSE,
    "hlo_parser_test.cc::SparsityConfig_Both#389": _SPARSE,
    "hlo_parser_test.cc::WindowRhsReversalWrongSize#221": "rhs_reversal is too short for the window, so we refuse it",
    "alias_info_test.cc::DUSFusionWithOutputOperandAliasing#8": "XLA's result lacks the five updated elements",
    "elemental_ir_emitter_test.cc::DivideComplexNumbersWithFiniteNormRhs#5": (
        "(nan, inf) / (1, 1) of constants is NaN in XLA; of parameters it is infinite, as ours is"
    ),
    "float_normalization_test.cc::BF16DotTuple#14": "XLA skips the rounding to bf16 before a convert to f32",
    "instruction_fusion_test.cc::DoesNotFuseInsideSortComparator#27": "the sort is not stable, and has ties",
    "sort_utils_test.cc::MatchNonParameterArithmeticReturnsMinusOne#6": "the comparator is no ordering",
}


def agrees(record):
    expected = list(map(corpus_array, record["results"]))
    # jaxlib compiled these by way of StableHLO, which has no place for the annotation.
    text = record["hlo"].replace("known_trip_count", "lost")
    try:
        ours = our_results(text, map(corpus_array, record["arguments"]))
        assert len(ours) == len(expected)
        for found, wanted in zip(ours, expected, strict=True):
            assert_same([found], [wanted], ulps=2 if wanted.itemsize < 4 else 32, least_scale=0.1)
    except (HloError, AssertionError):
        return False
    return True


def test_every_result_agrees_or_is_explained():
    corpus = records("unit-results.jsonl.gz")
    others = {record["id"].rpartition("/")[2] for record in corpus if not agrees(record)}
    assert others == set(EXPLAINED)
    assert len(others) <= len(corpus) // 100


@pytest.mark.parametrize("step", [10, pytest.param(1, marks=pytest.mark.exhaustive)])
def test_a_first_nan_is_found_exactly_where_a_result_has_one(step):
    random, found = np.random.default_rng(0), 0
    for record in records("unit-results.jsonl.gz")[::step]:
        arguments = list(map(corpus_array, record["arguments"]))
        for array in arguments:
            if array.size and array.dtype.kind not in "biu" and array.itemsize > 1:
                array.flat[random.integers(array.size)] = random.choice([np.nan, np.inf, 6e4, 0])
        module, named = (
            hloviz.parse(record["hlo"]),
            {f"arr_{i}": x for i, x in enumerate(arguments)},
        )
        try:
            results = hloviz.run(module, named).results
        except HloError:
            continue
        answer = hloviz.first_nan(module, named)
        is_finite = all(np.isfinite(working(each.array)).all() for each in results)
        assert (answer.first_nan is None) == is_finite, record["id"]
        found += bool(str(answer) and answer.to_json()["first_nan"])
    assert found > 300 // step
