"""Asks a rule about a node, and holds its answer to the driver's guards. Changes nothing."""

from contextlib import suppress

from hloviz_core import progress
from hloviz_core.errors import HloError
from hloviz_core.rewrite import faults
from hloviz_core.rewrite.faults import Fault
from hloviz_core.rewrite.guards import objection, why_closed
from hloviz_core.rewrite.lines import failing_line
from hloviz_core.rewrite.node import MaskingNode, Node, site_of
from hloviz_core.rewrite.rule import Decline, Outcome, Pass, Remove, Replace, Rule


def ask(pass_: Pass, rule: Rule, node: Node) -> Outcome:
    """Says what the driver would do with a rule at any one node."""
    context, home, instruction = site_of(node)
    closed = why_closed(context, pass_, home) or instruction.why_unknown
    return Decline(closed) if closed else decide(pass_, rule, node)


def decide(pass_: Pass, rule: Rule, node: Node) -> Outcome:
    """Asks a rule, in a computation that the pass enters. Its faults raise `HloError`."""
    try:
        outcome = rule.function(node)
    except (Exception, SystemExit, GeneratorExit) as error:
        if failing_line(error, progress.__file__):  # the caller cancels, which is no fault
            raise
        what = f"raised {type(error).__name__}: {error}".removesuffix(": ")
        return faults.decline_or_raise(rule, node, Fault(what, failing_line(error, rule.line[0])))
    if isinstance(outcome, Decline) and isinstance(outcome.because, str):
        return outcome
    try:
        _require_sound(pass_, node, outcome)
    except Fault as fault:
        return faults.decline_or_raise(rule, node, fault)
    assert not isinstance(outcome, Decline)
    if reason := _flaw(node, outcome) or objection(pass_, node, outcome):
        return Decline(reason)
    if isinstance(outcome, Remove) or isinstance(node, MaskingNode):
        return outcome  # the guards have looked at what is removed
    return _decide_masked(pass_, rule, node, outcome)


def _decide_masked(pass_: Pass, rule: Rule, node: Node, outcome: Outcome) -> Outcome:
    """Asks a rule that fired again, without the sight of any instruction that it might misread."""
    context, home, instruction = site_of(node)
    if not context.has_unknown_attributes:
        return outcome
    context.masked.clear()
    masked = MaskingNode(instruction, home, context)
    if not context.masked:
        with suppress(HloError):
            if not isinstance(outcome := decide(pass_, rule, masked), Decline):
                return outcome
    return Decline(context.masked[0]) if context.masked else outcome


def _require_sound(pass_: Pass, node: Node, outcome: object) -> None:
    if not isinstance(outcome, Outcome):
        raise Fault(f"returned {outcome!r:.60}. Every path must return Replace or Decline")
    if not isinstance(outcome.because, str):
        line = outcome.line if isinstance(outcome, Replace) else None
        raise Fault(f"must give its reason as text, not as {outcome.because!r:.60}", line)
    if isinstance(outcome, Replace):
        if not pass_.trusted:
            faults.require_valid(node, outcome)
        faults.require_same_shape(node, outcome)


def _flaw(node: Node, outcome: Outcome) -> str | None:
    """Names what is invalid about the node.

    An invalid instruction has no meaning to keep, and rewriting it would hide the error.
    """
    context, home, instruction = site_of(node)
    return (
        None if isinstance(outcome, Remove) else faults.flaw_in(context.module, home, instruction)
    )
