"""HLO values as numpy arrays: their types, and the text of constants."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import prod
from typing import Any, TypeAlias, TypeVar

import ml_dtypes
import numpy as np
import numpy.typing as npt

from hloviz_core.errors import HloError
from hloviz_core.ir import Shape
from hloviz_core.ir.element_types import COMPLEX, FLOAT, INTEGER, SIGNED
from hloviz_core.ir.literal import format_literal, literal_values

Array: TypeAlias = npt.NDArray[Any]
"""Indexed as its shape's dimensions say, whatever the layout. Never changed in place."""

DType: TypeAlias = np.dtype[Any]
Value: TypeAlias = Array | tuple["Value", ...]
_T = TypeVar("_T")
_R = TypeVar("_R")

TOKEN: Array = np.zeros(0, bool)
"""A token holds nothing, but is one leaf of a value as it is of a shape."""

BLOCK = 1 << 16
"""Large arrays are worked on in parts of this many elements, which bounds the temporaries."""

_SMALL = 1 << 10
_INTEGER_GARBAGE = 113  # neither neutral in any reduction, nor a likely index

_NUMPY_NAMES = {
    "pred": "bool",
    **{name: f"{'' if name in SIGNED else 'u'}int{bits}" for name, bits in INTEGER.items()},
    **{name: f"float{bits}_{name[2:]}" for name, bits in FLOAT.items() if bits <= 8},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    **{name: f"complex{bits}" for name, bits in COMPLEX.items()},
}
DTYPES: dict[str, DType] = {
    name: np.dtype(found)
    for name, spelled in _NUMPY_NAMES.items()
    if (found := getattr(np, spelled, None) or getattr(ml_dtypes, spelled, None))
}
_ELEMENT_TYPES = {dtype: name for name, dtype in DTYPES.items()}

_WIDER: dict[str, DType] = {
    **dict.fromkeys(FLOAT, np.dtype(np.float64)),
    "f64": np.dtype(np.longdouble),
    "c64": np.dtype(np.complex128),
    "c128": np.dtype(np.clongdouble),
}
_WORKING: dict[DType, DType] = {
    dtype: np.dtype(np.float32 if name in FLOAT else np.int8 if name in SIGNED else np.uint8)
    for name, dtype in DTYPES.items()
    if FLOAT.get(name, 32) < 32 or INTEGER.get(name, 8) < 8
}


def dtype_of(element_type: str, precise: bool = False) -> DType:
    """The numpy type of an element type.

    With `precise`, a float is carried as f64, and f64 as the platform's long double.
    """
    if element_type not in DTYPES:
        raise HloError(f"numpy has no type for {element_type}")
    return _WIDER[element_type] if precise and element_type in _WIDER else DTYPES[element_type]


def element_type_of(dtype: DType) -> str:
    """HLO's name for a numpy type, or numpy's own where HLO has none."""
    return _ELEMENT_TYPES.get(dtype, str(dtype))


def working(array: Array) -> Array:
    """Widens an array to a type that numpy computes in: narrow floats to f32, integers to bytes."""
    wider = _WORKING.get(array.dtype)
    return array if wider is None else _as_type(array, wider)


def _as_type(array: Array, dtype: DType) -> Array:
    """Like `astype`, but a large broadcast stays one."""
    if array.size > _SMALL and 0 in array.strides:
        return np.broadcast_to(unbroadcast(array).astype(dtype), array.shape)
    return array.astype(dtype)


def unbroadcast(array: Array) -> Array:
    """A view with size 1 along each axis that only repeats."""
    index: tuple[Any, ...] = (*(slice(None if step else 1) for step in array.strides), ...)
    return np.asarray(array[index])


def grouped(x: Array, *groups: Sequence[int]) -> Array:
    """Merges each group of an array's axes into one axis."""
    dims = [prod(x.shape[axis] for axis in group) for group in groups]
    return x.transpose([axis for group in groups for axis in group]).reshape(dims)


def blocks(dims: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
    """Indices that cut an array into parts of at most `BLOCK` elements, in row-major order."""
    axis = next(axis for axis in range(len(dims) + 1) if prod(dims[axis:]) <= BLOCK)
    if not axis:
        yield (...,)
        return
    step = BLOCK // prod(dims[axis:])
    for outer in np.ndindex(dims[: axis - 1]):
        for start in range(0, dims[axis - 1], step):
            yield (*outer, slice(start, start + step))


def cast(array: Array, dtype: DType) -> Array:
    """Changes an array's type. Floats round to nearest even, and integers wrap."""
    if array.dtype == dtype:
        return array
    array = working(array)
    if array.itemsize > 4 and array.dtype.kind == "f" and dtype in _WORKING:
        # ml_dtypes goes through f32, which would round twice.
        is_float = _WORKING[dtype].kind == "f"
        array = _to_odd_f32(array) if is_float else array.astype(np.float64)
    return _as_type(array, dtype)


def _to_odd_f32(array: Array) -> Array:
    with np.errstate(all="ignore"):
        nearest = array.astype(np.float32)
        return rounded_to_odd(nearest, array - nearest)


def rounded_to_odd(nearest: Array, error: Array) -> Array:
    """Of the two floats around `nearest + error`, the one whose last bit is set.

    Rounding that to a narrower type gives what rounding the exact value would.
    """
    is_even = np.asarray(nearest).view(f"u{nearest.itemsize}") & 1 == 0
    moves = is_even & (error != 0) & np.isfinite(error)
    toward = np.copysign(np.inf, error).astype(nearest.dtype)
    return np.where(moves, np.nextafter(nearest, toward), nearest)


def garbage(dtype: DType) -> Array:
    """A scalar for memory that nothing has written: NaN or an odd integer, so that a use shows."""
    is_float = _WORKING.get(dtype, dtype).kind in "fc"
    with np.errstate(all="ignore"):
        return cast(np.asarray(np.nan if is_float else _INTEGER_GARBAGE), dtype)


def carried(value: Value, shape: Shape, precise: bool = False) -> Value:
    """A value in the types that a machine holds `shape` in: widened, or rounded back."""
    if isinstance(value, tuple):
        return tuple(carried(v, s, precise) for v, s in zip(value, shape.elements, strict=True))
    with np.errstate(all="ignore"):
        return cast(value, dtype_of(shape.element_type, precise)) if shape.is_array else value


def fits_dims(dims: tuple[int, ...], shape: Shape) -> bool:
    """Whether the shape allows them. A dynamic dimension is held at its real size."""
    return len(dims) == shape.rank and all(
        size == bound or (axis in shape.dynamic and size < bound)
        for axis, (size, bound) in enumerate(zip(dims, shape.dims, strict=True))
    )


def leaves(value: Value) -> Iterator[Array]:
    """The arrays within, in the order of `Shape.leaves`."""
    if isinstance(value, tuple):
        for element in value:
            yield from leaves(element)
    else:
        yield value


def by_leaf(values: Sequence[Value]) -> list[tuple[Array, ...]]:
    """Turns a value for each device into, for each leaf, its array on each device."""
    return list(zip(*map(leaves, values), strict=True))


def map_distinct(function: Callable[[_T], _R], values: Sequence[_T]) -> list[_R]:
    """Maps the devices' values, calling `function` only once for an object that several share."""
    distinct = {id(value): value for value in values}
    results = {key: function(value) for key, value in distinct.items()}
    return [results[id(value)] for value in values]


def element_at(value: Value, path: Iterable[int]) -> Value:
    """The part of a value at this index in its nested tuples."""
    for index in path:
        value = value[index]
    return value


def assemble(shape: Shape, arrays: Iterator[Array]) -> Value:
    """The inverse of `leaves`."""
    if shape.is_tuple:
        return tuple([assemble(element, arrays) for element in shape.elements])
    return next(arrays)


def literal_value(literal: str, shape: Shape) -> Value:
    """The value of a constant, which may be a tuple."""
    return assemble(shape, map(_array, literal_values(literal, shape), shape.leaves()))


def literal_array(literal: str, shape: Shape) -> Array:
    return next(leaves(literal_value(literal, shape)))


def _array(values: list[Any], shape: Shape) -> Array:
    if not shape.is_array:
        return TOKEN
    if shape.element_type in INTEGER:
        exact = np.array([value % (1 << 64) for value in values], np.uint64)
    else:
        exact = np.array(values)
    with np.errstate(all="ignore"):
        return cast(exact, dtype_of(shape.element_type)).reshape(shape.dims)


def literal_text(array: Array) -> str:
    """What a constant has between its parentheses. Reading it back gives the same array."""
    return format_literal(python_values(array), array.shape)


def python_values(array: Array) -> list[Any]:
    """Lists the elements in row-major order, each float with the fewest digits that round to it."""
    flat = working(array).ravel()
    if flat.dtype.kind == "c":
        return list(map(complex, python_values(flat.real), python_values(flat.imag)))
    if flat.dtype != np.float32:
        return list(flat.astype(np.float64).tolist() if flat.dtype.kind == "f" else flat.tolist())
    with np.errstate(all="ignore"):
        values = flat.astype(np.float64)
        pending = np.flatnonzero(np.isfinite(values) & (values != np.round(values, 3)))
        pending = np.union1d(pending, np.flatnonzero(np.isfinite(values) & (abs(values) > 1e16)))
        for digits in range(1, 10):
            if not pending.size:
                break
            short = np.array([float(f"{value:.{digits}g}") for value in values[pending].tolist()])
            fits = working(cast(short, array.dtype)) == flat[pending]
            values[pending[fits]] = short[fits]
            pending = pending[~fits]
    return list(values.tolist())
