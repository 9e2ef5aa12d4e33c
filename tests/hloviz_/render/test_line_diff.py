import pytest
from hypothesis import given
from hypothesis import strategies as st

from hloviz.render.line_diff import changed_spans


def marked(before, after):
    spans = changed_spans(before, after)
    return [[line[a:b] for a, b in each] for line, each in zip((before, after), spans, strict=True)]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("add(%x.1, %y)", "add(%x.12, %y)", [["%x.1"], ["%x.12"]]),
        ("f32[2,3]{1,0} copy(%a)", "f32[2,3]{0,1} copy(%b)", [["1,0", "%a"], ["0,1", "%b"]]),
        ("%a = f32[] sine(%x)", "ROOT %a = f32[] sine(%x)", [[], ["ROOT "]]),
        ("tuple(%a, %b), x=1", "tuple(%a), x=2", [[", %b", "1"], ["2"]]),
        ("same", "same", [[], []]),
    ],
)
def test_marks_whole_names_and_numbers(before, after, expected):
    assert marked(before, after) == expected


def test_finds_two_swapped_operands_among_thousands():
    names = [f"%value.{i}" for i in range(8000)]
    others = [{10: "%new", 7000: "%newer"}.get(i, name) for i, name in enumerate(names)]
    found = marked(", ".join(names), ", ".join(others))
    assert found == [["%value.10", "%value.7000"], ["%new", "%newer"]]


@given(st.text("ab%.,( )1\n", max_size=30), st.text("ab%.,( )1\n", max_size=30))
def test_spans_are_in_order_and_exist_just_where_lines_differ(before, after):
    spans = changed_spans(before, after)
    assert any(spans) == (before != after)
    for line, each in zip((before, after), spans, strict=True):
        ends = [end for span in each for end in span]
        assert ends == sorted(set(ends))
        assert all(0 <= end <= len(line) for end in ends)
