"""Marks a directory while `record` writes it, so that nobody takes a part of it for the whole.

The mark is a lock on a file, and not the file itself: the system lifts a lock however its process
ends, so the dump of a `record` that was killed still opens, and so does a copy.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from hloviz_core.errors import DumpChanging, HloError

LOCK_FILE = "hloviz-record.lock"

_own: set[Path] = set()  # the directories that this process records into, and so may read


@contextmanager
def recording_into(directory: Path) -> Iterator[None]:
    """Keeps other processes from opening the directory as a dump, and from recording into it."""
    mark = directory.resolve() / LOCK_FILE
    try:
        file = mark.open("xb")
    except OSError as error:
        is_taken = isinstance(error, FileExistsError)
        cause = "another hloviz record is writing there" if is_taken else error.strerror
        raise HloError(f"cannot write into {directory}: {cause}") from None
    _own.add(mark.parent)
    try:
        with file:
            with suppress(OSError):  # readers find that there are no locks too, and warn
                _lock(file, is_writer=True)
            yield
    finally:
        _own.discard(mark.parent)
        with suppress(OSError):  # the recorded program may have emptied the directory
            mark.unlink()


def refuse_while_recorded(directory: Path, warn: Callable[[str], None]) -> None:
    """Raises `DumpChanging` if `record` is at work there. Call it before listing the files."""
    mark = directory / LOCK_FILE
    if not os.path.isfile(mark) or mark.is_symlink() or directory.resolve() in _own:
        return
    try:
        with mark.open("rb") as file:
            _lock(file, is_writer=False)
    except FileNotFoundError:
        pass  # it has ended just now
    except BlockingIOError:
        raise DumpChanging(
            f"hloviz record is still writing {directory}. Wait for it to end, or open a copy of "
            "the directory to see what it holds so far"
        ) from None
    except OSError:
        warn(f"hloviz record may still be writing {directory}. If it has ended, remove {mark}")


def _lock(file: IO[bytes], is_writer: bool) -> None:
    """Raises `BlockingIOError` for a reader while there is a writer, or `OSError` without locks."""
    if sys.platform == "win32":
        raise OSError("Windows has no flock")
    import fcntl

    fcntl.flock(file, fcntl.LOCK_EX if is_writer else fcntl.LOCK_SH | fcntl.LOCK_NB)
