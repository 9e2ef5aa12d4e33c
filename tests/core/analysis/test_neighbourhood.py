from hloviz_core.analysis.neighbourhood import between, dependencies, dependents, in_order, nearest
from hloviz_core.read import parse
from support.pictures import chain

DIAMOND = parse("""ENTRY main {
  x = f32[] parameter(0)
  y = f32[] parameter(1)
  left = f32[] negate(x)
  right = f32[] add(x, y)
  aside = f32[] sine(y), control-predecessors={left}
  ROOT join = f32[] multiply(left, right)
}""").entry


def test_nearest_grows_outwards_from_the_seeds():
    long = parse(chain(5000)).entry
    assert nearest(long, ["n2500"], 5) == ["n2500", "n2499", "n2501", "n2498", "n2502"]
    assert len(nearest(long, ["n0"], 10_000)) == 5000


def test_a_greater_limit_only_adds_names():
    everything = nearest(DIAMOND, ["left"], 99)
    assert set(everything) == set(DIAMOND.instructions)
    for limit in range(7):
        assert nearest(DIAMOND, ["left"], limit) == everything[:limit]


def test_a_much_used_operand_does_not_crowd_out_the_chain():
    users = "\n".join(f"u{i} = f32[] negate(one)" for i in range(500))
    home = parse(f"""ENTRY main {{
      one = f32[] constant(1)
      {users}
      a = f32[] sine(one)
      b = f32[] sine(a)
      c = f32[] sine(b)
      d = f32[] sine(c)
      ROOT e = f32[] sine(d)
    }}""").entry
    assert set(nearest(home, ["a"], 6)) == {"one", "a", "b", "c", "d", "e"}


def test_seeds_that_are_not_there_are_passed_over():
    assert nearest(DIAMOND, ["gone", "join"], 1) == ["join"]


def test_dependencies_and_dependents_follow_control_edges_too():
    assert dependencies(DIAMOND, "aside") == {"aside", "y", "left", "x"}
    assert dependents(DIAMOND, "left") == {"left", "aside", "join"}


def test_between_holds_every_path_in_either_direction():
    assert between(DIAMOND, "x", "join") == {"x", "left", "right", "join"}
    assert between(DIAMOND, "join", "y") == {"y", "right", "join"}
    assert between(DIAMOND, "left", "right") == set()


def test_in_order_puts_operands_first():
    assert in_order(DIAMOND, {"join", "x", "right"}) == ["x", "right", "join"]
