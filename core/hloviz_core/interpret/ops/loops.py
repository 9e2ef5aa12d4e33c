"""`while`. A loop that counts shows its length beforehand, so one too long is refused at once."""

import numpy as np

from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import Value, cast, literal_array
from hloviz_core.interpret.registry import OpSite, Routine, routine
from hloviz_core.ir import Computation, Instruction
from hloviz_core.ir.element_types import INTEGER, integer_range

_Slot = int | None
"""An element of the loop's state, or with None the whole of it."""


@routine("while")
def loop(site: OpSite, device: int, state: Value) -> Routine:
    context, name = site.context, f"the loop {site.instruction.name}"
    condition, body = (context.computations[callee] for callee in site.instruction.callees)
    # XLA's runtimes run an annotated loop that often, and never look at its condition.
    annotated = site.instruction.known_trip_count
    if annotated is None and _constant(condition.root):
        raise HloError("its condition is always true, so it never ends")
    trips = _trip_count(condition, body, state) if annotated is None else annotated
    if trips is not None:
        if (final := _only_counted(body, state, trips)) is not None:
            return final
        context.budget.check_iterations(trips, name)
        context.budget.check_work(trips * site.work, name)
        for _ in range(trips):
            state = yield from context.call(body.name, device, [state])
        return state
    trip = 0
    while (yield from context.call(condition.name, device, [state])):
        trip += 1
        context.budget.check_iterations(trip, name)
        state = yield from context.call(body.name, device, [state])
    return state


def _constant(instruction: Instruction) -> int | None:
    if instruction.opcode != "constant" or instruction.shape.rank:
        return None
    if instruction.shape.element_type not in (*INTEGER, "pred"):
        return None
    return int(literal_array(instruction.literal, instruction.shape))


def _reads(computation: Computation, instruction: Instruction, slot: _Slot) -> bool:
    if slot is None:
        return instruction.opcode == "parameter"
    return (
        instruction.opcode == "get-tuple-element"
        and instruction.tuple_index == slot
        and computation[instruction.operands[0]].opcode == "parameter"
    )


def _stride(body: Computation, slot: _Slot) -> int | None:
    """The constant that each trip adds to an integer; 0 for any value that is passed on."""
    if slot is not None and body.root.opcode != "tuple":
        return None
    new = body.root if slot is None else body[body.root.operands[slot]]
    if _reads(body, new, slot):
        return 0
    if new.opcode == "add" and new.shape.element_type in INTEGER:
        old, step = (body[name] for name in new.operands)
        return _constant(step) if _reads(body, old, slot) else None
    return None


def _slots(state: Value) -> dict[_Slot, Value]:
    return {**dict(enumerate(state))} if isinstance(state, tuple) else {None: state}


def _trip_count(condition: Computation, body: Computation, state: Value) -> int | None:
    """Counts the trips of a loop whose condition compares a counter with a constant."""
    if condition.root.opcode != "compare":
        return None
    counter, other = (condition[name] for name in condition.root.operands)
    slot = counter.tuple_index if counter.opcode == "get-tuple-element" else None
    if (bound := _constant(other)) is None or not _reads(condition, counter, slot):
        return None
    if not (stride := _stride(body, slot)):
        return None
    low, high = integer_range(counter.shape.element_type)
    going = {
        "LT": range(low, bound),
        "LE": range(low, bound + 1),
        "GT": range(bound + 1, high + 1),
        "GE": range(bound, high + 1),
    }.get(condition.root.string("direction"))
    if going is None:
        return None
    if (start := int(np.asarray(_slots(state)[slot]))) not in going:
        return 0
    trips = (going[-1 if stride > 0 else 0] - start) // stride + 1
    wrapped = (start + trips * stride - low) % (high + 1 - low) + low
    return None if wrapped in going else trips


def _only_counted(body: Computation, state: Value, trips: int) -> Value | None:
    """The final state of a loop that does nothing but count."""
    final = []
    for slot, value in _slots(state).items():
        if (stride := _stride(body, slot)) is None:
            return None
        if stride and not isinstance(value, tuple):
            total = (int(value) + trips * stride) % (1 << 64)
            value = cast(np.asarray(total, np.uint64), value.dtype)
        final.append(value)
    return tuple(final) if isinstance(state, tuple) else final[0]
