"""hloviz reduce"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.output import Progress, note, print_json, refuse_overwriting, warn, write_module
from hloviz_core.errors import HloError
from hloviz_core.ir import Module
from hloviz_core.reduce.command import CommandTest
from hloviz_core.reduce.region import region_around
from hloviz_core.reduce.search import Reducer

if TYPE_CHECKING:
    from hloviz_core.history.step import Step
    from hloviz_core.reduce.differs import DiffersTest

_INTERRUPTED = 130  # as a shell reports SIGINT

TestOption = Annotated[
    str | None,
    Option(metavar="COMMAND", help="Shrink while this exits 0. A file's path is added to its end."),
]
AroundOption = Annotated[
    str | None, Option(metavar="NAME", help="First cut out the region around this instruction.")
]
SizeOption = Annotated[
    int, Option(metavar="N", min=1, help="How many instructions that region reaches.")
]
TimeoutOption = Annotated[
    float, Option(metavar="SECONDS", min=0.001, max=1e6, help="A try that takes longer has failed.")
]


def reduce(
    path: options.PathArgument,
    output: options.OutputOption = None,
    test: TestOption = None,
    passes: options.PassesOption = None,
    rules: options.RulesOption = None,
    around: AroundOption = None,
    size: SizeOption = 20,
    timeout: TimeoutOption = 60,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
    json: options.JsonOption = False,
) -> None:
    """Shrink a module while --test succeeds, or while a step of --passes or --rules differs.

    With --around alone, only cut out that region. OUT always holds the best result so far.
    """
    by_steps = passes is not None or bool(rules)
    if test is not None and (by_steps or not test.strip()):
        raise HloError("give --test a command, or give --passes and --rules, but not both")
    if not (test or by_steps or around):
        raise HloError("say what to keep: --test COMMAND, --passes A,B, --rules or --around NAME")
    output = None if str(output) == "-" else output
    if json and output is None:
        raise HloError("with --json, the module needs a file: add -o OUT")
    given = Input(path, module, num_partitions, replica_count, passes, rules, on_warnings=warn)
    _protect_inputs(given, output)
    original = given.module()
    start = original if around is None else region_around(original, around, size)
    result, tries, finished = start, 0, True
    if test or by_steps:
        with TemporaryDirectory(prefix="hloviz-") as scratch, _termination_as_interrupt():
            judge: CommandTest | DiffersTest
            if test:
                judge = CommandTest(test, timeout, Path(scratch))
                judge.require_success(start)
            else:
                judge = _differs_test(given, start, timeout)
            reducer, finished = _search(start, judge, output)
        result, tries = reducer.best, reducer.tries
        if judge.timeouts:
            warn([f"{judge.timeouts:,} of {tries:,} tries ran out of time; see --timeout"])
    write_module(result, output)
    _summarize(original, result, tries, finished, json)
    if not finished:
        raise Exit(_INTERRUPTED)


def _protect_inputs(given: Input, output: Path | None) -> None:
    refuse_overwriting(output, given.path, *(given.rules or ()))
    if output and output.exists() and output.resolve().is_relative_to(Path(given.path).resolve()):
        raise HloError(f"{output} is part of the input. Choose another file to write")


def _differs_test(given: Input, module: Module, seconds: float) -> "DiffersTest":
    from hloviz_core.reduce.differs import DiffersTest, first_wrong_step  # imports numpy

    pipeline = given.pipeline()
    with Progress() as progress:

        def announce(step: "Step") -> bool:
            progress.update(f"checking step {step.number:,}")
            return True

        step = first_wrong_step(module, pipeline, announce)
    if step is None:
        raise HloError(f"no step of {pipeline} differs on the input, so there is nothing to keep")
    note(f"step {step.number:,} differs; keeping a wrong step of {step.rewrite.rule}")
    return DiffersTest(pipeline, step.rewrite.rule, seconds)


def _search(
    module: Module, judge: "CommandTest | DiffersTest", output: Path | None
) -> tuple[Reducer, bool]:
    """Also says whether it ran to the end."""
    saved: Module | None = None

    def on_try(reducer: Reducer) -> None:
        nonlocal saved
        if output is not None and reducer.best is not saved and _is_plain_file(output):
            write_module(saved := reducer.best, output)
        count = reducer.best.instruction_count
        progress.update(f"try {reducer.tries:,}: down to {count:,} instructions")

    reducer = Reducer(module, judge, on_try)
    with Progress() as progress:
        try:
            on_try(reducer)
            if not isinstance(judge, CommandTest):
                reducer.leap(judge.guess)
            reducer.run()
        except KeyboardInterrupt:
            return reducer, False
    return reducer, True


def _is_plain_file(path: Path) -> bool:
    """A pipe or a terminal cannot take back what it was given, so it gets only the last result."""
    return path.is_file() or not path.exists()


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """A try is in a process group of its own, so it would outlive us otherwise."""
    signals = (signal.SIGTERM, signal.SIGHUP)
    heeded = [each for each in signals if signal.getsignal(each) == signal.SIG_DFL]
    for each in heeded:
        signal.signal(each, signal.default_int_handler)
    try:
        yield
    finally:
        for each in heeded:
            signal.signal(each, signal.SIG_DFL)


def _summarize(original: Module, result: Module, tries: int, finished: bool, json: bool) -> None:
    before, after = original.instruction_count, result.instruction_count
    if json:
        print_json({"before": before, "after": after, "tries": tries, "finished": finished})
        return
    effort = f" in {tries:,} {'try' if tries == 1 else 'tries'}" if tries else ""
    note(f"{'' if finished else 'interrupted: '}{before:,} instructions to {after:,}{effort}")
