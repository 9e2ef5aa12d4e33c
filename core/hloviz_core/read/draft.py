"""A module while it is being read, and what remains to do once all of it is."""

from dataclasses import dataclass, field

from hloviz_core.errors import HloError, did_you_mean
from hloviz_core.ir import EXTERNAL, NO_ATTRIBUTES, Computation, Instruction, Module, Shape
from hloviz_core.ir.module import ModuleHeader
from hloviz_core.ir.shape import UNKNOWN
from hloviz_core.ir.source import StackFrames
from hloviz_core.read.cursor import Cursor

_CHANGES_TYPE = frozenset(
    [
        "abs",
        "clamp",
        "compare",
        "complex",
        "convert",
        "imag",
        "is-finite",
        "real",
        "select",
        "stochastic-convert",
    ]
)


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
    def __init__(self, cursor: Cursor, name: str | None) -> None:
        self.cursor = cursor
        self.start = cursor.position
        self.name = name  # None where the text has no HloModule line
        self.attributes = NO_ATTRIBUTES
        self.stack_frames = StackFrames()
        self.computations: dict[str, Computation] = {}
        self.entry: str | None = None
        self.warnings: list[str] = []
        self._omitted_shapes: dict[str, dict[str, int]] = {}
        self._next_suffix: dict[str, int] = {}

    def warn(self, message: str, offset: int) -> None:
        self.warnings.append(self.cursor.warning(message, offset))

    def unused_name(self, stem: str) -> str:
        """`stem`, then `stem.1` and so on, as XLA names what the text leaves nameless."""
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
        missing = [used for used in body.first_uses if used not in body.instructions]
        if missing and self.name is not None and not body.is_cut:
            user, place = body.first_uses[missing[0]]
            hint = did_you_mean(missing[0], body.instructions.keys() - {user})
            cause = f"{user} uses {missing[0]}, which {name} does not define.{hint}"
            raise self.cursor.error(cause, place)
        externals = [Instruction(used, EXTERNAL, _external_shape(used, body)) for used in missing]
        computation = Computation.of(name, [*externals, *body.instructions.values()], body.root)
        if names := [external.name for external in computation.externals]:
            self.warn(f"{name} is a fragment; external to it: {_some(names)}", offset)
        if omitted := {
            each.name: body.offsets[each.name]
            for each in body.instructions.values()
            if each.shape is UNKNOWN and each.opcode != EXTERNAL
        }:
            self._omitted_shapes[name] = omitted
        return computation

    def finish(self) -> Module:
        entry = self.entry or next(reversed(self.computations))
        called = {
            callee
            for computation in self.computations.values()
            for instruction in computation.instructions.values()
            for callee in instruction.attributes.callees
        }
        if missing := sorted(called - self.computations.keys()):
            self.warn(f"called but not defined, so external: {_some(missing)}", self.start)
        name = self.name or f"module_{entry}"
        header = ModuleHeader(name, entry, self.attributes, self.stack_frames)
        module = Module(header, self.computations.values(), self.warnings)
        if self._omitted_shapes:
            for computation in module.ordered():
                self._infer_shapes(computation, module)
        return module

    def _infer_shapes(self, computation: Computation, module: Module) -> None:
        from hloviz_core.analysis.shapes import infer_shape  # XLA's own text never omits one

        if not (omitted := self._omitted_shapes.get(computation.name)):
            return
        instructions = computation.instructions.copy()
        for each in computation:
            if each.name not in omitted:
                continue
            operands = [instructions[name].shape for name in each.operands]
            try:
                known = UNKNOWN not in operands
                shape = infer_shape(each, operands, module.computations) if known else None
            except HloError as error:
                cause = f"cannot infer the shape of {each.name}: {error.cause}"
                raise self.cursor.error(cause, omitted[each.name]) from None
            if shape is None:
                cause = f"cannot infer the shape of {each.name}; write it before {each.opcode}"
                raise self.cursor.error(cause, omitted[each.name])
            instructions[each.name] = each._replace(shape=shape)
        module.computations[computation.name] = Computation(
            computation.name, instructions, computation.header
        )


def _external_shape(name: str, body: Body) -> Shape:
    if name in body.stated_shapes:
        return body.stated_shapes[name]
    user = body.instructions.get(body.first_uses[name][0])
    if user and name in user.operands and user.facts.elementwise:
        return UNKNOWN if user.opcode in _CHANGES_TYPE else user.shape
    return UNKNOWN


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
