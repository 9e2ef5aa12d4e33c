"""hloviz why"""

from itertools import groupby
from textwrap import indent
from typing import Annotated

from typer import Argument, Option

from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.output import note, print_json, warn
from hloviz_core.errors import HloError
from hloviz_core.history.timeline import Timeline
from hloviz_core.ir import Module
from hloviz_core.passes import PASSES
from hloviz_core.rewrite.why import NOT_XLAS_REASONS, Answer
from hloviz_core.rewrite.why import why as ask

_LINE_WIDTH = 200


def why(
    path: options.PathArgument,
    name: Annotated[
        str, Argument(metavar="NAME", help="An instruction, or COMPUTATION/INSTRUCTION.")
    ],
    passes: Annotated[
        str | None, Option("--passes", metavar="A,B", help="Ask only these passes, not all.")
    ] = None,
    step: Annotated[
        int | None,
        Option("--step", metavar="N", min=0, help="Ask after step N of hloviz steps."),
    ] = None,
    rules: options.RulesOption = None,
    as_json: options.JsonOption = False,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Say, for each rule on an instruction's opcode, why it fires there or not."""
    asked = Input(path, passes=passes or ",".join(PASSES), rules=rules).pipeline().passes
    given = Input(path, module, num_partitions, replica_count, on_warnings=warn)
    if step is not None and given.dump is None:
        given = Input(path, module, num_partitions, replica_count, passes, rules, on_warnings=warn)
    found = given.module() if step is None else _after(given, step)
    try:
        home, instruction = found.find(name)
    except HloError as error:
        if given.dump is None or step is not None:
            raise
        hint = "This is the module as XLA left it; --step 0 asks about its input"
        raise HloError(f"{error.cause}\n{hint}") from None
    if given.dump:
        note(NOT_XLAS_REASONS)
    answers = ask(found, home.name, instruction.name, asked)
    if as_json:
        listed = [answer.as_json() for answer in answers]
        print_json({"computation": home.name, "instruction": instruction.name, "rules": listed})
        return
    line = str(instruction)
    print(line if len(line) <= _LINE_WIDTH else f"{line[:_LINE_WIDTH]}…")
    if not answers:
        print(f"No rule of these passes is on {instruction.opcode}.")
    for pass_name, group in groupby(answers, lambda answer: answer.pass_.name):
        print(f"\n{pass_name}")
        print(indent("\n".join(map(_line, group)), "  "))


def _after(given: Input, step: int) -> Module:
    timeline = Timeline(given.history())
    timeline.seek(step)
    if timeline.position < step:
        raise HloError(f"there is no step {step}: the last is {timeline.position}")
    return timeline.module


def _line(answer: Answer) -> str:
    if not answer.fires:
        return f"declines  {answer.rule.name}: {answer.reason}"
    if answer.preceded_by:
        return f"matches   {answer.rule.name}: {answer.reason} (but {answer.preceded_by} is first)"
    return f"fires     {answer.rule.name}: {answer.reason}"
