"""hloviz check"""

from typing import Annotated

from typer import Argument, Exit

from hloviz.api import check as api
from hloviz.cli import options
from hloviz.cli.checking import WitnessOption, exit_status
from hloviz.cli.output import note, show


def check(
    before: Annotated[str, Argument(metavar="BEFORE", help="An HLO file, or an XLA dump.")],
    after: Annotated[str, Argument(metavar="AFTER", help="Another, or its partitioned form.")],
    inputs: options.InputsOption = None,
    witness: WitnessOption = None,
    strict: options.StrictOption = False,
    as_json: options.JsonOption = False,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Say whether two modules compute the same: same, inexact, differs or unchecked.

    The exit status is 1 if they differ, and 3 if they could not be compared.
    """
    result = api.check(
        before,
        after,
        inputs,
        witness=witness,
        module=module,
        num_partitions=num_partitions,
        replica_count=replica_count,
    )
    show(result, as_json)
    for each in result.notes:
        note(each)
    raise Exit(exit_status({result.status: 1}, strict))
