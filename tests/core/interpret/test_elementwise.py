"""Every elementwise op and conversion on each type's edges, with jaxlib as the judge."""

import math

import ml_dtypes
import numpy as np
import pytest

from hloviz_core.interpret.arrays import DTYPES, working
from hloviz_core.ir.element_types import COMPLEX, COMPLEX_PART, FLOAT, INTEGER, integer_range
from support.values import our_results, typed
from support.xla_run import xla_results

DIRECTIONS = ("EQ", "NE", "LT", "LE", "GT", "GE")
EXACT_UNARY = "abs ceil floor negate round-nearest-afz round-nearest-even sign real imag"
ROUNDED_UNARY = "cbrt cosine erf exponential exponential-minus-one log log-plus-one logistic rsqrt sine sqrt tan tanh"

# jaxlib's CPU client takes no arrays of these.
NOT_IN_JAXLIB = {"s1", "u1", "f6e2m3fn", "f6e3m2fn"}


def some_of(types, *usual):
    """The others run with -m exhaustive."""
    return [
        name if name in usual else pytest.param(name, marks=pytest.mark.exhaustive)
        for name in types
        if name not in NOT_IN_JAXLIB
    ]


def edges(element_type):
    if element_type == "pred":
        return np.array([False, True])
    if element_type in INTEGER:
        (low, high), bits = integer_range(element_type), INTEGER[element_type]
        near = (0, 1, 2, 3, 7, -1, -2, -7, bits - 1, bits, bits + 1, 1 << bits // 2, 2**24 + 1)
        values = {low, low + 1, high - 1, high, *(each for each in near if low <= each <= high)}
        return typed(np.array([each % 2**64 for each in sorted(values)], np.uint64), element_type)
    if element_type in COMPLEX:
        parts = (0.0, 1.0, -0.5, 2.5, -3.0, 1e-4)
        return typed([complex(a, b) for a in parts for b in parts], element_type)
    info = ml_dtypes.finfo(DTYPES[element_type])
    sizes = [0, float(info.smallest_normal), 0.3, 0.5, 1, 1.5, 2, 2.5, 3, 7, 127.5, 128, 256, 470]
    sizes += [65520, 2**31, 2**32, 2**63, 2**64, float(info.max), np.inf]
    values = typed([*np.float64(sizes), *-np.float64(sizes), np.nan], element_type)
    return values[np.unique(values.view(f"u{values.itemsize}"), return_index=True)[1]]


def disagreements(element_type, operations, ulps=0):
    """Runs `{operation on x and y: result type}` on all pairs of edges."""
    x, y = (each.ravel() for each in np.meshgrid(*[edges(element_type)] * 2, indexing="ij"))
    lines = [f"{name} = {element_type}[{x.size}] parameter({i})" for i, name in enumerate("xy")]
    shapes = [f"{result}[{x.size}]" for result in operations.values()]
    lines += [f"r{i} = {shapes[i]} {operation}" for i, operation in enumerate(operations)]
    names = ", ".join(f"r{i}" for i in range(len(shapes)))
    text = (
        "ENTRY main {\n"
        + "\n".join(lines)
        + f"\nROOT all = ({', '.join(shapes)}) tuple({names})\n}}"
    )
    results = zip(operations, our_results(text, [x, y]), xla_results(text, [x, y]), strict=True)
    return [
        f"{operation} x={x[i]} y={y[i] if 'y)' in operation else ''}: {ours[i]}, XLA {theirs[i]}"
        for operation, ours, theirs in results
        for i in np.flatnonzero(~agreeing(ours, theirs, ulps))
        if not xla_departs(element_type, operation, x[i].item(), y[i].item())
    ]


def xla_departs(element_type, operation, x, y):
    """Where XLA's CPU backend strays from the op's meaning, or HLO gives it none."""
    opcode = operation.partition("(")[0]
    if opcode == "power" and element_type in INTEGER:  # it reads 6 bits of the exponent
        return y >= 64
    if opcode == "popcnt" and element_type == "s4":  # it counts the bits of a sign-extended byte
        return x < 0
    if element_type == "f4e2m1fn":  # it takes the largest value for inf, and there is no NaN
        return abs(x) == 6 if opcode == "convert" else opcode in ("divide", "remainder") and y == 0
    if "f8e8m0fnu" in element_type + operation:  # it flushes 2^-127 to zero, which this type lacks
        return any(0 < abs(each) <= 2**-127 for each in (x, y, x / y if opcode == "divide" else 1))
    if "to f4e2m1fn" in operation:
        return x != x
    if element_type in COMPLEX and opcode == "atan2" and (x * y).real == 0:
        return True  # on the branch cut, rounding decides between π and −π
    if element_type in COMPLEX:  # its formulas cancel near zero, and take log(0)
        return (
            opcode in ("sine", "atan2", "power")
            and min(abs(x), abs(y) if "y)" in operation else 1) < 0.01
        )
    return False


def agreeing(ours, theirs, ulps):
    assert ours.dtype == theirs.dtype
    x, y = working(ours), working(theirs)
    if x.dtype.kind not in "fc":
        return x == y
    with np.errstate(all="ignore"):
        close = np.abs(x - y) <= ulps * float(ml_dtypes.finfo(ours.dtype).eps) * np.abs(y)
        same_sign = np.signbit(x) == np.signbit(y) if x.dtype.kind == "f" else True
        # XLA's CPU backend flushes subnormal results to zero, and we do not.
        flushed = (y == 0) & (x != 0) & (np.abs(x) < np.finfo(x.dtype).smallest_normal)
        equal = ((x == y) | (close & np.isfinite(y))) & same_sign
    return equal | flushed | (np.isnan(x) & np.isnan(y))


def comparisons(directions=DIRECTIONS, more=""):
    return {f"compare(x, y), direction={each}{more}": "pred" for each in directions}


def each_of(element_type, unary="", binary=""):
    calls = [f"{name}(x)" for name in unary.split()] + [f"{name}(x, y)" for name in binary.split()]
    return dict.fromkeys(calls, element_type)


@pytest.mark.parametrize("element_type", some_of(INTEGER, "s4", "s8", "u8", "s32", "u64", "s64"))
def test_integer_rules(element_type):
    unary = "negate not popcnt count-leading-zeros" + " abs sign" * (element_type[0] == "s")
    binary = """add subtract multiply divide remainder power maximum minimum and or xor
        shift-left shift-right-logical shift-right-arithmetic"""
    assert not disagreements(element_type, each_of(element_type, unary, binary) | comparisons())


def test_predicates():
    operations = each_of("pred", "not", "and or xor maximum minimum add multiply")
    assert not disagreements("pred", operations | comparisons() | {"select(x, y, x)": "pred"})


@pytest.mark.parametrize("element_type", some_of(FLOAT, "f8e4m3fn", "bf16", "f16", "f32", "f64"))
def test_float_ops_that_round_correctly(element_type):
    operations = each_of(
        element_type, EXACT_UNARY, "add subtract multiply divide remainder maximum minimum"
    )
    operations |= comparisons() | comparisons(more=", type=TOTALORDER") | {"is-finite(x)": "pred"}
    assert not disagreements(element_type, operations | {"clamp(x, x, y)": element_type})


@pytest.mark.parametrize("element_type", some_of(["bf16", "f16", "f32", "f64"], "f32"))
def test_transcendental_ops(element_type):
    assert not disagreements(
        element_type, each_of(element_type, ROUNDED_UNARY, "power atan2"), ulps=8
    )


@pytest.mark.parametrize("element_type", some_of(COMPLEX, "c64"))
def test_complex_ops(element_type):
    unary = "negate sign exponential exponential-minus-one log log-plus-one sqrt rsqrt sine cosine tan tanh logistic"
    operations = each_of(element_type, unary, "add subtract multiply divide power atan2")
    operations |= each_of(COMPLEX_PART[element_type], "abs real imag") | comparisons(["EQ", "NE"])
    assert not disagreements(element_type, operations, ulps=64)


@pytest.mark.parametrize(
    "source",
    some_of(
        [name for name in DTYPES if name not in COMPLEX], "pred", "s32", "u64", "bf16", "f32", "f64"
    ),
)
def test_convert(source):
    targets = [name for name in DTYPES if name not in NOT_IN_JAXLIB]
    operations = {f"convert(x) /* to {target} */": target for target in targets}
    assert not disagreements(source, operations)


@pytest.mark.parametrize(
    "element_type", some_of(["f8e4m3fn", "f8e5m2", "bf16", "f16", "f32", "f64"], "bf16", "f32")
)
def test_reduce_precision(element_type):
    formats = [(5, 10), (8, 7), (4, 3), (2, 0), (1, 1), (11, 52)]
    operations = {
        f"reduce-precision(x), exponent_bits={exponent}, mantissa_bits={mantissa}": element_type
        for exponent, mantissa in formats
    }
    assert not disagreements(element_type, operations)


def one(operation, result, *operands):
    lines = [f"p{i} = {t}[{len(values)}] parameter({i})" for i, (t, values) in enumerate(operands)]
    text = (
        "ENTRY main {\n"
        + "\n".join(lines)
        + f"\nROOT r = {result}[{len(operands[0][1])}] {operation}\n}}"
    )
    return working(our_results(text, [typed(values, t) for t, values in operands])[0]).tolist()


# jaxlib runs none of the following, so the expectations come from the ops' definitions.


@pytest.mark.parametrize("opcode", ["acos", "acosh", "asin", "asinh", "atanh", "cosh", "sinh"])
def test_inverse_and_hyperbolic_functions(opcode):
    x = 1.5 if opcode == "acosh" else -0.25
    assert one(f"{opcode}(p0)", "f32", ("f32", [x])) == pytest.approx([getattr(math, opcode)(x)])


def test_a_large_integer_power_wraps():
    assert one("power(p0, p1)", "u8", ("u8", [3, 2]), ("u8", [254, 64])) == [pow(3, 254, 256), 0]


@pytest.mark.parametrize("element_type", ["s8", "u32", "s64", "u64"])
def test_mulhi(element_type):
    values = [int(each) for each in edges(element_type)]
    operands = [
        (element_type, np.array(each, DTYPES[element_type])) for each in (values, values[::-1])
    ]
    expected = [x * y >> INTEGER[element_type] for x, y in zip(values, values[::-1], strict=True)]
    assert one("mulhi(p0, p1)", element_type, *operands) == expected


def test_stochastic_convert():
    values, random = [1.25, 1.25, -1.25, 1e10, math.nan], [2**30 - 1, 2**30, 0, 0, 0]
    found = one("stochastic-convert(p0, p1)", "s8", ("f32", values), ("u32", random))
    assert found == [2, 1, -2, 127, 0]


def test_convert_from_complex():
    assert one("convert(p0)", "s8", ("c64", [2.5 + 1j, 300j, -300])) == [2, 0, -128]
    assert one("convert(p0)", "c128", ("c64", [2.5 + 1j])) == [2.5 + 1j]


def test_complex_division_of_infinities():
    parts = [0, 1, -2, math.inf, -math.inf, math.nan]
    grid = np.complex64([complex(a, b) for a in parts for b in parts])
    x, y = (each.ravel() for each in np.meshgrid(grid, grid))
    shape = f"c64[{x.size}]"
    text = f"ENTRY main {{ x = {shape} parameter(0) y = {shape} parameter(1) ROOT r = {shape} divide(x, y) }}"
    (ours,), (theirs,) = our_results(text, [x, y]), xla_results(text, [x, y])
    np.testing.assert_allclose(ours.view(np.float32), theirs.view(np.float32), rtol=1e-6)
