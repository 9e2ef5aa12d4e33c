"""Asks a rule about a node, and holds its answer to the driver's guards. Changes nothing."""

from hloviz_core.rewrite.faults import excuse_or_raise, require_sound
from hloviz_core.rewrite.guards import objection
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Pass, Rule


def decide(pass_: Pass, rule: Rule, node: Node) -> Outcome:
    """Raises `HloError`, with the line in the rule, where the rule is at fault."""
    try:
        outcome = rule.function(node)
    except (Exception, SystemExit) as error:
        return excuse_or_raise(rule, node, error)
    if isinstance(outcome, Decline):
        return outcome
    if excuse := require_sound(rule, node, outcome, thoroughly=not pass_.trusted):
        return excuse
    reason = objection(pass_, node, outcome)
    return outcome if reason is None else Decline(reason)
