"""Shapes and their layouts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from math import prod

from hloviz_core.ir.element_types import BITS

UNBOUNDED = -1
"""The size of a dynamic dimension that is written `?`."""

_PACKED_BITS = re.compile(r"E\((\d{1,19})\)")
_FIRST_TILE = re.compile(r"T\(((?:[\d*]{1,19},)*\d{1,19})\)")
_ALIGNMENT = re.compile(r"L\((\d{1,19})\)")
_MEMORY_SPACE = re.compile(r"(?<![A-Z])S\((\d{1,19})\)")


@dataclass(frozen=True)
class Shape:
    """An array, a tuple, a buffer, a token or an opaque value.

    Every array has a layout: as in XLA, text that omits it means the descending one.
    `==` compares layouts too, and `compatible` does not.
    """

    element_type: str
    dims: tuple[int, ...] = ()
    minor_to_major: tuple[int, ...] = ()
    layout_details: str = ""  # what follows the colon: tiles, element size, memory space
    dynamic: frozenset[int] = frozenset()  # the axes whose size is only a bound
    elements: tuple[Shape, ...] = ()  # of a tuple, or the one array in a buffer

    @staticmethod
    def array(
        element_type: str, dims: Iterable[int] = (), minor_to_major: Iterable[int] | None = None
    ) -> Shape:
        sizes = tuple(dims)
        order = descending(len(sizes)) if minor_to_major is None else tuple(minor_to_major)
        return Shape(element_type, sizes, order)

    @staticmethod
    def tuple_of(elements: Iterable[Shape]) -> Shape:
        return Shape("tuple", elements=tuple(elements))

    @property
    def is_array(self) -> bool:
        return self.element_type in BITS

    @property
    def is_tuple(self) -> bool:
        return self.element_type == "tuple"

    @property
    def is_static(self) -> bool:
        return not self.dynamic and all(element.is_static for element in self.elements)

    @property
    def has_default_layout(self) -> bool:
        return (
            self.minor_to_major == descending(self.rank)
            and not self.layout_details
            and all(element.has_default_layout for element in self.elements)
        )

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> int:
        """The number of elements in an array. An unbounded dimension counts as 1."""
        return abs(prod(self.dims))

    @cached_property
    def byte_size(self) -> int:
        """The bytes of every array within, without the padding of tiles."""
        if not self.is_array:
            return sum(element.byte_size for element in self.elements)
        return self._bytes_of(self.size)

    @cached_property
    def padded_byte_size(self) -> int:
        """The bytes of memory that every array within takes, with the padding of its tiles.

        As in XLA, only the first tile pads: later ones rearrange the elements within it.
        """
        if not self.is_array:
            return sum(element.padded_byte_size for element in self.elements)
        if not (tile := _FIRST_TILE.search(self.layout_details)):
            return self.byte_size
        minor_first = (abs(self.dims[axis]) for axis in self.minor_to_major)
        extents: list[list[int]] = []  # of the tiled dimensions, each with its tile's size
        for part in reversed(tile[1].split(",")):
            if part.isdecimal():
                extents.append([next(minor_first, 1), int(part)])
            else:  # `*` merges a dimension into the next more minor one
                extents[-1][0] *= next(minor_first, 1)
        count = prod(starmap(_rounded_up, extents)) * prod(minor_first)
        alignment = _ALIGNMENT.search(self.layout_details)
        return self._bytes_of(_rounded_up(count, int(alignment[1])) if alignment else count)

    @property
    def memory_space(self) -> int:
        """The `S(1)` of an array's layout. 0 is the device's main memory."""
        found = _MEMORY_SPACE.search(self.layout_details)
        return int(found[1]) if found else 0

    @cached_property
    def in_main_memory(self) -> Shape:
        """Itself without any memory space, and so with the same bytes."""
        details = _MEMORY_SPACE.sub("", self.layout_details)
        elements = tuple(each.in_main_memory for each in self.elements)
        return replace(self, layout_details=details, elements=elements)

    def _bytes_of(self, count: int) -> int:
        packed = _PACKED_BITS.search(self.layout_details)
        bits = int(packed[1]) if packed else max(8, BITS[self.element_type])
        return -(-count * bits // 8)

    def leaves(self) -> Iterator[Shape]:
        """The shapes within that are no tuples, depth first."""
        if not self.is_tuple:
            yield self
            return
        for element in self.elements:
            yield from element.leaves()

    def leaf_paths(self) -> dict[tuple[int, ...], Shape]:
        """The leaves, each under its index in the nested tuples."""
        if not self.is_tuple:
            return {(): self}
        parts = enumerate(self.elements)
        return {(i, *path): leaf for i, part in parts for path, leaf in part.leaf_paths().items()}

    def named_leaves(self, name: str) -> dict[str, Shape]:
        """The leaves of an instruction of this name, under their names in a file."""
        return {element_name(name, path): leaf for path, leaf in self.leaf_paths().items()}

    def at(self, path: Iterable[int]) -> Shape:
        """The element at an index in the nested tuples. A number out of range is passed over."""
        shape = self
        for index in path:
            shape = shape.elements[index] if index < len(shape.elements) else shape
        return shape

    @property
    def first_leaf(self) -> Shape:
        """Itself, or the first shape within that is no tuple, if there is one."""
        return next(self.leaves(), self)

    def with_type(self, element_type: str) -> Shape:
        details = self.layout_details
        if element_type != self.element_type:
            details = _PACKED_BITS.sub("", details)
        return replace(self, element_type=element_type, layout_details=details)

    def with_dims(self, dims: Iterable[int]) -> Shape:
        """An array of the same type with other dimensions, in the default layout."""
        return Shape.array(self.element_type, dims)

    def with_layout(self, minor_to_major: Iterable[int]) -> Shape:
        return replace(self, minor_to_major=tuple(minor_to_major))

    def compatible(self, other: Shape) -> bool:
        """Whether both hold the same values, whatever their layouts."""
        return self is other or (
            self.element_type == other.element_type
            and self.dims == other.dims
            and len(self.elements) == len(other.elements)
            and all(map(Shape.compatible, self.elements, other.elements))
        )

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Shape({self})"

    @cached_property
    def without_layout(self) -> str:
        """The shape as text, without its layout: `f32[2,3]`."""
        if self.is_tuple or self.elements:
            return self._enclose(element.without_layout for element in self.elements)
        sizes = (
            "?" if size == UNBOUNDED else f"<={size}" if axis in self.dynamic else str(size)
            for axis, size in enumerate(self.dims)
        )
        return f"{self.element_type}[{','.join(sizes)}]"

    @cached_property
    def brief(self) -> str:
        """The shape as text, with its layout only where that is not the default."""
        return self.without_layout if self.has_default_layout else str(self)

    @cached_property
    def _text(self) -> str:
        if self.is_tuple or self.elements:
            return self._enclose(map(str, self.elements))
        if not self.dims and not self.layout_details:
            return self.without_layout
        details = f":{self.layout_details}" if self.layout_details else ""
        return f"{self.without_layout}{{{','.join(map(str, self.minor_to_major))}{details}}}"

    def _enclose(self, elements: Iterable[str]) -> str:
        return f"{'' if self.is_tuple else 'b'}({', '.join(elements)})"


def element_name(name: str, path: Sequence[int]) -> str:
    """Names an element of an instruction's result as XLA does: `state{0,1}`."""
    return f"{name}{{{','.join(map(str, path))}}}" if path else name


def _rounded_up(count: int, multiple: int) -> int:
    return count + -count % max(multiple, 1)


def descending(rank: int) -> tuple[int, ...]:
    """The default minor-to-major order."""
    return tuple(range(rank - 1, -1, -1))


TOKEN = Shape("token")
UNKNOWN = Shape("unknown")
"""In a fragment, the shape of a value that the text does not show."""
