"""Chooses the edges that a large picture writes on its cards and does not draw.

Graphviz's time goes into edges that cross many rows, and so does the reader's.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from enum import Enum
from typing import TypeVar

MAX_FULL_CARDS = 300
MAX_OPERANDS = 8  # that have edges to one card of a simplified picture
_MAX_FULL_LENGTH = 2500  # of all edges together, in rows
_MAX_FULL_FAN = 24  # operands or users of one instruction, which would stand in one row
_MAX_ROWS = 12  # that one edge may cross in a simplified picture
_MAX_USERS = 8

_Node = TypeVar("_Node", bound=Hashable)


class Detail(Enum):
    """How much is drawn. The value says so in the picture."""

    FULL = ""
    FOLDED = (
        "Simplified: constants, parameters, much-used values and far operands "
        "are written on their users (←), without an edge."
    )
    LISTED = (
        "Simplified: the layout failed or took too long, so instructions are listed in order, "
        "and operands are written on their users (←)."
    )


def is_tangled(ordered: Sequence[_Node], edges: Collection[tuple[_Node, _Node]]) -> bool:
    """Whether the edges are too long, or fan out too widely, to be drawn in full."""
    fans = (max(Counter(ends).values()) for ends in zip(*edges, strict=True))
    return (
        sum(_lengths(ordered, edges).values()) > _MAX_FULL_LENGTH
        or max(fans, default=0) > _MAX_FULL_FAN
    )


def short_edges(
    ordered: Sequence[_Node], edges: Collection[tuple[_Node, _Node]], absorbed: Collection[_Node]
) -> set[tuple[_Node, _Node]]:
    """The edges that a simplified picture draws. Nodes in `absorbed` get none."""
    users = Counter(operand for operand, _ in edges)
    operands = Counter(user for _, user in edges)
    few = [
        (operand, user)
        for operand, user in edges
        if operand not in absorbed
        if users[operand] <= _MAX_USERS and operands[user] <= MAX_OPERANDS
    ]
    return {edge for edge, rows in _lengths(ordered, few).items() if rows <= _MAX_ROWS}


def _lengths(
    ordered: Sequence[_Node], edges: Collection[tuple[_Node, _Node]]
) -> dict[tuple[_Node, _Node], int]:
    """An estimate of the rows that each edge crosses, in linear time."""
    operands, users = defaultdict(list), defaultdict(list)
    for operand, user in edges:
        operands[user].append(operand)
        users[operand].append(user)
    row: dict[_Node, int] = defaultdict(int)
    for node in ordered:
        row[node] = max((row[each] + 1 for each in operands[node]), default=0)
    for node in reversed(ordered):  # sink towards the users, where that shortens the edges
        if len(users[node]) >= max(1, len(operands[node])):
            row[node] = min(row[each] for each in users[node]) - 1
    return {(operand, user): abs(row[user] - row[operand]) for operand, user in edges}
