"""The arguments and options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from hloviz_core.errors import HloError
from hloviz_core.files import check_npz_destination


def _output_path(text: str) -> Path:
    """A `Path` forgets a closing slash, and the directory that was meant would become a file."""
    if text.endswith("/") and not os.path.isdir(text):
        raise BadParameter(f"there is no directory {text}. Make it first")
    return Path(text)


def _npz_path(text: str) -> Path:
    path = _output_path(text)
    try:
        check_npz_destination(path)
    except HloError as error:
        raise BadParameter(str(error)) from None
    return path


PathArgument = Annotated[
    str,
    Argument(
        metavar="PATH",
        help="An HLO file (also .gz, or - for standard input), or an XLA dump.",
        show_default=False,
    ),
]
ModuleOption = Annotated[
    str | None,
    Option(
        "--module",
        metavar="NAME",
        help="Where PATH holds several modules: a part of one's name, or its number.",
    ),
]
PassesOption = Annotated[
    list[str] | None,
    Option("--passes", metavar="A,B", help="The passes to run on a file. See hloviz passes."),
]
RulesOption = Annotated[
    list[Path] | None,
    Option("--rules", metavar="FILE.py", help="Your own rules. The file is run as Python."),
]
NumPartitionsOption = Annotated[
    int | None,
    Option("--num-partitions", metavar="N", min=1, help="Overrides the module's own count."),
]
ReplicaCountOption = Annotated[
    int | None,
    Option("--replica-count", metavar="N", min=1, help="Overrides the module's own count."),
]
AfterStepOption = Annotated[
    int | None,
    Option("--step", metavar="N", min=0, help="Ask after step N of hloviz steps."),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
StrictOption = Annotated[bool, Option("--strict", help="Count inexact as a finding.")]
InputsOption = Annotated[
    Path | None, Option("--inputs", metavar="IN.npz", help="The arguments of the module.")
]
WitnessOption = Annotated[
    Path | None,
    Option(
        "--witness",
        metavar="OUT.npz",
        parser=_npz_path,
        help="Save the inputs of the finding, for --inputs.",
    ),
]
OutputOption = Annotated[
    Path | None,
    Option(
        "-o",
        "--output",
        metavar="OUT",
        parser=_output_path,
        help="Write here, not to standard output.",
    ),
]
