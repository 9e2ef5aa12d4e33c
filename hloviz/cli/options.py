"""The arguments and options that several commands share."""

import os
from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

Command = Callable[..., None]


def _output_path(text: str) -> Path:
    """A `Path` forgets a closing slash, and the directory that was meant would become a file."""
    if text.endswith("/") and not os.path.isdir(text):
        raise BadParameter(f"there is no directory {text}. Make it first")
    return Path(text)


PathArgument = Annotated[
    str,
    Argument(
        metavar="PATH",
        help="An HLO file (also .gz, or - for standard input), an XLA dump, or a profile.",
        show_default=False,
    ),
]
RulesOption = Annotated[
    list[Path] | None,
    Option("--rules", metavar="FILE.py", help="Your own rules. The file is run as Python."),
]
AfterStepOption = Annotated[
    int | None,
    Option("--step", metavar="N", min=0, help="Ask after step N of hloviz steps."),
]
DeviceOption = Annotated[
    str | None,
    Option(
        "--device",
        metavar="NAME",
        help="Predict time for this device, such as h100 or v5e, or for the one in a .toml file.",
    ),
]
AllOption = Annotated[bool, Option("--all", help="List every row, not only what fits a screen.")]
ProfileOption = Annotated[
    str | None,
    Option("--profile", metavar="PROFILE", help="Take time from this profile of the same compile."),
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
        parser=_output_path,
        help="Save the inputs of the finding, for --inputs.",
    ),
]
JobsOption = Annotated[
    int | None,
    Option(
        "-j",
        "--jobs",
        metavar="N",
        min=1,
        max=256,
        help="Processes to use on a large dump. By default, the cores that are free.",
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

_WHICH = "Where PATH holds several modules: a part of one's name, or its number."
_PASSES = "The passes to run on a file. See hloviz passes."
_COUNT = Annotated[int | None, Option(metavar="N", min=1, help="Overrides the module's own count.")]


def _adding(**shared: object) -> Callable[[Command], Command]:
    """Makes a decorator that gives a command these options, which it takes as `**common`."""

    def decorate(command: Command) -> Command:
        *own, _ = (found := signature(command)).parameters.values()
        added = (
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in shared.items()
            if name not in found.parameters
        )
        vars(command)["__signature__"] = found.replace(parameters=[*own, *added])
        return command

    return decorate


_OF_MODULE = {
    "module": Annotated[str | None, Option("--module", metavar="NAME", help=_WHICH)],
    "num_partitions": _COUNT,
    "replica_count": _COUNT,
}
with_module = _adding(**_OF_MODULE)
with_passes = _adding(
    passes=Annotated[list[str] | None, Option("--passes", metavar="A,B", help=_PASSES)],
    rules=RulesOption,
    **_OF_MODULE,
    jobs=JobsOption,
)
