import os
import random
import sys

import pytest

from hloviz.render.engine import Graphviz, GraphvizFailed
from hloviz_core.errors import HloError

SMALL = "digraph { a -> b }"


@pytest.fixture
def broken_wheel(tmp_path, monkeypatch):
    """pygraphviz does not load in the child, and PATH holds nothing."""
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('libX11.so.6 is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


def install_dot(folder, body):
    (folder / "dot").write_text(f"#!{sys.executable}\nimport sys, time\n{body}")
    (folder / "dot").chmod(0o755)


def test_one_child_serves_many_graphs_and_is_gone_afterwards():
    with Graphviz() as graphviz:
        child = graphviz._child._process
        for _ in range(3):
            assert b"edge a b" in graphviz.render(SMALL, "plain", 60)
        assert graphviz._child._process is child
    with pytest.raises(ProcessLookupError):
        os.kill(child.pid, 0)


def test_an_endless_layout_is_killed_and_the_next_one_works():
    pick = random.Random(0).randrange
    tangle = " ".join(f"{pick(2000)} -> {pick(2000)}" for _ in range(20_000))
    with Graphviz() as graphviz:
        graphviz.render(SMALL, "plain", 60)
        with pytest.raises(GraphvizFailed, match="took more than"):
            graphviz.render(f"digraph {{ {tangle} }}", "plain", 0.3)
        assert b"edge a b" in graphviz.render(SMALL, "plain", 60)


def test_its_complaints_stay_off_the_screen(capfd):
    with Graphviz() as graphviz, pytest.raises(GraphvizFailed):
        graphviz.render("digraph { -> }", "plain", 60)
    assert capfd.readouterr() == ("", "")


def test_without_the_wheel_it_uses_dot_from_path(broken_wheel):
    install_dot(broken_wheel, "print(sys.argv[1], sys.stdin.read())")
    with Graphviz() as graphviz:
        for _ in range(2):
            assert graphviz.render(SMALL, "plain", 60).decode() == f"-Tplain {SMALL}\n"


def test_dot_from_path_has_a_time_limit_too(broken_wheel):
    install_dot(broken_wheel, "time.sleep(600 if 'slow' in sys.stdin.read() else 0)")
    with Graphviz() as graphviz:
        graphviz.render(SMALL, "plain", 60)
        with pytest.raises(GraphvizFailed):
            graphviz.render("digraph { slow }", "plain", 0.2)


def test_without_either_it_names_what_to_install(broken_wheel):
    with (
        Graphviz() as graphviz,
        pytest.raises(HloError, match=r"libX11\.so\.6.*apt install graphviz"),
    ):
        graphviz.render(SMALL, "plain", 60)
