"""Algebraic simplification."""

from hloviz_core.passes.algsimp import broadcast, reshape
from hloviz_core.rewrite.rule import Pass

ALGSIMP = Pass(
    "algsimp",
    "Simplifies instructions by algebraic identities",
    (
        broadcast.broadcast_of_iota,
        broadcast.broadcast_of_broadcast,
        reshape.reshape_of_iota,
        reshape.reshape_of_broadcast,
    ),
)
