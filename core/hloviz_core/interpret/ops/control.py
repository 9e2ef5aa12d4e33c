"""Calls, branches, scan and map."""

import numpy as np

from hloviz_core.interpret.arrays import Array, Value, dtype_of, leaves
from hloviz_core.interpret.registry import OpSite, Routine, kernel, packed, routine


@routine("call", "fusion")
def call(site: OpSite, device: int, *operands: Value) -> Routine:
    return site.context.call(site.instruction.callees[0], device, operands)


@routine("conditional")
def conditional(site: OpSite, device: int, selector: Array, *operands: Value) -> Routine:
    """Runs one branch: the first for true, and the last for an index out of range."""
    index = int(not selector) if selector.dtype == bool else int(selector)
    branch = index if 0 <= index < len(operands) else -1
    return site.context.call(site.instruction.callees[branch], device, [operands[branch]])


@routine("scan")
def scan(site: OpSite, device: int, *operands: Array) -> Routine:
    """Runs the body on a slice of each input and the carries, and stacks its outputs."""
    context, instruction = site.context, site.instruction
    (axis,) = instruction.dimensions
    split = len(operands) - instruction.integer("num_carries")
    inputs, carries = operands[:split], list(operands[split:])
    shapes = list(instruction.shape.leaves())
    outputs = [
        np.empty(shape.dims, dtype_of(shape.element_type, context.precise))
        for shape in shapes[: len(shapes) - len(carries)]
    ]
    trips = range((*inputs, *outputs)[0].shape[axis])
    context.budget.check_iterations(len(trips), f"the scan {instruction.name}")
    for trip in reversed(trips) if instruction.flag("is_reverse") else trips:
        arguments = [*(np.moveaxis(each, axis, 0)[trip, ...] for each in inputs), *carries]
        results = list(leaves((yield from context.call(instruction.callees[0], device, arguments))))
        for output, result in zip(outputs, results, strict=False):
            np.moveaxis(output, axis, 0)[trip] = result
        carries = results[len(outputs) :]
    return packed(site, [*outputs, *carries])


@kernel("map")
def map_elements(site: OpSite, *operands: Array) -> Array:
    (result,) = site.context.apply(site.instruction.callee("to_apply"), *operands)
    return result
