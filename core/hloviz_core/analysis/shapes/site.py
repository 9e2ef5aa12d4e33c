"""What a shape rule is given, and the checks that rules share."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from hloviz_core.analysis.shapes.agreement import agree
from hloviz_core.errors import HloError
from hloviz_core.ir import Computation, Instruction, Shape
from hloviz_core.ir.attributes import spell
from hloviz_core.ir.shape import UNBOUNDED, UNKNOWN, descending
from hloviz_core.words import counted

PRED = Shape.array("pred")
S32 = Shape.array("s32")
U32 = Shape.array("u32")


class Dim(NamedTuple):
    size: int
    dynamic: bool = False


class Signature(NamedTuple):
    """The shapes that a called computation takes and returns."""

    name: str
    parameters: list[Shape]
    result: Shape

    def check_arity(self, count: int) -> None:
        if count != len(self.parameters):
            has = counted(len(self.parameters), "parameter")
            raise HloError(f"{self.name} has {has}, but is given {count}")

    def check_call(self, arguments: Sequence[Shape], *, any_precision: bool = False) -> None:
        self.check_arity(len(arguments))
        for number, (given, taken) in enumerate(zip(arguments, self.parameters, strict=True)):
            expect(f"parameter {number} of {self.name}", taken, given, any_precision=any_precision)

    def check_result(self, expected: Shape) -> None:
        expect(f"the root of {self.name}", self.result, expected)


class Site(NamedTuple):
    """An instruction whose shape is being inferred, with its operands' shapes."""

    op: Instruction
    operands: Sequence[Shape]
    computations: Mapping[str, Computation]
    replicas: int
    partitions: int

    def is_known(self) -> bool:
        """Whether the text shows every operand's shape and every callee."""
        for shape in self.operands:
            if shape.element_type == UNKNOWN.element_type:
                return False
        for name in self.op.callees:
            callee = self.computations.get(name)
            if callee is None or callee.header.root not in callee or callee.root.shape == UNKNOWN:
                return False
        return True

    @property
    def has_shape(self) -> bool:
        return self.op.shape.element_type != UNKNOWN.element_type

    @property
    def declared(self) -> Shape:
        if not self.has_shape:
            raise HloError(f"the shape of a {self.op.opcode} cannot be inferred; write it out")
        return self.op.shape

    @property
    def declared_array(self) -> Shape:
        if not self.declared.is_array:
            raise HloError(f"expected an array as its shape, found {self.declared.without_layout}")
        return self.op.shape

    def array(self, index: int) -> Shape:
        if index >= len(self.operands):
            wanted = counted(index + 1, "operand")
            raise HloError(
                f"{self.op.opcode} takes at least {wanted}, but has {len(self.operands)}"
            )
        if not self.operands[index].is_array:
            raise HloError(f"{self.describe(index)}, but must be an array")
        return self.operands[index]

    def arrays(self) -> list[Shape]:
        """All operands, of which there must be one or more."""
        return [self.array(index) for index in range(len(self.operands) or 1)]

    def describe(self, index: int) -> str:
        return f"operand {self.op.operands[index]} is {self.operands[index].without_layout}"

    def expect(self, index: int, expected: Shape, *, any_precision: bool = False) -> None:
        if not agree(self.operands[index], expected, any_precision=any_precision):
            raise mismatch(f"operand {self.op.operands[index]}", self.operands[index], expected)

    def typed(self, index: int, types: Collection[str], kind: str) -> Shape:
        if (shape := self.array(index)).element_type not in types:
            raise HloError(f"{self.describe(index)}, but must be {kind}")
        return shape

    def axis(self, rank: int) -> int:
        """The one entry of `dimensions`."""
        axes = self.op.dimensions
        if len(axes) != 1:
            raise HloError(f"dimensions={spell(axes)} must name exactly one dimension")
        check_axes("dimensions", axes, rank)
        return axes[0]

    def callee(self, key: str) -> Signature:
        names = self.op.attributes.references(key)
        if len(names) != 1:
            raise HloError(f"{key} must name one computation")
        return signature_of(self.computations[names[0]])


Rule = Callable[[Site], Shape]


def each_of(opcodes: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(opcodes.split(), rule)


def signature_of(callee: Computation) -> Signature:
    return Signature(callee.name, [each.shape for each in callee.parameters], callee.root.shape)


def mismatch(subject: str, found: Shape, expected: Shape) -> HloError:
    """Makes the error for two shapes that disagree.

    Of two tuples it shows only an element that differs, since there may be a thousand.
    """
    while found.is_tuple and expected.is_tuple and len(found.elements) == len(expected.elements):
        pairs = enumerate(zip(found.elements, expected.elements, strict=True))
        index = next((i for i, pair in pairs if not agree(*pair)), None)
        if index is None or len(found.elements) <= 3:
            break
        subject = f"element {index} of {subject}"
        found, expected = found.elements[index], expected.elements[index]
    return HloError(f"{subject} should be {expected.without_layout}, but is {found.without_layout}")


def expect(subject: str, found: Shape, expected: Shape, *, any_precision: bool = False) -> None:
    if not agree(found, expected, any_precision=any_precision):
        raise mismatch(subject, found, expected)


def check_axes(name: str, axes: Sequence[int], rank: int, *, ascending: bool = False) -> None:
    """Checks that `axes` are distinct dimensions of an array of this rank."""
    if axes and (min(axes) < 0 or max(axes) >= rank):
        raise HloError(f"{name}={spell(axes)} is out of range for rank {rank}")
    if len(set(axes)) != len(axes):
        raise HloError(f"{name}={spell(axes)} repeats a dimension")
    if ascending and list(axes) != sorted(axes):
        raise HloError(f"{name}={spell(axes)} must be in ascending order")


def check_count(name: str, entries: Sequence[object], wanted: int) -> None:
    if len(entries) != wanted:
        raise HloError(f"{name} should cover {counted(wanted, 'dimension')}, not {len(entries)}")


def dims_of(shape: Shape) -> list[Dim]:
    return [Dim(size, axis in shape.dynamic) for axis, size in enumerate(shape.dims)]


def dims_without(shape: Shape, axes: Iterable[int]) -> list[Dim]:
    dropped = set(axes)
    return [dim for axis, dim in enumerate(dims_of(shape)) if axis not in dropped]


def tighter(a: Dim, b: Dim) -> Dim:
    """Merges two dimensions whose sizes agree. A bound wins over `?`."""
    if UNBOUNDED in (a.size, b.size):
        return b if a.size == UNBOUNDED else a
    return Dim(a.size, a.dynamic or b.dynamic)


def array_of(element_type: str, dims: Sequence[Dim]) -> Shape:
    """Makes an array shape in the default layout."""
    dynamic = frozenset([axis for axis, dim in enumerate(dims) if dim.dynamic])
    sizes = tuple([dim.size for dim in dims])
    return Shape(element_type, sizes, descending(len(sizes)), "", dynamic)


def one_or_tuple(shapes: Sequence[Shape]) -> Shape:
    return shapes[0] if len(shapes) == 1 else Shape.tuple_of(shapes)
