import numpy as np
import pytest

from support.checking import marked
from support.cli import run
from support.rules import module_of

X = "x = f32[2] parameter(0)\n"
ABS = X + "-r = f32[2] abs(x)\n+r = f32[2] copy(x)"
OPAQUE = 'custom_call_target="mystery"'
BIG = "f32[99999,99999]"


@pytest.fixture
def check(tmp_path):
    def checked(text, *options):
        paths = [tmp_path / "a.hlo", tmp_path / "b.hlo"]
        for path, side in zip(paths, marked(text), strict=True):
            path.write_text(str(module_of(side)))
        return run("check", *paths, *options)

    return checked


@pytest.mark.parametrize(
    ("text", "verdict", "status"),
    [
        ("-x = f32[2] parameter(0)\n-r = f32[2] sine(x)\n+y = f32[2] parameter(0)\n+s = f32[2] sine(y)", "same", 0),
        (X + "-e = f32[2] exponential(x)\n-r = f32[2] log(e)\n+r = f32[2] copy(x)", "inexact", 0),
        (ABS, "differs", 1),
        (X + "-r = f32[2] copy(x)\n+r = s32[2] convert(x)", "differs", 1),
        ("-x = f32[2] parameter(0)\n+x = f32[3] parameter(0)", "unchecked", 3),
        (X + f"-r = f32[2] custom-call(x), {OPAQUE}\n+r = f32[2] copy(x)", "unchecked", 3),
        (X + f"-n = f32[2] reshape(x)\n+n = f32[2] copy(x)\no = f32[2] custom-call(n), {OPAQUE}\n-r = f32[2] add(o, o)\n+d = f32[2] negate(o)\n+r = f32[2] subtract(o, d)", "same", 0),
        (X + f"o = f32[2] custom-call(x), {OPAQUE}\n-r = f32[2] abs(o)\n+r = f32[2] negate(o)", "differs", 1),
        (X + f"-n = f32[2] abs(x)\n+n = f32[2] copy(x)\no = f32[2] custom-call(n), {OPAQUE}", "unchecked", 3),
        (f"x = {BIG} parameter(0)\nc = {BIG} cholesky(x)\n-n = {BIG} reshape(c)\n+n = {BIG} copy(c)\nr = {BIG} cholesky(n)", "same", 0),
    ],
)  # fmt: skip
def test_verdicts_and_exit_statuses(check, text, verdict, status):
    result = check(text, "--json")
    assert (result.json["verdict"], result.status) == (verdict, status), result.json
    assert result.json["reason"]
    assert check(text, "--strict").status == (1 if verdict == "inexact" else status)


def test_the_witness_is_saved_for_inputs(check, tmp_path):
    first = check(ABS, "--witness", tmp_path / "w.npz")
    assert check(ABS, "--inputs", tmp_path / "w.npz").out == first.out
    assert run("run", tmp_path / "a.hlo", "--inputs", tmp_path / "w.npz").status == 0


def test_given_inputs_decide(check, tmp_path):
    np.savez(tmp_path / "in.npz", x=np.float32([1, 2]))
    assert check(ABS, "--inputs", tmp_path / "in.npz").status == 0
    np.savez(tmp_path / "in.npz", x=np.float32([1, -2]))
    assert "result[1] was 2, and is now -2" in check(ABS, "--inputs", tmp_path / "in.npz").out


def test_inputs_that_do_not_fit_are_bad_input(check, tmp_path):
    np.savez(tmp_path / "in.npz", y=np.float32([1, 2]))
    result = check(ABS, "--inputs", tmp_path / "in.npz")
    assert result.status == 2
    assert "no array is given for x" in result.err


def test_the_count_of_devices_can_be_given(check):
    text = "p = u32[] partition-id()\n-r = u32[] copy(p)\n+r = u32[] multiply(p, p)"
    assert check(text, "--num-partitions", 2).status == 0
    assert check(text, "--num-partitions", 3, "--json").json["witness"]["device"] == 2
