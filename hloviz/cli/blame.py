"""hloviz blame"""

from typing import Annotated

from typer import Argument, Option

from hloviz.api import blame as api
from hloviz.cli import options
from hloviz.cli.output import ProgressLine, show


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
    passes: options.PassesOption = None,
    rules: options.RulesOption = None,
    as_json: options.JsonOption = False,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Say where an instruction came from and where it went, or what a source line led to."""
    with ProgressLine() as progress:
        result = api.blame(
            path,
            name,
            step=step,
            passes=passes,
            rules=rules,
            module=module,
            num_partitions=num_partitions,
            replica_count=replica_count,
            progress=progress.update,
        )
    show(result, as_json)
