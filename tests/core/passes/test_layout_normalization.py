import numpy as np
import pytest

from hloviz_core.interpret.machine import evaluate
from support.rules import assert_declines, assert_rewrites, module_of, run
from support.shared import records

PASS = "layout_normalization"


def work_in(module):
    """Each instruction that does some, with no name and no operands."""
    idle = ("bitcast", "constant", "parameter")
    return [f"{i.shape} {i.opcode}{i.attributes}" for i in module.entry if i.opcode not in idle]


def test_the_expectations_of_xla():
    for case in records("layout-normalization.jsonl"):
        expected = [
            f"{each['shape']} {each['opcode']}, {each['attribute']}".removesuffix(", ")
            for each in case["expect"]
        ]
        assert work_in(run(PASS, case["hlo"]).module) == expected, case["id"]


def test_a_bitcast_pair_is_made_and_then_pushed_down():
    timeline = assert_rewrites(
        PASS,
        "x = f32[2,3]{0,1} parameter(0)\n a = f32[2,3]{0,1} abs(x)",
        "x = f32[2,3]{0,1} parameter(0)\n n = f32[3,2] bitcast(x)\n a = f32[3,2] abs(n)\n b = f32[2,3]{0,1} bitcast(a)",
    )
    assert [s.rewrite.rule for s in timeline.history.steps] == ["bitcast_pair", "normalize_unary"]
    assert run(PASS, timeline.module).position == 0


@pytest.mark.parametrize(
    ("operand", "root", "work"),
    [
        ("f32[2,1,3]{0,1,2}", "s8[2,1,3]{0,1,2} convert(x)", ["s8[3,2]{1,0} convert"]),
        ("f32[2,3]{0,1}", "u32[2,3]{0,1} bitcast-convert(x)", ["u32[3,2]{1,0} bitcast-convert"]),
        (
            "f32[2,3]{0,1}",
            "f32[2,3]{0,1} reduce-precision(x), exponent_bits=5, mantissa_bits=2",
            ["f32[3,2]{1,0} reduce-precision, exponent_bits=5, mantissa_bits=2"],
        ),
        (
            "f32[2,3]{0,1}",
            "pred[2,3]{0,1} compare(x, x), direction=LE, type=TOTALORDER",
            ["pred[3,2]{1,0} compare, direction=LE, type=TOTALORDER"],
        ),
        ("f32[2,3]{0,1:S(1)}", "f32[2,3]{0,1:S(1)} add(x, x)", ["f32[3,2]{1,0:S(1)} add"]),
        (
            "f32[2,3]{0,1}",
            "f32[2,3,1,4]{0,1,2,3} broadcast(x), dimensions={0,1}",
            ["f32[4,3,2]{2,1,0} broadcast, dimensions={1,2}"],
        ),
        # Sorting the dimensions, with no transpose, would swap the two axes of x.
        (
            "f32[2,2]{0,1}",
            "f32[2,2,4]{2,1,0} broadcast(x), dimensions={0,1}",
            [
                "f32[2,2]{1,0} transpose, dimensions={1,0}",
                "f32[2,2,4]{2,1,0} broadcast, dimensions={0,1}",
            ],
        ),
        ("f32[6,4]{0,1}", "f32[2,3,1,4]{1,0,2,3} reshape(x)", ["f32[4,2,3]{2,1,0} reshape"]),
        # This permutation is not its own inverse, so it matters which way it is read.
        ("f32[2,3,4]{2,1,0}", "f32[3,4,2]{1,0,2} transpose(x), dimensions={1,2,0}", []),
        (
            "f32[2,3,4]{1,0,2}",
            "f32[3,4,2]{2,1,0} transpose(x), dimensions={1,2,0}",
            ["f32[3,4,2]{2,1,0} transpose, dimensions={2,0,1}"],
        ),
        (
            "f32[2,1,3]{2,1,0}",
            "f32[2,1,3]{0,2,1} copy(x)",
            ["f32[3,2]{1,0} transpose, dimensions={1,0}"],
        ),
        (
            "f32[2,1,3]{0,1,2}",
            "f32[2,1,3]{0,1,2} reverse(x), dimensions={0,1}",
            ["f32[3,2]{1,0} reverse, dimensions={1}"],
        ),
        (
            "f32[1,1,3]{0,1,2}",
            "f32[2,1,3]{0,1,2} concatenate(x, x), dimensions={0}",
            ["f32[3,2]{1,0} concatenate, dimensions={1}"],
        ),
        # A padded dimension must stay even where it ends with size 1.
        (
            "f32[2,3]{0,1}",
            "f32[1,3]{0,1} pad(x, z), padding=-1_0x0_0",
            ["f32[3,1]{1,0} pad, padding=0_0x-1_0"],
        ),
        (
            "f32[1,3]{0,1}",
            "f32[1,3]{0,1} pad(x, z), padding=1_-1x0_0",
            ["f32[3,1]{1,0} pad, padding=0_0x1_-1"],
        ),
        ("f32[1,1]{0,1}", "f32[1,1]{0,1} pad(x, z), padding=0_0x0_0", []),
    ],
)
def test_each_opcode_keeps_its_result(operand, root, work):
    text = f"x = {operand} parameter(0)\n z = f32[] constant(7)\n r = {root}"
    module = run(PASS, text).module
    assert work_in(module) == work
    assert module.entry.root.shape == module_of(text).entry.root.shape
    np.testing.assert_array_equal(evaluate(module), evaluate(module_of(text)))


@pytest.mark.parametrize(
    ("root", "because"),
    [
        ("f32[2,3]{1,0} abs(x)", "precondition not met: abs must keep its operands' layout"),
        ("f32[2,3]{0,1} add(x, y)", "but y is f32[2,3]{1,0}"),
        ("f32[4,3]{0,1} concatenate(x, y), dimensions={0}", "precondition not met"),
        ("f32[2,3]{1,0} reverse(x), dimensions={0}", "precondition not met"),
        ("f32[6]{0} reshape(x)", "not a bitcast. Run reshape-decomposer first"),
        ("s8[2,3,4] bitcast-convert(x)", "not elementwise"),
        ("f32[2,3]{1,0:S(1)} copy(x)", "more of the layout"),
        ("f32[2,3]{0,1:T(2,2)} copy(x)", "tiled"),
        ("f32[2,3]{1,0} abs(y)", "in normal form already"),
        ("f32[2,3]{0,1} iota(), iota_dimension=0", "no users"),
        ("(f32[2,3]{0,1}) tuple(x)", "not an array"),
    ],
)
def test_near_misses(root, because):
    text = f"x = f32[2,3]{{0,1}} parameter(0)\n y = f32[2,3]{{1,0}} parameter(1)\n r = {root}"
    assert_declines(PASS, text, because)


def test_nothing_comes_between_the_halves_of_an_asynchronous_pair():
    text = """add {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n c = f32[] add(a, b)\n}\n
    x = f32[1,3] parameter(0)\n start = f32[1,3] all-reduce-start(x), to_apply=add
    done = f32[1,3] all-reduce-done(start)"""
    assert_declines(PASS, text, "asynchronous pair", at="start")
