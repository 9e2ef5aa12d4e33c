"""Carries out what a rule proposed, and records it as a `Rewrite`."""

from collections.abc import Iterable

from hloviz_core.ir import Attributes, Editor, Instruction
from hloviz_core.ir.wide import with_operand_replaced
from hloviz_core.match.correspondence import Place
from hloviz_core.rewrite.build import Value, unfold
from hloviz_core.rewrite.guards import why_pinned
from hloviz_core.rewrite.node import Node, site_of
from hloviz_core.rewrite.rewrite import Rewrite
from hloviz_core.rewrite.rule import Inline, Remove, Replace, Rule

_RANK_STEP = 2.0**-24
"""Keeps new instructions in order, just ahead of the old one's place in a schedule."""


def apply(rule: Rule, node: Node, outcome: Replace | Remove | Inline) -> Rewrite:
    """Applies a rule's outcome, which must have passed the guards, and describes the change."""
    change = _Change(node)
    replacements: tuple[tuple[str, str], ...] = ()
    if isinstance(outcome, Remove):
        change.remove()
    else:
        successor = change.inline() if isinstance(outcome, Inline) else change.put(outcome.value)
        replacements = ((node.name, successor),)
    delta = change.editor.delta()
    home, context = change.home.name, change.context
    subject = Place(home, node.name)
    links = context.linker.link(context.module, delta, subject, replacements, change.copies)
    return Rewrite(
        *(rule.name, outcome.because, home, delta, node.name, replacements),
        correspondence=links,
        bookkeeping=isinstance(outcome, Remove) or rule.name == "common_subexpression",
    )


class _Change:
    def __init__(self, node: Node) -> None:
        self.context, self.home, self.old = site_of(node)
        self.editor = Editor(self.context.module)
        self.copies: dict[Place, tuple[Place, Instruction]] = {}  # with their originals

    def remove(self) -> None:
        if self.old is self.home.root:
            self._drop_uncalled([self.home.name])
        else:
            self._drop(self.old, keep="")

    def put(self, value: Value) -> str:
        made, used = unfold(value)
        names: dict[Value, str] = {node: node.name for node in used}
        instructions = []
        for new in made:
            names[new] = self.editor.fresh_name(new.opcode)
            operands = tuple([names[operand] for operand in new.operands])
            instructions.append(
                Instruction(
                    names[new], new.opcode, new.shape, operands, new.attributes, new.literal
                )
            )
        self._substitute(instructions, names[value])
        if self._is_dead(self.old, keep=names[value]):
            self._drop(self.old, keep=names[value])
        return names[value]

    def inline(self) -> str:
        callee = self.context.module.computations[self.old.callee("to_apply")]
        parameters = [each.name for each in callee.parameters]
        names = dict(zip(parameters, self.old.operands, strict=True))
        body = [each for each in callee if each.name not in names]
        for each in body:
            stem, _, suffix = each.name.rpartition(".")
            names[each.name] = self.editor.fresh_name(stem if suffix.isdecimal() else each.name)
            original = Place(callee.name, each.name)
            self.copies[Place(self.home.name, names[each.name])] = original, each
        result = names[callee.header.root]
        if self.old.flag("is_composite"):  # its frontend attributes name the call, not the result
            self.old = self.old.with_attributes({"frontend_attributes": None})
        copies = [Instruction(names[each.name], *each.rewired(names)[1:]) for each in body]
        self._substitute(copies, result)
        self._drop(self.old, keep=result)
        return result

    def _substitute(self, instructions: list[Instruction], result: str) -> None:
        """Adds the instructions, and hands the old one's users to `result`."""
        home, old = self.home, self.old
        users = home.users(old.name)
        rank = home.ranks[old.name] - len(instructions) * _RANK_STEP
        for new in instructions:
            rank += _RANK_STEP
            attributes = _inherit(new.attributes, old, is_result=new.name == result)
            if attributes is not new.attributes:
                new = new._replace(attributes=attributes)
            self.editor.put(home.name, new, rank)
            if new.opcode == "bitcast":
                self.context.has_layouts = True
        for user in users:
            self.editor.put(home.name, with_operand_replaced(user, old.name, result))
        if home.header.root == old.name:
            self.editor.set_root(home.name, result)

    def _is_dead(self, instruction: Instruction, keep: str) -> bool:
        return not (
            instruction.name in (keep, self.home.header.root)
            or self.home.successors(instruction.name)
            or why_pinned(self.context, self.home, instruction)
        )

    def _drop(self, first: Instruction, keep: str) -> None:
        """Removes an instruction, and all that only it needed."""
        home = self.home
        waiting = [first]
        callees: list[str] = []
        while waiting:
            dead = waiting.pop()
            self.editor.remove(home.name, dead.name)
            callees += dead.callees
            operands = map(home.instructions.__getitem__, dict.fromkeys(dead.operands))
            waiting += [each for each in operands if self._is_dead(each, keep)]
        self._drop_uncalled(callees)

    def _drop_uncalled(self, candidates: Iterable[str]) -> None:
        module = self.context.module
        waiting = list(candidates)
        while waiting:
            name = waiting.pop()
            callee = module.computations.get(name)
            if callee is None or callee is module.entry or module.callers(name):
                continue
            waiting += [inner for each in callee.instructions.values() for inner in each.callees]
            self.editor.remove_computation(name)


def _inherit(own: Attributes, old: Instruction, is_result: bool) -> Attributes:
    """A new instruction's attributes, with what it takes over from the one it replaces."""
    lacking = ["metadata"]
    if is_result:
        lacking.append("frontend_attributes")
    elif (sharding := old.sharding) and sharding.kind in ("maximal", "manual"):
        lacking.append("sharding")  # it says where the work is done, whatever the shape
    keys = [key for key in lacking if key not in own] + (["sharding"] if is_result else [])
    taken = {key: old.attributes[key] for key in keys if key in old.attributes}
    return own.updated(taken) if taken else own
