import subprocess
import sys

import pytest

from hloviz.render.changes import Status
from hloviz.render.parts import SceneSide
from hloviz.render.scene import Focus, module_scene, pass_scene, step_scene, with_fusions
from hloviz_core.read import parse
from support.pictures import FUSED, IOTA, chain, step_between, timeline_of
from support.shared import model_text


def statuses(part):
    return {node.name: node.status.name.lower() for node in part.nodes}


def entry(*lines):
    return "ENTRY main {\n" + "\n".join(lines) + "\n}"


def assert_true_to(scene, before, after):
    """Each side of the scene says just what that side's module says."""
    for part in scene.parts:
        inside = {node.name for node in part.nodes}
        for side, module in zip(SceneSide, (before, after), strict=True):
            home = module.computations.get(part.computation)
            assert part.roots[side] == (home and home.header.root)
            for node in (*part.nodes, *part.outside.values()):
                assert node.on(side) == (home and home.instructions.get(node.name))
            for node in part.nodes:
                if instruction := node.on(side):
                    assert set(instruction.predecessors) <= inside | part.outside.keys()
                    assert node.outside_users[side] == len(set(home.graph.succ[node.name]) - inside)


def test_a_step_holds_both_sides_in_one_order():
    timeline = timeline_of(IOTA, "algsimp")
    step = timeline.forward()
    scene = step_scene(timeline.module, step)
    (part,) = scene.parts
    (iota,) = step.added
    assert statuses(part) == {
        "x": "context",
        "count": "removed",
        "wide": "removed",
        iota: "added",
        "ratio": "rewired",
        "sum": "context",
    }
    order = [node.name for node in part.nodes]
    assert order.index("count") < order.index("wide") < order.index("ratio") > order.index(iota)
    assert scene.title == "Step 1 · algsimp · broadcast_of_iota"
    timeline.back()  # a scene does not move with the module
    assert part.line(part.nodes[-2], SceneSide.AFTER).endswith(f"divide(%x, %{iota})")
    assert part.line(part.nodes[-1], SceneSide.BEFORE).startswith("ROOT %sum")


def test_a_new_shape_is_a_change_and_a_new_root_a_rewiring():
    x = "x = f32[2,2] parameter(0)"
    before = entry(x, "a = f32[2,2]{1,0} copy(x)", "ROOT b = f32[2,2] sine(x)")
    after = entry("ROOT " + x, "a = f32[2,2]{0,1} copy(x)", "b = f32[2,2] sine(x)")
    (part,) = step_scene(*step_between(before, after)).parts
    assert statuses(part) == {"x": "rewired", "a": "changed", "b": "rewired"}


def test_context_is_bounded_and_the_rest_is_marked_as_outside():
    text = chain(3000)
    module, step = step_between(text, text.replace("negate(n1499)", "sine(n1499)"))
    (part,) = step_scene(module, step, context=4).parts
    assert [node.name for node in part.nodes] == [f"n{i}" for i in range(1498, 1503)]
    assert list(part.outside) == ["n1497"]
    assert part.nodes[-1].outside_users == (1, 1)
    assert len(step_scene(module, step, limit=40, context=1000).parts[0].nodes) == 40


def test_a_step_does_not_walk_its_computation():
    class Unwalkable(dict):
        def __iter__(self):
            raise AssertionError("walked")

        values = items = keys = __iter__

    text = chain(100)
    module, step = step_between(text, text.replace("negate(n49)", "sine(n49)"))
    assert module.entry.successors("n0")  # built once, on first use
    module.entry.instructions = Unwalkable(module.entry.instructions)
    module.computations = Unwalkable(module.computations)
    assert statuses(step_scene(module, step).parts[0])["n50"] == "changed"


def test_a_wide_tuple_brings_only_the_operand_that_was_swapped():
    values = [f"v{i} = f32[] constant({i})" for i in range(400)]
    root = f"ROOT all = tuple({', '.join(f'v{i}' for i in range(399))})"
    scene = step_scene(
        *step_between(entry(*values, root), entry(*values, root.replace("v200", "v399"))), context=0
    )
    assert set(statuses(scene.parts[0])) == {"v200", "v399", "all"}


def test_renaming_thousands_shows_some_of_each_side_and_says_what_is_left_out():
    scene = step_scene(*step_between(chain(2000), chain(2000, "m")), limit=50)
    found = list(statuses(scene.parts[0]).values())
    assert len(found) <= 50
    assert abs(found.count("removed") - found.count("added")) <= 1
    assert scene.left_out == 4000 - len(found)
    assert f"{scene.left_out:,} of 4,000 changes left out" in scene.notes[0]


def test_a_step_past_the_limit_keeps_its_subject():
    before = chain(500).replace("\n}", "\nROOT end = f32[4] sine(n0)\n}")
    after = before.replace("negate", "cosine")
    scene = step_scene(*step_between(before, after, subject="n400"), limit=5)
    assert set(statuses(scene.parts[0])) == {"n398", "n399", "n400", "n401", "n402"}


def test_reordering_gives_each_its_place_on_both_sides():
    x, a, b, root = (
        "x = f32[] parameter(0)",
        "a = f32[] sine(x)",
        "b = f32[] cosine(x)",
        "ROOT c = f32[] add(a, b)",
    )
    (part,) = step_scene(*step_between(entry(x, a, b, root), entry(x, b, a, root))).parts
    moved = {node.name: node.places for node in part.nodes if node.status is Status.MOVED}
    assert moved == {"a": (2, 3), "b": (3, 2)}


def test_a_change_to_the_header_alone_is_told():
    scene = step_scene(*step_between(IOTA, IOTA.replace("iotas", "iotas, is_scheduled=true")))
    assert scene.parts == ()
    assert scene.notes == ("The module's header changed: is_scheduled.", "No instruction changed.")


def test_inlining_shows_the_main_computation_first_and_the_removed_one_after():
    timeline = timeline_of(
        FUSED.replace("fusion(y, x), kind=kLoop, calls", "call(y, x), to_apply"), "call-inliner,dce"
    )
    steps = list(timeline)
    main, body = pass_scene(timeline.module, steps).parts
    assert (main.computation, statuses(main)["fusion"]) == ("main", "removed")
    assert body.roots == ("difference", None)
    assert statuses(body) == {"a": "removed", "b": "removed", "difference": "moved"}


def test_a_pass_leaves_out_what_it_made_and_removed_again():
    text = IOTA.replace(
        "wide = f32[4,8] broadcast(count), dimensions={1}",
        "row = f32[1,8] broadcast(count), dimensions={1}\ncube = f32[1,4,8] broadcast(row), dimensions={0,2}\nwide = f32[4,8] reshape(cube)",
    )
    timeline = timeline_of(text, "algsimp")
    steps = list(timeline)
    scene = pass_scene(timeline.module, steps)
    made = {name for step in steps for name in step.added}
    assert len(made) > 1
    assert made & statuses(scene.parts[0]).keys() == set(
        timeline.module.entry["ratio"].operands[1:]
    )
    assert_true_to(scene, parse(text), timeline.module)


def test_a_focus_adds_to_the_step_wherever_it_lies():
    module, step = step_between(FUSED, FUSED.replace("constant(0)", "constant(1)"))
    assert "x" in statuses(step_scene(module, step, context=0, focus=Focus("main", ["x"])).parts[0])
    assert statuses(step_scene(module, step, focus=Focus("body", ["a"])).parts[1]) == {
        "a": "context"
    }


@pytest.mark.parametrize("limit", [3, 150])
def test_scenes_of_a_real_model_are_true_to_both_sides(limit):
    timeline = timeline_of(model_text("diffrax"), None)
    initial, steps = timeline.module.copy(), []
    for step in timeline:
        steps.append(step)
        if step.number % 5 == 0:
            scene, before = step_scene(timeline.module, step, limit), timeline.module.copy()
            step.rewrite.delta.reversed().apply(before)
            assert sum(len(part.nodes) for part in scene.parts) <= limit
            assert_true_to(scene, before, timeline.module)
    assert len(steps) > 20
    assert_true_to(pass_scene(timeline.module, steps, limit), initial, timeline.module)


def test_a_module_folds_its_fusions_and_reducers_until_asked():
    module = parse(FUSED)
    scene = module_scene(module)
    assert [part.computation for part in scene.parts] == ["main"]
    assert scene.parts[0].reducers == {"plus"}
    assert [part.computation for part in with_fusions(scene, module).parts] == ["main", "body"]
    assert with_fusions(scene, module, limit=6).notes == (
        "Too large to expand every fusion: 1 left closed.",
    )


def test_a_reducer_that_one_word_does_not_describe_is_drawn():
    scene = module_scene(parse(FUSED.replace("add(l, r)", "subtract(r, l)")))
    assert [part.computation for part in scene.parts] == ["main", "plus"]


def test_a_computation_past_the_limit_keeps_its_end():
    scene = module_scene(parse(chain(100)), "main", limit=10)
    assert [node.name for node in scene.parts[0].nodes] == [f"n{i}" for i in range(90, 100)]
    assert scene.left_out == 90


def test_scenes_need_no_graphviz():
    code = (
        "import sys, hloviz.render.scene; assert not {'graphviz', 'pygraphviz'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
