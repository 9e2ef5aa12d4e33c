"""Pieces of the sentences in messages."""

_PREFIXES = "kMGTPE"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def scaled(number: int, unit: str = "", signed: bool = False) -> str:
    """To three digits: `1.23 MB`, `-45.6k`."""
    sign = "-" if number < 0 else "+" if signed and number else ""
    digits, prefix = _three_digits(abs(number))
    return f"{sign}{digits} {prefix}{unit}" if unit else f"{sign}{digits}{prefix}"


def _three_digits(size: int) -> tuple[str, str]:
    if size < 1000:
        return str(size), ""
    for power, prefix in enumerate(_PREFIXES, 1):
        if 2 * size < 1999 * 1000**power:
            return f"{max(size / 1000**power, 1):#.3g}".rstrip("."), prefix
    return ">999", _PREFIXES[-1]
