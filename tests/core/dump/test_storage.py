"""Dumps that are compressed, or that change while they are read."""

import errno
import gzip
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import hloviz
from hloviz.api.targets.target import Input
from hloviz_core.dump import Dump, recording, storage
from hloviz_core.dump.reports.flags import compile_flags
from hloviz_core.dump.reports.notes import write_note
from hloviz_core.dump.reports.times import TIMES_ENDING, CompileTimes, compile_times
from hloviz_core.errors import DumpChanging, HloError
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.timeline import History
from support.cli import run
from support.dumps import RUN, unary_text, written_dump
from support.examples import EXAMPLES


def gzipped(folder):
    """Does what `gzip -r` does: each file holds its own name, and keeps its time."""
    for file in [each for each in folder.rglob("*") if each.is_file()]:
        with gzip.open(f"{file}.gz", "wb", compresslevel=1) as packed:
            packed.write(file.read_bytes())
        shutil.copystat(file, f"{file}.gz")
        file.unlink()
    return folder


def passes_of(dump):
    return [step.pass_name for step in History(DumpSource(dump))]


@pytest.mark.parametrize("archive", [None, "zip", "gztar"])
def test_gzipped_files_have_their_plain_names_sizes_and_bytes(archive, tmp_path):
    folder = written_dump(tmp_path / "d", RUN | {"x-live-range": "ranges " * 99, "empty": ""})
    plain = {file.name: file.read_bytes() for file in folder.iterdir()}
    path = gzipped(folder)
    if archive:
        path = shutil.make_archive(tmp_path / "a", archive, folder)
    module = Dump(path).find()
    files = [*(each.file for each in module.snapshots), *module.reports]
    assert {file.name: (file.size, file.read(9), file.read()) for file in files} == {
        name: (len(content), content[:9], content) for name, content in plain.items()
    }
    assert [each.name for each in DumpSource(Dump(path)).passes] == ["a", "c"]


@pytest.mark.parametrize("backend", ["gpu", "tpu"])
def test_a_real_dump_gives_the_same_answers_gzipped(backend, tmp_path):
    with tarfile.open(EXAMPLES / f"{backend}_ring_matmul.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")

    def answers():
        return [run(each, tmp_path) for each in ("memory", "time", "steps", "collectives")]

    plain = answers()
    assert {each.status for each in plain} == {0}
    gzipped(tmp_path)
    assert answers() == plain


def test_a_gzipped_capture_keeps_its_inputs_and_notes(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "release_2" / "saved", tmp_path / "d")
    write_note(
        folder, Dump(folder).find(), TIMES_ENDING, CompileTimes("measured", (), 1, 2).as_json()
    )

    def kept():
        given = Input(folder)
        inputs = {name: each.tolist() for name, each in given.kept_inputs.items()}
        return inputs, compile_times(given.dumped, folder), compile_flags(given.dumped)

    plain = kept()
    assert plain[0]
    assert plain[1].seconds == 2
    gzipped(folder)
    assert kept() == plain


def test_the_largest_module_is_not_the_one_that_compresses_worst(tmp_path):
    written_dump(tmp_path, dict.fromkeys(RUN, unary_text(name="x" * 900)), "module_0001.long")
    varied = "x".join(map(str, range(99)))
    written_dump(tmp_path, dict.fromkeys(RUN, unary_text(name=f"x{varied}")), "module_0002.varied")
    assert Dump(gzipped(tmp_path)).find().name == "long"


def test_gzipped_headers_still_tell_of_mixed_runs(tmp_path):
    header = "HloModule f, entry_computation_layout={{(f32[{}])->f32[]}}"
    files = {
        name: unary_text().replace("HloModule f", header.format(size))
        for name, size in zip(RUN, (8, 8, 4, 4, 4), strict=True)
    }
    with pytest.raises(HloError, match="have different parameters"):
        DumpSource(Dump(gzipped(written_dump(tmp_path, files))))


def test_the_times_of_gzipped_files(tmp_path):
    written_dump(tmp_path, RUN)
    (tmp_path / "module_0000.f.obj-file.o").touch()
    for time, middle in enumerate([*(f"{each}.txt" for each in RUN), "obj-file.o"]):
        os.utime(tmp_path / f"module_0000.f.{middle}", (time / 2, time / 2))
    times = compile_times(Dump(gzipped(tmp_path)).find(), tmp_path)
    assert (times.codegen_seconds, times.seconds) == (0.5, 2.5)


def test_a_file_that_gzip_has_not_finished_gives_way_to_the_plain_one(tmp_path):
    file = next(written_dump(tmp_path, RUN).glob("*0001*"))
    file.with_suffix(".txt.gz").write_bytes(gzip.compress(file.read_bytes())[:20])
    assert (passes_of(Dump(tmp_path)), Dump(tmp_path).warnings) == (["a", "c"], [])


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-12],
        lambda data: data[:-8] + bytes(4) + data[-4:],
        lambda data: data[:-4] + (200).to_bytes(4, "little"),
        lambda data: data[:2],
    ],
    ids=["cut off", "checksum", "size", "only its first bytes"],
)
def test_a_damaged_gzip_file_is_named_and_skipped(damage, tmp_path):
    files = RUN | {"0001.p.after_a.before_b": unary_text("abs") + "\n" * 500}
    file = next(gzipped(written_dump(tmp_path, files)).glob("*0001*"))
    file.write_bytes(damage(file.read_bytes()))
    source = DumpSource(Dump(tmp_path))
    assert [step.pass_name for step in History(source)] == ["(unread files up to c)"]
    assert f"cannot read {file.name}" in source.warnings[0]


@pytest.mark.parametrize(
    "pack",
    [bytes, lambda data: b"".join(map(gzip.compress, (data[:30], data[30:], b"")))],
    ids=["unpacked by a download", "in blocks, as by bgzip"],
)
def test_other_files_that_end_in_gz(pack, tmp_path):
    file = next(written_dump(tmp_path, RUN).glob("*0001*"))
    file.rename(f"{file}.gz").write_bytes(pack(unary_text("abs").encode()))
    assert passes_of(Dump(tmp_path)) == ["a", "c"]


def test_the_limit_holds_for_what_a_file_unpacks_to(tmp_path, monkeypatch):
    gzipped(written_dump(tmp_path, dict.fromkeys(RUN, unary_text() + "\n" * 5000)))
    monkeypatch.setattr(storage, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(HloError, match="larger than the limit"):
        Dump(tmp_path).final()


def grow(file):
    file.write_text(file.read_text() + "\n")


def overwrite(file):
    file.write_text(file.read_text().upper())
    os.utime(file, (1, 1))


@pytest.mark.parametrize("middle", ["before_optimizations", "0001", "after_optimizations"])
@pytest.mark.parametrize(
    ("change", "words"),
    [(os.unlink, "was moved or removed"), (grow, "was written to"), (overwrite, "was written to")],
)
def test_a_file_that_changes_once_it_is_listed_is_not_skipped(middle, change, words, tmp_path):
    dump = Dump(written_dump(tmp_path, RUN))
    change(next(tmp_path.glob(f"*{middle}*")))
    with pytest.raises(DumpChanging, match=f"{middle}.* {words}"):
        passes_of(dump)
    with pytest.raises(DumpChanging, match=words):
        _ = dump.find().gaps


def test_a_file_that_goes_during_the_listing_is_not_left_out(tmp_path):
    def wanted(name):
        if "0001" in name:
            (tmp_path / name).unlink()
        return True

    with pytest.raises(DumpChanging, match="was moved or removed"):
        storage.list_files(written_dump(tmp_path, RUN), wanted, print)


def test_an_open_dump_outlasts_a_change_of_directory(tmp_path, monkeypatch):
    written_dump(tmp_path / "d", RUN)
    monkeypatch.chdir(tmp_path)
    dump = Dump("d")
    monkeypatch.chdir("d")
    assert passes_of(dump) == ["a", "c"]


_WRITER = """
import pathlib, sys
for name, text in {files!r}.items():
    pathlib.Path(sys.argv[1], f"17.module_0000.f.{{name}}.txt").write_text(text)
print(flush=True)
sys.stdin.read()
"""


@contextmanager
def recording_of(files, folder):
    """A `record` whose program has dumped these files, and runs on until the block ends."""
    program = [sys.executable, "-c", _WRITER.format(files=files), folder]
    command = [sys.executable, "-m", "hloviz", "record", "-o", folder, "--", *program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as record:
        record.stdout.readline()
        yield record


def test_a_dump_is_refused_until_record_ends(tmp_path):
    with recording_of(RUN, folder := tmp_path / "runs" / "d"):
        for path in (folder, folder.parent):
            result = run("steps", path)
            assert (result.status, result.out) == (2, "")
            assert f"hloviz record is still writing {folder}" in result.err
        assert passes_of(Dump(shutil.copytree(folder, tmp_path / "copy"))) == ["a", "c"]
    assert passes_of(Dump(folder)) == ["a", "c"]
    assert {each.name for each in folder.iterdir()} == {f"module_0000.f.{x}.txt" for x in RUN}


def test_the_dump_of_a_record_that_was_killed_opens(tmp_path):
    with recording_of(dict(list(RUN.items())[:3]), tmp_path) as record:
        record.kill()
        record.wait()
        timeline = hloviz.replay(tmp_path)
        assert [step.pass_name for step in timeline] == ["a"]
        assert ["ends early" in each for each in timeline.warnings] == [True]


def test_a_dump_whose_renaming_was_cut_short_is_read_whole(tmp_path):
    files = list((RUN | {"x-live-range": "ranges"}).items())
    written_dump(tmp_path, dict(files[::2]), "module_0000.f")
    written_dump(tmp_path, dict(files[1::2]), "17.module_0000.f")
    (tmp_path / recording.LOCK_FILE).touch()
    dump = Dump(tmp_path)
    assert (passes_of(dump), dump.warnings) == (["a", "c"], [])
    assert dump.find().report("-live-range.txt").read() == b"ranges"


def test_two_records_do_not_share_a_directory(tmp_path):
    with recording.recording_into(tmp_path), pytest.raises(HloError, match="another hloviz record"):
        recording.recording_into(tmp_path).__enter__()


def test_without_locks_the_mark_gives_a_warning(tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", no_locks)
    (written_dump(tmp_path, RUN) / recording.LOCK_FILE).touch()
    assert "may still be writing" in Dump(tmp_path).warnings[0]
