"""hloviz blame"""

import re
from typing import Annotated

from typer import Argument, Option

from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.output import ProgressLine, print_json, warn
from hloviz_core.history.provenance import Ancestry, Descendants, Provenance, ProvenanceEvent
from hloviz_core.ir import Instruction

_SOURCE_LINE = re.compile(r"(.+):(\d{1,9})")


def blame(
    path: options.PathArgument,
    name: Annotated[
        str,
        Argument(metavar="NAME", help="An instruction, COMPUTATION/INSTRUCTION, or FILE:LINE."),
    ],
    step: Annotated[
        int | None,
        Option("--step", metavar="N", min=0, help="NAME is as after step N, not as at last."),
    ] = None,
    passes: options.PassesOption = None,
    rules: options.RulesOption = None,
    as_json: options.JsonOption = False,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Say where an instruction came from and where it went, or what a source line led to."""
    history = Input(
        path, module, num_partitions, replica_count, passes, rules, on_warnings=warn
    ).history()
    known_warnings = len(history.source.warnings)
    with ProgressLine() as progress:
        for each in history:
            progress.update(f"reading step {each.number:,}, in {each.pass_name}")
    warn(history.source.warnings[known_warnings:])
    lineage = Provenance(history)
    if found := _SOURCE_LINE.fullmatch(name):
        _print_line(found[1], int(found[2]), lineage.from_line(found[1], int(found[2])), as_json)
    else:
        _print_instruction(lineage.blame(name, step), lineage.fate(name, step), as_json)


def _print_instruction(past: Ancestry, fate: Descendants, as_json: bool) -> None:
    if as_json:
        source = {"file": past.stack[0].file, "line": past.stack[0].line} if past.stack else None
        later = _steps(fate.events)
        answer = {"history": _steps(past.history), "source": source, "later": later}
        print_json(answer | {"instructions": _names(fate)})
        return
    print(f"{_brief(past.instruction)}, in {past.place.computation}")
    made_by = past.made_by
    print(
        f"Made by {made_by.pass_name}, in step {made_by.number}." if made_by else "From the input."
    )
    if past.history:
        print("\nWhere it came from")
        if past.first:
            print(f"  the input has {past.first.name}, in {past.first.computation}")
        _print_events(past.history)
    if fate.events:
        print("\nWhere it went")
        _print_events(fate.events)
        _print_instructions(fate)
    print(f"\nSource{f', inherited from {past.inherited_from}' if past.inherited_from else ''}")
    for frame in reversed(past.stack):
        print(f"  {frame}{f' in {frame.function}' if frame.function else ''}")
    if not past.stack:
        print("  unknown: nothing in its history names a file and line")


def _print_line(file: str, line: int, offspring: Descendants, as_json: bool) -> None:
    if as_json:
        answer = {"history": _steps(offspring.events), "source": {"file": file, "line": line}}
        print_json(answer | {"later": [], "instructions": _names(offspring)})
        return
    print(f"Steps that {file}:{line} led to" if offspring.events else "No step touches it.")
    _print_events(offspring.events)
    _print_instructions(offspring)


def _print_events(events: list[ProvenanceEvent]) -> None:
    width = max((len(event.step.pass_name) for event in events), default=0)
    for step, place, what in events:
        rule = f"{step.rewrite.rule}{', inferred' if step.rewrite.inferred else ''}"
        print(f"  step {step.number:<5} {step.pass_name:{width}}  {place.name} {what}  ({rule})")


def _print_instructions(offspring: Descendants) -> None:
    print("\nIn the last module" if offspring.instructions else "\nNothing of it is left at last.")
    for place, instruction in offspring.instructions:
        print(f"  {_brief(instruction)}, in {place.computation}")


def _brief(instruction: Instruction) -> str:
    shape = instruction.shape.brief
    return f"{instruction.name} = {shape if len(shape) < 80 else '(…)'} {instruction.opcode}"


def _steps(events: list[ProvenanceEvent]) -> list[dict[str, object]]:
    return [event.step.as_json() for event in events]


def _names(offspring: Descendants) -> list[dict[str, str]]:
    return [place._asdict() for place, _ in offspring.instructions]
