"""Finds lines in a rule's own source, so that a fault is shown where its author can mend it."""

import linecache
import sys
from traceback import extract_tb
from types import FrameType

from hloviz_core.errors import Location

Line = tuple[str, int]
"""A file and a line number."""


def calling_line() -> Line:
    """The nearest line on the stack that is outside this package."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def failing_line(error: BaseException, file: str) -> Line | None:
    """The innermost line of that file in the error's traceback."""
    frames = [frame for frame in extract_tb(error.__traceback__) if frame.filename == file]
    return (file, frames[-1].lineno or 1) if frames else None


def location_of(line: Line) -> Location:
    file, number = line
    text = linecache.getline(file, number).rstrip()
    return Location(file, number, len(text) - len(text.lstrip()) + 1, text)
