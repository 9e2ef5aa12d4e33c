"""Partitioned modules, loops, and shapes that are too large to run."""

import numpy as np
import pytest

from hloviz_core.check.checker import check_modules
from hloviz_core.dump import Dump
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.history.verdicts import StepChecker
from hloviz_core.read import parse
from support.checking import ADD, loop, marked, splat, verdict_on
from support.examples import EXAMPLES
from support.rules import module_of

ROWS = "sharding={devices=[4]<=[4]}"
HALVES = "sharding={devices=[2,2]0,2,1,3 last_tile_dim_replicate}"
ALL_REDUCE = "channel_id=1, use_global_device_ids=true, to_apply=add, replica_groups="


def on_four(body, entry="main", callees=""):
    return parse(f"HloModule m, num_partitions=4\n{ADD}{callees}ENTRY {entry} {{\n{body}\n}}")


def total(size, sharding):
    return on_four(f"""
        x = f32[{size}] parameter(0), {sharding}
        z = f32[] constant(0)
        ROOT r = f32[] reduce(x, z), dimensions={{0}}, to_apply=add, sharding={{replicated}}""")


def partitioned_total(size, sharding, groups, masked_from=None):
    """Each device sums its shard, where `masked_from` is the global size of an uneven array."""
    mask = f"""
        id = u32[] partition-id()
        n = u32[] constant({size})
        o = u32[] multiply(id, n)
        os = u32[{size}] broadcast(o), dimensions={{}}
        i = u32[{size}] iota(), iota_dimension=0
        at = u32[{size}] add(i, os)
        {splat("end", masked_from, f"u32[{size}]")}
        p = pred[{size}] compare(at, end), direction=LT
        zs = f32[{size}] broadcast(z), dimensions={{}}
        m = f32[{size}] select(p, x, zs)"""
    body = f"""
        x = f32[{size}] parameter(0), {sharding}
        z = f32[] constant(0)
        {mask if masked_from else f"m = f32[{size}] copy(x)"}
        s = f32[] reduce(m, z), dimensions={{0}}, to_apply=add
        ROOT r = f32[] {f"all-reduce(s), {ALL_REDUCE}{groups}" if groups else "copy(s)"}"""
    return on_four(body, "main_spmd")


@pytest.mark.parametrize(
    ("whole", "part", "status"),
    [
        ((8, ROWS), (2, ROWS, "{{0,1,2,3}}"), "same"),
        ((8, ROWS), (2, ROWS, ""), "differs"),
        ((7, ROWS), (2, ROWS, "{{0,1,2,3}}", 7), "same"),
        ((7, ROWS), (2, ROWS, "{{0,1,2,3}}"), "differs"),
        ((8, HALVES), (4, HALVES, "{{0,1},{2,3}}"), "same"),
        ((8, HALVES), (4, HALVES, "{{0,2},{1,3}}"), "differs"),
        ((1 << 32, ROWS), (1 << 30, ROWS, "{{0,1,2,3}}"), "same"),
        ((1 << 32, ROWS), (1 << 30, ROWS, "{{0,1},{2,3}}"), "differs"),
        ((1 << 24, ROWS), (1 << 22, ROWS, "{{0,1,2,3}}"), "same"),
        ((1 << 24, ROWS), (1 << 22, ROWS, "{{0,1},{2,3}}"), "differs"),
    ],
)
def test_a_module_against_its_partitioned_form(whole, part, status):
    modules = total(*whole), partitioned_total(*part)
    assert (verdict := check_modules(*modules)).status == status, verdict
    assert check_modules(*modules[::-1]).status == status


def test_inputs_and_witnesses_are_global_arrays():
    modules = total(8, ROWS), partitioned_total(2, ROWS, "{{0,1},{2,3}}")
    arguments = check_modules(*modules).witness.case.arguments()
    assert arguments["arr_0"].shape == (8,)
    assert check_modules(*modules, arguments).status == "differs"
    assert check_modules(*modules, {"x": np.zeros(8, np.float32)}).status == "same"


def test_one_wrong_replica_of_a_result_is_found():
    whole = on_four("x = u32[] parameter(0), sharding={replicated}\nROOT r = u32[] copy(x)")
    part = "x = u32[] parameter(0), sharding={replicated}\nid = u32[] partition-id()\n"
    part += "n = u32[] constant(3)\nq = u32[] divide(id, n)\nROOT r = u32[] add(x, q)"
    assert check_modules(whole, on_four(part, "main_spmd")).witness.device == 3


@pytest.mark.parametrize(("opcode", "status"), [("negate", "same"), ("abs", "differs")])
def test_a_shard_map_against_its_partitioned_form(opcode, status):
    ring = "collective-permute(l), channel_id=1, source_target_pairs={{0,1},{1,2},{2,3},{3,0}}"
    whole = on_four(f"""
        x = f32[8] parameter(0), {ROWS}
        l = f32[2] custom-call(x), custom_call_target="SPMDFullToShardShape", sharding={{manual}}
        c = f32[2] {ring}, sharding={{manual}}
        g = f32[8] custom-call(c), custom_call_target="SPMDShardToFullShape", {ROWS}
        ROOT r = f32[8] negate(g), {ROWS}""")
    part = f"l = f32[2] parameter(0), {ROWS}\nc = f32[2] {ring}\nROOT r = f32[2] {opcode}(c)"
    assert check_modules(whole, on_four(part, "main_spmd")).status == status


@pytest.mark.parametrize("backend", ["gpu", "tpu"])
def test_every_step_of_an_accelerator_dump_is_checked(backend):
    history = History(DumpSource(Dump(EXAMPLES / f"{backend}_ring_matmul.tar.xz"), None))
    cursor, checker = HistoryCursor(history), StepChecker(history)
    statuses = [checker.check(cursor.module, step).status for step in cursor]
    assert set(statuses) <= {"same", "inexact"}
    assert statuses.count("same") > 0.99 * len(statuses)


def test_global_inputs_serve_after_partitioning_too():
    history = History(DumpSource(Dump(EXAMPLES / "gpu_ring_matmul.tar.xz"), None))
    random, parameters = np.random.default_rng(0), history.source.initial.entry.parameters
    inputs = {x.name: random.uniform(-1, 1, x.shape.dims).astype(np.float32) for x in parameters}
    cursor, checker = HistoryCursor(history), StepChecker(history, inputs)
    late = [
        checker.check(cursor.module, s)
        for s in cursor
        if cursor.module.entry.name.endswith("_spmd")
    ]
    assert {verdict.evidence for verdict in late} == {"structure", "given"}
    assert {verdict.status for verdict in late} <= {"same", "inexact"}


def hoisted(value):
    """A loop that adds sin(y) on each trip, and one that is handed `value` of y instead."""
    shape = "f32[4096,8192]"
    text = loop(f"e = {shape} get-tuple-element(s), index=2\n-k = {shape} sine(e)\n+k = {shape} copy(e)\nr = {shape} add(v, k)", shape, trips=1000)  # fmt: skip
    text = text.replace(f"(s32[], {shape})", f"(s32[], {shape}, {shape})").replace(
        "(j, r)", "(j, r, e)"
    )
    outside = f"y = {shape} parameter(1)\n-h = {shape} copy(y)\n+h = {shape} {value}(y)\nzero ="
    return text.replace("zero =", outside).replace("(zero, x)", "(zero, x, h)")


def test_a_large_loop_is_proved_by_induction():
    verdict = verdict_on(hoisted("sine"))
    assert (verdict.status, verdict.evidence) == ("same", "structure")


def test_a_wrong_value_in_a_large_loop_is_followed_on_shrunken_shapes():
    verdict = verdict_on(hoisted("cosine"))
    assert (verdict.status, "on shrunken shapes" in verdict.reason) == ("differs", True), verdict


BIG = "x = f32[32768,8192] parameter(0)\ni = s32[16384,1] parameter(1)\n"
TAKE = "f32[16384,8192] gather(x, {}), offset_dims={{1}}, collapsed_slice_dims={{0}}, start_index_map={{0}}, index_vector_dim=1, slice_sizes={{1,8192}}"


@pytest.mark.parametrize(
    ("last", "status"), [(32767, "same"), (32766, "differs"), (16383, "differs")]
)
def test_a_clamp_before_a_large_gather(last, status):
    clamp = f"+lo = s32[] constant(0)\n+hi = s32[] constant({last})\n+j = s32[16384,1] clamp(lo, i, hi)\n"
    verdict = verdict_on(f"{BIG}{clamp}-r = {TAKE.format('i')}\n+r = {TAKE.format('j')}")
    assert (verdict.status, "shrunken shapes" in verdict.reason) == (status, True), verdict


def test_a_constant_that_stands_for_a_size_is_not_blamed_on_shrunken_shapes():
    shape = "f32[4096,8388608]"
    text = f"""{ADD}x = f32[4096] parameter(0)
        z = f32[] constant(0)
        -b = {shape} broadcast(x), dimensions={{0}}
        -r = f32[4096] reduce(b, z), dimensions={{1}}, to_apply=add
        +n = f32[] constant(8388608)
        +ns = f32[4096] broadcast(n), dimensions={{}}
        +r = f32[4096] multiply(x, ns)"""
    verdict = check_modules(*map(module_of, marked(text)))
    assert (verdict.status, "may rely on the real sizes" in verdict.reason) == ("unchecked", True)


def test_one_wrong_row_is_not_cleared_by_a_sample_further_on():
    shape = "f32[65537,512]"
    text = "x = f32[65536,512] parameter(0)\n-c = f32[] constant(0)\n+c = f32[] constant(1)\n"
    text += f"p = {shape} pad(x, c), padding=0_1x0_0\nt = f32[512,65537] transpose(p), dimensions={{1,0}}\n"
    assert verdict_on(text + "r = f32[33554944] reshape(t)").status == "differs"
