"""Chooses the edges that a large picture writes on its cards and does not draw.

Graphviz's time goes into edges that cross many rows, and so does the reader's.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum

from hloviz.render.scene import Part, Scene, SceneNode, Side, Status

_MAX_FULL_NODES = 300
_MAX_FULL_LENGTH = 2500  # of all edges together, in rows
_MAX_FULL_FAN = 24  # operands or users of one instruction, which would stand in one row
_SMALL_PART = 30  # nodes; a computation so small is never worth simplifying
_MAX_ROWS = 12  # that one edge may cross in a simplified picture
_MAX_USERS = 8
_MAX_OPERANDS = 8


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


@dataclass(frozen=True)
class Folding:
    nodes: dict[str, SceneNode]  # those outside the part too
    drawn: set[tuple[str, str]]  # (operand, user)
    absorbed: set[str]  # instructions that show only as lines on their users
    unlinked_users: Counter[tuple[str, Side]]

    def links(self, operand: str, user: str) -> bool:
        return (operand, user) in self.drawn


def details_to_try(scene: Scene) -> list[Detail]:
    """Those that need Graphviz, the most detailed first."""
    if not scene.parts:
        return []
    if sum(len(part.nodes) for part in scene.parts) > _MAX_FULL_NODES:
        return [Detail.FOLDED]
    large = [(part, _edges(part)) for part in scene.parts if len(part.nodes) > _SMALL_PART]
    length = sum(sum(_lengths(part, edges).values()) for part, edges in large)
    fans = (Counter(ends) for _, edges in large for ends in zip(*edges, strict=True))
    if length > _MAX_FULL_LENGTH or any(max(fan.values()) > _MAX_FULL_FAN for fan in fans):
        return [Detail.FOLDED]
    return [Detail.FULL, Detail.FOLDED]


def fold(part: Part, detail: Detail) -> Folding:
    edges = _edges(part)
    absorbed: set[str] = set()
    drawn = set() if detail is Detail.LISTED else set(edges)
    if detail is Detail.FOLDED and len(part.nodes) > _SMALL_PART:
        absorbed = _absorbed(part, edges)
        users = Counter(operand for operand, _ in edges)
        operands = Counter(user for _, user in edges)
        few = [
            (operand, user)
            for operand, user in edges
            if operand not in absorbed
            if users[operand] <= _MAX_USERS and operands[user] <= _MAX_OPERANDS
        ]
        drawn = {edge for edge, rows in _lengths(part, few).items() if rows <= _MAX_ROWS}
    unlinked = Counter(
        (edge[0], side) for edge, sides in edges.items() if edge not in drawn for side in sides
    )
    nodes = {**part.outside, **{node.name: node for node in part.nodes}}
    return Folding(nodes, drawn, absorbed, unlinked)


def _edges(part: Part) -> dict[tuple[str, str], set[Side]]:
    edges = defaultdict(set)
    for node in part.nodes:
        for side in Side:
            for operand in each.predecessors if (each := node.on(side)) else ():
                if operand not in part.outside:
                    edges[operand, node.name].add(side)
    return edges


def _absorbed(part: Part, edges: Collection[tuple[str, str]]) -> set[str]:
    """Unchanged constants and parameters, each sure of a line on some user's card."""
    operands = Counter(user for _, user in edges)
    listed = {operand for operand, user in edges if operands[user] <= _MAX_OPERANDS}
    return {
        node.name
        for node in part.nodes
        if node.status is Status.CONTEXT and node.name in listed and node.name not in part.roots
        if node.after and node.after.opcode in ("constant", "parameter")
        if not node.after.predecessors
    }


def _lengths(part: Part, edges: Collection[tuple[str, str]]) -> dict[tuple[str, str], int]:
    """An estimate of the rows that each edge crosses, in linear time."""
    operands, users = defaultdict(list), defaultdict(list)
    for operand, user in edges:
        operands[user].append(operand)
        users[operand].append(user)
    row: dict[str, int] = defaultdict(int)
    for node in part.nodes:
        row[node.name] = max((row[each] + 1 for each in operands[node.name]), default=0)
    for node in reversed(part.nodes):  # sink towards the users, where that shortens the edges
        if len(users[node.name]) >= max(1, len(operands[node.name])):
            row[node.name] = min(row[each] for each in users[node.name]) - 1
    return {(operand, user): abs(row[user] - row[operand]) for operand, user in edges}
