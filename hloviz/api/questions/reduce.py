"""Shrinks a module while it still shows a fault."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hloviz.api.expect import expect, expect_count, expect_text
from hloviz.api.result import Result
from hloviz.api.targets.target import Input, Passes, Target
from hloviz.render.document.parts import (
    CodeBlock,
    DocumentPart,
)
from hloviz_core.child import ChildProcess
from hloviz_core.errors import HloError
from hloviz_core.files import write_whole
from hloviz_core.ir import Module
from hloviz_core.progress import Progress, no_progress
from hloviz_core.read.saving import content_for
from hloviz_core.reduce.command import CommandTest
from hloviz_core.reduce.region import region_around
from hloviz_core.reduce.search import Reducer, Test
from hloviz_core.temporary import temporary_folder
from hloviz_core.words import counted

if TYPE_CHECKING:
    from hloviz_core.reduce.differs import DiffersTest


@dataclass(frozen=True, repr=False)
class Reduction(Result):
    """The smallest module that passed the test. Its text is that module's HLO."""

    module: Module
    before: int  # instructions
    after: int
    tries: int
    finished: bool  # false after an interrupt
    rule: str | None = None  # whose wrong step was kept, when reducing by passes or rules

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("before", "after", "tries", "finished")}

    def summary(self) -> str:
        interrupted = "" if self.finished else ", until it was interrupted"
        return f"from {counted(self.before, 'instruction')} to {self.after:,}{interrupted}"

    def document(self) -> Iterator[DocumentPart]:
        yield CodeBlock(str(self.module).removesuffix("\n").split("\n"))


def reduce(
    target: Target,
    test: Callable[[Module], object] | str | None = None,
    *,
    output: str | PathLike[str] | None = None,
    passes: Passes = None,
    rules: Sequence[str | PathLike[str]] | None = None,
    around: str | None = None,
    size: int = 20,
    timeout: float = 60,
    module: str | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Reduction:
    """Shrinks a module while `test` holds, or while a step of `passes` or `rules` differs.

    `test` is a function of a Module, or a shell command that is given a file. `around` first cuts
    out the region of `size` instructions around one. `output` always holds the best module so far,
    and an interrupt returns that module.
    """
    source = Input(target, module, num_partitions, replica_count, passes, rules, progress, jobs)
    if test is not None and not callable(test):
        expect_text(test, "a function of a Module, or a command")
    if test is not None and (source.has_passes or not str(test).strip()):
        raise HloError("give --test a command, or give --passes and --rules, but not both")
    if test is None and not source.has_passes and not around:
        raise HloError("say what to keep: --test COMMAND, --passes A,B, --rules or --around NAME")
    size = expect_count(size, "the size")
    if not expect(timeout, (int, float), "a timeout") > 0:
        raise HloError("the timeout must be above 0")
    path = source.destination(output)
    best = original = source.module()
    if around is not None:
        best = region_around(original, expect(around, str, "an instruction's name"), size)
    tries, timeouts, finished, rule = 0, 0, True, None
    with ExitStack() as stack:
        if isinstance(test, str):
            command = CommandTest(test, timeout, stack.enter_context(temporary_folder()))
            command.require_success(best)
            best, tries, finished = _search(best, command, None, path, progress)
            timeouts = command.timeouts
        elif test is not None:
            if not test(best):
                raise HloError("the test is false for the input, so there is nothing to keep")
            best, tries, finished = _search(best, lambda m, _: bool(test(m)), None, path, progress)
        elif source.has_passes:
            differs = _differs_test(source, best, timeout, stack, progress)
            quick = partial(differs, quick=True)
            best, tries, finished = _search(best, differs, quick, path, progress)
            timeouts, rule = differs.timeouts, differs.rule
    if timeouts:
        source.warn(f"{timeouts:,} of {tries:,} tries ran out of time; see --timeout")
    if path:
        write_whole(path, content_for(best, path.name))
    sizes = original.instruction_count, best.instruction_count
    return Reduction(best, *sizes, tries, finished, rule, warnings=tuple(source.warnings))


def _differs_test(
    source: Input, module: Module, seconds: float, stack: ExitStack, progress: Progress
) -> DiffersTest:
    from hloviz_core.reduce.differs import DiffersTest, first_wrong_step  # imports numpy

    pipeline = source.pipeline()
    if (step := first_wrong_step(module, pipeline, progress=progress)) is None:
        raise HloError(f"no step of {pipeline} differs on the input, so there is nothing to keep")
    if all(isinstance(each, str) for each in source.passes or ()):
        load = Input("-", passes=source.passes, rules=source.rules).pipeline
        return DiffersTest(load, step.rewrite.rule, stack.enter_context(ChildProcess()), seconds)
    return DiffersTest(lambda: pipeline, step.rewrite.rule, None, seconds)  # rules do not pickle


def _search(
    module: Module, test: Test, quick_test: Test | None, output: Path | None, progress: Progress
) -> tuple[Module, int, bool]:
    """Returns the best module, the number of tries, and whether the search ran to its end."""
    saved: Module | None = None

    def on_try(reducer: Reducer) -> None:
        nonlocal saved
        # A pipe or a terminal cannot take back what it was given, so it gets only the last module.
        if output and reducer.best is not saved and _is_replaceable(output):
            write_whole(output, content_for(saved := reducer.best, output.name))
        progress(f"try {reducer.tries:,}: down to {reducer.best.instruction_count:,} instructions")

    reducer = Reducer(module, test, on_try)
    try:
        on_try(reducer)
        if quick_test:
            reducer.presearch(quick_test)
        reducer.run()
    except KeyboardInterrupt:
        return reducer.best, reducer.tries, False
    return reducer.best, reducer.tries, True


def _is_replaceable(path: Path) -> bool:
    return not path.absolute().is_relative_to("/dev") and (path.is_file() or not path.exists())
