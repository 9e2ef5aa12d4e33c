"""A module's cost, split by opcode."""

from collections import Counter
from typing import NamedTuple

from hloviz_core.cost.totals import Cost, Totals, shapes_in
from hloviz_core.cost.work import CONTROL_FLOW, Measure, bytes_written, flops
from hloviz_core.ir import EXTERNAL, Computation, Module

_SEEN_THROUGH = frozenset(
    (*CONTROL_FLOW, "fusion", "call-start", "conditional-start", "fusion-start", "while-start")
)


class Statistics(NamedTuple):
    name: str
    computations: int
    total: Cost
    argument_bytes: int
    result_bytes: int
    opcodes: dict[str, Cost]  # the most frequent first; they add up to the total


def statistics(module: Module) -> Statistics:
    counts = Counter([each.opcode for _, each in module.walk()])
    del counts[EXTERNAL]
    callers_first = module.ordered()[::-1]
    sizes = _by_opcode(module, callers_first, bytes_written)
    operations = _by_opcode(module, callers_first, flops)
    ranked = sorted(counts, key=lambda opcode: (-counts[opcode], opcode))
    opcodes = {opcode: Cost(counts[opcode], sizes[opcode], operations[opcode]) for opcode in ranked}
    return Statistics(
        module.name,
        len(module.computations),
        sum(opcodes.values(), Cost()),
        sum(parameter.shape.byte_size for parameter in module.entry.parameters),
        module.entry.root.shape.byte_size,
        opcodes,
    )


def _by_opcode(module: Module, callers_first: list[Computation], measure: Measure) -> Counter[str]:
    """A dot in a fusion or a loop counts under dot, but the add of a reduce under reduce."""
    totals, shares = Totals.over(module, measure), Counter[str]()
    runs = Counter({module.header.entry: 1})
    for computation in callers_first:
        if not (repeats := runs[computation.name]):
            continue
        shape_of = shapes_in(computation.instructions)
        for each in computation.instructions.values():
            own, calls = measure(each, shape_of)
            for callee, times in calls:
                if each.opcode in _SEEN_THROUGH:
                    runs[callee] += times * repeats
                else:
                    own += times * totals.of(callee)
            if own:
                shares[each.opcode] += own * repeats
    return shares
