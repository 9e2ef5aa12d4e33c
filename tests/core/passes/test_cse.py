import pytest

from support.rules import assert_declines, assert_rewrites, run

XY = "x = f32[2,2] parameter(0)\n y = f32[2,2] parameter(1)\n"


def reducer(name, opcode):
    lines = f"a{name} = f32[] parameter(0)\n b{name} = f32[] parameter(1)"
    return f"{name} {{\n{lines}\n c{name} = f32[] {opcode}(a{name}, b{name})\n}}\n\n"


def test_merges_spread_downwards_whatever_the_metadata_and_operand_order():
    assert_rewrites(
        "cse",
        XY
        + """a = f32[2,2] add(x, y), metadata={op_name="a"}\n b = f32[2,2] add(y, x)
        c = f32[2,2] sine(a)\n d = f32[2,2] sine(b)\n e = f32[2,2] sine(b)
        r = f32[2,2] clamp(c, d, e)""",
        XY + "a = f32[2,2] add(x, y)\n c = f32[2,2] sine(a)\n r = f32[2,2] clamp(c, c, c)",
    )


def test_the_earliest_stays_even_where_a_later_one_had_its_final_form_first():
    text = (
        XY
        + """a = f32[2,2] abs(x)\n b = f32[2,2] abs(x)
    early = f32[2,2] sine(b)\n late = f32[2,2] sine(a)\n r = f32[2,2] add(early, late)"""
    )
    assert run("cse", text).module.entry.root.operands == ("early", "early")


def test_reducers_are_compared_by_content():
    def text(second):
        return (
            reducer("f", "add")
            + reducer("g", second)
            + XY
            + """z = f32[] constant(0)
        a = f32[2] reduce(x, z), dimensions={0}, to_apply=f
        b = f32[2] reduce(x, z), dimensions={0}, to_apply=g\n r = f32[2] add(a, b)"""
        )

    assert list(run("cse", text("add")).module.computations) == ["f", "main"]
    assert_declines("cse", text("maximum"), "no earlier", at="b")


@pytest.mark.parametrize(
    ("a", "b", "because"),
    [
        ("f32[2,2] subtract(x, y)", "f32[2,2] subtract(y, x)", "no earlier"),
        ("f32[] constant(0)", "f32[] constant(-0)", "no earlier"),
        ("f32[] constant(1)", "s32[] constant(1)", "no earlier"),
        ("f32[2,2] iota(), iota_dimension=0", "f32[2,2] iota(), iota_dimension=1", "no earlier"),
        ("f32[2,2]{0,1} copy(x)", "f32[2,2]{1,0} copy(x)", "no earlier"),
        ("f32[2,2] abs(x), sharding={maximal device=0}", "f32[2,2] abs(x)", "no earlier"),
        (
            "f32[2,2] collective-permute(x), source_target_pairs={{0,1},{1,0}}",
            "f32[2,2] collective-permute(x), source_target_pairs={{1,0},{0,1}}",
            "no earlier",
        ),
        ("f32[2,2] abs(x), control-predecessors={y}", "f32[2,2] abs(x)", "no earlier"),
        ("f32[2,2] abs(x)", "f32[2,2] abs(x), control-predecessors={y}", "control"),
        ("f32[99] constant({...})", "f32[99] constant({...})", "printed as {...}"),
        (
            "f32[] rng(z, z), distribution=rng_normal",
            "f32[] rng(z, z), distribution=rng_normal",
            "side effect",
        ),
        ("token[] after-all()", "token[] after-all()", "stands for itself"),
    ],
)
def test_near_misses(a, b, because):
    assert_declines("cse", f"{XY}z = f32[] constant(7)\n a = {a}\n b = {b}", because)


@pytest.mark.parametrize(
    ("shape", "a", "b", "merges"),
    [
        ("f32[]", "1", "1.0e0", True),
        ("f32[2]", "{0.5, -0}", "{.5,-0.0}", True),
        ("pred[]", "true", "1", True),
        ("f32[]", "nan", "-nan", False),
        ("f32[]", "nan", "nan(0x1)", False),
        ("s64[]", "9007199254740992", "9007199254740993", False),
    ],
)
def test_constants_are_compared_by_value(shape, a, b, merges):
    text = f"a = {shape} constant({a})\n b = {shape} constant({b})\n t = tuple(a, b)"
    assert run("cse", text).module.entry.root.operands == ("a", "a" if merges else "b")
