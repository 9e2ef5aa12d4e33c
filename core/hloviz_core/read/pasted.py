"""Blanks what logs, mail and chat add to HLO. Nothing moves, so errors keep their places.

No prefix is known in advance. An instruction can be recognised anywhere in a line, so what stands
before the instructions shows the form of the prefix, and that form is then taken off other lines.
"""

import re
from collections import Counter
from itertools import pairwise

from hloviz_core.ir.syntax import STRING
from hloviz_core.read import landmarks
from hloviz_core.read.cursor import CUT, NAME

_NOT_IN_NAME = r"(?<![\w.%])(?<!\w-)"
_ODD_SPACE = re.compile("[\t\u00a0\u2000-\u200b\u202f\u2060\u3000\ufeff]")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_BACKTICKS = re.compile(r'("(?:[^"\\\n]|\\.)*+")|`+')
_MODULE = re.compile(rf"{landmarks.MODULE}(?= *(?:$|,|/[/*]|ENTRY))", re.MULTILINE)
_ASSIGNED_SHAPE = re.compile(rf"= *{landmarks.SHAPE}")
_INSTRUCTION = re.compile(rf"{_NOT_IN_NAME}{landmarks.DEFINITION}{landmarks.SHAPE}")
_SHAPELESS = rf"{landmarks.DEFINITION}{NAME}\("
_CLOSING = rf"\}}(?:, *execution_thread={STRING})? *$"
_STRUCTURE = (
    rf"{landmarks.COMPUTATION} *$|ENTRY\b|{_SHAPELESS}|{_CLOSING}|{CUT} *$"
    rf"|{landmarks.TABLE_TITLE} *$|{landmarks.TABLE_ROW} *$"
)
_STARTS_STRUCTURE = re.compile(rf" *(?:$|{_STRUCTURE})")
_STRUCTURE_ANYWHERE = re.compile(rf"{_NOT_IN_NAME}(?:{_STRUCTURE})")
_OPENS_BODY = re.compile(rf" *(?:{landmarks.MODULE} *)?{landmarks.COMPUTATION}")
_CLOCK = re.compile(r"\d\d:\d\d:\d\d")
_MOST_FORMS = 32


def with_plain_newlines(text: str) -> str:
    text = text.removeprefix("\ufeff")
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text


def blank_clutter(text: str) -> str:
    if "\t" in text or not text.isascii():
        text = _ODD_SPACE.sub(" ", text)
    if "\x1b" in text:
        text = _COLOUR.sub(lambda found: " " * len(found[0]), text)
    if "`" in text:
        text = _BACKTICKS.sub(lambda found: found[1] or " " * len(found[0]), text)
    # Each module may come from another log.
    starts = {0, *(text.rfind("\n", 0, found.start()) + 1 for found in _MODULE.finditer(text))}
    return "".join(_blank_prefixes(text[a:b]) for a, b in pairwise([*sorted(starts), len(text)]))


def _blank_prefixes(text: str) -> str:
    if _is_bare(text):
        return text
    lines = text.split("\n")
    starts = [_instruction_start(line) for line in lines]
    found = [line[:start] for line, start in zip(lines, starts, strict=True) if start is not None]
    prefixes = [prefix for prefix in found if prefix.strip()]
    header = _MODULE.search(lines[0])
    has_bodies = any(map(_OPENS_BODY.match, lines))
    if has_bodies and 2 * len(prefixes) <= len(found):
        # Few lines have one. Within a computation that is a fault, unless a logger stamped it.
        prefixes = [prefix for prefix in prefixes if _CLOCK.search(prefix)]
    elif header:
        prefixes.append(lines[0][: header.start()])
    forms = _forms_of(prefixes)
    accepted = set(prefixes)
    for index, (line, start) in enumerate(zip(lines, starts, strict=True)):
        if index == 0 and header:
            width = header.start() if prefixes or not _is_comment(line) else 0
        elif start is not None:
            width = start if line[:start] in accepted else 0
        else:
            width = _prefix_width(line, forms)
        lines[index] = " " * width + line[width:]
    return "\n".join(lines)


def _is_bare(text: str) -> bool:
    """A quick look at the header and the first instruction, to spare clean files the rest."""
    first = _ASSIGNED_SHAPE.search(text)
    if not first or not text[:200].lstrip().startswith("HloModule"):
        return False
    line = text[text.rfind("\n", 0, first.start()) + 1 : first.end()]
    return not line[: _instruction_start(line)].strip() or bool(_OPENS_BODY.match(line))


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("//")


def _instruction_start(line: str) -> int | None:
    assigned = _ASSIGNED_SHAPE.search(line)
    if not assigned:
        return None
    found = _INSTRUCTION.search(line, 0, assigned.end())
    # `outfeed_shape=f32[2]`, on a line of its own, is an attribute.
    if not found or (line[assigned.start() - 1] != " " and assigned[0][1] != " "):
        return None
    opening = _STRUCTURE_ANYWHERE.search(line, 0, found.start())
    return opening.start() if opening and opening["name"] else found.start()


def _forms_of(prefixes: list[str]) -> list[re.Pattern[str]]:
    """A prefix's form keeps its punctuation, and lets its words, numbers and padding vary."""
    forms = Counter(
        " *".join(
            r"\w++" if word else re.escape(mark)
            for word, mark in re.findall(r"(\w+)|(\S)", prefix[:1000])
        )
        for prefix in prefixes
        if prefix.strip()
    )
    return [re.compile(f" *{form}") for form, _ in forms.most_common(_MOST_FORMS)]


def _prefix_width(line: str, forms: list[re.Pattern[str]]) -> int:
    widths = [found.end() for form in forms if (found := form.match(line))]
    if _STARTS_STRUCTURE.match(line) or not forms:
        return 0
    for width in sorted(widths):
        if _STARTS_STRUCTURE.match(line, width):
            return width
    is_certain = widths and (len(forms) == 1 or "=" in line[widths[0] :].partition("{")[0])
    if not is_certain and (structure := _STRUCTURE_ANYWHERE.search(line)):
        return structure.start()
    return widths[0] if widths else 0
