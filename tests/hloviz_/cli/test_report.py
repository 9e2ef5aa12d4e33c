import re

import pytest

from support.cli import run

MODULE = """HloModule small
ENTRY main {
  x = f32[4] parameter(0)
  y = f32[4] parameter(1)
  a = f32[4] reshape(x)
  b = f32[4] reshape(y)
  dead = f32[4] sine(x)
  ROOT difference = f32[4] subtract(a, b)
}"""

WRONG_RULE = '''
from hloviz import Replace, rule

@rule(on="subtract")
def drop_subtraction(node):
    """subtract(a, b) -> a"""
    return Replace(node.operands[0], because="it is planted")
'''


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.hlo").write_text(MODULE)

    def write(*arguments):
        result = run("report", "in.hlo", "-o", "out.html", *arguments)
        assert result.status == 0, result.err
        return (tmp_path / "out.html").read_text("utf-8"), result.err

    return write


def passes_in(page):
    return re.findall(r">Step \d+ · ([\w-]+) · ", page)


def test_every_step_has_a_picture_a_diff_and_a_verdict(report):
    page, said = report("--passes", "dce,algsimp,cse")
    assert passes_in(page) == ["dce", "algsimp", "algsimp"]
    assert [page.count(part) for part in ("<svg ", 'class="diff"', 'class="verdict same"')] == [
        3
    ] * 3
    assert "Passes that changed nothing (1)</summary><p>cse" in page
    assert said.endswith("wrote out.html (3 steps: 3 same)\n")


def test_chosen_passes_without_the_check(report):
    page, _ = report("--passes", "dce,algsimp", "--only-pass", "algsimp", "--no-check")
    assert passes_in(page) == ["algsimp", "algsimp"]
    assert 'class="verdict' not in page


def test_only_findings(report, tmp_path):
    page, _ = report("--only-findings", "--passes", "dce,algsimp")
    assert "There is no step to show" in page
    assert "Not shown: 3 steps found the same, 0 unchecked" in page
    (tmp_path / "wrong.py").write_text(WRONG_RULE)
    page, _ = report("--only-findings", "--passes", "dce,algsimp", "--rules", "wrong.py")
    assert page.count("<section") == page.count('class="verdict differs"') == 1
    assert "drop_subtraction" in page


def test_the_cap_is_stated_only_where_it_cuts(report):
    page, said = report("--passes", "dce,algsimp", "--max-steps", 2, "--no-check")
    assert len(passes_in(page)) == 2
    assert all("stops before step 3, at its cap of 2 steps" in text for text in (page, said))
    assert "cap" not in report("--passes", "dce,algsimp", "--max-steps", 3, "--no-check")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--only-findings --no-check", "needs the check"),
        ("--only-pass fusion", "no pass fusion ran"),
    ],
)
@pytest.mark.usefixtures("report")
def test_bad_usage_writes_nothing(tmp_path, arguments, message):
    result = run("report", "in.hlo", "-o", "out.html", *arguments.split())
    assert (result.status, message in result.err) == (2, True)
    assert not (tmp_path / "out.html").exists()
