import random

import networkx as nx
import numpy as np
import pytest

from hloviz_core.analysis.verify import verify
from hloviz_core.errors import HloError
from hloviz_core.read import load, parse
from hloviz_core.reduce.region import region_around
from hloviz_core.reduce.search import Reducer
from support.random_modules import random_module
from support.shared import model_path
from support.xla import xla_prints
from support.xla_run import xla_results

LOOP = """HloModule m, input_output_alias={ {0}: (0, {}, may-alias) }, entry_computation_layout={(f32[4]{0}, f32[4]{0})->(f32[4]{0}, f32[4]{0}, token[])}
fused {
  f0 = f32[4] parameter(0)
  f1 = f32[4] parameter(1)
  f2 = f32[4] sine(f0)
  f3 = f32[4] tanh(f1)
  ROOT f4 = f32[4] multiply(f2, f3)
}
condition {
  c0 = (s32[], f32[4]) parameter(0)
  c1 = s32[] get-tuple-element(c0), index=0
  c2 = s32[] constant(3)
  ROOT c3 = pred[] compare(c1, c2), direction=LT
}
body {
  b0 = (s32[], f32[4]) parameter(0)
  b1 = s32[] get-tuple-element(b0), index=0
  b2 = s32[] constant(1)
  b3 = s32[] add(b1, b2)
  b4 = f32[4] get-tuple-element(b0), index=1
  b5 = f32[4] abs(b4)
  b6 = f32[4] fusion(b4, b5), kind=kLoop, calls=fused
  ROOT b7 = (s32[], f32[4]) tuple(b3, b6)
}
ENTRY main {
  x = f32[4] parameter(0)
  y = f32[4] parameter(1)
  zero = s32[] constant(0)
  state = (s32[], f32[4]) tuple(zero, x)
  loop = (s32[], f32[4]) while(state), condition=condition, body=body
  last = f32[4] get-tuple-element(loop), index=1
  two = f32[] constant(2)
  twos = f32[4] broadcast(two), dimensions={}
  half = f32[4] divide(last, twos), metadata={op_name="halve"}
  hidden = f32[4] constant({...})
  exponential.1 = f32[4] exponential(half), control-predecessors={zero}
  floor = f32[4] floor(exponential.1)
  less = f32[4] subtract(floor, hidden)
  start = (f32[4], f32[4], u32[]) copy-start(y)
  done = f32[4] copy-done(start)
  first = token[] after-all()
  out = token[] outfeed(done, first), outfeed_shape=f32[4]
  ROOT all = (f32[4], f32[4], token[]) tuple(less, done, out)
}"""


def opcodes(module):
    return sorted(each.opcode for _, each in module.walk())


def reduced(module, holds):
    """The result, and the text of every candidate."""
    tried = []

    def test(candidate, text):
        tried.append(text)
        return holds(candidate, text)

    before = str(module)
    result = Reducer(module, test).run()
    assert str(module) == before
    assert len(set(tried)) == len(tried)
    return result, tried


def containing(*wanted):
    return lambda module, text: set(wanted) <= set(opcodes(module))


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ("divide", "divide parameter parameter"),
        ("tanh", "parameter tanh"),
        ("copy-done", "copy-done copy-start parameter"),
        ("outfeed", "after-all outfeed parameter"),
        ("fusion tanh", "fusion parameter parameter tanh"),
        ("while", "constant parameter parameter parameter while"),
    ],
)
def test_only_what_the_test_needs_is_left(wanted, expected):
    result, tried = reduced(parse(LOOP), containing(*wanted.split()))
    assert opcodes(result) == expected.split()
    assert [verify(parse(text)) for text in tried] == [[]] * len(tried)


def test_what_lies_between_two_instructions_is_bypassed():
    def holds(module, text):
        graph = module.entry.graph
        return {"half", "less"} <= graph.nodes.keys() and nx.has_path(graph, "half", "less")

    result, _ = reduced(parse(LOOP), holds)
    assert set(opcodes(result)) == {"parameter", "divide", "subtract"}


def test_a_cut_instruction_leaves_no_name_that_would_fool_a_text_search():
    result, _ = reduced(parse(LOOP), lambda module, text: "exponential" in text)
    assert opcodes(result) == ["exponential", "parameter"]


def test_metadata_goes_unless_the_test_needs_it():
    assert "halve" not in str(reduced(parse(LOOP), containing("divide"))[0])
    assert "halve" in str(reduced(parse(LOOP), lambda module, text: "halve" in text)[0])


def test_an_ill_typed_module_shrinks_to_its_problem():
    module = parse(LOOP.replace("b5 = f32[4] abs", "b5 = f32[4] not"))
    result, _ = reduced(module, lambda candidate, text: bool(verify(candidate)))
    assert opcodes(result) == ["not", "parameter"]


@pytest.mark.parametrize(("guessed", "size"), [("divide", 3), ("tanh", 35)])
def test_a_guess_counts_only_if_the_test_agrees(guessed, size):
    reducer = Reducer(parse(LOOP), containing("divide"))
    reducer.presearch(containing(guessed))
    assert reducer.best.instruction_count == size
    assert opcodes(reducer.run()) == ["divide", "parameter", "parameter"]


def test_xla_reads_every_candidate():
    texts = reduced(parse(LOOP), containing("while", "tanh", "outfeed"))[1]
    for seed in range(15):
        module = random_module(seed)
        texts += reduced(module, containing(*random.Random(seed).sample(opcodes(module), 2)))[1]
    assert len(texts) > 100
    assert [t for t, printed in zip(texts, xla_prints(texts), strict=True) if not printed] == []


def test_resnet_shrinks_to_its_reduce_window():
    result, tried = reduced(load(model_path("resnet50")), containing("reduce-window"))
    assert result.instruction_count <= 10
    assert len(tried) < 50


def test_a_region_keeps_constants_and_names_and_runs_by_itself():
    region = region_around(parse(LOOP), "half", 4)
    assert verify(region) == []
    assert [each.name for each in region.entry.parameters] == ["last"]
    assert {"two", "twos", "half", "exponential.1"} <= region.entry.instructions.keys()
    x = np.float32([1, 2, 3, 4])
    np.testing.assert_allclose(xla_results(str(region), [x])[0], np.exp(x / 2), rtol=1e-6)


def test_a_region_leaves_out_what_cannot_run_alone():
    region = region_around(parse(LOOP), "floor", 100)
    assert not {"while", "outfeed"} & set(opcodes(region))
    assert region.entry["hidden"].opcode == "parameter"


@pytest.mark.parametrize("name", ["f3", "b6", "loop", "done", "out", "all"])
def test_any_instruction_can_be_the_centre(name):
    region = region_around(parse(LOOP), name, 1)
    assert verify(parse(str(region))) == []
    assert region.entry[name].opcode == parse(LOOP).find(name)[1].opcode


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        (LOOP, "x", "only inputs"),
        (LOOP, "hlaf", "Did you mean half"),
        ("a = f32[2] reshape(b)\nc = f32[2] abs(a)", "a", "shape of b"),
        ("a = f32[] constant(0)\nc = f32[] call(a), to_apply=f", "c", "calls f"),
    ],
)
def test_a_region_that_cannot_be_cut(text, name, cause):
    with pytest.raises(HloError, match=cause):
        region_around(parse(text), name, 1)


@pytest.mark.parametrize("loop", ["a = f32[] negate(a)", "a = f32[] negate(b)\n b = f32[] abs(a)"])
def test_a_cycle_can_be_what_is_kept(loop):
    module = parse(f"ENTRY e {{\n{loop}\n c = f32[] sine(a)\n ROOT d = f32[] tanh(c)\n}}")
    result, _ = reduced(module, lambda each, _: not nx.is_directed_acyclic_graph(each.entry.graph))
    assert result.instruction_count == 1
    assert result.entry.root.operands == (result.entry.root.name,)
