"""A module while it is being read, and what remains to do once all of it is."""

from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter

from hloviz_core.errors import HloError, did_you_mean
from hloviz_core.ir import EXTERNAL, NO_ATTRIBUTES, Computation, Instruction, Module, Shape
from hloviz_core.ir.module import ModuleHeader
from hloviz_core.ir.shape import TOKEN, UNKNOWN
from hloviz_core.ir.source import StackFrames
from hloviz_core.read.cursor import Cursor
from hloviz_core.read.implied import NoSuchElement, with_implied_elements

_opcode = attrgetter("opcode")
_TRANSFERS = frozenset(("outfeed", "recv-done", "send", "send-done"))


@dataclass
class Body:
    """The instructions of one computation, with their places in the text."""

    instructions: dict[str, Instruction] = field(default_factory=dict)
    root: str | None = None
    is_cut: bool = False
    offsets: dict[str, int] = field(default_factory=dict)
    first_uses: dict[str, tuple[str, int]] = field(default_factory=dict)  # user and offset
    stated_shapes: dict[str, Shape] = field(default_factory=dict)  # written before operands


class ModuleDraft:
    """A module that is being read."""

    def __init__(self, cursor: Cursor, name: str | None) -> None:
        self.cursor = cursor
        self.start = cursor.position
        self.name = name  # None where the text has no HloModule line
        self.is_fragment = name is None
        self.attributes = NO_ATTRIBUTES
        self.stack_frames = StackFrames()
        self.computations: dict[str, Computation] = {}
        self.entry: str | None = None
        self.warnings: list[str] = []
        self._omitted_shapes: dict[str, dict[str, int]] = {}
        self._next_suffix: dict[str, int] = {}

    def warn(self, message: str, offset: int) -> None:
        self.warnings.append(f"{self.cursor.file}:{self.cursor.line(offset)}: {message}")

    def unused_name(self, stem: str) -> str:
        """Returns `stem`, then `stem.1` and so on, as XLA names what the text leaves nameless."""
        while True:
            suffix = self._next_suffix[stem] = self._next_suffix.get(stem, -1) + 1
            name = f"{stem}.{suffix}" if suffix else stem
            if name not in self.computations:
                return name

    def add(self, computation: Computation, offset: int) -> None:
        if computation.name in self.computations:
            raise self.cursor.error(f"computation {computation.name} is defined twice", offset)
        self.computations[computation.name] = computation

    def link(self, name: str, body: Body, offset: int) -> Computation:
        """Makes a computation, in which each name that is used is defined or external."""
        if not body.instructions:
            raise self.cursor.error(f"computation {name} has no instructions", offset)
        self.is_fragment |= body.is_cut
        missing = [u for u in body.first_uses if u.partition("#")[0] not in body.instructions]
        if missing and self.name is not None and not body.is_cut:
            user, place = body.first_uses[missing[0]]
            used = missing[0].partition("#")[0]
            hint = did_you_mean(used, body.instructions.keys() - {user})
            cause = f"{user} uses {used}, which {name} does not define.{hint}"
            raise self.cursor.error(cause, place)
        # An element of an external tuple is itself external, since only its own shape can be known.
        renamed = {used: used.replace("#", "_") for used in missing}
        instructions = {
            new: Instruction(new, EXTERNAL, _external_shape(used, body))
            for used, new in renamed.items()
        }
        instructions |= {n: each.rewired(renamed) for n, each in body.instructions.items()}
        try:
            computation = Computation.of(
                name, with_implied_elements(instructions).values(), body.root
            )
        except NoSuchElement as error:
            raise self.cursor.error(error.cause, body.offsets[error.user]) from None
        if names := [external.name for external in computation.externals]:
            self.is_fragment = True
            self.warn(f"used but not defined, so external: {_some(names)}", offset)
        if omitted := {
            each.name: body.offsets.get(each.name, offset)
            for each in computation.instructions.values()
            if each.shape is UNKNOWN and each.opcode != EXTERNAL
        }:
            self._omitted_shapes[name] = omitted
        return computation

    def finish(self) -> Module:
        entry = self.entry or next(reversed(self.computations))
        bodies = (computation.instructions.values() for computation in self.computations.values())
        instructions = list(chain.from_iterable(bodies))
        called = set(chain.from_iterable(map(attrgetter("attributes.callees"), instructions)))
        if missing := sorted(called - self.computations.keys()):
            self.warn(f"called but not defined, so external: {_some(missing)}", self.start)
        name = self.name or f"module_{entry}"
        header = ModuleHeader(name, entry, self.attributes, self.stack_frames)
        module = Module(header, self.computations.values(), self.warnings, self.is_fragment)
        if self._omitted_shapes or not _TRANSFERS.isdisjoint(map(_opcode, instructions)):
            for computation in module.ordered():
                module.computations[computation.name] = self._with_all_shapes(computation, module)
        return module

    def _with_all_shapes(self, computation: Computation, module: Module) -> Computation:
        omitted = self._omitted_shapes.get(computation.name, {})
        instructions = computation.instructions.copy()
        for each in computation:
            if each.name in omitted or each.opcode in _TRANSFERS:
                operands = [instructions[name] for name in each.operands]
                try:
                    infer = _inferred_shape if each.name in omitted else _transfer_shape
                    instructions[each.name] = each._replace(shape=infer(each, operands, module))
                except HloError as error:
                    cause = f"cannot infer the shape of {each.name}: {error.cause}"
                    raise self.cursor.error(cause, omitted[each.name]) from None
        return Computation(computation.name, instructions, computation.header)


def _inferred_shape(each: Instruction, operands: list[Instruction], module: Module) -> Shape:
    from hloviz_core.analysis.shapes import infer_shape  # XLA's own text never omits one

    shape = infer_shape(each, [operand.shape for operand in operands], module.computations)
    if shape is None:
        raise HloError(f"write it before {each.opcode}")
    return shape


def _transfer_shape(each: Instruction, operands: list[Instruction], _: Module) -> Shape:
    """Infers a transfer's shape from its operands, as XLA does whatever is written."""
    written = each.shape.elements
    if each.opcode in ("outfeed", "send-done") and each.shape.is_tuple:
        return TOKEN
    if each.opcode == "send" and len(written) == 3 and operands and operands[0].shape != UNKNOWN:
        return Shape.tuple_of((operands[0].shape, *written[1:]))
    if each.opcode == "recv-done" and operands and (context := operands[0].shape.elements):
        is_as_written = written and written[0].compatible(context[0])
        return each.shape if is_as_written else Shape.tuple_of((context[0], TOKEN))
    return each.shape


def _external_shape(name: str, body: Body) -> Shape:
    if name in body.stated_shapes:
        return body.stated_shapes[name]
    user = body.instructions.get(body.first_uses[name][0])
    if user and name in user.operands and user.facts.elementwise:
        return UNKNOWN if user.facts.changes_type else user.shape
    return UNKNOWN


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
