import re
from textwrap import indent

import pytest

from hloviz_core.errors import HloError
from hloviz_core.passes.user_rules import load_rules
from support.rules import answers, run, timeline_of

HEAD = "from hloviz import Decline, Replace, constant, op, rule\n"
TEXT = """add {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n c = f32[] add(a, b)\n}\n
x = f32[2,3] parameter(0)\n z = f32[] constant(0)
s = f32[3] reduce(x, z), dimensions={0}, to_apply=add\n n = f32[3] negate(s)\n r = f32[3] abs(n)"""


@pytest.fixture
def write(tmp_path):
    def write(source, name="mine.py"):
        (tmp_path / name).write_text(source)
        return tmp_path / name

    return write


def on_negate(body, name="mine"):
    """The body begins on line 4."""
    return f'{HEAD}@rule(on="negate")\ndef {name}(node):\n{indent(body, "    ")}\n'


def test_rules_run_in_the_order_of_files_and_definitions(write):
    paths = [
        write(on_negate('return Decline("no")', "z") + on_negate('return Decline("no")', "a")),
        write(on_negate('return Replace(node.operand(0), "abs follows")', "m"), "more.py"),
    ]
    own = load_rules(paths)
    assert [rule.name for rule in own.rules] == ["z", "a", "m"]
    assert run(own, TEXT).last_step.removed == ["n"]


def test_loading_again_sees_an_edit_of_the_same_size_at_once(write):
    for word in ("one", "two"):
        own = load_rules([write(on_negate(f'raise ValueError("{word}")'))])
        assert f'raise ValueError("{word}")' in answers(own, TEXT, at="n")[0].reason


def test_a_file_may_import_its_neighbour_and_define_dataclasses(write):
    write('REASON = "from next door"', "neighbour_of_rules.py")
    preface = """from __future__ import annotations
import dataclasses, neighbour_of_rules
@dataclasses.dataclass
class Point:\n    x: int\n"""
    own = load_rules([write(preface + on_negate("return Decline(neighbour_of_rules.REASON)"))])
    assert answers(own, TEXT, at="n")[0].reason == "from next door"


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("x = 1\nreturn x / 0", 5, "raised ZeroDivisionError: division by zero"),
        ("return node.padding", 4, "raised KeyError"),
        ("raise SystemExit", 4, "raised SystemExit"),
        ("raise GeneratorExit", 4, "raised GeneratorExit"),
        ("return mine(node)", 4, "raised RecursionError"),
        ("pass", 2, "returned None"),
        ("return node.operand(0)", 2, "Every path must return Replace or Decline"),
        (
            'x = 1\nreturn Replace(node.operand(0).operand(0), "")',
            5,
            "gives f32[2,3] in place of f32[3]",
        ),
        (
            'bad = op("abs", node.shape, node.operand(0).operand(0))\nreturn Replace(bad, "")',
            4,
            "makes an invalid abs",
        ),
        ('return Replace(op("add", node.shape, node), "")', 4, "makes an invalid add"),
        ('return Replace(op("negat", node.shape, node), "")', 4, "Did you mean negate?"),
        (
            'return Replace(op("reverse", node.shape, node, dimensions=0), "")',
            4,
            "dimensions=0: expected a list",
        ),
        ('return Replace(op("reverse", node.shape, node), "")', 4, "dimensions"),
        ('return Replace(op("call", node.shape, node, to_apply="%f"), "")', 4, "no computation f"),
        (
            'return Replace(op("call", node.shape, node, to_apply="add"), "")',
            4,
            "add has 2 parameters, but is given 1",
        ),
        ('return Replace(op("parameter", node.shape), "")', 4, "op cannot make one"),
        ('return Replace(op("add", node.shape, node, 1.0), "")', 4, "use constant(shape, number)"),
        ('return Replace(op("abs", node, node), "")', 4, "then a Shape"),
        ('return Replace(constant(node.shape, [1, 2]), "")', 4, "cannot hold [2]"),
        ('return Replace(node.users[0], "")', 4, "that is a cycle"),
        (
            'return Replace(op("broadcast", node.shape, node.operand(0).called("to_apply")), "")',
            4,
            "another computation",
        ),
        ("return Replace(node, node)", 4, "its reason as text"),
        ("return Decline(node)", 2, "its reason as text"),
        ("node.operand(0).operand(1).value[...] = 1", 4, "read-only"),
    ],
)
def test_a_fault_shows_its_line_and_leaves_the_module(write, body, line, message):
    path = write(on_negate(body))
    timeline = timeline_of(load_rules([path]), TEXT)
    before = str(timeline.module)
    with pytest.raises(HloError, match=re.escape(message)) as raised:
        timeline.forward()
    assert "at n in main, rule mine" in raised.value.cause
    where = raised.value.location
    assert (where.file, where.line) == (str(path), line)
    assert where.line_text == path.read_text().splitlines()[line - 1]
    assert (timeline.position, str(timeline.module)) == (0, before)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\ndef f(:\n", "mine.py:2:7: SyntaxError"),
        ("x = 1\nimport not_installed\n", "mine.py:2:1: ModuleNotFoundError"),
        ("x = 1\n", "defines no rule"),
        ("\0", "null bytes"),
        (HEAD + "@rule\ndef f(node): pass\n", 'mine.py:2:1: TypeError: write @rule(on="add")'),
        (HEAD + '@rule(on="mutliply")\ndef f(node): pass\n', "Did you mean multiply?"),
    ],
)
def test_files_that_cannot_be_loaded(write, source, message):
    with pytest.raises(HloError, match=re.escape(message)):
        load_rules([write(source)])


def test_a_missing_file_and_a_repeated_name(write, tmp_path):
    with pytest.raises(HloError, match="cannot read"):
        load_rules([tmp_path / "absent.py"])
    with pytest.raises(HloError, match="two rules are named mine"):
        load_rules([write(on_negate("pass")), write(on_negate("pass"), "more.py")])


def making(value):
    return on_negate(f'x, shape = node.operand(0), node.shape\nreturn Replace({value}, "")')


@pytest.mark.parametrize(
    ("value", "printed"),
    [
        ('op("slice", shape, x, slice=[(0, 3)])', "slice={[0:3]}"),
        ('op("pad", shape, x, x.operand(1), padding=[(1, -1)])', "padding=1_-1"),
        ('op("reverse", shape, x, dimensions=__import__("numpy").arange(1))', "dimensions={0}"),
        ('op("map", shape, x, x, dimensions=[0], to_apply="add")', "to_apply=%add"),
        ('op("custom-call", shape, x, custom_call_target="my op")', 'custom_call_target="my op"'),
    ],
)
def test_attributes_may_be_plain_values(write, value, printed):
    assert printed in str(run(load_rules([write(making(value))]), TEXT).module)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ('op("sine", shape, x, note="a b")', "note=a b is not one attribute"),
        ('op("sine", shape, x, note="{")', "never closed"),
        ('op("copy", shape, op("copy", shape.with_layout((1,)), x))', "its shape is malformed"),
        ('op("copy", shape, op("reshape", shape.with_dims([3.0]), x))', "its shape is malformed"),
        ('op("call", shape, *x.operands, to_apply="main")', "main would call itself"),
    ],
)
def test_what_could_not_be_read_back_is_a_fault(write, value, message):
    with pytest.raises(HloError, match=rf"mine\.py:5:.*{message}"):
        run(load_rules([write(making(value))]), TEXT)


def test_a_node_kept_from_an_earlier_step_is_a_fault(write):
    source = """seen = []
@rule(on=["negate", "abs"])
def mine(node):
    seen.append(node)
    return Replace(seen[0] if seen[1:] else node.operand(0), "")"""
    with pytest.raises(HloError, match="uses n, which an earlier step removed"):
        run(load_rules([write(HEAD + source)]), TEXT)


def test_printing_and_assigning_do_no_harm(write, capsys):
    body = 'print("asked")\nnode.name = "other"\nreturn Replace(node.operand(0), "")'
    own = load_rules([write('print("loaded")\n' + on_negate(body))])
    assert run(own, TEXT).last_step.removed == ["n"]
    assert capsys.readouterr() == ("", "loaded\nasked\n")


@pytest.mark.parametrize(
    ("on", "message"),
    [('"exp"', "mean exponential?"), ('"ADD"', "mean add?"), ("[3]", "an opcode is text")],
)
def test_an_opcode_that_could_never_match_is_refused(write, on, message):
    with pytest.raises(HloError, match=re.escape(message)):
        load_rules([write(on_negate("pass").replace('"negate"', on))])
