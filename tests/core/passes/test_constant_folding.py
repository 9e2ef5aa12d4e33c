import numpy as np
import pytest

from hloviz_core.interpret.arrays import dtype_of, working
from hloviz_core.ir.element_types import BITS
from hloviz_core.ir.literal import format_literal
from support.rules import assert_declines, assert_rewrites, run
from support.xla_run import xla_results

PASS = "constant_folding"
SUM = "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = f32[] add(a, b) }\n\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("ROOT r = add(s8[] constant(100), s8[] constant(100))", "ROOT r = s8[] constant(-56)"),
        ("ROOT r = add(bf16[] constant(256), bf16[] constant(1))", "ROOT r = bf16[] constant(256)"),
        ("ROOT r = negate(f32[] constant(0))", "ROOT r = f32[] constant(-0)"),
        ("ROOT r = sqrt(f32[] add(f32[] constant(9), f32[] constant(16)))", "ROOT r = f32[] constant(5)"),
        (
            "i = s32[3] iota(), iota_dimension=0\nROOT r = add(i, s32[3] constant({5, 5, 0}))",
            "ROOT r = s32[3] constant({5, 6, 2})",
        ),
        (
            SUM + "b = f32[100] broadcast(f32[] constant(2)), dimensions={}\n"
            "ROOT r = reduce(b, f32[] constant(0)), dimensions={0}, to_apply=sum",
            "ROOT r = f32[] constant(200)",
        ),
        (
            "ROOT r = s32[2,2]{0,1} copy(s32[2,2]{1,0} constant({{1, 2}, {3, 4}}))",
            "ROOT r = s32[2,2]{0,1} constant({{1, 2}, {3, 4}})",
        ),
        (
            "t = (s32[], f32[2]) constant((1, {2, 3}))\nROOT r = get-tuple-element(t), index=1",
            "ROOT r = f32[2] constant({2, 3})",
        ),
        (
            "ROOT r = (f32[1], s32[1]) topk(f32[3] constant({1, 7, 2})), k=1",
            "ROOT r = tuple(f32[1] constant({7}), s32[1] constant({1}))",
        ),
    ],
)  # fmt: skip
def test_folds(before, after):
    assert_rewrites(PASS, before, after)


@pytest.mark.parametrize(
    ("lines", "because"),
    [
        ("x = f32[] parameter(0)\nROOT r = add(c, x)", "x is not a constant"),
        ("ROOT r = f32[4] broadcast(c), dimensions={}", "already the simplest form"),
        ("b = f32[4] broadcast(c), dimensions={}\nROOT r = add(b, b)", "are not expanded"),
        ("i = f32[4] iota(), iota_dimension=0\nROOT r = negate(i)", "are not expanded"),
        ("ROOT r = u32[] partition-id()", "no operand is a constant"),
        ("ROOT r = negate(f32[20] constant({...}))", "printed as {...}"),
        ("ROOT r = f32[2] rng(c, c), distribution=rng_uniform", "side effect"),
        ("ROOT r = f32[] all-reduce(c), replica_groups={}, to_apply=sum", "other devices"),
        ('ROOT r = f32[] custom-call(c), custom_call_target="Sharding"', "the backend"),
        ("ROOT r = f32[] opt-barrier(c)", "stop optimizations"),
        ("ROOT r = pad(f32[1] constant({1}), c), padding=0_2000", "past the budget of 1,024"),
        (
            "ROOT r = divide(c64[] constant((nan, inf)), c64[] constant((1, 1)))",
            "backends disagree",
        ),
        ("ROOT r = s32[] bitcast-convert(f32[] constant(nan(0x1)))", "payload"),
        ("ROOT r = f32[] bitcast-convert(s32[] constant(-1))", "payload"),
        (
            "b = f32[100000,100000] broadcast(c), dimensions={}\n"
            "ROOT r = reduce(b, c), dimensions={0,1}, to_apply=sum",
            "past the budget",
        ),
    ],
)
def test_declines(lines, because):
    assert_declines(PASS, f"{SUM}c = f32[] constant(1)\n{lines}", because)


def test_a_device_id_within_a_callee_is_not_folded():
    text = """
    offset { a = u32[] parameter(0) id = u32[] replica-id() ROOT r = u32[] add(a, id) }

    ROOT r = u32[] call(u32[] constant(1)), to_apply=offset
    """
    assert_declines(PASS, text, "replica-id differs from device to device")


def test_a_large_constant_folds_into_one_as_large():
    values = format_literal(range(3000), [3000])
    timeline = run(PASS, f"ROOT r = s32[30,100] reshape(s32[3000] constant({values}))")
    assert [each.opcode for each in timeline.module.entry] == ["constant"]


@pytest.mark.parametrize("element_type", ["f8e4m3fn", "f8e5m2", "bf16", "f16", "f32", "f64", "s64"])
def test_xla_reads_back_the_same_bits(element_type):
    width = BITS[element_type]
    unsigned, half = dtype_of(f"u{width}"), 1 << (width - 1)
    bits = np.random.default_rng(0).integers(0, 2 * half, 2000, unsigned)
    with np.errstate(all="ignore"):
        edges = np.array([np.inf], np.float64).astype(dtype_of(element_type)).view(unsigned)
        bits = np.concatenate([bits, edges, edges - 1, np.array([0, 1, half], unsigned)])
        bits = bits[~np.isnan(working(bits.view(dtype_of(element_type))))]
    source = f"u{width}[{bits.size}] constant({format_literal(bits.tolist(), bits.shape)})"
    module = run(PASS, f"ROOT r = {element_type}[{bits.size}] bitcast-convert({source})").module
    assert module.entry.root.opcode == "constant"
    (found,) = xla_results(str(module))
    np.testing.assert_array_equal(found.view(unsigned), bits)


def test_an_array_of_more_dimensions_than_numpy_holds_is_left():
    shape = f"f32[{','.join(['1'] * 100)}]"
    text = f"p = {shape} parameter(0)\nc = {shape} constant(1)\nn = {shape} negate(c)"
    assert_declines("constant_folding", text, "more than 64 dimensions")
    assert run("algsimp", f"{text}\nm = {shape} multiply(p, c)").position == 0
