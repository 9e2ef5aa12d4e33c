"""Runs a pass over a module, one rewrite at a time."""

from collections.abc import Container, Iterator
from operator import attrgetter

from hloviz_core.errors import HloError
from hloviz_core.ir import Computation, Module
from hloviz_core.progress import Progress, no_progress
from hloviz_core.rewrite.apply import apply
from hloviz_core.rewrite.context import Context
from hloviz_core.rewrite.decide import ask, decide
from hloviz_core.rewrite.guards import why_closed
from hloviz_core.rewrite.node import Node, node_at
from hloviz_core.rewrite.rewrite import Rewrite
from hloviz_core.rewrite.rule import Decline, Pass, Rule
from hloviz_core.rewrite.runaway import RunawayDetector

Match = tuple[str, str, str]
"""A rule, a computation and an instruction in it, by name."""


def run_pass(
    module: Module, pass_: Pass, skipped: Container[Match] = (), progress: Progress = no_progress
) -> Iterator[Rewrite]:
    """Changes the module, and gives each rewrite just after it is applied."""
    context = Context(module, progress)
    for computation in module.ordered()[:: -1 if pass_.callers_first(context) else 1]:
        progress("")
        if computation.name not in module.computations or not _has_candidates(pass_, computation):
            continue
        if not why_closed(context, pass_, computation):
            yield from _settle(context, pass_, computation, skipped)


def run_once(module: Module, pass_: Pass, rule: Rule, computation: str, name: str) -> Rewrite:
    """Fires one rule at one instruction, or raises with the reason why it does not."""
    node = node_at(Context(module), computation, name)
    outcome = ask(pass_, rule, node)
    if isinstance(outcome, Decline):
        raise HloError(f"{rule.name} does not fire at {name}: {outcome.because}")
    return apply(rule, node, outcome)


def _has_candidates(pass_: Pass, computation: Computation) -> bool:
    return any(map(pass_.rules_on, map(attrgetter("opcode"), computation.instructions.values())))


def _settle(
    context: Context, pass_: Pass, computation: Computation, skipped: Container[Match]
) -> Iterator[Rewrite]:
    """Sweeps a computation until no rule fires.

    A rule may look any distance, so only a sweep in which none fires shows a fixed point.
    """
    runaway = RunawayDetector()
    again = True
    while again:
        again = False
        for rewrite in _sweep(context, pass_, computation, skipped):
            again = not pass_.single_sweep
            yield rewrite
            if again:
                runaway.note(rewrite)


def _sweep(
    context: Context, pass_: Pass, computation: Computation, skipped: Container[Match]
) -> Iterator[Rewrite]:
    """Visits each instruction once, operands first. What a rewrite makes is visited next."""
    worklist = [each.name for each in reversed(computation.ordered())]
    instructions, rules_on = computation.instructions, pass_.rules_on
    while worklist:
        instruction = instructions.get(worklist.pop())
        if instruction is None or not (rules := rules_on(instruction.opcode)):
            continue
        context.progress("")
        node = Node(instruction, computation, context)
        for rule in rules:
            outcome = decide(pass_, rule, node)
            if isinstance(outcome, Decline) or (rule.name, computation.name, node.name) in skipped:
                continue
            rewrite = apply(rule, node, outcome)
            yield rewrite
            if not pass_.single_sweep or pass_.callers_first(context):
                edit = rewrite.delta.edit_in(computation.name)
                worklist += [node.name, *reversed(edit.added if edit else ())]
            break
