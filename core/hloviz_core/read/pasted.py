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

_LONGEST_PREFIX = 1000
_NOT_IN_NAME = r"(?<![\w.%])(?<!\w-)"
_ODD_SPACE = re.compile("[\t\u00a0\u2000-\u200b\u202f\u2060\u3000\ufeff]")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_COLOURED_WORD = re.compile(r"(?<!\S)[^\s\x1b]*+\x1b\S*+")
_SHORT_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
_OUTSIDE_STRINGS = re.compile(rf'(?:[^"]++|{_SHORT_STRING.pattern})*+')
_COMMENT_OPENER = re.compile(rf"({_SHORT_STRING.pattern})|/\*")
_BACKTICKS = re.compile(rf"({_SHORT_STRING.pattern})|`+")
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
_STRUCTURE_ANYWHERE = re.compile(rf"(.{{0,{_LONGEST_PREFIX}}}?){_NOT_IN_NAME}(?:{_STRUCTURE})")
_OPENS_BODY = re.compile(rf" *(?:{landmarks.MODULE} *)?{landmarks.COMPUTATION}")
_BARE_MODULE = re.compile(r"^ *(?:HloModule|ENTRY)\b", re.MULTILINE)
_COMMENT = re.compile(r" *//")
_CLOCK = re.compile(r"\d\d:\d\d:\d\d")
_MOST_FORMS = 32
_MANY_OPENERS = 100


def with_plain_newlines(text: str) -> str:
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = re.sub(r"(?<!\r)\r++\n", "\n", text).replace("\r", "\n")
    return text if "\n" in text else text.replace("\u2028", "\n")


def blank_clutter(text: str) -> str:
    if "\t" in text or not text.isascii():
        text = _ODD_SPACE.sub(" ", text)
    if "\x1b" in text:
        text = _COLOURED_WORD.sub(_without_colour, text)
    if "`" in text:
        end = text.find("\n", text.rindex("`")) + 1 or len(text)
        text = "\n".join(map(_blank_backticks, text[:end].split("\n"))) + text[end:]
    text = _blank_unclosed_comments(text)
    # Beside a module that has no prefix, `//` starts a comment and is not a prefix itself.
    has_comments = bool(_BARE_MODULE.search(text))
    starts = {0, len(text)}  # each module may come from another log
    for header in _MODULE.finditer(text):
        start = text.rfind("\n", 0, header.start()) + 1
        is_comment = has_comments and _COMMENT.match(text, start)
        if not is_comment and not _is_within_string(text, start, header.start()):
            starts.add(start)
    return "".join(_blank_prefixes(text[a:b], has_comments) for a, b in pairwise(sorted(starts)))


def _without_colour(word: re.Match[str]) -> str:
    """Moves a word's colour codes out of it.

    grep colours a part of a name, so a blank in the code's own place would split it.
    """
    padded = str.rjust if word[0].startswith("\x1b") else str.ljust
    return padded(_COLOUR.sub("", word[0]), len(word[0]))


def _blank_unclosed_comments(text: str) -> str:
    """Blanks comment openers that are never closed.

    Each would have the rest of the text searched for its end. The `/` stays, to be refused.
    """
    if "*" not in text:  # one character is found much faster than two
        return text
    last_end = text.rfind("*/")
    if text.count("/*", last_end + 1) < _MANY_OPENERS:
        return text
    start = text.rfind("\n", 0, max(last_end, 0)) + 1  # no string begins before its line

    def blanked(found: re.Match[str]) -> str:
        return found[0] if found[1] or start + found.start() < last_end else "/ "

    return text[:start] + _COMMENT_OPENER.sub(blanked, text[start:])


def _is_within_string(text: str, line_start: int, offset: int) -> bool:
    """Whether the offset is inside a string, as a module in an attribute is."""
    outside = _OUTSIDE_STRINGS.match(text, line_start, offset)
    string = outside and _SHORT_STRING.match(text, outside.end())
    return bool(string and string.end() > offset)


def _blank_backticks(line: str) -> str:
    if "`" not in line:
        return line
    return _BACKTICKS.sub(lambda found: found[1] or " " * len(found[0]), line)


def _blank_prefixes(text: str, has_comments: bool) -> str:
    if _is_bare(text):
        return text
    lines = text.split("\n")
    code = {i: line for i, line in enumerate(lines) if not (has_comments and _COMMENT.match(line))}
    starts = {i: start for i, line in code.items() if (start := _instruction_start(line)) >= 0}
    prefixes = {i: lines[i][:start] for i, start in starts.items() if lines[i][:start].strip()}
    header = _MODULE.search(code.get(0, ""))
    if 2 * len(prefixes) <= len(starts) and any(map(_OPENS_BODY.match, lines)):
        # Few lines have one. Within a computation that is a fault, unless a logger stamped it.
        prefixes = {i: prefix for i, prefix in prefixes.items() if _CLOCK.search(prefix)}
    lead = lines[0][: header.start()] if header else ""
    forms = _forms_of([*prefixes.values(), lead if prefixes or _CLOCK.search(lead) else ""])
    for i, line in code.items():
        if i == 0 and header:
            width = len(lead)
        elif i in starts:
            width = len(prefixes.get(i, ""))
        else:
            width = _prefix_width(line, forms)
        lines[i] = " " * width + line[width:]
    return "\n".join(lines)


def _is_bare(text: str) -> bool:
    """Whether the header and the first instruction have no prefix, so that none need be sought."""
    first = _ASSIGNED_SHAPE.search(text)
    if not first or not text[:200].lstrip().startswith("HloModule"):
        return False
    line = text[text.rfind("\n", 0, first.start()) + 1 : first.end()]
    return not line[: max(_instruction_start(line), 0)].strip() or bool(_OPENS_BODY.match(line))


def _instruction_start(line: str) -> int:
    """Finds where a line's instruction or computation starts. -1 where there is none."""
    assigned = _ASSIGNED_SHAPE.search(line)
    # `outfeed_shape=f32[2]`, on a line of its own, is an attribute.
    if not assigned or " " not in line[max(assigned.start() - 1, 0) : assigned.start() + 2]:
        return -1
    if not (found := _INSTRUCTION.search(line, 0, assigned.end())):
        return -1
    opening = _STRUCTURE_ANYWHERE.match(line, 0, found.start())
    return opening.end(1) if opening and opening["name"] else found.start()


def _forms_of(prefixes: list[str]) -> list[re.Pattern[str]]:
    """Makes a pattern of each kind of prefix.

    A prefix's form keeps its punctuation, and lets its words, numbers and padding vary.
    """
    forms = Counter(
        " *".join(
            r"\w++" if word else re.escape(mark)
            for word, mark in re.findall(r"(\w+)|(\S)", prefix[:_LONGEST_PREFIX])
        )
        for prefix in prefixes
        if prefix.strip()
    )
    return [re.compile(f" *{form}") for form, _ in forms.most_common(_MOST_FORMS)]


def _prefix_width(line: str, forms: list[re.Pattern[str]]) -> int:
    """Measures the prefix of a line that holds no instruction with a shape."""
    widths = [found.end() for form in forms if (found := form.match(line))]
    for width in sorted(widths) or [0]:
        if not forms or _STARTS_STRUCTURE.match(line, width):
            return width
    # What follows a prefix may begin with a word, but with no mark that prefixes end in.
    likeliest = max((w for w in widths if not line[w - 1].isalnum()), default=(widths or [0])[0])
    if not widths or (len(forms) > 1 and "=" not in line[likeliest:].partition("{")[0]):
        structure = _STRUCTURE_ANYWHERE.match(line)
        if structure and "{" not in line[likeliest : structure.end(1)]:
            return structure.end(1)
    return likeliest
