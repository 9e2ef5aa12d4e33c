"""hloviz bisect"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.checking import (
    WitnessOption,
    exit_status,
    headline,
    read_inputs,
    save_arrays,
    save_witness,
    tally,
    walking,
)
from hloviz.cli.output import Progress, note, print_json, refuse_overwriting, warn
from hloviz_core.check.verdict import STATUSES, Verdict
from hloviz_core.errors import HloError
from hloviz_core.files import write_whole
from hloviz_core.history import bisect as search
from hloviz_core.history.culprit import Culprit, culprit_of
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.step import Step
from hloviz_core.history.timeline import History
from hloviz_core.history.verdicts import by_position
from hloviz_core.words import counted

_BELOW_HLO = (
    "If the compiled result is wrong all the same, look below HLO: at code generation, "
    "fast-math, library kernels or the runtime. To test your own values, give --inputs."
)
_LISTED = 5  # passes with unchecked steps
_STEP_FIELDS = ("step", "pass", "rule", "computation", "removed", "added", "changed", "inferred")


def bisect(
    path: options.PathArgument,
    inputs: options.InputsOption = None,
    jobs: Annotated[
        int, Option("-j", "--jobs", metavar="N", min=1, max=256, help="Check on N cores.")
    ] = 1,
    svg: Annotated[
        Path | None, Option("--svg", metavar="OUT.svg", help="Draw the step that is found.")
    ] = None,
    pair: Annotated[
        Path | None,
        Option("--pair", metavar="DIR", help="Write a small before.hlo, after.hlo and inputs.npz."),
    ] = None,
    witness: WitnessOption = None,
    strict: options.StrictOption = False,
    as_json: options.JsonOption = False,
    passes: options.PassesOption = None,
    rules: options.RulesOption = None,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Find the first step that changes the result: the first that differs, else is inexact.

    Without --module, every module of a dump is searched, largest first.

    The exit status is 1 if a step differs, and 3 if nothing is found but some could not be checked.
    """
    for written in (svg, witness, *_pair_files(pair)):
        refuse_overwriting(written, path, inputs)
    if svg:
        from hloviz.render.picture import format_of

        format_of(svg)  # a wrong suffix is told before the work
    if jobs > 1 and path == "-":
        raise HloError("each of several --jobs reads the input anew. Put it in a file")
    source = Input(path, module, num_partitions, replica_count, passes, rules, on_warnings=warn)
    bisection = _search(source, read_inputs(inputs), jobs)
    culprit = culprit_of(*bisection.found) if bisection.found else None
    verdict = culprit.verdict if culprit else _acquittal(bisection)
    if as_json:
        print_json(_as_json(verdict, culprit, bisection))
    else:
        print("\n".join(_lines(verdict, culprit, bisection)))
    save_witness(verdict, witness)
    if culprit:
        _write_files(culprit, svg, pair)
    elif svg or pair:
        note("no step is found, so there is nothing to draw or to cut out")
    raise Exit(exit_status({verdict.status: 1}, strict))


def _search(source: Input, inputs: search.Inputs, jobs: int) -> search.Bisection:
    bisection = search.Bisection()
    for chosen, history in _histories(source, inputs):
        workers = (jobs, replace(chosen, on_warnings=None).history) if jobs > 1 else None
        with walking(history, bisection.counts), Progress() as progress:
            search.bisect(history, bisection, inputs, workers, partial(_report, progress))
        if bisection.counts["differs"]:
            break
        jobs = 1  # the other modules are smaller, and most are too small to share out
    return bisection


def _histories(source: Input, inputs: search.Inputs) -> Iterator[tuple[Input, History]]:
    """Unless one is named, every module of a dump that the inputs fit, largest first."""
    first = source.history(is_first_of_all=True)
    if source.dump is None:
        yield source, first
        return
    if not first.passes:
        raise HloError(f"{source.path} shows no pass at work. Make the dump with hloviz record")
    modules = source.dump.modules if source.module_name is None else []
    misfits = []
    for name in [source.module_name, *(each.name for each in modules[1:])]:
        history = first if name == source.module_name else History(DumpSource(source.dump, name))
        try:
            if inputs is not None:
                by_position(inputs, history.source.initial)
        except HloError as error:
            misfits.append(error)
            continue
        yield replace(source, module_name=name), history
    if len(misfits) >= max(len(modules), 1):
        raise misfits[0]


def _report(progress: Progress, step: Step) -> None:
    progress.update(f"checked step {step.number:,}, in {step.pass_name}")


def _acquittal(bisection: search.Bisection) -> Verdict:
    if bisection.unchecked or bisection.cut_off:
        return Verdict("unchecked", "no step that could be checked changes the result")
    return Verdict("same", "no step changes the result")


def _lines(verdict: Verdict, culprit: Culprit | None, bisection: search.Bisection) -> list[str]:
    if culprit is None:
        return [*verdict.lines(), *_coverage(bisection), _BELOW_HLO]
    rewrite = culprit.step.rewrite
    place = f"module {culprit.module_after.name}, computation {rewrite.computation}"
    lines = [headline(culprit.step), f"  in {place}: {rewrite.reason}"]
    for frame in culprit.sources:
        lines.append(f"  from {frame}{f' in {frame.function}' if frame.function else ''}")
    lines += [*verdict.lines(), *_coverage(bisection)]
    if culprit.flag:
        lines.append(f"To compile without this pass, add to XLA_FLAGS: {culprit.flag}")
    return lines


def _coverage(bisection: search.Bisection) -> list[str]:
    """What was checked, with one reason for each pass where something was not."""
    stopped = ", up to this one" if bisection.counts["differs"] else ""
    lines = [f"Checked {tally(bisection.counts)}{stopped}."]
    counts = Counter(each.step.pass_name for each in bisection.unchecked)
    for name, count in counts.most_common(_LISTED):
        unchecked = [each for each in bisection.unchecked if each.step.pass_name == name]
        _, step, verdict = max(unchecked, key=lambda each: each.verdict.witness is not None)
        lines.append(f"  {count:,} unchecked in {name}, as in step {step.number}: {verdict.reason}")
    if len(counts) > _LISTED:
        lines.append(f"  and in {len(counts) - _LISTED} more passes; see hloviz steps --check")
    if bisection.cut_off:
        lines.append(f"  unchecked too: what is in {counted(bisection.cut_off, 'cut-off file')}")
    return lines


def _as_json(
    verdict: Verdict, culprit: Culprit | None, bisection: search.Bisection
) -> dict[str, object]:
    step = culprit.step.as_json() if culprit else {}
    frame = culprit.sources[0] if culprit and culprit.sources else None
    return {
        **verdict.as_json(),
        **{field: step.get(field) for field in _STEP_FIELDS},
        "module": culprit.module_after.name if culprit else None,
        "source": {"file": frame.file, "line": frame.line} if frame else None,
        "flag": culprit.flag if culprit else None,
        "counts": {status: bisection.counts[status] for status in STATUSES},
        "unchecked": [
            {"step": each.number, "pass": each.pass_name, "reason": why.reason}
            for _, each, why in bisection.unchecked
        ],
    }


def _pair_files(directory: Path | None) -> list[Path]:
    names = ("before.hlo", "after.hlo", "inputs.npz")
    return [directory / name for name in names] if directory else []


def _write_files(culprit: Culprit, svg: Path | None, pair: Path | None) -> None:
    if pair:
        _write_pair(culprit, pair)
    if svg:
        from hloviz.cli.drawing import deliver
        from hloviz.render.picture import draw, format_of
        from hloviz.render.scene import step_scene

        scene = step_scene(culprit.module_after, culprit.step)
        deliver(draw(scene, format_of(svg), culprit.verdict), svg)


def _write_pair(culprit: Culprit, directory: Path) -> None:
    if (case := culprit.smallest_case()) is None:
        warn([f"this finding has no values to show, so {directory} is not written"])
        return
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HloError(f"cannot make the directory {directory}: {error.strerror}") from error
    before, after, inputs = _pair_files(directory)
    write_whole(before, str(case.before))
    write_whole(after, str(case.after))
    note(f"wrote {before} and {after}")
    save_arrays(case.small_arguments, inputs)
