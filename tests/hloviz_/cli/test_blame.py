from pathlib import Path

import pytest

import hloviz
from support.cli import run

DUMP = Path(__file__).parents[3] / "docs/examples/wrapping_square.tar.xz"
LINE = 8


def test_where_it_came_from():
    answer = run("blame", DUMP, "wrapped_multiply", "--json").json
    assert [step["pass"] for step in answer["history"]] == ["fusion-wrapper"]
    assert answer["source"]["line"] == LINE
    text = run("blame", DUMP, "%wrapped_multiply").out
    assert "Made by fusion-wrapper" in text
    assert f"wrapping_square.py:{LINE} in " in text.splitlines()[-1]


def test_where_it_went():
    answer = run("blame", DUMP, "abs.1", "--json").json
    assert (answer["history"], answer["later"][0]["rule"]) == ([], "abs(multiply) → multiply")
    assert "wrapped_multiply" in [each["name"] for each in answer["instructions"]]


def test_a_line_begins_with_the_kernels_that_it_ended_in():
    lines = run("blame", DUMP, f"wrapping_square.py:{LINE}").out.splitlines()
    assert lines[0] == f"wrapping_square.py:{LINE} ends in 1 kernel"
    assert lines[1].startswith("  wrapped_multiply = s16[3] fusion")
    assert any("abs.1 replaced by mul.1" in line for line in lines)


def test_the_function_gives_what_the_command_prints():
    result = hloviz.blame(hloviz.replay(DUMP), "abs.1")
    assert result.kernels == ("wrapped_multiply",)
    assert result.to_json() == run("blame", DUMP, "abs.1", "--json").json
    assert f"{result}\n" == run("blame", DUMP, "abs.1").out


@pytest.mark.parametrize(("name", "step"), [(3, None), ("abs.1", "1"), ("abs.1", -1)])
def test_a_wrong_argument(name, step):
    with pytest.raises(hloviz.HloError):
        hloviz.blame(DUMP, name, step=step)


def test_a_file_with_our_passes_and_no_metadata():
    text = "ENTRY main {\ni = s32[4] iota(), iota_dimension=0\nb = s32[4,2] broadcast(i), dimensions={0}\n}"
    answer = run("blame", "-", "b", "--passes", "algsimp", "--json", stdin=text).json
    assert (answer["source"], answer["later"][0]["pass"]) == (None, "algsimp")


def test_a_misspelt_name():
    result = run("blame", DUMP, "abs.2")
    assert (result.status, "Did you mean abs.1?" in result.err) == (2, True)
