import pytest

from hloviz_core.ir.literal import literal_values
from hloviz_core.read import parse
from support import samples
from support.samples import entry
from support.xla import xla_print, xla_prints


def test_xla_reads_our_print_as_it_reads_the_original():
    originals = xla_prints(samples.ALL)
    assert None not in originals
    assert xla_prints([str(parse(text)) for text in samples.ALL]) == originals


def test_text_in_xlas_own_layout_prints_unchanged():
    assert str(parse(samples.CLEAN)) == samples.CLEAN


def test_long_tuples_get_xlas_index_comments():
    text = entry("a = s32[] parameter(0)", "t = tuple(a, a, a, a, a, a)")
    assert "s32[], /*index=5*/s32[]) tuple(%a, %a, %a, %a, %a, /*index=5*/%a)" in str(parse(text))


def test_omitted_shapes_are_inferred():
    module = parse(samples.HANDWRITTEN)
    assert str(module.entry["both"].shape) == "s32[2,3]{1,0}"
    assert str(module.computations["larger"].root.shape) == "s32[]"


def test_forward_references_print_in_an_order_that_xla_reads():
    text = """HloModule m
    ENTRY e {
      ROOT r = call(n), to_apply=later
      n = negate(p)
      p = f32[2] parameter(0)
    }
    later { x = f32[2] parameter(0) }"""
    module = parse(text)
    assert [each.name for each in module.entry] == ["p", "n", "r"]
    assert "ROOT %r = f32[2]{0} call(%n), to_apply=%later" in xla_print(str(module))


def test_unknown_opcodes_and_attributes_pass_through():
    line = "ROOT %y = f32[2]{0} teleport(%x), to={planet=[3,{4}]}, note=\"a, b\", mode=mesh['a'=2] {'a'}"
    module = parse(entry("x = f32[2] parameter(0)", line))
    assert line in str(module)
    assert list(module.entry.root.attributes) == ["to", "note", "mode"]


def test_the_last_computation_and_instruction_are_entry_and_root_by_default():
    module = parse(
        "HloModule m\na { x = f32[] parameter(0) }\nb { y = f32[] parameter(0) z = abs(y) }"
    )
    assert (module.entry.name, module.entry.root.name) == ("b", "z")


@pytest.mark.parametrize("name", ["ROOT", "ENTRY", "HloModule", "inf", "f32", "b", "FileNames"])
def test_a_name_may_look_like_a_keyword(name):
    module = parse(entry(f"%{name} = f32[] parameter(0)", f"r = f32[] abs(%{name})"))
    assert module.entry.root.operands == (name,)
    assert str(parse(str(module))) == str(module)


def test_a_bare_number_is_only_the_first_element_as_in_xla():
    text = entry("c = f32[3] constant(7)")
    module = parse(text)
    assert "{7, 0, 0}" in xla_print(text)
    assert literal_values(module.entry.root.literal, module.entry.root.shape) == [[7, 0, 0]]
    assert "the rest are 0" in module.warnings[0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("pred[2] greater-than(p, p)", "compare(%p, %p), direction=GT"),
        ("pred[2] less-than-or-equal-to(p, p)", "compare(%p, %p), direction=LE"),
        ("pred[2] not-equal-to(p, p)", "compare(%p, %p), direction=NE"),
        ("token[] generate-token()", "after-all()"),
        ("f32[2] constant(f32[2] {1, 2})", "constant({1, 2})"),
        ("(f32[1], s32[]) constant((f32[1], s32[]) (f32[1] {1}, 2))", "constant(({1}, 2))"),
        ("f32[2] cross-replica-sum(p)", "all-reduce(%p), to_apply=%cross_replica_sum"),
        (
            'f32[2] cross-replica-sum(p), replica_group_ids={0,1,0,1}, barrier="b", all_reduce_id=3',
            "all-reduce(%p), channel_id=3, to_apply=%cross_replica_sum, replica_groups={{0,2},{1,3}}",
        ),
        ('(f32[2]) all-to-all(p), barrier="abc"', "all-to-all(%p)"),
        (
            '(f32[2], f32[2]) all-to-all(p, p), replica_groups={{1,2},{3,4}}, barrier="abc"',
            "all-to-all(%p, %p), replica_groups={{1,2},{3,4}}",
        ),
        ("f32[2] abs(p), sharding={f32[1] devices=[2]0,1}", "abs(%p), sharding={devices=[2]0,1}"),
        ("f32[2] abs(p), sharding={replicated f32[2]}", "abs(%p), sharding={replicated}"),
    ],
)
def test_old_spellings_print_in_todays_form(old, new):
    module = parse(entry("p = f32[2] parameter(0)", f"r = {old}", header="HloModule old:"))
    assert str(module.entry.root).endswith(new)
    assert ("barrier" in old) == any("barrier" in warning for warning in module.warnings)
    assert xla_print(str(module))


def test_huge_shapes_and_groups_are_not_expanded():
    module = parse(
        entry(
            "p = f32[1000000,1000000] parameter(0), sharding={devices=[1000000,1000000]<=[1000000000000]}",
            "c = f32[1000000,1000000] constant({...})",
            "z = f32[1000000,1000000] constant(0)",
            "r = f32[1000000,1000000] all-to-all(p), dimensions={0}, replica_groups=[1000000,1000000]<=[1000000000000]",
        )
    )
    assert module.entry["p"].shape.size == 10**12
    assert module.entry.root.replica_groups.group_size == 10**6


def test_a_deep_chain_needs_no_recursion():
    lines = [f"n{i + 1} = negate(n{i})" for i in reversed(range(3000))]
    module = parse(entry(*lines, "n0 = f32[] parameter(0)"))
    assert [each.name for each in module.entry][:2] == ["n0", "n1"]


def test_a_module_within_an_attribute_is_part_of_it():
    inner = "HloModule inner ENTRY e { p = f32[] parameter(0) }"
    header = f'HloModule m, origin_recovery_table={{\n {{"a"}}: {{"b"}}, "{inner}"\n}}'
    module = parse(entry("x = f32[] parameter(0)", header=header))
    assert (module.name, module.warnings) == ("m", ())
    assert inner in module.header.attributes["origin_recovery_table"]


def test_transfers_take_their_shapes_from_their_operands_as_in_xla():
    text = entry(
        "x = f32[2,2]{0,1} parameter(0)",
        "k = token[] after-all()",
        "s = (f32[9], u32[], token[]) send(x, k), channel_id=1",
        "r = (f32[3], u32[], token[]) recv(k), channel_id=2",
        "got = token[] recv-done(r), channel_id=2",
        "sent = (f32[9], token[]) send-done(s), channel_id=1",
        "ROOT t = tuple(s, got, sent)",
    )
    shape = "((f32[2,2]{0,1}, u32[], token[]), (f32[3]{0}, token[]), token[])"
    assert str(parse(text).entry.root.shape) == shape
    assert f"ROOT %t = {shape}" in xla_print(text)


def test_xlas_canonical_form_has_no_names():
    body = "{\n  tmp_0 = f32[2]{0} parameter(0)\n  ROOT tmp_1 = f32[2]{0} abs(f32[2]{0} tmp_0)\n}"
    assert parse(body).entry.root.opcode == "abs"
    module = parse(f"f32[2]{{0}} fusion(f32[2]{{0}}), kind=kLoop, calls=\n{body}")
    assert (module.entry.root.opcode, module.instruction_count) == ("fusion", 3)
    assert xla_print(str(module))
