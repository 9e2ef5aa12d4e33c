"""The only file that tunes the garbage collector.

A module is very many objects that live to the end, and each collection would visit them all.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses the collector while a module is being built."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def collect_rarely() -> None:
    """Makes collections rare for the rest of the process. Only a command may decide that."""
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)


@contextmanager
def short_collections() -> Iterator[None]:
    """Collects only the young, a few at a time, so that no pause is long enough to notice."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.unfreeze()  # which leaves all that exists in the oldest generation
    gc.set_threshold(2_000, 3, 1 << 30)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
