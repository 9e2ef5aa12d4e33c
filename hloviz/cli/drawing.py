"""What `hloviz svg` and `hloviz report` share."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from hloviz.api import pass_steps
from hloviz.cli.output import ProgressLine, note
from hloviz_core.files import write_whole
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import HistoryCursor

CheckOption = Annotated[
    bool, Option("--check/--no-check", help="Check each step that is drawn, and show its verdict.")
]
ExpandOption = Annotated[bool, Option("--expand-fusions", help="Draw the body of each fusion.")]


def steps_of(  # OLD NAME
    cursor: HistoryCursor, passes: Sequence[str], progress: ProgressLine
) -> Iterator[StepRecord]:
    return pass_steps.steps_of(cursor, passes, progress.update)


def deliver(content: bytes, output: Path | None, about: str = "") -> None:
    """Writes to the file or to standard output, and says which file it wrote or replaced."""
    if output is None or str(output) == "-":
        sys.stdout.buffer.write(content)
        return
    verb = "replaced" if output.is_file() else "wrote"
    write_whole(output, content)
    note(f"{verb} {output}{about}")
