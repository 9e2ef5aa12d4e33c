"""Seeded valid modules, with size-1 dimensions, random layouts, repeats and dead code."""

from math import prod
from random import Random
from typing import NamedTuple

from hloviz_core.ir import Shape
from hloviz_core.ir.attributes import spell
from hloviz_core.ir.literal import format_literal
from hloviz_core.read import parse

_SIZES = (1, 1, 2, 2, 3, 4)
_MAX_RANK = 4
_MAX_ELEMENTS = 400


def random_module(seed, size=25, layouts=True):
    return parse(random_text(seed, size, layouts))


def random_text(seed, size=25, layouts=True):
    """`size` operations and what they need. With `layouts`, every other module is scheduled."""
    maker = _Maker(Random(seed), layouts)
    for _ in range(3):
        maker.parameter(maker.random.choice(["f32", "f32", "s32"]), maker.dims())
    for _ in range(size):
        recent = maker.values[-4:] if maker.random.random() < 0.7 else maker.values
        made = maker.random.choice(_OPERATIONS)(maker, maker.random.choice(recent))
        if made and made.shape.size <= _MAX_ELEMENTS:
            maker.values.append(made)
    results = [*maker.random.sample(maker.values, 3), *maker.values[-3:]]
    maker.emit(Shape.tuple_of(each.shape for each in results), "tuple", *results)
    scheduled = ", is_scheduled=true" if layouts and seed % 2 else ""
    body = "\n".join(maker.lines)
    return f"HloModule random{scheduled}\n\n{''.join(maker.callees)}ENTRY main {{\n{body}\n}}\n"


class _Value(NamedTuple):
    name: str
    shape: Shape


class _Maker:
    def __init__(self, random, layouts):
        self.random, self.layouts = random, layouts
        self.lines, self.callees, self.values = [], [], []
        self.parameters = 0

    def emit(self, shape, opcode, *operands, inside="", **attributes):
        name = f"{opcode}.{len(self.lines)}"
        inside = inside or ", ".join(each.name for each in operands)
        tail = "".join(f", {key}={spell(value)}" for key, value in attributes.items())
        self.lines.append(f"  {name} = {shape} {opcode}({inside}){tail}")
        return _Value(name, shape)

    def callee(self, *lines):
        name = f"callee.{len(self.callees)}"
        body = "".join(f"  {line}\n".replace("@", f".{name}") for line in lines)
        self.callees.append(f"{name} {{\n{body}}}\n\n")
        return name

    def dims(self):
        return self.random.choices(_SIZES, k=self.random.randint(0, _MAX_RANK))

    def shape(self, element_type, dims):
        order = self.random.sample(range(len(dims)), len(dims)) if self.layouts else None
        return Shape.array(element_type, dims, order)

    def axes(self, value):
        return [axis for axis in range(value.shape.rank) if self.random.random() < 0.5]

    def parameter(self, element_type, dims):
        shape = self.shape(element_type, dims)
        self.values.append(self.emit(shape, "parameter", inside=str(self.parameters)))
        self.parameters += 1

    def constant(self, shape):
        numbers = self.random.choices([0, 0, 1, 1, 2, -1, 3], k=shape.size)
        return self.emit(shape, "constant", inside=format_literal(numbers, shape.dims))

    def like(self, value):
        """Another value of the same shape and layout."""
        shape, chance = value.shape, self.random.random()
        if chance < 0.3:
            return self.emit(shape, "broadcast", self.constant(shape.with_dims(())), dimensions=())
        if chance < 0.4:
            return self.constant(shape)
        other = self.random.choice([v for v in self.values if v.shape.compatible(shape)])
        return other if other.shape == shape else self.emit(shape, "copy", other)


def _unary(m, x):
    opcodes = ["abs", "negate", "sign", "tanh" if x.shape.element_type == "f32" else "not"]
    return m.emit(x.shape, m.random.choice(opcodes), x)


def _binary(m, x):
    opcode = m.random.choice(["add", "subtract", "multiply", "maximum", "minimum"])
    return m.emit(x.shape, opcode, *m.random.sample([x, m.like(x)], 2))


def _twice(m, x):
    return m.emit(x.shape, "add", m.emit(x.shape, "abs", x), m.emit(x.shape, "abs", x))


def _select(m, x):
    direction = m.random.choice(["EQ", "NE", "LT", "GE"])
    test = m.emit(x.shape.with_type("pred"), "compare", x, m.like(x), direction=direction)
    return m.emit(x.shape, "select", test, m.like(x), x)


def _convert(m, x):
    if x.shape.element_type == "s32":
        return m.emit(x.shape.with_type("f32"), "convert", x)
    return m.emit(x.shape, "reduce-precision", x, exponent_bits=8, mantissa_bits=23)


def _iota(m, x):
    if not x.shape.rank:
        return None
    return m.emit(x.shape, "iota", iota_dimension=m.random.randrange(x.shape.rank))


def _broadcast(m, x):
    rank = m.random.randint(x.shape.rank, max(_MAX_RANK, x.shape.rank))
    targets = sorted(m.random.sample(range(rank), x.shape.rank))
    dims = m.random.choices(_SIZES, k=rank)
    for target, size in zip(targets, x.shape.dims, strict=True):
        dims[target] = size
    return m.emit(m.shape(x.shape.element_type, dims), "broadcast", x, dimensions=targets)


def _reshape(m, x):
    dims = list(x.shape.dims)
    at, chance = m.random.randint(0, len(dims)), m.random.random()
    if chance < 0.4:
        dims[at : at + 2] = [prod(dims[at : at + 2])]
    elif chance < 0.6:
        m.random.shuffle(dims)
    elif at < len(dims) and dims[at] % 2 == 0:
        dims[at : at + 1] = [2, dims[at] // 2]
    else:
        dims = [size for size in dims if size != 1]
    return m.emit(m.shape(x.shape.element_type, dims), "reshape", x)


def _transpose(m, x):
    order = m.random.sample(range(x.shape.rank), x.shape.rank)
    shape = m.shape(x.shape.element_type, [x.shape.dims[axis] for axis in order])
    return m.emit(shape, "transpose", x, dimensions=order)


def _copy(m, x):
    return m.emit(m.shape(x.shape.element_type, x.shape.dims), "copy", x)


def _reverse(m, x):
    return m.emit(x.shape, "reverse", x, dimensions=m.axes(x))


def _resized(x, dims):
    return Shape.array(x.shape.element_type, dims, x.shape.minor_to_major)


def _pad(m, x):
    choices = [(0, 0, 0), (0, 0, 0), (1, 0, 0), (0, 2, 0), (-1, 1, 0), (0, 0, 1), (0, -1, 0)]
    pads = m.random.choices(choices, k=x.shape.rank)
    dims = [
        lo + hi + n + (n - 1) * gap for n, (lo, hi, gap) in zip(x.shape.dims, pads, strict=True)
    ]
    if not dims or 0 in dims:
        return None
    padding = "x".join("_".join(map(str, pad)) for pad in pads)
    return m.emit(_resized(x, dims), "pad", x, m.constant(x.shape.with_dims(())), padding=padding)


def _concatenate(m, x):
    if not x.shape.rank:
        return None
    parts = [x, *(m.like(x) for _ in range(m.random.randint(0, 2)))]
    dims, axis = list(x.shape.dims), m.random.randrange(x.shape.rank)
    dims[axis] *= len(parts)
    return m.emit(_resized(x, dims), "concatenate", *parts, dimensions=[axis])


def _slice(m, x):
    cuts = [range(m.random.randrange(n), n, m.random.choice([1, 1, 2])) for n in x.shape.dims]
    if not cuts:
        return None
    ranges = ",".join(f"[{cut.start}:{cut.stop}:{cut.step}]" for cut in cuts)
    return m.emit(_resized(x, map(len, cuts)), "slice", x, slice=f"{{{ranges}}}")


def _reduce(m, x):
    scalar, axes = x.shape.with_dims(()), m.axes(x)
    adder = m.callee(
        f"a@ = {scalar} parameter(0)", f"b@ = {scalar} parameter(1)", f"c@ = {scalar} add(a@, b@)"
    )
    dims = [size for axis, size in enumerate(x.shape.dims) if axis not in axes]
    zero = m.emit(scalar, "constant", inside="0")
    shape = m.shape(scalar.element_type, dims)
    return m.emit(shape, "reduce", x, zero, dimensions=axes, to_apply=adder)


def _dot(m, x):
    if x.shape.rank != 2:
        return None
    axis = m.random.randrange(2)
    shape = m.shape(x.shape.element_type, [x.shape.dims[1 - axis]] * 2)
    return m.emit(
        shape, "dot", x, m.like(x), lhs_contracting_dims=[axis], rhs_contracting_dims=[axis]
    )


def _call(m, x):
    pair = Shape.tuple_of([x.shape, x.shape])
    callee = m.callee(
        f"a@ = {x.shape} parameter(0)",
        f"b@ = {x.shape} parameter(1)",
        f"c@ = {x.shape} subtract(a@, b@)",
        f"d@ = {pair} tuple(c@, b@)",
    )
    call = m.emit(pair, "call", x, m.like(x), to_apply=callee)
    return m.emit(x.shape, "get-tuple-element", call, index=m.random.randrange(2))


_OPERATIONS = (
    *(_unary, _binary, _broadcast, _reshape, _transpose) * 2,
    *(_twice, _select, _convert, _iota, _copy, _reverse, _pad, _concatenate, _slice),
    *(_reduce, _dot, _call),
)
