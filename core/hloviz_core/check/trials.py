"""Seeded inputs. Each element is a function of its place, so any part can be had by itself."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from math import isqrt
from typing import Literal, NamedTuple
from zlib import crc32

import numpy as np

from hloviz_core.check.floats import float_limits
from hloviz_core.interpret.arrays import Array, cast, dtype_of
from hloviz_core.ir.element_types import COMPLEX_PART, INTEGER, integer_range

Kind = Literal[
    "signed", "positive", "small", "ties", "wide", "finite", "edges", "sparse", "alike", "mixed"
]

KINDS: tuple[Kind, ...] = (
    "signed",  # floats within ±4; integers within ±100, or further for large arrays
    "positive",  # floats up to 1; integers that are in range as indices
    "small",  # floats within ±0.1, which deep models do not blow up; integers from 0 to 3
    "ties",  # a few round values, so that many elements are equal
    "wide",  # floats from 0.001 to 1000; integers of every length
    "finite",  # the edges of each type, but for inf and NaN, and the region's own constants
    "edges",  # with inf and NaN
    "sparse",  # ordinary values among which one in sixteen is an edge, for sums and products
    "alike",  # one edge throughout each array, which a maximum or a minimum cannot hide
    "mixed",  # some inputs wide and others ties, as data and the amount to shift it by must be
)
ORDINARY: frozenset[Kind] = frozenset(KINDS[:3])

_MAX_BRANCHES = 64

TAME = (0.015, 0.125)
"""Floats of a size within these bounds, as all of the small kind are, overflow nothing."""


class Landmarks(NamedTuple):
    """Numbers that matter to one region."""

    values: tuple[int | float, ...] = ()  # its constants, where behaviour may turn
    sizes: tuple[int, ...] = (4,)  # its dimensions, which bound its indices


@dataclass(frozen=True)
class Trial:
    kind: Kind
    seed: int
    landmarks: Landmarks
    scalar: int | float | None = None  # what every scalar input is, so as to choose a branch

    def values(self, element_type: str, slot: int, lanes: Array, places: Array) -> Array:
        """Elements of the input numbered `slot`. Each lane is a whole set of inputs of its own."""
        if self.kind == "mixed":
            kind: Kind = "wide" if crc32(f"{self.seed} {slot}".encode()) % 7 < 4 else "ties"
            return replace(self, kind=kind).values(element_type, slot, lanes, places)
        with np.errstate(all="ignore"):
            base = _mixed(lanes.astype(np.uint64) + np.uint64((self.seed << 48) + (slot << 28)))
            offsets = np.zeros_like(places) if self.kind == "alike" else places
            bits = _mixed(base + offsets.astype(np.uint64))
            if element_type == "pred":
                return self._truths(bits)
            if element_type in INTEGER:
                return cast(self._integers(element_type, bits, base), dtype_of(element_type))
            if (part := COMPLEX_PART.get(element_type)) is None:
                return cast(self._floats(element_type, bits), dtype_of(element_type))
            result = self._floats(part, bits).astype(dtype_of(element_type))
            result.imag = self._floats(part, _mixed(bits))
            return result

    def _truths(self, bits: Array) -> Array:
        if self.kind in ("positive", "small"):  # by chance, "any" is always true and "all" never
            return np.full(bits.shape, self.kind == "positive")
        if self.kind in ("wide", "ties"):
            return np.asarray((bits % 8 > 0) == (self.kind == "wide"))
        return np.asarray(bits & 1 == 1)

    def _integers(self, element_type: str, bits: Array, base: Array) -> Array:
        """As 64 bits, which wrap into the type."""
        low, high = integer_range(element_type)
        largest = max(self.landmarks.sizes)
        if self.kind in ("signed", "sparse"):
            reach = min(max(100, largest), high)
            plain = _below(bits, reach + 1) - (_below(bits >> 32, reach + 1) if low else 0)
            return plain if self.kind == "signed" else self._among(plain, element_type, bits)
        if self.kind == "positive":
            return _below(bits, _pick(np.array(self.landmarks.sizes), base))
        if self.kind == "small":
            return _below(bits, 4)
        if self.kind == "ties":
            return _below(bits, 8) - (2 if low else 0)
        if self.kind == "wide":
            dropped = 63 - _below(_mixed(bits), INTEGER[element_type])
            return np.asarray(bits.view(np.int64) >> dropped)
        return _pick(self._edges(element_type), bits)

    def _floats(self, element_type: str, bits: Array) -> Array:
        fraction = (bits >> 11) * 2.0**-53
        sign = 1 if element_type == "f8e8m0fnu" else 1 - 2.0 * (bits & 1)
        if self.kind in ("signed", "sparse"):
            plain = sign * np.round(0.25 + 3.75 * fraction, 3)
            return plain if self.kind == "signed" else self._among(plain, element_type, bits)
        if self.kind == "positive":
            return np.asarray(0.1 + 0.9 * fraction)
        if self.kind == "small":
            return np.asarray(sign * (0.02 + 0.08 * fraction))
        if self.kind == "ties":
            return np.asarray((_below(bits, 11) - 4) / 2)
        if self.kind == "wide":
            highest = float_limits(element_type).highest
            return np.asarray(sign * np.minimum(10 ** (6 * fraction - 3), highest))
        return _pick(self._edges(element_type), bits)

    def _among(self, plain: Array, element_type: str, bits: Array) -> Array:
        again = _mixed(bits)
        return np.where(again >> 60 == 0, _pick(self._edges(element_type), again), plain)

    def _edges(self, element_type: str) -> Array:
        return _edges(element_type, self.landmarks.values, self.kind != "finite")


def trials(landmarks: Landmarks, rounds: int) -> list[Trial]:
    """Ordinary values come first, since they make the plainest witness."""
    kinds = [kind for kind in KINDS for _ in range(rounds)]
    return [Trial(kind, seed, landmarks) for seed, kind in enumerate(kinds)]


def branch_trials(landmarks: Landmarks, branches: int) -> list[Trial]:
    """A branch that one value of a flag chooses is all but never met by chance."""
    kinds: tuple[Kind, ...] = ("signed", "edges")
    marks = dict.fromkeys((*landmarks.values, *range(min(branches, _MAX_BRANCHES))))
    pairs = ((kind, mark) for kind in kinds for mark in marks)
    return [Trial(kind, seed, landmarks, mark) for seed, (kind, mark) in enumerate(pairs)]


@lru_cache(maxsize=256)
def _edges(element_type: str, marks: tuple[int | float, ...], special: bool) -> Array:
    if element_type in INTEGER:
        return _integer_edges(element_type, (int(m) for m in marks if abs(m) < 1 << 64))
    _, tiny, highest = float_limits(element_type)
    sizes = [0.0, 1.0, 0.5, 2.0, 2.5, 100.0, highest, 2 * highest**0.5, tiny, tiny**0.5 / 2]
    sizes += [abs(float(mark)) for mark in marks] + [np.inf] * special
    kept = [size for size in sizes if size <= highest or size == np.inf]
    return np.array([*kept, *(-size for size in kept), *[np.nan] * special])


def _integer_edges(element_type: str, marks: Iterable[int]) -> Array:
    low, high = integer_range(element_type)
    wraps = isqrt(high) + 1  # the least whose square does not fit
    bits = INTEGER[element_type]
    edges = {0, 1, -1, 2, -2, low, low + 1, high, high - 1, high // 2 + 1, wraps, -wraps, bits}
    edges.update(near for mark in marks for near in (mark - 1, mark, mark + 1, -mark))
    wrapped = sorted(edge % (1 << 64) for edge in edges if low <= edge <= high)
    return np.array(wrapped, np.uint64).view(np.int64)


def _below(bits: Array, bound: int | Array) -> Array:
    return np.asarray((bits >> 1).view(np.int64) % np.maximum(bound, 1))


def _pick(choices: Array, bits: Array) -> Array:
    return np.asarray(choices[_below(bits, len(choices))])


def _mixed(bits: Array) -> Array:
    """SplitMix64's output function."""
    bits = (bits + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> 31))
