"""hloviz steps"""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import Annotated

from typer import Option

from hloviz.api.inputs import Input
from hloviz.api.pass_steps import steps_of
from hloviz.cli import options
from hloviz.cli.checking import Audit, CheckOption, refuse_without_check, walking
from hloviz.cli.output import ProgressLine, note, print_json, warn
from hloviz_core.check.verdict import STATUSES, Verdict
from hloviz_core.files import check_destination
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import HistoryCursor

Judged = tuple[StepRecord, Verdict | None]

_LISTED = 6  # steps, for each group


def steps(
    path: options.PathArgument,
    passes: options.PassesOption = None,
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
    rules: options.RulesOption = None,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """List the steps, one rewrite each: those of --passes for a file, and XLA's own for a dump.

    With --check, the exit status is 1 if a step differs, else 3 if one could not be checked.
    """
    refuse_without_check(check, inputs=inputs, witness=witness, strict=strict)
    check_destination(witness, path, inputs)
    history = Input(
        path, module, num_partitions, replica_count, passes, rules, on_warnings=warn
    ).history()
    audit = Audit(history, inputs) if check else None
    timeline = HistoryCursor(history)
    with walking(history, audit.counts if audit else None), ProgressLine() as progress:
        judged = (
            (step, audit.check(timeline.module, step) if audit else None)
            for step in steps_of(timeline, only or (), progress.update)
        )
        for _, run in groupby(judged, lambda each: each[0].run):
            (_print_groups if group else _print_steps)(run, as_json, progress)
    if not history.steps:
        note("no pass changes the module")
    if audit:
        audit.finish(witness, strict)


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
        listed = ", ".join(map(str, numbers[:_LISTED])) + ", …" * (len(numbers) > _LISTED)
        score = "".join(f"; {count} {status}" for status, count in counts.items())
        print(f"{len(numbers):>6} × {rule}  (step{'s' * (len(numbers) > 1)} {listed}{score})")


def _title(step: StepRecord) -> str:
    inferred = "  (steps inferred from XLA's snapshots)" if step.rewrite.inferred else ""
    return " › ".join((*step.run.pipeline, step.run.label)) + inferred
