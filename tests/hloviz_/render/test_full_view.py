"""What the cards of the full view say, and where a step's cards stand."""

from dataclasses import replace
from pathlib import Path

import pytest

import hloviz
from hloviz.render import palette
from hloviz.render.changes import Status
from hloviz.render.picture import draw_scene
from hloviz.render.scene import pass_scene, step_scene
from hloviz_core.match.correspondence import Correspondence, Place
from support.pictures import FUSED, Svg, box_of, chain, edges_through_titles, lines_of, step_between

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"


def card(text, name):
    return lines_of(Svg(hloviz.draw(hloviz.parse(text))).groups("node")[name])


def sides(before, after, name, **account):
    picture = Svg(draw_scene(step_scene(*step_between(before, after, **account))))
    return [picture.groups("node", side)[name] for side in ("before", "after")]


def bold(group):
    return [x.text for x in group.findall("{*}text")[1:-1] if x.get("font-weight") == "bold"]


def entry(*lines):
    return "ENTRY main { x = f32[4] parameter(0)\n" + "\n".join(lines) + "}"


@pytest.mark.parametrize("backend", ["gpu", "tpu"])
def test_a_real_compile_has_axes_and_lines_and_leaves_configuration_to_tooltips(backend):
    picture = Svg(hloviz.draw(EXAMPLES / f"{backend}_ring_matmul.tar.xz", expand_fusions=True))
    for wanted in (
        "all-reduce maximum",
        "over ring",
        "16.4 kB · ring_matmul.py:21",
        "fusion of dot",
    ):
        assert wanted in picture.text
    tooltips = " ".join(each.text for each in picture.root.findall(".//{*}title"))
    for hidden in ("backend_config", "channel_id", "calls=", "kind=", "replica_groups"):
        assert (hidden in picture.text, hidden in tooltips) == (False, True)
    assert not [name for name in picture.groups("cluster") if name.startswith("region_2")]
    assert not edges_through_titles(picture)


def test_an_asynchronous_wrapper_is_drawn_as_what_it_wraps():
    picture = Svg(hloviz.draw(EXAMPLES / "gpu_ring_matmul.tar.xz"))
    for stage in ("start", "done"):
        group = picture.groups("node")[f"fusion-{stage}"]
        assert lines_of(group)[1].startswith(f"async-{stage} of all-reduce maximum")
        assert group.find("{*}rect").get("fill") == palette.FAMILIES["communication"].tint


def test_a_sharding_is_given_in_the_axes_of_the_mesh():
    sharding = "{mesh['data'=2,'model'=2], [{'model'}, {}]}"
    assert (
        card(f"ENTRY e {{ x = f32[4,4] parameter(0), sharding={sharding} }}", "x")[2]
        == "sharding (model, –)"
    )


@pytest.mark.parametrize(
    ("body", "head"),
    [
        ('ROOT s = f32[] add(l, r), backend_config={"flags":[]}', "reduce add f32[]"),
        (
            "a = f64[] convert(l)\n b = f64[] convert(r)\n c = f64[] add(a, b)\n ROOT s = f32[] convert(c)",
            "reduce add in f64 f32[]",
        ),
        ("ROOT s = f32[] subtract(r, l)", "reduce f32[]"),
    ],
)
def test_only_a_simple_reducer_is_a_word(body, head):
    assert card(FUSED.replace("ROOT s = f32[] add(l, r)", body), "total")[1] == head


def test_a_change_deep_in_a_tuple_or_a_configuration_shows_on_the_card():
    def version(last, tile):
        shape = ", ".join(["f32[1000,1000]"] * 9 + [last])
        config = f'{{"a":[],"padding":"{"x" * 200}","tile":{tile}}}'
        return entry(
            f'ROOT c = ({shape}) custom-call(x), custom_call_target="f", backend_config={config}'
        )

    before, after = sides(version("f32[8]", 128), version("bf16[8]", 256), "c")
    assert bold(before)[:2] == ["tuple of 10", "{9}: f32[8]"]
    assert bold(after)[:2] == ["tuple of 10", "{9}: bf16[8]"]
    assert ("".join(bold(before))[-11:], "".join(bold(after))[-11:]) == (
        '"tile":128}',
        '"tile":256}',
    )


def test_an_attribute_that_only_one_side_has_is_named_on_both():
    texts = (entry(f"ROOT n = f32[4] negate(x){more}") for more in ("", ", sharding={replicated}"))
    assert list(map(bold, sides(*texts, "n"))) == [["no sharding"], ["sharding replicated"]]


def test_what_replaces_a_card_stands_in_its_place():
    texts = (
        entry(f"{op} = f32[4] {op}(x)", f"ROOT end = f32[4] negate({op})")
        for op in ("sine", "tanh")
    )
    picture = Svg(draw_scene(step_scene(*step_between(*texts))))
    assert picture.boxes(side="before")["sine"] == picture.boxes(side="after")["tanh"]


def test_a_side_with_nothing_on_it_takes_little_room():
    picture = Svg(
        draw_scene(
            step_scene(
                *step_between(
                    chain(5).replace("ENTRY main", "dead") + entry(), entry(), computation="dead"
                )
            )
        )
    )
    before, after = (box_of(picture.groups("side")[side])[2] for side in ("before", "after"))
    assert after < before / 2


def test_wide_sides_stand_one_below_the_other():
    users = [f"user_with_a_long_name_{i} = f32[4] sine(x)" for i in range(6)]
    picture = Svg(
        draw_scene(step_scene(*step_between(entry(*users), entry(*users).replace("sine", "tanh"))))
    )
    before, after = (box_of(picture.groups("side")[side]) for side in ("before", "after"))
    assert (after[0], after[1] > before[1] + before[3]) == (before[0], True)


def moving(old, new, number=1):
    texts = (
        entry(f"{name} = f32[4] sine(x)", f"ROOT end = f32[4] negate({name})")
        for name in (old, new)
    )
    links = Correspondence(moved={Place("main", new): Place("main", old)})
    module, step = step_between(*texts, correspondence=links)
    return module, replace(step, number=number)


def test_what_only_moved_is_dimmed():
    picture = Svg(draw_scene(step_scene(*moving("a", "b"))))
    old, new = picture.groups("node", "before")["a"], picture.groups("node", "after")["b"]
    assert {each.get("class") for each in (old, new)} == {"node moved"}
    assert {each.get("fill") for each in new.findall("{*}text")[:-1]} == {palette.MUTED}
    assert "was a" in lines_of(new)
    assert not {"added", "removed"} & set(lines_of(picture.groups("legend")[None]))


def test_a_pass_chains_what_its_steps_moved():
    (_, first), (module, second) = moving("a", "b"), moving("b", "c", 2)
    nodes = {node.name: node for node in pass_scene(module, [first, second]).parts[0].nodes}
    assert (nodes["a"].status, nodes["c"].status) == (Status.MOVED, Status.MOVED)
    assert (nodes["c"].origin, "b" in nodes) == (("main", "a"), False)


def test_many_moved_instructions_do_not_crowd_out_an_edit():
    links = Correspondence(
        moved={Place("main", f"m{i}"): Place("main", f"n{i}") for i in range(999)}
    )
    after = chain(1000, "m").replace("negate(m998)", "sine(m998)")
    scene = step_scene(*step_between(chain(1000), after, correspondence=links))
    statuses = {node.name: node.status for node in scene.parts[0].nodes}
    assert (statuses["n999"], statuses["m999"], statuses["m998"]) == (
        Status.REMOVED,
        Status.ADDED,
        Status.MOVED,
    )
    assert (scene.left_out, scene.notes) == (0, ("Not shown: 975 instructions that only moved.",))


def test_no_edge_runs_through_the_title_of_a_frame_that_many_enter():
    parameters = "\n".join(f"p{i} = f32[4] parameter({i})" for i in range(8))
    names = ", ".join(f"p{i}" for i in range(8))
    module = hloviz.parse(f"""a_fused_computation_with_a_long_name {{ {parameters}
          ROOT all = f32[32] concatenate({names}), dimensions={{0}} }}
        ENTRY e {{ {parameters}
          ROOT f = f32[32] fusion({names}), kind=kLoop, calls=a_fused_computation_with_a_long_name }}""")
    picture = Svg(hloviz.draw(module, expand_fusions=True))
    assert lines_of(*picture.groups("cluster").values()) == ["a_fused_computation_with_a_long_name"]
    assert not edges_through_titles(picture)


def test_a_very_wide_user_names_the_operand_that_was_swapped():
    values = [f"v{i} = f32[] constant({i})" for i in range(1000)]
    root = f"ROOT all = tuple({', '.join(f'v{i}' for i in range(999))})"
    module, step = step_between(entry(*values, root), entry(*values, root.replace("v700", "v999")))
    scene = step_scene(module, step, limit=1)
    assert len(scene.parts[0].outside) < 200
    after = lines_of(Svg(draw_scene(scene)).groups("node", "after")["all"])
    assert after[-4:-1] == ["700 ← v999 = 999", "0 ← v0 = 0", "← 997 more operands"]
