"""Result shapes by XLA's rules. Each family of opcodes has a file, and this one joins them."""

import re
from collections.abc import Mapping, Sequence

from hloviz_core.analysis.shapes import (
    collectives,
    contractions,
    control,
    elementwise,
    indexing,
    movement,
    numerics,
    reductions,
    transfers,
)
from hloviz_core.analysis.shapes.site import Rule, Site
from hloviz_core.errors import HloError
from hloviz_core.ir import Computation, Instruction, Shape
from hloviz_core.ir.attributes import spell
from hloviz_core.ir.opcodes import split_async
from hloviz_core.words import counted

RULES: dict[str, Rule] = {
    **collectives.RULES,
    **contractions.RULES,
    **control.RULES,
    **elementwise.RULES,
    **indexing.RULES,
    **movement.RULES,
    **numerics.RULES,
    **reductions.RULES,
    **transfers.RULES,
}
_EXTRA_OPERAND_KEYS = ("block_scaling_config", "sparsity", "sparsity_config")


def infer_shape(
    instruction: Instruction,
    operand_shapes: Sequence[Shape],
    computations: Mapping[str, Computation],
    replicas: int = 1,
    partitions: int = 1,
) -> Shape | None:
    """The shape that the result must have, in the layout that XLA's parser would give it.

    What the operands leave open, such as a dot's element type, comes from `instruction.shape`
    unless that is `UNKNOWN`. Raises `HloError` where operands and attributes do not fit together.
    None where there is no rule, or a fragment hides an operand's shape or a callee.
    """
    site = Site(instruction, operand_shapes, computations, replicas, partitions)
    rule = RULES.get(instruction.opcode) or _short_async_rule(instruction.opcode)
    _check_form(instruction)
    if rule is None or not site.is_known():
        return None
    return rule(site)


def _check_form(instruction: Instruction) -> None:
    facts, count = instruction.facts, len(instruction.operands)
    if facts.arity is not None and count != facts.arity and not _has_extras(instruction):
        wanted = counted(facts.arity, "operand")
        raise HloError(f"{instruction.opcode} takes {wanted}, but has {count}")
    for key in facts.required:
        if key not in instruction.attributes:
            raise HloError(f"{instruction.opcode} needs the attribute {key}")


def _has_extras(product: Instruction) -> bool:
    """Whether a sparse or block-scaled product has further operands, each of which is in use."""
    configs = [text for key in _EXTRA_OPERAND_KEYS if (text := product.attributes.get(key))]
    extras = range(2, len(product.operands))
    if not configs or not extras or product.facts.family != "linear algebra":
        return False
    named = sorted(map(int, re.findall(r"idx=(\d{1,9})", " ".join(configs))))
    if named and named != list(extras):
        raise HloError(f"it has {len(extras) + 2} operands, but its idx fields name {spell(named)}")
    return True


def _short_async_rule(opcode: str) -> Rule | None:
    parts = split_async(opcode)
    if parts is None:
        return None
    return _short_async_start if parts.stage == "start" else RULES[f"async-{parts.stage}"]


def _short_async_start(site: Site) -> Shape:
    """Infers the shape of a start such as `dot-start(a, b)`, from that of `dot(a, b)`."""
    result = transfers.async_state(site.declared, "its shape")[1]
    wrapped = site.op._replace(opcode=site.op.opcode.removesuffix("-start"), shape=result)
    inferred = infer_shape(
        wrapped, site.operands, site.computations, site.replicas, site.partitions
    )
    return transfers.in_flight(site, inferred or result)
