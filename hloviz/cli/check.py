"""hloviz check"""

from typing import Annotated

from typer import Argument, Exit

from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.checking import WitnessOption, exit_status, read_inputs, save_witness
from hloviz.cli.output import print_json, refuse_overwriting, warn
from hloviz_core.check.checker import check_modules
from hloviz_core.errors import HloError


def check(
    before: Annotated[str, Argument(metavar="BEFORE", help="An HLO file, or an XLA dump.")],
    after: Annotated[str, Argument(metavar="AFTER", help="Another, with the same parameters.")],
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
    if before == after == "-":
        raise HloError("standard input can be only one of the two modules")
    refuse_overwriting(witness, before, after, inputs)
    old, new = (
        Input(p, module, num_partitions, replica_count, on_warnings=warn).module()
        for p in (before, after)
    )
    verdict = check_modules(old, new, read_inputs(inputs))
    if as_json:
        print_json(verdict.as_json())
    else:
        print(verdict)
    save_witness(verdict, witness)
    raise Exit(exit_status({verdict.status: 1}, strict))
