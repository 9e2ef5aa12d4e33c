"""Dumps made by hand: names, archives, and what can be wrong with them."""

import os
import shutil
import tarfile

import pytest

from hloviz_core.dump import Dump, is_dump, storage
from hloviz_core.dump.names import FIRST, LAST, parse_name
from hloviz_core.errors import HloError
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.timeline import History
from support.dumps import RUN, unary_text, written_dump


def passes_of(source):
    return [step.pass_name for step in History(source)]


@pytest.mark.parametrize(
    ("file", "module", "number", "pipeline", "after"),
    [
        ("module_0001.jit_f.0003.p.after_x.before_y.txt", "jit_f", 3, "p", "x"),
        ("17.module_0001.jit_f.cl_813.0003.p.after_x.before_y.hlo.pb.gz", "jit_f", 3, "p", "x"),
        (
            "module_0001.Graph.1234.0003.p_after_q.after_after_x.before_y.txt",
            "Graph.1234",
            3,
            "p_after_q",
            "after_x",
        ),
        ("module_0001.10003.p.after_x.before_y.txt", "", 10003, "p", "x"),
        ("module_0001.f.0007.copy-insertion.after_adding_copies.txt", "f", 7, "copy-insertion", ""),
        ("module_0001.Graph.1234.before_optimizations.txt", "Graph.1234", FIRST, "", ""),
        ("module_0001.jit_f.sm_8.0_gpu_after_optimizations.txt", "jit_f", LAST, "", ""),
        ("module_0001.Graph.1234.sm_9.0a_gpu_after_optimizations.txt", "Graph.1234", LAST, "", ""),
        ("module_0001.jit_f.gfx90a_gpu_after_optimizations.txt", "jit_f", LAST, "", ""),
        ("module_0001.jit_f.cl_813.after_optimizations.txt", "jit_f", LAST, "", ""),
    ],
)
def test_names(file, module, number, pipeline, after):
    name = parse_name(file)
    assert (name.module, name.number, name.pipeline, name.after) == (
        module,
        number,
        pipeline,
        after,
    )


@pytest.mark.parametrize(
    "end",
    [
        "cpu_after_optimizations-buffer-assignment.txt",
        "sm_8.0_gpu_after_optimizations-memory-usage-report.txt",
        "thunk_sequence.txt",
        "ir-no-opt.ll",
    ],
)
def test_other_files_are_no_snapshots(end):
    assert parse_name(f"module_0001.Graph.1234.{end}") is None


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_archives_with_folders(kind, tmp_path):
    written_dump(tmp_path / "report/xla/dump", RUN)
    archive = shutil.make_archive(tmp_path / "attached", kind, tmp_path / "report")
    without_suffix = shutil.copy(archive, tmp_path / "download")
    for path in (archive, without_suffix, tmp_path / "report"):
        assert is_dump(path)
        assert passes_of(DumpSource(Dump(path))) == ["a", "c"]
        assert Dump(path).warnings == []


def test_an_archive_is_never_unpacked(tmp_path):
    dump = written_dump(tmp_path / "dump", RUN)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for file in dump.iterdir():
            archive.add(file, f"../{file.name}")
    before = sorted(tmp_path.parent.iterdir()), sorted(tmp_path.iterdir())
    assert passes_of(DumpSource(Dump(tmp_path / "a.tar"))) == ["a", "c"]
    assert (sorted(tmp_path.parent.iterdir()), sorted(tmp_path.iterdir())) == before


def test_archives_past_the_limits_are_refused(tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "a", "gztar", written_dump(tmp_path / "dump", RUN))
    monkeypatch.setattr(storage, "MAX_TEXT_BYTES", 10)
    with pytest.raises(HloError, match="larger than the limit"):
        Dump(archive).final()
    monkeypatch.setattr(storage, "MAX_ARCHIVE_BYTES", 10)
    with pytest.raises(HloError, match="unpacks to more than"):
        Dump(archive)


def test_what_is_no_dump(tmp_path):
    (tmp_path / "broken.zip").write_bytes(b"PK\3\4 and no more")
    (tmp_path / "plain.hlo").write_text(unary_text())
    assert not is_dump(tmp_path / "plain.hlo")
    with pytest.raises(HloError, match="hloviz record"):
        Dump(tmp_path)
    with pytest.raises(HloError, match="cannot read"):
        Dump(tmp_path / "broken.zip")


def test_modules_come_largest_first_under_unique_names(tmp_path):
    written_dump(tmp_path, RUN, "module_0001.f")
    written_dump(tmp_path, RUN, "module_0002.f")
    written_dump(tmp_path, {name: unary_text("exponential") for name in RUN}, "module_0003.g")
    dump = Dump(tmp_path)
    assert [module.name for module in dump.modules] == ["g", "module_0001.f", "module_0002.f"]
    assert dump.final().entry.root.opcode == "exponential"
    assert dump.find("module_0003").name == "g"
    assert dump.find("0002").name == "module_0002.f"
    with pytest.raises(HloError, match="several modules match"):
        dump.find("f")


def test_snapshots_are_read_on_demand_and_a_bad_one_is_skipped(tmp_path):
    source = DumpSource(
        Dump(written_dump(tmp_path, RUN | {"0001.p.after_a.before_b": unary_text("abs(")}))
    )
    assert source.initial.name == "f"
    assert ([run.name for run in source.passes], source.warnings) == (["a", "c"], [])
    assert passes_of(source) == ["(unread files up to c)"]
    assert "0001.p.after_a" in source.warnings[0]


def test_a_gap(tmp_path):
    source = DumpSource(
        Dump(written_dump(tmp_path, {k: v for k, v in RUN.items() if "0001" not in k}))
    )
    assert "files are missing (0001)" in source.warnings[0]
    assert passes_of(source) == ["(missing files up to c)"]


@pytest.mark.parametrize("length", [0, 13, 50])
def test_a_cut_off_last_file(length, tmp_path):
    files = dict(list(RUN.items())[:3]) | {"0002.p.after_c.before_d": unary_text("tanh")[:length]}
    dump = Dump(written_dump(tmp_path, files))
    assert "0002.p.after_c.before_d.txt is cut off" in dump.warnings[0]
    assert DumpSource(dump).warnings == dump.warnings
    assert passes_of(DumpSource(dump)) == ["a"]
    assert dump.final().entry.root.opcode == "abs"


def test_a_full_disk_leaves_several_files_empty(tmp_path):
    dump = Dump(written_dump(tmp_path, RUN | dict.fromkeys(list(RUN)[3:], "")))
    (warning,) = DumpSource(dump).warnings
    assert "last 2 files are left out: module_0000.f.0002." in warning
    assert dump.final().entry.root.opcode == "abs"


def test_a_timestamp_on_each_file_makes_no_run_of_its_own(tmp_path):
    for time, (middle, content) in enumerate(RUN.items()):
        written_dump(tmp_path, {middle: content}, f"{time}.module_0000.f")
    assert passes_of(DumpSource(Dump(tmp_path))) == ["a", "c"]


def test_a_compile_that_stopped(tmp_path):
    assert "ends early" in Dump(written_dump(tmp_path, dict(list(RUN.items())[:3]))).warnings[0]


def test_of_mixed_runs_the_newer_is_used(tmp_path):
    stale = {
        "0001.p.after_z.before_a": unary_text("sine"),
        "0003.p.after_d.before_e": unary_text("sine"),
    }
    for file in written_dump(tmp_path, stale).iterdir():
        os.utime(file, (1, 1))
    source = DumpSource(Dump(written_dump(tmp_path, RUN)))
    assert "mixes runs" in source.warnings[0]
    assert passes_of(source) == ["a", "c"]


def test_two_modules_with_one_number_are_mixed_runs(tmp_path):
    written_dump(tmp_path, RUN, "module_0000.g")
    assert "mixes runs: g has" in DumpSource(Dump(written_dump(tmp_path, RUN)), "f").warnings[0]


def test_a_change_that_sizes_do_not_show_gets_a_run_of_its_own(tmp_path):
    files = {
        "before_optimizations": unary_text("sine"),
        "0000.p.after_pipeline-start.before_a": unary_text("tanh"),
        "0001.q.after_pipeline-start.before_a": unary_text("tanh", ", is_scheduled=true"),
        "0002.q.after_b.before_c": unary_text("abs", ", is_scheduled=true"),
    }
    source = DumpSource(Dump(written_dump(tmp_path, files)))
    steps = list(History(source))
    assert [step.pass_name for step in steps] == ["(before p)", "scheduling", "b"]
    assert [step.run for step in steps] == source.passes
    assert [run.index for run in source.passes] == [0, 1, 2]


def age(dump, *parts):
    for part in parts:
        for file in dump.glob(f"*{part}*"):
            os.utime(file, (1, 1))


def test_runs_that_times_do_not_tell_apart_are_refused(tmp_path):
    dump = written_dump(tmp_path, RUN | {"0001.p.after_z.before_a": unary_text("sine")})
    age(dump, "module")
    with pytest.raises(HloError, match=r"mixes runs that cannot be told apart.*after_z"):
        DumpSource(Dump(dump))
    assert "cannot be told apart" in Dump(dump).warnings[0]


def test_a_second_run_that_stopped_does_not_end_with_the_first_ones_files(tmp_path):
    dump = written_dump(tmp_path, RUN)
    age(dump, "0002.p", "after_optimizations")
    source = DumpSource(Dump(dump))
    assert passes_of(source) == ["a"]
    assert ["mixes runs" in each for each in source.warnings] == [True, False]


def test_the_order_in_which_a_dump_was_copied_means_nothing(tmp_path):
    dump = written_dump(tmp_path, RUN)
    for time, file in enumerate(sorted(dump.iterdir())):
        os.utime(file, (60 * time, 60 * time))
    source = DumpSource(Dump(dump))
    assert (passes_of(source), source.warnings) == (["a", "c"], [])


def sized(size, header=""):
    layout = f", entry_computation_layout={{(f32[{size}]{{0}})->f32[{size}]{{0}}}}{header}"
    return unary_text(header=layout).replace("f32[] ", f"f32[{size}] ")


@pytest.mark.parametrize(
    ("sizes", "header", "is_mixed"),
    [
        ((8, 8, 4, 4, 4), "", True),
        ((8, 8, 4, 8, 4), ", num_partitions=2", True),
        ((8, 8, 4, 4, 4), ", num_partitions=2", False),
    ],
)
def test_files_that_two_processes_wrote_in_turns(sizes, header, is_mixed, tmp_path):
    files = {name: sized(size, header) for name, size in zip(RUN, sizes, strict=True)}
    dump = Dump(written_dump(tmp_path, files))
    if is_mixed:
        with pytest.raises(HloError, match="have different parameters"):
            DumpSource(dump)
    else:
        assert DumpSource(dump).warnings == []


def test_timestamps_keep_two_runs_and_their_reports_apart(tmp_path):
    for time, opcode in ((1, "sine"), (2, "cosine")):
        files = RUN | {"cpu_after_optimizations": unary_text(opcode), "x-live-range": opcode}
        written_dump(tmp_path, files, f"{time}.module_0000.f")
    dump = Dump(tmp_path)
    assert (len(dump.modules), dump.warnings) == (2, [])
    for module in dump.modules:
        opcode = dump.final(module.name).entry.root.opcode
        assert module.report("-live-range.txt").read().decode() == opcode


def test_a_change_before_an_idle_pipeline_goes_to_the_pass_around_it(tmp_path):
    files = {
        "before_optimizations": unary_text(),
        "0000.p.after_pipeline-start.before_a": unary_text(),
        "0001.cleanup.after_pipeline-start.before_dce": unary_text("abs"),
        "0002.p.after_partition.before_pipeline-end": unary_text("abs"),
        "cpu_after_optimizations": unary_text("abs"),
    }
    (step,) = History(DumpSource(Dump(written_dump(tmp_path, files))))
    assert (step.pass_name, step.run.deduced) == ("partition", True)


def test_work_after_the_last_pass_is_named_as_deduced(tmp_path):
    before = unary_text(header=", is_scheduled=true")
    after = before.replace("r = f32[]", "r = f32[]{:S(1)}")
    files = dict.fromkeys(list(RUN)[:2], before) | {"after_optimizations": after}
    source = DumpSource(Dump(written_dump(tmp_path, files)))
    assert [step.run.label for step in History(source)] == ["memory-space-assignment (deduced)"]


def test_an_archive_opens_without_pread(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "pread", raising=False)
    archive = shutil.make_archive(tmp_path / "a", "gztar", written_dump(tmp_path / "dump", RUN))
    assert passes_of(DumpSource(Dump(archive))) == ["a", "c"]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_the_recorded_pass_regex_is_read_with_either_line_ending(tmp_path, ending):
    written_dump(tmp_path, RUN, "module_0000.f")
    options = tmp_path / "module_0000.f.debug_options"
    options.write_bytes(b'xla_dump_hlo_pass_re: "a|c"' + ending)
    assert Dump(tmp_path).find().pass_regex() == "a|c"
