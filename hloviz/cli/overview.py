"""hloviz overview"""

from typing import Annotated

from typer import Option

from hloviz.api import overview as api
from hloviz.cli import options
from hloviz.cli.output import ProgressLine, show


def overview(
    path: options.PathArgument,
    top: Annotated[int, Option("--top", metavar="N", min=0, help="How many steps to list.")] = 8,
    passes: options.PassesOption = None,
    rules: options.RulesOption = None,
    as_json: options.JsonOption = False,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Show what each pass did to FLOPs, memory, collectives, copies, kernels and precision.

    Then come the steps that changed these costs the most, and any waste in the last module.
    """
    with ProgressLine() as progress:
        result = api.overview(
            path,
            top=top,
            module=module,
            passes=passes,
            rules=rules,
            num_partitions=num_partitions,
            replica_count=replica_count,
            progress=progress.update,
        )
    show(result, as_json)
