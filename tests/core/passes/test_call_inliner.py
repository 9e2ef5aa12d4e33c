import pytest

from hloviz_core.read import parse
from support.rules import answers, assert_declines, assert_rewrites, run, timeline_of

F = """f {
  b = f32[2,2] parameter(1)
  a = f32[2,2] parameter(0)
  d.7 = f32[2,2] subtract(a, b), metadata={op_name="inner"}
}\n\n"""
XY = "x = f32[2,2] parameter(0)\n y = f32[2,2] parameter(1)\n"


def test_nested_and_repeated_calls():
    g = "g {\n p = f32[2,2] parameter(0)\n n = f32[2,2] negate(p)\n c = f32[2,2] call(n, p), to_apply=f\n}\n\n"
    module = assert_rewrites(
        "call-inliner",
        F + g + XY + "u = f32[2,2] call(x), to_apply=g\n v = f32[2,2] call(y, u), to_apply=f",
        XY + "n = f32[2,2] negate(x)\n u = f32[2,2] subtract(n, x)\n v = f32[2,2] subtract(y, u)",
    ).module
    assert list(module.computations) == ["main"]
    assert module.entry.root.metadata["op_name"] == "inner"
    assert module.entry.root.name.startswith("d.")


def test_a_callee_that_returns_its_parameter():
    same = "same {\n p = f32[2,2] parameter(0)\n}\n\n" + XY + "c = f32[2,2] call(y), to_apply=same"
    assert run("call-inliner", same).module.entry.root.name == "y"
    assert_declines("call-inliner", same + ", sharding={replicated}", "sharding of c")


def test_side_effects_come_along_in_their_order():
    log = 'f32[] custom-call(p), custom_call_has_side_effect=true, custom_call_target="{}"'.format
    module = run(
        "call-inliner",
        f"""HloModule m, is_scheduled=true
        f {{
          p = f32[] parameter(0)
          z = {log("first")}
          a = {log("second")}
          m = {log("third")}, control-predecessors={{z}}
          ROOT n = f32[] negate(p)
        }}
        ENTRY main {{\n x = f32[] parameter(0)\n c = f32[] call(x), to_apply=f\n ROOT r = f32[] abs(c)\n}}""",
    ).module
    _, first, second, third, _, _ = module.entry
    targets = [each.string("custom_call_target") for each in (first, second, third)]
    assert targets == ["first", "second", "third"]
    assert third.control_predecessors == (first.name,)


def test_a_composite_leaves_its_name_behind():
    marks = 'is_composite=true, frontend_attributes={composite.name="my.op",composite.version="1"}'
    module = run("call-inliner", f"{F}{XY}c = f32[2,2] call(x, y), to_apply=f, {marks}").module
    assert "frontend_attributes" not in module.entry.root.attributes


@pytest.mark.parametrize(
    ("more", "because"),
    [
        (', frontend_attributes={inlineable="false"}', "marked"),
        (', backend_config="x"', "backend config"),
        (", control-predecessors={x}", "control dependencies"),
    ],
)
def test_calls_that_must_stay(more, because):
    assert_declines("call-inliner", f"{F}{XY}c = f32[2,2] call(x, y), to_apply=f{more}", because)


def test_assigned_layouts_must_agree():
    text = f"{F}x = f32[2,2]{{0,1}} parameter(0)\n c = f32[2,2] call(x, x), to_apply=f"
    assert_declines("call-inliner", text, "layouts are assigned")


def test_a_missing_or_recursive_callee():
    (missing,) = answers("call-inliner", parse("c = f32[] call(), to_apply=elsewhere"))
    assert missing.reason == "the text does not have all of elsewhere"
    text = "f {\n c = f32[] call(), to_apply=f\n}\n\n r = f32[] call(), to_apply=f"
    assert answers("call-inliner", text, at="c")[0].reason == "f calls itself"


def nested(depth, calls):
    body = "".join(f"c{i + 1} = f32[] call(c{i}), to_apply=INNER\n" for i in range(calls))
    text = "f0 {\n c0 = f32[] parameter(0)\n r = f32[] sine(c0)\n}\n"
    for level in range(1, depth + 1):
        start = f"{'ENTRY ' * (level == depth)}f{level} {{\n p = f32[] parameter(0)\n c0 = f32[] sine(p)\n"
        text += f"{start}{body.replace('INNER', f'f{level - 1}')}}}\n"
    return text


def test_calls_that_double_at_each_level_are_inlined_only_within_the_limit():
    assert len(run("call-inliner", nested(3, calls=2)).module.entry) == 1 + 15
    assert run("call-inliner", nested(40, calls=2)).position == 0
    assert_declines("call-inliner", nested(40, calls=2), "over 50,000 instructions")


def test_deeply_nested_calls_copy_each_instruction_once():
    timeline = run("call-inliner", nested(50, calls=1))
    assert [each.opcode for each in timeline.module.entry] == ["parameter"] + ["sine"] * 51
    edits = [edit for step in timeline.history.steps for edit in step.rewrite.delta.edits]
    assert sum(len(edit.added) for edit in edits) == 2 * 50 - 1
    timeline = timeline_of("call-inliner", nested(400, calls=1))
    assert len(list(timeline)) == 400


def test_an_operand_of_unknown_shape_does_not_become_the_root():
    text = "f {\n p = f32[] parameter(0)\n}\n\n...\n c = f32[] call(gone), to_apply=f"
    assert "the shape of gone is not known" in answers("call-inliner", text)[0].reason


def test_each_copy_is_linked_to_its_own_original_among_equals():
    twins = """twins {
      p = f32[] parameter(0)
      one = f32[] constant(1)
      also = f32[] constant(1)
      late = f32[] add(p, also)
      all = f32[] add(late, one)
    }\n\n"""
    calls = "x = f32[] parameter(0)\n c = f32[] call(x), to_apply=twins\n"
    calls += "d = f32[] call(x), to_apply=twins\n sum = f32[] add(c, d)"
    steps = run("call-inliner", twins + calls).history.steps
    assert len(steps) == 2
    for step in steps:
        links = step.rewrite.correspondence
        assert {new.name.partition(".")[0]: old for new, old in links.moved.items()} == {
            name: ("twins", name) for name in ("one", "also", "late", "all")
        }
