"""Reads where in the user's program an instruction came from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from hloviz_core.ir.syntax import STRING, unquote

TABLES = ("FileNames", "FunctionNames", "FileLocations", "StackFrames")

# JAX records every frame outside its own code, and so those of `hloviz.capture` too.
_CAPTURE = re.compile(r"(?:^|[/\\])hloviz[/\\]api[/\\]")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
# A program may have JAX cut the folder of its installed packages off each path.
_LIBRARIES = re.compile(
    r"(?:chex|diffrax|einops|equinox|flax|haiku|jax|keras|optax|tensorflow|torch|torch_xla)/"
)
_FIELD = re.compile(rf"(\w+)=\s*({STRING}|[^\s{{}},]+)")

_LONGEST_RUN = 8


class Frame(NamedTuple):
    file: str
    line: int
    function: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def with_function(self) -> str:
        return f"{self} in {self.function}" if self.function else str(self)

    def as_json(self) -> dict[str, object]:
        return {"file": self.file, "line": self.line}


@lru_cache(maxsize=4096)
def is_library(file: str) -> bool:
    """Whether a file belongs to an installed package, and not to the user's own code."""
    path = file.replace("\\", "/")
    return bool(_LIBRARIES.match(path)) or not _LIBRARY_FOLDERS.isdisjoint(path.split("/"))


def own_frames_first(stack: Iterable[Frame]) -> list[Frame]:
    """Orders a stack so that the innermost frame of the user's own code leads."""
    return sorted(stack, key=lambda frame: is_library(frame.file))


@lru_cache(maxsize=4096)
def parse_fields(text: str) -> dict[str, str]:
    """Reads `{op_name="f" source_line=3}`. The result is shared: do not change it."""
    return {key: unquote(value) for key, value in _FIELD.findall(text)}


@dataclass(frozen=True)
class StackFrames:
    """The four tables at the top of a module, as text until a stack is asked for."""

    text: str = ""

    def stack(self, metadata: dict[str, str]) -> list[Frame]:
        """The Python stack that an instruction's metadata leads to, innermost frame first."""
        frames = self._chain(metadata.get("stack_frame_id", "0"))
        if not frames and metadata.get("source_file"):
            # PyTorch/XLA writes function@file.
            function, file = re.split(r"^(?:([\w<>]+)@)?", metadata["source_file"], maxsplit=1)[1:]
            return [Frame(file, _number(metadata.get("source_line", "")), function or "")]
        return frames

    def _chain(self, frame_id: str) -> list[Frame]:
        rows, read = self._tables[-1], self._read
        found: dict[str, Frame | None] = {}
        while frame_id in rows and frame_id not in found:
            if frame_id not in read:
                read[frame_id] = self._frame(frame_id)
            frame, parent_id = read[frame_id]
            found[frame_id], frame_id = frame, parent_id
        return list(filter(None, found.values()))

    def _frame(self, frame_id: str) -> tuple[Frame | None, str]:
        """A frame, or None for one of hloviz's own, and the id of its parent."""
        files, functions, locations, frames = self._tables
        fields = parse_fields(frames[frame_id])
        location = parse_fields(locations.get(fields.get("file_location_id", ""), ""))
        frame = Frame(
            unquote(files.get(location.get("file_name_id", ""), "")),
            _number(location.get("line", "")),
            unquote(functions.get(location.get("function_name_id", ""), "")),
        )
        # XLA prints the parent's id plus one.
        parent_id = str(_number(fields.get("parent_frame_id", "")) - 1)
        return None if _CAPTURE.search(frame.file) else frame, parent_id

    @cached_property
    def _read(self) -> dict[str, tuple[Frame | None, str]]:
        """The frames read so far, since stacks share all but their innermost few."""
        return {}

    @cached_property
    def _tables(self) -> list[dict[str, str]]:
        tables: dict[str, dict[str, str]] = {title: {} for title in TABLES}
        rows: dict[str, str] = {}
        pattern = rf"({'|'.join(TABLES)})|(\d+)\s+({STRING}|\{{[^}}]*\}})"
        for title, number, row in re.findall(pattern, self.text):
            if title:
                rows = tables[title]
            else:
                rows[number] = row
        return list(tables.values())


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) <= 20 else 0


def repeated_runs(frames: Sequence[Frame]) -> Iterator[tuple[Sequence[Frame], int]]:
    """Cuts a stack into runs of frames, each with how many times it stands there in a row."""
    at = 0
    while at < len(frames):
        runs = [(frames[at : at + n], _times(frames, at, n)) for n in range(1, _LONGEST_RUN + 1)]
        run, times = max(runs, key=lambda each: len(each[0]) * (each[1] - 1))
        yield run, times
        at += times * len(run)


def _times(frames: Sequence[Frame], at: int, length: int) -> int:
    times = 1
    while frames[at + times * length : at + (times + 1) * length] == frames[at : at + length]:
        times += 1
    return times
