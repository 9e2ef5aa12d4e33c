"""hloviz diff"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hloviz.api import diff as api
from hloviz.cli import options
from hloviz.cli.output import FINDING, ProgressLine, note, show, warn


def diff(
    a: Annotated[str, Argument(metavar="A", help="An HLO file or an XLA dump.")],
    b: Annotated[str, Argument(metavar="B", help="Another.")],
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="OUT.svg", help="Also draw it, as .svg, .png or .dot."),
    ] = None,
    explore: Annotated[
        bool, Option("--explore", help="Step through the difference in the explorer.")
    ] = False,
    as_json: options.JsonOption = False,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Compare two compiles or modules: flags, costs by source line, and where they part.

    Structure is compared whatever the names. The exit status is 1 if it differs.
    """
    with ProgressLine() as progress:
        result = api.diff(
            a,
            b,
            output=output,
            module=module,
            num_partitions=num_partitions,
            replica_count=replica_count,
            progress=progress.update,
        )
    if explore:
        from hloviz.tui.explore import explore as open_explorer

        warn(result.warnings)
        open_explorer(result.timeline())
    else:
        show(result, as_json)
    if output:
        note(f"wrote {output}")
    if not result.equal:
        raise Exit(FINDING)
