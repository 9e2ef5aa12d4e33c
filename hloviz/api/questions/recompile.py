"""`hloviz.recompile`: compiles again with the real XLA and one change, and says what that did."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

from hloviz.api.arrays.arguments import fitting_arguments, loaded
from hloviz.api.expect import expect, expect_path, one_or_many
from hloviz.api.questions.recompilation import Change, Recompilation
from hloviz.api.questions.recompile_comparison import (
    against_baseline,
    against_input,
    checked_rewrites,
)
from hloviz.api.targets.target import Input, Target
from hloviz.api.targets.timeline import Timeline
from hloviz_core.analysis.devices import device_counts
from hloviz_core.bisect.execution import Execution
from hloviz_core.check.verdict import Verdict
from hloviz_core.cost.liveness import estimate_memory
from hloviz_core.dump.names import FIRST
from hloviz_core.dump.reports.flags import cpu_options
from hloviz_core.dump.snapshots import ENDS_EARLY
from hloviz_core.dump.xla_flags import DISABLED_PASSES, parse_flags
from hloviz_core.errors import HloError
from hloviz_core.files import make_empty_directory
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.rules import RuleSource
from hloviz_core.history.timeline import History
from hloviz_core.interpret.arrays import Array
from hloviz_core.ir import Module
from hloviz_core.passes.pipeline import Pipeline
from hloviz_core.passes.user_rules import load_rules
from hloviz_core.progress import Progress, no_progress
from hloviz_core.read.jaxlib_bridge import XlaProcess
from hloviz_core.read.xla_worker import XlaError
from hloviz_core.real_xla.changes import compile_only, compile_with_flags, compile_without
from hloviz_core.real_xla.compiler import Compiler, CpuCompiler, caveats, conversion_caveats
from hloviz_core.real_xla.failures import calls_its_program, has_own_kernels, needs_its_program
from hloviz_core.real_xla.judge import global_arrays, mismatch
from hloviz_core.real_xla.own_rules import require_swap, rewrite_at_hook
from hloviz_core.real_xla.repeat import (
    backend_of,
    begins_alike,
    cannot_repeat,
    is_for_another_backend,
)
from hloviz_core.real_xla.variants import Variant, Variants
from hloviz_core.temporary import temporary_folder

Names = str | Iterable[str] | None

_REFUSED_FLAG = re.compile(r"No such compile option: '(\w+)'|While setting option (\w+)")


def recompile(
    target: Target,
    inputs: object = None,
    *,
    disable: Names = None,
    only: Names = None,
    flag: Names | Mapping[str, object] = None,
    rules: Sequence[str | PathLike[str]] | None = None,
    output: str | PathLike[str] | None = None,
    cpu: bool = False,
    compare: bool = True,
    all: bool = False,
    module: str | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Recompilation:
    """Compiles the first module again with its own flags and one change, and compares.

    The change is passes to `disable`, the `only` passes to run, a `flag` as `NAME=VALUE`, or files
    of `rules`. `output` is a directory for the new dump. `cpu` allows a dump of another backend.
    Without `compare`, it makes only the new compile. With `all`, its text has every row.
    """
    given = Input(target, module, num_partitions, replica_count, progress=progress, jobs=jobs)
    change = Change(_names(disable), _names(only), _flags(flag), tuple(one_or_many(rules)))
    if sum(map(bool, change)) != 1:
        raise HloError("give one change: --disable, --only, --flag or --rules")
    folder = _checked_folder(output)
    history = _first_module(given)
    first = history.source.initial
    arrays = given.kept_inputs if inputs is None else loaded(inputs)
    arrays = None if arrays is None else fitting_arguments(arrays, first, history)
    execution = Execution.of(history, arrays, progress=progress)
    given.warn(*caveats(first))
    with ExitStack() as stack:
        compiler = stack.enter_context(_compiler(given, first, cpu))
        variants = Variants(compiler, stack.enter_context(temporary_folder()), progress)
        if compare and not change.only:
            variants.arguments = _runnable(first, execution, given)
        changed, rewrites = _with_usable_flags(given, variants, change, first)
        _refuse_other_backend(given, history, changed, compiler, cpu)
        given.warn(*conversion_caveats(first, changed.source.initial))
        baseline = variants.baseline if compare and not change.only else None
        if baseline and given.dumped and cannot_repeat(given.dumped, baseline.failure):
            cause = f"{compiler.release} cannot repeat the compile of {given.path}, which ended"
            raise HloError(f"{cause}. Without any change, {baseline.failure}")
        if folder:
            make_empty_directory(folder)
            shutil.copytree(changed.directory, folder, dirs_exist_ok=True)
    for variant in filter(None, (changed, baseline)):
        variant.source.jobs = jobs
    answer = _answer(change, compiler.release, changed, arrays, given.donated)
    answer = replace(answer, _is_whole=all)
    if rewrites:
        answer = replace(answer, rewrites=checked_rewrites(rewrites, progress))
    if change.only and compare:
        answer = against_input(answer, arrays, progress)
    elif baseline:
        answer = against_baseline(answer, baseline, changed, first, execution, arrays)
    given.warn(*changed.source.warnings, *(baseline.source.warnings if baseline else ()))
    warnings = (each for each in given.warnings if ENDS_EARLY not in each)  # a failure says more
    return replace(answer, warnings=tuple(dict.fromkeys(warnings)))


def _names(given: Names) -> tuple[str, ...]:
    texts = (expect(each, str, "the name of a pass") for each in one_or_many(given))
    names = (name.strip() for text in texts for name in text.split(","))
    return tuple(dict.fromkeys(filter(None, names)))


def _flags(given: Names | Mapping[str, object]) -> dict[str, object]:
    if isinstance(given, Mapping):
        return {expect(name, str, "the name of a flag"): value for name, value in given.items()}
    texts = (expect(each, str, "a flag as NAME=VALUE") for each in one_or_many(given))
    parts = (text.partition("=") for text in texts)
    return {name.lstrip("-"): value if has_value else True for name, has_value, value in parts}


def _checked_folder(output: object) -> Path | None:
    folder = None if output is None else expect_path(output, "the path of a directory")
    if folder and make_empty_directory(folder):
        folder.rmdir()  # until there is a dump for it
    return folder


def _first_module(given: Input) -> History:
    """A history that starts with the module to compile."""
    if not (given.timeline or given.dump):
        return History(RuleSource(given.module(), Pipeline()))
    history = given.history()
    if given.dumped and given.dumped.snapshots[0].name.number != FIRST:
        raise HloError(f"{given.path} lacks the module before optimization, which XLA starts from")
    return history


@contextmanager
def _compiler(given: Input, first: Module, cpu: bool) -> Iterator[Compiler]:
    """A child process for the CPU, unless only a capture's own process can compile it."""
    dumped, capture = given.dumped, given.timeline and given.timeline._compiler
    backend = dumped and backend_of(dumped)
    inherited = parse_flags(os.environ.get("XLA_FLAGS", "")).values
    flags = cpu_options(dumped) if dumped else inherited
    disabled = {name: value for name, value in flags.items() if name == DISABLED_PASSES}
    if capture and not cpu and (backend != "CPU" or has_own_kernels(first)):
        yield capture(disabled)
        return
    if backend not in (None, "CPU") and not cpu:
        raise _other_backend(given)
    with XlaProcess("recompile compiles with XLA", given.progress) as xla:
        own, counts = flags if dumped else disabled, device_counts(first)
        yield CpuCompiler(xla, str(first), own, counts, warms_up=True)


def _other_backend(given: Input) -> HloError:
    return HloError(
        f"{given.path} is not a compile for the CPU, which is all that hloviz can repeat from "
        "files. Add --cpu to compile it for the CPU, or recompile a capture on its own backend"
    )


def _refuse_other_backend(
    given: Input, history: History, changed: Variant, compiler: Compiler, cpu: bool
) -> None:
    """Only its pipelines tell the backend of a dump that ends early."""
    dumped = history.source
    if not isinstance(dumped, DumpSource) or not isinstance(compiler, CpuCompiler):
        return
    if not (cpu or backend_of(dumped.module) or begins_alike(dumped.module, changed.names)):
        raise _other_backend(given)
    if is_for_another_backend(dumped.module):
        given.warn(mismatch(dumped, changed.names, compiler.release))


def _runnable(first: Module, execution: Execution, given: Input) -> list[Array] | None:
    """The arguments for the real XLA, or None where the interpreter has to compare the results."""
    try:
        if calls_its_program(first):
            raise HloError("it would call back into its program")
        execution.budget.check_memory(estimate_memory(first).peak_bytes, first.name)
        return global_arrays(first, execution.arguments)
    except HloError as error:
        given.warn(f"the compiled module is not run, so only its HLO is compared: {error.cause}")
        return None


def _with_usable_flags(
    given: Input, variants: Variants, change: Change, first: Module
) -> tuple[Variant, History | None]:
    """Makes the change, and leaves out those of the dump's flags that this jaxlib refuses."""
    compiler = variants.compiler
    while True:
        try:
            return _changed(variants, change, first)
        except XlaError as error:
            refused = _REFUSED_FLAG.search(error.cause)
            name = refused and (refused[1] or refused[2])
            if name in change.flags:
                raise HloError(f"{compiler.release} refuses the flag: {error.message}") from None
            if name not in compiler.flags:
                raise
            compiler.flags = {key: x for key, x in compiler.flags.items() if key != name}
            given.warn(
                f"{compiler.release} does not take the dump's flag {name}, so it is left out"
            )


def _changed(variants: Variants, change: Change, first: Module) -> tuple[Variant, History | None]:
    """The changed compile, with the steps of any rules."""
    if change.disable:
        return compile_without(variants, change.disable), None
    if change.only:
        return compile_only(variants, change.only), None
    if change.flags:
        return compile_with_flags(variants, change.flags, str(change)), None
    rules = load_rules(expect_path(each, "the path of a file of rules") for each in change.rules)
    rewrites = rewrite_at_hook(variants, first.name, rules)
    changed = variants.compile({}, str(change))
    require_swap(changed, rewrites)
    return changed, rewrites


def _answer(
    change: Change,
    release: str,
    changed: Variant,
    inputs: Mapping[str, Array] | None,
    donated: tuple[int, ...],
) -> Recompilation:
    timeline = Timeline(History(changed.source), inputs, donated)
    failure, verdict = changed.failure, None
    if failure and change.only and failure.stage != "passes":
        changed.source.warnings.append(f"XLA needs the other passes to generate code: {failure}")
        failure = None
    elif failure and needs_its_program(changed.source.initial, failure):
        changed.source.warnings.append(f"it needs a kernel of its own program: {failure}")
        failure = None
    elif failure:
        verdict = Verdict("failed", str(failure))
    return Recompilation(change, release, timeline, verdict, failure, (None, changed.times))
