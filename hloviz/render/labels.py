"""What a picture writes about one instruction."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from hloviz.render.text import clipped
from hloviz_core.ir import Instruction
from hloviz_core.ir.attributes import ANNOTATION_KEYS, CONTROL_KEY
from hloviz_core.ir.shape import UNKNOWN

COLUMNS = 44
_ATTRIBUTE_LINES = 4
_LEAST_TELLING = ("backend_config", "frontend_attributes", "channel_id", "api_version")


class Line(NamedTuple):
    text: str
    tone: Literal["name", "plain", "muted", "changed"] = "plain"


def describe(
    instruction: Instruction, other: Instruction | None, in_full: bool, reducers: Mapping[str, str]
) -> list[Line]:
    """Name, opcode, shape and attributes. What `other`, its namesake, has otherwise stands out."""
    other = other or instruction
    heads = _head(instruction)
    retyped = instruction.shape != other.shape
    if retyped:  # a change of layout must show on both sides
        heads = _head(instruction, str(instruction.shape))
    differs = retyped or (instruction.opcode, instruction.literal) != (other.opcode, other.literal)
    lines = [Line(instruction.name, "name")]
    lines += [Line(text, "changed" if differs else "plain") for text in heads]
    details = sorted(
        _attributes(instruction, other, reducers), key=lambda line: line.tone != "changed"
    )
    room = _ATTRIBUTE_LINES if in_full else _ATTRIBUTE_LINES // 2
    if len(details) > room:
        details[room - 1 :] = [Line(f"{details[room - 1].text} …", details[room - 1].tone)]
    if in_full:
        details = [each for line in details for each in _broken(line)]
    return [Line(clipped(text, COLUMNS), tone) for text, tone in lines + details]


def reference(position: str, name: str, operand: Instruction | None) -> Line:
    """An operand that has no edge."""
    if operand and operand.opcode == "constant" and len(operand.literal) <= 12:
        name = f"{name} = {operand.literal}"
    elif operand and operand.opcode in ("constant", "parameter"):
        name = f"{name} {operand.shape.without_layout}"
    return Line(clipped(f"{position} ← {name}", COLUMNS), "muted")


def _head(instruction: Instruction, shape: str = "") -> list[str]:
    opcode = instruction.opcode
    if instruction.literal:
        opcode += f"({clipped(instruction.literal, COLUMNS - len(opcode) - 2)})"
    shape = "" if instruction.shape == UNKNOWN else shape or instruction.shape.brief
    return [f"{opcode} {shape}"] if len(opcode) + len(shape) < COLUMNS - 8 else [opcode, shape]


def _attributes(
    instruction: Instruction, other: Instruction, reducers: Mapping[str, str]
) -> Iterator[Line]:
    mine, theirs = instruction.attributes, other.attributes
    for key in sorted(mine, key=lambda key: key in _LEAST_TELLING):
        value = mine[key]
        if key == CONTROL_KEY:
            continue
        if value != theirs.get(key):
            yield Line(f"{key}={_from_difference(key, value, theirs.get(key, ''))}", "changed")
        elif key == "to_apply" and (operation := reducers.get(value.removeprefix("%"))):
            yield Line(f"{key}={clipped(value, 20)} ({operation})", "muted")
        elif key not in ANNOTATION_KEYS and (key, value) != ("dimensions", "{}"):
            yield Line(f"{key}={value[:COLUMNS]}", "muted")


def _broken(line: Line) -> list[Line]:
    """Gives a long value, such as the pairs of a permute, a line of its own."""
    key, _, value = line.text.partition("=")
    if len(line.text) <= COLUMNS or key in _LEAST_TELLING:
        return [line]
    return [Line(f"{key}=", line.tone), Line(f"  {value}", line.tone)]


def _from_difference(key: str, value: str, other: str) -> str:
    """Skips a common start so long that both sides would look the same."""
    pairs = enumerate(zip(value, other, strict=False))
    common = next((i for i, (a, b) in pairs if a != b), min(len(value), len(other)))
    return value if len(key) + common < COLUMNS - 6 else f"…{value[max(0, common - 8) :]}"
