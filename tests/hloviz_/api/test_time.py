"""Predicted time. The device has round figures, so that each answer can be worked out by hand."""

import json
import shutil
import tarfile

import pytest
from pytest import approx  # noqa: PT013

import hloviz
from hloviz_core.cost.durations import KernelTimer
from hloviz_core.cost.hardware import HARDWARE
from hloviz_core.cost.table import ChargeTable
from hloviz_core.provenance.costs import ChargedCursor
from hloviz_core.timing.lanes import Lane
from support.cli import run
from support.examples import GPU_DUMP, TPU_DUMP
from support.shared import dumps_in_shared, records, shared

ROUND = """
flops_8 = 8e6\nflops_16 = 4e6\nflops_32 = 2e6\nflops_32_highest = 1e6\nflops_64 = 0.5e6
vector_flops = 1e4\nmemory_bandwidth = 1e6\nhost_bandwidth = 1e4
link_bandwidth = 1e4\nbetween_hosts_bandwidth = 1e3\ndevices_per_host = 2
launch_seconds = 0.001\ncollective_seconds = 0
compute_efficiency = 1\nmemory_efficiency = 1\nlink_efficiency = 1
"""
HELPERS = """
add { a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b) }
cond { s = f32[50,50] parameter(0)\n ROOT c = pred[] constant(true) }
"""
DOT = "dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
PRODUCT = 0.001 + 2 * 50**3 / 2e6  # of two f32[50,50]
REDUCTION = 1.0  # an all-reduce of one between two devices
PAIRS = "replica_groups={{0,1},{2,3}}, to_apply=add"


@pytest.fixture
def timed(tmp_path):
    (tmp_path / "round.toml").write_text(ROUND)

    def timed(body, others="", scheduled=True, x="f32[50,50]", **options):
        header = f"HloModule m, replica_count=4, is_scheduled={str(scheduled).lower()}"
        module = hloviz.parse(
            f"{header}{HELPERS}{others}\nENTRY e {{\nx = {x} parameter(0)\n{body}\n}}"
        )
        found = hloviz.time(module, **{"device": tmp_path / "round.toml"} | options)
        assert sum(each.exposed_seconds for each in found.kernels) == approx(found.seconds)
        return found

    return timed


@pytest.mark.parametrize(
    ("x", "root", "seconds", "bound"),
    [
        ("f32[50,50]", f"f32[50,50] {DOT}", PRODUCT, "compute"),
        (
            "f32[50,50]",
            f"f32[50,50] {DOT}, operand_precision={{highest,highest}}",
            0.251,
            "compute",
        ),
        ("bf16[50,50]", f"f32[50,50] {DOT}", 0.0635, "compute"),
        ("f64[50,50]", f"f64[50,50] {DOT}", 0.501, "compute"),
        ("f32[50,50]", "f32[50,50] negate(x)", 0.251, "compute"),
        ("f32[50,50]", "f32[50,50]{0,1} copy(x)", 0.021, "memory"),
        ("f32[50,50]", "f32[50,50]{1,0:S(5)} copy(x)", 1.001, "memory"),
        ("f32[2]", "f32[2] copy(x)", 0.001016, "launch"),
        ("f32[50,50]", 'f32[50,50] custom-call(x), custom_call_target="mine"', 0.021, None),
    ],
)
def test_a_kernel_takes_a_launch_and_its_roofline(timed, x, root, seconds, bound):
    found = timed(f"ROOT y = {root}", x=x)
    assert (found.seconds, found.kernels[0].bound) == (approx(seconds), bound)
    assert ("at least" in str(found)) == (bound is None) == bool(found.to_json()["unknown"])


def test_a_fusion_is_one_launch_with_the_arithmetic_of_its_parts(timed):
    fused = f"f {{ x = f32[50,50] parameter(0)\n d = f32[50,50] {DOT}\n ROOT n = f32[50,50] negate(d) }}"
    (kernel,) = timed("ROOT y = f32[50,50] fusion(x), kind=kOutput, calls=f", fused).kernels
    assert kernel.seconds == approx(PRODUCT + 0.25)


@pytest.fixture
def tpu(tmp_path):
    (tmp_path / "tpu.toml").write_text(f"{ROUND}cycles_per_second = 1e6")
    return tmp_path / "tpu.toml"


@pytest.mark.parametrize(("terms", "padded"), [(50, 128), (128, 128), (129, 256)])
def test_a_tpu_pads_the_sums_of_a_product_to_fill_its_matrix_unit(timed, tpu, terms, padded):
    root = "ROOT y = f32[50,50] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
    found = timed(root, x=f"f32[50,{terms}]", device=tpu)
    assert found.seconds == approx(0.001 + 2 * 50 * 50 * padded / 2e6)


@pytest.mark.parametrize(
    ("x", "y", "launch"),
    [
        ("bf16[50,128]{1,0:S(1)}", "f32[50,50]{1,0:S(1)}", 256e-6),
        ("bf16[50,128]{1,0:S(1)}", "bf16[50,50]{1,0:S(1)}", 0.001),
        ("bf16[50,128]{1,0:S(1)}", "f32[50,50]", 0.001),
        ("bf16[50,128]", "f32[50,50]{1,0:S(1)}", 0.001),
    ],
)
def test_a_tpu_launches_no_product_that_stays_in_vector_memory_in_f32(timed, tpu, x, y, launch):
    root = f"ROOT y = {y} dot(x, x), lhs_contracting_dims={{1}}, rhs_contracting_dims={{1}}"
    assert timed(root, x=x, device=tpu).seconds == approx(launch + 2 * 50 * 50 * 128 / 4e6)


@pytest.mark.parametrize(
    ("after", "seconds"),
    [
        ("ROOT n = f32[50,50] negate(d)", 0.32),
        ("n = f32[50,50] abs(d)\nROOT m = f32[50,50] abs(n)", 0.5),
    ],
)
def test_a_tpus_matrix_and_vector_units_run_at_once(timed, tpu, after, seconds):
    fused = f"f {{ x = f32[50,50] parameter(0)\n d = f32[50,50] {DOT}\n {after} }}"
    found = timed("ROOT y = f32[50,50] fusion(x), kind=kOutput, calls=f", fused, device=tpu)
    assert found.seconds == approx(0.001 + seconds)


@pytest.mark.parametrize(
    ("root", "seconds", "devices", "between_hosts"),
    [
        (f"f32[50,50] all-reduce(x), {PAIRS}", REDUCTION, 2, False),
        ("f32[50,50] all-reduce(x), replica_groups={{0,2},{1,3}}, to_apply=add", 10, 2, True),
        ("f32[50,50] all-reduce(x), replica_groups={}, to_apply=add", 7.5, 4, True),
        ("f32[100,50] all-gather(x), replica_groups=[2,2]<=[4], dimensions={0}", 1, 2, False),
        (f"f32[25,50] reduce-scatter(x), dimensions={{0}}, {PAIRS}", 0.5, 2, False),
        ("f32[50,50] all-to-all(x), replica_groups={{0,1,2,3}}, dimensions={0}", 5, 4, True),
        ("f32[50,50] collective-permute(x), source_target_pairs={{0,1},{1,0}}", 1, 2, False),
        ("f32[50,50] collective-permute(x), source_target_pairs={{0,1},{1,2}}", 10, 2, True),
    ],
)
def test_a_collective_takes_a_ring(timed, root, seconds, devices, between_hosts):
    found = timed(f"ROOT y = {root}")
    (kernel,) = found.kernels
    assert found.exposed_seconds == found.seconds == approx(seconds)
    assert (kernel.bound, kernel.synchronous) == ("network", True)
    assert (kernel.exchange.devices, kernel.exchange.between_hosts) == (devices, between_hosts)
    assert ("between hosts" in str(found)) == between_hosts


def started(products, config=""):
    between = "".join(f"d{n} = f32[50,50] {DOT}\n" for n in range(products))
    return f"s = f32[50,50] all-reduce-start(x), {PAIRS}{config}\n{between}ROOT y = f32[50,50] all-reduce-done(s)"


@pytest.mark.parametrize("products", [0, 3, 9])
def test_computation_between_start_and_done_hides_a_collective(timed, products):
    found = timed(started(products))
    assert found.seconds == approx(max(REDUCTION, products * PRODUCT))
    assert found.exposed_seconds == approx(max(REDUCTION - products * PRODUCT, 0))


def test_nothing_hides_a_start_that_is_synchronous_or_has_no_schedule(timed):
    config = ', backend_config={"collective_backend_config":{"is_sync":true}}'
    for found in (timed(started(3, config)), timed(started(3), scheduled=False)):
        assert (found.seconds, found.exposed_seconds) == approx((REDUCTION + 3 * PRODUCT, 1))


def test_collectives_queue_and_each_is_exposed_while_it_is_waited_for(timed):
    found = timed(
        f"a = f32[50,50] all-reduce-start(x), {PAIRS}\nb = f32[50,50] all-reduce-start(x), {PAIRS}\n"
        f"d = f32[50,50] {DOT}\nb2 = f32[50,50] all-reduce-done(b)\nROOT a2 = f32[50,50] all-reduce-done(a)"
    )
    exposed = {each.name: each.exposed_seconds for each in found.kernels}
    assert exposed == approx({"a": 1 - PRODUCT, "b": 1, "d": PRODUCT})


def test_a_wrapped_collective_and_a_copy_run_side_by_side(timed):
    wrapped = f"w {{ x = f32[50,50] parameter(0)\n ROOT r = f32[50,50] all-reduce(x), {PAIRS} }}"
    found = timed(
        "s = ((f32[50,50]), f32[50,50]) async-start(x), calls=w\n"
        "c = (f32[50,50]{1,0:S(5)}, f32[50,50], u32[]) copy-start(x)\n"
        "y = f32[50,50] async-done(s)\nROOT h = f32[50,50]{1,0:S(5)} copy-done(c)",
        wrapped,
    )
    assert [(x.name, x.lane, x.bound) for x in found.kernels] == [
        ("c", "copies", "memory"),
        ("s", "communication", "network"),
    ]
    assert (found.seconds, found.exposed_seconds) == approx((1.001, 1))


@pytest.mark.parametrize(
    ("config", "trips"),
    [(', backend_config={"known_trip_count":{"n":"1000000"}}', 10**6), ("", None)],
)
def test_a_loop_repeats_its_schedule(timed, config, trips):
    body = f"body {{ x = f32[50,50] parameter(0)\n{started(2)} }}"
    found = timed(f"ROOT w = f32[50,50] while(x), condition=cond, body=body{config}", body)
    assert found.seconds == approx((trips or 1) * REDUCTION)
    assert {each.trips for each in found.kernels} == {trips}
    assert ("at least" in str(found)) == (trips is None)
    for lane, busy in (("computation", 2 * PRODUCT), ("communication", 1)):
        assert sum(found.lanes[lane]) / len(found.lanes[lane]) == approx(busy)


def test_the_slower_branch_counts(timed):
    branches = (
        f"slow {{ x = f32[50,50] parameter(0)\n ROOT d = f32[50,50] {DOT} }}\n"
        "quick { x = f32[50,50] parameter(0)\n ROOT c = f32[50,50] copy(x) }"
    )
    root = "i = s32[] parameter(1)\nROOT y = f32[50,50] conditional(i, x, x), branch_computations={quick, slow}"
    found = timed(root, branches)
    assert [(x.name, x.trips, x.seconds) for x in found.kernels] == [
        ("d", 1, approx(PRODUCT)),
        ("c", 0, 0),
    ]


def test_a_window_over_a_whole_dimension_is_a_reduction(timed):
    window = "window={size=1x99 pad=0_0x49_49}, to_apply=add"
    found = timed(f"z = f32[] constant(0)\nROOT y = f32[50,50] reduce-window(x, z), {window}")
    assert found.seconds == approx(0.25, rel=0.02)


def test_a_lane_knows_how_busy_each_part_is():
    inner = Lane.of([(0, 2), (1, 3)], 4)
    outer = Lane(12)
    outer.add(2, 10, inner)
    assert outer.shares(12) == [0, 0, 1, 1, 1, 0, 1, 1, 1, 0, 0, 0]


def test_a_gpu_dump_describes_its_device():
    own, named = hloviz.time(GPU_DUMP), hloviz.time(GPU_DUMP, device="H100")
    assert (own.device, own.basis) == ("h100", "estimate")
    assert own.seconds == approx(named.seconds, rel=0.01)
    assert [x.seconds for x in own.kernels] == sorted(
        (x.seconds for x in own.kernels), reverse=True
    )
    kernel = own.to_json()["kernels"][0]
    assert kernel["stack"][0]["function"] == "<module>"
    assert kernel["stack"][-1].items() >= kernel["source"].items()
    assert "measured" not in str(own)
    rows = hloviz.collectives(GPU_DUMP).collectives
    assert sum(each.exposed_seconds for each in rows) == approx(own.exposed_seconds)
    assert own.exposed_seconds > 0


def test_the_figures_of_a_dump_replace_the_tables(tmp_path):
    with tarfile.open(GPU_DUMP) as archive:
        archive.extractall(tmp_path / "dump", filter="data")
    (config,) = tmp_path.rglob("*gpu_target_config.pbtxt")
    slow = config.read_text().replace(
        "memory_bandwidth: 3352320000000", "memory_bandwidth: 1000000"
    )
    config.write_text(slow)
    assert hloviz.time(tmp_path / "dump").seconds > 0.1
    config.write_text(slow.replace("H100", "L99"))
    assert hloviz.time(GPU_DUMP, device=shutil.copy(config, tmp_path)).device.startswith(
        "nvidia l99"
    )
    config.write_text("")
    failed = run("time", tmp_path / "dump")
    assert (failed.status, "--device" in failed.err) == (2, True)


def test_a_tpu_dump_has_xlas_own_estimates_for_its_last_module():
    found = hloviz.time(TPU_DUMP)
    assert (found.device, found.basis) == ("v5e", "xla")
    assert "estimated_cycles" in str(found)
    copy = next(each for each in found.kernels if each.name == "copy.8")
    assert copy.seconds == approx(4 * 1851 / 1.5e9)
    assert hloviz.time(TPU_DUMP, step=0).basis == "estimate"
    assert hloviz.time(TPU_DUMP, device="v6e").basis == "estimate"


def test_the_tree_of_calls_adds_up():
    text = run("time", GPU_DUMP, "--by", "stack", "--all").out
    roots = [line.split() for line in text.partition("hides:\n")[2].splitlines() if line[5] == "%"]
    assert sum(int(words[0][:-1]) for words in roots) == approx(100, abs=1)
    assert "ring_matmul.py" in text


@pytest.mark.parametrize(
    ("device", "content", "message"),
    [
        (None, None, "Name one with --device: a100, h100, h200, b200, v4, v5e, v5p, v6e, or a"),
        ("h10", None, "Did you mean h100?"),
        ("none.toml", None, "cannot read"),
        ("d.toml", "like = ", "is not TOML"),
        ("d.toml", 'like = "z80"', "none of a100"),
        ("d.toml", 'like = "h100"\nflops16 = 1', "Did you mean flops_16?"),
        ("d.toml", 'like = "h100"\nflops_16 = 0', "flops_16 must be a number"),
        ("d.toml", 'like = "h100"\nflops_16 = nan', "flops_16 must be a number"),
        ("d.toml", 'like = "h100"\ndevices_per_host = 1.5', "must be a number"),
        ("d.toml", "flops_16 = 1e12", "lacks flops_8"),
        ("d.pbtxt", "core_count: 1", "is damaged"),
    ],
)
def test_a_device_that_cannot_be_used_is_refused(tmp_path, monkeypatch, device, content, message):
    monkeypatch.chdir(tmp_path)
    if content:
        (tmp_path / device).write_text(content)
    options = ["--device", device] if device else []
    found = run("time", "-", *options, stdin="x = f32[] parameter(0)")
    assert (found.status, found.out) == (2, "")
    assert message in found.err


def test_a_time_beyond_any_float_is_still_json(timed):
    shape = f"f32[{','.join(['999999999999'] * 40)}]"
    found = timed(f"ROOT y = {shape} negate(x)", x=shape)
    assert json.dumps(found.to_json(), allow_nan=False) and str(found)  # noqa: PT018


@pytest.mark.parametrize("dump", dumps_in_shared("gpu", "tpu"))
def test_a_table_that_follows_the_steps_has_the_times_of_a_new_one(dump):
    timer = KernelTimer(HARDWARE["v5e" if "tpu" in dump else "h100"])
    cursor = ChargedCursor(hloviz.replay(shared(dump))._history, timer=timer)
    for step in cursor:
        total = cursor.table.total
        if step is cursor.history.pass_of(step)[-1]:
            assert total == ChargeTable(cursor.module, timer=timer).total, step.pass_name


@pytest.mark.exhaustive
def test_maxtexts_synchronous_collectives_are_listed():
    found = hloviz.time(shared("third-party/jax0.12-gpu-maxtext_llama.tar.xz"))
    waited = [x for x in found.kernels if x.exchange and x.synchronous]
    assert (len(waited), waited[0].exchange.bytes) == (6, 2**30)
    assert all(each.name in str(found) for each in waited)


@pytest.mark.exhaustive
@pytest.mark.parametrize("device", ["h100", "v5e"])
def test_every_module_of_xlas_unit_tests_has_a_time_that_its_kernels_add_up_to(device):
    for record in records("unit-modules.jsonl.gz"):
        found = hloviz.time(hloviz.parse(record["hlo"]), device=device)
        assert sum(x.exposed_seconds for x in found.kernels) == approx(found.seconds), record["id"]
        assert json.dumps(found.to_json())
        assert str(found)
