"""A scene as cards and the links between them: the union of both sides, not yet placed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hloviz.render.labels import Line, describe, reference
from hloviz.render.palette import FamilyColours, family_of
from hloviz.render.scene import Part, Scene, SceneNode, Side, Status
from hloviz.render.simplify import Detail, Folding, fold
from hloviz.render.text import columns
from hloviz_core.ir import Instruction
from hloviz_core.words import counted

FONT_SIZE = 12
COLUMN_WIDTH = 0.625 * FONT_SIZE  # monospaced fonts take 0.6, which Pango rounds up to pixels
LINE_HEIGHT = 15
PADDING = 6
INDENT = 13
_MAX_REFERENCES = 8

Key = tuple[str, str]
"""A computation's name and an instruction's."""


class Face(NamedTuple):
    """A card as one side shows it."""

    lines: list[Line]
    tooltip: str
    family: FamilyColours


class Card(NamedTuple):
    key: Key
    status: Status
    faces: dict[Side, Face]
    width: float
    height: float


class Wire(NamedTuple):
    """A link as one side shows it."""

    kind: Literal["operand", "control", "call"]
    label: str = ""


@dataclass(frozen=True)
class Figure:
    sides: tuple[Side, ...]
    cards: list[Card]
    links: dict[tuple[Key, Key], dict[Side, Wire]]
    computations: list[str]  # the main one first
    detail: Detail
    centre: Key | None

    def link_status(self, wires: dict[Side, Wire]) -> Status:
        if len(wires) < len(self.sides):
            return Status.ADDED if Side.AFTER in wires else Status.REMOVED
        return Status.REWIRED if len(set(wires.values())) > 1 else Status.CONTEXT


def figure_of(scene: Scene, detail: Detail) -> Figure:
    sides = tuple(Side) if scene.compares else (Side.AFTER,)
    foldings = [fold(part, detail) for part in scene.parts]
    cards = [
        _card(part, node, folding, sides)
        for part, folding in zip(scene.parts, foldings, strict=True)
        for node in part.nodes
        if node.name not in folding.absorbed
    ]
    links: dict[tuple[Key, Key], dict[Side, Wire]] = defaultdict(dict)
    if detail is not Detail.LISTED:
        drawn = {card.key for card in cards}
        for side in sides:
            for source, target, wire in _wires(scene, foldings, side, drawn, detail):
                links[source, target][side] = wire
    computations = [part.computation for part in scene.parts]
    centre = (computations[0], scene.centre) if scene.centre else None
    return Figure(sides, cards, dict(links), computations, detail, centre)


def _card(part: Part, node: SceneNode, folding: Folding, sides: tuple[Side, ...]) -> Card:
    faces = {}
    for side in sides:
        if (instruction := node.on(side)) is None:
            continue
        other = node.on(Side(1 - side))
        in_full = node.status is not Status.CONTEXT or len(sides) == 1
        lines = describe(instruction, other, in_full, part.reducers)
        if part.roots[side] == node.name:
            lines[0] = Line(f"ROOT {lines[0].text}", "name")
        if node.status is Status.MOVED:
            lines.append(Line(f"place {node.places[side]} of those shown", "changed"))
        lines += _references(instruction, other, folding, side)
        if users := node.outside_users[side] + folding.unlinked_users[node.name, side]:
            lines.append(Line(f"→ {counted(users, 'user')} elsewhere", "muted"))
        faces[side] = Face(lines, part.line(node, side) or "", family_of(instruction.opcode))
    widest = max(columns(line.text) for face in faces.values() for line in face.lines)
    tallest = max(len(face.lines) for face in faces.values())
    width = round(widest * COLUMN_WIDTH) + INDENT + PADDING + 4
    key = (part.computation, node.name)
    return Card(key, node.status, faces, width, tallest * LINE_HEIGHT + 2 * PADDING)


def _references(
    instruction: Instruction, other: Instruction | None, folding: Folding, side: Side
) -> list[Line]:
    """The operands that have no edge, those that the step swapped in or out first."""
    shared = set((other or instruction).predecessors)
    unlinked = [
        (name, wire)
        for name, wire in _incoming(instruction, always_numbered=True).items()
        if not folding.links(name, instruction.name)
    ]
    unlinked.sort(key=lambda item: item[0] in shared)
    room = _MAX_REFERENCES if len(unlinked) <= _MAX_REFERENCES else 2
    lines = []
    for name, wire in unlinked[:room]:
        line = reference(wire.label or wire.kind, name, folding.nodes[name].on(side))
        lines.append(line if name in shared else line._replace(tone="changed"))
    if more := len(unlinked) - len(lines):
        lines.append(Line(f"← {more:,} more operands", "muted"))
    return lines


def _incoming(instruction: Instruction, always_numbered: bool = False) -> dict[str, Wire]:
    positions = defaultdict(list)
    for position, name in enumerate(instruction.operands):
        positions[name].append(str(position))
    ordered = len(instruction.operands) > 1 and not instruction.facts.commutative
    wires = dict.fromkeys(instruction.attributes.control_predecessors, Wire("control"))
    for name, numbers in positions.items():
        label = ",".join(numbers if len(numbers) <= 3 else [*numbers[:2], "…"])
        shown = always_numbered or ordered or len(numbers) > 1
        wires[name] = Wire("operand", label if shown else "")
    return wires


def _wires(
    scene: Scene, foldings: list[Folding], side: Side, drawn: set[Key], detail: Detail
) -> Iterator[tuple[Key, Key, Wire]]:
    parts = {part.computation: part for part in scene.parts}
    present = [
        (part.computation, folding, instruction)
        for part, folding in zip(scene.parts, foldings, strict=True)
        for node in part.nodes
        if (instruction := node.on(side))
    ]
    callers = Counter(name for _, _, each in present for name in each.attributes.callees)
    for home, folding, instruction in present:
        user = (home, instruction.name)
        entrances: dict[str, Key] = {}
        for callee in (parts[name] for name in instruction.attributes.callees if name in parts):
            root = (callee.computation, callee.roots[side] or "")
            if root not in drawn or not (detail is Detail.FULL or instruction.opcode == "fusion"):
                continue
            yield root, user, Wire("call")
            if instruction.opcode in ("fusion", "call") and callers[callee.computation] == 1:
                entrances = _parameters(callee, side, drawn)
        for name, wire in _incoming(instruction).items():
            if folding.links(name, instruction.name):
                source = (home, name)
                if targets := _entered(instruction, name, entrances):
                    yield from ((source, target, Wire("operand")) for target in targets)
                else:
                    yield source, user, wire


def _parameters(callee: Part, side: Side, drawn: set[Key]) -> dict[str, Key]:
    """By their numbers, as text."""
    return {
        instruction.literal: key
        for node in callee.nodes
        if (instruction := node.on(side)) and instruction.opcode == "parameter"
        if (key := (callee.computation, node.name)) in drawn
    }


def _entered(caller: Instruction, operand: str, parameters: dict[str, Key]) -> list[Key]:
    """The parameters that an operand becomes, or none unless all of them are drawn."""
    if not parameters:
        return []
    numbers = [str(i) for i, name in enumerate(caller.operands) if name == operand]
    return [parameters[n] for n in numbers] if all(n in parameters for n in numbers) else []
