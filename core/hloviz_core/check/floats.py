"""The reach and the precision of each floating-point type."""

from functools import cache
from typing import NamedTuple

import ml_dtypes

from hloviz_core.interpret.arrays import dtype_of
from hloviz_core.ir.element_types import COMPLEX, FLOAT


class FloatLimits(NamedTuple):
    epsilon: float = 0.0  # the gap between 1 and the next value
    tiny: float = 0.0  # the least normal value
    highest: float = 0.0


@cache
def float_limits(element_type: str) -> FloatLimits:
    """All zero for a type that is exact."""
    if element_type not in FLOAT and element_type not in COMPLEX:
        return FloatLimits()
    found = ml_dtypes.finfo(dtype_of(element_type))  # type: ignore[no-untyped-call]
    return FloatLimits(float(found.eps), float(found.tiny), float(found.max))


def epsilon(element_type: str) -> float:
    return float_limits(element_type).epsilon
