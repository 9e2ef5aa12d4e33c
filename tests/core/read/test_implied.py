import pytest

from hloviz_core.errors import HloError
from hloviz_core.read import parse

COMPACT = """HloModule m
ENTRY %e {
  %p = ((f32[], f32[2]{0}), f32[]) parameter(0)
  %n = f32[] negate(%p#1)
  ROOT %c = f32[] add(%p#0#0, f32[] %p#1)
}"""
EXPLICIT = """HloModule m
ENTRY %e {
  %p = ((f32[], f32[2]{0}), f32[]) parameter(0)
  %p_1 = f32[] get-tuple-element(%p), index=1
  %n = f32[] negate(%p_1)
  %p_0 = (f32[], f32[2]{0}) get-tuple-element(%p), index=0
  %p_0_0 = f32[] get-tuple-element(%p_0), index=0
  ROOT %c = f32[] add(%p_0_0, %p_1)
}"""


@pytest.mark.parametrize(
    "text",
    [
        COMPACT,
        COMPACT.replace("%", ""),
        COMPACT.replace("\n", " "),
        COMPACT.replace("#", " #"),
        COMPACT.replace("f32[] negate", "negate"),
    ],
)
def test_an_element_is_made_once_before_its_first_user(text):
    assert str(parse(text)) == str(parse(EXPLICIT))


@pytest.mark.parametrize("joint", ["\n", " "])
def test_a_name_that_is_taken_gets_a_suffix(joint):
    entry = parse(COMPACT.replace("%c", "%p_1").replace("\n", joint)).entry
    assert entry.root.operands == ("p_0_0", "p_1.1")
    assert entry["p_1.1"].tuple_index == 1


@pytest.mark.parametrize(
    ("operand", "message"),
    [
        ("p#2", r"4:3: n uses p#2, but p is \(\(f32"),
        ("p#1#0", r"n uses p#1#0, but p_1 is f32\[\]"),
        ("q#1", "n uses q, which e does not define"),
    ],
)
def test_an_element_that_is_not_there_is_refused(operand, message):
    with pytest.raises(HloError, match=message):
        parse(COMPACT.replace("negate(%p#1", f"negate(%{operand}"))


def test_an_element_of_an_undefined_tuple_is_external_in_a_fragment():
    entry = parse("%a = f32[4]{0} add(%while.1#2, %while.1#0)").entry
    assert entry.root.operands == ("while.1_2", "while.1_0")
    assert [str(each.shape) for each in entry.externals] == ["f32[4]{0}"] * 2
