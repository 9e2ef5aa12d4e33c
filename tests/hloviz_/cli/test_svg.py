from pathlib import Path

import pytest

from support.cli import run, run_process
from support.pictures import FUSED, IOTA, Svg, chain

TWO_STEPS = IOTA.replace(
    "ROOT sum = f32[4,8] add(ratio, x)",
    "same = f32[4,8] reshape(ratio)\nROOT sum = f32[4,8] add(same, x)",
)


@pytest.fixture
def svg(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def draw(text, *arguments, output="out.svg"):
        (tmp_path / "in.hlo").write_text(text)
        result = run("svg", "in.hlo", *arguments, "-o", output)
        assert result.status == 0, result.err
        path = tmp_path / output
        return Svg(path.read_bytes()) if path.suffix == ".svg" and path.exists() else result

    return draw


def test_a_step_comes_with_its_verdict_unless_told_not_to(svg):
    picture = svg(IOTA, "--passes", "algsimp", "--step", 1)
    assert "broadcast_of_iota" in picture.text
    assert list(picture.groups("verdict")) == ["same"]
    assert not svg(IOTA, "--step", 1, "--no-check").groups("verdict")


def test_without_a_step_it_draws_the_module_after_the_passes_that_are_named(svg):
    assert "wide" in svg(IOTA).groups("node")
    assert "wide" not in svg(IOTA, "--passes", "algsimp").groups("node")


def test_around_an_instruction(svg):
    assert svg(chain(100), "--around", "%n50", "--limit", 3).groups("node").keys() == {
        "n49",
        "n50",
        "n51",
    }


def test_a_step_around_an_instruction_that_it_removes(svg):
    assert "wide" in svg(IOTA, "--step", 1, "--around", "wide", "--no-check").groups(
        "node", "before"
    )


def test_a_computation_and_expanded_fusions(svg):
    assert svg(FUSED, "--computation", "body").groups("node").keys() == {"a", "b", "difference"}
    assert list(svg(FUSED, "--expand-fusions").groups("cluster")) == ["body"]


def test_another_view_shows_the_module_after_a_step(svg):
    picture = svg(IOTA, "--passes", "algsimp", "--step", 1, "--view", "kernels")
    assert picture.text.startswith("iotas · kernels · after step 1 (algsimp)")
    assert "wide" not in picture.groups("node")
    assert "program" in svg(IOTA, "--view", "layers", "--depth", 2).groups("node")


def test_a_whole_pass(svg):
    picture = svg(TWO_STEPS, "--whole-pass", "algsimp")
    assert "Steps 1–2 · algsimp" in picture.text
    assert picture.groups("node", "before").keys() - picture.groups("node", "after").keys() == {
        "count",
        "wide",
        "same",
    }


@pytest.mark.parametrize(("output", "stem"), [("out.svg", "out"), (".", "step")])
def test_one_picture_for_each_step(svg, tmp_path, output, stem):
    result = svg(TWO_STEPS, "--each-step", "algsimp", "--no-check", output=output)
    names = [f"{stem}-0001.svg", f"{stem}-0002.svg"]
    assert result.err.splitlines()[-2:] == [f"wrote {name}" for name in names]
    assert Svg((tmp_path / names[1]).read_bytes()).text.startswith("Step 2")


def test_the_suffix_chooses_the_format_and_overwriting_is_told(svg, tmp_path):
    assert svg(IOTA, output="out.PNG").err == "wrote out.PNG\n"
    assert (tmp_path / "out.PNG").read_bytes().startswith(b"\x89PNG")
    svg(IOTA, output="out.dot")
    assert svg(IOTA, output="out.dot").err == "replaced out.dot\n"
    assert "digraph {" in (tmp_path / "out.dot").read_text()


def test_from_standard_input_to_standard_output():
    result = run_process("svg", "-", input=IOTA)
    assert (result.status, result.err) == (0, "")
    assert "sum" in Svg(result.out).groups("node")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--step 9", "there is no step 9: the last is 1. See hloviz steps"),
        ("--around ratoi", "Did you mean ratio?"),
        ("--step 1 --around ratoi", "Did you mean ratio?"),
        ("--computation mian", "Did you mean main?"),
        ("--whole-pass algsmip", "Did you mean algsimp?"),
        ("--whole-pass dce", "dce changed nothing. These made steps: algsimp"),
        ("--each-step algsimp:2", "The last to change anything is algsimp:1"),
        ("--step 1 --whole-pass algsimp", "Give one"),
        ("--each-step algsimp -o -", "writes several files"),
        ("--view kernel", "The views are full, kernels, layers"),
        ("--depth 2", "--depth does not apply to the full view"),
        ("--view layers --around x", "--around does not apply to the layers view"),
        ("--inputs in.npz", "--inputs is for the check"),
        ("-o out.jpg", "End the name of out.jpg in .svg, .png or .dot"),
        ("-o in.hlo", "is also the input"),
        ("-o nowhere/out.svg", "cannot write nowhere/out.svg"),
    ],
)
def test_bad_usage_is_explained_and_writes_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.hlo").write_text(IOTA)
    result = run("svg", "in.hlo", "-o", "out.svg", *arguments.split())
    assert result.status == 2
    assert message in result.err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("in.hlo", IOTA)]


def test_the_step_of_real_xla_that_breaks_a_program(tmp_path):
    dump = Path(__file__).parents[3] / "docs/examples/wrapping_square.tar.xz"
    assert run("svg", dump, "--each-step", "algsimp", "-o", tmp_path).status == 0
    pictures = [Svg(path.read_bytes()) for path in tmp_path.iterdir()]
    (wrong,) = [picture for picture in pictures if "differs" in picture.groups("verdict")]
    assert "abs(multiply) → multiply" in wrong.text
    assert "inferred" in wrong.text
