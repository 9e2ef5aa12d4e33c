import re

import pytest

from hloviz_core.errors import HloError
from hloviz_core.read import load, parse
from hloviz_core.read.instructions import BodyReader
from hloviz_core.read.lines import Memo
from hloviz_core.read.parser import parse_module
from support import samples
from support.shared import MODELS, model_path, model_text, records
from support.xla import xla_prints

ABORTS_XLA = "ShardingDeviceCountExceedsTileAssignment"
EXHAUSTIVE = pytest.mark.exhaustive
SMALL_MODELS = [
    name for name in MODELS if re.search("diffrax|dlrm|70b|_cp_|mha|mobile|resnet", name)
]


def as_meant(text):
    """XLA prints a negative zero as -0, which its own parser takes for +0."""
    return text.replace("constant(-0)", "constant(-0.0)")


def contents(module):
    return module.header, module.warnings, [(c.name, c.header, list(c)) for c in module.ordered()]


def by_the_general_grammar(text):
    class Forgetful(Memo):
        def body(self, text):
            return None

    return parse_module(text, memo=Forgetful())


@pytest.mark.parametrize("name", MODELS)
def test_xla_reads_our_print_of_a_model_as_it_reads_the_original(name):
    module = load(model_path(name))
    original, ours = xla_prints([as_meant(model_text(name)), str(module)])
    assert original is not None
    assert ours == original
    assert len(module.computations) == len(re.findall(r"(?m)^\}", original))
    assert module.instruction_count == len(re.findall(r"(?m)^  (ROOT )?%\S+ = ", original))
    assert module.warnings == ()


@pytest.mark.parametrize("huge", [False, pytest.param(True, marks=EXHAUSTIVE)])
def test_xla_reads_our_print_of_each_unit_module_as_it_reads_the_original(huge):
    def has_huge_constant(module):  # for which XLA's parser fills gigabytes
        return any(i.opcode == "constant" and i.shape.size > 10**7 for _, i in module.walk())

    def without_invented_values(unit, printed):
        return re.sub(r"constant\(\{.*", "", printed) if "..." in unit["hlo"] else printed

    units = [u for u in records("unit-modules.jsonl.gz") if ABORTS_XLA not in u["id"]]
    read = [(unit, parse(unit["hlo"])) for unit in units]
    units, modules = zip(
        *[each for each in read if has_huge_constant(each[1]) == huge], strict=True
    )
    originals = xla_prints(as_meant(unit["hlo"]) for unit in units)
    ours = xla_prints(map(str, modules))
    failing = [
        unit["id"]
        for unit, a, b in zip(units, originals, ours, strict=True)
        if a and without_invented_values(unit, a) != without_invented_values(unit, b or "")
    ]
    assert failing == []
    assert originals.count(None) <= len(units) // 100  # a newer release refuses a few


@pytest.mark.parametrize(
    "name",
    [name if name in SMALL_MODELS else pytest.param(name, marks=EXHAUSTIVE) for name in MODELS],
)
def test_the_fast_path_reads_a_model_as_the_general_grammar_does(name):
    text = model_text(name)
    assert contents(parse(text)) == contents(by_the_general_grammar(text))


@pytest.mark.parametrize("stride", [5, pytest.param(1, marks=EXHAUSTIVE)])
def test_the_fast_path_reads_unit_modules_as_the_general_grammar_does(stride):
    for unit in records("unit-modules.jsonl.gz")[::stride]:
        assert contents(parse(unit["hlo"])) == contents(by_the_general_grammar(unit["hlo"]))


def test_the_fast_path_keeps_every_error():
    def outcome(read, text):
        try:
            return contents(read(text))
        except HloError as error:
            return str(error)

    clean = samples.CLEAN
    for place in range(clean.index("%plus"), len(clean)):
        for filler in ("", " ", ",", ")", "..."):
            text = clean[:place] + filler + clean[place + 1 :]
            assert outcome(parse, text) == outcome(by_the_general_grammar, text), text


def test_snapshots_that_share_a_memo_share_their_instructions():
    memo = Memo()
    first = parse_module(samples.CLEAN, memo=memo)
    second = parse_module(samples.CLEAN.replace("multiply", "add"), memo=memo)
    assert first.entry["mash"] is second.entry["mash"]
    assert (first.entry.root.opcode, second.entry.root.opcode) == ("multiply", "add")


@pytest.mark.parametrize(
    "line",
    [
        "r = f32[2] add(a.1, b.2)",
        "%r = f32[2] add(%a.1, /*index=5*/%b.2)",
        "r = f32[2] add(f32[2]{0:T(8)} a.1, f32[2] b.2)",
        "r = f32[2] all-gather(a.1), replica_groups=mesh['x'=2,'y'=2], device_ids=([2,2]T(1,0)) {'y'}",
        'r = f32[2] abs(a.1), metadata={op_name="a\\"}"}, backend_config={"a":{"b":[{"c":{"d":["}"]}}]}}, origin={{"x"}}',
        'r = f32[2] abs(a.1), frontend_attributes={kernel_metadata={\n"name":"flash"\n}}, metadata={op_name="k"}',
        "r = f32[2] add(a.1,\n    b.2)",
        "r = f32 [2]  abs( a.1 )  // odd spacing",
    ],
)
def test_an_odd_line_does_not_cost_its_computation(line, monkeypatch):
    text = f"HloModule m\nENTRY e {{\n  a.1 = f32[2] parameter(0)\n  b.2 = f32[2] parameter(1)\n  {line}\n  ROOT s = f32[2] negate(r)\n}}\n"
    expected = contents(by_the_general_grammar(text))
    monkeypatch.delattr(BodyReader, "read_to_closing_brace")
    assert contents(parse(text)) == expected
