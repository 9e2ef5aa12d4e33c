"""The one table of facts about opcodes. An opcode that is not in it still reads and prints."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

Family = Literal[
    "input",
    "elementwise",
    "data movement",
    "linear algebra",
    "reduction",
    "call",
    "tuple or token",
    "communication",
    "other",
]

_COMMON = """backend_config control-predecessors frontend_attributes metadata origin original_value
    outer_dimension_partitions parameter_replication sharding statistics"""
COMMON_ATTRIBUTES = frozenset(_COMMON.split())
"""The attributes that any instruction may have."""

KNOWN_VALUES: dict[str, dict[str, tuple[str, ...]]] = {
    "collective-broadcast": {"has_dynamic_root": ("false",)},
    "collective-reduce": {"has_dynamic_root": ("false",)},
    "compare": {
        "order": ("PARTIAL", "TOTAL"),
        "type": ("FLOAT", "SIGNED", "TOTALORDER", "UNSIGNED"),
    },
    "shuffle": {"mode": ("rotate",)},
}
"""For attributes that select a behaviour, the values whose meaning hloviz knows."""


@dataclass(frozen=True)
class Opcode:
    """The facts about one opcode."""

    family: Family
    arity: int | None = None  # None where it varies
    required: tuple[str, ...] = ()  # attributes
    optional: tuple[str, ...] = ()  # the other attributes whose meaning hloviz knows
    commutative: bool = False
    changes_type: bool = False  # elementwise, but the operands may be of another type
    collective: bool = False
    side_effect: bool = False
    inlinable: bool = False  # its value is that of its one callee, given its operands
    control_flow: bool = False  # its callees are sequences of kernels, and not part of one
    aliases: bool = False  # its result is memory that exists already, so it writes nothing
    forwards: bool = False  # it hands values on, so their types may not change on the way
    one_precision: bool = False  # its floating-point operands must be of one type
    elementwise: bool = False

    @cached_property
    def attributes(self) -> frozenset[str]:
        """Every attribute that hloviz knows on it."""
        return COMMON_ATTRIBUTES.union(self.required, self.optional)


OPCODES: dict[str, Opcode] = {}


def _add(
    family: Family, names: str, arity: int | None = None, attributes: str = "", **facts: bool
) -> None:
    """Adds opcodes to the table. Of the `attributes`, those after a `|` are optional."""
    required, _, optional = attributes.partition("|")
    if family == "elementwise":
        facts |= {"elementwise": True, "one_precision": True}
    opcode = Opcode(family, arity, tuple(required.split()), tuple(optional.split()), **facts)
    OPCODES.update(dict.fromkeys(names.split(), opcode))


_add("input", "constant partition-id replica-id", 0)
_add("input", "parameter", 0, aliases=True)
_add("input", "iota", 0, "iota_dimension")
_add("input", "rng", None, "distribution", side_effect=True)
_add("input", "rng-bit-generator", 1, "algorithm")
_add("input", "rng-get-and-update-state", 0, "delta", side_effect=True)

_APPROXIMATED = """acos acosh asin asinh atanh cbrt cosh cosine erf exp2 exponential
    exponential-minus-one log log-plus-one log2 logistic rsqrt sine sinh sqrt tan tanh"""
_add("elementwise", _APPROXIMATED, 1, "| result_accuracy")
_add("elementwise", "ceil floor round-nearest-afz round-nearest-even negate sign", 1)
_add("elementwise", "count-leading-zeros not popcnt", 1)
_add("elementwise", "abs convert imag is-finite real", 1, changes_type=True)
_add("elementwise", "reduce-precision", 1, "exponent_bits mantissa_bits")
_add("elementwise", "add and maximum minimum mulhi multiply or xor", 2, commutative=True)
_add("elementwise", "atan2 divide power remainder subtract", 2)
_add("elementwise", "shift-left shift-right-arithmetic shift-right-logical", 2)
_add("elementwise", "complex stochastic-convert", 2, changes_type=True)
_add("elementwise", "compare", 2, "direction | order type", changes_type=True)
_add("elementwise", "clamp select", 3, changes_type=True)
_add("elementwise", "fma", 3)

_GATHER = """offset_dims collapsed_slice_dims start_index_map index_vector_dim slice_sizes
    | indices_are_sorted operand_batching_dims start_indices_batching_dims"""
_SCATTER = """scatter_dims_to_operand_dims index_vector_dim to_apply | indices_are_sorted
    input_batching_dims inserted_window_dims scatter_indices_batching_dims unique_indices
    update_window_dims"""
_add("data movement", "bitcast", 1, aliases=True)
_add("data movement", "bitcast-convert", 1)  # not elementwise, since it may change the rank
_add("data movement", "broadcast", 1, "| dimensions")
_add("data movement", "concatenate", None, "dimensions", one_precision=True)
_add("data movement", "copy", 1, elementwise=True)
_add("data movement", "copy-start", 1, "| cross_program_prefetch_index", forwards=True)
_add("data movement", "copy-done", 1, aliases=True, forwards=True)
_add("data movement", "dynamic-reshape")
_add("data movement", "dynamic-slice", None, "| dynamic_slice_sizes")
_add("data movement", "dynamic-update-slice", one_precision=True)
_add("data movement", "gather", 2, _GATHER)
_add("data movement", "get-dimension-size reverse transpose", 1, "dimensions")
_add("data movement", "pad", 2, "padding", one_precision=True)
_add("data movement", "reshape", 1, "| inferred_dimension")
_add("data movement", "scatter", None, _SCATTER, one_precision=True)
_add("data movement", "set-dimension-size", 2, "dimensions")
_add("data movement", "shuffle", 1, "dimensions mode | shifts")
_add("data movement", "slice", 1, "slice")

# A sparse or block-scaled product has more operands. hloviz verifies it, but does not know
# enough of sparsity_config and block_scaling_config to run or rewrite it.
_DOT = """| algorithm operand_precision lhs_batch_dims lhs_contracting_dims rhs_batch_dims
    rhs_contracting_dims"""
_CONVOLUTION = "dim_labels window batch_group_count feature_group_count operand_precision"
_add("linear algebra", "cholesky", 1, "| lower")
_add("linear algebra", "convolution", 2, f"dim_labels | {_CONVOLUTION} algorithm convolution_kind")
_add("linear algebra", "dot dot-general", 2, _DOT)
_add("linear algebra", "fft", 1, "fft_type fft_length")
_add("linear algebra", "ragged-dot", 3, f"{_DOT} lhs_ragged_dims rhs_group_dims")
_add("linear algebra", "scaled-dot", 4, _DOT)
_add("linear algebra", "triangular-solve", 2, "| left_side lower transpose_a unit_diagonal")

_BATCH_NORM = "epsilon feature_index"
_add("reduction", "batch-norm-grad batch-norm-inference", 5, _BATCH_NORM, one_precision=True)
_add("reduction", "batch-norm-training", 3, _BATCH_NORM, one_precision=True)
_add("reduction", "reduce", None, "dimensions to_apply", one_precision=True)
_add("reduction", "reduce-window", None, "to_apply | window")
_add("reduction", "scan", None, "dimensions num_carries to_apply | is_associative is_reverse")
_add("reduction", "select-and-scatter", 3, "select scatter | window", one_precision=True)
_add("reduction", "sort", None, "dimensions to_apply | is_stable")
_add("reduction", "topk", 1, "k | is_stable largest")

_ALIASING = "output_to_operand_aliasing"
_ASYNC = f"calls async_execution_thread async_group_id {_ALIASING}"
_BRANCHES = "| branch_computations true_computation false_computation"
_CUSTOM_CALL = f"""custom_call_target | api_version called_computations custom_call_has_side_effect
    literal operand_layout_constraints padding_type schedule to_apply {_ALIASING} {_CONVOLUTION}"""
_CONTROL_FLOW: dict[str, Any] = {"control_flow": True, "forwards": True}
_add("call", "async-start", None, f"calls | {_ASYNC}", **_CONTROL_FLOW)
_add("call", "async-update", None, f"| {_ASYNC}", aliases=True, forwards=True)
_add("call", "async-done", 1, f"| {_ASYNC}", aliases=True, forwards=True)
_add("call", "call", None, f"to_apply | is_composite {_ALIASING}", inlinable=True, **_CONTROL_FLOW)
_add("call", "conditional", None, _BRANCHES, **_CONTROL_FLOW)
_add("call", "custom-call", None, _CUSTOM_CALL)
_add("call", "fusion", None, f"kind calls | {_ALIASING}", inlinable=True, forwards=True)
_add("call", "map", None, "to_apply | dimensions")
_add("call", "while", 1, "condition body", **_CONTROL_FLOW)

_add("tuple or token", "add-dependency", 2, aliases=True)
_add("tuple or token", "after-all")
_add("tuple or token", "domain", 1, "domain", aliases=True)
_add("tuple or token", "get-tuple-element", 1, "index", aliases=True, forwards=True)
_add("tuple or token", "opt-barrier", 1, aliases=True, forwards=True)
_add("tuple or token", "tuple", aliases=True, forwards=True)

_GROUPS = "channel_id replica_groups constrain_layout"
_GLOBAL_GROUPS = f"{_GROUPS} use_global_device_ids"
_ALL_GATHER = f"dimensions | {_GLOBAL_GROUPS}"
_ALL_REDUCE = f"to_apply | {_GLOBAL_GROUPS} mode"
_PERMUTE = "source_target_pairs | channel_id slice_sizes"
_TRANSFER = "| channel_id is_host_transfer"
_WITH_EFFECT = {"collective": True, "side_effect": True}
_ENDS_TRANSFER: dict[str, Any] = {"aliases": True, "side_effect": True}
_add("communication", "all-gather", None, _ALL_GATHER, collective=True)
_add("communication", "all-gather-start", None, _ALL_GATHER, **_WITH_EFFECT)
_add("communication", "all-reduce", None, _ALL_REDUCE, collective=True)
_add("communication", "all-reduce-start", None, _ALL_REDUCE, **_WITH_EFFECT)
_add("communication", "all-to-all", None, f"| {_GROUPS} dimensions", collective=True)
_add("communication", "collective-broadcast", None, f"| {_GROUPS} has_dynamic_root", **_WITH_EFFECT)
_add("communication", "collective-permute", None, _PERMUTE, collective=True)
_add("communication", "collective-permute-start", None, _PERMUTE, **_WITH_EFFECT)
_add("communication", "collective-reduce", None, f"{_ALL_REDUCE} has_dynamic_root", **_WITH_EFFECT)
_add("communication", "ragged-all-to-all", 6, f"| {_GROUPS} dimensions", collective=True)
_add("communication", "reduce-scatter", None, f"dimensions {_ALL_REDUCE}", collective=True)
_add("communication", "all-gather-done all-reduce-done", 1, **_ENDS_TRANSFER)
_add("communication", "collective-permute-done", 1, **_ENDS_TRANSFER)
_add("communication", "infeed", 1, "| infeed_config", side_effect=True)
_add("communication", "outfeed", 2, "| outfeed_config outfeed_shape", side_effect=True)
_add("communication", "recv send-done", 1, _TRANSFER, side_effect=True)
_add("communication", "recv-done", 1, _TRANSFER, forwards=True, **_ENDS_TRANSFER)
_add("communication", "send", 2, _TRANSFER, forwards=True, **_ENDS_TRANSFER)

# Nothing says that an opcode unknown to us is pure, so it is never dropped or merged.
_UNKNOWN = Opcode("other", side_effect=True)


def facts_of(opcode: str) -> Opcode:
    return OPCODES.get(opcode, _UNKNOWN)


class AsyncStage(NamedTuple):
    operation: str  # `all-gather`, `dot`, or `async` where a called computation holds it
    stage: str  # start, update or done


@lru_cache(maxsize=1024)
def async_stage(opcode: str) -> AsyncStage | None:
    """Splits the opcode of any stage of an asynchronous operation. None for other opcodes."""
    operation, _, stage = opcode.rpartition("-")
    if stage in ("start", "update", "done") and (opcode in OPCODES or operation in OPCODES):
        return AsyncStage(operation, stage)
    return None


def split_async(opcode: str) -> AsyncStage | None:
    """Splits a short form such as `dot-start`, which stands for `async-start` around a `dot`."""
    return None if opcode in OPCODES else async_stage(opcode)
