"""Rules that are wrong on purpose. Each is caught, and its witness shows the fault again."""

import numpy as np
import pytest

from hloviz_core.check.checker import Checker, check_modules
from hloviz_core.interpret.npz import read_npz, write_npz
from hloviz_core.ir import Shape
from hloviz_core.rewrite.build import New, op
from hloviz_core.rewrite.rule import Decline, Replace, rule
from support.checking import ADD
from support.rules import timeline_of

MAX = ADD.replace("add", "max").replace("max(", "maximum(")
X = "x = f32[3,3] parameter(0)\n"
XY = X + "y = f32[3,3] parameter(1)\n"
INTS = "x = s32[5] parameter(0)\n"
CUBE = "x = f32[2,2,2] parameter(0)\n"


def like(node, opcode=None, operands=None, **changes):
    """The node again, but for what is given."""
    attributes = node.attributes.updated(changes)
    return New(opcode or node.opcode, node.shape, operands or node.operands, attributes)


def splat(shape, literal):
    return op(
        "broadcast", shape, New("constant", shape.with_dims(()), literal=literal), dimensions=()
    )


def first(node):
    return node.operands[0]


# fmt: off
FAULTS = {
    "swapped operands": (XY + "r = f32[3,3] subtract(x, y)", lambda n: like(n, operands=n.operands[::-1])),
    "inverse permutation": (CUBE + "r = f32[2,2,2] transpose(x), dimensions={1,2,0}", lambda n: like(n, dimensions=(2, 0, 1))),
    "wrong iota axis": ("i = s32[3] iota(), iota_dimension=0\nr = s32[3,3] broadcast(i), dimensions={1}", lambda n: op("iota", n.shape, iota_dimension=0)),
    "bitcast for a copy": (X + "r = f32[3,3]{0,1} copy(x)", lambda n: op("bitcast", n.shape, first(n))),
    "reshape for a transpose": ("x = f32[2,3] parameter(0)\nr = f32[3,2] transpose(x), dimensions={1,0}", lambda n: op("reshape", n.shape, first(n))),
    "wrong broadcast axis": ("x = f32[3] parameter(0)\nr = f32[3,3] broadcast(x), dimensions={0}", lambda n: like(n, dimensions=(1,))),
    "slice off by one": (INTS + "r = s32[2] slice(x), slice={[1:3]}", lambda n: like(n, slice="{[2:4]}")),
    "padding at the wrong end": (INTS + "z = s32[] constant(0)\nr = s32[6] pad(x, z), padding=1_0", lambda n: like(n, padding="0_1")),
    "wrong reverse axis": (X + "r = f32[3,3] reverse(x), dimensions={0}", lambda n: like(n, dimensions=(1,))),
    "concatenated backwards": (XY + "r = f32[6,3] concatenate(x, y), dimensions={0}", lambda n: like(n, operands=n.operands[::-1])),
    "wrong contraction": (XY + "r = f32[3,3] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}", lambda n: like(n, rhs_contracting_dims=(1,))),
    "wrong reduce axis": (ADD + X + "z = f32[] constant(0)\nr = f32[3] reduce(x, z), dimensions={0}, to_apply=add", lambda n: like(n, dimensions=(1,))),
    "zero starts a maximum": (MAX + X + "z = f32[] constant(-inf)\nr = f32[3] reduce(x, z), dimensions={0}, to_apply=max", lambda n: like(n, operands=(first(n), New("constant", Shape.array("f32"), literal="0")))),
    "strict for loose compare": (XY + "r = pred[3,3] compare(x, y), direction=GE", lambda n: like(n, direction="GT")),
    "swapped branches": (XY + "p = pred[3,3] parameter(2)\nr = f32[3,3] select(p, x, y)", lambda n: like(n, operands=(first(n), *n.operands[:0:-1]))),
    "square of an int8 is positive": ("x = s8[4] parameter(0)\nm = s8[4] multiply(x, x)\nr = s8[4] abs(m)", first),
    "shift for signed division": (INTS + "c = s32[] constant(4)\nb = s32[5] broadcast(c), dimensions={}\nr = s32[5] divide(x, b)", lambda n: op("shift-right-arithmetic", n.shape, first(n), splat(n.shape, "2"))),
    "logical for arithmetic shift": (INTS + "y = s32[5] parameter(1)\nr = s32[5] shift-right-arithmetic(x, y)", lambda n: like(n, "shift-right-logical")),
    "successor is always greater": (INTS + "c = s32[] constant(1)\nb = s32[5] broadcast(c), dimensions={}\ns = s32[5] add(x, b)\nr = pred[5] compare(s, x), direction=GT", lambda n: splat(n.shape, "true")),
    "narrowing is undone": (INTS + "n = s16[5] convert(x)\nr = s32[5] convert(n)", lambda n: first(first(n))),
    "truncation is undone": (X + "n = s32[3,3] convert(x)\nr = f32[3,3] convert(n)", lambda n: first(first(n))),
    "root of a square": (X + "m = f32[3,3] multiply(x, x)\nr = f32[3,3] sqrt(m)", lambda n: first(first(n))),
    "small term dropped": (X + "c = f32[] constant(1e-9)\nb = f32[3,3] broadcast(c), dimensions={}\nr = f32[3,3] add(x, b)", first),
    "factor slightly off": (X + "c = f32[] constant(3)\nb = f32[3,3] broadcast(c), dimensions={}\nr = f32[3,3] divide(x, b)", lambda n: op("multiply", n.shape, first(n), splat(n.shape, "0.3333"))),
    "factor off in bf16": ("x = bf16[4] parameter(0)\nr = bf16[4] add(x, x)", lambda n: op("multiply", n.shape, first(n), splat(n.shape, "2.0625"))),
    "halves rounded the other way": (X + "r = f32[3,3] round-nearest-even(x)", lambda n: like(n, "round-nearest-afz")),
    "far bound dropped": (X + "c = f32[] constant(50000)\nb = f32[3,3] broadcast(c), dimensions={}\nr = f32[3,3] minimum(x, b)", first),
    "one special value": ("x = s32[] parameter(0)\nc = s32[] constant(12345)\nr = pred[] compare(x, c), direction=EQ", lambda n: New("constant", n.shape, literal="false")),
    "a number becomes NaN": (X + "r = f32[3,3] abs(x)", lambda n: op("exponential", n.shape, op("log", n.shape, first(n)))),
    "conjugate forgotten": ("x = c64[3] parameter(0)\nr = f32[3] abs(x)", lambda n: op("abs", n.shape, op("real", n.shape, first(n)))),
    "swapped start indices": ("x = f32[9,9] parameter(0)\ni = s32[] parameter(1)\nj = s32[] parameter(2)\nr = f32[2,2] dynamic-slice(x, i, j), dynamic_slice_sizes={2,2}", lambda n: like(n, operands=(first(n), *n.operands[:0:-1]))),
    "gather on the wrong axis": ("x = f32[4,4] parameter(0)\ni = s32[3,2] parameter(1)\nr = f32[3] gather(x, i), offset_dims={}, collapsed_slice_dims={0,1}, start_index_map={0,1}, index_vector_dim=1, slice_sizes={1,1}", lambda n: like(n, start_index_map=(1, 0))),
    "kernel reversed": ("x = f32[1,5,1] parameter(0)\nk = f32[2,1,1] parameter(1)\nr = f32[1,4,1] convolution(x, k), window={size=2}, dim_labels=b0f_0io->b0f", lambda n: like(n, window="{size=2 rhs_reversal=1}")),
    "wrong tuple element": ("t = (f32[2], f32[2]) parameter(0)\nr = f32[2] get-tuple-element(t), index=0", lambda n: like(n, index=1)),
    "self pair dropped": (X + "r = f32[3,3] collective-permute(x), channel_id=1, source_target_pairs={{0,2},{1,1},{2,0}}", lambda n: like(n, source_target_pairs="{{0,2},{2,0}}")),
    "pairs inverted": (X + "r = f32[3,3] collective-permute(x), channel_id=1, source_target_pairs={{0,1},{1,2},{2,0}}", lambda n: like(n, source_target_pairs="{{1,0},{2,1},{0,2}}")),
    "wrong replica groups": (ADD + X + "r = f32[3,3] all-reduce(x), replica_groups={{0,1},{2,3}}, to_apply=add", lambda n: like(n, replica_groups="{{0,2},{1,3}}")),
}
# fmt: on


def planted(name):
    text, wrong = FAULTS[name]

    @rule()
    def fault(node):
        return Replace(wrong(node), "planted") if node.name == "r" else Decline("not here")

    timeline = timeline_of(fault, text)
    before = timeline.module.copy()
    return before, timeline.module, timeline.forward().rewrite


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_caught_and_the_saved_witness_shows_it_again(name, tmp_path):
    before, after, rewrite = planted(name)
    verdict = Checker().check(after, rewrite)
    assert verdict.status == "differs", verdict
    witness = verdict.witness
    assert witness.before != witness.after

    write_npz(tmp_path / "witness.npz", witness.case.arguments())
    inputs = read_npz(tmp_path / "witness.npz")
    assert Checker(inputs).check(after, rewrite).status == "differs"
    assert check_modules(before, after, inputs).status == "differs"
    case = witness.case
    assert check_modules(case.before, case.after, case.small_arguments()).status == "differs"


@pytest.mark.parametrize("name", FAULTS)
def test_the_two_modules_differ(name):
    before, after, _ = planted(name)
    assert check_modules(before, after).status == "differs"


def test_the_witness_gives_the_one_input_element_and_both_values():
    witness = Checker().check(*planted("square of an int8 is positive")[1:]).witness
    ((name, text),) = witness.inputs
    square = np.array([int(text)], np.int8) ** 2
    assert name == f"x[{witness.element[0]}]"
    assert (witness.before, witness.after) == (str(abs(square)[0]), str(square[0]))
    assert witness.device is None


def test_the_witness_of_a_collective_has_a_row_for_each_device():
    verdict = Checker().check(*planted("self pair dropped")[1:])
    assert (verdict.witness.device, verdict.witness.after) == (1, "0")
    assert [was == now for was, now in verdict.witness.by_device] == [True, False, True]
    assert [line.endswith("≠") for line in verdict.lines()[-3:]] == [False, True, False]
