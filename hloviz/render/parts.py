"""What a scene shows of one computation."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from hloviz.render.changes import Change, Status
from hloviz_core.analysis.neighbourhood import in_order
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.ir.order import dependencies_first


class Side(IntEnum):
    BEFORE = 0
    AFTER = 1


class SceneNode(NamedTuple):
    name: str
    status: Status
    before: Instruction | None
    after: Instruction | None
    outside_users: tuple[int, int] = (0, 0)  # by side, how many users the scene lacks
    places: tuple[int, int] = (0, 0)  # by side, from 1, among the part's nodes; only if it moved

    def on(self, side: Side) -> Instruction | None:
        return self.after if side else self.before


@dataclass(frozen=True, slots=True)
class Part:
    computation: str
    nodes: tuple[SceneNode, ...]  # of both sides, each after what it depends on
    roots: tuple[str | None, str | None]  # by side; None where the computation does not exist
    outside: Mapping[str, SceneNode]  # operands and control predecessors that `nodes` lacks
    reducers: Mapping[str, str]  # the opcode of each callee that is one operation on its parameters

    def line(self, node: SceneNode, side: Side) -> str | None:
        """As HLO, or None where the node is not on that side."""
        instruction = node.on(side)
        root = "ROOT " if self.roots[side] == node.name else ""
        return None if instruction is None else f"{root}{instruction}"


def changed_part(module: Module, change: Change, names: set[str]) -> Part:
    def node(name: str) -> SceneNode:
        return SceneNode(name, change.status(name), change.before(name), change.after(name))

    moves = change.moves(names)
    ordered = dependencies_first(sorted(names, key=change.place), change.predecessors)
    nodes = tuple(
        node(name)._replace(
            outside_users=change.users_outside(name, names), places=moves.get(name, (0, 0))
        )
        for name in ordered
    )
    needed = (each for name in ordered for each in change.predecessors(name))
    outside = {name: node(name) for name in needed if name not in names}
    return Part(change.computation, nodes, change.roots, outside, _reducers(module, nodes))


def unchanged_part(module: Module, home: Computation, names: Collection[str], limit: int) -> Part:
    def node(name: str, users: int = 0) -> SceneNode:
        instruction = home.instructions.get(name)
        return SceneNode(name, Status.CONTEXT, instruction, instruction, (users, users))

    if len(names) == len(home) <= limit:  # needs no index of users
        nodes = tuple(node(each.name) for each in home)
    else:
        kept = in_order(home, names)[-limit:]  # the end, where the results are
        inside = set(kept)
        nodes = tuple(node(name, len(home.successors(name) - inside)) for name in kept)
    inside = {each.name for each in nodes}
    needed = (name for each in nodes for name in home[each.name].predecessors)
    outside = {name: node(name) for name in needed if name not in inside}
    return Part(
        home.name, nodes, (home.header.root, home.header.root), outside, _reducers(module, nodes)
    )


def reducer_of(module: Module, caller: Instruction) -> Computation | None:
    """What a reduction or the like applies, if that is just one operation, such as `add`."""
    names = caller.attributes.references("to_apply") if caller.attributes.callees else ()
    callee = module.computations.get(names[0]) if names and caller.opcode != "call" else None
    if callee is None or len(callee) != 3:
        return None
    root, parameters = callee.root, tuple(each.name for each in callee.parameters)
    in_turn = root.operands == parameters or (
        root.facts.commutative and root.operands[::-1] == parameters
    )
    return callee if len(parameters) == 2 and in_turn and not root.attributes.essence() else None


def _reducers(module: Module, nodes: Iterable[SceneNode]) -> dict[str, str]:
    found = (reducer_of(module, each) for node in nodes if (each := node.after or node.before))
    return {callee.name: callee.root.opcode for callee in found if callee}
