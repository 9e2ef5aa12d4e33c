"""The files of a dump, in a directory or an archive. A member's name is never used as a path.

A gzipped file is given with its plain name, size and bytes.
"""

import gzip
import io
import os
import tarfile
import tempfile
import time
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import IO

from hloviz_core.dump.recording import refuse_while_recorded
from hloviz_core.errors import DumpChanging, HloError, unless_damaged
from hloviz_core.limits import MAX_TEXT_BYTES
from hloviz_core.temporary import writing_temporary_files

MAX_ARCHIVE_BYTES = 64 << 30
"""The most that a tar archive may hold after decompression."""

# zipfile raises RuntimeError for a password or an unknown kind of compression.
_FAILURES = (
    OSError,
    EOFError,
    RuntimeError,
    LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)
_TAR_ENDINGS = (".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")
_END_OF_TAR = bytes(tarfile.BLOCKSIZE)  # twice over, of which tarfile reads the first
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_SIZE_BYTES = 4  # at its end
_MOST_GZIP_RATIO = 1032  # that deflate can reach

Wanted = Callable[[str], object]
Fetch = Callable[[int, int], bytes]  # gives, from an offset, so many bytes


@dataclass(frozen=True)
class StoredFile:
    folder: str  # within the dump
    name: str
    size: int
    modified: float
    fetch: Fetch

    def read(self, at_most: int = MAX_TEXT_BYTES) -> bytes:
        if self.size > MAX_TEXT_BYTES:
            raise HloError(f"{self.name} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
        with _reading(self.name):
            return self.fetch(0, min(self.size, at_most))

    def text(self) -> str:
        return report_text(self.read())


def report_text(content: bytes) -> str:
    """Reads a report, however its lines end and even if some bytes are damaged."""
    return b"\n".join([*map(bytes.rstrip, content.splitlines()), b""]).decode(errors="replace")


def is_dump(path: Path | str) -> bool:
    """Whether the path is a directory or an archive, as opposed to a file of HLO."""
    path = Path(path)
    if not path.is_file():
        return path.is_dir()
    return path.name.lower().endswith((".zip", *_TAR_ENDINGS)) or _is_zip(path) or _is_tar(path)


def list_files(path: Path, wanted: Wanted, warn: Callable[[str], None]) -> list[StoredFile]:
    """The regular files, at any depth, whose names are wanted.

    Raises `DumpChanging` while a directory is recorded, as does reading a file that has changed.
    """
    stored = _stored_files(path, lambda name: wanted(name.removesuffix(".gz")), warn)
    names = {(file.folder, file.name) for file in stored}
    files = []
    for file in stored:
        if not file.name.endswith(".gz"):
            files.append(file)
        elif (file.folder, file.name.removesuffix(".gz")) not in names:  # gzip may not have ended
            files.append(_gunzipped(file))
    return files


def _stored_files(path: Path, wanted: Wanted, warn: Callable[[str], None]) -> list[StoredFile]:
    with _reading(str(path)):
        if path.is_dir():
            return list(_in_directory(path, wanted, warn))
        if _is_zip(path):
            return list(_in_zip(path, wanted))
        path.stat()
        if not _is_tar(path):
            raise HloError(f"{path} is not a directory, nor a zip or tar archive that can be read")
        return list(_in_tar(path, wanted, warn))


def copied(files: Iterable[StoredFile]) -> list[StoredFile]:
    """Copies the files into one temporary file without a name, which goes when they do."""
    spool = _Spool()
    return [replace(file, fetch=spool.add(file.read())) for file in files]


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise HloError(f"cannot read {name}: {cause}") from error


def _is_zip(path: Path) -> bool:
    # An .npz file is a zip too, and is better refused by the name of its format.
    try:
        with path.open("rb") as file:
            return path.suffix != ".npz" and file.read(4) in (b"PK\3\4", b"PK\5\6")
    except OSError:
        return False


def _is_tar(path: Path) -> bool:
    try:
        with tarfile.open(path) as archive:
            return archive.next() is not None
    except _FAILURES:
        return False


def _in_directory(root: Path, wanted: Wanted, warn: Callable[[str], None]) -> Iterator[StoredFile]:
    """Passes over links that lead out of the dump, which may name any of the user's files."""
    inside, links = root.resolve(), []
    refuse_while_recorded(root, warn)
    for folder, subfolders, names in os.walk(root):
        for subfolder in subfolders:
            if not (inner := Path(folder, subfolder)).is_symlink():
                refuse_while_recorded(inner, warn)
        within = "/".join(Path(folder).relative_to(root).parts)
        for name in filter(wanted, names):
            if not (file := Path(folder, name)).is_file():
                if not os.path.lexists(file):
                    raise _changing(file, "was moved or removed")
                continue
            if file.is_symlink() and not file.resolve().is_relative_to(inside):
                links.append(name)
                continue
            status = file.stat()
            fetch = partial(_read_unchanged, file.absolute(), status)
            yield StoredFile(within, name, status.st_size, status.st_mtime, fetch)
    if links:
        more = f" and {len(links) - 1:,} more" if links[1:] else ""
        warn(
            f"links that lead out of {root} are not followed: {min(links)}{more}. "
            "If they are your own, copy the dump with cp -RL"
        )


def _read_unchanged(path: Path, listed: os.stat_result, start: int, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(start)
            content = file.read(size)
            now = os.fstat(file.fileno())
    except FileNotFoundError:
        raise _changing(path, "was moved or removed") from None
    if (now.st_size, now.st_mtime_ns) != (listed.st_size, listed.st_mtime_ns):
        raise _changing(path, "was written to")
    return content


def _changing(file: Path, what: str) -> DumpChanging:
    return DumpChanging(
        f"{file} {what} while hloviz had the dump open. Open it again once nothing changes it"
    )


def _gunzipped(packed: StoredFile) -> StoredFile:
    """The file that a .gz holds. If it is damaged, reading it says so."""
    plain = replace(packed, name=packed.name.removesuffix(".gz"))
    size = packed.size
    with unless_damaged():
        if packed.read(len(_GZIP_MAGIC)) != _GZIP_MAGIC:  # a download may have unpacked it
            return plain
        size = _gunzipped_size(packed)
    return replace(plain, size=size, fetch=partial(_read_gunzipped, packed, size))


def _gunzipped_size(packed: StoredFile) -> int:
    """The size that the file's end states. Only where that is unlikely is the file measured."""
    with _reading(packed.name):
        end = packed.fetch(max(packed.size - _GZIP_SIZE_BYTES, 0), _GZIP_SIZE_BYTES)
        stated = int.from_bytes(end, "little")
        if packed.size <= stated <= min(_MOST_GZIP_RATIO * packed.size, MAX_TEXT_BYTES):
            return stated
        with gzip.open(io.BytesIO(packed.read())) as stream:
            return stream.seek(MAX_TEXT_BYTES + 1)


def _read_gunzipped(packed: StoredFile, whole: int, start: int, size: int) -> bytes:
    with _reading(packed.name), gzip.open(io.BytesIO(packed.read())) as stream:
        stream.seek(start)
        content = stream.read(size)
        # gzip compares its checksum only once it is asked for more than there is.
        if start + size >= whole and stream.seek(MAX_TEXT_BYTES + 1) != whole:
            raise HloError(f"{packed.name} is not of the size that it states. Unpack it first")
        return content


def _in_zip(path: Path, wanted: Wanted) -> Iterator[StoredFile]:
    archive = zipfile.ZipFile(path)
    for member in archive.infolist():
        folder, name = _split(member.filename)
        if not member.is_dir() and wanted(name):
            modified = time.mktime((*member.date_time, 0, 0, -1))
            fetch = partial(_read_member, archive, member)
            yield StoredFile(folder, name, member.file_size, modified, fetch)


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, start: int, size: int) -> bytes:
    with archive.open(member) as file:
        file.seek(start)
        return file.read(size)


def _in_tar(path: Path, wanted: Wanted, warn: Callable[[str], None]) -> Iterator[StoredFile]:
    spool = _Spool()
    with tarfile.open(path) as archive:
        try:
            for member in archive:
                if member.offset_data + member.size > MAX_ARCHIVE_BYTES:
                    raise HloError(f"{path} unpacks to more than {MAX_ARCHIVE_BYTES >> 30} GiB")
                folder, name = _split(member.name)
                if member.isfile() and wanted(name) and (content := archive.extractfile(member)):
                    fetch = spool.add(content.read() if member.size <= MAX_TEXT_BYTES else b"")
                    yield StoredFile(folder, name, member.size, member.mtime, fetch)
            # tarfile also stops, without a word, at a header that is cut off or damaged.
            assert archive.fileobj is not None
            is_whole = archive.fileobj.read(tarfile.BLOCKSIZE) == _END_OF_TAR
        except (EOFError, tarfile.ReadError):
            is_whole = False
        if not is_whole:
            warn(f"{path.name} is cut off, so some of its files may be missing")


def _split(member: str) -> tuple[str, str]:
    *folders, name = PurePosixPath(member.replace("\\", "/")).parts or ("",)
    return "/".join(folders), name


class _Spool:
    """Keeps contents in a temporary file. A compressed tar needs it, having no random access."""

    def __init__(self) -> None:
        with writing_temporary_files():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = Lock()
        weakref.finalize(self, _close, self._file)

    def add(self, content: bytes) -> Fetch:
        start = self._file.tell()
        with writing_temporary_files():
            self._file.write(content)
            self._file.flush()
        return partial(self._read, start)

    def _read(self, place: int, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(place + start)
            return self._file.read(size)


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing tries once more to write what found no room
        file.close()
