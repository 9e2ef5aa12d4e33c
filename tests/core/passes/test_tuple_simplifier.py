import pytest

from support.rules import assert_declines, assert_rewrites

PAIR = "(f32[], f32[])"
PARTS = f"""t = {PAIR} parameter(0)\n u = {PAIR} parameter(1)
a = f32[] get-tuple-element(t), index=0\n b = f32[] get-tuple-element(t), index=1
c = f32[] get-tuple-element(u), index=1\n"""


def test_elements_of_nested_tuples():
    inputs = "x = f32[] parameter(0)\n y = f32[] parameter(1)\n"
    assert_rewrites(
        "tuple-simplifier",
        inputs
        + f"""t = {PAIR} tuple(x, y)\n u = (f32[], {PAIR}) tuple(x, t)
        a = {PAIR} get-tuple-element(u), index=1\n b = f32[] get-tuple-element(a), index=1""",
        inputs.replace("y =", "ROOT y ="),
    )


def test_a_tuple_put_back_together():
    assert_rewrites(
        "tuple-simplifier,dce",
        f"{PARTS}r = {PAIR} tuple(a, b)",
        f"ROOT t = {PAIR} parameter(0)\n u = {PAIR} parameter(1)",
    )


@pytest.mark.parametrize(
    ("root", "because"),
    [
        (f"{PAIR} tuple(b, a)", "not element 0"),
        (f"{PAIR} tuple(a, c)", "different tuples"),
        ("(f32[]) tuple(a)", "only 1 of the elements"),
        ("() tuple()", "empty"),
        ("f32[] get-tuple-element(t), index=0", "is parameter, not tuple"),
    ],
)
def test_near_misses(root, because):
    assert_declines("tuple-simplifier", f"{PARTS}r = {root}", because)
