import os
import pty
import select
import subprocess
import sys

from support.cli import run, run_process
from support.explorer import MODEL


def test_bad_input_is_refused_before_the_screen_opens(tmp_path):
    (tmp_path / "m.hlo").write_text(MODEL)
    result = run(tmp_path / "m.hlo", "--passes", "algsmp")
    assert result.status == 2
    assert "Did you mean algsimp" in result.err


def test_without_a_terminal_it_says_what_to_use():
    result = run_process(stdin=subprocess.DEVNULL)
    assert result.status == 2
    assert "needs a terminal" in result.err


def test_a_module_from_a_pipe_is_explored_with_the_terminals_keys():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "hloviz", "-"]
    environment = os.environ | {"COLUMNS": "100", "LINES": "30"}
    child = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=theirs, stderr=theirs, env=environment
    )
    try:
        child.stdin.write(MODEL.encode())
        child.stdin.close()
        for awaited, key in ((b" quit", b"n"), (b"counts along", b"q"), (b"\x1b[?1049l", b"")):
            shown = b""
            while awaited not in shown:
                assert select.select([ours], [], [], 120)[0]
                shown += os.read(ours, 1 << 16)
            os.write(ours, key)
        assert child.wait(120) == 0
    finally:
        child.kill()
        os.close(ours)
        os.close(theirs)


def test_the_first_view_needs_neither_numpy_nor_networkx(tmp_path):
    (tmp_path / "m.hlo").write_text(MODEL)
    program = """
import sys
from hloviz.cli.explore import Input, open_input
from hloviz.tui.app import Explorer
subject = open_input(Input(sys.argv[1]))
Explorer(subject)
print(len(subject.history.steps), sorted({"numpy", "networkx", "graphviz"} & set(sys.modules)))
"""
    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "m.hlo"], capture_output=True, text=True
    )
    assert done.stdout == "0 []\n", done.stderr
