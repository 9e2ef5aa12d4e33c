"""A rule is a named function that looks at a node and proposes, or says why not."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from inspect import cleandoc

from hloviz_core.rewrite.build import Value
from hloviz_core.rewrite.context import Context
from hloviz_core.rewrite.lines import Line, calling_line
from hloviz_core.rewrite.node import Node


@dataclass(frozen=True)
class Replace:
    """Give the node's users this value instead. It may be built on the node itself."""

    value: Value
    because: str
    line: Line = field(default_factory=calling_line, init=False, repr=False, compare=False)


@dataclass(frozen=True)
class Remove:
    """Delete the node, which nothing uses. A root takes its uncalled computation with it."""

    because: str


@dataclass(frozen=True)
class Inline:
    """Put the instructions of the node's callee in its place."""

    because: str


@dataclass(frozen=True, init=False)
class Decline:
    """Leave the node as it is, for this reason."""

    because: str

    def __init__(self, because: str) -> None:
        self.__dict__["because"] = because  # the generated one is slower, and most answers are this


Outcome = Replace | Remove | Inline | Decline


@dataclass(frozen=True)
class Rule:
    """A named function that proposes a rewrite of a node, or declines."""

    name: str
    summary: str  # the first line of its docstring: the algebra
    opcodes: frozenset[str] | None  # None for every opcode
    exact: bool  # False where it holds on real numbers, but not in floating point
    function: Callable[[Node], Outcome]
    line: Line = field(default_factory=calling_line, repr=False)  # where it is defined

    def __call__(self, node: Node) -> Outcome:
        return self.function(node)

    def is_on(self, opcode: str) -> bool:
        return self.opcodes is None or opcode in self.opcodes


def rule(
    on: str | Iterable[str] | None = None, *, exact: bool = True
) -> Callable[[Callable[[Node], Outcome]], Rule]:
    """Makes a function a rule for one opcode, for several, or for all."""
    if callable(on):
        raise TypeError('write @rule(on="add") for one opcode, or @rule() for all')
    opcodes = None if on is None else frozenset([on] if isinstance(on, str) else on)
    if not all(isinstance(each, str) for each in opcodes or ()):
        raise TypeError('an opcode is text, as in @rule(on=["add", "subtract"])')

    def decorate(function: Callable[[Node], Outcome]) -> Rule:
        summary = cleandoc(function.__doc__ or "").partition("\n")[0]
        return Rule(function.__name__, summary, opcodes, exact, function)

    return decorate


@dataclass(frozen=True)
class Pass:
    """Rules in the order they are tried."""

    name: str
    summary: str
    rules: tuple[Rule, ...]
    single_sweep: bool = False  # each instruction once, operands first, and no fixed point
    callers_first: Callable[[Context], bool] = lambda _: False  # then it also visits what it makes
    enters_fusions: bool = False
    takes_dynamic_shapes: bool = False  # else it replaces nothing that has or uses one
    trusted: bool = True  # else the driver verifies each result before applying it

    @cached_property
    def rules_on(self) -> Callable[[str], tuple[Rule, ...]]:
        """The rules for an opcode."""
        return cache(lambda opcode: tuple(each for each in self.rules if each.is_on(opcode)))
