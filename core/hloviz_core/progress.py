"""The one argument by which long work reports its progress and can be cancelled."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")

_BATCH = 128  # instructions, which take most loops a millisecond or two

Progress = Callable[[str], None]
"""Called in the outer loop of long work, with a line on what is being done.

An empty line means that the same is still going on. To cancel the work, it raises an exception,
which the work must let pass.
"""


def no_progress(activity: str) -> None:
    """The default `Progress`, which shows nothing and never cancels."""


def reporting(items: Iterable[T], progress: Progress, activity: str = "") -> Iterator[T]:
    """Yields `items`, and calls `progress` before each batch of them."""
    rest = iter(items)
    if progress is no_progress:
        return rest

    def batches() -> Iterator[list[T]]:
        while batch := list(islice(rest, _BATCH)):
            progress(activity)
            yield batch

    return chain.from_iterable(batches())
