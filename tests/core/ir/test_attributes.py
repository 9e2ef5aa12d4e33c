import pytest

from hloviz_core.errors import HloError
from hloviz_core.ir.collectives import parse_replica_groups
from hloviz_core.ir.dimensions import parse_dim_labels, parse_padding, parse_ranges, parse_window
from hloviz_core.ir.literal import format_literal
from hloviz_core.ir.sharding import parse_sharding
from hloviz_core.ir.syntax import unquote
from hloviz_core.read import parse
from support.samples import entry
from support.xla import xla_prints


def instruction(text):
    return parse(entry("p = f32[2] parameter(0)", f"r = f32[2] {text}")).entry.root


GROUPS = {
    "{}": [],
    "{{0,1}, {2}}": [[0, 1], [2]],
    "[2,3]<=[6]": [[0, 1, 2], [3, 4, 5]],
    "[2,4]<=[4,2]T(1,0)": [[0, 2, 4, 6], [1, 3, 5, 7]],
    "[4,2]<=[2,2,2]T(1,2,0)": [[0, 4], [1, 5], [2, 6], [3, 7]],
    "mesh['x'=2,'y'=3] {'x'}": [[0, 3], [1, 4], [2, 5]],
    "mesh['x'=2,'y'=2] {'y','x'}": [[0, 2, 1, 3]],
    "mesh['x'=8] {'x':(2)2}": [[0, 2], [1, 3], [4, 6], [5, 7]],
    "mesh['x'=2,'y'=4], device_ids=([4,2]T(1,0)) {'x'}": [[0, 1], [2, 3], [4, 5], [6, 7]],
    "mesh['x'=2,'y'=2], device_ids=(3,2,1,0) {'y'}": [[3, 2], [1, 0]],
}


@pytest.mark.parametrize("spelling", GROUPS)
@pytest.mark.parametrize("opcode", ["all-to-all", "collective-broadcast"])
def test_each_spelling_of_replica_groups(opcode, spelling):
    read = instruction(f"{opcode}(p), replica_groups={spelling}, channel_id=1")
    assert [list(group) for group in read.replica_groups.groups] == GROUPS[spelling]
    assert read.attributes["replica_groups"] == spelling


def test_too_many_devices_can_be_counted_but_not_listed():
    groups = parse_replica_groups("[100000,100000]<=[10000000000]")
    assert (groups.count, groups.group_size) == (100_000, 100_000)
    with pytest.raises(HloError, match="too many to list"):
        list(groups.groups)


def test_source_target_pairs_are_read_copied_and_compared_in_order():
    def permute(pairs):
        return instruction(f"collective-permute(p), source_target_pairs={pairs}")

    one = permute("{{0,1}, {1,1}}")
    assert one.source_target_pairs == ((0, 1), (1, 1))
    assert one.rewired({"p": "q"}).source_target_pairs == one.source_target_pairs
    assert one.attributes.essence() == permute("{{0,1},{1,1}}").attributes.essence()
    assert one.attributes.essence() != permute("{{1,1},{0,1}}").attributes.essence()
    turned = one.attributes.updated({"source_target_pairs": [(1, 0), (2, 2)]})
    assert str(turned) == ", source_target_pairs={{1,0},{2,2}}"


@pytest.mark.parametrize(
    ("text", "kind", "holders"),
    [
        ("{replicated}", "replicated", {}),
        ('{manual metadata={op_name="a{"}}', "manual", {}),
        ("{maximal device=3}", "maximal", {}),
        ("{devices=[2,1]1,0}", "tiled", {(0, 0): (1,), (1, 0): (0,)}),
        ("{devices=[4]<=[2,2]T(1,0)}", "tiled", {(0,): (0,), (1,): (2,), (2,): (1,), (3,): (3,)}),
        ("{devices=[2,2]<=[4] last_tile_dim_replicate}", "tiled", {(0,): (0, 1), (1,): (2, 3)}),
        ("{devices=[2,2]0,2,1,3 last_tile_dims={manual}}", "tiled", {(0,): (0, 2), (1,): (1, 3)}),
        ("{mesh['x'=2,'y'=2], [{'y'}, {}]}", "tiled", {(0, 0): (0, 2), (1, 0): (1, 3)}),
        ("{mesh['x'=2], replicated}", "replicated", {}),
        ("{mesh[], replicated}", "replicated", {}),
        ("{mesh[], [{}, {}]}", "replicated", {}),
        ("{single_device[device_id=1]}", "maximal", {}),
        ("{{single_device[device_id=0]}}", "tuple", {}),
        ("{unreduced=max}", "unreduced", {}),
        ("{mesh['a'=2,'b'=2], [{}], manual={'a','b'}}", "manual", {}),
        ("{mesh['a'=2,'b'=2], [{?}, {'b', ?}]}", "tiled", {(0, 0): (0, 2), (0, 1): (1, 3)}),
        ("{mesh['a'=2,'b'=2], [{'b'}], manual={'a'}}", "tiled", {(0,): (0, 2), (1,): (1, 3)}),
    ],
)
def test_shardings(text, kind, holders):
    sharding = parse_sharding(text)
    assert (sharding.kind, sharding.devices_by_tile()) == (kind, holders)


def test_a_tuple_sharding_has_one_for_each_leaf():
    sharding = parse_sharding("{{replicated}, {maximal device=1}, {devices=[2]<=[2]}}")
    assert [each.kind for each in sharding.elements] == ["replicated", "maximal", "tiled"]
    assert sharding.elements[1].device == 1


def test_typed_attributes_print_as_xla_prints_them():
    window = "{size=3x2 stride=2x1 pad=1_-1x0_0 lhs_dilate=1x2 rhs_dilate=3x1 rhs_reversal=0x1}"
    assert parse_window(window) == ((3, 2, 1, -1, 1, 3, False), (2, 1, 0, 0, 2, 1, True))
    assert parse_padding("1_-2x0_0_3") == ((1, -2, 0), (0, 0, 3))
    assert parse_ranges("{[0:2],[1:9:4]}") == ((0, 2, 1), (1, 9, 4))
    lines = {
        f"window={window}": f"window={parse_window(window)}",
        "padding=1_-2x0_0_3": f"padding={parse_padding('1_-2x0_0_3')}",
        "slice={[0:2],[1:9:4]}": f"slice={parse_ranges('{[0:2],[1:9:4]}')}",
    }
    operations = ['custom-call(p), custom_call_target="t"', "pad(p, p)", "slice(p)"]
    texts = [
        entry("p = f32[2,9] parameter(0)", f"r = f32[2,2] {operation}, {written}")
        for operation, written in zip(operations, lines, strict=True)
    ]
    for printed, ours in zip(xla_prints(texts), lines.values(), strict=True):
        assert ours in printed


def test_dimension_numbers():
    labels = parse_dim_labels("b01f_io10->f0b1")
    assert (labels.input_spatial, labels.kernel_spatial, labels.output_batch) == ((1, 2), (3, 2), 2)
    dot = instruction("dot(p, p), lhs_contracting_dims={1}, rhs_batch_dims={0, 2}")
    assert dot.dot_dimensions == ((), (1,), (0, 2), ())
    gather = instruction("gather(p, p), offset_dims={1}, index_vector_dim=2, slice_sizes={1,3}")
    assert gather.gather_dimensions == ((1,), (), (), (), (), (1, 3), 2)
    scatter = instruction("scatter(p, p, p), inserted_window_dims={0}, index_vector_dim=1")
    assert scatter.scatter_dimensions == ((), (0,), (), (), (), 1)


def test_strings_are_unescaped_as_utf8():
    assert unquote(r'"caf\303\251 \"x\"\n\q"') == 'café "x"\n\\q'


def test_literals_keep_their_nesting_and_the_sign_of_zero():
    assert format_literal([1.0, -0.0, 2.5, float("inf")], [2, 2]) == "{ { 1, -0.0 }, { 2.5, inf } }"
    assert format_literal([True], []) == "true"
    assert format_literal([1 - 2j], [1]) == "{(1, -2)}"


@pytest.mark.parametrize(
    ("operation", "unknown"),
    [
        ("add(a, b), saturate=true, metadata={}, wrap=1", ("saturate", "wrap")),
        ("add(a, b), dimensions={0}", ("dimensions",)),
        ("compare(a, b), direction=LT, order=TOTAL", ()),
        ("compare(a, b), direction=LT, order=WEAK", ("order=WEAK",)),
        ('dot-start(a, b), lhs_batch_dims={0}, async_execution_thread="t", new=1', ("new",)),
        ("frobnicate(a), anything=1", ()),
    ],
)
def test_attributes_that_are_unknown_on_a_known_opcode_are_listed(operation, unknown):
    assert parse(f"x = f32[] {operation}").entry.root.unknown_attributes == unknown


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ("f32[4194304,8,2]{2,1,0:T(8,128)}", 16 << 30),
        ("f32[4194304,8,2]{0,2,1:T(2,128)}", 256 << 20),
        ("f32[3,5]{1,0:T(2,2)}", 4 * 6 * 4),
        ("bf16[3,5]{1,0:T(8,128)(2,1)S(1)}", 8 * 128 * 2),
        ("s32[]{:T(128)}", 512),
        ("f32[2,7,8,11,10]{4,3,2,1,0:T(*,*,2,*,3)}", 112 * 111 * 4),
        ("s4[3]{0:T(8)L(32)E(4)}", 16),
        ("(f32[3]{0}, u8[3]{0:T(4)}, token[])", 16),
    ],
)
def test_the_padded_size_counts_whole_tiles(shape, size):
    assert parse(f"x = {shape} parameter(0)").entry.root.shape.padded_byte_size == size
