from support.cli import run
from support.dumps import PROGRAMS, real_dump

SOURCE = {"file": str(PROGRAMS / "int8_square.py"), "line": 8}


def test_where_it_came_from():
    dump = real_dump("int8_square")
    answer = run("blame", dump, "wrapped_multiply", "--json").json
    assert [step["pass"] for step in answer["history"]] == ["fusion-wrapper"]
    assert answer["source"] == SOURCE
    text = run("blame", dump, "%wrapped_multiply").out
    assert "Made by fusion-wrapper" in text
    assert text.rstrip().endswith("int8_square.py:8 in magnitude_of_square")


def test_where_it_went():
    answer = run("blame", real_dump("int8_square"), "abs.1", "--json").json
    assert (answer["history"], answer["later"][0]["rule"]) == ([], "abs(multiply) → multiply")
    assert "wrapped_multiply" in [each["name"] for each in answer["instructions"]]


def test_what_a_line_led_to():
    result = run("blame", real_dump("int8_square"), "int8_square.py:8")
    assert "abs.1 replaced by mul.1" in result.out
    assert "wrapped_multiply = s8[4] fusion" in result.out


def test_a_file_with_our_passes_and_no_metadata():
    text = "ENTRY main {\ni = s32[4] iota(), iota_dimension=0\nb = s32[4,2] broadcast(i), dimensions={0}\n}"
    answer = run("blame", "-", "b", "--passes", "algsimp", "--json", stdin=text).json
    assert (answer["source"], answer["later"][0]["pass"]) == (None, "algsimp")


def test_a_misspelt_name():
    result = run("blame", real_dump("int8_square"), "abs.2")
    assert (result.status, "Did you mean abs.1?" in result.err) == (2, True)
