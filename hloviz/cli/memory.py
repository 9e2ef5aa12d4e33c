"""hloviz memory"""

from pathlib import Path
from typing import Annotated

from typer import Option

from hloviz.api import memory as api
from hloviz.cli import options
from hloviz.cli.output import ProgressLine, note, show


def memory(
    path: options.PathArgument,
    step: options.AfterStepOption = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="OUT.svg", help="Also save the plot.")
    ] = None,
    passes: options.PassesOption = None,
    rules: options.RulesOption = None,
    as_json: options.JsonOption = False,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Show the peak memory, what is alive then, and what became of each donation.

    The figures are XLA's own for a dump's last module, and otherwise an estimate.
    """
    with ProgressLine() as progress:
        result = api.memory(
            path,
            step=step,
            output=output,
            module=module,
            passes=passes,
            rules=rules,
            num_partitions=num_partitions,
            replica_count=replica_count,
            progress=progress.update,
        )
    show(result, as_json)
    if output:
        note(f"wrote {output}")
