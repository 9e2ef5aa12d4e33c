import tracemalloc

import numpy as np
import pytest

from hloviz_core.analysis.devices import Devices
from hloviz_core.interpret.machine import Budget, CannotRun, Machine, OverBudget, evaluate
from hloviz_core.interpret.ops import OPERATIONS
from hloviz_core.ir.opcodes import OPCODES
from hloviz_core.read import parse
from support.values import our_results, typed


def entry(body, computations=""):
    return f"{computations}\nENTRY main {{\n{body}\n}}"


def test_a_comparator_that_reads_bits_runs_on_whole_arrays():
    by_bits = """by_bits {
        a = f32[] parameter(0)
        b = f32[] parameter(1)
        i = s32[] bitcast(a)
        j = s32[] bitcast(b)
        ROOT less = pred[] compare(i, j), direction=LT
    }"""
    body = "x = f32[1024] parameter(0)\nr = f32[1024] sort(x), dimensions={0}, to_apply=by_bits"
    x = np.random.default_rng(0).random(1024, np.float32)
    # Pair by pair, it would take a hundred times this much.
    result = evaluate(parse(entry(body, by_bits)), [x], Budget(work=10**7))
    assert result.tolist() == sorted(x.tolist())


def test_the_opcodes_that_it_lacks():
    assert OPCODES.keys() - OPERATIONS.keys() == {
        *("parameter", "custom-call"),  # bound by the caller, and registered by target
        *("infeed", "outfeed", "recv", "recv-done", "send", "send-done"),
        *("rng", "rng-get-and-update-state"),
        *("ragged-all-to-all", "ragged-dot", "scaled-dot"),
    }


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            'ROOT r = f32[] custom-call(), custom_call_target="mine"',
            "cannot run r: .*custom-call mine",
        ),
        ("ROOT r = f32[20] constant({...})", "xla_dump_large_constants"),
        ("ROOT r = f32[] frobnicate()", "has no frobnicate"),
        (
            "c = f32[] constant(0)\nROOT r = f32[] rng(c, c), distribution=rng_uniform",
            "backend's own",
        ),
        (
            "a = f32[2] constant({1,2})\nb = f32[3] constant({1,2,3})\nROOT r = f32[2] add(a, b)",
            "cannot run r",
        ),
        ("a = f32[2] constant({1,2})\nROOT r = s32[2] negate(a)", r"declared s32\[2\]"),
        ("a = f32[2] constant({1,2})\nROOT r = f32[2] slice(a)", "slice"),
        ("a = f32[] negate(r)\nROOT r = f32[] negate(a)", "depends on itself"),
        ("a = f32[?] parameter(0)\nROOT r = f32[?] negate(a)", "dynamic"),
        ("ROOT a = f32[?] parameter(0)", "dynamic"),
        ("ROOT a = f32[] parameter(1)", "numbered"),
    ],
)
def test_what_it_refuses(body, cause):
    with pytest.raises(CannotRun, match=cause):
        evaluate(parse(entry(body)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("%r = f32[2] negate(f32[2] %elsewhere)", "does not define it"),
        ("%c = f32[] constant(1)\n%r = f32[] call(%c), to_apply=%absent", "absent"),
        (
            "f { ROOT r = f32[] call(), to_apply=f }\nENTRY m { ROOT c = f32[] call(), to_apply=f }",
            "calls itself",
        ),
    ],
)
def test_fragments_and_recursion_are_refused(text, cause):
    with pytest.raises(CannotRun, match=cause):
        evaluate(parse(text))


def test_calls_may_nest_to_the_limit_and_chains_have_none():
    def nested(depth):
        calls = [f"f{i} {{ ROOT r = s32[] call(), to_apply=f{i - 1} }}" for i in range(1, depth)]
        return parse("\n".join(["f0 { ROOT r = s32[] constant(7) }", *calls]))

    assert evaluate(nested(64)) == 7
    with pytest.raises(CannotRun, match="nest"):
        evaluate(nested(65))
    chain = "\n".join(f"a{i + 1} = s32[] add(a{i}, a0)" for i in range(3000))
    assert evaluate(parse(entry(f"a0 = s32[] constant(1)\n{chain}"))) == 3001


def test_what_the_root_does_not_need_is_not_run():
    body = 'dead = f32[] custom-call(), custom_call_target="mine"\nROOT r = s32[] constant(1)'
    assert evaluate(parse(entry(body))) == 1


SUM = "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }"


@pytest.mark.parametrize(
    "body",
    [
        "ROOT p = f32[1000000,1000000] parameter(0)",
        "ROOT r = f32[1000000,1000000] iota(), iota_dimension=0",
        "\n".join(
            [
                *(f"i{n} = f32[200000000] iota(), iota_dimension=0" for n in range(3)),
                "ROOT r = clamp(i0, i1, i2)",
            ]
        ),
        "a = f32[13000,13000] parameter(0)\nROOT r = dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
        "a = f32[1] parameter(0)\nz = f32[] constant(0)\n"
        "ROOT r = reduce-window(a, z), window={size=1 stride=9000000000 pad=0_9000000000}, to_apply=sum",
    ],
)
def test_budgets_are_checked_before_memory_is_spent(body):
    module = parse(entry(body, SUM))
    tracemalloc.start()
    try:
        with pytest.raises(OverBudget, match="past the budget"):
            evaluate(module)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_values_are_freed_after_their_last_use():
    chain = "\n".join(f"a{i + 1} = f32[1000] negate(a{i})" for i in range(50))
    module = parse(entry(f"a0 = f32[1000] iota(), iota_dimension=0\n{chain}"))
    assert evaluate(module, budget=Budget(memory=8000))[3] == 3
    with pytest.raises(OverBudget):
        evaluate(module, budget=Budget(memory=7999))


def test_an_array_with_no_elements_costs_nothing():
    body = "a = f32[0,1000000,1000000] iota(), iota_dimension=1\nROOT r = cholesky(a), lower=true"
    assert evaluate(parse(entry(body)), budget=Budget(memory=0)).shape == (0, 10**6, 10**6)


def test_too_many_devices():
    with pytest.raises(OverBudget, match="100,000 devices"):
        evaluate(
            parse("HloModule m, num_partitions=100000\n" + entry("ROOT r = u32[] partition-id()"))
        )


def test_a_precise_machine_does_not_round():
    module = parse(
        entry("""x = f32[] parameter(0)
        square = f32[] multiply(x, x)
        narrow = bf16[] convert(square)
        coarse = bf16[] reduce-precision(narrow), exponent_bits=5, mantissa_bits=2
        ROOT all = tuple(coarse, u32[] bitcast-convert(x))""")
    )
    x = np.asarray(np.float32(3e30))
    ((plain, _),) = Machine(module.computations).run("main", [[x]])
    ((precise, bits),) = Machine(module.computations, precise=True).run("main", [[x]])
    assert (float(plain), float(precise), bits) == (np.inf, float(x) ** 2, x.view(np.uint32))


def test_one_instruction_at_a_time():
    module = parse(
        entry(
            'x = s8[2] parameter(0)\ny = s8[2] multiply(x, x)\nz = s8[2] custom-call(y), custom_call_target="a"'
        )
    )
    x, y, z = module.entry
    machine = Machine(module.computations, Devices(1, 3))
    with pytest.raises(CannotRun, match="custom-call a"):
        machine.site(z, [y.shape])
    shared = np.int8([3, 12])
    results = machine.execute(y, [x.shape] * 2, [[shared, shared, np.int8([1, 2])]] * 2)
    assert [each.tolist() for each in results] == [[9, -112], [9, -112], [1, 4]]
    assert machine.spent == 2 * machine.site(y, [x.shape] * 2).work  # equal devices share the work


def test_a_bitcast_follows_both_layouts_also_in_a_fusion():
    fused = """fused { p = s32[2,3]{0,1} parameter(0)
        flat = s32[6] bitcast(p)
        turned = s32[3,2]{1,0} bitcast(p)
        copied = s32[2,3]{1,0} copy(p)
        ROOT all = tuple(flat, turned, s32[3,2]{0,1} bitcast(copied), u32[6] bitcast(p)) }"""
    body = "x = s32[2,3]{0,1} parameter(0)\nROOT r = (s32[6], s32[3,2], s32[3,2]{0,1}, u32[6]) fusion(x), kind=kLoop, calls=fused"
    x = np.int32([[0, 1, 2], [3, 4, 5]])
    found = [each.tolist() for each in our_results(entry(body, fused), [x])]
    assert found == [[0, 3, 1, 4, 2, 5], x.T.tolist(), x.T.tolist(), [0, 3, 1, 4, 2, 5]]


def test_tiles_that_cancel_out():
    body = "x = s32[4,2]{1,0:T(2,2)} parameter(0)\nROOT r = s32[2,2,2]{2,1,0:T(2,2)} bitcast(x)"
    x = np.arange(8, dtype=np.int32).reshape(4, 2)
    assert our_results(entry(body), [x])[0].tolist() == x.reshape(2, 2, 2).tolist()


def test_a_dynamic_dimension_has_its_real_size():
    body = """x = f32[4] parameter(0)
        cut = f32[<=4] set-dimension-size(x, s32[] constant(2)), dimensions={0}
        twice = f32[<=4] add(cut, cut)
        total = f32[] reduce(twice, f32[] constant(0)), dimensions={0}, to_apply=sum
        size = s32[] get-dimension-size(twice), dimensions={0}
        ROOT all = tuple(twice, total, size)"""
    assert [each.tolist() for each in our_results(entry(body, SUM), [[1, 2, 3, 4]])] == [
        [2, 4],
        6,
        2,
    ]


def test_annotations_are_identities():
    body = 'x = bf16[2] parameter(0)\nROOT r = bf16[2] custom-call(x), custom_call_target="Sharding", sharding={devices=[2]0,1}'
    x = typed([1, 2], "bf16")
    assert our_results("HloModule m, num_partitions=2\n" + entry(body), [x])[0].tolist() == [1, 2]


def test_select_and_scatter_keeps_the_first_of_equals():
    choose = "choose { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = pred[] compare(a, b), direction=GE }"
    body = """x = f32[2,2] constant({{0,5},{5,5}})
        ROOT r = f32[2,2] select-and-scatter(x, f32[1,1] constant({{9}}), f32[] constant(0)), window={size=2x2}, select=choose, scatter=sum"""
    assert our_results(entry(body, SUM + choose))[0].tolist() == [[0, 9], [0, 0]]


def test_the_maximum_of_zeros_is_positive_wherever_it_stands():
    body = "x = f32[3,2] constant({{0,-0},{-0,0},{-0,-0}})\nROOT r = f32[3] reduce(x, f32[] constant(-inf)), dimensions={1}, to_apply=sum"
    assert np.signbit(our_results(entry(body, SUM.replace("add", "maximum")))[0]).tolist() == [
        False,
        False,
        True,
    ]


def test_a_convolution_in_parts_equals_the_whole(monkeypatch):
    body = "x = s32[2,6,6,3] parameter(0)\nk = s32[3,2,3,4] parameter(1)\nROOT r = convolution(x, k), window={size=3x2}, dim_labels=b01f_01io->b01f"
    whole = evaluate(parse(entry(body)))
    for limit in (1, 300):
        monkeypatch.setattr("hloviz_core.interpret.ops.contraction._PATCH_ELEMENTS", limit)
        np.testing.assert_array_equal(evaluate(parse(entry(body))), whole)
