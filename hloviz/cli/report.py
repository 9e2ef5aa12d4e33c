"""hloviz report"""

from typing import Annotated

from typer import Option

from hloviz.api.report import report as make_report
from hloviz.cli import options
from hloviz.cli.drawing import CheckOption, ExpandOption, deliver
from hloviz.cli.output import ProgressLine, warn
from hloviz_core.files import check_destination


def report(
    path: options.PathArgument,
    output: options.OutputOption = None,
    passes: options.PassesOption = None,
    only_pass: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Show only these passes. NAME:2 is the second run of one."),
    ] = None,
    only_findings: Annotated[
        bool, Option("--only-findings", help="Show only steps that are differs or inexact.")
    ] = False,
    max_steps: Annotated[
        int | None, Option(metavar="N", min=1, help="The most to show. By default, all.")
    ] = None,
    expand_fusions: ExpandOption = False,
    check: CheckOption = True,
    inputs: options.InputsOption = None,
    module: options.ModuleOption = None,
    rules: options.RulesOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Write the timeline as one offline HTML page: each step with its picture, diff and verdict."""
    check_destination(output, path, inputs, *(rules or ()))
    with ProgressLine() as progress:
        result = make_report(
            path,
            only_pass=only_pass,
            only_findings=only_findings,
            max_steps=max_steps,
            expand_fusions=expand_fusions,
            check=check,
            inputs=inputs,
            module=module,
            passes=passes,
            rules=rules,
            num_partitions=num_partitions,
            replica_count=replica_count,
            progress=progress.update,
        )
    warn(result.warnings)
    deliver(result.html.encode(), output, f" ({result})")
