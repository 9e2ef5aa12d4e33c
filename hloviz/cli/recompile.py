"""hloviz recompile"""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import hloviz
from hloviz.cli import options
from hloviz.cli.output import ask, exit_status, note, show, warn


@options.with_module
def recompile(
    path: options.PathArgument,
    disable: Annotated[
        list[str] | None,
        Option("--disable", metavar="PASS", help="Without this pass; PASS:2 for its second run."),
    ] = None,
    only: Annotated[
        list[str] | None, Option("--only", metavar="A,B", help="With no other passes than these.")
    ] = None,
    flag: Annotated[
        list[str] | None, Option("--flag", metavar="NAME=VALUE", help="With this flag of XLA's.")
    ] = None,
    rules: options.RulesOption = None,
    inputs: options.InputsOption = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="DIR", help="Keep the new dump here.")
    ] = None,
    cpu: Annotated[
        bool, Option("--cpu", help="Compile a dump of another backend for the CPU.")
    ] = False,
    no_compare: Annotated[
        bool, Option("--no-compare", help="Make only the new compile, and run nothing.")
    ] = False,
    explore: Annotated[
        bool, Option("--explore", help="Step through the new compile in the explorer.")
    ] = False,
    every_row: options.AllOption = False,
    strict: options.StrictOption = False,
    as_json: options.JsonOption = False,
    jobs: options.JobsOption = None,
    **common: Any,
) -> None:
    """Compile again with the real XLA and one change, and compare result, costs and time.

    The exit status is 1 if the new compile dies or its result differs, and 3 if the results could
    not be compared.
    """
    change = {"disable": disable, "only": only, "flag": flag, "rules": rules}
    settings = {"output": output, "cpu": cpu, "compare": not no_compare, "all": every_row}
    result = ask(hloviz.recompile, path, inputs, **change, **settings, jobs=jobs, **common)
    if explore:
        warn(result.warnings)
        hloviz.explore(result.timeline)
    else:
        show(result, as_json)
    if output:
        note(f"wrote {output}")
    raise Exit(exit_status({result.status: 1}, strict))
