"""Both versions as one graph of terms, where what is computed alike is the same object.

Names, order, layouts, copies and tuple plumbing vanish. What a step left alone is a leaf, and
leaves and calls unfold into their definitions only on demand, so the graph follows the rewrite.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial

from hloviz_core.check.operations import CALLS, has_effect, head_of, is_identity
from hloviz_core.check.versions import Version
from hloviz_core.interpret.budget import CannotRun, OverBudget
from hloviz_core.ir import NO_ATTRIBUTES, Instruction, Shape

_MAX_TERMS = 500_000
_MAX_CALL_DEPTH = 64
_SMALL_CALLEE = 16  # instructions; one this small is known by its content, whatever its name


@dataclass(eq=False, slots=True)
class Term:
    head: Hashable  # equal heads on equal operands give equal values
    operands: tuple[Term, ...]
    instruction: Instruction  # one of those that compute it
    operand_shapes: tuple[Shape, ...]  # as declared, with their layouts
    frame: Frame
    is_leaf: bool = False  # equal in both versions by assumption, so it may serve as an input
    unfold: Callable[[], Term] | None = None  # of a leaf, a call, or an element of either
    in_both: bool = False

    @property
    def name(self) -> str:
        return self.instruction.name

    @property
    def opcode(self) -> str:
        return self.instruction.opcode

    @property
    def shape(self) -> Shape:
        return self.instruction.shape

    def origin(self) -> tuple[Term, tuple[int, ...]]:
        """The tuple that it is an element of, and its index there; or itself and no index."""
        term, path = self, list[int]()
        while term.opcode == "get-tuple-element" and term.operands:
            path.insert(0, term.instruction.tuple_index)
            term = term.operands[0]
        return term, tuple(path)


@dataclass(eq=False)
class Frame:
    """One version of a computation, with what its parameters stand for."""

    version: Version
    computation: str
    parameter: Callable[[Instruction, Frame], Term]
    changed: Container[str] | None = None  # all else is a leaf; None where there are no leaves
    depth: int = 0
    terms: dict[str, Term] = field(default_factory=dict)
    effects_seen: Counter[Hashable] = field(default_factory=Counter)


class Terms:
    def __init__(
        self,
        before: Version,
        changed: Mapping[str, Container[str]],
        distinct: Container[str],
        by_content: bool,
        first_trips: Mapping[str, tuple[str, Instruction]],
    ) -> None:
        """A callee is taken to be equal in both versions unless it is `distinct`.

        With `by_content`, even large callees are known by content, so that clones match. The
        parameters of a computation in `first_trips` unfold into the operands of that caller.
        """
        self.before = before
        self._changed = changed
        self._distinct = distinct
        self._by_content = by_content
        self._first_trips = first_trips
        self._interned: dict[Hashable, Term] = {}
        self._frames: dict[Hashable, Frame] = {}
        self._contents: dict[Frame, Hashable] = {}

    def frame(self, version: Version, computation: str, whole: bool = False) -> Frame:
        """For comparing a computation in place. With `whole`, only its parameters are leaves."""
        changed = None if whole else self._changed.get(computation, ())
        fresh = Frame(version, computation, self._parameter_leaf, changed)
        return self._frames.setdefault((id(version), computation, whole), fresh)

    def body(self, caller: Frame, callee: str) -> Frame:
        """A callee as a function: its parameters are the same terms in every such frame."""
        fresh = Frame(caller.version, callee, self._placeholder, depth=caller.depth + 1)
        return self._frames.setdefault((id(caller.version), callee), fresh)

    def root(self, frame: Frame) -> Term:
        if frame.depth > _MAX_CALL_DEPTH:
            raise CannotRun(f"calls nest more than {_MAX_CALL_DEPTH} deep at {frame.computation}")
        return self.value(frame, frame.version.root(frame.computation))

    def value(self, frame: Frame, name: str) -> Term:
        terms, stack, entered = frame.terms, [name], set()
        while stack:
            if stack[-1] in terms:
                stack.pop()
                continue
            instruction = frame.version.instruction(frame.computation, stack[-1])
            if instruction.opcode == "parameter":
                terms[stack.pop()] = frame.parameter(instruction, frame)
            elif frame.changed is not None and instruction.name not in frame.changed:
                terms[stack.pop()] = self._leaf(frame, instruction)
            elif waiting := [each for each in instruction.operands if each not in terms]:
                if instruction.name in entered:
                    raise CannotRun(f"{instruction.name} depends on itself")
                entered.add(instruction.name)
                stack += reversed(waiting)
            else:
                terms[stack.pop()] = self._define(frame, instruction)
        return terms[name]

    def effects(self, frame: Frame, names: Iterable[str]) -> list[Term]:
        """Those of these instructions that act on the outside, with such ones that they call."""
        found = []
        for name in names:
            instruction = frame.version.find(frame.computation, name)
            if instruction is None or not has_effect(instruction, frame.version):
                continue
            term = self.value(frame, name)
            if instruction.opcode in CALLS and term.unfold and frame.depth < _MAX_CALL_DEPTH:
                inner = self._inlined(frame, instruction, term.operands)
                found += self.effects(inner, _names_in(inner))
            else:
                found.append(term)
        return found

    def element(self, whole: Term, index: int) -> Term:
        if whole.opcode == "tuple" and index < len(whole.operands):
            return whole.operands[index]
        if not 0 <= index < len(whole.shape.elements):
            raise CannotRun(f"{whole.name} has no element {index}")
        instruction = Instruction(
            f"{whole.name}{{{index}}}",
            "get-tuple-element",
            whole.shape.elements[index],
            (whole.name,),
            NO_ATTRIBUTES.updated({"index": index}),
        )
        term = Term(index, (whole,), instruction, (whole.shape,), whole.frame, whole.is_leaf)
        if unfold := whole.unfold:
            term.unfold = cache(lambda: self.element(unfold(), index))
        return self._intern(term)

    def regrouped(self, whole: Term) -> Term:
        """A tuple-shaped term as a tuple of its own elements."""
        parts = tuple(self.element(whole, i) for i in range(len(whole.shape.elements)))
        instruction = Instruction(whole.name, "tuple", whole.shape, tuple(p.name for p in parts))
        return self._intern(Term("tuple", parts, instruction, whole.shape.elements, whole.frame))

    def _define(self, frame: Frame, instruction: Instruction) -> Term:
        operands = tuple([self.value(frame, name) for name in instruction.operands])
        if (
            is_identity(instruction)
            and operands
            and operands[0].shape.compatible(instruction.shape)
        ):
            return operands[0]
        if instruction.opcode == "get-tuple-element" and operands and operands[0].shape.is_tuple:
            return self.element(operands[0], instruction.tuple_index)
        version, home = frame.version, frame.computation
        shapes = tuple([version.instruction(home, name).shape for name in instruction.operands])
        callees = instruction.callees
        is_call = instruction.opcode in CALLS and len(callees) == 1 and callees[0] in version
        head: Hashable = (
            head_of(instruction, shapes),
            *[self._callee_key(frame, callee, is_call) for callee in callees],
        )
        if has_effect(instruction, None):  # two such are two values, however alike they look
            frame.effects_seen[head, operands] += 1
            head = head, frame.effects_seen[head, operands]
        term = Term(head, operands, instruction, shapes, frame)
        if is_call:
            term.unfold = cache(lambda: self.root(self._inlined(frame, instruction, operands)))
        return self._intern(term)

    def _callee_key(self, caller: Frame, callee: str, is_call: bool) -> Hashable:
        version = caller.version
        if callee not in version:
            return callee
        if is_call:  # its content is compared, if need be, by unfolding it
            return (id(version), callee) if callee in self._distinct else callee
        by_content = self._by_content or callee in self._distinct
        if not by_content and len(version[callee]) > _SMALL_CALLEE:
            return callee
        body = self.body(caller, callee)
        if body not in self._contents:
            self._contents[body] = None
            self._contents[body] = self.root(body), *self.effects(body, _names_in(body))
        if self._contents[body] is None:
            raise CannotRun(f"the computation {callee} calls itself")
        return self._contents[body]

    def _inlined(self, caller: Frame, call: Instruction, operands: tuple[Term, ...]) -> Frame:
        def operand(parameter: Instruction, _: Frame) -> Term:
            if parameter.parameter_number >= len(operands):
                raise CannotRun(f"{call.name} has no operand for {parameter.name}")
            return operands[parameter.parameter_number]

        fresh = Frame(caller.version, call.callees[0], operand, depth=caller.depth + 1)
        return self._frames.setdefault((id(caller.version), call.callees, operands), fresh)

    def _leaf(self, frame: Frame, instruction: Instruction) -> Term:
        home = self.frame(self.before, frame.computation)
        term = Term((frame.computation, instruction.name), (), instruction, (), home, is_leaf=True)
        if not has_effect(instruction, None):
            term.unfold = cache(partial(self._define, home, instruction))
        return self._intern(term)

    def _parameter_leaf(self, parameter: Instruction, frame: Frame) -> Term:
        is_entry = frame.computation == frame.version.header.entry
        number = parameter.parameter_number
        head = (None if is_entry else frame.computation, number)
        term = Term(head, (), parameter, (), frame, is_leaf=True)
        if site := self._first_trips.get(frame.computation):
            home, operands = self.frame(self.before, site[0]), site[1].operands
            if number < len(operands):
                term.unfold = partial(self.value, home, operands[number])
        return self._intern(term)

    def _placeholder(self, parameter: Instruction, frame: Frame) -> Term:
        head = ("placeholder", parameter.literal, parameter.shape.without_layout)
        return self._intern(Term(head, (), parameter, (), frame, is_leaf=True))

    def _intern(self, term: Term) -> Term:
        operands = term.operands
        key = term.head, frozenset(operands) if term.instruction.facts.commutative else operands
        known = self._interned.setdefault(key, term)
        known.in_both |= known.frame.version is not term.frame.version
        if len(self._interned) > _MAX_TERMS:
            raise OverBudget(f"it involves more than {_MAX_TERMS:,} instructions")
        return known


def _names_in(frame: Frame) -> list[str]:
    return [each.name for each in frame.version[frame.computation]]
