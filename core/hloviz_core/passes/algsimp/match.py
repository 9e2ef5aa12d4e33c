"""The decorator of algebraic rules, what many of them ask of a node, and their shared declines."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from math import inf

from hloviz_core.ir.element_types import INTEGER, integer_range
from hloviz_core.ir.literal import Scalar
from hloviz_core.passes.algsimp.guard import guarded
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace, Rule, rule

REALS = frozenset(("f16", "bf16", "f32", "f64"))
"""The floats that have infinities, both zeros, and enough bits for algebra to be worth doing."""

INTEGERS = frozenset(name for name, bits in INTEGER.items() if bits >= 8)
NUMBERS = REALS | INTEGERS
_TYPE_WORDS = {REALS: "real floats", NUMBERS: "ordinary integers and floats"}


def algebraic(
    on: str | Sequence[str],
    of: str | tuple[str, ...] = (),
    at: int | None = 0,
    types: frozenset[str] | None = None,
    exact: bool = True,
) -> Callable[[Callable[..., Outcome]], Rule]:
    """Like `rule`, but the function may take the node's operands after the node.

    With `of`, the rule declines unless operand `at`, or with None each one, has such an opcode.
    With `types`, which is `REALS` or `NUMBERS`, it declines a node of any other element type.
    What the function proposes is held to the preconditions that all algebraic rules share.
    """
    wanted = (of,) if isinstance(of, str) else of
    either = " or ".join(filter(None, [", ".join(wanted[:-1]), *wanted[-1:]]))
    matched = slice(None) if at is None else slice(at, at + 1)

    def decorate(function: Callable[..., Outcome]) -> Rule:
        takes_operands = function.__code__.co_argcount > 1

        @wraps(function)
        def matching(node: Node) -> Outcome:
            for operand in node.operands[matched] if wanted else ():
                if operand.opcode not in wanted:
                    return is_not(operand, either)
            if types and node.shape.element_type not in types:
                return wrong_type(node, _TYPE_WORDS[types])
            outcome = function(node, *node.operands) if takes_operands else function(node)
            return guarded(node, outcome, exact) if isinstance(outcome, Replace) else outcome

        line = function.__code__.co_filename, function.__code__.co_firstlineno
        return replace(rule(on, exact=exact)(matching), line=line)

    return decorate


def is_not(operand: Node, wanted: str) -> Decline:
    return Decline(f"its operand {operand.name} is {operand.opcode}, not {wanted}")


def neither_is(wanted: str) -> Decline:
    return Decline(f"neither operand is {wanted}")


def is_shared(operand: Node) -> Decline:
    return Decline(f"{operand.name} has other users, so its work would be done twice")


def wrong_type(node: Node, wanted: str) -> Decline:
    return Decline(f"it holds for {wanted}, not for {node.shape.element_type}")


def has_one_user(node: Node) -> bool:
    return node.user_count == 1 and not node.is_root


def repeated_scalar(node: Node) -> Node | None:
    """The scalar that `node` broadcasts, if that is what it does."""
    if node.opcode != "broadcast":
        return None
    (source,) = node.operands
    return None if source.shape.dims else source


def splat(node: Node) -> Scalar | None:
    """The value of a one-element constant, or of a broadcast of one.

    Larger constants are not read here: `uniform_constant` turns them into broadcasts.
    """
    if node.opcode == "broadcast":
        (node,) = node.operands
    if node.opcode != "constant" or node.shape.size != 1 or (array := node.value) is None:
        return None
    value: Scalar = array.item()
    return value


def same_scalar(first: Node, second: Node) -> bool:
    """Whether two scalars are surely alike, with 0 told from -0."""
    return first == second or (splat(first) is not None and str(splat(first)) == str(splat(second)))


def beside_value(binary: Node, value: Scalar) -> Node | None:
    """Returns the other operand, if one of the two is `value` throughout."""
    left, right = binary.operands
    if splat(right) == value:
        return left
    return right if splat(left) == value else None


def beside_constant(binary: Node) -> tuple[Node, Scalar] | None:
    """Returns the other operand and the constant's value, if one operand is uniform."""
    left, right = binary.operands
    if (value := splat(right)) is not None:
        return left, value
    return None if (value := splat(left)) is None else (right, value)


def identity_of(opcode: str, element_type: str) -> Scalar | None:
    """The value e for which `opcode(x, e)` is x."""
    if opcode in ("add", "or", "xor"):
        return 0
    if opcode == "multiply":
        return 1
    if opcode == "and":
        return all_ones(element_type)
    if opcode not in ("maximum", "minimum"):
        return None
    is_highest = opcode == "minimum"
    if element_type in INTEGER:
        return integer_range(element_type)[is_highest]
    if element_type in REALS:
        return inf if is_highest else -inf
    return is_highest if element_type == "pred" else None


def all_ones(element_type: str) -> int:
    """The integer or pred that has every bit set."""
    if element_type in INTEGER:
        return sum(integer_range(element_type))
    return True
