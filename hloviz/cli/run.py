"""hloviz run"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import hloviz
from hloviz.api.questions.first_nan import FirstNan
from hloviz.api.questions.run import Evaluation
from hloviz.cli import options
from hloviz.cli.output import FINDING, ask, input_of, note, show, warn
from hloviz_core.errors import HloError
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


@options.with_module
def run(
    path: options.PathArgument,
    inputs: options.InputsOption = None,
    output: _ResultsOption = None,
    as_json: options.JsonOption = False,
    first_nan: _FirstNanOption = False,
    budget: _BudgetOption = 1,
    jobs: options.JobsOption = None,
    **common: Any,
) -> None:
    """Evaluate the module in numpy, on seeded inputs unless --inputs gives some.

    Name the arrays in IN.npz as the parameters are, or arr_0, arr_1, ... as np.savez does.
    An array with an extra leading axis gives each device its own value.

    With --first-nan, the exit status is 1 if a NaN or an infinity reaches a result.
    """
    if first_nan and output is not None:
        raise HloError("--first-nan saves no results. Leave out -o")
    input_of(path, **common).npz_destination(output, inputs)
    question: Callable[..., Evaluation | FirstNan] = (
        partial(hloviz.first_nan, jobs=jobs) if first_nan else hloviz.run
    )
    result = ask(question, path, inputs, budget=budget, **common)
    if result.seeded:
        note("note: --inputs IN.npz gives your own inputs, in place of seeded ones")
    if isinstance(result, Evaluation) and output is not None:
        result.save(output)
        if not as_json:
            warn(result.warnings)
            note(f"wrote {counted(len(result.results), 'array')} to {output}")
            return
    show(result, as_json)
    if isinstance(result, FirstNan) and result.first_nan:
        raise Exit(FINDING)
