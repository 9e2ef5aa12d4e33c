"""Makes layouts descending, by permuting the shapes instead, and drops size-1 dimensions."""

from hloviz_core.passes.layout_normalization.rules import BY_OPCODE, bitcast_pair
from hloviz_core.rewrite.rule import Pass

LAYOUT_NORMALIZATION = Pass(
    "layout_normalization",
    "Moves work onto descending layouts without size-1 dimensions, between bitcasts",
    (*BY_OPCODE, bitcast_pair),
    single_sweep=True,
)
