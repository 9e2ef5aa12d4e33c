"""Turns each reshape into a bitcast, with a copy on whichever side must move in memory."""

from hloviz_core.analysis.reshapes import align_layouts, reshape_is_bitcast
from hloviz_core.ir.shape import descending
from hloviz_core.rewrite.build import op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Pass, Replace, rule


@rule(on="reshape")
def decompose_reshape(reshape: Node) -> Outcome:
    """reshape(x) -> bitcast(x), with a copy before it, after it or both where elements must move"""
    (source,) = reshape.operands
    before, after = source.shape, reshape.shape
    if before.layout_details != after.layout_details or "T(" in after.layout_details:
        return Decline("its layouts have tiles, or differ in more than the order of dimensions")
    if reshape_is_bitcast(before, after):
        return Replace(op("bitcast", after, source), because="no element moves in memory")
    if aligned := align_layouts(after, before):
        return Replace(
            op("bitcast", after, op("copy", aligned, source)),
            because=f"no element moves once {source.name} is copied to {aligned}",
        )
    if aligned := align_layouts(before, after):
        return Replace(
            op("copy", after, op("bitcast", aligned, source)),
            because=f"no element moves if the result is {aligned}, which is then copied",
        )
    flat_source = op("copy", before.with_layout(descending(before.rank)), source)
    flat_result = op("bitcast", after.with_layout(descending(after.rank)), flat_source)
    return Replace(
        op("copy", after, flat_result),
        because="neither side has a layout that suits the other, so both go by the descending one",
    )


RESHAPE_DECOMPOSER = Pass(
    "reshape-decomposer",
    "Turns each reshape into a bitcast and the copies that it needs",
    (decompose_reshape,),
    single_sweep=True,
)
