import subprocess
import sys

from support.cli import run
from support.dumps import real_dump
from support.one_op import one_op

GOOD = one_op("f32[2] f32[2] | add()", "f32[2]")
BAD = one_op("f32[2] f32[2] | add()", "f32[3]").replace("HloModule m", "HloModule broken")


def test_a_valid_module():
    result = run("verify", "-", stdin=GOOD)
    assert (result.status, result.out) == (0, "m: no problems in 3 instructions\n")
    assert run("verify", "-", "--json", stdin=GOOD).json == {"problems": []}


def test_a_problem_is_a_finding_and_shows_its_line():
    result = run("verify", "-", stdin=BAD)
    assert result.status == 1
    assert result.out.splitlines() == [
        "main/r: its shape should be f32[2], but is f32[3]",
        "  %r = f32[3]{0} add(%p0, %p1)",
        "broken: 1 problem in 3 instructions",
    ]


def test_every_module_of_a_file_is_checked_unless_one_is_chosen():
    result = run("verify", "-", "--json", stdin=GOOD + BAD)
    assert result.status == 1
    assert result.json["problems"] == [
        {
            "module": "broken",
            "computation": "main",
            "instruction": "r",
            "message": "its shape should be f32[2], but is f32[3]",
        }
    ]
    assert run("verify", "-", "--module", "1", stdin=GOOD + BAD).status == 0


def test_device_counts_can_be_given():
    text = one_op("f32[2] | all-reduce(), replica_groups={{0,1}}, to_apply=%add", "f32[2]")
    assert run("verify", "-", "--replica-count", 2, stdin=text).status == 0
    assert run("verify", "-", "--replica-count", 4, stdin=text).status == 1


def test_text_that_cannot_be_read_is_no_finding():
    assert run("verify", "-", stdin="HloModule m\nENTRY e { x = f32[ }").status == 2


def test_a_dump():
    result = run("verify", real_dump("int8_square"))
    assert result.status == 0
    assert "no problems" in result.out


def test_it_and_stats_import_nothing_heavy():
    script = """
import sys
from hloviz.cli.main import main
try:
    main([sys.argv[1], "-"])
except SystemExit:
    print(sorted({"networkx", "numpy", "textual", "graphviz"} & sys.modules.keys()))
"""
    for command in ("verify", "stats"):
        done = subprocess.run(
            [sys.executable, "-c", script, command], input=GOOD, capture_output=True, text=True
        )
        assert done.stdout.endswith("\n[]\n")
