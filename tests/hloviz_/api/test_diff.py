import re

import pytest

import hloviz
from support.cli import run
from support.dumps import written_dump
from support.examples import GPU_DUMP, TPU_DUMP, unpacked
from support.jax_process import in_jax


def program(*lines):
    """A module with one instruction for each pair of a line's number and an opcode."""
    body, operand = "x = f32[64] parameter(0)\n", "x"
    for line, opcode in lines:
        source = f'metadata={{op_name="{opcode}" source_file="m.py" source_line={line}}}'
        body += f"{opcode}.1 = f32[64] {opcode}({operand}), {source}\n"
        operand = f"{opcode}.1"
    return f"HloModule m\nENTRY e {{\n{body}}}"


def compiled(directory, *texts, flags=""):
    names = [
        "before_optimizations",
        *(f"000{i}.p.after_p{i}.before_q" for i in range(len(texts) - 2)),
    ]
    written_dump(directory, dict(zip([*names, "cpu_after_optimizations"], texts, strict=True)))
    (directory / "module_0000.f.debug_options").write_text(
        f'xla_dump_to: "{directory.name}"\n{flags}'
    )
    return directory


def test_a_flag_that_alone_differs_leads(tmp_path):
    texts = [program((1, "tanh"))] * 3
    a = compiled(tmp_path / "a", *texts)
    b = compiled(tmp_path / "b", *texts, flags="xla_cpu_enable_fast_math: true\n")
    result = run("diff", a, b)
    assert result.out.splitlines()[1].split() == ["xla_cpu_enable_fast_math", "(default)", "true"]
    assert "agree after every pass" not in result.out
    found = run("diff", a, b, "--json").json
    assert found == hloviz.diff(a, b).to_json()
    assert (found["flags"], found["costs"]) == ({"xla_cpu_enable_fast_math": [None, "true"]}, {})


def test_a_device_adds_the_predicted_time_with_its_line_and_its_pass(tmp_path):
    short, long = program((1, "tanh")), program((1, "tanh"), (2, "abs"))
    a, b = compiled(tmp_path / "a", *[short] * 3), compiled(tmp_path / "b", short, long, long)
    old, new = (hloviz.time(each, device="h100").seconds for each in (a, b))
    found = run("diff", a, b, "--device", "h100", "--tolerance", "5", "--json").json
    assert (found["device"], found["costs"]["seconds"]) == ("h100", [old, new])
    cause = {"pass": "(undumped passes up to p0)", "change": pytest.approx(new - old)}
    assert found["causes"]["seconds"] == cause
    assert found["lines"][0]["b"]["line"] == 2
    assert found["lines"][0]["costs"]["seconds"] == [0, pytest.approx(new - old)]
    assert "seconds" in found["regressions"]
    assert "predicted time (h100)" in run("diff", a, b, "--device", "h100").out
    assert "seconds" not in hloviz.diff(a, b).costs


def test_both_sides_are_timed_in_one_way():
    # Only the dump has XLA's own estimates, which would make its very module seem to differ.
    found = hloviz.diff(TPU_DUMP, hloviz.parse(str(hloviz.load(TPU_DUMP))))
    assert (found.device, found.costs) == ("v5e", {})
    found = hloviz.diff(GPU_DUMP, TPU_DUMP)
    assert (found.device, "seconds" in found.costs) == (None, False)


def test_costs_follow_lines_that_an_edit_moved(tmp_path):
    a = compiled(tmp_path / "a", *[program((1, "tanh"), (2, "abs"), (3, "sine"))] * 3)
    b = compiled(
        tmp_path / "b", *[program((1, "tanh"), (2, "negate"), (3, "abs"), (4, "sine"))] * 3
    )
    found = hloviz.diff(a, b)
    assert found.costs == {"instructions": (4, 5), "flops": (192, 256), "kernels": (3, 4)}
    assert found.to_json()["lines"] == [
        {
            "a": None,
            "b": {"file": "m.py", "line": 2},
            "costs": {"flops": [0, 64], "kernels": [0, 1]},
        }
    ]
    text = str(found)
    assert text.index("FLOPs") < text.index("m.py:2 (only in B)") < text.index("from the start")


@pytest.mark.parametrize(("channel", "equal"), [(", channel_id=7", True), ("", False)])
def test_the_number_of_a_channel_is_no_difference_but_having_one_is(channel, equal):
    text = "ENTRY e {{\nx = f32[2] parameter(0)\ng = f32[4] all-gather(x), dimensions={{0}}{}\n}}"
    found = hloviz.diff(*(hloviz.parse(text.format(each)) for each in (", channel_id=2", channel)))
    assert found.equal == equal
    assert ("channel_id=2" in str(found)) != equal
    assert bool(list(found.timeline())) != equal


def test_the_steps_of_a_difference_show_real_channel_numbers():
    def module(*lines):
        return hloviz.parse("ENTRY e {\nx = f32[2] parameter(0)\n" + "\n".join(lines) + "\n}")

    gather = "g = f32[4] all-gather(x), dimensions={{0}}, channel_id={}".format
    permute = "p = f32[4] collective-permute(g), source_target_pairs={{0,1}}, channel_id=9"
    timeline = hloviz.diff(module(gather(3)), module(gather(8), permute)).timeline()
    assert [name for step in timeline for name in (*step.added, *step.changed)] == ["p"]
    assert re.findall(r"channel_id=(\d+)", str(timeline.module)) == ["8", "9"]


@pytest.mark.parametrize(("last", "status"), [("sine", 0), ("cosine", 1)])
def test_an_empty_snapshot_is_skipped_with_a_warning(last, status, tmp_path):
    first, second, third = (program((1, each)) for each in ("tanh", "abs", "sine"))
    a = compiled(tmp_path / "a", first, second, third, third)
    b = compiled(tmp_path / "b", first, "", *[program((1, last))] * 2)
    result = run("diff", a, b)
    assert (result.status, "a snapshot is skipped" in result.err) == (status, True)


def test_damaged_flags_are_not_compared(tmp_path):
    (file,) = unpacked(GPU_DUMP, tmp_path).glob("*ring_matmul*.debug_options")
    file.write_bytes(b"\0\xff")
    found = hloviz.diff(hloviz.replay(GPU_DUMP), tmp_path)
    assert (found.equal, found.flags, found.costs) == (True, {}, {})
    assert "so flags are not compared" in found.warnings[-1]


def test_constants_that_the_text_leaves_out_are_named_as_not_compared():
    text = "HloModule m\nENTRY e {\ntable = f32[99] constant({...})\nn = f32[99] negate(table)\n}"
    found = hloviz.diff(hloviz.parse(text), hloviz.parse(text))
    listed = [(x["what"], x["side"], x["names"]) for x in found.to_json()["not_compared"]]
    assert listed == [("constants", "a", ["table"]), ("constants", "b", ["table"])]
    assert "as far as they could be compared" in str(found)
    assert "Not compared in A and B: the values of 1 constant" in str(found)


def test_a_constant_that_only_the_inputs_have_and_a_missing_end_are_named_too(tmp_path):
    first = "HloModule m\nENTRY e {\ntable = f32[99] constant({...})\nn = f32[99] negate(table)\n}"
    texts, flags = [first, *[program((1, "tanh"))] * 2], 'xla_dump_hlo_pass_re: ".*"\n'
    a, b = (compiled(tmp_path / name, *texts, flags=flags) for name in "ab")
    next(b.glob("*cpu_after_optimizations*")).unlink()
    listed = [(each.what, each.side) for each in hloviz.diff(a, b).not_compared]
    assert listed == [("constants", "a"), ("constants", "b"), ("snapshots", "b")]


def one_line(line):
    return hloviz.parse(
        f"HloModule m, num_partitions=4\nENTRY e {{\nx = f32[4] parameter(0)\nr = {line}\n}}"
    )


MESH = "mesh['a'=2,'b'=2]"
SHARDY = r'frontend_attributes={xla.sdy.sharding="#sdy.sharding<@mesh, [{\"a\"%s}]>"}'
HALVES = "sharding={devices=[2,2]<=[4] last_tile_dim_replicate}"


@pytest.mark.parametrize(
    ("a", "b", "is_equal"),
    [
        ('backend_config={"a":1,"b":[2]}', 'backend_config={"b":[2],"a":1}', True),
        ('backend_config={"a":1,"b":[2]}', 'backend_config={"b":[1],"a":2}', False),
        ("sharding={replicated}", f"sharding={{{MESH}, [{{}}]}}", True),
        (f"{HALVES}, {SHARDY % ''}", f"sharding={{{MESH}, [{{'a'}}]}}", True),
        (f"{HALVES}, {SHARDY % ''}", f"sharding={{{MESH}, [{{'b'}}]}}", False),
        (f"{HALVES}, {SHARDY % ', ?'}", f"sharding={{{MESH}, [{{'a'}}]}}", False),
        (f"{HALVES}, {SHARDY % ', ?'}", f"sharding={{{MESH}, [{{'a', ?}}]}}", True),
        ("replica_groups={{0,1},{2,3}}", "replica_groups=[2,2]<=[4]", True),
        ("replica_groups={{0,2},{1,3}}", f"replica_groups={MESH} {{'a'}}", True),
        ("replica_groups={{0,2},{1,3}}", "replica_groups=[2,2]<=[4]", False),
    ],
)
def test_attributes_are_compared_by_meaning(a, b, is_equal):
    call = "f32[4] all-to-all(x), dimensions={0}" if "groups" in a else "f32[4] copy(x)"
    found = hloviz.diff(one_line(f"{call}, {a}"), one_line(f"{call}, {b}"))
    assert (found.equal, bool(found), not list(found.timeline())) == (is_equal,) * 3


def test_each_cost_names_the_pass_at_which_its_gap_opens(tmp_path):
    plain, copied = program((1, "tanh")), program((1, "tanh"), (2, "copy"))
    more = program((1, "tanh"), (2, "copy"), (3, "sine"))
    a = compiled(tmp_path / "a", *[plain] * 6, flags='xla_dump_hlo_pass_re: ".*"\n')
    b = compiled(
        tmp_path / "b",
        plain,
        plain,
        copied,
        copied,
        more,
        more,
        flags='xla_dump_hlo_pass_re: ".*"\n',
    )
    causes = hloviz.diff(a, b).to_json()["causes"]
    assert causes["copy_bytes"] == {"pass": "p1", "change": 256}
    assert causes["flops"] == {"pass": "p3", "change": 64}


@pytest.mark.parametrize(("tolerance", "status"), [(49, 1), (50, 0)])
def test_with_a_tolerance_only_a_higher_cost_fails(tmp_path, tolerance, status):
    (a := tmp_path / "a.hlo").write_text(program((1, "tanh"), (2, "abs")))
    (b := tmp_path / "b.hlo").write_text(program((1, "tanh"), (2, "abs"), (3, "sine")))
    result = run("diff", a, b, "--tolerance", tolerance)
    assert (result.status, "B is more than 49% above A in FLOPs" in result.out) == (status, status)
    assert hloviz.diff(b, a, tolerance=0)
    with pytest.raises(hloviz.HloError, match="percentage"):
        hloviz.diff(a, b, tolerance=float("nan"))


def test_two_schedules_of_one_structure_are_said_to_differ():
    def scheduled(*order):
        lines = "".join(f"{name} = f32[4] {name}(x)\n" for name in order)
        body = f"x = f32[4] parameter(0)\n{lines}ROOT r = f32[4] clamp(abs, sine, tanh)"
        return hloviz.parse(f"HloModule m, is_scheduled=true\nENTRY e {{\n{body}\n}}")

    found = hloviz.diff(scheduled("abs", "sine", "tanh"), scheduled("sine", "tanh", "abs"))
    assert (found.equal, found.reordered) == (True, 1)
    assert "The two schedules differ" in str(found)


def test_two_compiles_in_one_dump_say_why_there_was_a_second(tmp_path):
    text = program((1, "tanh")).replace("parameter(0)", 'parameter(0), metadata={op_name="x"}')
    texts = (text, text, text.replace("64", "65"), text.replace("tanh(", "sine("))
    for number, each in enumerate(texts):
        names = ("before_optimizations", "cpu_after_optimizations")
        written_dump(tmp_path, dict.fromkeys(names, each), f"module_000{number}.f")
    same, wider, other = (
        run("diff", tmp_path, tmp_path, "--module-a", "0000", "--module-b", f"000{n}").out
        for n in (1, 2, 3)
    )
    assert "the same module twice" in same
    assert re.search(r"x +f32\[64\] +f32\[65\]", wider)
    assert "a static argument or a value that it closes over" in other


@pytest.mark.xla
def test_a_compiled_is_held_to_a_saved_dump(tmp_path):
    in_jax(
        tmp_path,
        """
        f, x = jax.jit(lambda x: jnp.sort(jnp.tanh(x @ x) @ x)), jnp.ones((64, 64))
        hloviz.capture(f, x).save("baseline")
        assert hloviz.diff("baseline", f.lower(x).compile(), tolerance=0)
        larger = hloviz.diff("baseline", f.lower(jnp.ones((70, 70))).compile(), tolerance=5)
        assert not larger and "peak_bytes" in larger.regressions
        assert "peak memory (allocated)" in str(larger)
        """,
    )
