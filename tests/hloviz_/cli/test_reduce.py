import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hloviz_core.analysis.verify import verify
from hloviz_core.read import load, parse
from support.cli import run

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
WRONG_RULE = EXAMPLES / "swap_operands.py"


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(EXAMPLES / "pooling.hlo", "a model; 'quoted'.hlo"))


def opcodes(module):
    return sorted(each.opcode for each in module.entry)


def script(text):
    Path("test.sh").write_text(text)
    return "sh test.sh"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid_file):
    pid = Path(pid_file).read_text().strip()
    if (status := Path("/proc", pid, "stat")).exists() and ") Z " in status.read_text():
        return True  # nothing has reaped it yet
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    return False


def test_it_shrinks_while_the_command_succeeds(model):
    result = run("reduce", model, "--test", "grep -q tanh", "-o", "small.hlo", "--json")
    assert result.status == 0
    assert result.json.items() >= {"before": 12, "after": 2, "finished": True}.items()
    assert opcodes(load("small.hlo")) == ["parameter", "tanh"]


def test_without_an_output_it_prints_the_module(model):
    result = run("reduce", model, "--test", "grep -q tanh")
    assert opcodes(parse(result.out)) == ["parameter", "tanh"]
    assert "12 instructions to 2" in result.err


def test_a_command_that_ruins_its_file_harms_neither_input_nor_result(model):
    before = model.read_text()
    test = script('grep -q tanh "$1"; found=$?; echo ruined > "$1"; exit $found')
    assert run("reduce", model, "--test", test, "-o", "small.hlo").status == 0
    assert (model.read_text(), verify(load("small.hlo"))) == (before, [])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--test", "echo no luck; false"], "exits 1 on the input"),
        (["--test", "no-such-program"], "not found"),
        (["--test", "sleep 60 #", "--timeout", "0.05"], "Raise --timeout"),
        (["--test", " "], "give --test a command"),
        (["--test", "true", "--passes", "dce"], "not both"),
        (["--passes", "dce"], "no step of dce differs"),
        (["--around", "poled"], "Did you mean pooled"),
        ([], "say what to keep"),
    ],
)
def test_a_refusal_writes_nothing(model, arguments, cause):
    result = run("reduce", model, "-o", "small.hlo", *arguments)
    assert result.status == 2
    assert cause in result.err
    assert not Path("small.hlo").exists()


def test_the_input_is_never_the_output(model):
    before = model.read_text()
    Path("link.hlo").symlink_to(model)
    for output in (model, "link.hlo"):
        assert run("reduce", model, "--test", "true", "-o", output).status == 2
    assert model.read_text() == before


def test_a_try_that_hangs_has_failed_and_its_children_are_ended(model):
    test = script(
        'grep -q tanh "$1" && exit 0\n[ -e pid ] && exit 1\nsleep 600 &\necho $! > pid\nwait'
    )
    result = run("reduce", model, "--test", test, "--timeout", "2")
    assert opcodes(parse(result.out)) == ["parameter", "tanh"]
    assert "ran out of time" in result.err
    wait_until(lambda: has_ended("pid"))


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_best_result(model, interruption):
    test = script(
        """[ -e shrunk ] && { echo $$ > draft; mv draft pid; exec sleep 600; }
        grep -q tanh "$1" || exit 1
        grep -q residual "$1" || touch shrunk"""
    )
    command = [sys.executable, "-m", "hloviz", "reduce", model, "--test", test, "-o", "small.hlo"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(Path("pid").exists)
        saved = Path("small.hlo").read_text()
        process.send_signal(interruption)
        assert "interrupted" in process.communicate()[1]
    assert process.returncode == 130
    assert Path("small.hlo").read_text() == saved
    assert "tanh" in saved
    assert "residual" not in saved
    assert has_ended("pid")


def test_it_shrinks_while_a_step_differs(model):
    result = run("reduce", model, "--rules", WRONG_RULE, "-o", "small.hlo")
    assert result.status == 0
    assert "parameter_first" in result.err
    assert load("small.hlo").instruction_count <= 5
    assert run("steps", "small.hlo", "--rules", WRONG_RULE, "--check").status == 1


def test_a_rule_that_hangs_is_ended(model):
    hang = "    while lhs.opcode == 'parameter':\n        pass\n    if rhs.opcode"
    Path("hangs.py").write_text(WRONG_RULE.read_text().replace("    if rhs.opcode", hang))
    result = run(
        "reduce", model, "--around", "centred", "--size", 4, "--rules", "hangs.py", "--timeout", 1
    )
    assert result.status == 0
    assert "ran out of time" in result.err
    assert "subtract" in result.out


def test_a_region_runs_by_itself(model):
    assert run("reduce", model, "--around", "pooled", "--size", 1, "-o", "region.hlo").status == 0
    assert opcodes(load("region.hlo")) == ["constant", "parameter", "reduce-window"]
    assert run("run", "region.hlo").status == 0


def test_the_command_may_be_any_shell_text(model):
    test = '! false && cat "$1" | grep -q tanh #'
    assert opcodes(parse(run("reduce", model, "--test", test).out)) == ["parameter", "tanh"]


def test_a_killed_reduce_takes_its_test_command_along(model):
    test = script("sleep 600 &\necho $! > draft; mv draft pid\nwait")
    command = [sys.executable, "-m", "hloviz", "reduce", model, "--test", test]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": os.getcwd()}) as process:
        wait_until(Path("pid").exists)
        process.kill()
    wait_until(lambda: has_ended("pid"))


def test_on_windows_a_try_that_hangs_is_ended_with_taskkill(model, monkeypatch):
    Path("taskkill").write_text('#!/bin/sh\necho "$@" > asked\nkill -9 -"$4"')
    Path("taskkill").chmod(0o755)
    monkeypatch.setenv("PATH", os.getcwd(), prepend=os.pathsep)
    monkeypatch.setattr("hloviz_core.reduce.command._ON_WINDOWS", True)
    for name in ("killpg", "fork"):
        monkeypatch.delattr(os, name)
    monkeypatch.delattr(signal, "SIGHUP")
    assert "tanh" in run("reduce", model, "--test", "grep -q tanh").out
    result = run("reduce", model, "--test", "sleep 600 #", "--timeout", 0.05)
    assert "Raise --timeout" in result.err
    assert Path("asked").read_text().startswith("/F /T /PID ")
