"""Writes a file whole or not at all, and never over something that the user would miss."""

import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hloviz_core.errors import HloError

_DUMP_SUFFIXES = (".txt", ".gz", ".pb", ".npz", ".debug_options")
_STDIN, _STDOUT, _STDERR = 0, 1, 2


def check_destination(path: Path | None, *inputs: object, is_folder: bool = False) -> None:
    """Raises if `path` cannot be written or is one of the inputs. Call it before the work.

    Inputs that are no paths, such as None or a module, are passed over.
    """
    if path is None or str(path) == "-":
        return
    with _writing(path):
        if is_folder:
            _probe(next(each for each in (path, *path.parents) if each.exists()) / "folder")
            return
        if path.is_file():
            for given in inputs:
                if isinstance(given, str | os.PathLike):
                    _refuse_input(path, Path(given))
        if _descriptor(path) is None and _is_replaced(path):
            _probe(path.resolve())


def check_npz_destination(path: Path) -> None:
    """Raises if an archive of arrays would replace a file of another kind."""
    is_other = path.is_file() and path.stat().st_size and not zipfile.is_zipfile(path)
    if is_other and path.suffix != ".npz" and _descriptor(path) is None:
        raise HloError(f"{path} is not an .npz file, and arrays would replace it. Choose another")


def make_empty_directory(path: Path) -> bool:
    """Makes sure of an empty directory that a dump can be written to. True if it is new."""
    if path.exists() and not path.is_dir():
        raise HloError(f"cannot write into {path}: it is no directory")
    check_destination(path, is_folder=True)
    with _writing(path):
        if not path.exists():
            path.mkdir(parents=True)
            return True
        if any(path.iterdir()):
            raise HloError(
                f"{path} is not empty, and two runs in one directory get mixed up. "
                "Choose another, or remove it"
            )
    return False


def write_whole(path: Path, content: str | bytes) -> None:
    """Replaces a file in one move, keeping its mode. A stream or a device is added to."""
    data = content.encode() if isinstance(content, str) else content
    with _writing(path):
        descriptor = _descriptor(path)
        if descriptor is not None or not _is_replaced(path):
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
                stream.write(data)
            return
        target = path.resolve()
        with _draft_of(target) as draft:
            if target.exists():
                shutil.copymode(target, draft)
            draft.write_bytes(data)
            draft.replace(target)


def _refuse_input(path: Path, given: Path) -> None:
    if str(given) == "-":
        is_input = _is_open_as(path, _STDIN)
    elif given.is_dir():
        files = (each for each in given.rglob("*module_*") if each.suffix in _DUMP_SUFFIXES)
        if any(file.is_file() and path.samefile(file) for file in files):
            raise HloError(f"{path} is a file of the dump {given}. Choose another file to write")
        return
    else:
        is_input = given.is_file() and path.samefile(given)
    if is_input:
        raise HloError(f"{path} is also the input. Choose another file to write")


def _is_replaced(path: Path) -> bool:
    """Whether writing makes a new regular file. Raises for a directory or a read-only file."""
    if not path.exists():
        return True
    if path.is_dir():
        raise HloError(f"cannot write {path}: it is a directory")
    # Replacing asks only for the right to write the directory, and root may write anything.
    if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise HloError(f"cannot write {path}: it is read-only")
    return path.is_file()


def _descriptor(path: Path) -> int | None:
    """The open stream that the path stands for, as /dev/stdout and /dev/fd/3 do."""
    if path.parent.name == "fd" and path.name.isdecimal():
        streams = [int(path.name)]
    else:
        streams = [_STDOUT, _STDERR]
    return next((stream for stream in streams if _is_open_as(path, stream)), None)


def _is_open_as(path: Path, descriptor: int) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    return False


def _probe(target: Path) -> None:
    with _draft_of(target):
        pass


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    draft = target.with_name(f".hloviz-{os.urandom(6).hex()}.part")
    draft.touch(exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HloError(f"cannot write {path}: {error.strerror}") from error
