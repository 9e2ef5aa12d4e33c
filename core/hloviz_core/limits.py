"""Limits on input, each well above real use. docs/limits.md lists them for users."""

MAX_TEXT_BYTES = 1 << 30
"""Of one file, after decompression."""

MAX_NESTING = 100
"""Of brackets, tuples, nested instructions and inline computations."""

MAX_DEVICES = 1 << 22
"""That replica groups or a sharding may be expanded to. Reading them has no limit."""
