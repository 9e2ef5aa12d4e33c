"""Processes and the cache change how long a large dump takes, and never an answer."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import traceback
from itertools import count, pairwise
from types import SimpleNamespace

import numpy as np
import pytest

import hloviz
from hloviz.cli import output
from hloviz_core import cache
from hloviz_core.child import ChildProcess
from hloviz_core.diff import compiles
from hloviz_core.dump import Dump
from hloviz_core.dump.storage import StoredFile
from hloviz_core.errors import DumpChanging
from hloviz_core.history import parts, replay, timeline, verdicts
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.splitting import PassSplitter
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.history.verdicts import StepChecker
from hloviz_core.pool import Worker
from hloviz_core.provenance import costs
from support.cli import run
from support.dumps import written_dump
from support.examples import GPU_DUMP as GPU
from support.examples import TPU_DUMP as TPU
from support.examples import unpacked

BODY = "HloModule f\n\nENTRY e {{\n  x = f32[2] parameter(0)\n  ROOT r = f32[2] {}(x)\n}}\n"


@pytest.fixture
def large(monkeypatch):
    """From its call on, every dump counts as large."""

    def switch():
        monkeypatch.setattr(replay, "LARGE", 2)
        monkeypatch.setattr(verdicts, "_STEPS_PER_PART", 5)
        for module in (timeline, costs):
            monkeypatch.setattr(module, "FAR", 10)

    return switch


@pytest.fixture
def folder(monkeypatch, tmp_path, large):
    """The folder of a cache that is turned on."""
    large()
    monkeypatch.delenv(cache.SWITCH)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "hloviz" / "passes"


@pytest.fixture
def splits(monkeypatch):
    """The names of the snapshots that this process splits its way to."""
    names, split_to = [], PassSplitter.split_to

    def noted(self, name, *rest):
        names.append(name)
        return split_to(self, name, *rest)

    monkeypatch.setattr(PassSplitter, "split_to", noted)
    return names


def unary_dump(directory, *opcodes):
    names = ["before_optimizations", *(f"{n:04}.p.after_a{n}.before_b" for n in range(9))]
    return written_dump(directory, dict(zip(names, map(BODY.format, opcodes), strict=False)))


def answers(dump, *options):
    commands = (("steps", "--check"), ("overview",), ("collectives",), ("bisect",))
    results = [run(*each, dump, "--json", *options) for each in commands]
    assert all(each.out for each in results)
    return [(each.status, each.out) for each in results]


def test_the_answers_are_the_same_for_any_number_of_jobs(large):
    small = answers(GPU)
    large()
    alone = answers(GPU, "--jobs", 1)
    assert answers(GPU, "--jobs", 3) == alone == small


def test_a_verdict_does_not_depend_on_the_checks_before_it():
    history = History(DumpSource(Dump(TPU)))
    cursor, checker = HistoryCursor(history), StepChecker(history)
    pairs = [[x.check(cursor.module, s) for x in (checker, StepChecker(history))] for s in cursor]
    assert {"sampled", "structure"} <= {reused.evidence for reused, _ in pairs}
    assert all(reused == fresh for reused, fresh in pairs)


def test_inputs_a_report_and_a_diff_use_the_processes(large, tmp_path, monkeypatch):
    one = unary_dump(tmp_path / "one", "negate", "negate", "abs", "tanh", "sine")
    other = unary_dump(tmp_path / "other", "negate", "negate", "abs", "floor", "sine")
    np.savez(inputs := tmp_path / "inputs.npz", np.float32([3, -5]))
    witness, page = tmp_path / "witness.npz", tmp_path / "page.html"
    commands = [
        ("steps", one, "--check", "--inputs", inputs, "--witness", witness),
        ("report", one, "-o", page),
        ("diff", one, other),
    ]
    expected, html = [run(*each) for each in commands], page.read_text()
    assert [each.status for each in expected] == [1, 0, 1]
    large()
    called, call = [], Worker._in_child
    monkeypatch.setattr(Worker, "_in_child", lambda _, *x: called.append(x[2]) or call(*x))
    for command, answer in zip(commands, expected, strict=True):
        called.clear()
        result = run(*command, "-j", 2)
        assert (result.status, result.out) == (answer.status, answer.out)
        assert (compiles._compare_texts if command[0] == "diff" else parts._Excerpt.walk) in called
    assert page.read_text() == html
    assert np.load(witness)["arr_0"].tolist() == [3, -5]


@pytest.mark.parametrize(
    "command", ["steps", "overview", "memory", "collectives", "time", "diff", "bisect", "report"]
)
def test_no_command_works_around_a_file_that_changes(command, tmp_path, monkeypatch):
    """The change strikes once at each place in the code that reads a file."""
    arguments = {"diff": [GPU], "report": ["--max-steps", 1, "-o", tmp_path / "page.html"]}
    read, places, struck = StoredFile.read, set(), []

    def changing_once(file, *limit):
        place = tuple(x.f_code for x, _ in traceback.walk_stack(sys._getframe()))
        if not struck and place not in places:
            places.add(place)
            struck.append(file.name)
            raise DumpChanging("it was written to")
        return read(file, *limit)

    monkeypatch.setattr(StoredFile, "read", changing_once)
    while (result := run(command, GPU, *arguments.get(command, ()))) and struck:
        assert (result.status, "it was written to" in result.err) == (2, True), struck.pop()
        struck.clear()
    assert places


@pytest.mark.parametrize("dump", [GPU, TPU])
def test_packed_steps_are_those_that_were_made(folder, large, monkeypatch, dump):
    packed = History(DumpSource(Dump(dump), jobs=1))
    assert len(list(packed)) > 100
    assert packed.source.packed
    monkeypatch.undo()
    plain = History(DumpSource(Dump(dump)))
    assert list(plain) == packed.steps
    assert not plain.source.packed


def test_a_module_is_the_same_however_it_is_reached(folder):
    history = History(DumpSource(Dump(TPU), jobs=1))
    cursor = HistoryCursor(history)
    texts = [str(cursor.module), *(str(cursor.module) for _ in cursor)]
    for position in range(len(texts) - 1, -1, -7):
        cursor.seek(position)
        assert str(cursor.module) == str(history.module_at(position)) == texts[position]
    jumped = HistoryCursor(history, history.module_at(cursor.position + 200), cursor.position + 200)
    jumped.seek(20)
    assert str(jumped.module) == texts[20]


def test_a_finding_from_another_process_has_its_witness(large, tmp_path):
    large()
    dump = unary_dump(tmp_path / "dump", "negate", "abs", "tanh")
    for command in (("bisect",), ("steps", "--check")):
        witness = tmp_path / f"{command[0]}.npz"
        assert run(*command, dump, "-j", 2, "--witness", witness).status == 1
        assert (np.load(witness)["arr_0"] > 0).any()  # where negate and abs part


def test_processes_go_on_past_a_snapshot_that_cannot_be_read(large, tmp_path):
    dump = unary_dump(tmp_path, "negate", "abs", "tanh", "sine", "cosine", "floor")
    next(dump.glob("*.0001.*")).write_text(BODY.format("tanh").replace("(x)", "(y)"))
    expected = run("steps", dump)
    assert "a snapshot is skipped" in expected.err
    assert "abs → sine" in expected.out
    large()
    assert run("steps", dump, "-j", 3) == expected


def test_a_small_dump_starts_no_process_and_fills_no_cache(folder, monkeypatch):
    monkeypatch.setattr(replay, "LARGE", 30 << 20)
    monkeypatch.setattr(ChildProcess, "start", None)
    assert hloviz.overview(GPU, jobs=8).passes
    assert not folder.exists()


def test_a_worker_that_dies_gives_a_clear_error(large, monkeypatch):
    large()
    start = ChildProcess.start

    def doomed(child):
        (process := start(child)).send_signal(signal.SIGKILL)
        return process

    monkeypatch.setattr(ChildProcess, "start", doomed)
    result = run("steps", GPU, "-j", 2)
    assert (result.status, result.out) == (2, "")
    assert "worker processes was ended by SIGKILL" in result.err
    assert "--jobs" in result.err


def test_a_script_needs_no_guard_and_may_end_in_the_middle(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import hloviz, hloviz_core.history.replay as replay\n"
        "replay.LARGE = 2\n"
        f"timeline = hloviz.replay({str(TPU)!r}, jobs=2)\n"
        "print(timeline.forward().number)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stdout, done.stderr) == (0, "1\n", "")


@pytest.mark.parametrize("jobs", [0, -1, 1.5, "2"])
def test_jobs_must_be_a_count(jobs):
    with pytest.raises(hloviz.HloError, match="jobs"):
        hloviz.overview(GPU, jobs=jobs)


def test_a_second_question_splits_and_measures_nothing(folder, splits, monkeypatch):
    first = hloviz.overview(GPU, jobs=1).to_json()
    assert splits
    splits.clear()
    monkeypatch.setattr(costs.ChargedCursor, "costs", None)
    monkeypatch.setattr(ChildProcess, "start", None)
    assert hloviz.overview(GPU, jobs=2).to_json() == first
    assert hloviz.collectives(GPU, jobs=1).to_json()
    assert not splits


def test_a_module_that_comes_round_again_is_measured_no_more(tmp_path, monkeypatch):
    text = "HloModule f\n\nENTRY e {{\n  x = f32[2] parameter(0)\n{}\n}}\n".format
    wide = "  a{0} = f32[9,2] broadcast(x), dimensions={{1}}".format
    narrow = "  b{0} = f32[1,2] slice(a{0}), slice={{[0:1], [0:2]}}".format
    root = "  ROOT r = f32[2,2] concatenate(b{0}, b{1}), dimensions={{0}}".format
    rounds = [[wide(n), narrow(n), wide(n + 1), narrow(n + 1), root(n, n + 1)] for n in range(0, 12, 2)]  # fmt: skip
    rounds[-1][1:3] = rounds[-1][2:0:-1]  # with the same sums, and both wide ones alive at once
    names = ["before_optimizations", *(f"{n:04}.p.after_a{n}.before_b" for n in range(5))]
    dump = written_dump(
        tmp_path, {n: text("\n".join(x)) for n, x in zip(names, rounds, strict=True)}
    )
    measured, measure = [], costs.ChargedCursor.costs
    monkeypatch.setattr(costs.ChargedCursor, "costs", lambda x: measured.append(x) or measure(x))
    peaks = [each.costs.peak_bytes for each in hloviz.overview(dump, top=0).passes]
    assert (peaks, len(measured)) == ([96, 96, 96, 96, 160], 3)


def test_another_device_has_its_own_costs(folder, monkeypatch):
    cached = [hloviz.overview(GPU, device=x, jobs=1).to_json() for x in ("h100", "v5e")]
    monkeypatch.setenv(cache.SWITCH, "off")
    assert hloviz.overview(GPU, device="v5e", jobs=1).to_json() == cached[1] != cached[0]


def test_the_key_is_the_content_and_the_code(folder, splits, tmp_path, monkeypatch):
    dump = unary_dump(tmp_path / "dump", "negate", "abs", "tanh", "sine", "cosine")
    run("steps", dump, "-j", 1)
    copy = shutil.copytree(dump, tmp_path / "copy")
    changed = next(copy.glob("*.0003.*"))
    times = changed.stat()
    changed.write_text(BODY.format("negate"))  # of the same size and time
    os.utime(changed, ns=(times.st_atime_ns, times.st_mtime_ns))
    splits.clear()
    assert "sine → negate" in run("steps", copy, "-j", 1).out
    assert splits == [changed.name]
    monkeypatch.setattr(cache, "_code", lambda: b"another release")
    run("steps", copy, "-j", 1)
    assert len(splits) == 1 + 4


def test_damaged_entries_are_thrown_away(folder):
    expected = run("overview", GPU, "-j", 1, "--json").out
    files = sorted(folder.iterdir())
    contents = [file.read_bytes() for file in files]
    for number, (file, (other, own)) in enumerate(zip(files[1:], pairwise(contents), strict=True)):
        flipped = own[:-1] + bytes([own[-1] ^ 1])
        file.write_bytes((b"", own[:-1], flipped, other)[number % 4])
    assert run("overview", GPU, "-j", 1, "--json").out == expected
    assert [file.read_bytes() for file in files] == contents


def test_the_cache_is_private_and_the_dump_is_left_alone(folder, tmp_path):
    dump = unpacked(GPU, tmp_path / "dump")
    listed = sorted(dump.rglob("*"))
    folder.mkdir(0o755, parents=True)
    run("steps", dump, "-j", 1)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}
    assert sorted(dump.rglob("*")) == listed


def test_the_cache_can_be_turned_off_or_be_out_of_reach(folder, monkeypatch):
    monkeypatch.setenv(cache.SWITCH, "off")
    expected = run("steps", GPU, "-j", 1)
    assert not folder.exists()
    monkeypatch.delenv(cache.SWITCH)
    folder.parent.parent.write_text("a file where the folder would be")
    assert run("steps", GPU, "-j", 1).out == expected.out


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 1600)
    store = cache.Cache(tmp_path)
    for number in range(20):
        store.put(str(number), bytes(200))
        os.utime(tmp_path / str(number), (number, number))
        assert store.get("0") == bytes(200)
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 1600
    assert store.get("19")
    assert store.get("1") is None


def test_a_log_gets_progress_now_and_then_and_none_with_json(monkeypatch):
    seconds = count()
    monkeypatch.setattr(output, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    lines = run("overview", GPU).err.splitlines()
    assert 0 < len(lines) <= next(seconds) / 5
    assert run("overview", GPU, "--json").err == ""
