"""Random modules that keep running into the patterns of algsimp, and into their near misses."""

import random
from math import prod

from hloviz_core.ir import Shape
from hloviz_core.ir.dimensions import Pad, Padding, Range, Ranges
from hloviz_core.ir.element_types import FLOAT, INTEGER, SIGNED, integer_range

INTEGER_TYPES = ("s8", "u8", "s16", "s32", "u32", "s64", "u64", "pred")
FLOAT_TYPES = ("f32", "f64", "bf16", "f16", "f8e4m3fn", "c64")


def near_patterns(seed, types, with_layouts=False):
    """HLO text. `with_layouts` gives it random layouts, as layout assignment might have."""
    return _Builder(random.Random(seed), types, with_layouts).text()


def _ints(values):
    return "{" + ",".join(map(str, values)) + "}"


class _Builder:
    def __init__(self, rng, types, with_layouts):
        self.rng, self.types, self.with_layouts = rng, types, with_layouts
        self.shapes, self.lines, self.reducers, self.parameters = {}, [], {}, 0

    def text(self):
        rng = self.rng
        dims = [rng.choice((0, *[1, 1, 2, 2, 3, 4] * 6)) for _ in range(rng.randint(1, 3))]
        start = self.laid_out(rng.choice(self.types), dims)
        x = rng.choice((self.parameter, self.parameter, self.iota, self.constant))(start)
        moves = (
            *(self.binary, self.binary, self.unary, self.select, self.convert, self.broadcast),
            *(self.reshape, self.transpose, self.reverse, self.slice, self.dynamic_slice),
            *(self.update, self.concatenate, self.pad, self.reduce, self.dot, self.copy),
        )
        favourites = rng.sample(moves, 3)  # few kinds, so that they meet each other
        for _ in range(rng.randint(3, 8)):
            if self.shapes[x].size < 200 and self.shapes[x].rank < 5:
                x = rng.choice(favourites)(x)
        header = "HloModule random" + ", is_scheduled=true" * self.with_layouts
        body = [*self.lines[:-1], f"ROOT {self.lines[-1]}"]
        return "\n".join([header, *self.reducers.values(), "ENTRY main {", *body, "}"])

    def add(self, shape, opcode, *operands, **attributes):
        name = f"v{len(self.lines)}"
        listed = "".join(f", {key}={value}" for key, value in attributes.items())
        self.lines.append(f"{name} = {shape} {opcode}({', '.join(operands)}){listed}")
        self.shapes[name] = shape
        return name

    def shuffled(self, count):
        return self.rng.sample(range(count), count)

    def some_axes(self, x):
        return [axis for axis in range(self.shapes[x].rank) if self.rng.random() < 0.5]

    def laid_out(self, element_type, dims):
        order = self.shuffled(len(dims)) if self.with_layouts else None
        return Shape.array(element_type, dims, order)

    def resized(self, x, dims):
        return Shape.array(self.shapes[x].element_type, dims, self.shapes[x].minor_to_major)

    def parameter(self, shape):
        self.parameters += 1
        return self.add(shape, "parameter", str(self.parameters - 1))

    def iota(self, shape):
        if shape.element_type not in (*INTEGER, "f32") or not shape.rank:
            return self.parameter(shape)
        return self.add(shape, "iota", iota_dimension=self.rng.randrange(shape.rank))

    def constant(self, shape, literal=None):
        kind = shape.element_type
        if kind in INTEGER:
            choices = [0, 0, 1, 1, 2, 4, *integer_range(kind), *[-1] * (kind in SIGNED)]
        elif kind in FLOAT:
            choices = [0, 0, "-0", 1, 1, -1, 2, 3, 0.5, "nan", *["inf", "-inf"] * (FLOAT[kind] > 8)]
        else:
            choices = ["true", "false"] if kind == "pred" else ["(0, 0)", "(1, 0)", "(-1, 0)"]
        literal = self.rng.choice(choices) if literal is None else literal
        scalar = self.add(shape.with_dims(()), "constant", str(literal))
        return self.add(shape, "broadcast", scalar, dimensions="{}") if shape.rank else scalar

    def any_of(self, shape):
        known = [name for name, each in self.shapes.items() if each == shape]
        if known and self.rng.random() < 0.4:
            return self.rng.choice(known)
        return self.rng.choice((self.constant, self.constant, self.parameter, self.iota))(shape)

    def starts(self, rank):
        return [self.any_of(Shape.array("s32")) for _ in range(rank)]

    def binary(self, x):
        shape = self.shapes[x]
        opcodes = ["and", "or", "xor"] * (shape.element_type in (*INTEGER, "pred"))
        opcodes += ["add", "subtract", "multiply", "divide"] * 2 * (shape.element_type != "pred")
        opcodes += ["maximum", "minimum"] * (shape.element_type != "c64")
        opcodes += ["remainder", "shift-left"] * (shape.element_type in INTEGER)
        opcodes += ["power"] * (shape.element_type in FLOAT)
        operands = self.rng.sample([x, self.any_of(shape)], 2)
        return self.add(shape, self.rng.choice(opcodes), *operands)

    def unary(self, x):
        kind = self.shapes[x].element_type
        opcodes = ["not"] * (kind in (*INTEGER, "pred")) + ["negate"] * (kind != "pred")
        opcodes += ["abs"] * (kind in SIGNED or kind in FLOAT)
        opcodes += ["exponential", "log", "sqrt", "rsqrt"] * (kind in FLOAT)
        return self.add(self.shapes[x], self.rng.choice(opcodes), x)

    def select(self, x):
        shape = self.shapes[x]
        directions = ("EQ", "NE", "LT", "LE", "GT", "GE")[: 2 if shape.element_type == "c64" else 6]
        direction, truths = self.rng.choice(directions), shape.with_type("pred")
        test = self.add(truths, "compare", x, self.any_of(shape), direction=direction)
        test = self.unary(test) if self.rng.random() < 0.3 else test
        if self.rng.random() < 0.3:
            return self.add(shape, "convert", test)
        return self.add(shape, "select", test, *self.rng.sample([x, self.any_of(shape)], 2))

    def convert(self, x):
        return self.add(self.shapes[x].with_type(self.rng.choice(self.types)), "convert", x)

    def copy(self, x):
        shape = self.shapes[x]
        opcode = self.rng.choice(("copy", "bitcast")) if self.with_layouts else "copy"
        return self.add(self.laid_out(shape.element_type, shape.dims), opcode, x)

    def broadcast(self, x):
        shape = self.shapes[x]
        dims = [self.rng.randint(1, 3) for _ in range(shape.rank + self.rng.randint(0, 1))]
        axes = self.rng.sample(range(len(dims)), shape.rank)
        axes = sorted(axes) if self.rng.random() < 0.7 else axes
        for axis, size in zip(axes, shape.dims, strict=True):
            dims[axis] = size
        result = self.laid_out(shape.element_type, dims)
        return self.add(result, "broadcast", x, dimensions=_ints(axes))

    def reshape(self, x):
        shape = self.shapes[x]
        dims, at = list(shape.dims), self.rng.randint(0, shape.rank)
        width = self.rng.randint(0, 2)
        size = prod(dims[at : at + width])
        dims[at : at + width] = [2, size // 2] if width == 1 and size % 2 == 0 else [size]
        return self.add(self.laid_out(shape.element_type, dims), "reshape", x)

    def transpose(self, x):
        shape = self.shapes[x]
        order = self.shuffled(shape.rank)
        result = self.laid_out(shape.element_type, [shape.dims[axis] for axis in order])
        return self.add(result, "transpose", x, dimensions=_ints(order))

    def reverse(self, x):
        return self.add(self.shapes[x], "reverse", x, dimensions=_ints(self.some_axes(x)))

    def cut(self, x, ranges):
        shape = self.resized(x, [len(range(*each)) for each in ranges])
        return self.add(shape, "slice", x, slice=Ranges(ranges))

    def slice(self, x):
        ranges = [Range(0, size) for size in self.shapes[x].dims]
        for axis in self.some_axes(x):
            ends = range(ranges[axis].limit + 1)
            ranges[axis] = Range(
                *sorted(self.rng.choices(ends, k=2)), self.rng.choice((1, 1, 2, 3))
            )
        return self.cut(x, ranges)

    def window(self, x):
        return self.resized(x, [min(size, self.rng.randint(1, 3)) for size in self.shapes[x].dims])

    def read(self, x, window, starts):
        return self.add(window, "dynamic-slice", x, *starts, dynamic_slice_sizes=_ints(window.dims))

    def dynamic_slice(self, x):
        window = self.window(x)
        return self.read(x, window, self.starts(window.rank)) if window.rank else x

    def update(self, x):
        window = self.window(x)
        if not window.rank:
            return x
        starts = self.starts(window.rank)
        for _ in range(self.rng.randint(1, 2)):
            new = self.read(x, window, starts) if self.rng.random() < 0.3 else self.any_of(window)
            x = self.add(self.shapes[x], "dynamic-update-slice", x, new, *starts)
        return self.read(x, window, starts) if self.rng.random() < 0.3 else x

    def concatenate(self, x):
        dims = list(self.shapes[x].dims)
        if not dims:
            return x
        axis, pieces = self.rng.randrange(len(dims)), [x]
        if self.rng.random() < 0.3:
            middle, whole = self.rng.randint(0, dims[axis]), [Range(0, size) for size in dims]
            halves = (Range(0, middle), Range(middle, dims[axis]))
            pieces = [self.cut(x, [*whole[:axis], half, *whole[axis + 1 :]]) for half in halves]
        for _ in range(self.rng.randint(0, 2)):
            dims[axis] = self.rng.randint(0, 2)
            pieces.insert(self.rng.randint(0, len(pieces)), self.any_of(self.resized(x, dims)))
        dims[axis] = sum(self.shapes[piece].dims[axis] for piece in pieces)
        return self.add(self.resized(x, dims), "concatenate", *pieces, dimensions=_ints([axis]))

    def pad(self, x):
        shape = self.shapes[x]
        edges = (-1, 0, 0, 0, 1, 2)
        pads = [
            Pad(*self.rng.choices(edges, k=2), self.rng.choice((0, 0, 0, 1))) for _ in shape.dims
        ]
        dims = [
            low + high + size + interior * max(0, size - 1)
            for (low, high, interior), size in zip(pads, shape.dims, strict=True)
        ]
        if min(dims, default=-1) < 0:
            return x
        value = self.any_of(shape.with_dims(()))
        return self.add(self.resized(x, dims), "pad", x, value, padding=Padding(pads))

    def reduce(self, x):
        shape = self.shapes[x]
        kind, axes = shape.element_type, self.some_axes(x)
        if kind == "pred":
            identities = {"or": "false", "and": "true"}
        elif kind in INTEGER:
            identities = {"add": 0, "multiply": 1, "xor": 0, "maximum": integer_range(kind)[0]}
        else:
            identities = {"add": "(0, 0)" if kind == "c64" else 0}
        opcode = self.rng.choice(list(identities))
        name = f"{opcode}_{kind}"
        self.reducers[name] = (
            f"{name} {{ a = {kind}[] parameter(0) b = {kind}[] parameter(1)"
            f" ROOT r = {kind}[] {opcode}(a, b) }}"
        )
        init = self.constant(shape.with_dims(()), identities[opcode])
        result = self.laid_out(kind, [size for at, size in enumerate(shape.dims) if at not in axes])
        return self.add(result, "reduce", x, init, dimensions=_ints(axes), to_apply=name)

    def dot(self, x):
        shape = self.shapes[x]
        if shape.element_type == "pred":
            return x
        axes, cut = self.shuffled(shape.rank), self.rng.randint(0, 1)
        batch, summed, free = axes[:cut], axes[cut : cut + 1], sorted(axes[cut + 1 :])
        other = self.any_of(shape.with_dims([*(shape.dims[axis] for axis in batch + summed), 2]))
        dims = [*(shape.dims[axis] for axis in batch + free), 2]
        return self.add(
            self.laid_out(shape.element_type, dims),
            *("dot", x, other),
            lhs_batch_dims=_ints(batch),
            lhs_contracting_dims=_ints(summed),
            rhs_batch_dims=_ints(range(len(batch))),
            rhs_contracting_dims=_ints(range(len(batch), len(batch + summed))),
        )
