import os
import sys

from hloviz_core.dump import Dump
from hloviz_core.history.replay import DumpSource
from support.cli import run, run_process
from support.dumps import PROGRAMS

SHOW = "import os; print(os.environ['XLA_FLAGS'], os.environ['JAX_ENABLE_COMPILATION_CACHE'])"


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
