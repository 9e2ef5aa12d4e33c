"""The commands that look for a changed result: check and bisect."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import hloviz
from hloviz.cli import options
from hloviz.cli.output import ask, exit_status, show


@options.with_module
def check(
    before: Annotated[str, Argument(metavar="BEFORE", help="An HLO file, or an XLA dump.")],
    after: Annotated[str, Argument(metavar="AFTER", help="Another, or its partitioned form.")],
    inputs: options.InputsOption = None,
    witness: options.WitnessOption = None,
    strict: options.StrictOption = False,
    as_json: options.JsonOption = False,
    **common: Any,
) -> None:
    """Say whether two modules compute the same: same, inexact, differs or unchecked.

    The exit status is 1 if they differ, and 3 if they could not be compared.
    """
    result = hloviz.check(before, after, inputs, witness=witness, **common)
    show(result, as_json, result.notes)
    raise Exit(exit_status({result.status: 1}, strict))


@options.with_passes
def bisect(
    path: options.PathArgument,
    inputs: options.InputsOption = None,
    exact: Annotated[
        bool, Option("--exact", help="With inputs, a change in any bit is a finding.")
    ] = False,
    with_xla: Annotated[
        bool, Option("--with-xla", help="Also compile and run with the installed jaxlib.")
    ] = False,
    svg: Annotated[
        Path | None, Option("--svg", metavar="OUT.svg", help="Draw the step that is found.")
    ] = None,
    pair: Annotated[
        Path | None,
        Option("--pair", metavar="DIR", help="Write small modules, a script and a bug report."),
    ] = None,
    witness: options.WitnessOption = None,
    strict: options.StrictOption = False,
    as_json: options.JsonOption = False,
    **common: Any,
) -> None:
    """Find the first step that changes the result: one that differs, else is inexact.

    Without --module, every module of a dump is searched, largest first.
    On a file of HLO, the steps are those of hloviz's own passes.

    If XLA died, it says in which pass.

    The exit status is 1 if a step differs or XLA died, and 3 if nothing is found but some could
    not be checked.
    """
    from hloviz.api.questions.bisect import Interrupted

    files = {"svg": svg, "pair": pair, "witness": witness}
    try:
        result = ask(hloviz.bisect, path, inputs, exact=exact, with_xla=with_xla, **files, **common)
    except Interrupted as interrupt:
        show(interrupt.known, as_json)
        raise KeyboardInterrupt from None
    show(result, as_json, result.notes)
    found = [result.status, *([result.finding.verdict.status] if result.finding else [])]
    raise Exit(exit_status(dict.fromkeys(found, 1), strict or exact))
