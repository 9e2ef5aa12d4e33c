"""Shapes of operations that apply a computation to elements, and of windows."""

from collections.abc import Sequence

from hloviz_core.analysis.shapes.agreement import dims_agree
from hloviz_core.analysis.shapes.site import (
    PRED,
    Dim,
    Rule,
    Signature,
    Site,
    array_of,
    check_axes,
    check_count,
    dims_of,
    dims_without,
    expect,
    one_or_tuple,
)
from hloviz_core.errors import HloError
from hloviz_core.ir import Shape
from hloviz_core.ir.dimensions import Window
from hloviz_core.ir.shape import UNBOUNDED
from hloviz_core.words import counted


def window_positions(base: Sequence[Dim], window: Window) -> list[Dim]:
    """How many places a window takes along each dimension."""
    check_count("window", window, len(base))
    positions = []
    for dim, w in zip(base, window, strict=True):
        if min(w.size, w.stride, w.base_dilation, w.window_dilation) < 1:
            raise HloError(f"window={window} must have positive sizes, strides and dilations")
        padded = w.low + max((dim.size - 1) * w.base_dilation + 1, 0) + w.high
        span = (w.size - 1) * w.window_dilation + 1
        count = max((padded - span) // w.stride + 1, 0)
        positions.append(dim if dim.size == UNBOUNDED else Dim(count, dim.dynamic))
    return positions


def check_reducer(
    reducer: Signature, initial: Sequence[Shape], inputs: Sequence[Shape]
) -> Sequence[Shape]:
    """Checks a reducer's signature.

    Returns the scalars that it accumulates, which may be more precise than the inputs.
    """
    elements = [Shape.array(each.element_type) for each in inputs]
    reducer.check_call([*initial, *elements], any_precision=True)
    accumulators = reducer.parameters[: len(inputs)]
    for accumulator, element in zip(accumulators, elements, strict=True):
        expect(f"the accumulator of {reducer.name}", accumulator, element, any_precision=True)
    as_tuple = reducer.result.is_tuple
    reducer.check_result(Shape.tuple_of(accumulators) if as_tuple else one_or_tuple(accumulators))
    return accumulators


def _same_dimensions(site: Site, count: int) -> list[Shape]:
    """The first operands, which must have the same dimensions."""
    shapes = site.arrays()[:count]
    for index, shape in enumerate(shapes):
        if not dims_agree(shape, shapes[0]):
            site.expect(index, shapes[0].with_type(shape.element_type))
    return shapes


def _inputs_and_initial(site: Site) -> tuple[list[Shape], Sequence[Shape]]:
    count, odd = divmod(len(site.operands), 2)
    if odd or not count:
        has = counted(len(site.operands), "operand")
        raise HloError(f"{site.op.opcode} takes N arrays and N initial values, but has {has}")
    inputs = _same_dimensions(site, count)
    for index, shape in enumerate(inputs, count):
        site.expect(index, Shape.array(shape.element_type), any_precision=True)
    return inputs, site.operands[count:]


def _packed_as(result: Shape, shapes: Sequence[Shape]) -> Shape:
    return Shape.tuple_of(shapes) if result.is_tuple else shapes[0]


def _reduce(site: Site) -> Shape:
    inputs, initial = _inputs_and_initial(site)
    check_axes("dimensions", site.op.dimensions, inputs[0].rank)
    reducer = site.callee("to_apply")
    kept = dims_without(inputs[0], site.op.dimensions)
    results = [array_of(a.element_type, kept) for a in check_reducer(reducer, initial, inputs)]
    return _packed_as(reducer.result, results)


def _reduce_window(site: Site) -> Shape:
    inputs, initial = _inputs_and_initial(site)
    reducer = site.callee("to_apply")
    check_reducer(reducer, initial, inputs)
    results = [
        array_of(start.element_type, window_positions(dims_of(each), site.op.window))
        for each, start in zip(inputs, initial, strict=True)
    ]
    return _packed_as(reducer.result, results)


def _select_and_scatter(site: Site) -> Shape:
    operand, source, initial = site.arrays()
    select = site.callee("select")
    select.check_call([operand.with_dims(())] * 2, any_precision=True)
    select.check_result(PRED)
    check_reducer(site.callee("scatter"), [initial], [source])
    positions = window_positions(dims_of(operand), site.op.window)
    site.expect(1, array_of(operand.element_type, positions), any_precision=True)
    return operand


def _map(site: Site) -> Shape:
    shapes = site.arrays()
    widest = max(shapes, key=lambda shape: shape.rank)
    for index, shape in enumerate(shapes):
        if shape.dims:
            site.expect(index, widest.with_type(shape.element_type))
    function = site.callee("to_apply")
    function.check_call([shape.with_dims(()) for shape in shapes], any_precision=True)
    if not function.result.is_array or function.result.dims:
        found = function.result.without_layout
        raise HloError(f"the root of {function.name} should be a scalar, but is {found}")
    return array_of(function.result.element_type, dims_of(widest))


def _sort(site: Site) -> Shape:
    shapes = _same_dimensions(site, len(site.operands))
    site.axis(shapes[0].rank)
    comparator = site.callee("to_apply")
    pairs = [shape.with_dims(()) for shape in shapes for _ in range(2)]
    comparator.check_call(pairs, any_precision=True)
    comparator.check_result(PRED)
    return one_or_tuple(shapes)


def _topk(site: Site) -> Shape:
    operand, k = site.array(0), site.op.integer("k")
    if not operand.dims or k < 0 or k > operand.dims[-1] != UNBOUNDED:
        raise HloError(f"{site.describe(0)}, so it has no top {k} along its last dimension")
    dims = [*dims_of(operand)[:-1], Dim(k)]
    return Shape.tuple_of([array_of(operand.element_type, dims), array_of("s32", dims)])


def _scan(site: Site) -> Shape:
    """Infers a scan's shape.

    Operands are inputs, then carries. The body's results are outputs, then carries.
    """
    body, carries = site.callee("to_apply"), site.op.integer("num_carries")
    results = body.result.elements if body.result.is_tuple else (body.result,)
    inputs, outputs = len(site.operands) - carries, len(results) - carries
    if min(carries, inputs, outputs) < 0 or not (inputs or outputs):
        raise HloError(
            f"num_carries={carries} does not fit its operands and the root of {body.name}"
        )
    scanned = [site.array(index) for index in range(inputs)]
    sample = scanned[0] if scanned else next(site.declared.leaves(), PRED)
    axis = site.axis(min(shape.rank for shape in (sample, *scanned)))
    length = sample.dims[axis]
    for index, shape in enumerate(scanned):
        if shape.dims[axis] != length:
            raise HloError(f"{site.describe(index)}, but dimension {axis} should be {length}")
    steps = [array_of(shape.element_type, dims_without(shape, [axis])) for shape in scanned]
    body.check_call([*steps, *site.operands[inputs:]], any_precision=True)
    for carry, start in zip(results[outputs:], body.parameters[inputs:], strict=True):
        expect(f"the carry that {body.name} returns", carry, start, any_precision=True)
    stacked = [_stacked(shape, axis, length) for shape in results[:outputs]]
    packing = site.declared if site.has_shape and len(results) == 1 else body.result
    return _packed_as(packing, [*stacked, *results[outputs:]])


def _stacked(shape: Shape, axis: int, length: int) -> Shape:
    if not shape.is_array or axis > shape.rank:
        raise HloError(f"{shape.without_layout} cannot be stacked along dimension {axis}")
    # The new dimension is just major to the one that it displaces, or else the most minor.
    order = [each + (each >= axis) for each in shape.minor_to_major]
    order.insert(order.index(axis + 1) + 1 if axis + 1 in order else 0, axis)
    return Shape.array(shape.element_type, (*shape.dims[:axis], length, *shape.dims[axis:]), order)


RULES: dict[str, Rule] = {
    "map": _map,
    "reduce": _reduce,
    "reduce-window": _reduce_window,
    "scan": _scan,
    "select-and-scatter": _select_and_scatter,
    "sort": _sort,
    "topk": _topk,
}
