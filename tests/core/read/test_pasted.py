import csv
import itertools
from pathlib import Path

import pytest

from hloviz_core.errors import HloError
from hloviz_core.read import load, load_modules, parse, parse_modules
from support import samples
from support.xla import xla_print

PASTED = Path(__file__).parent / "pasted"
EXPECTED = list(csv.DictReader((PASTED / "expected.tsv").read_text().splitlines(), delimiter="\t"))

PREFIXES = {
    "glog": lambda i: f"I0102 03:04:05.{i * 997:06} {7 ** (i % 4):>7} dump.cc:{i * 37}] ",
    "tensorflow": lambda i: (
        f"2024-01-02 03:04:{i:02}.123456: I external/xla/xla/service/dump.cc:9] "
    ),
    "python logging": lambda i: f"{['INFO', 'WARNING'][i % 2]}:absl:",
    "bracketed": lambda i: f"[2024-01-02 03:04:05,{i:03}] [{['INFO', 'DEBUG'][i % 2]}] [main] ",
    "pytest": lambda i: "E       ",
    "github actions": lambda i: f"2024-01-02T03:04:05.{i:07}Z ",
    "gh run view": lambda i: f"build (3.11)\tRun tests\t2024-01-02T03:04:05.{i:07}Z ",
    "mail": lambda i: "> ",
    "mail, deeper by turns": lambda i: ["> ", "> > ", ">>> "][i % 3],
    "docker compose": lambda i: "trainer-1  | ",
    "buildkit": lambda i: f"#12 {i * 1.37:.3f} ",
    "slurm": lambda i: f"{i % 12:>2}: ",
    "torchrun": lambda i: f"[rank{i % 3}]:",
    "mpirun": lambda i: f"[1,{i % 4}]<stdout>:",
    "ray": lambda i: f"\x1b[36m(Worker pid={4000 + i}, ip=10.0.0.{i})\x1b[0m ",
    "syslog": lambda i: f"Jan  2 03:04:05 host python[{100 + i}]: ",
    "logfmt": lambda i: f"level=info ts=17000{i} caller=dump.go:4 | ",
    "cat -n": lambda i: f"{i + 1:>6}\t",
    "grep": lambda i: f"module.txt{':-'[i % 2]}{i}{':-'[i % 2]}",
    "diff": lambda i: "+",
    "removed in a diff": lambda i: "-",
    "shell comment": lambda i: "# ",
    "c++ comment": lambda i: "// ",
    "box": lambda i: "│ ",
    "words that vary": lambda i: [
        "[main] step one: ",
        "[worker pool 3] ",
        "(idle) retry 2 of 9 - ",
    ][i % 3],
    "a form for each line": lambda i: f"[{'ab ' * i}] ",
}


def prefixed(text, prefix):
    return "\n".join(prefix(i) + line for i, line in enumerate(text.splitlines())) + "\n"


def without_header(text):
    return text[text.index("\n") :].lstrip()


@pytest.mark.parametrize("row", EXPECTED, ids=lambda row: row["file"])
def test_the_examples_read_as_expected(row):
    if row["file"] == "torch_lazy_ir.hlo":
        with pytest.raises(HloError, match=r"PyTorch/XLA lazy IR.*XLA_SAVE_TENSORS_FMT=hlo"):
            load(PASTED / row["file"])
        return
    modules = load_modules(PASTED / row["file"])
    counts = (len(modules), sum(module.instruction_count for module in modules))
    is_converted = row["file"] == "stablehlo_text.hlo"
    assert counts == ((1, 2) if is_converted else (int(row["modules"]), int(row["instructions"])))
    for module in modules:
        again = parse(str(module))
        assert (str(again), again.instruction_count) == (str(module), module.instruction_count)


@pytest.mark.parametrize("kind", PREFIXES)
@pytest.mark.parametrize("text", [samples.CLEAN, samples.HANDWRITTEN], ids=["dump", "handwritten"])
def test_a_prefix_on_each_line_changes_nothing(kind, text):
    if text is samples.HANDWRITTEN and kind in ("words that vary", "a form for each line"):
        text = text.replace(",\n", ",").replace("{\n    {", "{{").replace("}\n  })", "}})")
    for variant in (text, without_header(text)):
        pasted = prefixed(variant, PREFIXES[kind])
        for copy in (pasted, "\n".join(map(str.rstrip, pasted.split("\n")))):
            assert str(parse(copy)) == str(parse(variant))


@pytest.mark.parametrize("kind", PREFIXES)
@pytest.mark.parametrize(
    "fault", ["%zero = f32[] constant(0", "%zero f32[] constant(0)", "%zero = oops"]
)
def test_a_fault_behind_a_prefix_is_shown_in_the_users_own_line(kind, fault):
    text = prefixed(samples.CLEAN.replace("%zero = f32[] constant(0)", fault), PREFIXES[kind])
    with pytest.raises(HloError) as caught:
        parse(text)
    at = caught.value.location
    assert at.line_text == text.split("\n")[23]
    assert at.line == 24
    assert at.column > at.line_text.index(fault) or kind == "a form for each line"


def test_a_logger_may_stamp_only_the_first_line_of_each_message():
    lines = samples.CLEAN.split("\n")
    for index in (0, 16, 19, 24):
        lines[index] = f"I0102 03:04:05.000006 77 dump.cc:12] {lines[index]}"
    assert str(parse("\n".join(lines))) == samples.CLEAN


def test_another_threads_line_within_a_computation_is_an_error():
    lines = prefixed(samples.CLEAN, PREFIXES["glog"]).split("\n")
    lines.insert(24, PREFIXES["glog"](3) + "allocated 4 GB")
    with pytest.raises(HloError, match="allocated 4 GB"):
        parse("\n".join(lines))


@pytest.mark.parametrize(
    "wrap",
    [
        "Hello,\n\nmy HloModule is below; y = f(x) fails:\n\n```hlo\n{}```\n\nThanks!\n",
        "~~~\n{}~~~\n",
        "```{}```",
        "It is `{}` as you see.",
        'hlo = """\n{}"""\nrun(hlo)\n',
        'const char* kHlo = R"({})";\nint main() {{\n  return 0;\n}}\n',
        "<details><summary>dump</summary>\n\n{}\n</details>",
        "Traceback (most recent call last):\n  x = jnp.add(a, b)\nRuntimeError: failed on {}",
        "// RUN: hlo-opt %s\n// CHECK: HloModule other\n// CHECK: a = f32[] add(b, c)\n{}",
    ],
)
def test_what_surrounds_a_module_changes_nothing(wrap):
    (module,) = parse_modules(wrap.format(samples.CLEAN))
    assert (str(module), module.warnings) == (samples.CLEAN, ())


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n", "  \n"),
        lambda text: text.replace("  ", "\t"),
        lambda text: text.replace(" ", "\u00a0"),
        lambda text: text.replace(", ", ",\n"),
        lambda text: text.replace("\n", " "),
        lambda text: text.rstrip(),
    ],
)
def test_how_a_file_is_saved_changes_nothing(save):
    module = parse(save(samples.CLEAN))
    assert (str(module), module.warnings) == (samples.CLEAN, ())


def test_modules_from_different_logs_share_a_file():
    kinds = ["glog", "mail", "pytest"]
    text = "and then\n".join(prefixed(samples.CLEAN, PREFIXES[kind]) for kind in kinds)
    assert [str(module) for module in parse_modules(text)] == [samples.CLEAN] * 3


def test_a_module_is_chosen_by_part_of_its_name_or_by_number():
    text = samples.CLEAN + samples.HANDWRITTEN
    assert [parse(text, wanted).name for wanted in ("orch", "2", "brewery")] == ["orchard"] * 2 + [
        "brewery"
    ]
    assert "choose orchard with --module" in parse(text).warnings[0]
    with pytest.raises(HloError, match="several modules match r"):
        parse(text, "r")
    with pytest.raises(HloError, match="Did you mean orchard"):
        parse(text, "orchid")


def test_prose_between_computations_is_reported():
    module = parse(samples.CLEAN.replace("\nENTRY", "\nand here is the entry\nENTRY"))
    assert module.warnings == ("<text>:22: this line is not HLO: skipped",)


def test_an_instruction_quoted_beside_a_module_is_reported():
    quote = "Look at `%beer = f32[4]{0} multiply(%mash, %hops)` here.\n"
    for text in (quote + samples.CLEAN, samples.CLEAN + "So:\n%beer = f32[4] abs(%mash)\n"):
        (module,) = parse_modules(text)
        assert str(module) == samples.CLEAN
        assert "quoted outside the module" in module.warnings[0]


@pytest.mark.parametrize(
    ("text", "defined", "external"),
    [
        ("a = f32[2] abs(x)\nb = negate(a)", "a b", "x"),
        ("slow: `%a = f32[2] add(f32[2] %x, f32[2] %y)` took 3 s", "a", "x y"),
        ("Why is %a = f32[2] abs(%x), which is tiny, slow?", "a", "x"),
        ("...\n  a = f32[2] abs(x)\n  [...]\n  ROOT b = f32[2] abs(y)\n}\n", "a b", "x y"),
        ("f {\n  a = f32[2] abs(x)\n  … 40 lines …\n", "a", "x"),
        ("HloModule m\nENTRY e {\n ...\n a = (f32[2]) tuple(x, ...)\n}", "a", "x"),
        ("HloModule m\n...\nENTRY e (...) -> f32[2] {\n a = f32[2] abs(x), ...\n ...", "a", "x"),
        ("a = f32[2] fusion(f32[2] %x, f32[2] %long_na...", "a", "x"),
        ('a = f32[2] abs(x), metadata={op_name="jit(f)/a...\nb = f32[2] abs(a)', "a b", "x"),
        ("a = f32[2] abs(x), metadata={...}", "a", "x"),
        ("a = f32[2] call(x), to_apply=%fused_compu...", "a", "x"),
        ("a = f32[2] add(f32[2], f32[2])", "a", "operand.anon operand.anon.1"),
        (
            "1. label: a = f32[2] abs(x)\n   size 4M\n2. label: a = f32[2] abs(x)\n3. in b = f32[2] abs(a)",
            "a b",
            "x",
        ),
    ],
)
def test_a_fragment_opens_with_its_missing_parts_external(text, defined, external):
    module = parse(text)
    names = itertools.groupby(
        sorted(module.entry, key=lambda i: i.opcode == "external"), lambda i: i.opcode == "external"
    )
    assert [" ".join(sorted(i.name for i in group)) for _, group in names] == [defined, external]
    assert module.instruction_count == len(defined.split())
    assert any(external.split()[0] in warning for warning in module.warnings)
    assert not any(each.attributes for each in module.entry)
    assert set(module.entry.graph) == {*defined.split(), *external.split()}
    assert str(parse(str(module))) == str(module)


def test_a_fusion_and_its_computation_make_one_fragment():
    text = "%body {\n %p = f32[2] parameter(0)\n}\ncalled by\n%f = f32[2] fusion(f32[2] %x), kind=kLoop, calls=%body"
    module = parse(text)
    assert module.entry.root.callees == ("body",)
    assert "%x = f32[2]{0} parameter(0)" in xla_print(str(module))


def test_a_missing_computation_is_named():
    assert "absent" in load(PASTED / "dangling_callee.hlo").warnings[0]


def test_stack_frames_lead_from_the_innermost_call_outwards():
    module = load(PASTED / "stack_frames.hlo")
    assert module.stack(module.entry["n"]) == [("demo.py", 4, "brew"), ("demo.py", 9, "<module>")]
    module = load(PASTED / "torch_xla_save.hlo")
    assert module.stack(module.entry["tanh.2"]) == [("demo.py", 4, "step")]
    assert module.stack(module.entry["negate.3"]) == []


SMALL = "HloModule m\nENTRY e (x: f32[2]) -> f32[2] {\n x = f32[2] parameter(0)\n y = log-plus-one(x)\n}\n"


@pytest.mark.parametrize("word", ["plus", "32", "x"])
def test_colour_within_a_word_does_not_split_it(word):
    coloured = SMALL.replace(word, f"\x1b[01;31m\x1b[K{word}\x1b[m\x1b[K")
    assert str(parse(coloured)) == str(parse(SMALL))


def test_unicode_line_separators_end_lines():
    assert str(parse(SMALL.replace("\n", "\u2028"))) == str(parse(SMALL))


def test_html_escapes_are_named():
    with pytest.raises(HloError, match=r"2:1: this is escaped as HTML"):
        parse(SMALL.replace(">", "&gt;"))


def test_an_unclosed_comment_is_text_in_a_string_and_an_error_in_a_body():
    attribute = f', metadata={{op_name="a*/b{"/*c" * 200}"}}'
    assert attribute in str(parse(SMALL.replace("(x)", f"(x) /* one */{attribute}")))
    with pytest.raises(HloError, match=r"4:\d+: .*\n.*/\* never closed"):
        parse(SMALL.replace("(x)", "(x)" + " /* never closed" * 200))


@pytest.mark.parametrize("ending", [".", ". You may want to shard it.", ";", "!", "'", '"'])
@pytest.mark.parametrize("last", ['metadata={op_name="a."}', "dimensions={0}", "channel_id=3"])
def test_a_sentence_that_quotes_an_instruction_keeps_its_punctuation(last, ending):
    line = f"%t = f32[2]{{0}} all-gather(%x), {last}"
    assert str(parse(f"for HLO operation: {line}{ending}").entry.root) == line


def test_a_label_without_shapes_takes_its_shape_from_the_log():
    module = parse("""
  1. Size: 16.00G
     Operator: op_name="jit(f)/rem" source_file="paint.py" source_line=20
     Shape: f32[64,8]{1,0:T(8,128)}
     Unpadded size: 256.00M
     XLA label: copy.71 = copy(get-tuple-element.12)
     Allocation type: HLO temp
     ==========================

  2. Size: 1.00G
     XLA Label: fusion.9 = fusion(copy.71), kind=kLoop, calls=fused.9
     Shape: u32[7]{0}
     ==========================
""")
    copy, fusion = module.entry["copy.71"], module.entry["fusion.9"]
    assert (str(copy.shape), str(fusion.shape)) == ("f32[64,8]{1,0:T(8,128)}", "u32[7]{0}")
    assert (module.stack(copy)[0].line, module.stack(fusion)) == (20, [])
