"""What counts as moved."""

from support.rules import run
from support.splitting import split_steps

GELU = """gelu.3 {
p = f32[4] parameter(0)
q = f32[4] parameter(1)
a = f32[4] sine(p)
b = f32[4] subtract(a, q)
}

"""
XY = "x = f32[4] parameter(0)\ny = f32[4] parameter(1)\n"
CALLING = GELU + XY + "c = f32[4] call(x, y), to_apply=gelu.3\nr = f32[4] tanh(c)"


def inlined(operands):
    return XY + f"a2 = f32[4] sine(x)\nb2 = f32[4] subtract({operands})\nr = f32[4] tanh(b2)"


def test_an_inlined_body_is_moved():
    (step,) = split_steps(CALLING, inlined("a2, y"))
    assert step.rewrite.rule == "inline gelu"
    assert sorted(step.moved) == ["a", "a2", "b", "b2"]
    assert (sorted(step.removed), step.added, step.changed) == (["c", "p", "q"], [], ["r"])


def test_an_instruction_whose_operands_are_swapped_on_the_way_is_not_moved():
    (step,) = split_steps(CALLING, inlined("y, a2"))
    assert (sorted(step.moved), step.added) == (["a", "a2"], ["b2"])


def test_our_own_inliner_moves_the_body_too():
    step = run("call-inliner", CALLING).history.steps[0]
    assert (len(step.moved), step.added) == (4, [])


def test_a_cloned_computation_is_moved_and_its_original_stays():
    text = XY + "c = f32[4] call(x, y), to_apply=gelu.3\nd = f32[4] call(c, y), to_apply={}"
    clone = "other {\nu = f32[4] parameter(0)\nv = f32[4] parameter(1)\n"
    clone += "e = f32[4] sine(u)\nf = f32[4] subtract(e, v)\n}\n\n"
    (step,) = split_steps(GELU + text.format("gelu.3"), GELU + clone + text.format("other"))
    assert (step.rewrite.rule, step.bookkeeping) == ("clone computation", True)
    assert (sorted(step.moved), step.added, step.changed) == (["e", "f", "u", "v"], [], ["d"])
