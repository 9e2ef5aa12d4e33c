import gzip
from pathlib import Path

import pytest

from hloviz_core.errors import HloError
from hloviz_core.read import jaxlib_bridge, load, loading, parse
from hloviz_core.read.saving import content_for
from support import samples
from support.samples import entry

STABLEHLO = Path(__file__).parent / "pasted" / "stablehlo_text.hlo"
COLLECTIVES = entry(
    "p = f32[2] parameter(0)",
    "k = s32[12] constant({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11})",
    "moved = f32[2] collective-permute(p), channel_id=1, source_target_pairs={{2,0},{1,1},{0,3}}",
    "g = f32[4] all-gather(moved), channel_id=2, dimensions={0}, replica_groups={{0,2},{3,1}}",
    "ROOT t = tuple(g, k)",
)


def loaded(tmp_path, data, name="m.hlo"):
    (tmp_path / name).write_bytes(data)
    return load(tmp_path / name)


def wrapped(message):
    """As field 1 of another message."""
    size = len(message)
    return bytes([0x0A, size & 0x7F | 0x80, size >> 7]) + message


def test_gzip_is_told_by_its_content(tmp_path):
    assert str(loaded(tmp_path, gzip.compress(samples.CLEAN.encode("utf-8-sig")))) == samples.CLEAN


@pytest.mark.parametrize(
    "pack",
    [bytes, wrapped, lambda module: gzip.compress(wrapped(wrapped(module)))],
    ids=["module", "HloProto", "gzipped snapshot"],
)
def test_a_proto_keeps_pairs_groups_and_large_constants(tmp_path, pack):
    module = loaded(tmp_path, pack(content_for(parse(COLLECTIVES), "m.pb")), "m.hlo.pb")
    assert module.entry["moved"].source_target_pairs == ((2, 0), (1, 1), (0, 3))
    assert module.entry["g"].replica_groups.groups == ((0, 2), (3, 1))
    assert module.entry["k"].literal.endswith("10, 11}")


def test_a_proto_is_not_written_with_invented_values():
    with pytest.raises(HloError, match="invented"):
        content_for(parse(entry("k = s32[12] constant({...})")), "m.pb")


def test_stablehlo_is_converted():
    assert load(STABLEHLO).entry.root.opcode == "negate"


def test_without_jaxlib_the_message_gives_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setattr(jaxlib_bridge, "find_spec", lambda _: None)
    with pytest.raises(HloError, match=r"is StableHLO.*pip install 'hloviz\[xla\]'"):
        load(STABLEHLO)
    with pytest.raises(HloError, match=r"is an HLO proto.*pip install 'hloviz\[xla\]'"):
        loaded(tmp_path, b"\n\x01m\x12\x01e")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"{ lambda ; a:f32[3]. let b:f32[3] = sin a in (b,) }", "a jaxpr.*as_text"),
        (b"; ModuleID = '__compute_module'\n", "LLVM IR.*xla_dump_to"),
        (b'digraph G {\n 1 [label="a = f32[] add(b, c)"]\n}', "Graphviz"),
        (b"<!DOCTYPE html>\n<pre>HloModule m\n", "HTML"),
        (b'name: "m"\nentry_computation_name: "e"\n', "proto in text format"),
        (b'node {\n  name: "x"\n}', "GraphDef.*get_compiler_ir"),
        (b"BufferAssignment:\nallocation 0: size 4\n", "memory reports"),
        (b'{"traceEvents": []}', "JSON"),
        (b"x = torch.ops.aten.add.Tensor(a, b)", "FX graph"),
        (b"\x89PNG\r\n", "PNG"),
        (repr(samples.CLEAN).encode(), "quoted string"),
        (samples.CLEAN.encode("utf-16"), "UTF-16.*save it as UTF-8"),
        (b"HloModule m\n// caf\xe9", r"m.hlo:2:7: this is not UTF-8"),
        (gzip.compress(samples.CLEAN.encode())[:-30], "cut-off gzip"),
        (b"\n\x05\x01\x02\x03", "XLA cannot convert it"),
        (b"func.func @main( {", "StableHLO, but XLA cannot convert it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_refused_by_name(tmp_path, data, message):
    with pytest.raises(HloError, match=message):
        loaded(tmp_path, data)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_holds_after_decompression_too(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(loading, "MAX_TEXT_BYTES", 5000)
    assert loaded(tmp_path, pack(samples.CLEAN.encode().ljust(5000))).name == "brewery"
    with pytest.raises(HloError, match="more than the limit"):
        loaded(tmp_path, pack(samples.CLEAN.encode().ljust(5001)))


def test_a_path_that_cannot_be_read(tmp_path):
    with pytest.raises(HloError, match="No such file"):
        load(tmp_path / "absent.hlo")
    with pytest.raises(HloError, match="directory"):
        load(tmp_path)
