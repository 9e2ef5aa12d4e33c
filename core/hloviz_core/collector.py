"""The only file that tunes the garbage collector and the allocator.

A module is very many objects that live to the end, and each collection would visit them all.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_RARE = (50_000, 20, 100)
_SHORT = (2_000, 3, 1 << 30)
_MOST_YOUNG = 50_000  # objects, whose collection would be a pause that the explorer shows
_MOST_ROUNDS = 4  # of the middle generation, each of which hands on up to 10,000 objects


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses the collector while a module is being built."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_threshold() == _SHORT and gc.get_count()[0] > _MOST_YOUNG:
            gc.freeze()
        if was_enabled:
            gc.enable()


@contextmanager
def never_collected() -> Iterator[None]:
    """Keeps all that exists by its end out of collections, until `short_collections` ends."""
    with collector_paused():
        yield
        gc.freeze()


@contextmanager
def building_to_keep() -> Iterator[None]:
    """Pauses the collector for work that leaves no cycles behind.

    After `collect_rarely`, what the work made is never visited, which would take a tenth as long.
    """
    if gc.get_threshold() != _RARE or not gc.isenabled():
        with collector_paused():
            yield
        return
    gc.collect()  # of what is new since the last time, lest its garbage be kept too
    with never_collected():
        yield


def collect_rarely() -> None:
    """Makes collections rare for the rest of the process. Only a command may decide that."""
    gc.set_threshold(*_RARE)
    atexit.register(gc.freeze)


@cache
def reuse_freed_memory() -> None:
    """Stops glibc from returning each large block to the system, only to fault it in again.

    It keeps blocks up to the largest that it has seen freed, and at most 32 MB. Each context of z3
    takes about 16 MB, and is then made seven times as fast.
    """
    bytes(30 << 20)


@contextmanager
def short_collections() -> Iterator[None]:
    """Collects only the young, a few at a time, so that no pause is long enough to notice."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(*_SHORT)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()


def free_cycles() -> None:
    """Within `short_collections`, frees the garbage that has outlived the young generations.

    Call it between pieces of work that leave cycles. What is alive then is never visited again,
    and neither is anything else where so much has built up that a collection would be long.
    """
    young, _, rounds = gc.get_count()
    if rounds and gc.get_threshold() == _SHORT:
        if rounds <= _MOST_ROUNDS and young <= _SHORT[0]:
            gc.collect()
        gc.freeze()
