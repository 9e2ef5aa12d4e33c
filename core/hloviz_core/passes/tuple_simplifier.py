"""Removes tuples that are only taken apart, or only put together again."""

from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Pass, Replace, rule


@rule(on="get-tuple-element")
def element_of_known_tuple(element: Node) -> Outcome:
    """get-tuple-element(tuple(a, b, ...), i) -> the i-th of a, b, ..."""
    (source,) = element.operands
    if source.opcode != "tuple":
        return Decline(f"its operand {source.name} is {source.opcode}, not tuple")
    index = element.tuple_index
    value = source.operand(index)
    return Replace(value, because=f"element {index} of {source.name} is {value.name}")


@rule(on="tuple")
def tuple_put_back_together(whole: Node) -> Outcome:
    """tuple(get-tuple-element(t, 0), get-tuple-element(t, 1), ...) -> t"""
    parts = whole.operands
    if not parts:
        return Decline("it is empty")
    for index, part in enumerate(parts):
        if part.opcode != "get-tuple-element" or part.tuple_index != index:
            return Decline(f"its operand {part.name} is not element {index} of a tuple")
        if part.operands != parts[0].operands:
            return Decline(f"{parts[0].name} and {part.name} come from different tuples")
    (source,) = parts[0].operands
    if len(source.shape.elements) != len(parts):
        return Decline(f"it has only {len(parts)} of the elements of {source.name}")
    return Replace(source, because=f"it holds all the elements of {source.name}, in order")


TUPLE_SIMPLIFIER = Pass(
    "tuple-simplifier",
    "Removes tuples that are only taken apart, or only put together again",
    (element_of_known_tuple, tuple_put_back_together),
    takes_dynamic_shapes=True,
)
