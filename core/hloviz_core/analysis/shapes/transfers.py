"""Shapes of asynchronous operations, and of transfers to and from the host and other devices."""

from hloviz_core.analysis.shapes.agreement import agree
from hloviz_core.analysis.shapes.site import U32, Rule, Site, each_of
from hloviz_core.errors import HloError
from hloviz_core.ir import Shape
from hloviz_core.ir.shape import TOKEN


def _is_prefix(part: Shape, whole: Shape) -> bool:
    """Whether `part` is `whole`, less tuple elements that a later stage has yet to bind."""
    if not part.is_tuple or (part.elements and not whole.is_tuple):
        return agree(part, whole)
    fits = len(part.elements) <= len(whole.elements)
    return fits and all(map(_is_prefix, part.elements, whole.elements))


def async_state(shape: Shape, subject: str) -> tuple[Shape, ...]:
    """The elements of what an operation in flight holds, which are at least two."""
    if not shape.is_tuple or len(shape.elements) < 2:
        raise HloError(f"{subject} should be a tuple of 2 or more, but is {shape.without_layout}")
    return shape.elements


def _operand_state(site: Site) -> tuple[Shape, ...]:
    if not site.operands or (site.operands[1:] and not site.op.opcode.endswith("-update")):
        raise HloError(f"{site.op.opcode} takes 1 operand, but has {len(site.operands)}")
    return async_state(site.operands[0], f"operand {site.op.operands[0]}")


def in_flight(site: Site, result: Shape) -> Shape:
    """The shape of a start: its operands, its result, and any context."""
    _, written, *context = async_state(site.declared, "its shape")
    bound = written if _is_prefix(written, result) else result
    return Shape.tuple_of([Shape.tuple_of(site.operands), bound, *context])


def _async_start(site: Site) -> Shape:
    callee = site.callee("calls")
    # An update may bind the later operands. The verifier sees that one does.
    callee._replace(parameters=callee.parameters[: len(site.operands)]).check_call(site.operands)
    return in_flight(site, callee.result)


def _async_update(site: Site) -> Shape:
    """Infers an update's shape. Its further operands follow those that are bound already."""
    bound, result, *context = _operand_state(site)
    if site.has_shape:
        _, written, *context = async_state(site.declared, "its shape")
        result = written if _is_prefix(result, written) else result
    if site.operands[1:]:
        bound = Shape.tuple_of([*bound.elements, *site.operands[1:]])
    return Shape.tuple_of([bound, result, *context])


def _async_done(site: Site) -> Shape:
    result = _operand_state(site)[1]
    return site.op.shape if site.has_shape and _is_prefix(result, site.op.shape) else result


def _infeed(site: Site) -> Shape:
    site.expect(0, TOKEN)
    return Shape.tuple_of([async_state(site.declared, "its shape")[0], TOKEN])


def _outfeed(site: Site) -> Shape:
    site.expect(1, TOKEN)
    return TOKEN


def _recv(site: Site) -> Shape:
    return Shape.tuple_of([async_state(site.declared, "its shape")[0], U32, TOKEN])


RULES: dict[str, Rule] = {
    **each_of("all-gather-done collective-permute-done", lambda site: _operand_state(site)[1]),
    "async-start": _async_start,
    "async-update": _async_update,
    "async-done": _async_done,
    "copy-done": lambda site: _operand_state(site)[0],
    "copy-start": lambda site: Shape.tuple_of([site.operands[0], site.operands[0], U32]),
    "infeed": _infeed,
    "outfeed": _outfeed,
    "recv": _recv,
    "recv-done": lambda site: Shape.tuple_of([_operand_state(site)[0], TOKEN]),
    "send": lambda site: Shape.tuple_of([site.operands[0], U32, TOKEN]),
    "send-done": lambda site: TOKEN,
}
