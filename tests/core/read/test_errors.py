import random

import pytest

from hloviz_core.errors import HloError
from hloviz_core.limits import MAX_NESTING
from hloviz_core.read import parse
from support import samples
from support.samples import entry


def error_of(text):
    with pytest.raises(HloError) as caught:
        parse(text)
    return caught.value


@pytest.mark.parametrize(
    ("line", "at", "cause"),
    [
        ("r = f32[2] abs(p.2)", "p.2", "r uses p.2, which e does not define. Did you mean p.1?"),
        ("r = f33[2] abs(p.1)", "f33", "f33 is no element type. Did you mean f32?"),
        ("r = f32[2 abs(p.1)", "[", "'[' is never closed"),
        ("r = f32[-2] abs(p.1)", "f32", "not '-2'"),
        ("r = f32[2]{1} abs(p.1)", "f32", "must list each of 1 dimensions once"),
        ("r = f32[2] abs p.1", "abs", "expected an opcode"),
        ("r = f32[2] add(p.1 p.1)", "p.1)", "expected ')' or ','"),
        ("r f32[2] abs(p.1)", "r", "expected '=' after r"),
        ("this is prose", "this", "this is no instruction"),
        ("stray r = f32[2] abs(p.1)", "stray", "this is no instruction"),
        ("p.1 = f32[2] parameter(1)", "p.1", "defined twice, first on line 4"),
        ("r = f32[2] parameter(x)", "x", "the parameter's number"),
        ("r = f32[2] constant({1})", "{1}", "needs 2 numbers, but 1 are given"),
        ("r = f32[2,2] constant({1,2,3,4})", "{1,", "braces do not follow"),
        ("r = u8[] constant(256)", "256", "does not fit in u8"),
        ("r = s8[] constant(1.5)", "1.5", "expected an integer"),
        ("r = f32[] constant(pi)", "pi", "holds numbers, not 'pi'"),
        ("r = constant(1)", "constant", "needs its shape"),
        ("r = reshape(p.1)", "r", "cannot infer the shape of r"),
        ("r = f32[2] abs(p.1), a=1, a=2", "a=2", "a is given twice"),
        ('r = f32[2] abs(p.1), a="x', '"', "string is never closed"),
        ("r = f32[2] abs(p.1), a={(}", "(}", "'(' is never closed"),
        ("r = f32[2] abs(p.1), dimensions={a}", "{a}", "bad dimensions"),
        ("r = f32[2] abs(p.1), control-predecessors={q}", "r", "r uses q"),
        ("r = f32[2] slice(p.1), slice={[0]}", "{[", "[start:limit]"),
        ("r = f32[2] pad(p.1, p.1), padding=1", "1\n", "low_high"),
        ("r = f32[2] abs(p.1), window={size=1x1 stride=1}", "{s", "stride has 1 dimensions"),
        ("r = f32[2] abs(p.1), window={size=1 tilt=1}", "{s", "no field tilt"),
        ("r = f32[2] abs(p.1), dim_labels=b0f_0ii->b0f", "b0f_", "must name each of i, o, 0 once"),
        ("r = f32[2] abs(p.1), replica_groups={0,1}", "{0", "list of lists"),
        (
            "r = f32[2] abs(p.1), replica_groups=[2,4]<=[4]",
            "[2,4]",
            "arranges 8 devices but gives 4",
        ),
        ("r = f32[2] abs(p.1), replica_groups=mesh['x'=2] {'y'}", "mesh", "no axis 'y'"),
        ("r = f32[2] abs(p.1), source_target_pairs={{0,1,2}}", "{{", "{source,target}"),
        ("r = f32[2] abs(p.1), sharding={replicated device=0}", "{r", "names no devices"),
        ("r = f32[2] abs(p.1), sharding={maximal}", "{m", "exactly one device"),
        ("r = f32[2] abs(p.1), sharding={maximal devices=[2]0,1}", "{m", "exactly one device"),
        ("r = f32[2] abs(p.1), sharding={devices=[1]0}", "{d", "more than one device"),
        ("r = f32[2] abs(p.1), sharding={device=0}", "{d", "needs its tile dimensions"),
    ],
)
def test_an_error_gives_line_column_and_cause_and_shows_the_line(line, at, cause):
    error = error_of(entry("p.1 = f32[2] parameter(0)", line))
    assert cause in error.cause
    assert str(error).startswith(f"<text>:5:{f'{line}{chr(10)}'.index(at) + 3}: ")
    assert line in str(error)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "the text is empty"),
        ("Dear all,\nit broke.", 1, "there is no HLO here"),
        ("HloModule m\n", 1, "has no computations"),
        ("HloModule\n", 1, "name after HloModule"),
        ("HloModule m\nENTRY e {\n}", 2, "has no instructions"),
        ("HloModule m\nENTRY e {\n a = f32[] parameter(0)\n\n", 3, "Is it cut off?"),
        ("HloModule m\nENTRY e\n a = f32[] parameter(0)\n}", 2, "expected a computation"),
        ("HloModule m\nmy sum {\n a = f32[] parameter(0)\n}", 2, "expected a computation"),
        ("HloModule m, num_partitions=two\n", 1, "bad num_partitions"),
        (entry("ROOT a = f32[] parameter(0)", "ROOT b = f32[] abs(a)"), 5, "a second ROOT"),
        (entry("a = f32[] parameter(0)", "}", "b = f32[] abs(a)"), 6, "in no computation"),
        (entry("a = f32[] parameter(0)") + "ENTRY f { a = f32[] parameter(0) }", 6, "second ENTRY"),
        (entry("a = f32[] parameter(0)") + "e { a = f32[] parameter(0) }", 6, "defined twice"),
        (entry("a = negate(b)", "b = negate(a)"), 5, "cannot infer"),
    ],
)
def test_faults_in_the_structure(text, line, cause):
    error = error_of(text)
    assert cause in error.cause
    assert error.location.line == line


@pytest.mark.parametrize(
    ("opening", "middle", "closing"),
    [
        ("(", "f32[]", ")"),
        ("f32[] abs(", "p", ")"),
        ("f32[] call(), to_apply={ c = ", "f32[] iota()", " }"),
    ],
)
def test_nesting_is_read_up_to_the_limit_and_refused_beyond(opening, middle, closing):
    def nested(depth):
        tail = " parameter(1)" if opening == "(" else ""
        return entry(
            "p = f32[] parameter(0)", f"r = {opening * depth}{middle}{closing * depth}{tail}"
        )

    assert str(parse(nested(MAX_NESTING - 2)))
    assert f"limit of {MAX_NESTING}" in error_of(nested(5000)).cause


def test_a_long_line_is_clipped_around_the_fault():
    shown = str(error_of(entry(f"r = f32[] abs({'p, ' * 5000}?)")))
    assert len(shown) < 400
    excerpt, caret = shown.splitlines()[1:]
    assert excerpt[caret.index("^")] == "?"


@pytest.mark.parametrize(
    "line",
    [
        "r = f32[] iota(), sharding={devices=[HUGE]<=[2]}",
        "r = f32[] iota(), replica_groups=[1,2]<=[HUGE]",
        "r = f32[] iota(), replica_groups=mesh[AXES] {'x'}",
        "r = f32[HUGE] constant({1})",
    ],
)
def test_a_count_too_large_to_print_is_refused(line):
    sizes = ["9" * 18] * 300
    line = line.replace("HUGE", ",".join(sizes)).replace(
        "AXES", ",".join(f"'x'={n}" for n in sizes)
    )
    assert "does not fit in 64 bits" in error_of(entry(line)).cause


def mutated(text, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text))
        end = start + rng.choice([0, 1, 1, 2, 8, 60])
        source = rng.randrange(len(text))
        fillers = [
            "",
            *"{}()[]\"',=%:\n\\-0",
            "...",
            "/*",
            "9" * 5000,
            "٣",
            text[source : source + 20],
        ]
        text = text[:start] + rng.choice(fillers) + text[end:] or " "
    return text


@pytest.mark.parametrize("count", [1500, pytest.param(60_000, marks=pytest.mark.exhaustive)])
def test_a_mutated_module_is_read_or_refused_and_nothing_else(count):
    rng = random.Random(count)
    read = 0
    for _ in range(count):
        try:
            module = parse(mutated(rng.choice(samples.ALL), rng))
        except HloError as error:
            assert str(error)  # noqa: PT017
            continue
        assert str(module)
        read += 1
    assert count / 20 < read < count
