"""Each rule does an instruction's work on normal forms, and bitcasts the result back."""

from hloviz_core.analysis.reshapes import reshape_is_bitcast, transpose_is_bitcast
from hloviz_core.ir.dimensions import Pad, Padding
from hloviz_core.ir.opcodes import OPCODES
from hloviz_core.passes.layout_normalization.normal_form import (
    bitcast_to,
    normal_axes,
    normal_input,
    normal_shape,
    unmet_layout,
    why_no_normal_form,
    why_no_shared_form,
)
from hloviz_core.rewrite.build import Value, clone, op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace, rule

_UNARY = {name for name, facts in OPCODES.items() if facts.elementwise and facts.arity == 1}
_BINARY = {name for name, facts in OPCODES.items() if facts.elementwise and facts.arity == 2}


def _on_normal_forms(
    node: Node, *operands: Value, keep: tuple[int, ...] = (), **attributes: object
) -> Value:
    """The same opcode on normal forms. A sharding speaks of the old dimensions, so it stays out."""
    shape = normal_shape(node.shape, keep)
    return bitcast_to(node.shape, clone(node, *operands, shape=shape, sharding=None, **attributes))


@rule(on=_UNARY - {"copy"} | {"bitcast-convert"})
def normalize_unary(node: Node) -> Outcome:
    """f(bitcast(x)) -> bitcast(f(x))"""
    if node.operand(0).shape.dims != node.shape.dims:
        return Decline("precondition not met: it changes the dimensions, so it is not elementwise")
    return _elementwise(node)


@rule(on=_BINARY)
def normalize_binary(node: Node) -> Outcome:
    """f(bitcast(x), bitcast(y)) -> bitcast(f(x, y))"""
    return _elementwise(node)


def _elementwise(node: Node) -> Outcome:
    operands = node.operands
    if operands[0].shape.minor_to_major != node.shape.minor_to_major:
        return unmet_layout(node, operands[0])
    if refusal := why_no_shared_form(node, operands):
        return refusal
    return Replace(
        _on_normal_forms(node, *map(normal_input, operands)),
        because=f"{node.opcode} is elementwise, so it can work on {normal_shape(node.shape)}",
    )


@rule(on="concatenate")
def normalize_concatenate(node: Node) -> Outcome:
    """concatenate(bitcast(x), ...) -> bitcast(concatenate(x, ...)), keeping the joined dimension"""
    operands, joined = node.operands, node.dimensions
    if refusal := why_no_shared_form(node, operands, joined):
        return refusal
    axis = normal_axes(node.shape, joined).index(joined[0])
    inputs = [normal_input(each, joined) for each in operands]
    return Replace(
        _on_normal_forms(node, *inputs, keep=joined, dimensions=(axis,)),
        because=f"dimension {joined[0]} is dimension {axis} of the normal form",
    )


@rule(on="broadcast")
def normalize_broadcast(node: Node) -> Outcome:
    """broadcast(bitcast(x)) -> bitcast(broadcast(x)), transposing x if its order differs"""
    (source,) = node.operands
    if refusal := why_no_normal_form(node, [source]):
        return refusal
    axes = normal_axes(node.shape)
    targets = [axes.index(node.dimensions[axis]) for axis in normal_axes(source.shape)]
    value = normal_input(source)
    because = f"in normal form, {source.name} fills dimensions {targets}"
    if targets != sorted(targets):
        order = sorted(range(len(targets)), key=targets.__getitem__)
        turned = value.shape.with_dims(value.shape.dims[axis] for axis in order)
        value = op("transpose", turned, value, dimensions=order)
        because += ", which a transpose puts in order"
    return Replace(_on_normal_forms(node, value, dimensions=sorted(targets)), because)


@rule(on="reshape")
def normalize_reshape(node: Node) -> Outcome:
    """reshape(bitcast(x)) -> bitcast(reshape(x)), for a reshape that is a bitcast"""
    (source,) = node.operands
    if refusal := why_no_normal_form(node, [source]):
        return refusal
    if not reshape_is_bitcast(source.shape, node.shape):
        return Decline(
            f"precondition not met: the reshape from {source.shape} is not a bitcast. "
            "Run reshape-decomposer first"
        )
    return Replace(
        _on_normal_forms(node, normal_input(source)),
        because="it moves no element, so it is a reshape between the normal forms too",
    )


@rule(on="transpose")
def normalize_transpose(node: Node) -> Outcome:
    """transpose(bitcast(x)) -> bitcast(x) where no element moves, else bitcast(transpose(x))"""
    (source,) = node.operands
    if refusal := why_no_normal_form(node, [source]):
        return refusal
    same_memory = source.shape.layout_details == node.shape.layout_details
    if same_memory and transpose_is_bitcast(source.shape, node.shape, node.dimensions):
        value = bitcast_to(node.shape, normal_input(source))
        return Replace(value, because="its layout undoes its permutation, so no element moves")
    axes = normal_axes(source.shape)
    order = [axes.index(node.dimensions[axis]) for axis in normal_axes(node.shape)]
    return Replace(
        _on_normal_forms(node, normal_input(source), dimensions=order),
        because=f"in memory, it permutes the dimensions by {order}",
    )


@rule(on="copy")
def normalize_copy(node: Node) -> Outcome:
    """copy(bitcast(x)) -> bitcast(transpose(x))"""
    (source,) = node.operands
    if refusal := why_no_normal_form(node, [source]):
        return refusal
    if source.shape.layout_details != node.shape.layout_details:
        return Decline("it changes more of the layout than the order of dimensions")
    order = list(map(normal_axes(source.shape).index, normal_axes(node.shape)))
    moved = op("transpose", normal_shape(node.shape), normal_input(source), dimensions=order)
    return Replace(
        bitcast_to(node.shape, moved), because=f"in memory, it permutes the dimensions by {order}"
    )


@rule(on="reverse")
def normalize_reverse(node: Node) -> Outcome:
    """reverse(bitcast(x)) -> bitcast(reverse(x))"""
    (source,) = node.operands
    if refusal := why_no_shared_form(node, [source]):
        return refusal
    flipped = [new for new, old in enumerate(normal_axes(node.shape)) if old in node.dimensions]
    return Replace(
        _on_normal_forms(node, normal_input(source), dimensions=flipped),
        because=f"in normal form, it reverses dimensions {flipped}",
    )


@rule(on="pad")
def normalize_pad(node: Node) -> Outcome:
    """pad(bitcast(x), v) -> bitcast(pad(x, v)), keeping the padded dimensions"""
    source, fill = node.operands
    padded = tuple(axis for axis, pad in enumerate(node.padding) if pad != Pad())
    if refusal := why_no_shared_form(node, [source], padded):
        return refusal
    value = normal_input(source, padded)
    padding = Padding(node.padding[axis] for axis in normal_axes(node.shape, padded))
    if not padding:
        return Replace(bitcast_to(node.shape, value), because="it adds nothing to its one element")
    return Replace(
        _on_normal_forms(node, value, fill, keep=padded, padding=padding),
        because=f"in normal form, its padding is {padding}",
    )


BY_OPCODE = (
    normalize_unary,
    normalize_binary,
    normalize_concatenate,
    normalize_broadcast,
    normalize_reshape,
    normalize_transpose,
    normalize_copy,
    normalize_reverse,
    normalize_pad,
)


@rule()
def bitcast_pair(node: Node) -> Outcome:
    """x -> bitcast(bitcast(x)), by way of its normal form, for any other opcode"""
    if own := next((each for each in BY_OPCODE if each.is_on(node.opcode)), None):
        return Decline(f"{node.opcode} is left to {own.name}")
    if refusal := why_no_normal_form(node, []):
        return refusal
    if not node.user_count:
        return Decline("it has no users")
    if all(user.opcode == "bitcast" for user in node.users):
        return Decline("only bitcasts use it")
    normal = normal_shape(node.shape)
    if node.opcode == "bitcast" and node.operand(0).shape.has_default_layout:
        return Decline("it is a bitcast from a descending layout already")
    return Replace(
        op("bitcast", node.shape, op("bitcast", normal, node)),
        because=f"its users can then start from its normal form, {normal}",
    )
