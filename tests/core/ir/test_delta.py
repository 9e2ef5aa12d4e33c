import random

import networkx as nx
import pytest

from hloviz_core.errors import HloError
from hloviz_core.ir import NO_ATTRIBUTES, Computation, Editor, Instruction, Shape
from hloviz_core.ir.graph import build_graph
from hloviz_core.ir.wide import WIDE, with_operand_replaced
from hloviz_core.read import parse
from support import samples

SCALAR = Shape.array("f32")


def state(module):
    graphs = {
        name: ({n: dict(data) for n, data in c.graph.nodes.items()}, set(c.graph.edges(keys=True)))
        for name, c in module.computations.items()
    }
    for name, c in module.computations.items():
        assert all(c.successors(n) == c.graph.succ[n].keys() for n in graphs[name][0])
    callers = {name: [i.name for _, i in module.callers(name)] for name in module.computations}
    return str(module), module.header, graphs, callers


def edit_at_random(editor, rng):
    home = editor.module.entry
    names = [each.name for each in home]
    target = rng.choice(names)
    earlier = names[: names.index(target) + 1]
    match rng.randrange(6):
        case 0:
            operands = tuple(rng.choices(earlier, k=rng.randint(0, 3)))
            attributes = NO_ATTRIBUTES.with_control_predecessors(tuple(earlier[-1:]))
            new = Instruction(editor.fresh_name("new"), "tuple", SCALAR, operands, attributes)
            editor.put(home.name, new, home.ranks[target])
        case 1 if len(earlier) > 1:
            old = home[target]
            editor.put(home.name, old.rewired({n: rng.choice(earlier[:-1]) for n in old.operands}))
        case 2 if not home.graph.succ[target] and target != home.root.name:
            editor.remove(home.name, target)
        case 3:
            editor.set_root(home.name, target)
        case 4:
            editor.put(home.name, home[target], rng.uniform(-1, 9))
        case 5:
            name = editor.fresh_name("callee")
            editor.add_computation(Computation.of(name, [Instruction("p", "iota", SCALAR)]))
            attributes = NO_ATTRIBUTES.updated({"to_apply": f"%{name}"})
            old = home[target]
            editor.put(home.name, Instruction(target, "call", SCALAR, old.operands, attributes))
            for callee in old.callees:
                editor.remove_computation(callee)


@pytest.mark.parametrize("seed", range(25))
def test_deltas_replay_and_reverse_exactly_and_the_graph_follows(seed):
    rng = random.Random(seed)
    module = parse(samples.CLEAN)
    follower, states, deltas = module.copy(), [state(module)], []
    for _ in range(12):
        editor = Editor(module)
        for _ in range(rng.randint(1, 4)):
            edit_at_random(editor, rng)
        deltas.append(editor.delta())
        states.append(state(module))
        assert nx.utils.graphs_equal(module.entry.graph, build_graph(list(module.entry)))
    assert state(follower) == states[0]
    for delta, expected in zip(deltas, states[1:], strict=True):
        delta.apply(follower)
        assert state(follower) == expected
    for delta, expected in zip(reversed(deltas), reversed(states[:-1]), strict=True):
        delta.reversed().apply(module)
        assert state(module) == expected


def test_a_delta_holds_only_the_net_change():
    module = parse(samples.CLEAN)
    editor = Editor(module)
    editor.put("main", Instruction("brief", "iota", SCALAR), 0)
    editor.remove("main", "brief")
    editor.put("main", module.entry["zero"]._replace(literal="1"))
    editor.put("main", module.entry["hops"], 99)
    (edit,) = editor.delta().edits
    assert (edit.removed, edit.added, edit.changed) == ([], [], ["zero"])
    editor.roll_back()
    assert str(module) == samples.CLEAN


def test_the_graph_has_an_edge_for_each_operand_and_control_dependency():
    module = parse(samples.CLEAN.replace("multiply(%mash, %hops)", "multiply(%mash, %mash)"))
    graph = module.entry.graph
    assert isinstance(graph, nx.MultiDiGraph)
    assert set(graph.in_edges("beer", keys=True)) == {
        ("mash", "beer", 0),
        ("mash", "beer", 1),
        ("zero", "beer", "control"),
    }
    assert graph.nodes["mash"] == {"opcode": "reduce", "shape": Shape.array("f32", [4])}
    assert [user.name for user in module.entry.users("zero")] == ["mash"]


def test_finding_an_instruction_by_what_a_user_types():
    module = parse(samples.CLEAN)
    assert [module.find(name)[1].name for name in ("%mash", "plus/x")] == ["mash", "x"]
    with pytest.raises(HloError, match="Did you mean mash"):
        module.find("mesh")


def test_edits_of_a_wide_instruction_share_their_operands_and_can_be_undone():
    count = 2 * WIDE
    lines = "".join(f"u{i} = f32[] negate(x)\n" for i in range(count))
    names = ", ".join(f"u{i % (count - 1)}" for i in range(count))  # u0 comes twice
    module = parse(f"ENTRY e {{\nx = f32[] parameter(0)\n{lines}t = tuple({names})\n}}")
    home, states, deltas = module.entry, [], []
    assert list(home.successors("u0")) == ["t"]
    for old, new in [*((f"u{i}", "x") for i in range(0, count, 50)), ("x", "u1")]:
        states.append(home["t"].operands)
        editor = Editor(module)
        editor.put("e", with_operand_replaced(home["t"], old, new))
        assert home["t"].operands == tuple(new if each == old else each for each in states[-1])
        assert "t" in home.successors(new)
        assert "t" not in home.successors(old)
        deltas.append(editor.delta())
    first, second = (each.edits[0].after.instructions["t"].chunks for each in deltas[:2])
    assert first[1] is second[1]
    for delta, state in zip(reversed(deltas), reversed(states), strict=True):
        delta.reversed().apply(module)
        assert home["t"].operands == state
        assert {name for name in home.instructions if "t" in home.successors(name)} == set(state)


def test_copies_share_the_index_of_users_but_not_its_changes():
    first = parse("ENTRY e {\n a = f32[] parameter(0)\n b = f32[] sine(a)\n c = f32[] add(a, b)\n}")
    assert first.entry.successors("a") == {"b", "c"}
    second = first.copy()
    third = second.copy()
    Editor(first).put("e", first.entry["c"]._replace(operands=("b", "b")))
    Editor(second).put("e", second.entry["b"]._replace(name="d"), 1.5)
    assert [each.entry.successors("a") for each in (first, second, third)] == [
        {"b"},
        {"b", "c", "d"},
        {"b", "c"},
    ]
