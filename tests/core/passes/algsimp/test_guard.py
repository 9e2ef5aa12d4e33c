"""What no algebraic rule may do, whatever its pattern."""

import pytest

from hloviz_core.passes.algsimp import ALGSIMP
from support.rules import answers, assert_declines, assert_rewrites, timeline_of


def test_a_dynamic_shape_further_up_is_left_alone():
    text = """
    sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = f32[] add(a, b) }

    x = f32[<=4,3] parameter(0)
    zero = f32[] constant(0)
    inner = f32[3] reduce(x, zero), dimensions={0}, to_apply=sum
    ROOT outer = f32[] reduce(inner, zero), dimensions={0}, to_apply=sum
    """
    assert_declines(ALGSIMP, text, "x has a dynamic shape")


def test_an_instruction_that_waits_for_another_is_not_bypassed():
    text = """
    x = f32[4] parameter(0)
    first = f32[4] sine(x)
    inner = f32[4] negate(x), control-predecessors={first}
    ROOT outer = f32[4] negate(inner)
    """
    assert_declines(ALGSIMP, text, "inner has control dependencies")


@pytest.mark.parametrize(
    "lines",
    [
        "inner = bf16[] negate(x)\nROOT outer = f32[] negate(inner)",
        "zero = f32[] constant(0)\nROOT sum = bf16[] add(x, zero)",
    ],
)
def test_rounding_hidden_in_mixed_precision_is_kept(lines):
    assert_declines(ALGSIMP, f"x = f32[] parameter(0)\n{lines}", "mixes bf16 and f32")


def test_a_type_without_a_sign_is_not_negated_twice():
    text = "x = f8e8m0fnu[] parameter(0)\ninner = negate(x)\nROOT outer = negate(inner)"
    assert_declines(ALGSIMP, text, "has no sign")


def test_an_ill_typed_operand_is_not_simplified_away():
    text = "x = f32[6] parameter(0)\nwrong = f32[5] reshape(x)\nROOT r = f32[5,1] reshape(wrong)"
    assert not list(timeline_of(ALGSIMP, text))
    assert any("wrong is not valid" in answer.reason for answer in answers(ALGSIMP, text))


def test_assigned_layouts_are_not_mixed():
    text = """
    HloModule m, is_scheduled=true
    ENTRY main {
      x = f32[4,4]{0,1} parameter(0)
      inner = f32[3,3]{1,0} slice(x), slice={[0:3], [0:3]}
      ROOT outer = f32[2,2]{1,0} slice(inner), slice={[0:2], [0:2]}
    }
    """
    assert_declines(ALGSIMP, text, "the new slice would mix them")


def test_a_transpose_that_only_changes_the_layout_stays():
    text = "x = f32[2,3]{0,1} parameter(0)\nROOT t = f32[2,3]{1,0} transpose(x), dimensions={0,1}"
    assert_declines(ALGSIMP, text, "laid out")


@pytest.mark.parametrize(
    ("rule", "lines"),
    [
        ("broadcast_of_iota", "a = s32[3] iota(), iota_dimension=0\nROOT b = s32[1,3] broadcast(a), dimensions={1}"),
        ("reshape_of_iota", "a = s32[1,3] iota(), iota_dimension=0\nROOT b = s32[1,3] reshape(a)"),
        ("reshape_of_broadcast", "a = f32[2,3] broadcast(x), dimensions={1}\nROOT b = f32[2,3] reshape(a)"),
        ("broadcast_of_broadcast", "a = f32[2,3] broadcast(x), dimensions={1}\nROOT b = f32[2,3] broadcast(a), dimensions={0,1}"),
    ],
)  # fmt: skip
def test_the_rules_for_iota_and_broadcast_come_first(rule, lines):
    steps = timeline_of(ALGSIMP, f"x = f32[3] parameter(0)\n{lines}")
    assert [step.rewrite.rule for step in steps] == [rule]


@pytest.mark.parametrize(("element_type", "warns"), [("f32", True), ("s32", False)])
def test_an_inexact_rule_says_so_where_it_meets_floats(element_type, warns):
    text = f"x = {element_type}[] parameter(0)\nROOT r = add(x, {element_type}[] constant(0))"
    (step,) = timeline_of(ALGSIMP, text)
    assert step.rewrite.reason.endswith("(exact only on real numbers)") == warns


def test_what_jax_emits_for_keepdims_collapses():
    assert_rewrites(
        ALGSIMP,
        """
        x = f32[2] parameter(0)
        column = f32[2,1] reshape(x)
        same = f32[2,1] broadcast(column), dimensions={0,1}
        flat = f32[2] reshape(same)
        ROOT rows = f32[2,8] broadcast(flat), dimensions={0}
        """,
        "x = f32[2] parameter(0)\nROOT rows = f32[2,8] broadcast(x), dimensions={0}",
    )
