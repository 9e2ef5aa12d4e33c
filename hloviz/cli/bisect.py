"""hloviz bisect"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from hloviz.api import bisect as api
from hloviz.cli import options
from hloviz.cli.checking import INTERRUPTED, WitnessOption, exit_status
from hloviz.cli.output import ProgressLine, note, show


def bisect(
    path: options.PathArgument,
    inputs: options.InputsOption = None,
    jobs: Annotated[
        int,
        Option("-j", "--jobs", metavar="N", min=1, max=256, help="Accepted, and has no effect."),
    ] = 1,
    with_xla: Annotated[
        bool, Option("--with-xla", help="Also compile and run with the installed jaxlib.")
    ] = False,
    svg: Annotated[
        Path | None, Option("--svg", metavar="OUT.svg", help="Draw the step that is found.")
    ] = None,
    pair: Annotated[
        Path | None,
        Option("--pair", metavar="DIR", help="Write a small before.hlo, after.hlo and inputs.npz."),
    ] = None,
    witness: WitnessOption = None,
    strict: options.StrictOption = False,
    as_json: options.JsonOption = False,
    passes: options.PassesOption = None,
    rules: options.RulesOption = None,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Find the first step that changes the result: one that differs, else is inexact.

    Without --module, every module of a dump is searched, largest first.
    On a file of HLO, the steps are those of hloviz's own passes.

    The exit status is 1 if a step differs, and 3 if nothing is found but some could not be checked.
    """
    try:
        with ProgressLine() as line:
            result = api.bisect(
                path,
                inputs,
                with_xla=with_xla,
                svg=svg,
                pair=pair,
                witness=witness,
                passes=passes,
                rules=rules,
                module=module,
                num_partitions=num_partitions,
                replica_count=replica_count,
                progress=line.update,
            )
    except KeyboardInterrupt as interrupt:
        note(getattr(interrupt, "__notes__", ["interrupted"])[0])
        raise Exit(INTERRUPTED) from None
    show(result, as_json)
    for each in result.notes:
        note(each)
    raise Exit(exit_status({result.status: 1}, strict))
