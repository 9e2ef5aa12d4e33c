"""Where a pass changes little of a large computation, only the values near that are numbered."""

from hloviz_core.match.modules import match
from support.rules import module_of
from support.splitting import split_steps

CHAIN = ("negate", "abs", "tanh", "exponential", "sine", "cosine")


def with_chains(second):
    """Two equal chains after 200 other instructions. The sum reads the first, and `second`."""
    lines = ["p0 = f32[2] parameter(0)", *(f"p{n + 1} = f32[2] floor(p{n})" for n in range(200))]
    for name in dict.fromkeys(("a", second)):
        lines.append(f"{name}0 = f32[2] ceil(p200)")
        lines += [f"{name}{n + 1} = f32[2] {op}({name}{n})" for n, op in enumerate(CHAIN)]
    lines += [f"sum = f32[2] add(a6, {second}6)", "ROOT r = f32[2] sqrt(sum)"]
    return "HloModule m\n\nENTRY e {\n" + "\n".join(lines) + "\n}\n"


def test_a_duplicate_is_found_however_deep_the_chain():
    steps = split_steps(with_chains("b"), with_chains("a"))
    assert [step.rewrite.rule for step in steps] == [
        f"merge duplicate {opcode}" for opcode in ("ceil", *CHAIN)
    ]


def test_what_is_far_from_the_change_is_not_numbered():
    pair = match(module_of(with_chains("b")), module_of(with_chains("a"))).pairs["e"]
    assert pair.equal_values("b6", "a6")
    assert "p100" not in pair.old_values


def test_all_users_of_a_combined_result_change_over_in_one_step():
    def text(whole, lines):
        reads = "\n".join(
            f"{whole}{n} = f32[2] get-tuple-element({whole}), index={n}" for n in range(4)
        )
        return f"""HloModule m
ENTRY e {{
x = f32[2] parameter(0)
{lines}
{reads}
u = f32[2] add({whole}0, {whole}1)
v = f32[2] multiply({whole}2, {whole}3)
ROOT r = f32[2] subtract(u, v)
}}"""

    shape = "(f32[2], f32[2], f32[2], f32[2])"
    before = text("old", f"old = {shape} all-gather(x, x, x, x), dimensions={{0}}")
    one = "one = f32[2] all-gather(x), dimensions={0}"
    (step,) = split_steps(before, text("new", f"{one}\nnew = {shape} tuple(one, one, one, one)"))
    assert sorted(step.changed) == ["u", "v"]
