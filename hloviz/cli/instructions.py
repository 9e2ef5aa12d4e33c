"""The commands on one instruction: why and blame."""

from typing import Annotated, Any

from typer import Argument, Option

import hloviz
from hloviz.cli import options
from hloviz.cli.output import ask, show


@options.with_passes
def why(
    path: options.PathArgument,
    name: Annotated[
        str, Argument(metavar="NAME", help="An instruction, or COMPUTATION/INSTRUCTION.")
    ],
    passes: Annotated[
        list[str] | None, Option("--passes", metavar="A,B", help="Ask only these passes, not all.")
    ] = None,
    step: options.AfterStepOption = None,
    as_json: options.JsonOption = False,
    **common: Any,
) -> None:
    """Say why XLA copies, sends or does not fuse an instruction.

    Reasons that XLA recorded are kept apart from deduced ones. Then each of hloviz's own rules on
    the opcode says why it fires there or not.
    """
    show(ask(hloviz.why, path, name, passes=passes, step=step, **common), as_json)


@options.with_passes
def blame(
    path: options.PathArgument,
    name: Annotated[
        str,
        Argument(metavar="NAME", help="An instruction, COMPUTATION/INSTRUCTION, or FILE:LINE."),
    ],
    step: Annotated[
        int | None,
        Option("--step", metavar="N", min=0, help="NAME is as after step N, not as at last."),
    ] = None,
    as_json: options.JsonOption = False,
    **common: Any,
) -> None:
    """Say where an instruction came from and where it went, or what a source line led to."""
    show(ask(hloviz.blame, path, name, step=step, **common), as_json)
