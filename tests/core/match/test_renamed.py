"""A pass that only renames is matched line for line."""

import pytest

from hloviz_core.match.renamed import match_renamed
from hloviz_core.read.parser import Memo, parse_module

TEXT = """HloModule m
{f} {{
  p = f32[4] parameter(0)
  ROOT n = f32[4] negate(p)
}}
g {{
  q = f32[4] parameter(0)
  ROOT s = f32[4] sine(q)
}}
ENTRY e {{
  x = f32[4] parameter(0)
  {a} = f32[4] abs(x)
  {b} = f32[4] abs(x)
  c = f32[4] call({a}), to_apply={f}, control-predecessors={{{b}}}
  ROOT r = f32[4] subtract(c, {b})
}}
"""
BEFORE = TEXT.format(f="f", a="a", b="b")
RENAMED = TEXT.format(f="h", a="b", b="d")


def matched(after):
    return match_renamed(parse_module(BEFORE), parse_module(after))


def test_names_are_paired_by_place_even_where_one_passes_to_another_holder():
    matching = matched(RENAMED)
    assert matching.computations == {"h": "f", "g": "g", "e": "e"}
    assert matching.pairs.keys() == {"h", "e"}
    assert matching.pairs["e"].origins == {"x": "x", "b": "a", "d": "b", "c": "c", "r": "r"}


def test_a_line_that_is_kept_may_come_to_mean_something_else():
    memo, swapped = Memo(), TEXT.format(f="f", a="b", b="d").replace("call(b)", "call(d)")
    before = parse_module(BEFORE.replace("call(a)", "call(b)"), memo=memo)
    assert match_renamed(before, parse_module(swapped, memo=memo))
    kept = swapped.replace("subtract(c, d)", "subtract(c, b)")
    assert match_renamed(before, parse_module(kept, memo=memo)) is None


def test_twins_that_change_places_are_not_renamed():
    assert matched(TEXT.format(f="f", a="b", b="a")) is None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("subtract(c, d)", "subtract(d, c)"),
        ("to_apply=h", "to_apply=g"),
        ("predecessors={d}", "predecessors={x}"),
        ("negate(p)", "abs(p)"),
        ("sine(q)", 'sine(q), metadata={op_name="other"}'),
        ("ROOT r =", "ROOT r = f32[4] copy(c)\n t ="),
        ("q = f32[4] parameter(0)\n  ROOT s", "ROOT q = f32[4] parameter(0)\n  s"),
    ],
)
def test_any_other_change_needs_the_full_match(old, new):
    assert old in RENAMED
    assert matched(RENAMED.replace(old, new)) is None
