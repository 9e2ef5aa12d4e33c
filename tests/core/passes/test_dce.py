import pytest

from support.rules import assert_declines, assert_rewrites, run

X = "x = f32[2] parameter(0)\n"
ADD = "add {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n c = f32[] add(a, b)\n}\n\n"


def test_a_dead_chain_goes_in_one_step_and_shared_operands_stay():
    timeline = assert_rewrites(
        "dce",
        X + "s = f32[2] sine(x)\n a = f32[2] abs(s)\n b = f32[2] add(a, a)\n r = f32[2] negate(s)",
        X + "s = f32[2] sine(x)\n r = f32[2] negate(s)",
    )
    assert [step.removed for step in timeline.history.steps] == [["b", "a"]]


def test_dead_computations_go_with_those_that_only_they_call():
    callees = ADD + "f {\n p = f32[] parameter(0)\n q = f32[] call(p, p), to_apply=add\n}\n\n"
    timeline = run("dce", callees + X)
    assert list(timeline.module.computations) == ["main"]
    assert timeline.last_step.rewrite.reason == "nothing calls f"


def test_a_dead_collective_goes_with_its_reducer():
    text = ADD + X + "d = f32[2] all-reduce(x), channel_id=1, to_apply=add\n r = f32[2] abs(x)"
    assert run("dce", text).module.instruction_count == 2


@pytest.mark.parametrize(
    ("dead", "because"),
    [
        ("d = f32[] parameter(1)", "an input"),
        ("z = f32[] constant(0)\n d = f32[2] rng(z, z), distribution=rng_uniform", "side effect"),
        (
            "t = token[] after-all()\n d = token[] outfeed(x, t), outfeed_shape=f32[2]",
            "side effect",
        ),
        ("d = f32[2] an-opcode-of-the-future(x)", "side effect"),
        ("d = f32[2] all-reduce(x), constrain_layout=true, to_apply=add", "side effect"),
        ("d = f32[2] abs(x), control-predecessors={x}", "control dependencies"),
        (
            'd = f32[2] custom-call(x), custom_call_target="Sharding", sharding={replicated}',
            "gives x its sharding",
        ),
    ],
)
def test_what_must_stay(dead, because):
    assert_declines("dce", f"{ADD}{X}{dead}\n r = f32[2] abs(x)", because, at="d")


def test_a_chain_deeper_than_the_python_stack():
    chain = "\n".join(f"v{i + 1} = f32[] abs(v{i})" for i in range(3000))
    assert (
        len(run("dce", f"v0 = f32[] parameter(0)\n{chain}\n r = f32[] abs(v0)").module.entry) == 2
    )
