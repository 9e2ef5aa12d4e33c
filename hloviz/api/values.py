"""The values that the instructions of a module take, for the explorer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from hloviz_core.history.timeline import History
from hloviz_core.ir import Module
from hloviz_core.progress import Progress, no_progress

if TYPE_CHECKING:
    from hloviz_core.interpret.arrays import Array
    from hloviz_core.interpret.summary import ValueSummary


def values(
    history: History,
    module: Module,
    inputs: Mapping[str, Array] | None = None,
    progress: Progress = no_progress,
) -> Mapping[tuple[str, str], ValueSummary]:
    """Runs one of the history's modules, and sums up each instruction, by computation and name.

    `inputs` are global arrays, named as the first module's parameters; without them the run is
    seeded. Instructions that the result does not need, and those of reducers, are left out.
    Raises `HloError` where the module cannot run within the budget.
    """
    from hloviz_core.history.execution import Execution

    return Execution.of(history, inputs, progress=progress).summaries(module)
