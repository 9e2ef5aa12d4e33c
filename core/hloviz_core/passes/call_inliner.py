"""Puts the body of a called computation in place of the call."""

import re

from hloviz_core.analysis.effects import reachable
from hloviz_core.progress import reporting
from hloviz_core.rewrite.context import Context
from hloviz_core.rewrite.node import Node, site_of
from hloviz_core.rewrite.rule import Decline, Inline, Outcome, Pass, rule

# Nested calls can double the count of instructions at each level, so inlining has a limit: this
# many times the module's size, but within these bounds.
MAX_GROWTH = 100
MIN_INLINED, MAX_INLINED = 50_000, 500_000

_DEEP = 32
"""From this depth of calls, inlining callees first would copy their bodies too often."""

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
    calls = context.memo(_CallTree)
    if calls.has_cycle and home.name in reachable(context.module, [name]):
        return Decline(f"{name} calls itself")
    if calls.inlined_size > calls.limit and len(context.module.callers(name)) > 1:
        return Decline(
            f"with its calls inlined the module would have over {calls.limit:,} instructions"
        )
    if context.has_layouts:
        inner = [each.shape for each in (*callee.parameters, callee.root)]
        if inner != [each.shape for each in (*call.operands, call)]:
            return Decline(f"layouts are assigned, and those of {name} differ from the call's")
    return Inline(f"{call.name} only runs {name}, whose instructions can stand in {home.name}")


class _CallTree:
    """How deep the module's calls go, and how large it would be without them."""

    def __init__(self, context: Context) -> None:
        module = context.module
        sizes: dict[str, int] = {}
        depths: dict[str, int] = {}
        inlined: set[str] = set()
        self.has_cycle = False
        for computation in reporting(module.ordered(), context.progress):
            name, body = computation.name, computation.instructions.values()
            known = [(i.opcode, n) for i in body for n in i.callees if n in module.computations]
            self.has_cycle |= any(callee not in sizes for _, callee in known)
            called = [callee for opcode, callee in known if opcode == "call" and callee in sizes]
            inlined.update(called)
            sizes[name] = min(len(body) + sum(map(sizes.__getitem__, called)), MAX_INLINED + 1)
            depths[name] = 1 + max(map(depths.__getitem__, called), default=0)
        self.depth = max(depths.values())
        self.inlined_size = sum(size for name, size in sizes.items() if name not in inlined)
        self.limit = min(max(MAX_GROWTH * module.instruction_count, MIN_INLINED), MAX_INLINED)


def _is_deep(context: Context) -> bool:
    calls = context.memo(_CallTree)
    return calls.depth > _DEEP and not calls.has_cycle


CALL_INLINER = Pass(
    "call-inliner",
    "Puts the body of a called computation in place of the call",
    (inline_call,),
    single_sweep=True,
    callers_first=_is_deep,
    takes_dynamic_shapes=True,
)
