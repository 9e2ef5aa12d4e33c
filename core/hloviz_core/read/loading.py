"""Reads modules from a path or from its bytes."""

import gzip
import io
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

from hloviz_core.errors import HloError, did_you_mean
from hloviz_core.ir import Module
from hloviz_core.limits import MAX_TEXT_BYTES, too_large
from hloviz_core.read import formats
from hloviz_core.read.parser import parse_modules


def load_modules(path: str | Path) -> list[Module]:
    """Reads every module of a file. `-` is standard input."""
    file, content = read_content(path)
    return parse_modules(text_of(content, file), file)


def read_content(path: str | Path) -> tuple[str, bytes]:
    """Gives a file's name for messages, and its bytes, unpacked if they are gzipped."""
    file = "<stdin>" if str(path) == "-" else str(path)
    return file, _unpacked(_read_bytes(path, file), file)


def text_of(data: bytes, file: str) -> str:
    """Gives the HLO text in a file's content: text, a proto or StableHLO, gzipped or not."""
    data = _unpacked(data, file)
    if len(data) > MAX_TEXT_BYTES:
        raise too_large(file)
    formats.refuse_other_bytes(data, file)
    if (is_proto := formats.is_proto(data)) or formats.is_stablehlo(data):
        from hloviz_core.read.jaxlib_bridge import proto_to_text, stablehlo_to_text

        return (proto_to_text if is_proto else stablehlo_to_text)(data, file)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        column = error.start - error.object.rfind(b"\n", 0, error.start)
        raise HloError(
            f"{file}:{line}:{column}: this is not UTF-8 text; save it as UTF-8"
        ) from None


def choose(names: Sequence[str], wanted: str) -> int:
    """Finds the module that `--module` means: by name, part of one, or number from 1."""
    numbered = ", ".join(f"{i}: {name}" for i, name in enumerate(names[:20], 1))
    matches = [i for i, name in enumerate(names) if name == wanted]
    if not matches and wanted.isdecimal() and len(wanted) < 9 and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    matches = matches or [i for i, name in enumerate(names) if wanted in name]
    if not matches:
        hint = did_you_mean(wanted, names)
        raise HloError(f"no module's name contains {wanted}.{hint} The modules are {numbered}")
    if len(matches) > 1:
        raise HloError(f"several modules match {wanted}. Give a name or number from {numbered}")
    return matches[0]


def select(modules: Sequence[Module], wanted: str | None) -> Module:
    """Picks the wanted module, or else the first, with a warning that there are others."""
    names = [module.name for module in modules]
    if wanted is not None:
        return modules[choose(names, wanted)]
    if len(modules) > 1:
        others = ", ".join(names[1:9])
        modules[0].warnings += (f"using module {names[0]}; choose {others} with --module",)
    return modules[0]


def _read_bytes(path: str | Path, file: str) -> bytes:
    try:
        if str(path) == "-":
            if sys.stdin is None:
                raise HloError("standard input is closed")
            return sys.stdin.buffer.read(MAX_TEXT_BYTES + 1)
        if Path(path).stat().st_size > MAX_TEXT_BYTES:
            raise too_large(file)
        with open(path, "rb") as stream:
            return stream.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise HloError(f"cannot read {file}: {error.strerror}") from None


def _unpacked(data: bytes, file: str) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        with gzip.open(io.BytesIO(data)) as stream:
            # Measured before it is read, so that a refusal spends no memory.
            if stream.seek(MAX_TEXT_BYTES + 1) > MAX_TEXT_BYTES:
                raise too_large(f"{file}, once decompressed,")
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise HloError(f"{file} is a damaged or cut-off gzip file: {error}") from None
