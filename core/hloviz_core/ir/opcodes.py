"""What is known of each opcode. One that is not listed still reads and prints."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Opcode:
    arity: int | None = None  # None where it varies
    required: tuple[str, ...] = ()  # attributes
    elementwise: bool = False
    commutative: bool = False
    collective: bool = False
    side_effect: bool = False


def _each(names: str, facts: Opcode) -> dict[str, Opcode]:
    return dict.fromkeys(names.split(), facts)


_UNARY = Opcode(1, elementwise=True)
_BINARY = Opcode(2, elementwise=True)
_COLLECTIVE = Opcode(collective=True)
_STARTED_COLLECTIVE = Opcode(collective=True, side_effect=True)
_BATCH_NORM = ("epsilon", "feature_index")

OPCODES: dict[str, Opcode] = {
    **_each(
        """abs acos acosh asin asinh atanh cbrt ceil convert copy cosh cosine count-leading-zeros
        erf exponential exponential-minus-one floor imag is-finite log log-plus-one logistic
        negate not popcnt real round-nearest-afz round-nearest-even rsqrt sign sine sinh sqrt
        tan tanh""",
        _UNARY,
    ),
    "reduce-precision": replace(_UNARY, required=("exponent_bits", "mantissa_bits")),
    **_each("add and maximum minimum mulhi multiply or xor", replace(_BINARY, commutative=True)),
    **_each(
        """atan2 complex divide power remainder shift-left shift-right-arithmetic
        shift-right-logical stochastic-convert subtract""",
        _BINARY,
    ),
    "compare": replace(_BINARY, required=("direction",)),
    **_each("clamp select", Opcode(3, elementwise=True)),
    **_each("constant parameter partition-id replica-id", Opcode(0)),
    "iota": Opcode(0, ("iota_dimension",)),
    # bitcast-convert changes the rank where the two widths differ, so it is not elementwise.
    **_each(
        """async-done async-update bitcast bitcast-convert broadcast cholesky copy-done copy-start
        opt-barrier reshape""",
        Opcode(1),
    ),
    **_each("get-dimension-size reverse transpose", Opcode(1, ("dimensions",))),
    **_each("add-dependency dot triangular-solve", Opcode(2)),
    **_each(
        "after-all conditional dynamic-reshape dynamic-slice dynamic-update-slice tuple", Opcode()
    ),
    **_each("call map reduce-window", Opcode(required=("to_apply",))),
    **_each("reduce sort", Opcode(required=("dimensions", "to_apply"))),
    **_each("batch-norm-grad batch-norm-inference", Opcode(5, _BATCH_NORM)),
    "async-start": Opcode(required=("calls",)),
    "batch-norm-training": Opcode(3, _BATCH_NORM),
    "concatenate": Opcode(required=("dimensions",)),
    "convolution": Opcode(2, ("dim_labels",)),
    "custom-call": Opcode(required=("custom_call_target",)),
    "domain": Opcode(1, ("domain",)),
    "fft": Opcode(1, ("fft_type", "fft_length")),
    "fusion": Opcode(required=("kind", "calls")),
    "gather": Opcode(
        2,
        (
            "offset_dims",
            "collapsed_slice_dims",
            "start_index_map",
            "index_vector_dim",
            "slice_sizes",
        ),
    ),
    "get-tuple-element": Opcode(1, ("index",)),
    "pad": Opcode(2, ("padding",)),
    "ragged-dot": Opcode(3),
    "rng-bit-generator": Opcode(1, ("algorithm",)),
    "scaled-dot": Opcode(4),
    "scan": Opcode(required=("dimensions", "num_carries", "to_apply")),
    "scatter": Opcode(required=("scatter_dims_to_operand_dims", "index_vector_dim", "to_apply")),
    "select-and-scatter": Opcode(3, ("select", "scatter")),
    "set-dimension-size": Opcode(2, ("dimensions",)),
    "slice": Opcode(1, ("slice",)),
    "topk": Opcode(1, ("k",)),
    "while": Opcode(1, ("condition", "body")),
    "all-to-all": _COLLECTIVE,
    "collective-permute": replace(_COLLECTIVE, required=("source_target_pairs",)),
    "all-gather": replace(_COLLECTIVE, required=("dimensions",)),
    "all-reduce": replace(_COLLECTIVE, required=("to_apply",)),
    "ragged-all-to-all": replace(_COLLECTIVE, arity=6),
    "reduce-scatter": replace(_COLLECTIVE, required=("dimensions", "to_apply")),
    "collective-broadcast": _STARTED_COLLECTIVE,
    "collective-permute-start": replace(_STARTED_COLLECTIVE, required=("source_target_pairs",)),
    "all-gather-start": replace(_STARTED_COLLECTIVE, required=("dimensions",)),
    "all-reduce-start": replace(_STARTED_COLLECTIVE, required=("to_apply",)),
    **_each(
        "all-gather-done all-reduce-done collective-permute-done infeed recv recv-done send-done",
        Opcode(1, side_effect=True),
    ),
    **_each("outfeed send", Opcode(2, side_effect=True)),
    "rng": Opcode(required=("distribution",), side_effect=True),
    "rng-get-and-update-state": Opcode(0, ("delta",), side_effect=True),
}

# Nothing says that an opcode unknown to us is pure, so it is never dropped or merged.
_UNKNOWN = Opcode(side_effect=True)


def facts_of(opcode: str) -> Opcode:
    return OPCODES.get(opcode, _UNKNOWN)


def split_async(opcode: str) -> tuple[str, str] | None:
    """`("dot", "start")` for the short form `dot-start`; None for any other kind of opcode."""
    wrapped, _, stage = opcode.rpartition("-")
    if opcode in OPCODES or wrapped not in OPCODES or stage not in ("start", "update", "done"):
        return None
    return wrapped, stage
