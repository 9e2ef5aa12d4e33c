"""Packs the details of steps into compressed chunks, of which the page unpacks one at a time."""

import json
import zlib
from base64 import b64encode

_CHUNK_CHARACTERS = 1_000_000  # of pieces, before compression
_CHUNK_STEPS = 500
_LEVEL = 3  # of zlib. Level 5 takes twice as long, and saves a seventh


def packed(data: object) -> str:
    """JSON, deflated, in base 64."""
    text = json.dumps(data, check_circular=False, separators=(",", ":"))
    return b64encode(zlib.compress(text.encode(), _LEVEL)).decode()


class Chunks:
    """Neighbouring steps repeat most shapes and lines, so a chunk holds each such piece once."""

    def __init__(self) -> None:
        self._packed: list[str] = []
        self._start()

    def piece(self, markup: str) -> int:
        """Keeps a piece for the step that is added next, and returns its number."""
        if (number := self._pieces.get(markup)) is None:
            number = self._pieces[markup] = len(self._pieces)
            self._size += len(markup)
        return number

    def add(self, step: int, detail: dict[str, object]) -> int:
        """Returns the number of the chunk that holds the step."""
        chunk = len(self._packed)
        self._details[step] = detail
        if self._size >= _CHUNK_CHARACTERS or len(self._details) >= _CHUNK_STEPS:
            self._pack()
        return chunk

    def finished(self) -> list[str]:
        if self._details:
            self._pack()
        return self._packed

    def _pack(self) -> None:
        self._packed.append(packed({"pieces": list(self._pieces), "steps": self._details}))
        self._start()

    def _start(self) -> None:
        self._pieces: dict[str, int] = {}
        self._details: dict[int, dict[str, object]] = {}
        self._size = 0
