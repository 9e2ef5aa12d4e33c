"""The commands that go through the steps: steps and opt."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from hloviz.api.expect import optional_count
from hloviz.api.targets.pass_steps import steps_named
from hloviz.api.targets.target import Input
from hloviz.cli import options
from hloviz.cli.output import (
    ProgressLine,
    exit_status,
    input_of,
    note,
    print_json,
    warn,
    write_module,
)
from hloviz_core.check.verdict import STATUSES, Inexactness, Status, Verdict, gravity, tally
from hloviz_core.errors import HloError
from hloviz_core.history.step import StepRecord
from hloviz_core.words import counted

if TYPE_CHECKING:
    from hloviz_core.interpret.arrays import Array

Judged = tuple[StepRecord, Verdict | None]
CheckOption = Annotated[bool, Option("--check", help="Give each step a verdict.")]

_LISTED = 6  # steps, for each group


@options.with_passes
def steps(
    path: options.PathArgument,
    only: Annotated[
        list[str] | None,
        Option("--pass", metavar="NAME", help="Only this pass; NAME:2 for its second run."),
    ] = None,
    group: Annotated[
        bool, Option("--group", help="Count each pass's steps by their rule or description.")
    ] = False,
    check: CheckOption = False,
    inputs: options.InputsOption = None,
    witness: options.WitnessOption = None,
    strict: options.StrictOption = False,
    as_json: options.JsonOption = False,
    **common: Any,
) -> None:
    """List the steps, one rewrite each: those of --passes for a file, and XLA's own for a dump.

    With --check, the exit status is 1 if a step differs, else 3 if one could not be checked or
    the dump is not whole.
    """
    stepper = _Stepper(input_of(path, **common), check, inputs, witness, strict)
    with stepper.through(only or ()) as judged:
        for _, run in groupby(judged, lambda each: each[0].run):
            (_print_groups if group else _print_steps)(run, as_json, stepper.progress)
    if not stepper.history.steps:
        note("no pass changes the module")
    stepper.finish()


@options.with_passes
def opt(
    path: options.PathArgument,
    steps: Annotated[
        int | None, Option("--steps", metavar="N", min=0, help="Stop after this many steps.")
    ] = None,
    output: options.OutputOption = None,
    check: CheckOption = False,
    inputs: options.InputsOption = None,
    witness: options.WitnessOption = None,
    strict: options.StrictOption = False,
    **common: Any,
) -> None:
    """Print the module after the passes, or after the first N steps.

    With --check, each verdict other than same goes to standard error, and the exit status is 1 if
    a step differs, else 3 if one could not be checked. The module is written either way.
    """
    given = input_of(path, **common)
    given.destination(output, inputs)
    stepper = _Stepper(given, check, inputs, witness, strict)
    position = 0
    with stepper.through((), optional_count(steps, "--steps", least=0)) as judged:
        for step, verdict in judged:
            position = step.number
            if verdict and verdict.status != "same":
                stepper.progress.clear()
                note("\n  ".join([step.headline, *verdict.lines()]))
    if steps is not None and position < steps:
        warn([f"--steps is {steps}, but the passes end after {position}"])
    write_module(stepper.history.module_at(position), output)
    stepper.finish()


class _Stepper:
    """Takes a command through the steps. With --check, it gives and counts their verdicts."""

    def __init__(
        self, given: Input, check: bool, inputs: Path | None, witness: Path | None, strict: bool
    ) -> None:
        for name, value in {"inputs": inputs, "witness": witness, "strict": strict}.items():
            if value and not check:
                raise HloError(f"--{name} is about verdicts. Add --check")
        self._given, self._strict = given, strict
        self._witness = given.npz_destination(witness, inputs)
        self.progress, self._checks = ProgressLine(), check
        given.progress = self.progress.update
        self.history, self._inputs = given.history(), inputs
        self._counts: Counter[Status] = Counter()
        self._inexact: Counter[tuple[str, Inexactness]] = Counter()
        self._worst: tuple[StepRecord, Verdict] | None = None

    @contextmanager
    def through(self, passes: Sequence[str], most: int | None = None) -> Iterator[Iterator[Judged]]:
        """Gives the steps. It shows late warnings, and the counts so far on an interrupt."""
        steps = islice(steps_named(self.history, passes, self.progress.update), most)
        try:
            with self.progress, closing(self._judged(steps)) as judged:
                yield judged
        except KeyboardInterrupt as interrupt:
            so_far = f" after {tally(self._counts)}" if self._checks else ""
            interrupt.add_note(f"interrupted{so_far}")
            raise
        finally:
            self._given.warn(*self.history.source.warnings)

    @cached_property
    def _arrays(self) -> "Mapping[str, Array] | None":
        from hloviz.api.verdicts import step_inputs  # stepping alone needs no numpy

        return step_inputs(self.history, self._inputs)

    def _judged(self, steps: Iterable[StepRecord]) -> Generator[Judged]:
        if not self._checks:
            yield from ((step, None) for step in steps)
            return
        from hloviz_core.history.verdicts import judged_steps

        for step, verdict in judged_steps(self.history, steps, self._arrays, self.progress.update):
            self.progress.update(f"checking step {step.number:,}, in {step.pass_name}")
            self._count(step, verdict)
            yield step, verdict

    def _count(self, step: StepRecord, verdict: Verdict) -> None:
        self._counts[verdict.status] += 1
        if verdict.inexactness:
            self._inexact[step.pass_name, verdict.inexactness] += 1
        if self._worst is None or gravity(verdict.status) > gravity(self._worst[1].status):
            self._worst = step, verdict

    def finish(self) -> None:
        """With --check, sums up the inexact steps by pass, gives the counts, and exits."""
        if not self._checks:
            return
        from hloviz.api.questions.check import save_witness
        from hloviz_core.history.verdicts import with_case

        if self._counts["inexact"] > 1:
            for (name, kind), count in self._inexact.items():
                note(f"inexact in {name}: {counted(count, 'step')}, {kind}")
        note(tally(self._counts))
        gaps = self.history.source.gaps
        for gap in gaps:
            note(f"unchecked: {gap}")
        if self._witness:
            verdict = self._worst and with_case(self.history, *self._worst, self._arrays)
            note(save_witness(verdict, self._witness))
        raise Exit(exit_status(self._counts + Counter(unchecked=len(gaps)), self._strict))


def _print_steps(run: Iterable[Judged], as_json: bool, progress: ProgressLine) -> None:
    for index, (step, verdict) in enumerate(run):
        progress.clear()
        if as_json:
            print_json(step.as_json() | (_verdict_fields(verdict) if verdict else {}))
            continue
        if index == 0:
            print(_title(step))
        status = f"{verdict.status:9}  " if verdict else ""
        print(f"{step.number:>6}  {status}{step.rewrite.rule}: {step.rewrite.reason}")
        if verdict and verdict.status != "same":
            details = [verdict.reason, *verdict.lines()[1:]]
            print("\n".join(f"{'':19}{line}" for line in details))


def _verdict_fields(verdict: Verdict) -> dict[str, object]:
    """`reason` is taken: it says why the rule fired."""
    fields = verdict.as_json()
    fields["verdict_reason"] = fields.pop("reason")
    return fields


def _print_groups(run: Iterable[Judged], as_json: bool, progress: ProgressLine) -> None:
    groups: dict[str, list[Judged]] = {}
    for step, verdict in run:
        groups.setdefault(step.rewrite.rule, []).append((step, verdict))
    progress.clear()
    if not as_json:
        print(_title(step))
    for rule, members in sorted(groups.items(), key=lambda each: -len(each[1])):
        numbers = [member.number for member, _ in members]
        found = Counter(verdict.status for _, verdict in members if verdict)
        counts = {status: found[status] for status in STATUSES if found[status]}
        if as_json:
            fields = {"pass": step.pass_name, "rule": rule, "inferred": step.rewrite.inferred}
            print_json(fields | {"steps": numbers} | ({"verdicts": counts} if counts else {}))
            continue
        listed = ", ".join(map(str, numbers[:_LISTED]))
        if len(numbers) > _LISTED:
            listed += ", …"
        noun = "steps" if len(numbers) > 1 else "step"
        score = "".join(f"; {count} {status}" for status, count in counts.items())
        print(f"{len(numbers):>6} × {rule}  ({noun} {listed}{score})")


def _title(step: StepRecord) -> str:
    inferred = "  (steps inferred from XLA's snapshots)" if step.rewrite.inferred else ""
    return " › ".join((*step.run.pipeline, step.run.label)) + inferred
