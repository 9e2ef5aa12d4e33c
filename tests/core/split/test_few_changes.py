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
