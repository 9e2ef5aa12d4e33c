"""hloviz opt"""

from itertools import islice
from typing import Annotated

from typer import Option

from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.checking import (
    Audit,
    CheckOption,
    headline,
    refuse_without_check,
    walking,
)
from hloviz.cli.output import ProgressLine, note, warn, write_module
from hloviz_core.files import check_destination
from hloviz_core.history.timeline import HistoryCursor


def opt(
    path: options.PathArgument,
    passes: options.PassesOption = None,
    steps: Annotated[
        int | None, Option("--steps", metavar="N", min=0, help="Stop after this many steps.")
    ] = None,
    output: options.OutputOption = None,
    check: CheckOption = False,
    inputs: options.InputsOption = None,
    witness: options.WitnessOption = None,
    strict: options.StrictOption = False,
    rules: options.RulesOption = None,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Print the module after the passes, or after the first N steps.

    With --check, each verdict other than same goes to standard error, and the exit status is 1 if
    a step differs, else 3 if one could not be checked. The module is written either way.
    """
    refuse_without_check(check, inputs=inputs, witness=witness, strict=strict)
    for written in (output, witness):
        check_destination(written, path, inputs, *(rules or ()))
    history = Input(
        path, module, num_partitions, replica_count, passes, rules, on_warnings=warn
    ).history()
    audit = Audit(history, inputs) if check else None
    timeline = HistoryCursor(history)
    with walking(history, audit.counts if audit else None), ProgressLine() as progress:
        for step in islice(timeline, steps):
            progress.update(f"step {step.number:,}, {step.pass_name}")
            if audit and (verdict := audit.check(timeline.module, step)).status != "same":
                progress.clear()
                note("\n  ".join([headline(step), *verdict.lines()]))
    if steps is not None and timeline.position < steps:
        warn([f"--steps is {steps}, but the passes end after {timeline.position}"])
    write_module(timeline.module, output)
    if audit:
        audit.finish(witness, strict)
