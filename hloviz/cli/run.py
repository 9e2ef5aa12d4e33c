"""hloviz run"""

import math
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.output import note, print_json, refuse_overwriting, warn
from hloviz_core.analysis.devices import device_counts
from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import Array, leaves, literal_text, working
from hloviz_core.interpret.inputs import arguments_from, named_leaves, numbered
from hloviz_core.interpret.machine import Budget, OverBudget, evaluate
from hloviz_core.interpret.npz import read_npz, write_npz
from hloviz_core.ir import Shape
from hloviz_core.words import counted

_SHOWN_WHOLE = 64
_SHOWN_OF_MANY = 8

_ResultsOption = Annotated[
    Path | None,
    Option("-o", "--output", metavar="OUT.npz", help="Save the results as arr_0, arr_1, ..."),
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
    budget: _BudgetOption = 1,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Evaluate the module in numpy, on seeded inputs unless --inputs gives some.

    Name the arrays in IN.npz as the parameters are, or arr_0, arr_1, ... as np.savez does.
    An array with an extra leading axis gives each device its own value.
    """
    refuse_overwriting(output, path, inputs)
    chosen = Input(path, module, num_partitions, replica_count, on_warnings=warn).module()
    limits, entry, arguments = Budget().scaled(budget), chosen.entry, None
    try:
        if inputs is not None:
            arguments = arguments_from(read_npz(inputs, limits), entry.parameters)
        value = evaluate(chosen, arguments, limits)
    except OverBudget as error:
        raise HloError(f"{error}. --budget N allows N times as much") from error
    seeded = inputs is None and bool(entry.parameters)
    if seeded:
        note("note: the inputs are seeded. Give your own with --inputs IN.npz")

    named = zip(named_leaves(entry.root.name, entry.root.shape), leaves(value), strict=True)
    results = [(name, shape, array) for (name, shape), array in named if shape.is_array]
    if output is not None:
        write_npz(output, numbered(array for _, _, array in results))
    if json:
        devices = device_counts(chosen)._asdict()
        print_json({"results": [_as_json(*each) for each in results], "seeded": seeded, **devices})
    elif output is None:
        for each in results:
            _print(*each)
    else:
        note(f"wrote {counted(len(results), 'array')} to {output}")


def _print(name: str, shape: Shape, array: Array) -> None:
    if array.ndim == shape.rank:
        print(f"{name} = {shape.without_layout} {_brief(array)}")
        return
    print(f"{name} = {shape.without_layout}")
    for device in range(len(array)):
        print(f"  device {device}: {_brief(array[device, ...])}")


def _brief(array: Array) -> str:
    if array.size <= _SHOWN_WHOLE:
        return literal_text(array) if array.size else "{}"
    text = f"{literal_text(array.reshape(-1)[:_SHOWN_OF_MANY])[:-1]}, ...}}"
    values = working(array)
    if values.dtype.kind not in "iuf":
        return text
    nans = np.isnan(values)
    if len(numbers := array[~nans]):
        ends = (numbers[find(values[~nans]), ...] for find in (np.argmin, np.argmax))
        text += " from {} to {}".format(*map(literal_text, ends))
    return text + (f", {nans.sum():,} NaN" if nans.any() else "")


def _as_json(name: str, shape: Shape, array: Array) -> dict[str, object]:
    return {
        "name": name,
        "type": shape.element_type,
        "dims": list(array.shape),
        "by_device": array.ndim > shape.rank,
        "values": list(map(_json_number, working(array).ravel().tolist())),
    }


def _json_number(value: complex) -> object:
    """JSON has no complex numbers, infinities or NaN."""
    if isinstance(value, complex):
        return [_json_number(value.real), _json_number(value.imag)]
    return value if math.isfinite(value) else str(value)
