import os
import sys

import pytest

import hloviz
from hloviz_core.dump import Dump
from hloviz_core.history.replay import DumpSource
from support.cli import run, run_process
from support.dumps import PROGRAMS
from support.samples import entry

SHOW = "import os; print(os.environ['XLA_FLAGS'], os.environ['JAX_ENABLE_COMPILATION_CACHE'])"


@pytest.mark.xla
def test_a_real_program_that_then_crashes(tmp_path):
    program = f"import os, runpy; runpy.run_path({str(PROGRAMS / 'int8_square.py')!r}); print('out', flush=True); os.kill(os.getpid(), 9)"
    own = f"--xla_disable_hlo_passes=algsimp --xla_dump_to={tmp_path / 'elsewhere'}"
    dump = tmp_path / 'my "dump"'
    result = run_process(
        "record",
        "-o",
        dump,
        "--",
        sys.executable,
        "-c",
        program,
        env=os.environ | {"XLA_FLAGS": own},
    )
    assert (result.status, result.out) == (137, "out\n")
    assert "jit_magnitude_of_square" in result.err
    assert "sets --xla_dump_to itself" in result.err
    assert f"hloviz '{dump}'" in result.err
    passes = {each.name for each in DumpSource(Dump(dump), "square").passes}
    assert "fusion" in passes
    assert "algsimp" not in passes


def test_flags_from_a_file_and_the_exit_status(tmp_path, monkeypatch, capfd):
    (tmp_path / "flags").write_text("--xla_cpu_enable_fast_math=true\n")
    monkeypatch.setenv("XLA_FLAGS", str(tmp_path / "flags"))
    result = run("record", "-o", tmp_path / "d", "--", sys.executable, "-c", f"{SHOW}; exit(7)")
    words = capfd.readouterr().out.split()
    assert (result.status, words[0], words[-1]) == (7, "--xla_cpu_enable_fast_math=true", "false")
    assert "no modules were dumped" in result.err


def test_it_refuses_to_mix_runs(tmp_path):
    (tmp_path / "module_0000.f.before_optimizations.txt").touch()
    result = run(
        "record",
        "-o",
        tmp_path,
        "--",
        sys.executable,
        "-c",
        f"open({str(tmp_path / 'ran')!r}, 'w')",
    )
    assert (result.status, "not empty" in result.err, (tmp_path / "ran").exists()) == (
        2,
        True,
        False,
    )


def test_a_command_that_does_not_exist(tmp_path):
    result = run("record", "-o", tmp_path / "d", "--", tmp_path / "nothing")
    assert (result.status, "cannot run" in result.err, (tmp_path / "d").exists()) == (
        2,
        True,
        False,
    )


def recorded(tmp_path, program, flags=""):
    command = ("record", "-o", tmp_path / "d", "--", sys.executable, "-c", program)
    return run_process(*command, env=os.environ | {"XLA_FLAGS": flags})


def jit_of(opcode):
    return f"import jax; jax.jit(lambda x: jax.numpy.{opcode}(x)).lower(1.0).compile()"


@pytest.mark.xla
def test_two_processes_keep_their_own_files(tmp_path):
    programs = [jit_of("sin"), jit_of("cos")]
    both = f"import subprocess, sys\nfor p in {programs}: subprocess.run([sys.executable, '-c', p])"
    assert recorded(tmp_path, both).status == 0
    dump = Dump(tmp_path / "d")
    sources = [DumpSource(dump, module.name) for module in dump.modules]
    assert sorted(each.initial.entry.root.opcode for each in sources) == ["cosine", "sine"]
    assert dump.warnings == []


@pytest.mark.xla
def test_a_word_that_is_no_flag_is_named_and_the_dump_is_made(tmp_path):
    result = recorded(tmp_path, jit_of("sin"), "--xla_cpu_enable_fast_math false")
    assert "false in XLA_FLAGS is no flag" in result.err
    assert len(list((tmp_path / "d").glob("module_*before_optimizations.txt"))) == 1


@pytest.mark.xla
@pytest.mark.parametrize("flag", ["--xla_dump_hlo_module_re=nothing", "--xla_enable_dumping=false"])
def test_the_flag_that_keeps_modules_out_is_named(flag, tmp_path):
    warning = recorded(tmp_path, jit_of("sin"), flag).err
    assert "no modules were dumped" in warning
    assert flag in warning


def test_a_folder_that_cannot_be_written_is_refused_before_the_run(tmp_path):
    (tmp_path / "file").touch()
    result = run("record", "-o", tmp_path / "file" / "d", "--", sys.executable, "-c", "exit(7)")
    assert (result.status, "cannot write" in result.err) == (2, True)


HLO = entry("p = f32[3] parameter(0)", "n = f32[3] negate(p)", "ROOT r = f32[3] negate(n)")
STABLEHLO = """func.func @main(%w: tensor<3xf32>) -> tensor<3xf32> {
  %0 = stablehlo.negate %w : tensor<3xf32>
  %1 = stablehlo.negate %0 : tensor<3xf32>
  return %1 : tensor<3xf32>
}"""


@pytest.mark.xla
@pytest.mark.parametrize("text", [f"```\n{HLO}\n```", STABLEHLO], ids=["pasted", "stablehlo"])
def test_a_file_gets_the_real_passes(text, tmp_path):
    (file := tmp_path / "bug.txt").write_text(text)
    assert run("record", "-o", tmp_path / "d", "--compile", file).status == 0
    steps = run("steps", tmp_path / "d", "--json").json_lines
    assert "algsimp" in {step["pass"] for step in steps}
    assert all(step["inferred"] for step in steps)


@pytest.mark.xla
def test_an_operation_of_stablehlo_is_blamed_on_its_line_of_the_file(tmp_path):
    (file := tmp_path / "bug.mlir").write_text(STABLEHLO)
    run("record", "-o", tmp_path / "d", "--compile", file)
    module = hloviz.replay(tmp_path / "d").module
    assert str(module.stack(module.entry.root)[0]) == f"{file}:3"


@pytest.mark.xla
def test_a_file_that_xla_refuses_leaves_nothing(tmp_path):
    (file := tmp_path / "bug.hlo").write_text(HLO.replace("r = f32[3]", "r = f32[4]"))
    result = run("record", "-o", tmp_path / "d", "--compile", file)
    assert (result.status, "XLA" in result.err, (tmp_path / "d").exists()) == (2, True, False)


@pytest.mark.parametrize("rest", [(), ("--compile", "a.hlo", "--", "true")])
def test_it_takes_a_command_or_a_file(rest, tmp_path):
    assert "give either" in run("record", "-o", tmp_path / "d", *rest).err
