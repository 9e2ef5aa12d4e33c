"""Keeps the results of long work on disk, under a key made of all that they depend on.

An entry is plain bytes after their checksum. Nothing here may fail a question: an entry that
cannot be read is missing, and one that cannot be written is not kept.
"""

import hashlib
import os
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

SWITCH = "HLOVIZ_CACHE"
"""The environment variable that turns the cache off."""

MAX_BYTES = 1 << 30
_OFF = ("off", "0", "no", "false")
_CHECKSUM_BYTES = 32


class Cache:
    """The user's cache folder. Any number of threads and processes may use it at once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._room = 0  # the bytes that may be written before the folder is measured again

    def get(self, key: str) -> bytes | None:
        file = self._folder / key
        with suppress(OSError):
            stored = file.read_bytes()
            content = stored[_CHECKSUM_BYTES:]
            if stored[:_CHECKSUM_BYTES] == _checksum(key, content):
                os.utime(file)  # what was used last is dropped last
                return content
            file.unlink()
        return None

    def put(self, key: str, content: bytes) -> None:
        size = _CHECKSUM_BYTES + len(content)
        if size > MAX_BYTES // 2:
            return
        with suppress(OSError):
            if size > self._room:
                self._make_room(size)
            self._room -= size
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:  # private
                file.write(_checksum(key, content) + content)
            os.replace(file.name, self._folder / key)

    def _make_room(self, size: int) -> None:
        """Drops the entries that were used longest ago, to fit this one and some more."""
        self._room = size + MAX_BYTES // 16
        entries = sorted((x.stat().st_mtime, x.stat().st_size, x) for x in self._folder.iterdir())
        excess = sum(taken for _, taken, _ in entries) + self._room - MAX_BYTES
        for _, taken, file in entries:
            if excess <= 0:
                break
            file.unlink(missing_ok=True)
            excess -= taken


def user_cache() -> Cache | None:
    """None where it is turned off, or where there is no folder that only this user can read."""
    if os.environ.get(SWITCH, "").lower() in _OFF:
        return None
    with suppress(OSError, RuntimeError):  # the latter for a user without a home
        given = Path(os.environ.get("XDG_CACHE_HOME", ""))
        folder = (given if given.is_absolute() else Path.home() / ".cache") / "hloviz" / "passes"
        folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        if sys.platform == "win32" or folder.stat().st_uid == os.getuid():
            folder.chmod(stat.S_IRWXU)
            return Cache(folder)
    return None


def key_of(*parts: bytes | str) -> str:
    """A key for the result of hloviz's present code on these parts."""
    return digest(b"".join(digest(each) for each in (_code(), *parts))).hex()


def digest(content: bytes | str) -> bytes:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).digest()


@cache
def _code() -> bytes:
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return digest(sys.version) + b"".join(digest(file.read_bytes()) for file in files)


def _checksum(key: str, content: bytes) -> bytes:
    """It covers the key too, so that an entry under another's name is damaged."""
    return digest(key.encode() + digest(content))
