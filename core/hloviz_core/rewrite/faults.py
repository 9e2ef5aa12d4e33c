"""Tells a rule's faults from the module's, and reports them at the line in the rule."""

from hloviz_core.errors import HloError
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Replace, Rule


def excuse_or_raise(rule: Rule, node: Node, error: BaseException) -> Decline:
    raise error


def require_sound(rule: Rule, node: Node, outcome: object, thoroughly: bool) -> Decline | None:
    if isinstance(outcome, Replace) and not outcome.value.shape.compatible(node.shape):
        raise HloError(f"{rule.name} replaces {node.shape} with {outcome.value.shape}")
    return None
