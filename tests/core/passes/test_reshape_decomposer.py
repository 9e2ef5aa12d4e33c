import numpy as np
import pytest

from hloviz_core.interpret.machine import evaluate
from support.rules import assert_declines, module_of, run


@pytest.mark.parametrize(
    ("before", "after", "opcodes"),
    [
        ("f32[8]{0}", "f32[4,2]{1,0}", ["bitcast"]),
        ("f32[4,1,2]{0,1,2}", "f32[4,2]{0,1}", ["bitcast"]),
        ("f32[4,2]{0,1}", "f32[8]{0}", ["copy", "bitcast"]),
        ("f32[8]{0}", "f32[4,2]{0,1}", ["bitcast", "copy"]),
        ("f32[2,3]{0,1}", "f32[3,2]{0,1}", ["copy", "bitcast", "copy"]),
    ],
)
def test_copies_go_where_they_are_needed(before, after, opcodes):
    text = f"x = {before} parameter(0)\n r = {after} reshape(x)"
    module = run("reshape-decomposer", text).module
    assert [each.opcode for each in module.entry][1:] == opcodes
    assert str(module.entry.root.shape) == after
    np.testing.assert_array_equal(evaluate(module), evaluate(module_of(text)))


def test_tiles_are_left_alone():
    text = "x = f32[8,8]{1,0:T(2,2)} parameter(0)\n r = f32[4,16]{1,0:T(2,2)} reshape(x)"
    assert_declines("reshape-decomposer", text, "tiles")
