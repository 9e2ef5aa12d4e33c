"""Limits on input, each well above real use. docs/limits.md lists them for users."""

from hloviz_core.errors import HloError

MAX_TEXT_BYTES = 512 << 20
"""Of one file, after decompression."""

MAX_NESTING = 64
"""Of brackets, tuples, nested instructions and inline computations."""

MAX_DEVICES = 1 << 22
"""That replica groups or a sharding may be expanded to. Reading them has no limit."""

MAX_RANK = 1000
"""Dimensions of one array."""

MAX_COMPUTED_RANK = 64
"""Dimensions of an array whose values are needed. This is numpy's limit."""

MAX_UNWRITTEN_VALUES = 1 << 25
"""The zeros that `f32[N] constant(7)` may be filled with, once its value is needed."""


def too_large(file: str) -> HloError:
    return HloError(f"{file} holds more than the limit of {MAX_TEXT_BYTES >> 20} MiB")
