"""Checks that an instruction's shape is the one that its operands and attributes give."""

import re
from collections.abc import Iterator, Sequence

from hloviz_core.analysis.shapes import infer_shape
from hloviz_core.analysis.shapes.agreement import agree, dims_agree
from hloviz_core.analysis.shapes.site import expect, mismatch
from hloviz_core.errors import HloError
from hloviz_core.ir import Computation, Instruction, Module, Shape
from hloviz_core.ir.dimensions import integers_in
from hloviz_core.ir.element_types import FLOAT
from hloviz_core.ir.opcodes import split_async
from hloviz_core.ir.shape import UNKNOWN
from hloviz_core.ir.syntax import COMMENT
from hloviz_core.words import counted

# The one mixture that a backend asks XLA's verifier to allow: TPUs lower f32 to bf16 in place.
_MIXABLE = {"bf16", "f32"}
_NOT_OF_THE_SHAPE = re.compile(rf"{COMMENT}|\{{[^{{}}]*\}}|<=|\s")
_OPERAND_ALIAS = re.compile(r"\{([\d,\s]*)\}\s*:\s*\(\s*(-?\d{1,20})\s*,\s*\{([\d,\s]*)\}")


def operand_shapes(computation: Computation, op: Instruction) -> list[Shape]:
    known = computation.instructions
    return [known[name].shape if name in known else UNKNOWN for name in op.operands]


def check_shape(module: Module, computation: Computation, op: Instruction) -> None:
    operands = operand_shapes(computation, op)
    if op.shape.element_type == UNKNOWN.element_type:
        return
    facts = op.facts
    counts = (module.replica_count, module.num_partitions) if facts.collective else ()
    expected = infer_shape(op, operands, module.computations, *counts)
    if expected is None:
        return
    if not agree(op.shape, expected) and not _differs_by_mixing(op, expected):
        raise mismatch("its shape", op.shape, expected)
    if facts.elementwise and facts.arity == 2:
        for name, shape in zip(op.operands, operands, strict=True):
            if not dims_agree(shape, op.shape):
                raise mismatch(f"operand {name}", shape, op.shape.with_type(shape.element_type))
    if len(operands) > 1 and facts.one_precision:
        _check_one_precision(op, operands)


def _differs_by_mixing(op: Instruction, expected: Shape) -> bool:
    if op.facts.forwards or not agree(op.shape, expected, any_precision=True):
        return False
    leaves = zip(op.shape.leaves(), expected.leaves(), strict=True)
    pairs = ({found.element_type, wanted.element_type} for found, wanted in leaves)
    return all(len(pair) == 1 or pair == _MIXABLE for pair in pairs)


def _check_one_precision(op: Instruction, operands: Sequence[Shape]) -> None:
    floats = {shape.element_type for shape in operands} & FLOAT.keys()
    if len(floats) > 1 and floats != _MIXABLE and not (op.callees and op.shape.is_tuple):
        raise HloError(f"its operands mix {' and '.join(sorted(floats))}; convert them first")


def check_shape_attributes(module: Module, computation: Computation, op: Instruction) -> None:
    """Checks the attributes that repeat a shape, or point into one."""
    attributes = op.attributes
    if op.opcode == "outfeed" and "outfeed_shape" in attributes:
        written = attributes["outfeed_shape"]
        _expect_written("outfeed_shape", written, operand_shapes(computation, op)[:1])
    # On `custom-call-start`, XLA's releases disagree on which shape the aliasing points into.
    elif "output_to_operand_aliasing" in attributes and not split_async(op.opcode):
        aliases = aliased_shapes(
            "output_to_operand_aliasing",
            attributes["output_to_operand_aliasing"],
            op.shape,
            operand_shapes(computation, op),
        )
        for output, operand in aliases:
            if "xla_skip_custom_call_alias" not in attributes.get("frontend_attributes", ""):
                expect("an aliased output", _without_buffer(output), _without_buffer(operand))


def entry_faults(module: Module) -> Iterator[str]:
    """Yields each way in which the module's header disagrees with the entry computation."""
    attributes, entry = module.header.attributes, module.entry
    if entry.externals or entry.header.root not in entry:
        return
    parameters = [each.shape for each in entry.parameters]
    try:
        if written := attributes.get("entry_computation_layout"):
            taken, _, returned = written[1:-1].rpartition("->")
            name = "entry_computation_layout"
            _expect_written(f"the parameters in {name}", taken, [Shape.tuple_of(parameters)])
            _expect_written(f"the result in {name}", returned, [entry.root.shape])
        aliases = attributes.get("input_output_alias", "")
        aliased_shapes("input_output_alias", aliases, entry.root.shape, parameters)
    except HloError as error:
        yield error.cause


def aliased_shapes(
    key: str, text: str, result: Shape, inputs: Sequence[Shape]
) -> list[tuple[Shape, Shape]]:
    """Reads `{0}: (1, {})`, by which element 0 of the result shares memory with input 1."""
    pairs = []
    for output_path, number, input_path in _OPERAND_ALIAS.findall(text):
        if not 0 <= int(number) < len(inputs):
            has = counted(len(inputs), "input")
            raise HloError(f"{key} names input {number}, but it has {has}")
        if UNKNOWN not in (result, source := inputs[int(number)]):
            pairs.append((_element(key, result, output_path), _element(key, source, input_path)))
    return pairs


def _element(key: str, shape: Shape, path: str) -> Shape:
    for index in integers_in(path):
        if not shape.is_tuple or index >= len(shape.elements):
            raise HloError(f"{key} names element {{{path}}}, which does not exist")
        shape = shape.elements[index]
    return shape


def _without_buffer(shape: Shape) -> Shape:
    """The array in a buffer."""
    return shape.elements[0] if shape.elements and not shape.is_tuple else shape


def _expect_written(subject: str, text: str, shapes: Sequence[Shape]) -> None:
    """Checks a shape in an attribute. It compares text, since this layer cannot parse shapes."""
    written = _NOT_OF_THE_SHAPE.sub("", text)
    for shape in shapes:
        actual = _NOT_OF_THE_SHAPE.sub("", shape.without_layout)
        if written != actual and UNKNOWN.element_type not in actual and "?" not in written + actual:
            raise HloError(f"{subject} should be {actual}, not {written}")
