"""What the driver does, and refuses to do, for every rule."""

import pytest

from hloviz_core.errors import HloError
from hloviz_core.rewrite.build import clone, constant, iota, op
from hloviz_core.rewrite.context import Context
from hloviz_core.rewrite.rule import Decline, Pass, Replace, rule
from support.rules import answers, assert_declines, assert_rewrites, module_of, run, timeline_of


@rule(on="negate")
def double_negation(node):
    (inner,) = node.operands
    if inner.opcode != "negate":
        return Decline("a single negation")
    return Replace(inner.operand(0), "the two cancel")


@rule(on="subtract")
def add_the_negation(node):
    x, y = node.operands
    return Replace(op("add", node.shape, x, op("negate", y.shape, y)), "x - y is x + -y")


@rule(on=["custom-call", "call", "all-reduce-start"])
def bypass(node):
    return Replace(node.operand(0), "it is taken to do nothing")


def twice_negated(inner="", outer="", shape="f32[2,3]", header=""):
    return f"""HloModule m{header}
    ENTRY main {{
      x = {shape} parameter(0)
      inner = {shape} negate(x){inner}
      outer = {shape} negate(inner){outer}
      ROOT r = {shape} abs(outer)
    }}"""


def test_users_and_the_root_move_to_the_result_and_dead_operands_go():
    timeline = run(
        double_negation,
        """x = f32[2] parameter(0)
        a = f32[2] negate(x)
        b = f32[2] negate(a)
        c = f32[2] add(b, b)
        d = f32[2] negate(c)
        ROOT e = f32[2] negate(d)""",
    )
    first, second = timeline.history.steps
    assert (first.removed, first.added, first.changed) == (["b", "a"], [], ["c"])
    assert (first.rewrite.subject, first.rewrite.replacements) == ("b", (("b", "x"),))
    assert second.removed == ["e", "d"]
    assert str(timeline.module.entry.root) == "%c = f32[2]{0} add(%x, %x)"


def test_what_a_rewrite_makes_is_rewritten_in_turn():
    assert_rewrites(
        Pass("both", "", (add_the_negation, double_negation)),
        "x = f32[] parameter(0)\n n = f32[] negate(x)\n s = f32[] subtract(x, n)",
        "x = f32[] parameter(0)\n s = f32[] add(x, x)",
    )


def test_a_single_sweep_leaves_what_it_makes():
    once = Pass("once", "", (add_the_negation, double_negation), single_sweep=True)
    text = "x = f32[] parameter(0)\n n = f32[] negate(x)\n s = f32[] subtract(x, n)"
    assert run(once, text).position == 1


def test_a_rule_that_waits_on_a_later_rewrite_still_fires():
    @rule(on="abs")
    def once_it_has_one_user(node):
        if node.user_count != 1:
            return Decline("shared")
        return Replace(op("sign", node.shape, *node.operands), "for the test")

    text = """x = f32[] parameter(0)
    a = f32[] abs(x)
    c = f32[] custom-call(x, a), custom_call_target="f"
    r = f32[] add(a, c)"""
    steps = run(Pass("p", "", (once_it_has_one_user, bypass)), text).history.steps
    assert [step.rewrite.subject for step in steps] == ["c", "a"]


def test_new_names_are_new_to_the_whole_module():
    text = """f {\n add.41 = f32[] parameter(0)\n}\n
    x = f32[] parameter(0)\n s = f32[] subtract(x, x)"""
    assert run(add_the_negation, text).history.steps[0].added == ["negate.42", "add.43"]


def test_annotations_pass_to_new_instructions():
    module = run(
        add_the_negation,
        """x = f32[4] parameter(0)
        s = f32[4] subtract(x, x), sharding={devices=[2]0,1}, frontend_attributes={a="b"}, metadata={op_name="mine"}""",
    ).module
    _, inner, result = module.entry
    assert dict(inner.attributes) == {"metadata": '{op_name="mine"}'}
    assert dict(result.attributes) == {
        "metadata": '{op_name="mine"}',
        "frontend_attributes": '{a="b"}',
        "sharding": "{devices=[2]0,1}",
    }


def test_all_new_instructions_stay_on_the_device():
    text = "x = f32[4] parameter(0)\n s = f32[4] subtract(x, x), sharding={maximal device=3}"
    _, inner, result = run(add_the_negation, text).module.entry
    assert inner.sharding.device == result.sharding.device == 3


@pytest.mark.parametrize(
    ("text", "because"),
    [
        (twice_negated(outer=", sharding={replicated}"), "x does not have the sharding of outer"),
        (twice_negated(outer=', frontend_attributes={a="b"}'), "frontend attributes of outer"),
        (twice_negated(outer=", control-predecessors={x}"), "outer has control dependencies"),
        (
            twice_negated().replace("abs(outer)", "abs(outer), control-predecessors={outer}"),
            "control",
        ),
        (twice_negated(shape="f32[<=2]"), "outer has a dynamic shape"),
        (twice_negated().replace("f32[2,3] parameter", "f32[2,3]{0,1} parameter"), "laid out"),
    ],
)
def test_guards_overrule_a_rule(text, because):
    assert_declines(double_negation, text, because, at="outer")
    assert run(double_negation, text).position == 0


def test_an_equal_sharding_is_no_obstacle():
    text = twice_negated(outer=", sharding={replicated}").replace(
        "(0)", "(0), sharding={replicated}"
    )
    assert run(double_negation, text).position == 1


def test_a_dead_operand_with_control_dependencies_stays():
    timeline = run(double_negation, twice_negated(inner=", control-predecessors={x}"))
    assert timeline.last_step.removed == ["outer"]


EFFECT = 'custom-call(p), custom_call_target="log", custom_call_has_side_effect=true'


def test_side_effects_stay_also_inside_callees():
    assert_declines(bypass, f"p = f32[] parameter(0)\n c = f32[] {EFFECT}", "side effect")
    assert_declines(
        bypass,
        f"""g {{\n p = f32[] parameter(0)\n c = f32[] {EFFECT}\n}}
        f {{\n q = f32[] parameter(0)\n d = f32[] call(q), to_apply=g\n}}\n
        x = f32[] parameter(0)\n e = f32[] call(x), to_apply=f""",
        "e may have a side effect",
    )


def test_computations_left_uncalled_go_in_the_same_step():
    timeline = run(
        bypass,
        """g {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n c = f32[] add(a, b)\n}
        f {\n q = f32[] parameter(0)\n d = f32[] reduce(q, q), dimensions={}, to_apply=g\n}\n
        x = f32[] parameter(0)\n e = f32[] call(x), to_apply=f""",
    )
    assert (timeline.position, list(timeline.module.computations)) == (1, ["main"])


def test_a_schedule_keeps_its_order():
    module = run(
        add_the_negation,
        """HloModule m, is_scheduled=true
        ENTRY main {
          x = f32[] parameter(0)
          z = f32[] abs(x)
          s = f32[] subtract(x, x)
          a = f32[] sine(x)
          ROOT t = (f32[], f32[], f32[]) tuple(a, s, z)
        }""",
    ).module
    opcodes = [each.opcode for each in module.entry]
    assert opcodes == ["parameter", "abs", "negate", "add", "sine", "tuple"]


def test_assigned_layouts_are_not_mixed():
    text = """x = f32[2,3]{0,1} parameter(0)\n y = f32[2,3]{1,0} copy(x)
    s = f32[2,3]{1,0} subtract(y, y)"""

    @rule(on="subtract")
    def through_the_copy(node):
        return Replace(op("add", node.shape, node.operand(0), node.operand(1).operand(0)), "")

    assert_declines(through_the_copy, text, "would mix them")


@pytest.mark.parametrize(
    ("lines", "assigned"),
    [
        ("t = f32[3,2]{0,1} transpose(x), dimensions={1,0}\n n = f32[3,2]{0,1} negate(t)", False),
        ("c = f32[2,3]{0,1} copy(x)", True),
        ("c = f32[2,3]{0,1} copy(x)\n a = f32[2,3]{1,0} add(x, c)", False),
        ("b = f32[6] bitcast(x)", True),
        ("n = f32[2,3]{1,0:T(2,2)} negate(x)", True),
        ("y = f32[2,3]{0,1} parameter(1)", True),
    ],
)
def test_signs_that_layouts_are_assigned(lines, assigned):
    assert Context(module_of(f"x = f32[2,3] parameter(0)\n{lines}")).has_layouts is assigned


def test_the_result_of_the_module_keeps_its_layout_even_before_any_is_assigned():
    text = "x = f32[2,3] parameter(0)\n a = f32[2,3] negate(x)\n b = f32[2,3]{0,1} negate(a)"
    assert_declines(double_negation, text, "laid out")


def test_fusions_are_left_alone():
    text = """f {\n p = f32[] parameter(0)\n s = f32[] subtract(p, p)\n}\n
    x = f32[] parameter(0)\n fused = f32[] fusion(x), kind=kLoop, calls=f"""
    assert_declines(add_the_negation, text, "body of fusion fused", at="s")
    assert run(add_the_negation, text).position == 0


@pytest.mark.parametrize(
    ("text", "because"),
    [
        ("x = f32[2] parameter(0)\n s = f32[3] subtract(x, x)", "not valid HLO"),
        ("x = f32[2] parameter(0)\n s = f32[2] subtract(x)", "not valid HLO"),
        ("a = f32[] abs(s)\n s = f32[] subtract(a, a)", "has a cycle"),
    ],
)
def test_invalid_hlo_is_declined(text, because):
    (answer,) = answers(add_the_negation, text)
    assert not answer.fires
    assert because in answer.reason
    assert timeline_of(add_the_negation, text).forward() is None


def test_builders():
    @rule(on="pad")
    def build_everything(node):
        total = op("add", node.shape, iota(node.shape, dimension=0), constant(node.shape, 2))
        table = constant(node.shape, [1, 2, 3])
        turned = clone(node.operand(0), total, shape=node.shape)
        return Replace(
            op("select", node.shape, constant(node.shape.with_type("pred"), True), turned, table),
            "",
        )

    assert_rewrites(
        build_everything,
        """x = s8[2] parameter(0)\n r = s8[2] reverse(x), dimensions={0}, sharding={devices=[2]0,1}
        z = s8[] constant(0)\n p = s8[3] pad(r, z), padding=0_1""",
        """x = s8[2] parameter(0)\n t = pred[] constant(true)\n all = pred[3] broadcast(t), dimensions={}
        i = s8[3] iota(), iota_dimension=0\n two = s8[] constant(2)\n twos = s8[3] broadcast(two), dimensions={}
        a = s8[3] add(i, twos)\n r = s8[3] reverse(a), dimensions={0}\n c = s8[3] constant({1,2,3})
        s = s8[3] select(all, r, c)""",
    )


@rule(on="add")
def subtract_the_negation(node):
    x, y = node.operands
    if y.opcode != "negate":
        return Decline("no negation")
    return Replace(op("subtract", node.shape, x, y.operand(0)), "x + -y is x - y")


@rule(on="subtract")
def negate_twice(node):
    return Replace(op("negate", node.shape, op("negate", node.shape, node)), "it changes nothing")


@rule(on="subtract")
def split(node):
    return Replace(op("maximum", node.shape, clone(node), clone(node)), "max(x, x) is x")


@rule(on="subtract")
def renew(node):
    return Replace(clone(node), "a copy is as good")


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (
            (add_the_negation, subtract_the_negation),
            "add_the_negation and subtract_the_negation undo each other at s in main",
        ),
        ((negate_twice, double_negation), "double_negation and negate_twice undo each other"),
        ((negate_twice,), "negate_twice keeps adding instructions"),
        ((split,), "split keeps adding instructions"),
        ((renew,), "renew keeps rewriting its own result"),
    ],
)
def test_endless_rules_are_stopped_soon_and_named(rules, message):
    timeline = timeline_of(
        Pass("p", "", rules), "x = f32[] parameter(0)\n s = f32[] subtract(x, x)"
    )
    with pytest.raises(HloError, match=message):
        timeline.seek(1000)
    assert timeline.position < 250


def test_long_honest_work_is_not_stopped():
    @rule(on="reverse")
    def hoist(node):
        (inner,) = node.operands
        if inner.opcode != "abs":
            return Decline("at the top")
        return Replace(clone(inner, clone(node, inner.operand(0))), "abs is elementwise")

    chain = "\n".join(f"v{i + 1} = f32[2] abs(v{i})" for i in range(3000))
    text = f"v0 = f32[2] parameter(0)\n{chain}\n r = f32[2] reverse(v3000), dimensions={{0}}"
    assert len(list(timeline_of(hoist, text))) == 3000


def test_work_on_what_other_rewrites_made_is_honest_too():
    @rule(on="abs")
    def into_each_part(node):
        (inner,) = node.operands
        if inner.opcode == "add":
            return Replace(op("sign", node.shape, inner), "for the test")
        parts = [clone(node, each, shape=each.shape) for each in inner.operands]
        return Replace(clone(inner, *parts), "abs is elementwise")

    names = [f"s{i}" for i in range(300)]
    parts = "".join(f"{name} = f32[1] subtract(x, x)\n" for name in names)
    text = f"x = f32[1] parameter(0)\n{parts}c = f32[300] concatenate({','.join(names)}), dimensions={{0}}\n a = f32[300] abs(c)"
    assert len(list(timeline_of(Pass("p", "", (add_the_negation, into_each_part)), text))) == 601


def test_why_tells_which_of_two_rules_comes_first():
    text = "x = f32[] parameter(0)\n s = f32[] subtract(x, x)"
    first, second = answers(Pass("p", "", (add_the_negation, double_negation, renew)), text)
    assert (first.fires, first.reason, first.preceded_by) == (True, "x - y is x + -y", None)
    assert (second.fires, second.preceded_by) == (True, "add_the_negation")


@pytest.mark.parametrize("marked", ["inner", "outer"])
def test_a_rule_declines_where_it_would_pass_over_an_unknown_attribute(marked):
    text = """x = f32[2] parameter(0)
    inner = f32[2] negate(x)
    ROOT outer = f32[2] negate(inner)"""
    assert run(double_negation, text).position == 1
    operand = {"inner": "x", "outer": "inner"}[marked]
    text = text.replace(f"negate({operand})", f"negate({operand}), saturate=true")
    assert_declines(double_negation, text, f"attribute saturate of negate {marked}")
    assert run(double_negation, text).position == 0


def test_an_unknown_attribute_further_away_stops_no_rule():
    text = """x = f32[2] parameter(0)
    far = f32[2] abs(x), saturate=true
    near = f32[2] sine(far)
    inner = f32[2] negate(near)
    ROOT outer = f32[2] negate(inner)"""
    assert run(double_negation, text).module.entry.root.name == "near"


@pytest.mark.parametrize("passes", ["cse", "constant_folding", "dce", "algsimp", "call-inliner"])
def test_no_pass_touches_an_instruction_with_an_unknown_attribute(passes):
    text = """f {
      ROOT p = f32[] parameter(0)
    }

    one = f32[] constant(1)
    a = f32[] multiply(one, one), rounding=up
    b = f32[] multiply(one, one), rounding=up
    dead = f32[] negate(one), traps=true
    c = f32[] call(a), to_apply=f, lazily=true
    ROOT t = (f32[], f32[]) tuple(c, b)"""
    assert run(passes, text).position == 0
    assert (
        run(
            passes,
            text.replace(", rounding=up", "")
            .replace(", traps=true", "")
            .replace(", lazily=true", ""),
        ).position
        > 0
    )
