import subprocess
import sys

import pytest

from hloviz_core.errors import HloError
from hloviz_core.passes import DEFAULT_PIPELINE, PASSES
from hloviz_core.passes.pipeline import parse_pipeline
from hloviz_core.rewrite.rule import Pass
from support.rules import run

OWN = Pass("rules", "", ())


@pytest.mark.parametrize(
    ("text", "own", "expected"),
    [
        (" cse , fix( dce,fix(cse) ),dce", None, "cse,fix(dce,fix(cse)),dce"),
        ("", None, ""),
        (None, None, DEFAULT_PIPELINE),
        (None, OWN, "rules"),
        ("dce", OWN, "rules,dce"),
        ("cse,fix(dce,rules)", OWN, "cse,fix(dce,rules)"),
    ],
)
def test_readings(text, own, expected):
    assert str(parse_pipeline(text, own)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layout-normalization", "Did you mean layout_normalization"),
        ("buggy-all-gather-demo", "there is no pass"),
        ("rules", "--rules FILE.py"),
        ("dce,", "expected the name of a pass, but found its end"),
        ("dce cse", "expected a comma, but found cse"),
        ("dce)", r"expected a comma, but found \)"),
        ("fix(dce", r"expected a comma or \)"),
        ("fix()", "expected the name of a pass"),
        ("fix", r"expected \( after fix"),
        ("fix(" * 5000, r"at most \d+ deep"),
    ],
    ids=lambda value: value[:20],
)
def test_errors(text, message):
    with pytest.raises(HloError, match=message):
        parse_pipeline(text)


def test_each_pass_goes_by_its_own_name_and_each_rule_has_a_summary():
    for name, pass_ in PASSES.items():
        assert pass_.name == name
        assert all(rule.summary for rule in pass_.rules)


def test_listing_the_passes_imports_nothing_slow():
    code = """from hloviz_core.passes import PASSES; import sys
assert list(PASSES.values()) and not {"numpy", "networkx"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_constant_too_large_to_fill_is_left_alone():
    text = "c = f32[1000000,1000000] constant(0)\n r = f32[1000000,1000000] negate(c)"
    assert run(DEFAULT_PIPELINE, text).position == 0
