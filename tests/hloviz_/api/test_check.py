import numpy as np
import pytest

import hloviz
from support.checking import marked
from support.cli import run
from support.rules import module_of
from support.shared import shared

ABS = "x = f32[2] parameter(0)\n-r = f32[2] abs(x)\n+r = f32[2] copy(x)"


def test_the_result_is_what_the_command_prints(tmp_path):
    modules, paths = list(map(module_of, marked(ABS))), [tmp_path / "a.hlo", tmp_path / "b.hlo"]
    for path, module in zip(paths, modules, strict=True):
        path.write_text(str(module))
    result = hloviz.check(*modules)
    assert (result.status, result.evidence, result.witness.value) == (
        "differs",
        "sampled",
        "result",
    )
    assert f"{result}\n" == run("check", *paths).out
    assert result.to_json() == run("check", *paths, "--json").json
    assert "has a wrong value" in result._repr_html_()


def test_inputs_may_be_a_list_and_a_witness_is_saved(tmp_path):
    modules = list(map(module_of, marked(ABS)))
    assert hloviz.check(*modules, [np.float32([1, 2])]).status == "same"
    assert hloviz.check(*modules, witness=tmp_path / "w.npz").notes[0].startswith("wrote")
    assert hloviz.check(*modules, tmp_path / "w.npz").status == "differs"


@pytest.mark.parametrize("arguments", [{"before": 3}, {"witness": 3}, {"inputs": "absent.npz"}])
def test_a_wrong_argument_is_an_hlo_error(arguments):
    before, after = map(module_of, marked(ABS))
    with pytest.raises(hloviz.HloError):
        hloviz.check(**{"before": before, "after": after} | arguments)


def test_the_shared_pairs_get_their_verdicts():
    pairs = shared("pairs")
    rows = [line.split("\t") for line in (pairs / "expected.tsv").read_text().splitlines()[1:]]
    found = {
        name: hloviz.check(pairs / f"{name}.before.hlo", pairs / f"{name}.after.hlo").status
        for name, *_ in rows
    }
    assert found == {name: status for name, status, _ in rows}
