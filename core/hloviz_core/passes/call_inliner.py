"""Puts the body of a called computation in place of the call."""

import re

from hloviz_core.analysis.effects import reachable
from hloviz_core.rewrite.node import Node, site_of
from hloviz_core.rewrite.rule import Decline, Inline, Outcome, Pass, rule

MAX_INLINED = 500_000
"""Instructions in one computation. Nested calls can double the count at each level."""

# Each asks XLA to keep the call as a unit.
_KEEP = re.compile(
    r'inlineable\s*=\s*"(?:false|xla_late)"|_xla_stream_annotation|_xla_compute_type'
)


@rule(on="call")
def inline_call(call: Node) -> Outcome:
    """call(x, ...), to_apply=f -> the body of f, on x, ..."""
    context, home, _ = site_of(call)
    name = call.callee("to_apply")
    callee = context.module.computations.get(name)
    if callee is None or callee.externals:
        return Decline(f"the text does not have all of {name}")
    if marked := _KEEP.search(call.attributes.get("frontend_attributes", "")):
        return Decline(f"it is marked {marked[0]}")
    if "backend_config" in call.attributes:
        return Decline("it has a backend config, which would be lost")
    if "xla.sdy.manual_computation_body" in name:
        return Decline(f"{name} is the body of a shard_map, which the partitioner needs whole")
    if callee.header.attributes != home.header.attributes:
        return Decline(f"{name} runs on another thread")
    if home.name in reachable(context.module, [name]):
        return Decline(f"{name} calls itself")
    if len(home) + len(callee) > MAX_INLINED:
        return Decline(f"{home.name} would have over {MAX_INLINED:,} instructions")
    if context.has_layouts:
        inner = [each.shape for each in (*callee.parameters, callee.root)]
        if inner != [each.shape for each in (*call.operands, call)]:
            return Decline(f"layouts are assigned, and those of {name} differ from the call's")
    return Inline(f"{call.name} only runs {name}, whose instructions can stand in {home.name}")


CALL_INLINER = Pass(
    "call-inliner",
    "Puts the body of a called computation in place of the call",
    (inline_call,),
    single_sweep=True,
    takes_dynamic_shapes=True,
)
