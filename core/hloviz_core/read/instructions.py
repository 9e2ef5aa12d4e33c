"""The general grammar of instructions and their attributes, whatever the spacing."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from hloviz_core.errors import HloError
from hloviz_core.ir import EXTERNAL, Attributes, Instruction, Shape
from hloviz_core.ir.attributes import CALLEE_KEYS
from hloviz_core.ir.literal import NUMBER
from hloviz_core.ir.shape import UNKNOWN
from hloviz_core.ir.syntax import STRING
from hloviz_core.read.cursor import CUT, NAME, SPACE
from hloviz_core.read.draft import Body, ModuleDraft
from hloviz_core.read.old_spellings import RENAMED_KEYS, modernized
from hloviz_core.read.shapes import SHAPE_START, read_shape
from hloviz_core.read.values import (
    LIST_KEYS,
    attribute_value,
    constant_literal,
    looks_like_a_fill,
    parameter_number,
)

CUT_LINE = re.compile(rf"(?:{CUT}|[\[(<]{CUT}[\])>])[^\n={{}}]*+")
"""`...`, `[...]` or `... (200 lines left out)`."""

_ROOT = re.compile(rf"ROOT(?=[\s%])(?!{SPACE}=)")
_OPCODE = re.compile(rf"({NAME})(?={SPACE}\()")
_KEY = re.compile(rf"({NAME})\s*=")
_ELEMENT = re.compile(r"#\s*(\d{1,9})(?!\d)")
_CUT = re.compile(CUT)
_WORD = re.compile(rf"""(?:[^\s,(){{}}\[\]"/]|/(?![/*]))++|{STRING}""")
# A value may go on past a space: `[2,2] <= [4]`, `mesh[...], device_ids=(...) {...}`, `s32[] 5`.
_VALUE_GOES_ON = re.compile(
    rf" *(?=[({{\[])|\s*<=\s*|(?<=\])(?:\s+(?=T\()|\s*,\s*device_ids=\s*| +(?={NUMBER}(?![\w.])))"
)
_LEFT_OUT = re.compile(rf"{CUT}|\{{\s*{CUT}\s*\}}")
_PROSE = re.compile(r",\s+[A-Za-z']++(?: +[A-Za-z]|[.?!,])")
_ENDS_CLAUSE = ".;:!'"
_EXTERNAL_MARK = re.compile(r"(?<=\)) /\*external\*/")


@dataclass
class _Parts:
    """As much of an instruction as has been read, which is all there is where its line is cut."""

    name: str
    shape: Shape = UNKNOWN
    opcode: str = EXTERNAL
    operands: list[str] = field(default_factory=list)
    literal: str = ""
    attributes: dict[str, str] = field(default_factory=dict)


class BodyReader:
    """Reads instructions into one body. What they hold inline goes into the module."""

    def __init__(self, module: ModuleDraft, amid_prose: bool = False) -> None:
        self._amid_prose = amid_prose
        self.module = module
        self.cursor = module.cursor
        self.body = Body()

    def read_to_closing_brace(self, name: str) -> Body:
        cursor = self.cursor
        ends_in_cut = False
        while not cursor.eat("}"):
            if cursor.at_end():
                if self.module.name is not None and not ends_in_cut:
                    raise cursor.expected(f"'}}' to end computation {name}")
                self.note_cut(f"the text ends inside computation {name}", cursor.position - 1)
                break
            if cut := cursor.take(CUT_LINE):
                self.note_cut(f"part of computation {name} is left out", cut.start())
            else:
                self.read_instruction()
            ends_in_cut = bool(cut)
        return self.body

    def note_cut(self, message: str, offset: int) -> None:
        self.body.is_cut = self.module.is_fragment = True
        self.module.warn(message, offset)

    def read_instruction(self, shape: Shape = UNKNOWN, metadata: str = "") -> Instruction:
        """Reads one instruction. The arguments stand in for what its text leaves out."""
        cursor = self.cursor
        start = cursor.skip_space()
        is_root = bool(cursor.take(_ROOT))
        parts = _Parts(cursor.name("an instruction, such as x = f32[] add(a, b)"), shape)
        if not cursor.eat("="):
            raise cursor.error(f"this is no instruction: expected '=' after {parts.name}", start)
        if parts.name in self.body.instructions:
            first = cursor.line(self.body.offsets[parts.name])
            raise cursor.error(f"{parts.name} is defined twice, first on line {first}", start)
        if is_root and self.body.root is not None:
            raise cursor.error(f"a second ROOT: {self.body.root} is the root already", start)
        with self._tolerating_cut_line(parts):
            self._read_operation(parts)
            if parts.opcode == "parameter" and _EXTERNAL_MARK.match(cursor.text, cursor.position):
                parts.opcode, parts.literal = EXTERNAL, ""
            self._read_attributes(parts)
        if metadata:
            parts.attributes.setdefault("metadata", metadata)
        if is_root:
            self.body.root = parts.name
        return self._add(parts, start)

    def read_nameless_instruction(self) -> None:
        """Reads an instruction in XLA's canonical form, which starts at its shape."""
        parts, start = _Parts(self._anonymous_name("root")), self.cursor.skip_space()
        self._read_operation(parts)
        self._read_attributes(parts)
        self._add(parts, start)

    def read_attributes(self) -> Attributes:
        """Reads the attributes of a module or a computation."""
        parts = _Parts("")
        with self._tolerating_cut_line(parts):
            self._read_attributes(parts)
        return Attributes(parts.attributes)

    @contextmanager
    def _tolerating_cut_line(self, parts: _Parts) -> Iterator[None]:
        """Where the line ends in `...`, keeps what stands whole before that."""
        cursor = self.cursor
        line_end, text_end = cursor.line_end(), cursor.end
        tail = cursor.text[max(cursor.position, line_end - 80) : line_end].rstrip()
        if not tail.endswith(("...", "…")) or "//" in tail:
            yield
            return
        start = cursor.position
        cursor.end = start + len(cursor.text[start:line_end].rstrip().rstrip(".…"))
        try:
            yield
        except HloError:
            if parts.opcode == "constant":
                parts.literal = parts.literal or "{...}"
            elif parts.opcode == "parameter" and not parts.literal:
                parts.opcode = EXTERNAL
        else:
            if parts.attributes and cursor.text[cursor.end - 1] not in ' }"':
                parts.attributes.popitem()
        cursor.position, cursor.end = line_end, text_end
        self.note_cut(f"this line is cut, so {parts.name or 'it'} is incomplete", start)

    def _add(self, parts: _Parts, offset: int) -> Instruction:
        attributes = Attributes(parts.attributes)
        written = Instruction(
            parts.name, parts.opcode, parts.shape, tuple(parts.operands), attributes, parts.literal
        )
        instruction = modernized(written, self.module, offset)
        self.body.instructions[parts.name] = instruction
        self.body.offsets[parts.name] = offset
        for name in instruction.control_predecessors:
            self.body.first_uses.setdefault(name, (parts.name, offset))
        return instruction

    def _read_operation(self, parts: _Parts) -> None:
        cursor = self.cursor
        if parts.shape is UNKNOWN and cursor.peek(SHAPE_START):
            parts.shape = read_shape(cursor)
        if not (opcode := cursor.take(_OPCODE)) or opcode[1] == EXTERNAL:
            raise cursor.expected("an opcode and its operands, such as add(a, b)")
        parts.opcode = opcode[1]
        start = cursor.skip_space()
        if parts.opcode not in ("constant", "parameter"):
            self._read_operands(parts)
            return
        if parts.shape is UNKNOWN:
            raise cursor.error(f"a {parts.opcode} needs its shape written", opcode.start())
        cursor.skip_brackets()
        inside = cursor.text[start + 1 : cursor.position - 1]
        with self._errors_at(start + 1):
            is_constant = parts.opcode == "constant"
            parts.literal = (
                constant_literal(inside, parts.shape) if is_constant else parameter_number(inside)
            )
        if is_constant and looks_like_a_fill(parts.literal, parts.shape):
            message = f"as in XLA, only the first element of {parts.name} is {parts.literal}"
            self.module.warn(f"{message}; the rest are 0", start)

    def _read_operands(self, parts: _Parts) -> None:
        cursor = self.cursor
        cursor.eat("(")
        more = not cursor.sees(")")
        while more:
            if cut := cursor.take(_CUT):
                self.note_cut(f"operands of {parts.name} are left out", cut.start())
            else:
                parts.operands.append(self._read_operand(parts.name))
            more = cursor.eat(",")
        cursor.expect(")", f"or ',' after an operand of {parts.name}")

    def _read_operand(self, user: str) -> str:
        cursor = self.cursor
        shape = read_shape(cursor) if cursor.peek(SHAPE_START) else UNKNOWN
        start = cursor.skip_space()
        if opcode := cursor.peek(_OPCODE):
            nested = _Parts(user, shape)
            with cursor.nested():
                self._read_operation(nested)
            nested.name = self._anonymous_name(opcode[1])
            return self._add(nested, start).name
        if shape is not UNKNOWN and self.module.name is not None:
            cursor.eat(",")  # XLA overlooks one between an operand's shape and its name
        if shape is not UNKNOWN and (cursor.sees(",") or cursor.sees(")")):
            name = self._anonymous_name("operand")  # profilers print only the shape
        else:
            name = cursor.name(f"an operand of {user}")
            while index := cursor.take(_ELEMENT):
                name = f"{name}#{index[1]}"
        if cursor.at_end():  # the name may be only the start of one
            raise cursor.expected(f"')' after the operands of {user}")
        self.body.first_uses.setdefault(name, (user, start))
        if shape is not UNKNOWN:
            self.body.stated_shapes.setdefault(name, shape)
        return name

    def _anonymous_name(self, stem: str) -> str:
        while (name := self.module.unused_name(f"{stem}.anon")) in self.body.instructions:
            pass
        return name

    def _read_attributes(self, parts: _Parts) -> None:
        cursor = self.cursor
        while not (self._amid_prose and cursor.peek(_PROSE)) and cursor.eat(","):
            if cut := cursor.take(_CUT):
                self.note_cut(f"attributes of {parts.name} are left out", cut.start())
                continue
            if not (written := cursor.take(_KEY)):
                raise cursor.expected("an attribute after ',', such as dimensions={0}")
            key = RENAMED_KEYS.get(written[1], written[1])
            if key in parts.attributes:
                raise cursor.error(f"{key} is given twice", written.start())
            if left_out := cursor.take(_LEFT_OUT):
                self.note_cut(f"the {key} of {parts.name} is left out", left_out.start())
            elif key in CALLEE_KEYS and cursor.sees("{"):
                parts.attributes[key] = self._read_callees(key)
            else:
                start = cursor.position
                text = self._read_value(key)
                with self._errors_at(start):
                    parts.attributes[key] = attribute_value(key, text)

    def _read_value(self, key: str) -> str:
        cursor = self.cursor
        text, start = cursor.text, cursor.position
        while cursor.position < cursor.end:
            if text[cursor.position] in "({[":
                cursor.skip_brackets()
            elif found := (
                _WORD.match(text, cursor.position, cursor.end)
                or _VALUE_GOES_ON.match(text, cursor.position, cursor.end)
            ):
                cursor.position = found.end()
            elif text[cursor.position] == '"' and not (
                self._amid_prose and cursor.position > start
            ):
                raise cursor.error("this string is never closed")
            else:
                break
        if self._amid_prose:
            cursor.position = start + len(text[start : cursor.position].rstrip(_ENDS_CLAUSE))
        if cursor.position == start:
            raise cursor.expected(f"the value of {key}")
        return text[start : cursor.position]

    def _read_callees(self, key: str) -> str:
        cursor = self.cursor
        if key not in LIST_KEYS:
            return self._read_callee()
        cursor.eat("{")
        callees = [] if cursor.sees("}") else [self._read_callee()]
        while cursor.eat(","):
            callees.append(self._read_callee())
        cursor.expect("}", f"to end {key}")
        return f"{{{', '.join(callees)}}}"

    def _read_callee(self) -> str:
        cursor, module = self.cursor, self.module
        start = cursor.skip_space()
        if not cursor.eat("{"):
            return f"%{cursor.name('the name of a computation')}"
        with cursor.nested():
            body = BodyReader(module).read_to_closing_brace("written inline")
        name = module.unused_name("_")
        module.add(module.link(name, body, start), start)
        return f"%{name}"

    @contextmanager
    def _errors_at(self, offset: int) -> Iterator[None]:
        try:
            yield
        except HloError as error:
            raise self.cursor.error(error.cause, offset) from None
