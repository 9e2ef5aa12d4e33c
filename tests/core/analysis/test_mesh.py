import pytest

from hloviz_core.analysis.mesh import collective_axes, describe_sharding, program_mesh
from hloviz_core.ir.device_order import parse_mesh
from hloviz_core.ir.sharding import parse_sharding
from hloviz_core.read import parse

MESH = parse_mesh("mesh['data'=2,'model'=4]")


def module(header="", attributes=""):
    return parse(f"HloModule m{header}\nENTRY e {{\n p = f32[8,8] parameter(0){attributes}\n}}")


@pytest.mark.parametrize(
    ("header", "attributes"),
    [
        (', frontend_attributes={xla.sdy.meshes={m = #sdy.mesh<["data"=2, "model"=4]>}}', ""),
        (
            r', frontend_attributes={xla.sdy.meshes="{e = #sdy.mesh<[]>, '
            r'a = #sdy.mesh<[\"x\"=2]>, m = #sdy.mesh<[\"data\"=2, \"model\"=4]>}"}',
            "",
        ),
        ("", ", sharding={mesh['data'=2,'model'=4], [{'data'}, {}]}"),
    ],
)
def test_the_mesh_is_found_where_each_release_writes_it(header, attributes):
    assert program_mesh(module(header, attributes)) == MESH


def test_names_that_xla_makes_up_are_no_mesh():
    assert program_mesh(module("", ", sharding={mesh['axis_0'=2], [{'axis_0'}, {}]}")) is None


@pytest.mark.parametrize(
    ("sharding", "words"),
    [
        ("{devices=[2,1,4]<=[8] last_tile_dim_replicate}", "(data, \N{EN DASH})"),
        ("{devices=[4,2]<=[2,4]T(1,0)}", "(model, data)"),
        ("{devices=[8]<=[8]}", "(data+model)"),
        ("{devices=[8]<=[2,4]T(1,0)}", "(model+data)"),
        ("{devices=[4,2]<=[8]}", "(4 ways, 2 ways)"),
        ("{devices=[2,4]0,1,2,3,4,5,7,6}", "(data, 4 ways)"),
        ("{devices=[2,2]<=[4]}", "(2 ways, 2 ways)"),
        ("{devices=[2,4]<=[8] last_tile_dims={manual}}", "(data), partly manual"),
        ("{mesh['a'=2,'b'=4], [{'b':(1)2}, {'a'}]}", "(b:(1)2, a)"),
        ("{mesh['axis_0'=2,'axis_1'=4], [{'axis_1'}]}", "(model)"),
        ("{mesh['a'=2], [{}, {}]}", "replicated"),
        ("{{replicated}, {maximal device=3}, {manual}}", "(replicated, device 3, manual)"),
    ],
)
def test_a_sharding_is_described_in_the_programs_axes(sharding, words):
    assert describe_sharding(parse_sharding(sharding), MESH) == words


@pytest.mark.parametrize(
    ("attributes", "axes"),
    [
        ("replica_groups=[2,4]<=[8]", ("model",)),
        ("replica_groups=[4,2]<=[2,4]T(1,0)", ("data",)),
        ("replica_groups={{0,1},{2,3},{4,5},{6,7}}", ("model",)),
        ("replica_groups=mesh['axis_0'=2,'axis_1'=1,'axis_2'=4] {'axis_0'}", ("data",)),
        ("replica_groups=mesh['x'=2,'y'=4] {'y'}", ("y",)),
        ("replica_groups={}", ("data", "model")),
        ("replica_groups=[8,1]<=[8]", ()),
        ("replica_groups={{0,1}}", None),
        ("source_target_pairs={{0,4},{4,0},{1,1}}", ("data",)),
        ("source_target_pairs={{0,9}}", None),
    ],
)
def test_a_collective_spans_the_axes_along_which_its_devices_differ(attributes, axes):
    collective = parse(f"x = f32[8] all-to-all(p), channel_id=1, {attributes}").entry.root
    assert collective_axes(collective, MESH) == axes
