"""Collectives, against XLA's CPU backend on eight devices wherever it has them."""

import numpy as np
import pytest

from hloviz_core.interpret.machine import CannotRun
from hloviz_core.read import parse
from support.values import assert_same, our_results, typed
from support.xla_run import xla_results

ADD = "add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }"
X = np.arange(8 * 16, dtype=np.float32).reshape(8, 8, 2)

# On 2 replicas of 4 partitions: the attributes of each mode, and the size of its groups.
CROSS_REPLICA = [("replica_groups={{1,0}}", 2), ("replica_groups={}", 2)]
CROSS_PARTITION = [
    ("channel_id=1, replica_groups={{3,0},{1,2}}", 2),
    ("channel_id=1, replica_groups={{2,0,3,1}}", 4),
]
BOTH = [("channel_id=1, replica_groups={{1},{0}}", 4), ("channel_id=1, replica_groups={{1,0}}", 8)]
FLATTENED = [
    ("channel_id=1, use_global_device_ids=true, replica_groups={{7,0,2,5},{1,6,3,4}}", 4),
    ("channel_id=1, use_global_device_ids=true, replica_groups=[4,2]<=[2,4]T(1,0)", 2),
]


def module(body, computations=ADD, replicas=2, partitions=4):
    header = f"HloModule m, replica_count={replicas}, num_partitions={partitions}"
    return str(
        parse(f"{header}\n{computations}\nENTRY main {{\nx = f32[8,2] parameter(0)\n{body}\n}}")
    )


def check(text, arguments=(X,), replicas=2, partitions=4):
    theirs = xla_results(text, arguments, replicas=replicas, partitions=partitions)
    assert_same(our_results(text, arguments), theirs, note=text)


@pytest.mark.parametrize(("groups", "size"), CROSS_REPLICA + BOTH + FLATTENED)
def test_gathering_and_reducing(groups, size):
    check(
        module(f"""
        gathered = f32[8,{2 * size}] all-gather(x), dimensions={{1}}, {groups}
        summed = f32[8,2] all-reduce(x), to_apply=add, {groups.replace("id=1", "id=2")}
        scattered = f32[{8 // size},2] reduce-scatter(x), dimensions={{0}}, to_apply=add, {groups.replace("id=1", "id=3")}
        ROOT all = tuple(gathered, summed, scattered)""")
    )


@pytest.mark.parametrize(("groups", "size"), CROSS_REPLICA[:1] + CROSS_PARTITION)
def test_all_to_all(groups, size):
    check(module(f"ROOT r = f32[8,2] all-to-all(x), dimensions={{0}}, {groups}"))
    rows = "\n".join(
        f"r{i} = f32[1,2] slice(x), slice={{[{i}:{i + 1}], [0:2]}}" for i in range(size)
    )
    shape, names = ", ".join(["f32[1,2]"] * size), ", ".join(f"r{i}" for i in range(size))
    check(module(f"{rows}\nROOT r = ({shape}) all-to-all({names}), {groups}"))


@pytest.mark.parametrize(
    "pairs",
    [
        "source_target_pairs={{0,1}}",
        "source_target_pairs={{0,1},{1,0}}",
        "channel_id=1, source_target_pairs={{0,2},{2,3},{1,1}}",
    ],
)
def test_collective_permute(pairs):
    check(module(f"ROOT r = f32[8,2] collective-permute(x), {pairs}"))


def test_device_ids():
    check(module("r = u32[] replica-id()\np = u32[] partition-id()\nROOT all = tuple(r, p)"))


def test_several_operands():
    check(
        module(
            "y = f32[8,2] negate(x)\nROOT r = (f32[8,2], f32[8,2]) all-reduce(x, y), replica_groups={}, to_apply=add"
        )
    )


@pytest.mark.parametrize("element_type", ["bf16", "f16", "s8"])
def test_narrow_sums_round_as_in_xla(element_type):
    text = module(
        "ROOT r = f32[8,2] all-reduce(x), replica_groups={}, to_apply=add", replicas=8, partitions=1
    )
    x = typed(np.random.default_rng(0).random(X.shape) * 100, element_type)
    ours, theirs = (
        run(text.replace("f32", element_type), [x])
        for run in (our_results, lambda *job: xla_results(*job, replicas=8))
    )
    assert_same(ours, theirs, ulps=2 if element_type == "f16" else 0)


RING = """
rotate { v = f32[8,2] parameter(0)
  ROOT moved = f32[8,2] collective-permute(v), channel_id=1, source_target_pairs={{0,1},{1,2},{2,3},{3,0}} }
body { s = (u32[], f32[8,2]) parameter(0)
  i = u32[] get-tuple-element(s), index=0
  v = f32[8,2] get-tuple-element(s), index=1
  moved = f32[8,2] call(v), to_apply=rotate
  one = u32[] constant(1)
  ROOT next = (u32[], f32[8,2]) tuple(u32[] add(i, one), f32[8,2] add(v, moved)) }
condition { s = (u32[], f32[8,2]) parameter(0)
  i = u32[] get-tuple-element(s), index=0
  three = u32[] constant(3)
  ROOT more = pred[] compare(i, three), direction=LT }"""


def test_in_a_call_in_a_loop_whose_length_differs_by_replica():
    body = """start = u32[] replica-id()
        state = (u32[], f32[8,2]) tuple(start, x)
        ROOT loop = (u32[], f32[8,2]) while(state), condition=condition, body=body"""
    check(module(body, RING))


def branches(first, second):
    computations = f"""{ADD}
        first {{ v = f32[8,2] parameter(0) ROOT r = f32[8,2] {first} }}
        second {{ v = f32[8,2] parameter(0) ROOT r = f32[8,2] {second} }}"""
    body = """id = u32[] replica-id()
        index = s32[] convert(id)
        ROOT r = f32[8,2] conditional(index, x, x), branch_computations={first, second}"""
    return module(body, computations)


WITHIN_REPLICA = "all-reduce(v), channel_id=1, replica_groups={{0},{1}}, to_apply=add"
ACROSS_REPLICAS = "all-reduce(v), replica_groups={{0,1}}, to_apply=add"


def test_in_a_branch_that_only_some_devices_take():
    check(branches(WITHIN_REPLICA, "negate(v)"))


def test_devices_meet_from_different_branches():
    (found,) = our_results(branches(ACROSS_REPLICAS, ACROSS_REPLICAS), [X])
    np.testing.assert_array_equal(found, np.tile(X[:4] + X[4:], (2, 1, 1)))


def test_a_device_that_never_comes_is_a_deadlock():
    with pytest.raises(CannotRun, match="deadlock: device 0 waits at r for device 4"):
        our_results(branches(ACROSS_REPLICAS, "negate(v)"), [X])


@pytest.mark.parametrize(
    ("groups", "sources"),
    [
        ("replica_groups={{1,0}}", [4, 5, 6, 7] * 2),
        ("channel_id=1, replica_groups={{2,0}}", [2, None, 2, None, 6, None, 6, None]),
    ],
)
def test_collective_broadcast(groups, sources):
    """The CPU backend has none to compare with."""
    (found,) = our_results(module(f"ROOT r = f32[8,2] collective-broadcast(x), {groups}"), [X])
    np.testing.assert_array_equal(found, [0 * X[0] if s is None else X[s] for s in sources])


@pytest.mark.parametrize(
    ("opcode", "held", "shape", "attributes"),
    [
        ("all-gather", "(f32[8,2], f32[16,2])", "f32[16,2]", "dimensions={0}, replica_groups={}"),
        ("all-reduce", "f32[8,2]", "f32[8,2]", "replica_groups={}, to_apply=add"),
        (
            "collective-permute",
            "(f32[8,2], f32[8,2], u32[], u32[])",
            "f32[8,2]",
            "source_target_pairs={{0,1}}",
        ),
        (
            "reduce-scatter",
            "((f32[8,2]), f32[4,2])",
            "f32[4,2]",
            "dimensions={0}, replica_groups={}, to_apply=add",
        ),
    ],
)
def test_an_async_pair_is_the_plain_collective(opcode, held, shape, attributes):
    pair = module(
        f"start = {held} {opcode}-start(x), {attributes}\nROOT done = {shape} {opcode}-done(start)"
    )
    plain = module(f"ROOT r = {shape} {opcode}(x), {attributes}")
    assert_same(our_results(pair, [X]), xla_results(plain, [X], replicas=2, partitions=4))


@pytest.mark.parametrize(
    ("instruction", "cause"),
    [
        (
            "all-reduce(x), replica_groups={{0}}, to_apply=add",
            "device 4 is in none of its replica groups",
        ),
        ("all-reduce(x), replica_groups={{0,1,2}}, to_apply=add", "--replica-count"),
        ("collective-permute(x), source_target_pairs={{0,5}}", "--replica-count"),
        ("collective-permute(x), source_target_pairs={{0,1},{1,1}}", "target"),
    ],
)
def test_groups_that_do_not_fit_the_devices(instruction, cause):
    with pytest.raises(CannotRun, match=cause):
        our_results(module(f"ROOT r = f32[8,2] {instruction}"), [X])
