from xml.etree import ElementTree

import pytest

from support.cli import run
from support.dumps import EVERY_PASS, real_dump, written_dump

A = "HloModule a\nENTRY main {\nx = f32[] parameter(0)\nn = f32[] negate(x)\nr = f32[] tanh(n)\n}"
RENAMED = (
    "HloModule b\nENTRY top {\nr = f32[] parameter(0)\nx = f32[] negate(r)\nn = f32[] tanh(x)\n}"
)
OTHER = "HloModule b\nENTRY top {\np = f32[] parameter(0)\nt = f32[] tanh(p)\n}"


@pytest.fixture
def files(tmp_path):
    for name, text in {"a": A, "renamed": RENAMED, "other": OTHER}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_equal_modules(files):
    result = run("diff", files / "a", files / "renamed", "-o", files / "out.svg")
    assert (result.status, result.out) == (0, "No difference in structure.\n")
    assert "same structure" in (files / "out.svg").read_text()


def test_text_has_each_sides_own_names(files):
    result = run("diff", files / "a", files / "other")
    assert result.status == 1
    assert result.out.splitlines() == [
        "@@ main → top",
        "- %n = f32[] negate(%x)",
        "- ROOT %r = f32[] tanh(%n)",
        "+ ROOT %t = f32[] tanh(%p)",
        "1 removed, 0 added, 1 changed",
    ]


def test_lines_that_read_alike_say_why_they_differ(files):
    text = (
        "ENTRY e {{\n{} = f32[] parameter(0)\n{} = f32[] parameter(1)\nr = f32[] divide(x, y)\n}}"
    )
    (files / "a").write_text(text.format("x", "y"))
    result = run("diff", files / "a", "-", stdin=text.format("y", "x"))
    assert (result.status, "the same names stand for other things" in result.out) == (1, True)


@pytest.mark.parametrize(("last", "status"), [("sine", 0), ("cosine", 1)])
def test_a_missing_file_is_no_difference(last, status, tmp_path):
    def dump(name, *opcodes):
        names = ["before_optimizations", *(f"000{i}.p.after_p{i}.before_q" for i in range(2))]
        texts = {n: A.replace("tanh", op) for n, op in zip(names, opcodes, strict=True) if op}
        return written_dump(tmp_path / name, texts)

    result = run("diff", dump("a", "tanh", "abs", "sine"), dump("b", "tanh", "", last))
    assert result.status == status
    assert ("first part at (missing files up to p1)" in result.out) == bool(status)


def test_json_and_picture(files):
    result = run("diff", files / "a", files / "other", "--json", "-o", files / "out.svg")
    section = {"a": "main", "b": "top", "removed": ["n"], "added": [], "changed": [["r", "t"]]}
    assert (result.json["equal"], result.json["attributes"]) == (False, {})
    assert (result.json["computations"], result.json["costs"]["flops"]) == ([section], [2, 1])
    assert "negate" in "".join(ElementTree.parse(files / "out.svg").getroot().itertext())


def test_it_opens_in_the_explorer(files, monkeypatch):
    opened = []
    monkeypatch.setattr("hloviz.tui.explore.explore", opened.append)
    run("diff", files / "a", files / "other", "--explore")
    assert [step.rule for step in opened[0]] == ["rename", "negate(parameter) → parameter"]


def test_it_will_not_overwrite_an_input(files):
    assert run("diff", files / "a", files / "other", "-o", files / "a").status == 2
    assert (files / "a").read_text() == A


def test_two_compiles_part_at_the_disabled_pass():
    without = real_dump(
        "attention", flags=f"{EVERY_PASS} --xla_disable_hlo_passes=transpose-folding"
    )
    result = run("diff", real_dump("attention"), without, "--json")
    parting = result.json["parting"]
    assert (result.status, parting["pass"], parting["a"], parting["b"]) == (
        1,
        "transpose-folding",
        True,
        False,
    )
    assert "first part at transpose-folding" in run("diff", without, real_dump("attention")).out


def test_compiles_that_never_part_and_that_never_agree():
    one, other = real_dump("int8_square"), real_dump("hidden_overflow")
    result = run("diff", one, one)
    assert (result.status, result.out.splitlines()[0]) == (
        0,
        "The two compiles agree after every pass.",
    )
    assert "differ from the start" in run("diff", one, other).out
