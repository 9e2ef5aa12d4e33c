import pytest

from hloviz_core.analysis.shapes import RULES, infer_shape
from hloviz_core.analysis.verify import verify
from hloviz_core.errors import HloError
from hloviz_core.ir import Instruction, Shape
from hloviz_core.ir.opcodes import OPCODES, split_async
from hloviz_core.ir.shape import UNKNOWN
from hloviz_core.read import parse
from support.one_op import one_op
from support.shared import records
from support.xla import xla_prints

GATHER = (
    "gather(), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1"
)
SCATTER = "scatter(), inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=%add"
MATMUL = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
RAGGED = "ragged-dot(), lhs_contracting_dims={1}, lhs_ragged_dims={0}, rhs_contracting_dims={1}"
CONV = "convolution(), dim_labels=b0f_0io->bf0"
NORM = "epsilon=0.1, feature_index=1"
PAIRS = "replica_groups={{0,1},{2,3}}"

# XLA's parser infers these shapes too, layout included.
INFERRED = [
    "f32[2,3]{0,1} | exponential()",
    "c64[2,3]{0,1} | abs()",
    "c128[4] | imag()",
    "f16[<=4] | is-finite()",
    "u8[4] | popcnt()",
    "f32[2,3]{0,1} f32[2,3] | add()",
    "f32[4] f32[<=4] | subtract()",
    "f32[?,3] f32[2,?] | multiply()",
    "bf16[4] f32[4] | maximum()",
    "s4[2,3]{0,1:E(4)} s4[2,3]{0,1:E(4)} | compare(), direction=LT",
    "f64[4] f64[4] | complex()",
    "f32[] f32[2,3]{0,1} f32[] | clamp()",
    "pred[2,3]{0,1} f32[2,3] f32[<=2,3] | select()",
    "pred[2,3]{1,0:S(1)} s4[2,3]{1,0:E(4)} s4[2,3]{1,0:E(4)} | select()",
    "pred[] f32[2,3]{0,1} f32[2,3] | select()",
    "f32[2,<=3,4]{1,2,0} | transpose(), dimensions={2,0,1}",
    "f32[2,3]{0,1} | reverse(), dimensions={1}",
    "f32[2,3]{0,1} f32[<=4,3] | concatenate(), dimensions={0}",
    "f32[?,3] f32[4,?] | concatenate(), dimensions={0}",
    "f32[4,<=3]{0,1} f32[] | pad(), padding=-1_2_1x0_1_0",
    "f32[2,3] | get-dimension-size(), dimensions={1}",
    "f32[2,3]{0,1} s32[] | set-dimension-size(), dimensions={1}",
    f"f32[9,5] s32[<=7,1] | {GATHER}, slice_sizes={{1,4}}",
    "f32[2,9] s32[2,6] | gather(), offset_dims={}, collapsed_slice_dims={1}, start_index_map={1}, operand_batching_dims={0}, start_indices_batching_dims={0}, index_vector_dim=2, slice_sizes={1,1}",
    f"f32[9,5]{{0,1}} s32[7,1] f32[7,4] | {SCATTER}, update_window_dims={{1}}",
    f"bf16[2,3] f32[3,<=4] | dot(), {MATMUL}",
    "s8[5,2,3] s8[3,5,4] | dot(), lhs_batch_dims={0}, rhs_batch_dims={1}, lhs_contracting_dims={2}, rhs_contracting_dims={0}",
    f"f32[11,5] f32[3,5,7] s32[3] | {RAGGED}, rhs_group_dims={{0}}",
    f"f32[11,5] f32[5,7] s32[3] | ragged-dot(), {MATMUL}, lhs_ragged_dims={{1}}",
    f"f32[2,9,6] f32[3,3,4] | {CONV}, window={{size=3 stride=2 pad=1_0 lhs_dilate=2 rhs_dilate=3}}, feature_group_count=2",
    f"f32[4,9,3] f32[3,3,4] | {CONV}, window={{size=3}}, batch_group_count=2",
    "f32[2,<=3,4]{0,1,2} f32[] | reduce(), dimensions={2,0}, to_apply=%add",
    "f32[2,3] s32[2,3] f32[] s32[] | reduce(), dimensions={0}, to_apply=%pairs",
    "f32[8,2] f32[] | reduce-window(), window={size=3x5 stride=2x1}, to_apply=%add",
    "f32[8] f32[4] f32[] | select-and-scatter(), window={size=2 stride=2}, select=%less, scatter=%add",
    "f32[2,3]{0,1} f32[2,3] | map(), dimensions={0,1}, to_apply=%add",
    "f32[2,3]{0,1} | sort(), dimensions={0}, to_apply=%less",
    "f32[2,<=9] | topk(), k=3",
    "f32[5,3] f32[3] | scan(), dimensions={0}, num_carries=1, to_apply=%step",
    "f32[3,5] f32[3] | scan(), dimensions={1}, num_carries=1, to_apply=%step",
    "f32[2,8] | fft(), fft_type=RFFT, fft_length={8}",
    "c128[2,5] | fft(), fft_type=IRFFT, fft_length={2,9}",
    "c64[2,8] | fft(), fft_type=IFFT, fft_length={8}",
    "f32[2,3,3] | cholesky(), lower=true",
    "f32[3,3] f32[3,5] | triangular-solve(), left_side=true, transpose_a=NO_TRANSPOSE",
    f"f32[2,3] f32[3] f32[3] | batch-norm-training(), {NORM}",
    f"f32[2,3] f32[3] f32[3] f32[3] f32[3] | batch-norm-inference(), {NORM}",
    f"f32[2,3] f32[3] f32[3] f32[3] f32[2,3] | batch-norm-grad(), {NORM}",
    "f32[2,3]{0,1} s32[] | tuple()",
    "(s32[],f32[2,3]{0,1}) | get-tuple-element(), index=1",
    "f32[2,3] | call(), to_apply=%flip",
    "f32[2,3] | while(), condition=%never, body=%flip",
    "pred[] f32[2,3] f32[2,3] | conditional(), true_computation=%flip, false_computation=%flip",
    "s32[] f32[2,3] | conditional(), branch_computations={%flip}",
    "f32[2] token[] | add-dependency()",
    "token[] token[] | after-all()",
    "| partition-id()",
]

# The right shape of what XLA's parser does not infer, and a wrong one.
WRITTEN = [
    ("f32[3] | broadcast(), dimensions={1}", "f32[2,3]", "f32[3,2]"),
    ("f32[2,3] | reshape()", "f32[6]", "f32[7]"),
    ("f32[2,3] | reshape()", "f32[6]", "s32[6]"),
    ("f32[<=6] s32[] s32[] | dynamic-reshape()", "f32[<=2,3]", "f32[<=6]"),
    ("f32[2,3] | bitcast()", "u8[24]", "f32[5]"),
    ("s4[8] | bitcast()", "s8[4]", "s8[3]"),
    ("f32[3] | convert()", "s8[3]", "s8[4]"),
    ("f32[3] | bitcast-convert()", "u8[3,4]", "u8[3]"),
    ("u8[3,4] | bitcast-convert()", "f32[3]", "f64[3]"),
    ("f32[3] u32[3] | stochastic-convert()", "s8[3]", "s8[]"),
    ("f32[3] | reduce-precision(), exponent_bits=5, mantissa_bits=2", "f32[3]", "f16[3]"),
    ("| iota(), iota_dimension=1", "s32[2,3]", "s32[2]"),
    ("f32[9] | slice(), slice={[1:8:3]}", "f32[3]", "f32[2]"),
    ("f32[9,4] s32[] s32[] | dynamic-slice(), dynamic_slice_sizes={2,4}", "f32[2,4]", "f32[9,4]"),
    ("f32[9] f32[2] s32[] | dynamic-update-slice()", "f32[9]", "f32[2]"),
    (f"s8[2,3] s8[3,4] | dot(), {MATMUL}", "s32[2,4]", "s32[4,2]"),
    (f"f32[2,8] f32[8,4] f32[2,2] f32[2,4] | scaled-dot(), {MATMUL}", "f32[2,4]", "f32[2,2]"),
    ("f32[] f32[] | rng(), distribution=rng_uniform", "f32[7]", "s32[7]"),
    ("u64[2] | rng-bit-generator(), algorithm=rng_default", "(u64[2], u32[9])", "(u64[3], u32[9])"),
    ("f32[2,3] | fusion(), kind=kLoop, calls=%flip", "f32[2,3]", "bf16[2,3]"),
    ("f32[2] | opt-barrier()", "f32[2]", "f32[3]"),
    (f"f32[2,3] | all-gather(), dimensions={{1}}, {PAIRS}", "f32[2,6]", "f32[2,12]"),
    ("f32[2,3] | all-gather(), dimensions={1}, replica_groups=[2,4]<=[8]", "f32[2,12]", "f32[2,6]"),
    ("f32[2,3] | all-gather(), dimensions={1}, replica_groups={}", "f32[2,15]", "f32[2,16]"),
    (
        f"f32[2] s8[3] | all-gather(), dimensions={{0}}, {PAIRS}",
        "(f32[4], s8[6])",
        "(f32[4], s8[3])",
    ),
    (f"f32[8] | reduce-scatter(), dimensions={{0}}, {PAIRS}, to_apply=%add", "f32[4]", "f32[2]"),
    ("f32[8] f32[2] | all-reduce(), to_apply=%add", "(f32[8], f32[2])", "f32[8]"),
    (f"f32[8] | all-to-all(), dimensions={{0}}, {PAIRS}", "f32[8]", "f32[4]"),
    (f"f32[8] f32[8] | all-to-all(), {PAIRS}", "(f32[8], f32[8])", "f32[16]"),
    ("f32[8] f32[9] s32[2] s32[2] s32[2] s32[2] | ragged-all-to-all()", "f32[9]", "f32[8]"),
    ("f32[8] | collective-permute(), source_target_pairs={{0,1}}", "f32[8]", "f32[4]"),
    ("f32[8] | collective-broadcast(), replica_groups={{1,3}}", "f32[8]", "f32[4]"),
    ("token[] | infeed()", "(f32[2], token[])", "(f32[2], u32[])"),
    ("f32[2] token[] | outfeed(), outfeed_shape=f32[2]{0}", "token[]", "f32[2]"),
    (
        "f32[2] token[] | send(), channel_id=1",
        "(f32[2], u32[], token[])",
        "(f32[2], s32[], token[])",
    ),
    ("token[] | recv(), channel_id=1", "(f32[2], u32[], token[])", "(f32[2], token[])"),
]

# The start, its shape, and the shape of its end.
ASYNC = [
    ("f32[2] | copy-start()", "(f32[2], f32[2], u32[])", "f32[2]"),
    ("f32[2] | all-reduce-start(), to_apply=%add", "f32[2]", "f32[2]"),
    (f"f32[2] | all-gather-start(), dimensions={{0}}, {PAIRS}", "(f32[2], f32[4])", "f32[4]"),
    (
        "f32[2] | collective-permute-start(), source_target_pairs={{0,1}}",
        "(f32[2], f32[2], u32[], u32[])",
        "f32[2]",
    ),
    ("f32[2,3] | async-start(), calls=%flip", "((f32[2,3]), f32[2,3], u32[])", "f32[2,3]"),
    (
        f"f32[2,3] f32[3,4] | dot-start(), {MATMUL}",
        "((f32[2,3], f32[3,4]), f32[2,4], u32[])",
        "f32[2,4]",
    ),
]

REFUSED = [
    ("f32[4000000000,4000000000] | reshape()", "more elements than XLA can count"),
    ("s32[2] | sqrt()", "operand p0 is s32[2], but must be floating-point or complex"),
    ("u8[2] | abs()", "signed"),
    ("f32[2] | add()", "add takes 2 operands, but has 1"),
    ("f32[2] s32[2] | add()", "element types must be the same"),
    ("f32[2] f32[3] | add()", "dimensions must be the same"),
    ("f32[2] f32[2] | and()", "pred or of an integer type"),
    ("(f32[2]) f32[2] | add()", "must be an array"),
    ("f32[2] f32[2] | compare()", "needs the attribute direction"),
    ("f32[2] f32[2] | compare(), direction=LT, type=SIGNED", "cannot compare f32"),
    ("s32[2] f32[2] f32[2] | select()", "operand p0 should be pred[2], but is s32[2]"),
    ("f32[3] f32[2] f32[] | clamp()", "operand p0 should be f32[2]"),
    ("f32[2,2] | broadcast(), dimensions={0,0}", "repeats"),
    ("f32[2,3] | transpose(), dimensions={0,2}", "out of range for rank 2"),
    ("f32[2,3] f32[2,4] | concatenate(), dimensions={0}", "may differ only in dimension 0"),
    ("f32[2] f32[] | pad(), padding=-2_-1", "size -1"),
    ("f32[2] f32[2] | pad(), padding=0_0", "operand p1 should be f32[]"),
    ("f32[4] | slice(), slice={[2:5]}", "[2:5] is no slice"),
    ("f32[4] s32[] | dynamic-slice(), dynamic_slice_sizes={5}", "does not fit"),
    ("f32[4,4] s32[] | dynamic-slice(), dynamic_slice_sizes={1,1}", "should cover 2 dimensions"),
    ("f32[4] f32[5] s32[] | dynamic-update-slice()", "does not fit in f32[4]"),
    (f"f32[9,5] s32[7,1] | {GATHER}, slice_sizes={{2,4}}", "slice size is 2"),
    (f"f32[9,5] s32[7,2] | {GATHER}, slice_sizes={{1,4}}", "start_index_map should cover 2"),
    (f"f32[9,5] f32[7,1] | {GATHER}, slice_sizes={{1,4}}", "integer"),
    (f"f32[9,5] s32[7,1] f32[7,6] | {SCATTER}, update_window_dims={{1}}", "should be f32[7,5]"),
    (f"f32[2,3] f32[4,5] | dot(), {MATMUL}", "contracting dimensions differ in size: {3} and {4}"),
    (f"f32[2] f32[2,5] | dot(), {MATMUL}", "lhs_contracting_dims={1} is out of range"),
    (f"f32[2,8] f32[8,4] f32[2,3] f32[2,4] | scaled-dot(), {MATMUL}", "does not divide"),
    (f"f32[11,5] f32[3,5,7] s32[4] | {RAGGED}, rhs_group_dims={{0}}", "dimension 0 should be 4"),
    (
        f"f32[2,9,6] f32[3,5,4] | {CONV}, window={{size=3}}",
        "with 6 features, but the kernel takes 5",
    ),
    (f"f32[2,9,6] f32[3,6,4] | {CONV}, window={{size=2}}", "has another size"),
    (
        "s32[2] s32[] | reduce(), dimensions={0}, to_apply=%add",
        "parameter 0 of add should be s32[]",
    ),
    ("f32[2] f32[] | reduce(), dimensions={0}, to_apply=%less", "the root of less should be f32[]"),
    ("f32[2] | reduce(), dimensions={0}, to_apply=%add", "N arrays and N initial values"),
    ("f32[2] | sort(), dimensions={0}, to_apply=%add", "should be pred[]"),
    ("f32[2] | topk(), k=3", "no top 3"),
    ("f32[5,4] f32[3] | scan(), dimensions={0}, num_carries=1, to_apply=%step", "should be f32[4]"),
    ("f32[2,7] | fft(), fft_type=RFFT, fft_length={8}", "should be f32[2,8]"),
    ("f32[2,3] | cholesky()", "square"),
    (f"f32[2,3] f32[2] f32[3] | batch-norm-training(), {NORM}", "operand p1 should be f32[3]"),
    ("(f32[2]) | get-tuple-element(), index=1", "out of range"),
    ("f32[2,3] f32[] | call(), to_apply=%flip", "flip has 1 parameter, but is given 2"),
    ("f32[2,3] | while(), condition=%flip, body=%flip", "the root of flip should be pred[]"),
    (
        "s32[] f32[2,3] f32[2,3] | conditional(), branch_computations={%flip, %never}",
        "the root of never",
    ),
    (
        f"f32[7] | reduce-scatter(), dimensions={{0}}, {PAIRS}, to_apply=%add",
        "2 devices cannot share",
    ),
    (f"f32[8] f32[8] f32[8] | all-to-all(), {PAIRS}", "each of 2 devices"),
]


def messages(text):
    return [problem.message for problem in verify(parse(text))]


def test_only_opcodes_that_state_their_own_shape_lack_a_rule():
    assert OPCODES.keys() - RULES.keys() == {"constant", "custom-call", "parameter"}
    assert RULES.keys() <= OPCODES.keys()


@pytest.mark.exhaustive
def test_every_opcode_of_the_corpus_is_known():
    modules = (parse(record["hlo"]) for record in records("unit-modules.jsonl.gz"))
    opcodes = {each.opcode for module in modules for _, each in module.walk()}
    assert {opcode for opcode in opcodes - OPCODES.keys() if not split_async(opcode)} == set()


def test_omitted_shapes_are_those_of_xlas_parser():
    cases = [*INFERRED, "f32[3] | broadcast(), dimensions={5,2}", "f32[] f32[2,1] | add()"]
    for case, printed in zip(cases, xla_prints(map(one_op, cases)), strict=True):
        assert printed is not None, case
        assert parse(one_op(case)).entry.root.shape == parse(printed).entry.root.shape, case


@pytest.mark.parametrize("case", INFERRED)
def test_an_inferred_shape_verifies_and_another_does_not(case):
    assert messages(one_op(case)) == []
    (message,) = messages(one_op(case, "u16[77]"))
    assert message.startswith("its shape should be ")
    assert message.endswith(", but is u16[77]")


@pytest.mark.parametrize(("case", "right", "wrong"), WRITTEN)
def test_written_shapes(case, right, wrong):
    assert messages(one_op(case, right)) == []
    assert len(messages(one_op(case, wrong))) == 1


@pytest.mark.parametrize(("case", "held", "result"), ASYNC)
def test_asynchronous_pairs(case, held, result):
    end = case.partition("| ")[2].partition("-start")[0] + "-done"

    def module(held, result):
        text = one_op(case, held).replace("ROOT r", "r").removesuffix("}\n")
        return f"{text} ROOT end = {result} {end}(r)\n}}"

    assert messages(module(held, result)) == []
    assert messages(module(held, "s8[9]")) == [f"its shape should be {result}, but is s8[9]"]
    assert len(messages(module(held.replace(result, "s8[9]"), "s8[9]"))) == 1


@pytest.mark.parametrize(("case", "cause"), REFUSED)
def test_operands_and_attributes_that_do_not_fit(case, cause):
    (message,) = messages(one_op(case, "f32[2,2]"))
    assert cause in message


def test_what_a_fragment_hides_gives_no_shape():
    negate = Instruction("n", "negate", UNKNOWN, ("x",))
    assert infer_shape(negate, [UNKNOWN], {}) is None
    call = parse(one_op("f32[2,3] | call(), to_apply=%flip")).entry.root
    assert infer_shape(call, [Shape.array("f32", [2, 3])], {}) is None
    assert infer_shape(negate._replace(opcode="frobnicate"), [Shape.array("f32")], {}) is None


@pytest.mark.parametrize("operands", ["t{0}", "t{0}, t{0}"])
def test_omitted_tuple_shapes_cannot_grow_without_limit(operands):
    lines = [f"t{i + 1} = tuple({operands.format(i)})" for i in range(2000)]
    with pytest.raises(HloError, match="too deeply, or hold too many"):
        parse("HloModule m\nENTRY e {\nt0 = f32[] parameter(0)\n" + "\n".join(lines) + "\n}")
