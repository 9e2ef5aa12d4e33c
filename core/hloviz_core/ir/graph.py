"""Builds a computation's networkx graph, and keeps it in step with edits."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, TypeAlias

from hloviz_core.ir.instruction import Instruction

if TYPE_CHECKING:
    import networkx as nx

    Graph: TypeAlias = "nx.MultiDiGraph[str]"


def build_graph(instructions: Collection[Instruction]) -> Graph:
    import networkx as nx  # slow to import, and printing or counting needs no graph

    graph: Graph = nx.MultiDiGraph()
    for each in instructions:
        graph.add_node(each.name, opcode=each.opcode, shape=each.shape)
    for each in instructions:
        for source, key in _incoming(each):
            graph.add_edge(source, each.name, key)
    return graph


def patch_graph(graph: Graph, name: str, old: Instruction | None, new: Instruction | None) -> None:
    """Updates the graph for one instruction that is added, changed or removed.

    An edit's changes come in any order, so a node without attributes may stand in meanwhile.
    """
    before, after = _incoming(old), _incoming(new)
    if new is None:
        graph.nodes[name].clear()
    else:
        graph.add_node(name, opcode=new.opcode, shape=new.shape)
    if old and new and len(before) == len(after):
        differing = [(was, now) for was, now in zip(before, after, strict=True) if was != now]
        before, after = [was for was, _ in differing], [now for _, now in differing]
    for source, key in before:
        graph.remove_edge(source, name, key)
    for source, key in after:
        graph.add_edge(source, name, key)
    for node in {name, *(source for source, _ in before)}:
        if not graph.nodes[node] and not graph.succ[node]:
            graph.remove_node(node)


def _incoming(instruction: Instruction | None) -> list[tuple[str, Any]]:
    if instruction is None:
        return []
    edges: list[tuple[str, Any]] = [(name, i) for i, name in enumerate(instruction.operands)]
    if controls := instruction.attributes.control_predecessors:
        edges += [(name, "control") for name in dict.fromkeys(controls)]
    return edges
