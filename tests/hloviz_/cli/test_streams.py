"""No file is lost, and no text controls the terminal."""

import os
import subprocess
import sys

import pytest

from support import samples
from support.cli import run, run_process
from support.dumps import written_dump

HLOVIZ = [sys.executable, "-m", "hloviz"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX system")


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "in.hlo").write_text(samples.CLEAN)
    return path


@posix_only
def test_a_short_write_is_an_error_also_without_a_buffer(file, tmp_path):
    import resource

    with (tmp_path / "out").open("w") as out:
        done = subprocess.run(
            [*HLOVIZ, "print", file],
            stdout=out,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )
    assert (done.returncode, done.stderr) == (2, b"error: File too large\n")


def test_a_file_of_the_dump_is_never_the_output(tmp_path):
    dump = written_dump(tmp_path / "dump", {"before_optimizations": samples.CLEAN})
    (snapshot,) = dump.iterdir()
    result = run("print", dump, "-o", snapshot)
    assert (result.status, "is a file of the dump" in result.err) == (2, True)
    for _ in range(2):
        assert run("print", dump, "-o", dump / "last.txt").status == 0


def test_the_file_behind_standard_input_is_never_the_output(file):
    with file.open() as stdin:
        result = run_process("print", "-", "-o", file, stdin=stdin)
    assert (result.status, "also the input" in result.err) == (2, True)


@posix_only
def test_dev_stdout_adds_to_a_log(file, tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as out:
        subprocess.run([*HLOVIZ, "print", file, "-o", "/dev/stdout"], stdout=out, check=True)
    assert log.read_text() == "earlier\n" + samples.CLEAN


@posix_only
def test_a_file_keeps_its_mode_and_a_read_only_one_its_content(file, tmp_path):
    (output := tmp_path / "out.hlo").write_text("precious")
    output.chmod(0o444)
    result = run("print", file, "-o", output)
    assert (result.status, "read-only" in result.err, output.read_text()) == (2, True, "precious")
    output.chmod(0o600)
    assert run("print", file, "-o", output).status == 0
    assert (output.stat().st_mode & 0o777, output.read_text()) == (0o600, samples.CLEAN)


def test_a_witness_replaces_no_other_kind_of_file(file, tmp_path):
    (other := tmp_path / "x.hlo").write_text("precious")
    result = run("steps", file, "--check", "--witness", other)
    assert (result.status, "is not an .npz file" in result.err) == (2, True)


@pytest.mark.parametrize("command", ["print", "opt", "svg", "report", "run"])
def test_a_destination_is_tried_before_the_input_is_read(command, tmp_path):
    (bad := tmp_path / "bad.hlo").write_text("not HLO")
    name = {"svg": "out.svg", "run": "out.npz"}.get(command, "out")
    result = run(command, bad, "-o", tmp_path / "absent" / name)
    assert (result.status, "cannot write" in result.err) == (2, True)


@pytest.mark.parametrize("escape", ["\\033[2J", "\x1bc2J", "\x9b2J"])
def test_no_escape_reaches_the_terminal_but_hlo_in_a_file_is_exact(escape, tmp_path):
    call = f'r = f32[] custom-call(), custom_call_target="a{escape}", metadata={{source_file="b{escape}" source_line=1}}'
    (file := tmp_path / "in.hlo").write_text(samples.entry(call), encoding="utf-8")
    for command in (["blame", file, "r"], ["run", file], ["print", tmp_path / escape]):
        result = run(*command)
        shown = result.out + result.err
        assert "2J" in shown
        assert not {"\x1b", "\x9b"} & set(shown)
    assert f"a{escape}" in run("print", file).out


def test_ctrl_c_during_start_up_is_quiet(tmp_path):
    (tmp_path / "typer.py").write_text("raise KeyboardInterrupt")
    result = run_process("--help", cwd=tmp_path)
    assert (result.status, result.err) == (130, "")


def test_passes_may_be_given_several_times(tmp_path):
    lines = ("p = f32[] parameter(0)", "d = f32[] abs(p)", "a = f32[] negate(p)")
    text = samples.entry(*lines, "b = f32[] negate(p)", "ROOT r = f32[] add(a, b)")
    result = run("steps", "-", "--json", "--passes", "dce", "--passes", "cse", stdin=text)
    assert [step["pass"] for step in result.json_lines] == ["dce", "cse"]
