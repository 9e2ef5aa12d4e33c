"""Finds the step that leaves a module ill-typed for good.

XLA does not verify every snapshot, and some passes leave work to the next. A module that it does
reject ends the compile, so that one is the last of its dump too.
"""

from hloviz_core.analysis.verify import Problem, verify
from hloviz_core.bisect.execution import first_bad_step
from hloviz_core.check.verdict import Verdict
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.ir import Module
from hloviz_core.progress import Progress


def lasting_type_error(
    history: History, last: Module, progress: Progress
) -> tuple[StepRecord, Verdict] | None:
    """The step from which on every snapshot is ill-typed, unless the first one already is."""
    if not _problems(last) or _problems(history.source.initial):
        return None
    cursor = HistoryCursor(history, last.copy(), len(history.steps))
    end = cursor.position
    while (step := cursor.last_step) and _problems(cursor.module):
        end = step.number
        cursor.seek(history.pass_of(step)[0].number - 1, progress)
    step, _ = first_bad_step(
        history, lambda module: bool(_problems(module)), progress, cursor.position, end
    )
    cursor.seek(step.number)
    reason = f"{step.pass_name} leaves an ill-typed module: {_problems(cursor.module)[0]}"
    return step, Verdict("differs", reason, evidence="structure")


def is_ill_typed(history: History) -> bool:
    """Whether a dump's last snapshot is, which this tells without making the steps."""
    source = history.source
    return isinstance(source, DumpSource) and bool(_problems(source.dump.final(source.module.name)))


def _problems(module: Module) -> list[Problem]:
    """The verifier's problems, without those that XLA is known to make on purpose.

    On a GPU, layout normalization leaves a scatter's axes unsorted, and a dump may stop there.
    """
    return [each for each in verify(module) if not _is_unsorted_scatter(module, each)]


def _is_unsorted_scatter(module: Module, problem: Problem) -> bool:
    home = module.computations.get(problem.computation)
    instruction = home and home.instructions.get(problem.instruction)
    return bool(instruction and instruction.opcode == "scatter" and "ascending" in problem.message)
