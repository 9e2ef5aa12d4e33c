"""hloviz run"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from hloviz.api import first_nan as first_nan_api
from hloviz.api import run as api
from hloviz.cli import options
from hloviz.cli.output import FINDING, ProgressLine, note, show, warn
from hloviz_core.errors import HloError
from hloviz_core.files import check_destination, check_npz_destination
from hloviz_core.words import counted

_ResultsOption = Annotated[
    Path | None,
    Option("-o", "--output", metavar="OUT.npz", help="Save the results as arr_0, arr_1, ..."),
]
_FirstNanOption = Annotated[
    bool,
    Option("--first-nan", help="Find the instruction that makes the first NaN or infinity."),
]
_BudgetOption = Annotated[
    int,
    Option(
        "--budget",
        metavar="N",
        min=1,
        help="Allow N times the usual memory, work, loop iterations and devices.",
        show_default=False,
    ),
]


def run(
    path: options.PathArgument,
    inputs: options.InputsOption = None,
    output: _ResultsOption = None,
    json: options.JsonOption = False,
    first_nan: _FirstNanOption = False,
    budget: _BudgetOption = 1,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Evaluate the module in numpy, on seeded inputs unless --inputs gives some.

    Name the arrays in IN.npz as the parameters are, or arr_0, arr_1, ... as np.savez does.
    An array with an extra leading axis gives each device its own value.

    With --first-nan, the exit status is 1 if a NaN or an infinity reaches a result.
    """
    if output is not None:
        if first_nan:
            raise HloError("--first-nan saves no results. Leave out -o")
        check_destination(output, path, inputs)
        check_npz_destination(output)
    question = first_nan_api.first_nan if first_nan else api.run
    with ProgressLine() as line:
        result = question(
            path,
            inputs,
            budget=budget,
            module=module,
            num_partitions=num_partitions,
            replica_count=replica_count,
            progress=line.update,
        )
    if result.seeded:
        note("note: the inputs are seeded. Give your own with --inputs IN.npz")
    if isinstance(result, api.Evaluation) and output is not None:
        result.save(output)
        if not json:
            warn(result.warnings)
            note(f"wrote {counted(len(result.results), 'array')} to {output}")
            return
    show(result, json)
    if isinstance(result, first_nan_api.FirstNan) and result.first_nan:
        raise Exit(FINDING)
