from typing import get_args

import pytest

from hloviz.render import palette
from hloviz.render.palette import FAMILIES, MARKS, VERDICT_MARKS, family_of
from hloviz_core.check.verdict import STATUSES
from hloviz_core.ir import EXTERNAL
from hloviz_core.ir.opcodes import Family


def test_every_family_of_opcodes_has_colours():
    assert set(FAMILIES) == set(get_args(Family))
    assert family_of(EXTERNAL).name == "input"


def test_short_async_forms_take_the_colour_of_what_they_wrap():
    assert family_of("dot-start") == family_of("dot") == FAMILIES["linear algebra"]
    assert family_of("next-months-opcode") == FAMILIES["other"]


def test_signs_alone_tell_statuses_and_verdicts_apart():
    assert tuple(VERDICT_MARKS) == STATUSES
    for marks in (MARKS, VERDICT_MARKS):
        assert len({mark.sign for mark in marks.values()}) == len(marks)


def luminance(colour):
    channels = [int(colour[i : i + 2], 16) / 255 for i in (1, 3, 5)]
    r, g, b = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return 0.2126 * r + 0.7152 * g + 0.0722 * b


_ALL_MARKS = [*MARKS.values(), *VERDICT_MARKS.values()]
_PAIRS = {(palette.MUTED, each.tint) for each in (*FAMILIES.values(), *_ALL_MARKS)}
_PAIRS |= {(mark.colour, ground) for mark in _ALL_MARKS for ground in (mark.tint, palette.PAPER)}


@pytest.mark.parametrize(("ink", "ground"), sorted(_PAIRS))
def test_text_has_the_contrast_that_wcag_asks_for(ink, ground):
    assert (luminance(ground) + 0.05) / (luminance(ink) + 0.05) >= 4.5
