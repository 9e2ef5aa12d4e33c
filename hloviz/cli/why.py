"""hloviz why"""

from typing import Annotated

from typer import Argument, Option

from hloviz.api import why as api
from hloviz.cli import options
from hloviz.cli.output import ProgressLine, show


def why(
    path: options.PathArgument,
    name: Annotated[
        str, Argument(metavar="NAME", help="An instruction, or COMPUTATION/INSTRUCTION.")
    ],
    passes: Annotated[
        list[str] | None, Option("--passes", metavar="A,B", help="Ask only these passes, not all.")
    ] = None,
    step: options.AfterStepOption = None,
    rules: options.RulesOption = None,
    as_json: options.JsonOption = False,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Say why XLA copies, sends or does not fuse an instruction.

    Reasons that XLA recorded are kept apart from deduced ones. Then each of hloviz's own rules on
    the opcode says why it fires there or not.
    """
    with ProgressLine() as progress:
        result = api.why(
            path,
            name,
            step=step,
            module=module,
            passes=passes,
            rules=rules,
            num_partitions=num_partitions,
            replica_count=replica_count,
            progress=progress.update,
        )
    show(result, as_json)
