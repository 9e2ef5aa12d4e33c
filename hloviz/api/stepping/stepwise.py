"""Questions about one step or instruction at a time, for a caller that asks many of them.

The engine's parts are imported when first needed, so that opening a history waits for none.
"""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, TypeAlias

from hloviz.api.stepping.compiled import END, CompiledModule
from hloviz.api.stepping.opened import is_dump
from hloviz.api.targets.device import Device, timer_for
from hloviz.api.targets.target import Input
from hloviz.api.targets.timeline import Timeline
from hloviz_core.analysis.verify import verify_in_parts
from hloviz_core.check.verdict import Verdict
from hloviz_core.cost.durations import in_seconds
from hloviz_core.cost.table import ChargeTable
from hloviz_core.cost.work import Amounts
from hloviz_core.errors import HloError
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import FAR, History, HistoryCursor
from hloviz_core.ir import EXTERNAL, Computation, Instruction, Module
from hloviz_core.match.correspondence import Place
from hloviz_core.progress import Progress
from hloviz_core.provenance.costs import ChargedCursor

if TYPE_CHECKING:
    from hloviz_core.history.verdicts import StepChecker
    from hloviz_core.interpret.arrays import Array
    from hloviz_core.interpret.summary import ValueSummary
    from hloviz_core.provenance.queries import Provenance

ModuleValues: TypeAlias = "Mapping[tuple[str, str], ValueSummary] | str"
"""Each instruction's values by computation and name, or the reason why the module did not run."""

_KEPT_RUNS = 4


class HistoryQueries:
    """Keeps what one answer about a history learnt, for the next."""

    def __init__(
        self, history: History, inputs: Mapping[str, Array] | None = None, device: Device = None
    ) -> None:
        self.history, self.inputs, self.device = history, inputs, device
        self.compiled = CompiledModule(history, inputs)  # for a dump
        self._runs: dict[int, ModuleValues] = {}  # by position, the oldest first
        self._run_lock = Lock()
        self._is_closed = False

    def watch(self, progress: Progress) -> None:
        """Reports to `progress` while a step is made. It must not raise."""

        def unless_closed(activity: str) -> None:
            progress(activity)
            if self._is_closed:
                raise HloError("this history is closed")

        if hasattr(self.history.source, "progress"):
            self.history.source.progress = unless_closed

    def close(self) -> None:
        """Ends the making of a dump's steps for good, and waits until its processes have gone."""
        if is_dump(self.history) and not self.history.complete:
            self._is_closed = True
            self.history.close()

    @cached_property
    def processes(self) -> int:
        """How many make the steps, and can check them. With 1 it is this process itself."""
        return getattr(self.history.source, "processes", 1)

    def timeline(self) -> Timeline:
        """A new timeline at the input, for the API's other functions."""
        return Timeline(self.history, self.inputs)

    def charged_cursor(self) -> ChargedCursor:
        """A new cursor at the input, whose table has time if a device is known."""
        return ChargedCursor(self.history, timer=timer_for(Input(self.timeline()), self.device))

    @cached_property
    def provenance(self) -> Provenance:
        from hloviz_core.provenance.queries import Provenance

        return Provenance(self.history)

    def problems(self, progress: Progress) -> dict[Place, list[str]]:
        """What the verifier finds wrong with each instruction of the input."""
        found: dict[Place, list[str]] = {}
        for problems in verify_in_parts(self.history.source.initial.copy()):
            progress("")
            for computation, instruction, message in problems:
                found.setdefault(Place(computation, instruction), []).append(message)
        return found

    def verdict(self, module_after: Module, step: StepRecord, progress: Progress) -> Verdict:
        """Checks a step. Only one thread may call this."""
        return self._checker.check(module_after, step, progress)

    def judged(
        self, steps: Sequence[StepRecord], progress: Progress
    ) -> Generator[tuple[StepRecord, Verdict]]:
        """Checks many steps in order, in other processes where it can."""
        from hloviz_core.history.verdicts import judged_steps

        return judged_steps(self.history, steps, self.inputs, progress)

    def witness_inputs(
        self, module_after: Module, step: StepRecord, progress: Progress
    ) -> Mapping[str, Array]:
        """Checks a step again, and returns the inputs that show its finding."""
        anew = HistoryQueries(self.history, self.inputs)
        witness = anew.verdict(module_after, step, progress).witness
        if witness is None or witness.case is None:
            raise HloError("This witness has no inputs to save.")
        return witness.case.arguments()

    def values(self, position: int, progress: Progress) -> ModuleValues:
        """Runs the module at a position on the inputs, within the run budget.

        Instructions that the result does not need, and those of reducers, are left out.
        """
        from hloviz_core.bisect.execution import Execution

        with self._run_lock:
            if (found := self._runs.pop(position, None)) is None:
                module = self._module_to_run(position, progress)
                try:
                    execution = Execution.of(self.history, self.inputs, progress=progress)
                    found = execution.summaries(module)
                except HloError as error:
                    found = error.cause
            self._runs[position] = found
            if len(self._runs) > _KEPT_RUNS:
                del self._runs[next(iter(self._runs))]
            return found

    def _module_to_run(self, position: int, progress: Progress) -> Module:
        if position == END:
            return self.compiled.read(progress)
        self._run_cursor.seek(position, progress)
        return self._run_cursor.module

    @cached_property
    def _run_cursor(self) -> HistoryCursor:
        return HistoryCursor(self.history)

    @cached_property
    def _checker(self) -> StepChecker:
        from hloviz_core.history.verdicts import StepChecker

        return StepChecker(self.history, self.inputs)


def is_far(cursor: HistoryCursor, position: int) -> bool:
    """Whether a position is reached sooner from one of a dump's snapshots than from the cursor."""
    return is_dump(cursor.history) and abs(position - cursor.position) > FAR


def moved(cursor: HistoryCursor, position: int, progress: Progress) -> HistoryCursor:
    """Moves the cursor to a step that is made, or returns a new one there if that is far."""
    if is_far(cursor, position):
        return HistoryCursor(cursor.history, cursor.history.module_at(position, progress), position)
    cursor.seek(position, progress)
    return cursor


def counterparts(steps: Sequence[StepRecord], place: Place) -> tuple[Place | None, Place | None]:
    """What holds an instruction's value before these steps, and after. None where nothing does."""
    return _followed(steps[::-1], place, is_forward=False), _followed(steps, place, is_forward=True)


def _followed(steps: Sequence[StepRecord], place: Place, is_forward: bool) -> Place | None:
    for step in steps:
        rewrite, home = step.rewrite, step.rewrite.computation
        edit, links = rewrite.delta.edit_in(place.computation), rewrite.correspondence
        if edit is None or place.name not in (edit.removed if is_forward else edit.added):
            continue
        pairs = [(Place(home, old), Place(home, new)) for old, new in rewrite.replacements]
        pairs += [(old, new) for new, old in (*links.moved.items(), *links.resharded.items())]
        pairs += links.merged.items()
        if not is_forward:
            pairs = [(new, old) for old, new in pairs]
        others = (end for start, end in pairs if start == place)
        if (other := next(others, None)) is None:
            return None
        place = other
    return place


def save_inputs(path: Path, arrays: Mapping[str, Array]) -> None:
    """Writes arrays as an .npz file for `--inputs`."""
    from hloviz_core.interpret.npz import write_npz

    write_npz(path, arrays)


@dataclass(frozen=True, slots=True)
class Cost:
    """The instructions as written, and the bytes written and the FLOPs in one run of the entry."""

    instructions: int = 0
    bytes: int = 0
    flops: int = 0
    is_partial: bool = False  # whether the cost of some kernel or loop is unknown
    seconds: float | None = None  # predicted for kernels that do not overlap; None without a device

    def __sub__(self, other: Cost) -> Cost:
        return Cost(
            self.instructions - other.instructions,
            self.bytes - other.bytes,
            self.flops - other.flops,
            self.is_partial or other.is_partial,
            None if self.seconds is None else self.seconds - (other.seconds or 0),
        )


def cost_at(cursor: ChargedCursor, before: Cost, progress: Progress) -> Cost:
    """The cost of the cursor's module, given that before its last step."""
    if (step := cursor.last_step) is None:
        count = cursor.module.instruction_count
    else:
        count = before.instructions
        for edit in step.rewrite.delta.edits:
            count += sum(edit.after.instructions[name].opcode != EXTERNAL for name in edit.added)
            count -= sum(edit.before.instructions[name].opcode != EXTERNAL for name in edit.removed)
    cursor.table.progress = progress
    total = cursor.table.total
    seconds = in_seconds(total.time) if cursor.table.timer else None
    return Cost(count, total.written, total.flops, total.unknown > 0, seconds)


def instruction_cost(module: Module, home: Computation, op: Instruction) -> Amounts:
    """The cost of one run of an instruction, with all that it calls."""
    return ChargeTable(module).of_instruction(home, op)
