"""The full view: a card for each instruction of a scene, as the union of both its sides."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from hloviz.render.changes import Status
from hloviz.render.figure import Card, CardLine, Face, Figure, FrameTitle, Key, Wire, card_lines
from hloviz.render.labels import Labeller, reference
from hloviz.render.palette import family_of
from hloviz.render.parts import SIDES, Part, SceneNode, SceneSide
from hloviz.render.scene import Scene
from hloviz.render.simplify import MAX_FULL_CARDS, MAX_OPERANDS, Detail, is_tangled, short_edges
from hloviz.render.slots import share_slots
from hloviz.render.summaries import is_wrapper
from hloviz_core.ir import Instruction
from hloviz_core.ir.device_order import Mesh
from hloviz_core.words import counted

INFERRED = "Steps between snapshots are inferred, not recorded as they happened."

_SMALL_PART = 30  # nodes; a computation so small is never worth simplifying
_TITLE_COLUMNS = 36
_FIRST, _UNNUMBERED = Wire("operand", "0"), Wire("operand")


def full_figures(
    scene: Scene, mesh: Mesh | None = None, tooltips: bool = True
) -> Iterator[tuple[Detail, Figure]]:
    """Yields the figures of a scene that are worth a try, the most detailed first."""
    parts = _worth_drawing(scene)
    large = (part for part in parts if len(part.nodes) > _SMALL_PART)
    is_simple = sum(len(part.nodes) for part in parts) <= MAX_FULL_CARDS and not any(
        is_tangled([node.name for node in part.nodes], _edges(part)) for part in large
    )
    for detail in list(Detail)[not is_simple :]:
        yield detail, _FullView(scene, parts, detail, mesh, tooltips).figure()


def _worth_drawing(scene: Scene) -> list[Part]:
    """Leaves out each reducer that a step adds or removes whole, if a card has it as a word."""
    worded = {name for part in scene.parts for name in part.reducers}
    return [
        part
        for part in scene.parts
        if part is scene.parts[0] or part.computation not in worded or all(part.roots)
    ]


class _Folding:
    """The edges of a part that are drawn, and what is written on cards in place of the others."""

    def __init__(self, part: Part, detail: Detail) -> None:
        edges = _edges(part)
        self.absorbed: set[str] = set()  # instructions that show only as lines on their users
        drawn = set() if detail is Detail.LISTED else set(edges)
        if detail is Detail.FOLDED and len(part.nodes) > _SMALL_PART:
            operands = Counter(user for _, user in edges)
            listed = {operand for operand, user in edges if operands[user] <= MAX_OPERANDS}
            self.absorbed = (listed & _plain_inputs(part)).difference(part.roots)
            drawn = short_edges([node.name for node in part.nodes], edges, self.absorbed)
        self.drawn_to: dict[str, set[str]] = defaultdict(set)  # the operands, by user
        for operand, user in drawn:
            self.drawn_to[user].add(operand)
        self.unlinked_users = Counter(
            (edge[0], side) for edge in edges.keys() - drawn for side in edges[edge]
        )
        self.nodes = {**part.outside, **{node.name: node for node in part.nodes}}


class _FullView:
    def __init__(
        self, scene: Scene, parts: list[Part], detail: Detail, mesh: Mesh | None, tooltips: bool
    ) -> None:
        self._scene, self._detail, self._has_tooltips = scene, detail, tooltips
        self._parts = {part.computation: part for part in parts}
        self._foldings = {part.computation: _Folding(part, detail) for part in parts}
        self._sides = SIDES if scene.compares else (SceneSide.AFTER,)
        self._labeller = Labeller(scene.stack_frames, mesh)
        self._nodes = {
            (name, node.name): node
            for name, part in self._parts.items()
            for node in part.nodes
            if node.name not in self._foldings[name].absorbed
        }

    def figure(self) -> Figure:
        scene, names = self._scene, list(self._parts)
        cards = [self._card(key, node) for key, node in self._nodes.items()]
        links: dict[tuple[Key, Key], dict[SceneSide, Wire]] = defaultdict(dict)
        for side in self._sides if self._detail is not Detail.LISTED else ():
            for source, target, wire in self._wires(side):
                links[source, target][side] = wire
        origins = {key: node.origin for key, node in self._nodes.items() if node.origin}
        slots, shared_frames = share_slots(cards, links, origins) if scene.compares else ({}, {})
        unframed = [name for name in names if shared_frames.get(name, name) == names[0]]
        panels = {side: self._panel_title(side, unframed) for side in self._sides}
        frames = {
            name: FrameTitle(card_lines([CardLine(name, "name")], _TITLE_COLUMNS), name)
            for name in names
            if name not in unframed
        }
        notes = (INFERRED * scene.inferred, *scene.notes, self._detail.value * bool(cards))
        centre = (names[0], scene.centre) if scene.centre else None
        return Figure(
            title=scene.title,
            reason=scene.reason,
            notes=tuple(filter(None, notes)),
            panels=panels,
            cards=cards,
            links=dict(links),
            frames=frames,
            left_out=scene.left_out,
            centre=centre,
            slots=slots,
            shared_frames=shared_frames,
        )

    def _panel_title(self, side: SceneSide, unframed: list[str]) -> str:
        name = next((name for name in unframed if self._parts[name].roots[side]), "")
        if not self._scene.compares:
            return name
        return f"{side.name.title()} · {name}" if name else side.name.title()

    def _card(self, key: Key, node: SceneNode) -> Card:
        part, folding = self._parts[key[0]], self._foldings[key[0]]
        is_brief = self._scene.compares and node.status in (Status.CONTEXT, Status.MOVED)
        faces: dict[SceneSide, Face] = {}
        labels: list[CardLine] = []
        for side in self._sides:
            if (instruction := node.on(side)) is None:
                continue
            other = node.before if side else node.after
            summary = part.summaries.get((node.name, side))
            compared = instruction if node.status is Status.MOVED else other
            is_as_before = summary is part.summaries.get((node.name, SceneSide.BEFORE))
            if not (labels and other is instruction and is_as_before):
                labels = self._labeller.lines(instruction, compared, summary, not is_brief)
            lines = list(labels)
            if part.roots[side] == node.name:
                lines[0] = CardLine(f"ROOT {lines[0].text}", "name")
            if node.status is Status.MOVED:
                lines += card_lines([CardLine(_move(key, node, side), "muted")])
            lines += _references(instruction, other, folding, side, 3 if is_brief else MAX_OPERANDS)
            if users := node.outside_users[side] + folding.unlinked_users[node.name, side]:
                lines.append(CardLine(f"→ {counted(users, 'user')} elsewhere", "muted"))
            is_async = instruction.opcode.startswith("async-")
            family = family_of((summary.main if summary and is_async else instruction).opcode)
            tooltip = part.line(node, side) if self._has_tooltips else None
            faces[side] = Face(lines, tooltip or "", family)
        return Card.of(key, faces, node.status)

    def _wires(self, side: SceneSide) -> Iterator[tuple[Key, Key, Wire]]:
        present = {key: each for key, node in self._nodes.items() if (each := node.on(side))}
        callers = Counter(name for each in present.values() for name in each.attributes.callees)
        for user, instruction in present.items():
            entrances: dict[str, Key] = {}
            for name in filter(self._parts.get, instruction.attributes.callees):
                root = (name, self._parts[name].roots[side] or "")
                if root in present and self._shows_calls_of(instruction):
                    yield root, user, Wire("call")
                    if callers[name] == 1 and (
                        instruction.facts.inlinable or is_wrapper(instruction)
                    ):
                        entrances = self._parameters(name, present)
            drawn = self._foldings[user[0]].drawn_to[instruction.name]
            for name, wire in _incoming(instruction, drawn).items():
                if targets := _entered(instruction, name, entrances):
                    yield from (((user[0], name), each, Wire("operand")) for each in targets)
                else:
                    yield (user[0], name), user, wire

    def _shows_calls_of(self, caller: Instruction) -> bool:
        """Whether an edge comes from each callee. One from a large body would leave a blank."""
        if is_wrapper(caller):
            return True
        is_small = len(self._nodes) <= _SMALL_PART or caller.facts.inlinable
        return is_small and self._detail is Detail.FULL

    def _parameters(self, callee: str, present: dict[Key, Instruction]) -> dict[str, Key]:
        """The cards of a callee's parameters, by their numbers as text."""
        keys = ((callee, node.name) for node in self._parts[callee].nodes)
        found = ((key, present[key]) for key in keys if key in present)
        return {each.literal: key for key, each in found if each.opcode == "parameter"}


def _move(key: Key, node: SceneNode, side: SceneSide) -> str:
    if any(node.places):
        return f"place {node.places[side]} of those shown"
    if side is SceneSide.BEFORE or node.origin is None or node.origin[1] == key[1]:
        return ""
    return f"was {node.origin[1]}"


def _edges(part: Part) -> dict[tuple[str, str], set[SceneSide]]:
    edges, inside = defaultdict(set), {node.name for node in part.nodes}
    for node in part.nodes:
        for side in SIDES:
            if each := node.on(side):
                for operand in filter(inside.__contains__, each.predecessors):
                    edges[operand, node.name].add(side)
    return edges


def _plain_inputs(part: Part) -> set[str]:
    """The unchanged constants and parameters."""
    return {
        node.name
        for node in part.nodes
        if node.status is Status.CONTEXT and node.after and not node.after.predecessors
        if node.after.opcode in ("constant", "parameter")
    }


def _references(
    instruction: Instruction,
    other: Instruction | None,
    folding: _Folding,
    side: SceneSide,
    most: int,
) -> list[CardLine]:
    """Lines for the operands that have no edge, those that the step swapped in or out first."""
    drawn = folding.drawn_to[instruction.name]
    if drawn.issuperset(instruction.predecessors):
        return []
    unlinked = [name for name in dict.fromkeys(instruction.predecessors) if name not in drawn]
    swapped = set(unlinked).difference(other.predecessors) if other else set()
    if swapped:
        unlinked.sort(key=swapped.__contains__, reverse=True)
    shown = unlinked[: most if len(unlinked) <= most else 2]
    lines, wires = [], _incoming(instruction, set(shown), always_numbered=True)
    for name in shown:
        operand = folding.nodes[name].on(side) if name in folding.nodes else None
        line = reference(wires[name].label or wires[name].kind, name, operand)
        lines.append(line._replace(tone="changed") if name in swapped else line)
    if more := len(unlinked) - len(lines):
        lines.append(CardLine(f"← {more:,} more operands", "muted"))
    return lines


def _incoming(
    instruction: Instruction, names: set[str], always_numbered: bool = False
) -> dict[str, Wire]:
    """The wires to an instruction from those of its predecessors that are in `names`."""
    if not names:
        return {}
    if len(instruction.operands) == 1 and not instruction.attributes.control_predecessors:
        wire = _FIRST if always_numbered else _UNNUMBERED
        return {name: wire for name in instruction.operands if name in names}
    positions = defaultdict(list)
    for position, name in enumerate(instruction.operands):
        if name in names:
            positions[name].append(str(position))
    ordered = len(instruction.operands) > 1 and not instruction.facts.commutative
    controls = (name for name in instruction.attributes.control_predecessors if name in names)
    wires = dict.fromkeys(controls, Wire("control"))
    for name, numbers in positions.items():
        label = ",".join(numbers if len(numbers) <= 3 else [*numbers[:2], "…"])
        shown = always_numbered or ordered or len(numbers) > 1
        wires[name] = Wire("operand", label if shown else "")
    return wires


def _entered(caller: Instruction, operand: str, parameters: dict[str, Key]) -> list[Key]:
    """The parameters that an operand becomes, or none unless all of them are drawn."""
    if not parameters:
        return []
    numbers = [str(i) for i, name in enumerate(caller.operands) if name == operand]
    return [parameters[n] for n in numbers] if all(n in parameters for n in numbers) else []
