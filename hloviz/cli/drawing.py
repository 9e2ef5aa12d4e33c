"""What `hloviz svg` and `hloviz report` share."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from hloviz.cli.output import note
from hloviz_core.files import write_whole

CheckOption = Annotated[
    bool, Option("--check/--no-check", help="Check each step that is drawn, and show its verdict.")
]
ExpandOption = Annotated[bool, Option("--expand-fusions", help="Draw the body of each fusion.")]


def deliver(content: bytes, output: Path | None, about: str = "") -> None:
    """Writes to the file or to standard output, and says which file it wrote or replaced."""
    if output is None or str(output) == "-":
        sys.stdout.buffer.write(content)
        return
    verb = "replaced" if output.is_file() else "wrote"
    write_whole(output, content)
    note(f"{verb} {output}{about}")
