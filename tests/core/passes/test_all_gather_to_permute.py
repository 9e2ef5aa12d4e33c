import numpy as np
import pytest

from hloviz_core.interpret.machine import evaluate
from support.rules import assert_declines, module_of, run
from support.xla_run import xla_results

PASS = "all-gather-to-collective-permute-simplifier"
REVERSED = "{{0,3},{1,2},{2,1},{3,0}}"


def hlo(
    table="6,4,2,0",
    groups="{{0,1,2,3}}",
    header="",
    shard="f32[2,3]",
    gathered="f32[8,3]",
    dimension=0,
    ids=", channel_id=7, use_global_device_ids=true",
    offset="s32[] reshape(lookup)",
    more="",
    cut="f32[2,3] dynamic-slice(gather, offset, zero), dynamic_slice_sizes={2,3}",
):
    return f"""HloModule m{header}
    ENTRY main {{
      x = {shard} parameter(0)
      gather = {gathered} all-gather(x), replica_groups={groups}, dimensions={{{dimension}}}{ids}
      id = u32[] partition-id()
      table = s32[{table.count(",") + 1}] constant({{{table}}})
      lookup = s32[1] dynamic-slice(table, id), dynamic_slice_sizes={{1}}
      zero = s32[] constant(0)
      {more}
      offset = {offset}
      ROOT cut = {cut}
    }}"""


def through(shape, indices, sizes):
    return {
        "more": f"view = f32[{shape}] reshape(gather)",
        "cut": f"f32[{sizes}] dynamic-slice(view, {indices}), dynamic_slice_sizes={{{sizes}}}",
    }


TWO_GROUPS = {"gathered": "f32[4,3]", "table": "2,2,0,0"}
COLUMNS = {"gathered": "f32[2,12]", "dimension": 1}
SCALED = "two = s32[1] constant({2})\n scaled = s32[1] multiply(two, lookup)"


@pytest.mark.parametrize(
    ("options", "pairs"),
    [
        ({}, REVERSED),
        ({"header": ", num_partitions=4"}, REVERSED),
        ({"table": "2,4,6,0"}, "{{0,3},{1,0},{2,1},{3,2}}"),
        ({"table": "0,4,2,6"}, "{{0,0},{1,2},{2,1},{3,3}}"),
        ({"table": "0,2,4,6", "groups": "{{3,2,1,0}}"}, REVERSED),
        ({"table": "99,4,2,-5"}, REVERSED),
        ({"table": "3,2,1,0", "more": SCALED, "offset": "s32[] reshape(scaled)"}, REVERSED),
        (
            {
                "table": "262,4,2,0",
                "more": "s = s32[] reshape(lookup)\n b = s8[] convert(s)",
                "offset": "s32[] convert(b)",
            },
            REVERSED,
        ),
        ({"groups": "[1,4]<=[4]"}, REVERSED),
        ({**TWO_GROUPS, "groups": "{{0,2},{1,3}}"}, "{{0,2},{1,3},{2,0},{3,1}}"),
        ({**TWO_GROUPS, "groups": "[2,2]<=[2,2]T(1,0)"}, "{{0,2},{1,3},{2,0},{3,1}}"),
        ({**TWO_GROUPS, "groups": "mesh['a'=2,'b'=2] {'a'}"}, "{{0,2},{1,3},{2,0},{3,1}}"),
        (
            {
                **COLUMNS,
                "table": "9,6,3,0",
                "cut": "f32[2,3] dynamic-slice(gather, zero, offset), dynamic_slice_sizes={2,3}",
            },
            REVERSED,
        ),
        (
            {"cut": "f32[2,3] dynamic-slice(gather, offset, offset), dynamic_slice_sizes={2,3}"},
            REVERSED,
        ),
        (through("8,3", "offset, zero", "2,3"), REVERSED),
        ({**through("4,6", "offset, zero", "1,6"), "table": "3,2,1,0"}, REVERSED),
        (
            {**through("2,4,3", "zero, offset, zero", "2,1,3"), **COLUMNS, "table": "3,2,1,0"},
            REVERSED,
        ),
        ({"shard": "f32[2,3]{0,1}"}, REVERSED),
    ],
)
def test_every_device_keeps_its_result(options, pairs):
    text = hlo(**options)
    module = run(PASS, text).module
    (permute,) = [each for each in module.entry if each.facts.collective]
    assert (permute.opcode, permute.operands) == ("collective-permute", ("x",))
    assert (permute.channel_id, permute.attributes["source_target_pairs"]) == (7, pairs)
    shards = np.arange(1, 25, dtype=np.float32).reshape(4, 2, 3)
    np.testing.assert_array_equal(evaluate(module, [shards]), evaluate(module_of(text), [shards]))


def test_xla_agrees_that_self_pairs_are_needed():
    before = hlo(table="4,2,6,0", header=", num_partitions=4")
    after = str(run(PASS, before).module)
    shards = np.arange(1, 25, dtype=np.float32).reshape(4, 2, 3)
    expected, kept, dropped = (
        xla_results(text, [shards], partitions=4)[0]
        for text in (before, after, after.replace("{1,1},", ""))
    )
    np.testing.assert_array_equal(kept, expected)
    assert expected[1].all()
    assert not dropped[1].any()


@pytest.mark.parametrize(
    ("options", "because"),
    [
        ({"more": "other = f32[8,3] abs(gather)"}, "gather has several users"),
        (
            {
                **through("8,3", "offset, zero", "2,3"),
                "more": "view = f32[8,3] reshape(gather)\n o = f32[8,3] abs(view)",
            },
            "view has several users",
        ),
        ({"header": ", replica_count=2, num_partitions=2"}, "2 replicas"),
        (
            {"groups": "[1,1000000000]<=[1000000000]", "gathered": "f32[2000000000,3]"},
            "more than 262,144 partitions",
        ),
        ({"ids": ""}, "global device ids"),
        ({"ids": ", channel_id=7"}, "global device ids"),
        ({"table": "6,4,4,0"}, "partitions 1 and 2 both take shard 2"),
        ({"table": "6,4,2"}, "partitions 2 and 3 both take shard 1"),
        ({"table": "6,3,2,0"}, "partition 1 starts inside shard 1"),
        ({"offset": "s32[] parameter(1)"}, "offset is parameter"),
        (
            {"cut": "f32[1,3] dynamic-slice(gather, offset, zero), dynamic_slice_sizes={1,3}"},
            "not one shard",
        ),
        (through("2,12", "zero, offset", "2,3"), "cuts across the shards"),
        ({**through("8,3", "offset, zero", "2,3"), **COLUMNS}, "cuts across the shards"),
        (
            {"more": "after = s32[] abs(zero), control-predecessors={gather}"},
            "control dependencies",
        ),
    ],
)
def test_near_misses(options, because):
    assert_declines(PASS, hlo(**options), because)


def test_fusions_are_left_alone():
    caller = (
        "ENTRY e {\n p = f32[2,3] parameter(0)\n f = f32[2,3] fusion(p), kind=kLoop, calls=main\n}"
    )
    assert_declines(PASS, hlo().replace("ENTRY ", "") + "\n" + caller, "body of fusion", at="cut")
