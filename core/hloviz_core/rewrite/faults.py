"""Tells a rule's faults from the module's, and reports them at the line in the rule."""

from collections.abc import Iterator
from itertools import islice

from hloviz_core.analysis.effects import reachable
from hloviz_core.analysis.verify import verify_instruction
from hloviz_core.errors import HloError, did_you_mean
from hloviz_core.ir import Computation, Instruction, Module, Shape
from hloviz_core.ir.opcodes import OPCODES
from hloviz_core.ir.shape import UNKNOWN
from hloviz_core.ir.walk import breadth_first
from hloviz_core.read.cursor import Cursor
from hloviz_core.read.draft import ModuleDraft
from hloviz_core.read.instructions import BodyReader
from hloviz_core.read.shapes import parse_shape
from hloviz_core.rewrite.build import New, Value, unfold
from hloviz_core.rewrite.lines import Line, location_of
from hloviz_core.rewrite.node import Node, site_of
from hloviz_core.rewrite.rule import Decline, Replace, Rule

_NEARBY = 200
"""How many instructions above a node a rule is assumed to look at."""


class Fault(Exception):
    """A mistake of a rule. Its message follows the rule's name."""

    def __init__(self, what: str, line: Line | None = None) -> None:
        self.what = what
        self.line = line


def decline_or_raise(rule: Rule, node: Node, fault: Fault) -> Decline:
    """Declines if the module is invalid near the node, and else raises the rule's fault.

    Rules may assume valid HLO.
    """
    context, home, _ = site_of(node)
    for instruction in _nearby(node):
        if flaw := flaw_in(context.module, home, instruction) or _gap_in(
            context.module, instruction
        ):
            return Decline(flaw)
    cause = f"at {node.name} in {home.name}, rule {rule.name} {fault.what}"
    raise HloError(cause, location_of(fault.line or rule.line))


def flaw_in(module: Module, home: Computation, instruction: Instruction) -> str | None:
    problems = verify_instruction(module, home, instruction)
    return f"{instruction.name} is not valid HLO: {problems[0].message}" if problems else None


def _gap_in(module: Module, instruction: Instruction) -> str | None:
    if UNKNOWN in instruction.shape.leaves():
        return f"the shape of {instruction.name} is not known"
    for name in instruction.callees:
        if (callee := module.computations.get(name)) is None:
            return f"the text does not have {name}"
        if flaw := next(filter(None, (flaw_in(module, callee, each) for each in callee)), None):
            return flaw
    return None


def _nearby(node: Node) -> Iterator[Instruction]:
    """Yields the node and the nearest of what it depends on."""
    _, home, _ = site_of(node)
    names = breadth_first([node.name], lambda name: home[name].operands)
    return map(home.__getitem__, islice(names, _NEARBY))


def require_same_shape(node: Node, outcome: Replace) -> None:
    found, wanted = outcome.value.shape, node.shape
    if not found.compatible(wanted):
        what = f"gives {found.without_layout} in place of {wanted.without_layout}"
        raise Fault(what, outcome.line)


def require_valid(node: Node, outcome: Replace) -> None:
    """Checks a user's replacement as far as that is possible without running it.

    Our own rules leave this to their tests.
    """
    _require_values(outcome)
    made, used = unfold(outcome.value)
    context, home, _ = site_of(node)
    for each in used:
        if site_of(each)[1] is not home:
            raise Fault(f"uses {each.name}, which is in another computation", outcome.line)
        if each.name not in home:
            raise Fault(f"uses {each.name}, which an earlier step removed", outcome.line)
    if later := _depending_on(node, used):
        raise Fault(f"uses {later}, which depends on {node.name}: that is a cycle", outcome.line)
    for new in made:
        if flaw := _flaw_in_text(new) or _flaw_in_new(context.module, home, new):
            raise Fault(f"makes an invalid {new.opcode}: {flaw}", new.line)


def _require_values(outcome: Replace) -> None:
    waiting: list[tuple[object, Line]] = [(outcome.value, outcome.line)]
    seen: set[Value] = set()
    while waiting:
        value, line = waiting.pop()
        if not isinstance(value, Node | New):
            what = f"has {value!r:.60} where a node or a new instruction belongs"
            raise Fault(f"{what}. For a number, use constant(shape, number)", line)
        if isinstance(value, New) and value not in seen:
            if not (isinstance(value.opcode, str) and isinstance(value.shape, Shape)):
                raise Fault("must give op an opcode, then a Shape, then operands", value.line)
            seen.add(value)
            waiting += [(operand, value.line) for operand in value.operands]


def _depending_on(node: Node, others: list[Node]) -> str | None:
    unsure = {each.name for each in others}
    for instruction in _nearby(node):
        unsure.discard(instruction.name)
        if not unsure:
            return None
    import networkx as nx

    graph = site_of(node)[1].graph
    return next((name for name in sorted(unsure) if nx.has_path(graph, node.name, name)), None)


def _flaw_in_text(new: New) -> str | None:
    """Says why a new instruction could not be read back once it is printed."""
    try:
        if parse_shape(written := str(new.shape)) != new.shape:
            return f"{written} is no shape"
    except (HloError, TypeError) as error:
        return f"its shape is malformed: {error.args[0]}"
    for key, text in new.attributes.items():
        cursor = Cursor(f", {key}={text}")
        try:
            if (
                len(BodyReader(ModuleDraft(cursor, "")).read_attributes()) != 1
                or not cursor.at_end()
            ):
                return f"{key}={text} is not one attribute. A string needs double quotes within it"
        except HloError as error:
            return f"{key}={text}: {error.cause.removeprefix(f'bad {key}: ')}"
    return None


def _flaw_in_new(module: Module, home: Computation, new: New) -> str | None:
    if new.opcode == "parameter" or (new.opcode == "constant" and not new.literal):
        return "op cannot make one"
    if new.opcode not in OPCODES:
        return f"HLO has no such opcode.{did_you_mean(new.opcode, OPCODES)}"
    if missing := [name for name in new.attributes.callees if name not in module.computations]:
        return f"the module has no computation {missing[0]}"
    if home.name in reachable(module, new.attributes.callees):
        return f"{home.name} would call itself"
    operands = [
        Instruction(f"operand.{number}", "parameter", each.shape, literal=str(number))
        for number, each in enumerate(new.operands)
    ]
    names = tuple(each.name for each in operands)
    made = Instruction("new", new.opcode, new.shape, names, new.attributes, new.literal)
    problems = verify_instruction(module, Computation.of("new", [*operands, made]), made)
    return problems[0].message if problems else None
