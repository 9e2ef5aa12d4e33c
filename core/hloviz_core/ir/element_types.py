"""XLA's element types, by their names in HLO text."""

SIGNED = {f"s{bits}": bits for bits in (1, 2, 4, 8, 16, 32, 64)}
UNSIGNED = {f"u{bits}": bits for bits in (1, 2, 4, 8, 16, 32, 64)}
INTEGER = SIGNED | UNSIGNED
FLOAT = {
    "f4e2m1fn": 4,
    "f6e2m3fn": 6,
    "f6e3m2fn": 6,
    "f8e3m4": 8,
    "f8e4m3": 8,
    "f8e4m3b11fnuz": 8,
    "f8e4m3fn": 8,
    "f8e4m3fnuz": 8,
    "f8e5m2": 8,
    "f8e5m2fnuz": 8,
    "f8e8m0fnu": 8,
    "bf16": 16,
    "f16": 16,
    "f32": 32,
    "f64": 64,
}
COMPLEX = {"c64": 64, "c128": 128}
COMPLEX_PART = {"c64": "f32", "c128": "f64"}

BITS = {"pred": 8} | INTEGER | FLOAT | COMPLEX
"""The width of each type that an array can hold."""


def integer_range(element_type: str) -> tuple[int, int]:
    """The lowest and the highest value of an integer type."""
    bits = INTEGER[element_type]
    if element_type in SIGNED:
        return -(1 << (bits - 1)), (1 << (bits - 1)) - 1
    return 0, (1 << bits) - 1
