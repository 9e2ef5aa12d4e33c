"""The fast path: a computation written one instruction to a line, as XLA prints it.

It never reports a fault. At anything unusual it gives up, and the general grammar takes over.
"""

import re
from sys import intern

from hloviz_core.errors import HloError
from hloviz_core.ir import EXTERNAL, NO_ATTRIBUTES, Attributes, Instruction, Shape
from hloviz_core.ir.attributes import CONTROL_KEY
from hloviz_core.ir.shape import UNKNOWN
from hloviz_core.ir.syntax import STRING
from hloviz_core.read.cursor import NAME, Cursor
from hloviz_core.read.draft import ModuleDraft
from hloviz_core.read.implied import INDICES, with_implied_elements
from hloviz_core.read.instructions import BodyReader
from hloviz_core.read.old_spellings import OLD_KEYS, OLD_OPCODES
from hloviz_core.read.shapes import parse_shape
from hloviz_core.read.values import (
    CHECKED_KEYS,
    attribute_value,
    constant_literal,
    looks_like_a_fill,
    parameter_number,
)

PlainBody = tuple[dict[str, Instruction], str]
"""Instructions by name, each after those it depends on, and the root's name."""

_Line = tuple[str, str | None, Instruction]  # its name, some text where it is the root, and itself
_new_tuple = tuple.__new__  # several times faster than a named tuple's constructor

_INDEX = r"/\*index=\d++\*/"
_LINE = re.compile(
    rf"""\ *+(ROOT\ )?%?({NAME})\ =\ ((?:[a-z][^ ]*+|\(.*?\))\ [a-z][a-z0-9\-]*+)
    \((?: %({NAME}{INDICES}(?:,\ %{NAME}{INDICES})*+) | ((?:[^()]++|\([^()]*+\))*+) )\)(.*)""",
    re.VERBOSE,
)
_OPERAND = re.compile(
    rf"(?:^|, )(?:{_INDEX})?(?:([a-z][^ ]*+|\([^()]*+\)) )?%?({NAME}{INDICES})|(.)"
)
_TEXT = rf"""[^{{}}()\[\]"'/]++|{STRING}"""
_FLAT = rf"\((?:{_TEXT})*+\)|\[(?:{_TEXT})*+\]"
_BRACES = rf"\{{(?:{_TEXT}|{_FLAT}|\{{(?:{_TEXT}|{_FLAT})*+\}})*+\}}"
_WORD = r"[\w%\-][\w.\->?]*+(?<!\.)"
_IOTA = r"\[[\d,]++\]<=\[[\d,]++\](?:T\([\d,]++\))?"
_ATTRIBUTE = re.compile(rf", ({NAME})=(?!\{{?\s*[.…])({_BRACES}|{STRING}|{_WORD}|{_IOTA})|(.)")
_SPECIAL_OPCODES = frozenset(("constant", "parameter", EXTERNAL, *OLD_OPCODES))
_SPECIAL_KEYS = frozenset(("", *OLD_KEYS))


class Memo:
    """What has been read already. Snapshots that share one also share their instructions."""

    def __init__(self, is_shared: bool = True) -> None:
        self._is_shared = is_shared  # within one module no line repeats, so none is worth keeping
        self._lines: dict[str, _Line | None] = {}
        self._shapes: dict[str, Shape] = {}
        self._heads: dict[str, tuple[Shape, str, bool]] = {}
        self._attributes: dict[str, Attributes] = {"": NO_ATTRIBUTES}
        self._literals: dict[tuple[str, str], str] = {}
        self._bodies: dict[str, PlainBody] = {}
        self._earlier_bodies: dict[str, PlainBody] = {}

    def start_module(self) -> None:
        """Whole bodies are kept for one module only, or memory would grow with each snapshot."""
        self._earlier_bodies, self._bodies = self._bodies, {}

    def body(self, text: str) -> PlainBody | None:
        """The result is shared: copy it before changing it."""
        try:
            body = self._earlier_bodies.get(text) or self._read_body(text)
        except HloError:
            return None
        if body:
            self._bodies[text] = body
        return body

    def _read_body(self, text: str) -> PlainBody | None:
        instructions: dict[str, Instruction] = {}
        root, has_implied = None, False
        read_line = self._recall_line if self._is_shared else self._read_line
        has_controls = CONTROL_KEY in text
        for line in text.split("\n"):
            if (read := read_line(line)) is None:
                if line.strip() and not line.lstrip().startswith("//"):
                    return None
                continue
            name, is_root, instruction = read
            for needed in instruction.predecessors if has_controls else instruction.operands:
                if needed not in instructions:
                    if needed.partition("#")[0] not in instructions:
                        return None
                    has_implied = True
            if name in instructions or (is_root and root):
                return None
            instructions[name] = instruction
            if is_root:
                root = name
        if has_implied:
            instructions = with_implied_elements(instructions)
        return (instructions, root or next(reversed(instructions))) if instructions else None

    def _recall_line(self, line: str) -> _Line | None:
        if (read := self._lines.get(line)) is None:
            read = self._lines[line] = self._read_line(line)
        return read

    def _read_line(self, line: str) -> _Line | None:
        found = _LINE.match(line)
        if found is None:
            return _read_unusual_line(line)
        root, name, head, names, other, tail = found.groups()
        shape, opcode, is_special = self._heads.get(head) or self._read_head(head)
        attributes = self._attributes.get(tail)
        if attributes is None and (attributes := self._read_attributes(tail)) is None:
            return _read_unusual_line(line)
        operands: tuple[str, ...] | None = ()
        literal = ""
        if not is_special:
            operands = tuple(names.split(", %")) if names else self._other_operands(other)
        elif opcode == "parameter" and not names:
            literal = parameter_number(other)
        elif opcode != "constant" or names or not (literal := self._literal(head, other)):
            operands = None
        if operands is None:
            return _read_unusual_line(line)
        fields = (name, opcode, shape, operands, attributes, literal)
        return name, root, _new_tuple(Instruction, fields)

    def _read_head(self, head: str) -> tuple[Shape, str, bool]:
        """A shape and an opcode, which repeat together."""
        shape_text, _, opcode = head.rpartition(" ")
        self._heads[head] = self._shape(shape_text), intern(opcode), opcode in _SPECIAL_OPCODES
        return self._heads[head]

    def _shape(self, text: str) -> Shape:
        if text not in self._shapes:
            self._shapes[text] = parse_shape(text)
        return self._shapes[text]

    def _literal(self, head: str, text: str) -> str:
        """Empty where it calls for a warning."""
        if (key := (head, text)) not in self._literals:
            shape = self._heads[head][0]
            literal = constant_literal(text, shape)
            self._literals[key] = "" if looks_like_a_fill(literal, shape) else literal
        return self._literals[key]

    def _other_operands(self, text: str) -> tuple[str, ...] | None:
        """Operands without `%`, or with shapes or index comments before them."""
        if text.startswith(","):
            return None
        operands = []
        for shape_text, name, stray in _OPERAND.findall(text):
            if stray:
                return None
            if shape_text:
                self._shape(shape_text)
            operands.append(name)
        return tuple(operands)

    def _read_attributes(self, tail: str) -> Attributes | None:
        found = _ATTRIBUTE.findall(tail)
        values = {
            key: attribute_value(key, text) if key in CHECKED_KEYS else text
            for key, text, _ in found
        }
        if len(values) < len(found) or not _SPECIAL_KEYS.isdisjoint(values):
            return None
        attributes = self._attributes[tail] = Attributes(values)
        return attributes


def _read_unusual_line(line: str) -> _Line | None:
    """By the general grammar, provided that the line is one whole instruction and no more."""
    cursor = Cursor(line)
    if cursor.at_end():
        return None
    module = ModuleDraft(cursor, "")
    reader = BodyReader(module)
    instruction = reader.read_instruction()
    stands_alone = len(reader.body.instructions) == 1 and not module.computations
    is_whole = cursor.at_end() and not module.warnings and instruction.shape is not UNKNOWN
    if stands_alone and is_whole and instruction.opcode != EXTERNAL:
        return instruction.name, reader.body.root, instruction
    return None
