"""What the explorer tells the user."""

from pathlib import Path
from traceback import extract_tb
from typing import Literal, NamedTuple

from hloviz_core.errors import HloError


class Message(NamedTuple):
    text: str
    tone: Literal["note", "warning", "wrong"] = "note"


def failure(error: BaseException) -> Message:
    if isinstance(error, HloError):
        return Message(str(error), "wrong")
    frames = extract_tb(error.__traceback__)
    where = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return Message(f"A fault in hloviz{where}: {type(error).__name__}: {error}", "wrong")
