"""What a scene shows of one computation."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from hloviz.render.changes import ComputationChange, Status
from hloviz.render.summaries import (
    Computations,
    is_wrapper,
    main_operation,
    operation_name,
    reducer_words,
)
from hloviz_core.analysis.neighbourhood import in_order
from hloviz_core.ir import Computation, Instruction
from hloviz_core.ir.walk import dependencies_first
from hloviz_core.match.correspondence import Place

_WIDE = 128  # operands


class SceneSide(IntEnum):
    BEFORE = 0
    AFTER = 1


SIDES = tuple(SceneSide)  # far quicker to loop over


class SceneNode(NamedTuple):
    name: str
    status: Status
    before: Instruction | None
    after: Instruction | None
    outside_users: tuple[int, int] = (0, 0)  # by side, how many users the scene lacks
    places: tuple[int, int] = (0, 0)  # by side, from 1, among the part's nodes; only if it moved
    origin: Place | None = None  # the old instruction that it stems from, if not its namesake

    def on(self, side: SceneSide) -> Instruction | None:
        return self.after if side else self.before


class CalleeSummary(NamedTuple):
    """What a reducer or the body of a fusion does."""

    words: str  # to follow the caller's opcode: `add`, or `of dot`
    main: Instruction  # the operation that names it; for a reduction, the caller itself


@dataclass(frozen=True, slots=True)
class Part:
    computation: str
    nodes: tuple[SceneNode, ...]  # of both sides, each after what it depends on
    roots: tuple[str | None, str | None]  # by side; None where the computation does not exist
    # Operands and control predecessors that `nodes` lacks. Of a very wide instruction, only some.
    outside: Mapping[str, SceneNode]
    summaries: Mapping[tuple[str, SceneSide], CalleeSummary]  # by the caller's name and the side
    reducers: Collection[str]  # the callees that a summary says all about

    def line(self, node: SceneNode, side: SceneSide) -> str | None:
        """A node's line of HLO, or None where it is not on that side."""
        instruction = node.on(side)
        root = "ROOT " if self.roots[side] == node.name else ""
        return None if instruction is None else f"{root}{instruction}"


def changed_part(computations: Computations, change: ComputationChange, names: set[str]) -> Part:
    def node(name: str, users: tuple[int, int] = (0, 0)) -> SceneNode:
        status, was, now = change.status(name), change.before(name), change.after(name)
        places, origin = moves.get(name, (0, 0)), change.origins.get(name)
        return SceneNode(name, status, was, now, users, places, origin)

    moves = change.moves(names)
    ordered = dependencies_first(sorted(names, key=change.place), change.predecessors)
    nodes = tuple([node(name, change.users_outside(name, names)) for name in ordered])
    needed = [name for each in nodes for name in _describable(each.before, each.after)]
    outside = {name: node(name) for name in dict.fromkeys(needed) if name not in names}
    return Part(change.computation, nodes, change.roots, outside, *_summaries(computations, nodes))


def _describable(before: Instruction | None, after: Instruction | None) -> list[str]:
    """The predecessors that a card may name. Of very many, those swapped and the first few."""
    was, now = before.predecessors if before else (), after.predecessors if after else ()
    if len(was) + len(now) <= 2 * _WIDE:
        return [*was, *now]
    swapped = sorted(set(was).symmetric_difference(now)) if was and now else []
    return [*swapped[:_WIDE], *was[:_WIDE], *now[:_WIDE]]


def unchanged_part(
    computations: Computations, home: Computation, names: Collection[str], limit: int
) -> Part:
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
    roots = (home.header.root, home.header.root)
    return Part(home.name, nodes, roots, outside, *_summaries(computations, nodes))


def _summaries(
    computations: Computations, nodes: Iterable[SceneNode]
) -> tuple[dict[tuple[str, SceneSide], CalleeSummary], set[str]]:
    summaries: dict[tuple[str, SceneSide], CalleeSummary] = {}
    reducers: set[str] = set()
    for node in nodes:
        for side in SIDES:
            caller = node.on(side)
            if caller and caller.opcode in ("async-update", "async-done") and caller.operands:
                if start := summaries.get((caller.operands[0], side)):
                    summaries[node.name, side] = start
                continue
            if caller is None or not caller.attributes.callees:
                continue
            if side and caller is node.before and (node.name, SceneSide.BEFORE) in summaries:
                summaries[node.name, side] = summaries[node.name, SceneSide.BEFORE]
            elif words := reducer_words(computations, caller):
                summaries[node.name, side] = CalleeSummary(" ".join(words.values()), caller)
                reducers.update(words)
            elif (
                is_wrapper(caller) and (main := main_operation(computations, caller)) is not caller
            ):
                name = operation_name(computations, main)
                summaries[node.name, side] = CalleeSummary(f"of {name}", main)
    return summaries, reducers
