"""Typed attributes that describe dimensions: lists, windows, padding, slices, dimension numbers."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from hloviz_core.errors import HloError, Tolerated

Ints = tuple[int, ...]

_INT = r"-?\d{1,20}"
_INTS = rf"\s*(?:{_INT}\s*(?:,\s*{_INT}\s*)*+)?"
_INT_LIST = re.compile(rf"\{{{_INTS}\}}")
_INT_LISTS = re.compile(rf"\{{\s*(?:\{{{_INTS}\}}\s*(?:,\s*\{{{_INTS}\}}\s*)*+)?\}}")
_RANGE = rf"\[\s*({_INT})\s*:\s*({_INT})\s*(?::\s*({_INT})\s*)?\]"
_RANGES = re.compile(rf"\{{\s*(?:{_RANGE}\s*(?:,\s*{_RANGE}\s*)*)?\}}")


def integers_in(text: str) -> Ints:
    return tuple(map(int, re.findall(_INT, text)))


def parse_int(text: str) -> int:
    if not re.fullmatch(_INT, text):
        raise HloError("expected an integer")
    return int(text)


def parse_bool(text: str) -> bool:
    if text not in ("true", "false"):
        raise HloError("expected true or false")
    return text == "true"


@lru_cache(maxsize=4096)
def parse_ints(text: str) -> Ints:
    if not _INT_LIST.fullmatch(text):
        raise HloError("expected a list of integers, such as {0,1}")
    return integers_in(text)


@lru_cache(maxsize=256)
def parse_int_lists(text: str) -> tuple[Ints, ...]:
    if not _INT_LISTS.fullmatch(text):
        raise HloError("expected a list of lists of integers, such as {{0,1},{2,3}}")
    return tuple(map(integers_in, re.findall(r"\{[^{}]*\}", text[1:-1])))


class Pad(NamedTuple):
    low: int = 0
    high: int = 0
    interior: int = 0


class Padding(tuple[Pad, ...]):
    """`1_2x0_0_1`: one `Pad` a dimension."""

    def __str__(self) -> str:
        fields = 3 if any(pad.interior for pad in self) else 2
        return "x".join("_".join(map(str, pad[:fields])) for pad in self)


@lru_cache(maxsize=1024)
def parse_padding(text: str) -> Padding:
    one = rf"{_INT}_{_INT}(?:_{_INT})?"
    if not re.fullmatch(rf"{one}(?:x{one})*", text):
        raise HloError("expected low_high or low_high_interior for each dimension, as in 0_1x2_2")
    return Padding(Pad(*map(int, part.split("_"))) for part in text.split("x"))


class Range(NamedTuple):
    start: int
    limit: int
    stride: int = 1


class Ranges(tuple[Range, ...]):
    """`{[0:2], [1:9:2]}`: one `Range` a dimension."""

    def __str__(self) -> str:
        fields = 3 if any(part.stride != 1 for part in self) else 2
        return "{" + ", ".join(f"[{':'.join(map(str, part[:fields]))}]" for part in self) + "}"


@lru_cache(maxsize=4096)
def parse_ranges(text: str) -> Ranges:
    if not _RANGES.fullmatch(text):
        raise HloError("expected [start:limit] or [start:limit:stride] for each dimension")
    return Ranges(Range(int(a), int(b), int(c or 1)) for a, b, c in re.findall(_RANGE, text))


class WindowDimension(NamedTuple):
    size: int
    stride: int = 1
    low: int = 0
    high: int = 0
    base_dilation: int = 1
    window_dilation: int = 1
    reversed: bool = False


class Window(tuple[WindowDimension, ...]):
    """`{size=3x3 stride=2x2 pad=1_1x1_1}`: one `WindowDimension` a dimension."""

    def __str__(self) -> str:
        columns = {
            "size": ([str(d.size) for d in self], None),
            "stride": ([str(d.stride) for d in self], "1"),
            "pad": ([f"{d.low}_{d.high}" for d in self], "0_0"),
            "lhs_dilate": ([str(d.base_dilation) for d in self], "1"),
            "rhs_dilate": ([str(d.window_dilation) for d in self], "1"),
            "rhs_reversal": ([str(int(d.reversed)) for d in self], "0"),
        }
        fields = (
            f"{name}={'x'.join(values)}"
            for name, (values, default) in columns.items()
            if any(value != default for value in values)
        )
        return f"{{{' '.join(fields)}}}"


@lru_cache(maxsize=1024)
def parse_window(text: str) -> Window:
    if not re.fullmatch(r"\{\s*(?:\w++=\s*[-\dx_]++\s*)*\}", text):
        raise HloError("expected a window, such as {size=3x3 stride=2x2 pad=1_1x1_1}")
    fields = dict(re.findall(r"(\w+)=\s*([-\dx_]+)", text))
    rank = len(fields["size"].split("x")) if "size" in fields else 0

    def column(name: str, default: str) -> list[str]:
        values = fields.pop(name).split("x") if name in fields else [default] * rank
        if len(values) != rank:
            fault = Tolerated if name == "rhs_reversal" else HloError
            raise fault(f"{name} has {len(values)} dimensions, but size has {rank}")
        return values

    sizes, strides, bases, windows = (
        map(parse_int, column(name, "1")) for name in ("size", "stride", "lhs_dilate", "rhs_dilate")
    )
    pads = [parse_padding(value)[0] for value in column("pad", "0_0")]
    flips = [parse_int(value) == 1 for value in column("rhs_reversal", "0")]
    dimensions = Window(
        WindowDimension(size, stride, pad.low, pad.high, base, window, flip)
        for size, stride, pad, base, window, flip in zip(
            sizes, strides, pads, bases, windows, flips, strict=True
        )
    )
    if fields:
        raise HloError(f"a window has no field {next(iter(fields))}")
    return dimensions


@dataclass(frozen=True)
class ConvolutionDimensions:
    input_batch: int
    input_feature: int
    input_spatial: Ints
    kernel_input: int
    kernel_output: int
    kernel_spatial: Ints
    output_batch: int
    output_feature: int
    output_spatial: Ints


@lru_cache(maxsize=256)
def parse_dim_labels(text: str) -> ConvolutionDimensions:
    parts = re.fullmatch(r"([\dbf?]+)_([\dio?]+)->([\dbf?]+)", text)
    if not parts:
        raise HloError("expected labels such as b01f_01io->b01f")
    digits = "0123456789"[: sum(map(str.isdigit, parts[1]))]

    def axes(labels: str, letters: str) -> tuple[int, int, Ints]:
        if sorted(labels.replace("?", "")) != sorted(letters + digits):
            raise HloError(f"{labels} must name each of {', '.join(letters + digits)} once")
        return labels.index(letters[0]), labels.index(letters[1]), tuple(map(labels.index, digits))

    return ConvolutionDimensions(
        *axes(parts[1], "bf"), *axes(parts[2], "io"), *axes(parts[3], "bf")
    )


# The fields below are named as their attributes are.


class DotDimensions(NamedTuple):
    lhs_batch_dims: Ints
    lhs_contracting_dims: Ints
    rhs_batch_dims: Ints
    rhs_contracting_dims: Ints


class GatherDimensions(NamedTuple):
    offset_dims: Ints
    collapsed_slice_dims: Ints
    start_index_map: Ints
    operand_batching_dims: Ints
    start_indices_batching_dims: Ints
    slice_sizes: Ints
    index_vector_dim: int


class ScatterDimensions(NamedTuple):
    update_window_dims: Ints
    inserted_window_dims: Ints
    scatter_dims_to_operand_dims: Ints
    input_batching_dims: Ints
    scatter_indices_batching_dims: Ints
    index_vector_dim: int
