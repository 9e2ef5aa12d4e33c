"""The parts of a line that changed."""

import re
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate

from hloviz.render.text import common_start

Span = tuple[int, int]

_TOKEN = re.compile(r"%?[\w.\-]+|.", re.DOTALL)
_MAX_MATCHED_TOKENS = 300  # matching is quadratic at worst


def changed_spans(before: str, after: str) -> tuple[list[Span], list[Span]]:
    """For each line, the (start, end) of what the other lacks. Names and numbers stay whole."""
    start, end = _shared_ends(before, after)
    old, new = _middle_spans(before[start : len(before) - end], after[start : len(after) - end])
    return [(start + a, start + b) for a, b in old], [(start + a, start + b) for a, b in new]


@lru_cache(maxsize=1024)  # a pass makes the same change to many lines
def _middle_spans(before: str, after: str) -> tuple[list[Span], list[Span]]:
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    ranges = _differing_ranges(old, new)
    return _spans(old, [x[0] for x in ranges]), _spans(new, [x[1] for x in ranges])


def _shared_ends(before: str, after: str) -> tuple[int, int]:
    """How many characters the whole words take that both begin with, and that both end with."""
    old, new = before.split(" "), after.split(" ")
    head = common_start([old[:-1], new[:-1]])
    tail = common_start([old[: len(head) + 1 : -1], new[: len(head) + 1 : -1]])
    return sum(map(len, head)) + len(head), sum(map(len, tail)) + len(tail)


def _differing_ranges(old: list[str], new: list[str]) -> list[tuple[Span, Span]]:
    head = len(common_start([old, new]))
    tail = len(common_start([old[head:][::-1], new[head:][::-1]]))
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if _punctuation(old) == _punctuation(new):  # only names and numbers differ
        found = [(i, i + 1, i, i + 1) for i in range(len(old)) if old[i] != new[i]]
    elif max(len(old), len(new)) <= _MAX_MATCHED_TOKENS:
        edits = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        found = [edit[1:] for edit in edits if edit[0] != "equal"]
    else:
        found = [(0, len(old), 0, len(new))]
    return [((head + a, head + b), (head + c, head + d)) for a, b, c, d in found]


def _punctuation(tokens: list[str]) -> list[str]:
    return ["" if len(token) > 1 or token.isalnum() else token for token in tokens]


def _spans(tokens: list[str], ranges: list[Span]) -> list[Span]:
    offsets = list(accumulate(map(len, tokens), initial=0))
    spans: list[Span] = []
    for first, last in ranges:
        start, end = offsets[first], offsets[last]
        if start == end:
            continue
        # One mark over `3,4` reads better than two around a comma that happens to match.
        if spans and start - spans[-1][1] <= 1:
            start = spans.pop()[0]
        spans.append((start, end))
    return spans
