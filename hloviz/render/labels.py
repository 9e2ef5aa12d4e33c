"""What the full view writes on the card of one instruction."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from hloviz.render.figure import COLUMNS, CardLine, card_lines
from hloviz.render.parts import CalleeSummary
from hloviz.render.summaries import devices_joined, permutation, sharding_words, source_line
from hloviz.render.text import clipped, common_start, joined
from hloviz_core.errors import HloError
from hloviz_core.ir import Instruction, Shape
from hloviz_core.ir.attributes import ANNOTATION_KEYS, CONTROL_KEY
from hloviz_core.ir.device_order import Mesh
from hloviz_core.ir.scopes import parse_op_name
from hloviz_core.ir.shape import UNKNOWN
from hloviz_core.ir.source import StackFrames
from hloviz_core.words import scaled

_ATTRIBUTE_LINES = 4
_ELEMENT_LINES = 4  # of a tuple's shape, where only some elements changed
_NOTABLE_BYTES = 1000
_EMPTY_FIELD = re.compile(r'"\w+":(?:\[\]|\{\}),?')  # of the JSON in a backend_config

_CONFIGURATION = ANNOTATION_KEYS.union(
    """api_version async_execution_thread backend_config calls channel_id custom_call_target
    frontend_attributes kind operand_layout_constraints original_value outer_dimension_partitions
    output_to_operand_aliasing parameter_replication use_global_device_ids""".split()  # noqa: SIM905
)
"""Attributes that a card leaves to its tooltip, unless they are what changed."""


class Labeller(NamedTuple):
    frames: StackFrames
    mesh: Mesh | None

    def lines(
        self,
        instruction: Instruction,
        other: Instruction | None,
        summary: CalleeSummary | None,
        in_full: bool,
    ) -> list[CardLine]:
        """Name, opcode, shape and attributes. Where it differs from `other`, that stands out.

        `summary` says what its callee does. Without `in_full`, it gets fewer lines.
        """
        other = other or instruction
        details = list(self._attributes(instruction, other, bool(summary)))
        if summary and summary.main is not instruction and summary.main.facts.collective:
            details.append(CardLine(devices_joined(summary.main, self.mesh), "muted"))
        room = _ATTRIBUTE_LINES if in_full else 1
        if other is not instruction:
            details.sort(key=lambda line: line.tone != "changed")
            room = max(room, sum(line.tone == "changed" for line in details))
        if len(details) > room:
            details[room - 1 :] = [details[room - 1]._replace(text=f"{details[room - 1].text} …")]
        if in_full:
            details += self._origin(instruction)
        head = _head(instruction, other, summary.words if summary else "")
        return card_lines([CardLine(instruction.name, "name"), *head, *details])

    def _origin(self, instruction: Instruction) -> list[CardLine]:
        writes = instruction.opcode == "parameter" or not instruction.facts.aliases
        size = instruction.shape.byte_size if writes and instruction.shape.is_array else 0
        if size < _NOTABLE_BYTES and "metadata" not in instruction.attributes:
            return []
        source = source_line(self.frames, instruction)
        text = joined(scaled(size, "B") if size >= _NOTABLE_BYTES else "", source)
        return [CardLine(layer_line(instruction), "muted"), CardLine(text, "muted")]

    def _attributes(
        self, instruction: Instruction, other: Instruction, is_summarised: bool
    ) -> Iterator[CardLine]:
        mine, theirs = instruction.attributes, other.attributes
        keys, changed = list(mine), set()
        if theirs is not mine and instruction.opcode == other.opcode:
            keys += [key for key in theirs if key not in mine]
            changed = {key for key in keys if mine.get(key) != theirs.get(key)}
            if changed - ANNOTATION_KEYS or instruction.shape != other.shape:
                changed -= ANNOTATION_KEYS
        for key in keys:
            if key == CONTROL_KEY:
                continue
            if key in changed:
                text = self._difference(key, instruction, other)
                yield from (CardLine(x, "changed") for x in (text[:COLUMNS], text[COLUMNS:]) if x)
            elif key in _CONFIGURATION or (key, mine.get(key)) == ("dimensions", "{}"):
                continue
            elif not (is_summarised and key in ("to_apply", "select", "scatter")):
                yield CardLine(self._attribute(key, instruction), "muted")

    def _difference(self, key: str, instruction: Instruction, other: Instruction) -> str:
        if key not in instruction.attributes:
            return f"no {key}"
        mine = self._attribute(key, instruction)
        theirs = self._attribute(key, other) if key in other.attributes else ""
        if mine != theirs and len(mine) <= COLUMNS:
            return mine
        values = [each.attributes.get(key, "") for each in (instruction, other)]
        if len(set(shortened := [_EMPTY_FIELD.sub("", value) for value in values])) > 1:
            values = shortened
        return f"{key}={_excerpt(values[0], values[1], 2 * COLUMNS - len(key) - 1)}"

    def _attribute(self, key: str, instruction: Instruction) -> str:
        words = ""
        try:
            if key == "sharding":
                words = sharding_words(instruction, self.mesh)
            elif key == "replica_groups":
                words = devices_joined(instruction, self.mesh)
            elif key == "source_target_pairs":
                axes, pairs = devices_joined(instruction, self.mesh), permutation(instruction)
                words = pairs if axes == pairs else f"{axes}: {pairs}"
        except HloError:  # a malformed value is shown as it is written
            pass
        return words or f"{key}={instruction.attributes[key][:COLUMNS]}"


def layer_line(instruction: Instruction) -> str:
    """The model's scopes around an instruction, with the end kept where they are long."""
    return _layer_line(instruction.metadata.get("op_name", ""))


@lru_cache(maxsize=4096)
def _layer_line(op_name: str) -> str:
    parsed = parse_op_name(op_name)
    layer, direction = parsed.layer, "backward" if parsed.direction == "backward" else ""
    room = COLUMNS - 4 - len(direction)
    return joined(layer if len(layer) <= room else f"…{layer[1 - room :]}", direction)


def reference(position: str, name: str, operand: Instruction | None) -> CardLine:
    """The line that names an operand that has no edge."""
    if operand and operand.opcode == "constant" and len(operand.literal) <= 12:
        name = f"{name} = {operand.literal}"
    elif operand and operand.opcode in ("constant", "parameter"):
        name = f"{name} {shape_text(operand.shape, with_layout=False)}"
    return CardLine(clipped(f"{position} ← {name}", COLUMNS), "muted")


def shape_text(shape: Shape, with_layout: bool = True) -> str:
    """A shape that fits on a line. A tuple loses its layouts, and then its later elements."""
    if not shape.is_tuple:
        return "" if shape == UNKNOWN else shape.brief if with_layout else shape.without_layout
    if len(text := shape.without_layout) <= COLUMNS:
        return text
    start = text[: COLUMNS - 16].rpartition(", ")[0] or text[: COLUMNS - 16]
    return f"{start}, … {len(shape.elements):,} in all)"


def _head(instruction: Instruction, other: Instruction, summary: str) -> list[CardLine]:
    target = instruction.attributes.get("custom_call_target", "").strip('"')
    opcode = " ".join(filter(None, (instruction.opcode, target, summary)))
    if instruction.literal:
        literal = _excerpt(instruction.literal, other.literal, COLUMNS - len(opcode) - 2)
        opcode += f"({literal})"
    is_new = (instruction.opcode, instruction.literal) != (other.opcode, other.literal)
    first = CardLine(opcode, "changed" if is_new else "plain")
    if instruction.shape is not other.shape and instruction.shape != other.shape:
        shapes = _shape_difference(instruction.shape, other.shape)
        return [first, *(CardLine(text, "changed") for text in shapes)]
    shape = shape_text(instruction.shape)
    if len(opcode) + len(shape) < COLUMNS - 12:
        return [first._replace(text=f"{opcode} {shape}".strip())]
    return [first, CardLine(shape)]


def _shape_difference(shape: Shape, other: Shape) -> list[str]:
    """A shape as lines that differ from the other's. Of a long tuple, only what changed."""
    has_other_layout = shape.compatible(other)  # which must then show, even if it is the default
    if len(text := str(shape) if has_other_layout else shape.brief) <= COLUMNS:
        return [text]
    if not (shape.is_tuple and other.is_tuple):
        return [shape_text(shape) if shape.is_tuple else _excerpt(text, str(other), COLUMNS)]
    mine, theirs = shape.elements, other.elements
    if len(mine) == len(theirs):
        places = [i for i in range(len(mine)) if mine[i] != theirs[i]]
    else:
        places, rest = [], Counter(theirs)
        for place, element in enumerate(mine):
            rest[element] -= 1
            places += [place] * (rest[element] < 0)
    lines = [f"{{{i}}}: {mine[i] if has_other_layout else mine[i].brief}" for i in places]
    if len(lines) > _ELEMENT_LINES:
        lines[_ELEMENT_LINES - 1 :] = [f"and {len(lines) - _ELEMENT_LINES + 1:,} more"]
    return [f"tuple of {len(mine):,}", *lines]


def _excerpt(text: str, other: str, room: int) -> str:
    """Skips a common start that is so long that both sides would look the same."""
    if len(text) <= room or text == other:
        return clipped(text, room)
    start = len(common_start([text, other]))
    return clipped(text if start < room - 12 else f"…{text[max(0, start - 12) :]}", room)
