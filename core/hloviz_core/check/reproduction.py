"""A finding's inputs as named arrays, and its region as two small modules."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial

from hloviz_core.check.attempts import Counterexample
from hloviz_core.check.feeds import FILLER
from hloviz_core.check.machines import seed_of
from hloviz_core.check.region import AFTER, BEFORE, RegionNode, argument_place, pin_name
from hloviz_core.check.verdict import Case
from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import Array, leaves
from hloviz_core.interpret.inputs import numbered, stacked
from hloviz_core.ir import NO_ATTRIBUTES, Computation, Instruction, Module, Shape
from hloviz_core.ir.attributes import ANNOTATION_KEYS, CONTROL_KEY
from hloviz_core.ir.module import ModuleHeader

_MAX_BYTES = 1 << 28
_DROPPED = dict.fromkeys((*ANNOTATION_KEYS, CONTROL_KEY, "sharding"))


def case_of(finding: Counterexample, excerpt: Counterexample) -> Case:
    """Packs a finding into a `Case`, which no longer reads the module, so that may be edited."""
    scope = finding.region.scope
    whole = scope.after if scope.partitioned is scope.before else scope.before
    arguments = partial(_arguments, finding, whole.parameters)
    before, after = _module(excerpt, BEFORE), _module(excerpt, AFTER)
    return Case(arguments, before, after, partial(_small_arguments, excerpt))


def _array(finding: Counterexample, node: RegionNode) -> Array:
    values = finding.feed.arrays(node, finding.region.devices)
    alike = all(value is values[0] for value in values)
    return next(leaves(values[0] if alike else stacked(values)))


def _arguments(finding: Counterexample, parameters: Sequence[Instruction]) -> Mapping[str, Array]:
    """The arrays that replay a finding. Unused parameters are filled too, if there is room."""
    if finding.region.is_shrunken:
        raise HloError("the witness is on shrunken shapes, which the module does not take")
    inputs = [node for node in finding.region.inputs if node.shape.is_array]
    _check_size([node.shape for node in inputs], finding)
    pins = {pin_name(node.term): _array(finding, node) for node in inputs}
    shapes = {
        (each.parameter_number, *path): leaf
        for each in parameters
        for path, leaf in each.shape.leaf_paths().items()
        if leaf.is_array
    }
    if pins and sum(shape.byte_size for shape in shapes.values()) > _MAX_BYTES:
        return pins
    _check_size(list(shapes.values()), finding)
    places = ((argument_place(node.term), pin_name(node.term)) for node in inputs)
    used = {place: pins.pop(pin) for place, pin in places if place}
    unused = ((at, shape) for at, shape in shapes.items() if at not in used)
    arrays = used | {at: FILLER.whole(shape, seed_of(str(at))) for at, shape in unused}
    return numbered(arrays[at] for at in shapes) | pins


def _small_arguments(excerpt: Counterexample) -> Mapping[str, Array]:
    inputs = [node for node in excerpt.region.inputs if node.shape.is_array]
    _check_size([node.shape for node in inputs], excerpt)
    return numbered([_array(excerpt, node) for node in inputs])


def _check_size(shapes: Sequence[Shape], finding: Counterexample) -> None:
    size = sum(shape.byte_size for shape in shapes) * finding.region.devices.total
    if size > _MAX_BYTES:
        raise HloError(f"the witness holds {size:,} bytes, past the {_MAX_BYTES:,} that are saved")


def _module(finding: Counterexample, side: int) -> Module:
    builder = _ExcerptBuilder()
    for number, node in enumerate(finding.region.inputs):
        parameter = Instruction(node.name, "parameter", node.shape, literal=str(number))
        builder.names[node] = builder.add(parameter)
    for node in finding.region.nodes:
        if node.sides & side and not node.is_input:
            builder.add_made(node)
    pairs = [pair for pair in finding.region.pairs if not pair.is_premise]
    roots = [pair.before if side == BEFORE else pair.after for pair in pairs]
    root = builder.names[roots[0]]
    if len(roots) > 1:
        shape, names = Shape.tuple_of(n.shape for n in roots), map(builder.names.__getitem__, roots)
        root = builder.add(Instruction("results", "tuple", shape, tuple(names)))
    replicas, partitions = finding.region.devices
    counts = {"replica_count": replicas, "num_partitions": partitions}
    attributes = NO_ATTRIBUTES.updated({key: n for key, n in counts.items() if n > 1})
    entry = Computation.of(builder.unused("main"), builder.instructions, root)
    header = ModuleHeader("before" if side == BEFORE else "after", entry.name, attributes)
    return Module(header, [*builder.callees.values(), entry])


class _ExcerptBuilder:
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.callees: dict[str, Computation] = {}
        self.names: dict[RegionNode, str] = {}
        self._taken: set[str] = set()

    def unused(self, wanted: str) -> str:
        name = stem = re.sub(r"[^\w.\-]+", "_", wanted).rstrip("_") or "value"
        while name in self._taken or name in self.callees:
            name = f"{stem}.{len(self._taken)}" if name == stem else f"{name}_"
        self._taken.add(name)
        return name

    def add(self, instruction: Instruction) -> str:
        name = self.unused(instruction.name)
        self.instructions.append(_bare(instruction)._replace(name=name))
        return name

    def add_made(self, node: RegionNode) -> None:
        operands = [self.names[each] for each in node.operands]
        if node.opcode == "bitcast" and node.operands[0].shape != node.operand_shapes[0]:
            copy = Instruction("copy", "copy", node.operand_shapes[0], (operands[0],))
            operands = [self.add(copy)]  # it reads the layout, which terms leave out
        self.names[node] = self.add(node.instruction._replace(operands=tuple(operands)))
        waiting, version = list(node.instruction.callees), node.computations
        while waiting:
            if (name := waiting.pop()) not in self.callees and name in version:
                callee = version[name]
                self.callees[name] = Computation.of(name, map(_bare, callee), callee.header.root)
                waiting += (inner for each in callee for inner in each.callees)


def _bare(instruction: Instruction) -> Instruction:
    """Drops the attributes that refer to the rest of its module."""
    return instruction.with_attributes(_DROPPED)
