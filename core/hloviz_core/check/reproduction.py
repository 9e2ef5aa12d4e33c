"""A finding's inputs as named arrays, and its region as two small modules."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from hloviz_core.check.feeds import Given, argument_place, filler, pin_name, place_name
from hloviz_core.check.region import AFTER, BEFORE, Node
from hloviz_core.check.search import Finding
from hloviz_core.check.verdict import Case
from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import Array, leaves
from hloviz_core.interpret.inputs import named_leaves, numbered, stacked
from hloviz_core.ir import NO_ATTRIBUTES, Computation, Instruction, Module, Shape
from hloviz_core.ir.attributes import ANNOTATION_KEYS, CONTROL_KEY
from hloviz_core.ir.module import ModuleHeader

_MAX_BYTES = 1 << 28
_DROPPED = dict.fromkeys((*ANNOTATION_KEYS, CONTROL_KEY, "sharding"))


class _Inputs(Mapping[str, Array]):
    """Under `computation/name`. Each is made only when it is asked for."""

    def __init__(self, finding: Finding) -> None:
        self._finding = finding
        self._nodes = {pin_name(n.term): n for n in finding.region.inputs if n.shape.is_array}

    def __contains__(self, name: object) -> bool:
        return name in self._nodes

    def __getitem__(self, name: str) -> Array:
        return _array(self._finding, self._nodes[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)


def replay_of(finding: Finding) -> Given:
    return Given(None, _Inputs(finding))


def case_of(finding: Finding, excerpt: Finding) -> Case:
    """It no longer reads the module, which is free to move on."""
    before = finding.region.scope.before
    arguments = partial(_arguments, finding, before.parameters(before.header.entry))
    modules = (_module(excerpt, side) for side in (BEFORE, AFTER))
    return Case(arguments, next(modules), next(modules), partial(_small_arguments, excerpt))


def _array(finding: Finding, node: Node) -> Array:
    values = finding.feed.arrays(node, finding.devices)
    alike = all(value is values[0] for value in values)
    return next(leaves(values[0] if alike else stacked(values)))


def _arguments(finding: Finding, parameters: Sequence[Instruction]) -> Mapping[str, Array]:
    """Parameters that play no part get what a replay would give them, if there is room."""
    inputs = [node for node in finding.region.inputs if node.shape.is_array]
    _check_size([node.shape for node in inputs], finding)
    pins = dict(_Inputs(finding))
    shapes = {
        name: leaf
        for each in parameters
        for name, leaf in named_leaves(str(each.parameter_number), each.shape)
        if leaf.is_array
    }
    if pins and sum(shape.byte_size for shape in shapes.values()) > _MAX_BYTES:
        return pins
    _check_size(list(shapes.values()), finding)
    places = ((argument_place(node.term), pin_name(node.term)) for node in inputs)
    used = {place_name(place[0], place[1:]): pins.pop(pin) for place, pin in places if place}
    arrays = [used[name] if name in used else filler(name, shape) for name, shape in shapes.items()]
    return numbered(arrays) | pins


def _small_arguments(excerpt: Finding) -> Mapping[str, Array]:
    inputs = [node for node in excerpt.region.inputs if node.shape.is_array]
    _check_size([node.shape for node in inputs], excerpt)
    return numbered([_array(excerpt, node) for node in inputs])


def _check_size(shapes: Sequence[Shape], finding: Finding) -> None:
    if (size := sum(shape.byte_size for shape in shapes) * finding.devices.total) > _MAX_BYTES:
        raise HloError(f"the witness holds {size:,} bytes, past the {_MAX_BYTES:,} that are saved")


def _module(finding: Finding, side: int) -> Module:
    builder = _Builder()
    for number, node in enumerate(finding.region.inputs):
        builder.add(node, Instruction(node.name, "parameter", node.shape, literal=str(number)))
    for node in finding.region.nodes:
        if node.sides & side and not node.is_input:
            builder.add_made(node)
    pairs = finding.region.pairs
    roots = [pair.before if side == BEFORE else pair.after for pair in pairs]
    root = builder.names[roots[0]]
    if len(roots) > 1:
        shape, names = Shape.tuple_of(n.shape for n in roots), map(builder.names.__getitem__, roots)
        root = builder.add(None, Instruction("results", "tuple", shape, tuple(names)))
    counts = {
        "replica_count": finding.devices.replicas,
        "num_partitions": finding.devices.partitions,
    }
    attributes = NO_ATTRIBUTES.updated({key: n for key, n in counts.items() if n > 1})
    entry = Computation.of(builder.unused("main"), builder.instructions, root)
    header = ModuleHeader("before" if side == BEFORE else "after", entry.name, attributes)
    return Module(header, [*builder.callees.values(), entry])


class _Builder:
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.callees: dict[str, Computation] = {}
        self.names: dict[Node, str] = {}
        self._taken: set[str] = set()

    def unused(self, wanted: str) -> str:
        name = stem = re.sub(r"[^\w.\-]+", "_", wanted).rstrip("_") or "value"
        while name in self._taken or name in self.callees:
            name = f"{stem}.{len(self._taken)}" if name == stem else f"{name}_"
        self._taken.add(name)
        return name

    def add(self, node: Node | None, instruction: Instruction) -> str:
        name = self.unused(instruction.name)
        self.instructions.append(_bare(instruction)._replace(name=name))
        if node is not None:
            self.names[node] = name
        return name

    def add_made(self, node: Node) -> None:
        term, operands = node.term, [self.names[each] for each in node.operands]
        if node.opcode == "bitcast" and node.operands[0].shape != term.operand_shapes[0]:
            copy = Instruction("copy", "copy", term.operand_shapes[0], (operands[0],))
            operands = [self.add(None, copy)]  # it reads the layout, which terms leave out
        self.add(node, term.instruction._replace(operands=tuple(operands)))
        waiting, version = list(term.instruction.callees), term.frame.version
        while waiting:
            if (name := waiting.pop()) not in self.callees and name in version:
                callee = version[name]
                self.callees[name] = Computation.of(name, map(_bare, callee), callee.header.root)
                waiting += (inner for each in callee for inner in each.callees)


def _bare(instruction: Instruction) -> Instruction:
    """Without what refers to the rest of its module."""
    return instruction._replace(attributes=instruction.attributes.updated(_DROPPED))
