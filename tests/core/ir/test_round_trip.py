"""Whatever the IR can hold, printing and then parsing gives it back."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hloviz_core.ir import NO_ATTRIBUTES, Computation, Instruction, Module, Shape
from hloviz_core.ir.element_types import BITS
from hloviz_core.ir.module import ModuleHeader
from hloviz_core.read import parse
from support.xla import xla_print


@st.composite
def arrays(draw):
    dims = tuple(draw(st.lists(st.integers(0, 10**12), max_size=4)))
    axes = range(len(dims))
    return Shape(
        draw(st.sampled_from(sorted(BITS))),
        dims,
        tuple(draw(st.permutations(axes))),
        draw(st.sampled_from(["", "", "T(8,128)(2,1)", "S(1)", "T(*,4)E(4)"])),
        frozenset(axis for axis in axes if draw(st.booleans())),
    )


shapes = st.recursive(
    arrays(), lambda inner: st.lists(inner, max_size=7).map(Shape.tuple_of), max_leaves=8
)
names = st.from_regex(r"[A-Za-z_][A-Za-z0-9_.\-]{0,8}", fullmatch=True)
strings = st.lists(
    st.sampled_from([*"a {}()[],=%'`é", r"\"", r"\\", "//", "/*", "...", "HloModule x,"])
)


@st.composite
def modules(draw):
    instructions = []
    for name in draw(st.lists(names, min_size=1, max_size=6, unique=True)):
        earlier = [each.name for each in instructions]
        operands = tuple(draw(st.lists(st.sampled_from(earlier), max_size=7))) if earlier else ()
        text = "".join(draw(strings))
        attributes = NO_ATTRIBUTES.updated(
            {"target": f'"{text}"', "metadata": f'{{op_name="{text}"}}'}
        )
        instructions.append(Instruction(name, "custom-call", draw(shapes), operands, attributes))
    computation = Computation.of(
        draw(names), instructions, draw(st.sampled_from(instructions)).name
    )
    return Module(ModuleHeader(draw(names), computation.name), [computation])


@given(modules())
def test_print_then_parse(module):
    again = parse(str(module))
    assert (again.header, again.entry.header) == (module.header, module.entry.header)
    assert list(again.entry) == list(module.entry)
    assert again.warnings == ()


@pytest.mark.xla
def test_xla_reads_our_negative_zeros_as_negative():
    text = "ENTRY e { ROOT c = (f32[2], s32[], c64[]) constant(({-0, 1e-0}, -0, (0, -0))) }"
    assert "( { -0, 1 }, 0, (0, -0) )" in xla_print(str(parse(text))).replace(
        "{-0, 1}", "{ -0, 1 }"
    )
