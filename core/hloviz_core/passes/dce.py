"""Dead code elimination."""

from hloviz_core.rewrite.node import Node, site_of
from hloviz_core.rewrite.rule import Decline, Outcome, Pass, Remove, rule
from hloviz_core.words import counted


@rule()
def dead_instruction(node: Node) -> Outcome:
    """an instruction that nothing uses -> nothing"""
    if node.is_root:
        return Decline("it is the root")
    if count := node.user_count:
        return Decline(f"it has {counted(count, 'user')}")
    return Remove(f"nothing uses {node.name}")


@rule()
def dead_computation(node: Node) -> Outcome:
    """a computation that nothing calls -> nothing"""
    if not node.is_root:
        return Decline("it is not the root of its computation")
    context, home, _ = site_of(node)
    if home is context.module.entry:
        return Decline(f"{home.name} is the entry computation")
    if callers := context.module.callers(home.name):
        return Decline(f"{callers[0][1].name} calls {home.name}")
    return Remove(f"nothing calls {home.name}")


DCE = Pass(
    "dce",
    "Removes instructions that nothing uses, and computations that nothing calls",
    (dead_instruction, dead_computation),
    enters_fusions=True,
)
