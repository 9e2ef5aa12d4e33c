"""Seeded random instructions, with jaxlib as the judge. Values are small integers, so sums are exact."""

import math

import numpy as np
import pytest

from hloviz_core.ir.attributes import spell
from hloviz_core.read import parse
from support.values import assert_same, our_results, typed
from support.xla_run import xla_results

NUMBERS = ["f32", "f32", "s32", "bf16", "f16", "f64", "s8", "u8", "c64"]
ORDERED = NUMBERS[:-1]


class Case:
    """A module of one instruction on random parameters, whose result shape the reader infers."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.lines, self.arguments, self.computations = [], [], []

    def integer(self, low, high):
        return int(self.random.integers(low, high + 1))

    def integers(self, count, low, high):
        return [self.integer(low, high) for _ in range(count)]

    def pick(self, *choices):
        return choices[self.integer(0, len(choices) - 1)]

    def shuffled(self, items):
        items = list(items)
        return [items[i] for i in self.random.permutation(len(items))]

    def array(self, element_type, values):
        values, name = typed(values, element_type), f"p{len(self.arguments)}"
        dims = ",".join(map(str, values.shape))
        self.lines.append(f"{name} = {element_type}[{dims}] parameter({len(self.arguments)})")
        self.arguments.append(values)
        return name

    def operand(self, element_type, dims, low=-3, high=3):
        values = self.random.integers(low, high + 1, dims)
        if element_type.startswith("c"):
            values = values + 1j * self.random.integers(low, high + 1, dims)
        return self.array(element_type, values)

    def constant(self, element_type, value):
        name = f"c{len(self.lines)}"
        literal = f"({value}, 0)" if element_type.startswith("c") else value
        self.lines.append(f"{name} = {element_type}[] constant({literal})")
        return name

    def scalar_function(self, types, body):
        """Of the parameters a, b, c, ..."""
        name = f"f{len(self.computations)}"
        heads = [f"{'abcdefgh'[i]} = {each}[] parameter({i})" for i, each in enumerate(types)]
        self.computations.append(f"{name} {{\n" + "\n".join(heads) + f"\n{body}\n}}")
        return name

    def reducer(self, element_type):
        """With its identity. The copy keeps numpy's own reducers out of it."""
        unsigned = element_type.startswith("u")
        choices = [("add", 0)] + [("maximum", 0 if unsigned else -100)] * (element_type != "c64")
        opcode, identity = self.pick(*choices)
        body = self.pick(f"ROOT r = {opcode}(a, b)", f"k = copy(b)\nROOT r = {opcode}(a, k)")
        return self.scalar_function([element_type] * 2, body), self.constant(element_type, identity)

    def window(self, sizes, *, reversal=False):
        count = len(sizes)
        pads = (f"{self.integer(-1, 2)}_{self.integer(-1, 2)}" for _ in sizes)
        fields = {"size": sizes, "stride": self.integers(count, 1, 3), "pad": pads}
        fields |= {key: self.integers(count, 1, 2) for key in ("lhs_dilate", "rhs_dilate")}
        if reversal:
            fields["rhs_reversal"] = self.integers(count, 0, 1)
        text = " ".join(f"{key}={'x'.join(map(str, values))}" for key, values in fields.items())
        return f"{{{text if sizes else ''}}}"

    def module(self, root, **attributes):
        root += "".join(f", {key}={spell(value)}" for key, value in attributes.items())
        body = "\n".join([*self.lines, f"ROOT result = {root}"])
        return parse("\n".join([*self.computations, f"ENTRY main {{\n{body}\n}}"]))

    def check(self, root, ulps=0, **attributes):
        text = str(self.module(root, **attributes))
        assert_same(
            our_results(text, self.arguments), xla_results(text, self.arguments), ulps, text
        )


def dot(case):
    element_type = case.pick(*NUMBERS)
    counts = {role: case.integer(0, 2) for role in "bclr"}
    sizes = {
        (role, i): case.pick(1, 2, 3, 3, 2, 4, 0) for role in counts for i in range(counts[role])
    }
    operands, numbers = [], {}
    for side in ("lhs", "rhs"):
        axes = case.shuffled(axis for axis in sizes if axis[0] in ("b", "c", side[0]))
        operands.append(case.operand(element_type, [sizes[axis] for axis in axes], -2, 2))
        for kind in ("batch", "contracting"):
            numbers[f"{side}_{kind}_dims"] = [
                axes.index((kind[0], i)) for i in range(counts[kind[0]])
            ]
    root = f"dot({', '.join(operands)})"
    wider = {"s8": "s32", "u8": "s32", "bf16": "f32"}.get(element_type, element_type)
    shape = case.module(root, **numbers).entry.root.shape.with_type(case.pick(element_type, wider))
    case.check(f"{shape} {root}", **numbers)


def convolution(case):
    element_type, rank = case.pick("f32", "f32", "s32", "f16", "bf16"), case.integer(0, 3)
    by_feature, by_batch = case.pick((1, 1), (1, 1), (2, 1), (3, 1), (1, 2))
    features, digits = case.integer(1, 2), "012"[:rank]
    image = {"b": case.integer(1, 2) * by_batch, "f": features * by_feature}
    image |= zip(digits, case.integers(rank, 3, 6), strict=True)
    kernel = {"i": features, "o": case.integer(1, 2) * by_feature * by_batch}
    kernel |= zip(digits, case.integers(rank, 1, 3), strict=True)
    labels = ["".join(case.shuffled(each)) for each in (image, kernel, image)]
    lhs = case.operand(element_type, [image[label] for label in labels[0]], -2, 2)
    rhs = case.operand(element_type, [kernel[label] for label in labels[1]], -2, 2)
    case.check(
        f"convolution({lhs}, {rhs})",
        window=case.window([kernel[digit] for digit in digits], reversal=True),
        dim_labels="{}_{}->{}".format(*labels),
        feature_group_count=by_feature,
        batch_group_count=by_batch,
    )


class Indexing:
    """What gather and scatter share. Some indices are out of range."""

    def __init__(self, case):
        rank = case.integer(1, 3)
        self.dims = case.integers(rank, 1, 5)
        roles = [case.pick("window", "window", "collapsed", "batching") for _ in range(rank)]
        roles[case.integer(0, rank - 1)] = case.pick("window", "collapsed")
        self.windows, self.collapsed, self.batching = (
            [axis for axis in range(rank) if roles[axis] == role]
            for role in ("window", "collapsed", "batching")
        )
        self.sizes = [
            case.integer(1, n) if a in self.windows else 1 for a, n in enumerate(self.dims)
        ]
        free = case.shuffled(self.windows + self.collapsed)
        self.indexed = free[: case.integer(1, len(free))]
        axes = [(a, self.dims[a]) for a in self.batching]
        axes = case.shuffled(axes + [(None, n) for n in case.integers(case.integer(0, 2), 1, 4)])
        self.batch = [size for _, size in axes]
        self.vector_axis = case.integer(0, len(axes))
        if len(self.indexed) > 1 or self.vector_axis < len(axes) or case.pick(True, False):
            axes.insert(self.vector_axis, (None, len(self.indexed)))
        self.sources = [[a for a, _ in axes].index(axis) for axis in self.batching]
        self.indices = case.operand(case.pick("s32", "s64", "s8"), [n for _, n in axes], -1, 3)
        places = case.shuffled(range(len(self.batch) + len(self.windows)))
        self.window_axes = sorted(places[: len(self.windows)])


def gather(case):
    it = Indexing(case)
    case.check(
        f"gather({case.operand(case.pick(*NUMBERS), it.dims, 0, 99)}, {it.indices})",
        offset_dims=it.window_axes,
        collapsed_slice_dims=it.collapsed,
        start_index_map=it.indexed,
        operand_batching_dims=it.batching,
        start_indices_batching_dims=it.sources,
        index_vector_dim=it.vector_axis,
        slice_sizes=it.sizes,
    )


def scatter(case):
    it, element_type = Indexing(case), case.pick(*ORDERED)
    dims = list(it.batch)
    for axis, source in zip(it.window_axes, it.windows, strict=True):
        dims.insert(axis, it.sizes[source])
    arrays, updates, types = (
        [case.operand(element_type, it.dims)],
        [case.operand(element_type, dims)],
        [element_type],
    )
    body = case.pick("add(a, b)", "maximum(a, b)", "subtract(a, b)", "both")
    if body == "both":
        arrays, updates = (
            [*arrays, case.operand("s32", it.dims)],
            [*updates, case.operand("s32", dims)],
        )
        types, body = [element_type, "s32"], "tuple(add(a, c), minimum(b, d))"
    case.check(
        f"scatter({', '.join([*arrays, it.indices, *updates])})",
        update_window_dims=it.window_axes,
        inserted_window_dims=it.collapsed,
        scatter_dims_to_operand_dims=it.indexed,
        input_batching_dims=it.batching,
        scatter_indices_batching_dims=it.sources,
        index_vector_dim=it.vector_axis,
        to_apply=case.scalar_function(types * 2, f"ROOT r = {body}"),
    )


def pad(case):
    element_type, dims = case.pick(*NUMBERS), case.integers(case.integer(1, 3), 0, 5)
    padding = []
    for size in dims:
        interior = case.integer(0, 2)
        full = size + max(size - 1, 0) * interior
        low = case.integer(-full, 3)
        padding.append(f"{low}_{case.integer(-min(full, full + low), 3)}_{interior}")
    operands = case.operand(element_type, dims, 1, 99), case.operand(element_type, [])
    case.check("pad({}, {})".format(*operands), padding="x".join(padding))


def reduce_window(case):
    element_type, dims = case.pick(*NUMBERS), case.integers(case.integer(1, 3), 2, 7)
    reducer, identity = case.reducer(element_type)
    window = case.window(case.integers(len(dims), 1, 3))
    case.check(
        f"reduce-window({case.operand(element_type, dims)}, {identity})",
        window=window,
        to_apply=reducer,
    )


def reduce(case):
    element_type, dims = (
        case.pick(*NUMBERS),
        [case.pick(0, 1, 2, 3, 5, 41) for _ in range(case.integer(0, 3))],
    )
    reducer, identity = case.reducer(element_type)
    axes = case.shuffled(range(len(dims)))[: case.integer(0, len(dims))]
    operand = case.operand(element_type, dims, -1, 1)
    case.check(f"reduce({operand}, {identity})", dimensions=axes, to_apply=reducer)


def narrow_sum(case):
    """Each partial sum rounds, so this passes only in XLA's own order."""
    element_type, dims = (
        case.pick("bf16", "f16"),
        [case.pick(3, 32, 33, 70), case.pick(2, 100, 1100)],
    )
    operand, zero = (
        case.array(element_type, case.random.random(dims)),
        case.constant(element_type, 0),
    )
    reducer = case.scalar_function([element_type] * 2, "ROOT r = add(a, b)")
    case.check(f"reduce({operand}, {zero})", dimensions=case.pick([0], [1]), to_apply=reducer)


def argmax(case):
    dims, axis = [case.pick(1, 7, 100), case.pick(3, 45)], case.integer(0, 1)
    values, places = case.operand("f32", dims, -9, 9), case.array("s32", np.indices(dims)[axis])
    body = """above = compare(a, c), direction=GT
        level = compare(a, c), direction=EQ
        earlier = compare(b, d), direction=LT
        keep = or(above, and(level, earlier))
        ROOT r = tuple(select(keep, a, c), select(keep, b, d))"""
    starts = f"{case.constant('f32', '-inf')}, {case.constant('s32', 0)}"
    reducer = case.scalar_function(["f32", "s32"] * 2, body)
    case.check(f"reduce({values}, {places}, {starts})", dimensions=[axis], to_apply=reducer)


def select_and_scatter(case):
    """Without ties, which the CPU backend does not break in the documented row-major order."""
    dims = case.integers(case.integer(1, 3), 4, 7)
    sizes = case.integers(len(dims), 2, 3)
    strides, pads = case.integers(len(dims), 1, 3), case.integers(len(dims), 0, 1)
    places = [
        (n + 2 * p - w) // s + 1 for n, p, w, s in zip(dims, pads, sizes, strides, strict=True)
    ]
    fields = ("x".join(map(str, each)) for each in (sizes, strides, [f"{p}_{p}" for p in pads]))
    case.check(
        f"select-and-scatter({case.array('f32', case.random.normal(size=dims))}, {case.operand('f32', places)}, {case.constant('f32', 0)})",
        window="{{size={} stride={} pad={}}}".format(*fields),
        select=case.scalar_function(
            ["f32"] * 2, f"ROOT r = compare(a, b), direction={case.pick('GE', 'LE')}"
        ),
        scatter=case.scalar_function(["f32"] * 2, "ROOT r = add(a, b)"),
    )


def sort(case):
    element_type, dims = (
        case.pick(*ORDERED),
        [case.pick(1, 2, 5, 19) for _ in range(case.integer(1, 3))],
    )
    key, direction = case.pick("copy({})", "multiply({0}, {0})"), case.pick("LT", "GT")
    body = f"ROOT r = compare({key.format('a')}, {key.format('b')}), direction={direction}"
    case.check(
        f"sort({case.operand(element_type, dims)}, {case.operand('s32', dims, 0, 99)})",
        dimensions=[case.integer(0, len(dims) - 1)],
        is_stable=True,
        to_apply=case.scalar_function([element_type, element_type, "s32", "s32"], body),
    )


def topk(case):
    dims = [case.integer(1, 3), case.integer(4, 20)]
    values = case.random.choice([-math.inf, -2, 0, 1, 1.5, math.inf, math.nan], dims)
    case.check(
        f"topk({case.array(case.pick('f32', 'bf16'), values)})", k=case.integer(1, 4), largest=True
    )


def dynamic_slices(case):
    dims = case.integers(case.integer(1, 3), 1, 5)
    sizes, index_type = [case.integer(1, size) for size in dims], case.pick("s32", "u8", "s64")
    operand = case.operand("s32", dims, 0, 99)
    starts = ", ".join(case.operand(index_type, [], -2, 5) for _ in dims)
    case.check(f"dynamic-slice({operand}, {starts})", dynamic_slice_sizes=sizes)
    case.check(f"dynamic-update-slice({operand}, {case.operand('s32', sizes)}, {starts})")


def bitcast_convert(case):
    bits = {"u4": 4, "s8": 8, "u16": 16, "s32": 32, "u64": 64}
    source, target = case.pick(*bits), case.pick(*bits)
    ratio = bits[target] / bits[source]
    operand = case.operand(source, [3, int(ratio)] if ratio > 1 else [3], -(2**62), 2**62)
    case.check(f"{target}[3{f',{int(1 / ratio)}' if ratio < 1 else ''}] bitcast-convert({operand})")


def fft(case):
    kind, lengths = (
        case.pick("FFT", "IFFT", "RFFT", "IRFFT"),
        case.integers(case.integer(1, 3), 2, 7),
    )
    if kind == "IRFFT":
        spectrum = np.fft.rfftn(
            case.random.normal(size=[2, *lengths]), axes=range(1, len(lengths) + 1)
        )
        operand = case.array("c64", spectrum)
    else:
        operand = case.operand("f32" if kind == "RFFT" else "c64", [2, *lengths])
    case.check(f"fft({operand})", ulps=16, fft_type=kind, fft_length=lengths)


def positive_definite(case, element_type, size):
    root = case.random.normal(size=(2, size, size))
    root = root + 1j * case.random.normal(size=root.shape) if element_type == "c64" else root
    return case.array(element_type, root @ root.conj().mT + size * np.eye(size))


def cholesky(case):
    operand = positive_definite(case, case.pick("f32", "f64", "c64"), case.integer(1, 6))
    case.check(f"cholesky({operand})", ulps=32, lower=case.pick(True, False))


def triangular_solve(case):
    element_type, size, left = case.pick("f32", "c64"), case.integer(1, 5), case.pick(True, False)
    a = positive_definite(case, element_type, size)
    b = case.operand(element_type, [2, size, 3] if left else [2, 3, size])
    case.check(
        f"triangular-solve({a}, {b})",
        ulps=64,
        left_side=left,
        lower=case.pick(True, False),
        unit_diagonal=case.pick(True, False),
        transpose_a=case.pick("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"),
    )


def batch_norm(case):
    dims, axis = case.integers(3, 3, 5), case.integer(0, 2)
    x, gradient = case.operand("f32", dims), case.operand("f32", dims)
    scale, offset, mean, variance = (case.operand("f32", [dims[axis]], 1, 3) for _ in range(4))
    for root in (
        f"batch-norm-training({x}, {scale}, {offset})",
        f"batch-norm-inference({x}, {scale}, {offset}, {mean}, {variance})",
        f"batch-norm-grad({x}, {scale}, {mean}, {variance}, {gradient})",
    ):
        case.check(root, ulps=64, epsilon=0.001, feature_index=axis)


def random_bits(case):
    state = case.random.integers(0, 2**64, case.integer(2, 3), np.uint64)
    state[1] = case.pick(state[1], np.uint64(2**64 - 2))  # the counter carries
    algorithm = "rng_philox" if len(state) == 3 else case.pick("rng_philox", "rng_three_fry")
    shape = f"{case.pick('u32', 'u32', 'u64', 'u8')}{case.integers(case.integer(0, 3), 1, 5)}"
    root = f"(u64[{len(state)}], {shape}) rng-bit-generator({case.array('u64', state)})"
    case.check(root, algorithm=algorithm)


def dot_as_convolution(case):
    """As a TPU writes a product's batch, summed and free dimensions."""
    roles, fields = case.shuffled("bslr")[: case.integer(1, 3)], []
    for role, n in zip(roles, case.integers(3, 2, 4), strict=False):
        by_role = {
            "b": (n, n, n - 1, "0_0", n, 0),
            "s": (n, n, 1, "0_0", 1, case.integer(0, 1)),
            "l": (n, 1, 1, "0_0", 1, 0),
            "r": (1, n, 1, f"{n - 1}_{n - 1}", 1, case.integer(0, 1)),
        }
        fields.append(by_role[role])
    inputs, *columns = zip(*fields, strict=True)
    keys, digits = ("size", "stride", "pad", "lhs_dilate", "rhs_reversal"), "012"[: len(roles)]
    window = " ".join(f"{k}={'x'.join(map(str, c))}" for k, c in zip(keys, columns, strict=True))
    lhs, rhs = case.operand("f32", [2, *inputs, 3]), case.operand("f32", [*columns[0], 3, 5])
    labels = f"b{digits}f_{digits}io->f{digits}b"
    case.check(f"convolution({lhs}, {rhs})", window=f"{{{window}}}", dim_labels=labels)


SEEDS = {
    **dict.fromkeys([random_bits, dot_as_convolution], 8),
    **dict.fromkeys([dot, convolution, gather, scatter, pad, reduce_window], 16),
    **dict.fromkeys([reduce, sort, bitcast_convert, fft, triangular_solve], 8),
    **dict.fromkeys([narrow_sum, argmax, select_and_scatter, topk, dynamic_slices, cholesky], 4),
    batch_norm: 1,
}


@pytest.mark.parametrize("family", SEEDS)
def test_agrees_with_xla(family):
    for seed in range(SEEDS[family]):
        family(Case(seed))


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", SEEDS)
def test_agrees_with_xla_on_many_more(family):
    for seed in range(SEEDS[family], 12 * SEEDS[family]):
        family(Case(seed))
