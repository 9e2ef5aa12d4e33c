"""Layouts, devices and verdicts in words."""

from collections.abc import Sequence
from itertools import groupby

from hloviz_core.check.verdict import Verdict
from hloviz_core.ir import Shape

_MOST_RUNS = 32  # of devices, in one list

VERDICT_MARKS = {
    "same": ("✓", "good"),
    "inexact": ("≈", "warning"),
    "differs": ("✗", "wrong"),
    "unchecked": ("?", "muted"),
}


def verdict_mark(verdict: Verdict | None) -> tuple[str, str]:
    """Its sign and tone, or a dot for a step that is not checked yet."""
    return VERDICT_MARKS[verdict.status] if verdict else ("·", "muted")


def layout_in_words(shape: Shape) -> str:
    order = shape.minor_to_major
    if not order:
        words = "a scalar"
    elif shape.rank == 1:
        words = "contiguous"
    elif order == tuple(sorted(order, reverse=True)):
        words = "row-major: the last dimension varies fastest"
    elif order == tuple(sorted(order)):
        words = "column-major: the first dimension varies fastest"
    else:
        words = f"dimensions {', '.join(map(str, order))}, from fastest-varying to slowest"
    return "; ".join([words, *_details(shape.layout_details)])


def _details(text: str) -> list[str]:
    meanings = {"T": "in tiles of {}", "S": "in memory space {}", "E": "{} bits an element"}
    found: list[str] = []
    letter = ""
    for piece in filter(None, text.split(")")):
        named, _, value = piece.partition("(")
        if not named and letter == "T":
            found[-1] += f", then {value.replace(',', '×')}"
            continue
        letter = named
        known = meanings.get(letter)
        found.append(known.format(value.replace(",", "×")) if known else f"{piece})")
    return found


def device_list(devices: Sequence[int]) -> str:
    """Lists devices with runs shortened, as `0-3, 8`."""
    runs = [[d for _, d in run] for _, run in groupby(enumerate(devices), lambda x: x[1] - x[0])]
    parts = [f"{r[0]}-{r[-1]}" if len(r) > 2 else ", ".join(map(str, r)) for r in runs[:_MOST_RUNS]]
    return ", ".join(parts) + (", …" if len(runs) > _MOST_RUNS else "")
