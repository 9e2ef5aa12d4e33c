"""Wrong rewrites that chance would clear, and right ones that careless inputs would blame."""

import numpy as np
import pytest

from hloviz_core.check import repeats
from hloviz_core.check.checker import Checker, check_modules
from hloviz_core.interpret import arrays
from support.checking import ADD, loop, marked, splat, step_of, verdict_on
from support.rules import module_of

X = "x = f32[8] parameter(0)\n"
INTS = "x = s32[8] parameter(0)\ny = s32[8] parameter(1)\nn = s32[8] parameter(2)\n"
MATRICES = "x = f32[8,8] parameter(0)\ny = f32[8,8] parameter(1)\n"
DOT = "f32[8,8] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
PRINT = 'custom_call_target="print", custom_call_has_side_effect=true'
SET = "set {\na = f32[] parameter(0)\nROOT b = f32[] parameter(1)\n}\n\n"
UPDATES = X + "i = s32[4,1] parameter(1)\nu = f32[4] parameter(2)\n"
SCATTER = "update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1"
BACKWARDS = "+j = s32[4,1] reverse(i), dimensions={0}\n+v = f32[4] reverse(u), dimensions={0}\n"
GATHER = "offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1}"
LESS = "lt {\n" + "".join(f"p{i} = s32[] parameter({i})\n" for i in range(4)) + "ROOT l = pred[] compare(p0, p1), direction=LT\n}\n\n"  # fmt: skip
SORT = "(s32[8], s32[8]) sort({}), dimensions={{0}}, to_apply=lt"


def guarded(condition, bound, direction="EQ"):
    """A wrong value that counts only where m, which `condition` makes from n, meets the bound."""
    wrong = "-w = s32[8] add(x, y)\n+w = s32[8] subtract(x, y)\nr = s32[8] select(p, w, x)"
    constants = splat("a", 7, "s32[8]") + splat("b", bound, "s32[8]")
    return (
        f"{INTS}{constants}{condition}\np = pred[8] compare(m, b), direction={direction}\n{wrong}"
    )


def annotated(trips):
    text = loop("r = f32[4] add(v, v)", trips=2)
    line = next(each.strip() for each in text.splitlines() if " while(" in each)
    return text.replace(
        line, f'-{line}\n+{line}, backend_config={{"known_trip_count":{{"n":"{trips}"}}}}'
    )


def scaled(element_type, old, new):
    shape = f"{element_type}[8]"
    constants = f"-k = {element_type}[] constant({old})\n+k = {element_type}[] constant({new})\n"
    return f"x = {shape} parameter(0)\n{constants}c = {shape} broadcast(k), dimensions={{}}\nr = {shape} multiply(x, c)"


# fmt: off
CASES = {
    "a guard that one product meets": ("differs", guarded("m = s32[8] multiply(n, a)", 700007)),
    "a guard that only a wrapped product meets": ("differs", guarded("m = s32[8] multiply(n, a)", 700008)),
    "a guard behind several operations": ("differs", guarded("k = s32[8] xor(n, a)\nl = s32[8] negate(k)\nm = s32[8] subtract(l, a)", 987654)),
    "a guard on a cube": ("differs", guarded("k = s32[8] multiply(n, n)\nm = s32[8] multiply(k, n)", 1879080904)),
    "a guard that its range rules out": ("same", guarded("m = s32[8] and(n, a)", 700007)),
    "two guards at once": ("differs", guarded("m = s32[8] add(n, a)", 123456).replace("r = s32[8] select(p,", "k = s32[8] multiply(y, a)\nq = pred[8] compare(k, b), direction=EQ\nboth = pred[8] and(p, q)\nr = s32[8] select(both,")),
    "a rare case that only the new version has": ("differs", INTS + splat("a", 7, "s32[8]") + splat("b", 700007, "s32[8]") + "+m = s32[8] multiply(n, a)\n+p = pred[8] compare(m, b), direction=EQ\n+r = s32[8] select(p, y, x)\n-r = s32[8] copy(x)"),
    "a guard in a loop": ("differs", loop("k = s32[] constant(31)\nm = s32[] multiply(v, k)\nb = s32[] constant(3100031)\np = pred[] compare(m, b), direction=EQ\n-w = s32[] add(v, k)\n+w = s32[] subtract(v, k)\nr = s32[] select(p, w, v)", "s32[]")),
    "an index past the end": ("differs", X + "i = u32[] parameter(1)\nn = u32[] constant(8)\n+j = u32[] remainder(i, n)\n-r = f32[1] dynamic-slice(x, i), dynamic_slice_sizes={1}\n+r = f32[1] dynamic-slice(x, j), dynamic_slice_sizes={1}"),
    "a clamp before a gather that clamps": ("same", X + "i = s32[4,1] parameter(1)\nlo = s32[] constant(0)\nhi = s32[] constant(7)\n+j = s32[4,1] clamp(lo, i, hi)\n" + f"-r = f32[4] gather(x, i), {GATHER}\n+r = f32[4] gather(x, j), {GATHER}"),
    "a NaN at ordinary inputs": ("differs", X + splat("a", 1, "f32[8]") + splat("z", 0, "f32[8]") + "d = f32[8] subtract(a, x)\n-m = f32[8] maximum(d, z)\n+m = f32[8] copy(d)\nr = f32[8] sqrt(m)"),
    "a constant that fp8 holds": ("differs", scaled("f8e5m2", 2, 3)),
    "a constant one ulp below a power of two": ("differs", scaled("bf16", 2, 1.9921875)),
    "a constant one ulp off in f32": ("differs", scaled("f32", 1.5, 1.50000012)),
    "a trip count that is too high": ("differs", annotated(3)),
    "a trip count that is right": ("same", annotated(2)),
    "an unknown kernel's operand in another layout": ("unchecked", 'x = f32[4,8] parameter(0)\n-c = f32[4,8]{0,1} copy(x)\n+c = f32[4,8]{1,0} copy(x)\nr = f32[4,8] custom-call(c), custom_call_target="k"'),
    "an unknown kernel's operand in another memory space": ("same", 'x = f32[4,8] parameter(0)\n-c = f32[4,8]{1,0} copy(x)\n+c = f32[4,8]{1,0:S(1)} copy(x)\nr = f32[4,8] custom-call(c), custom_call_target="k"'),
    "a print goes": ("unchecked", X + f"-o = () custom-call(x), {PRINT}\nROOT r = f32[8] negate(x)"),
    "a print goes, and a value changes": ("differs", X + f"-o = () custom-call(x), {PRINT}\n-ROOT r = f32[8] negate(x)\n+ROOT r = f32[8] abs(x)"),
    "a print shows another value": ("differs", X + f"-m = f32[8] negate(x)\n+m = f32[8] abs(x)\no = () custom-call(m), {PRINT}\nROOT r = f32[8] sine(x)"),
    "a wrong value in a loop that prints": ("differs", loop(f"o = () custom-call(i), {PRINT}\n-r = f32[4] add(v, v)\n+r = f32[4] multiply(v, v)")),
    "unique updates in another order": ("same", SET + UPDATES + BACKWARDS + f"-r = f32[8] scatter(x, i, u), {SCATTER}, unique_indices=true, to_apply=set\n+r = f32[8] scatter(x, j, v), {SCATTER}, unique_indices=true, to_apply=set"),
    "unique updates at the wrong places": ("differs", SET + UPDATES + BACKWARDS + f"-r = f32[8] scatter(x, i, u), {SCATTER}, unique_indices=true, to_apply=set\n+r = f32[8] scatter(x, j, u), {SCATTER}, unique_indices=true, to_apply=set"),
    "a promise that the program did not make": ("differs", ADD + UPDATES + f"-r = f32[8] scatter(x, i, u), {SCATTER}, to_apply=add\n+r = f32[8] scatter(x, i, u), {SCATTER}, unique_indices=true, to_apply=add"),
    "sorted indices are sorted again": ("same", "lt {\na = s32[] parameter(0)\nb = s32[] parameter(1)\nROOT l = pred[] compare(a, b), direction=LT\n}\n\n" + X + f"i = s32[4,1] parameter(1)\n+j = s32[4,1] sort(i), dimensions={{0}}, to_apply=lt\n-r = f32[4] gather(x, i), {GATHER}, indices_are_sorted=true\n+r = f32[4] gather(x, j), {GATHER}"),
    "ties of an unstable sort": ("same", LESS + INTS + f"+a = s32[8] reverse(x), dimensions={{0}}\n+b = s32[8] reverse(y), dimensions={{0}}\n-r = {SORT.format('x, y')}\n+r = {SORT.format('a, b')}"),
    "a sort that is no longer stable": ("differs", LESS + INTS + f"-r = {SORT.format('x, y')}, is_stable=true\n+r = {SORT.format('x, y')}"),
    "a transpose that is undone wrongly": ("differs", "x = f32[4,4,4] parameter(0)\n-r = f32[4,4,4] tanh(x)\n+t = f32[4,4,4] transpose(x), dimensions={1,2,0}\n+h = f32[4,4,4] tanh(t)\n+r = f32[4,4,4] transpose(h), dimensions={1,2,0}"),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_as_a_step_and_as_two_modules(name):
    status, text = CASES[name]
    assert (verdict := verdict_on(text)).status == status, verdict
    assert (verdict := check_modules(*map(module_of, marked(text)))).status == status, verdict
    assert (verdict.evidence is None) == (status == "unchecked")


def test_a_solved_condition_is_in_the_witness():
    witness = verdict_on(CASES["a guard that one product meets"][1]).witness
    assert 100001 in witness.case.arguments()["arr_2"]


# fmt: off
DIRECTIONS = {
    "a narrower type": ("less precise", X + "-r = f32[8] tanh(x)\n+c = bf16[8] convert(x)\n+t = bf16[8] tanh(c)\n+r = f32[8] convert(t)"),
    "an algorithm": ("less precise", MATRICES + f"-r = {DOT}\n+r = {DOT}, algorithm=dot_bf16_bf16_f32"),
    "a lower precision": ("less precise", MATRICES + f"-r = {DOT}, operand_precision={{highest,highest}}\n+r = {DOT}"),
    "a higher precision": ("more precise", MATRICES + f"-r = {DOT}\n+r = {DOT}, operand_precision={{highest,highest}}"),
    "excess precision": ("more precise", X + "-h = bf16[8] convert(x)\n-r = f32[8] convert(h)\n+r = f32[8] copy(x)"),
    "an overflow": ("inf or NaN", X + "+e = f32[8] exponential(x)\n+r = f32[8] log(e)\n-r = f32[8] copy(x)"),
    "a zero": ("sign of zero", X + splat("z", 0, "f32[8]") + "-r = f32[8] add(x, z)\n+r = f32[8] copy(x)"),
}
# fmt: on


@pytest.mark.parametrize("name", DIRECTIONS)
def test_inexact_says_which_way(name):
    kind, text = DIRECTIONS[name]
    verdict = verdict_on(text)
    assert (verdict.status, verdict.inexactness) == ("inexact", kind), verdict
    assert ("--xla_allow_excess_precision=false" in verdict.reason) == (name == "excess precision")


def test_a_product_that_becomes_a_multiply_is_not_more_precise_for_finer_ones_around_it():
    finest = (
        "lhs_contracting_dims={0}, rhs_contracting_dims={0}, operand_precision={highest,highest}"
    )
    verdict = verdict_on(
        X + "-squares = f32[8] dot(x, x), lhs_batch_dims={0}, rhs_batch_dims={0}\n"
        f"-r = f32[] dot(squares, x), {finest}\n"
        f"+product = f32[8] multiply(x, x)\n+r = f32[] dot(x, product), {finest}"
    )
    assert verdict.status == "same"


def test_each_kind_of_evidence():
    twice = "x = {0} parameter(0)\n-n = {0} negate(x)\n-r = {0} negate(n)\n+r = {0} copy(x)"
    assert verdict_on(X + "-r = f32[8] reshape(x)\n+r = f32[8] copy(x)").evidence == "structure"
    assert verdict_on(twice.format("bf16[8]")).evidence == "exhaustive"
    assert verdict_on(twice.format("f32[8]")).evidence == "sampled"
    assert verdict_on(twice.format("s32[8]")).evidence == "proved"
    assert verdict_on(twice.format("f32[8]"), {"x": np.ones(8, np.float32)}).evidence == "given"


def test_one_value_among_all_of_a_narrow_type_is_found():
    square = "m = s16[8] multiply(x, x)\nh = s16[8] multiply(m, x)\n" + splat("c", 5000, "s16[8]")
    hit = "+d = s16[8] xor(h, c)\n+z = s16[8] count-leading-zeros(d)\n+f = s16[8] shift-right-logical(z, k)\n"
    text = f"x = s16[8] parameter(0)\n{square}{splat('k', 4, 's16[8]')}{hit}"
    text = text.replace(
        "5000", str(np.int16(12345**3 % 65536 - 65536 * (12345**3 % 65536 > 32767)))
    )
    verdict = check_modules(
        *map(module_of, marked(text + "-r = s16[8] copy(x)\n+r = s16[8] add(x, f)"))
    )
    assert (verdict.status, [value for _, value in verdict.witness.inputs]) == (
        "differs",
        ["12345"],
    )


@pytest.mark.parametrize(
    "change",
    [
        "-r = f32[8] add(x, y), fresh=1\n+r = f32[8] add(x, y)",
        "-r = f32[8] add(x, y), fresh=1\n+r = f32[8] add(y, x), fresh=1",
        "-r = f32[8] copy(x), fresh=1\n+r = f32[8] copy(x)",
        "-r = f32[8] reshape(x), fresh=1\n+r = f32[8] reshape(x)",
        "t = (f32[8]) tuple(x)\n-r = f32[8] get-tuple-element(t), index=0, fresh=1\n+r = f32[8] copy(x)",
        "-r = f32[8] call(x), to_apply=f, fresh=1\n+r = f32[8] copy(x)",
    ],
)
def test_an_unknown_attribute_is_named_and_never_ignored(change):
    text = "f {\nq = f32[8] parameter(0)\n}\n\n" + X + "y = f32[8] parameter(1)\n" + change
    for verdict in (verdict_on(text), check_modules(*map(module_of, marked(text)))):
        assert (verdict.status, "fresh" in verdict.reason) == ("unchecked", True), verdict


F64 = "x = f64[8] parameter(0)\ny = f64[8] parameter(1)\n" + splat("c", 3, "f64[8]")


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (splat("d", 1 / 3, "f64[8]") + "t = f64[8] tanh(x)\n-r = f64[8] divide(t, c)\n+r = f64[8] multiply(t, d)", "same"),
        ("-s = f64[8] add(x, y)\n-r = f64[8] add(s, c)\n+s = f64[8] add(y, c)\n+r = f64[8] add(x, s)", "inexact"),
        ("-e = f64[8] exponential(x)\n-r = f64[8] log(e)\n+r = f64[8] copy(x)", "inexact"),
        ("-r = f64[8] copy(x)\n+e = f64[8] exponential(x)\n+r = f64[8] log(e)", "inexact"),
        ("-m = f64[8] multiply(x, y)\n-r = f64[8] divide(m, y)\n+r = f64[8] copy(x)", "inexact"),
        ("-a = f64[8] exponential(x)\n-b = f64[8] exponential(y)\n-r = f64[8] multiply(a, b)\n+s = f64[8] add(x, y)\n+r = f64[8] exponential(s)", "inexact"),
        ("-a = f64[8] divide(x, y)\n-r = f64[8] divide(a, x)\n+m = f64[8] multiply(y, x)\n+r = f64[8] divide(x, m)", "inexact"),
        (splat("d", 0.33333333, "f64[8]") + "-r = f64[8] divide(x, c)\n+r = f64[8] multiply(x, d)", "differs"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("long_double", [np.longdouble, np.float64])
def test_f64_needs_no_wider_type(change, status, long_double, monkeypatch):
    """Apple silicon and Windows have none."""
    monkeypatch.setitem(arrays._WIDER, "f64", np.dtype(long_double))
    assert (verdict := verdict_on(F64 + change)).status == status, verdict


@pytest.mark.parametrize(("length", "evidence"), [(2, "exhaustive"), (400, "sampled")])
def test_evidence_is_exhaustive_only_if_every_value_was_run(length, evidence):
    """The longer chain is past the budget of a run on all 65,536 values."""
    shape = "f16[10000000]"
    chain = "".join(f"+v{i + 1} = {shape} negate(v{i})\n" for i in range(length))
    roots = f"-ROOT r = {shape} copy(v0)\n+ROOT r = {shape} copy(v{length})"
    verdict = verdict_on(f"v0 = {shape} parameter(0)\n{chain}{roots}")
    assert (verdict.status, verdict.evidence) == ("same", evidence)
    assert ("every value" in verdict.reason) == (evidence == "exhaustive")


def test_an_internal_error_is_no_verdict(monkeypatch):
    monkeypatch.setattr(repeats, "search", lambda *_: len(None))
    with pytest.raises(TypeError):
        verdict_on(scaled("f32", 2, 3))


def test_a_repeated_rewrite_is_run_once(monkeypatch):
    searches, search, checker = [], repeats.search, Checker()
    monkeypatch.setattr(repeats, "search", lambda *x: searches.append(x) or search(*x))
    twice = X + "-n = f32[8] negate(x)\n-r = f32[8] negate(n)\n+r = f32[8] copy(x)"
    texts = (
        twice,
        twice.replace("x", "z").replace("n =", "m =").replace("(n)", "(m)"),
        scaled("f32", 2, 3),
    )
    statuses = [checker.check(*step_of(text)).status for text in texts[:2]]
    assert (statuses, len(searches)) == (["same", "same"], 1)
    assert checker.check(*step_of(texts[2])).status == "differs"


def test_a_repeated_finding_is_searched_once_and_has_its_own_names(monkeypatch):
    text = "{0} = f32[8] parameter(0)\n-{1} = f32[8] negate({0})\n+{1} = f32[8] abs({0})"
    twin = step_of(text.format("z", "other"))
    alone, checker = Checker().check(*twin), Checker()
    assert checker.check(*step_of(text.format("x", "r"))).witness.value == "r"
    search = repeats.search

    def only_with_a_hint(region, effort, hint=None):
        assert hint
        return search(region, effort, hint)

    monkeypatch.setattr(repeats, "search", only_with_a_hint)
    again = checker.check(*twin)
    assert again == alone
    assert (again.status, again.witness.value) == ("differs", "other")
    assert again.witness.inputs[0][0].startswith("z")


def test_progress_is_reported_between_runs_and_can_cancel():
    calls = []

    def cancel(activity):
        calls.append(activity)
        if len(calls) == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Checker().check(*step_of(scaled("f32", 2, 3)), cancel)


def test_a_witness_keeps_the_inputs_that_its_lines_leave_out():
    text = "".join(f"p{i} = f32[] parameter({i})\n" for i in range(11)) + "s0 = f32[] negate(p0)\n"
    text += "".join(f"s{i} = f32[] add(s{i - 1}, p{i})\n" for i in range(1, 11))
    witness = verdict_on(text + "-r = f32[] abs(s10)\n+r = f32[] copy(s10)").witness
    assert witness.inputs[-1] == ("3 more inputs", "")
    assert [name for name, _ in witness.inputs[:-1] + witness.more_inputs] == [
        f"p{i}" for i in range(11)
    ]
