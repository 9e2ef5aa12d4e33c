"""hloviz collectives"""

from hloviz.api import collectives as api
from hloviz.cli import options
from hloviz.cli.output import ProgressLine, show


def collectives(
    path: options.PathArgument,
    step: options.AfterStepOption = None,
    passes: options.PassesOption = None,
    rules: options.RulesOption = None,
    as_json: options.JsonOption = False,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Show what moves between devices: how much, how often, over which mesh axes, and why."""
    with ProgressLine() as progress:
        result = api.collectives(
            path,
            step=step,
            module=module,
            passes=passes,
            rules=rules,
            num_partitions=num_partitions,
            replica_count=replica_count,
            progress=progress.update,
        )
    show(result, as_json)
