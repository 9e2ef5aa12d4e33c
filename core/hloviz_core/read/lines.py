"""The fast path: reads a computation that is written one instruction to a line, as XLA prints it.

An unusual line goes to the general grammar alone. This file never reports a fault: where a line
needs an error or a warning, it gives up, and the general grammar reads the whole computation.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, compress, count
from operator import not_
from sys import intern
from typing import Any, NamedTuple

from hloviz_core.errors import HloError
from hloviz_core.ir import EXTERNAL, NO_ATTRIBUTES, Attributes, Instruction, Shape
from hloviz_core.ir.attributes import CONTROL_KEY
from hloviz_core.ir.opcodes import OPCODES
from hloviz_core.ir.shape import UNKNOWN
from hloviz_core.ir.source import StackFrames
from hloviz_core.read.cursor import NAME, Cursor
from hloviz_core.read.draft import ModuleDraft
from hloviz_core.read.implied import INDICES, with_implied_elements
from hloviz_core.read.instructions import BodyReader
from hloviz_core.read.line_attributes import AttributeReader
from hloviz_core.read.old_spellings import OLD_OPCODES
from hloviz_core.read.shapes import parse_shape
from hloviz_core.read.values import (
    constant_literal,
    is_plain_scalar,
    looks_like_a_fill,
    parameter_number,
)

PlainBody = tuple[dict[str, Instruction], str]
"""Instructions by name, each after those it depends on, and the root's name."""

_Line = tuple[str, str | None, Instruction | None]
"""An instruction's name, some text where it is the root, and itself. A blank line has none."""

_new_tuple = tuple.__new__  # several times faster than a named tuple's constructor

_INDEX_COMMENT = re.compile(r"/\*index=\d++\*/")
_IN_PARENTHESES = r"[^()]*+"
for _ in range(4):  # as deep as the tiles of an array in a tuple in an operand's tuple
    _IN_PARENTHESES = rf"[^()]*+(?:\({_IN_PARENTHESES}\)[^()]*+)*+"
_SHAPE = r"[a-z][^ ]*+|\(.*?\)"
_match_line = re.compile(
    rf"""\ *+(ROOT\ )?%?({NAME})\ =\ ((?:{_SHAPE})\ [a-z][^(]*+)
    \((?: %([\w.\-\#,% ]++) | ([\w.\-\#, ]++) | ({_IN_PARENTHESES}) )\)(.*)""",
    re.VERBOSE | re.ASCII,
).fullmatch
_FLAT_TUPLE = re.compile(r"\([a-z][^ ]*+(?:(?<=[\]}],) [a-z/][^ ]*+)*+(?<=[\]}]\))")
_OPCODE = re.compile(r"[a-z][a-z0-9\-]*")
_IMPLIED = re.compile(rf"({NAME}){INDICES}")
_SHAPED_OPERAND = re.compile(rf"({_SHAPE}) %?({NAME}{INDICES})(?:, (?=.)|$)|(.+)")
_BEFORE_INSTRUCTION = re.compile(rf"\n(?= *+(?:ROOT )?%?{NAME} = )")
_LEAST_FORGOTTEN = 50_000  # lines
_SMALL_NUMBERS = frozenset(map(str, range(100)))
_SPECIAL_OPCODES = frozenset(("constant", "parameter", EXTERNAL, *OLD_OPCODES))


class Preamble(NamedTuple):
    """The text before a module's first computation, and what it says."""

    text: str
    name: str
    attributes: Attributes
    frames: StackFrames


class Memo:
    """What has been read already. Snapshots that share one also share their instructions."""

    def __init__(self, is_shared: bool = True) -> None:
        self._is_shared = is_shared  # within one module no line repeats, so none is worth keeping
        self.preamble: Preamble | None = None  # the latest
        self._lines: dict[str, _Line] = {}
        self._shapes: dict[str, Shape] = {}
        self._heads: dict[str, tuple[Shape, str, bool]] = {}
        self._attributes: dict[str, Attributes | None] = {"": NO_ATTRIBUTES}
        self._read_attributes = AttributeReader().read
        self._literals: dict[tuple[str, str], str] = {}
        self._bodies: dict[str, PlainBody] = {}
        self._earlier_bodies: dict[str, PlainBody] = {}

    def start_module(self) -> None:
        """Forgets all bodies but the last module's, or memory would grow with each snapshot."""
        self._earlier_bodies, self._bodies = self._bodies, {}

    def forget_old_lines(self) -> bool:
        """Keeps only the last module's lines if the others are many, and says whether it did."""
        bodies = [instructions.values() for instructions, _ in self._bodies.values()]
        if len(self._lines) < _LEAST_FORGOTTEN + 2 * sum(map(len, bodies)):
            return False
        used = set(map(id, chain.from_iterable(bodies)))
        self._lines = {text: line for text, line in self._lines.items() if id(line[2]) in used}
        self._attributes, self._read_attributes = {"": NO_ATTRIBUTES}, AttributeReader().read
        return True

    def body(self, text: str) -> PlainBody | None:
        """Reads the text between a computation's braces. The caller may change the result."""
        if not self._is_shared:
            return self._read_body(text)
        if not (body := self._earlier_bodies.get(text) or self._read_body(text)):
            return None
        self._bodies[text] = body
        return body[0].copy(), body[1]

    def _read_body(self, text: str) -> PlainBody | None:
        read = self._recall_lines if self._is_shared else self._read_lines
        for spans_lines in (False, True):
            lines = _BEFORE_INSTRUCTION.split(text) if spans_lines else text.split("\n")
            try:
                if body := _linked(read(lines), CONTROL_KEY in text):
                    return body
            except HloError:
                continue
        return None

    def _recall_lines(self, lines: list[str]) -> Iterable[_Line]:
        known = self._lines
        found: list[Any] = list(map(known.get, lines))
        places = list(compress(count(), map(not_, found)))
        new = list(map(lines.__getitem__, places))
        for place, text, line in zip(places, new, self._read_lines(new), strict=True):
            found[place] = known[text] = line
        return found

    def _read_lines(self, lines: list[str]) -> Iterator[_Line]:
        """Reads each line. Its operands are valid once each proves to be a defined name."""
        heads, tails, shares = self._heads, self._attributes, self._is_shared
        for line in lines:
            if (found := _match_line(line)) is None:
                yield _read_unusual_line(line)
                continue
            root, name, head, marked, bare, other, tail = found.groups()
            shape, opcode, is_special = heads.get(head) or self._read_head(head)
            if (attributes := tails.get(tail)) is None:
                attributes = tails[tail] = self._read_attributes(tail)
            operands: Iterable[str] | None = ()
            literal = ""
            if is_special:
                if opcode == "parameter" and bare in _SMALL_NUMBERS:
                    literal = bare
                elif marked or not (literal := self._literal(head, bare or other)):
                    operands = None
            elif marked:
                operands = marked.split(", %")
            elif bare:
                operands = bare.split(", ")
            elif other:
                operands = self._annotated_operands(other)
            if operands is None or attributes is None:
                yield _read_unusual_line(line)
            else:
                if shares:  # one object for each name makes every later lookup quicker
                    name, operands = intern(name), map(intern, operands)
                fields = (name, opcode, shape, tuple(operands), attributes, literal)
                yield name, root, _new_tuple(Instruction, fields)

    def _read_head(self, head: str) -> tuple[Shape, str, bool]:
        """Reads a shape and an opcode, which repeat together."""
        shape_text, _, opcode = head.rpartition(" ")
        try:
            shape = self._shape(shape_text)
        except HloError:
            opcode = ""
        if opcode in OPCODES or _OPCODE.fullmatch(opcode):
            self._heads[head] = shape, intern(opcode), opcode in _SPECIAL_OPCODES
        else:
            self._heads[head] = UNKNOWN, EXTERNAL, True  # so the general grammar reads the line
        return self._heads[head]

    def _shape(self, text: str) -> Shape:
        if (shape := self._shapes.get(text)) is None:
            if _FLAT_TUPLE.fullmatch(text):
                parts = _INDEX_COMMENT.sub("", text[1:-1]).split(", ")
                shape = Shape.tuple_of(map(self._shape, parts))
            shape = self._shapes[text] = shape or parse_shape(text)
        return shape

    def _literal(self, head: str, text: str) -> str:
        """Reads a parameter's number or a constant. Empty where the line needs more care."""
        if (literal := self._literals.get((head, text))) is None:
            shape, opcode, _ = self._heads[head]
            literal = parameter_number(text) if opcode == "parameter" else ""
            if opcode == "constant" and is_plain_scalar(text, shape):
                literal = text
            elif opcode == "constant":
                literal = constant_literal(text, shape)
                literal = "" if looks_like_a_fill(literal, shape) else literal
            self._literals[head, text] = literal
        return literal

    def _annotated_operands(self, text: str) -> list[str] | None:
        """Reads operands that have index comments or shapes before them."""
        if "*" in text:
            text = _INDEX_COMMENT.sub("", text)
        if "[" not in text and "(" not in text:
            if "/" in text or "\n" in text:
                return None
            return text[1:].split(", %") if text.startswith("%") else text.split(", ")
        operands = []
        for shape_text, name, stray in _SHAPED_OPERAND.findall(text):
            if stray or "[" not in shape_text:
                return None
            if shape_text not in self._shapes:
                self._shape(shape_text)
            operands.append(name)
        return operands


def _linked(lines: Iterable[_Line], with_controls: bool) -> PlainBody | None:
    """Makes a body, provided that each name is defined once, and before it is used."""
    instructions: dict[str, Instruction] = {}
    root, implying = None, set()
    for name, is_root, instruction in lines:
        if instruction is None:
            continue
        has_controls = with_controls and instruction.attributes.control_predecessors
        for needed in instruction.predecessors if has_controls else instruction.operands:
            if needed not in instructions:
                implied = _IMPLIED.fullmatch(needed)
                if not implied or implied[1] not in instructions:
                    return None
                implying.add(name)
        if name in instructions or (is_root and root):
            return None
        instructions[name] = instruction
        if is_root:
            root = name
    if implying:
        instructions = with_implied_elements(instructions, implying)
    return (instructions, root or next(reversed(instructions))) if instructions else None


def _read_unusual_line(line: str) -> _Line:
    """Reads by the general grammar, provided that the text is one whole instruction or none."""
    cursor = Cursor(line)
    if cursor.at_end():
        return "", None, None
    module = ModuleDraft(cursor, "")
    reader = BodyReader(module)
    instruction = reader.read_instruction()
    stands_alone = len(reader.body.instructions) == 1 and not module.computations
    is_whole = cursor.at_end() and not module.warnings and instruction.shape is not UNKNOWN
    if not (stands_alone and is_whole and instruction.opcode != EXTERNAL):
        raise HloError("this line cannot be read apart from its computation")
    return instruction.name, reader.body.root, instruction
