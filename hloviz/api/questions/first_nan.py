"""`hloviz.first_nan`: where the first NaN or infinity that reaches a result arises."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from hloviz.api.questions.run import SEEDED, bound_inputs, budget_of, json_number, suggesting_budget
from hloviz.api.result import Result
from hloviz.api.targets.target import Input, Target
from hloviz.render.document.parts import (
    DocumentPart,
    FrameText,
    RowLink,
    Sentence,
    Styled,
    Tree,
    TreeItem,
)
from hloviz_core.bisect.execution import Execution, NonFinite, first_bad_step
from hloviz_core.errors import HloError
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.timeline import History
from hloviz_core.interpret.arrays import Array, literal_text, python_values
from hloviz_core.interpret.nonfinite import Origin
from hloviz_core.interpret.summary import ArraySummary
from hloviz_core.ir import Module
from hloviz_core.ir.source import Frame, own_frames_first
from hloviz_core.progress import Progress, no_progress
from hloviz_core.real_xla.nan import CompiledNan, compiled_nan

Whose = Literal["program", "pass", "backend", "neither"]

_SHOWN_FRAMES = 3
_CONVERTED = "It is converted to an integer, and reaches a result as an ordinary number."
_ONLY_FIRST = "It is the program's own. This is the first module, since the last cannot run."


class OperandValue(NamedTuple):
    name: str
    value: complex | None  # at the element; None where the instruction reads many, as a dot does
    text: str  # the value, or else the operand's range


@dataclass(frozen=True)
class NanSite:
    """One element of one run of an instruction, which is not finite though its operands are."""

    instruction: str
    opcode: str
    computation: str
    iterations: tuple[int, ...]  # from 0, for each enclosing loop, outermost first
    device: int
    element: tuple[int, ...]
    operands: tuple[OperandValue, ...]
    value: str  # nan, inf or -inf
    stack: tuple[Frame, ...]  # in the user's program, innermost first, and libraries last
    callers: tuple[tuple[str, str], ...]  # the opcode and name of each, outermost first
    is_converted: bool = False  # only a number that was converted from it reaches a result
    merged_in: str | None = None  # an instruction, not followed by element, where it met others

    @property
    def source(self) -> Frame | None:
        return self.stack[0] if self.stack else None

    def __str__(self) -> str:
        at = f" at {self.source}" if self.source else ""
        verb = "holds" if self.opcode in ("parameter", "constant") else "makes"
        return f"{self.opcode} {self.instruction}{at} {verb} {self.value}"

    def to_json(self) -> dict[str, Any]:
        return {
            "instruction": self.instruction,
            "opcode": self.opcode,
            "computation": self.computation,
            "iterations": list(self.iterations),
            "device": self.device,
            "element": list(self.element),
            "operands": [
                {"name": name, "value": text if value is None else json_number(value)}
                for name, value, text in self.operands
            ],
            "source": self.source and self.source.as_json(),
            "value": self.value,
            "merged_in": self.merged_in,
        }


@dataclass(frozen=True, repr=False)
class FirstNan(Result):
    """The first NaN or infinity of the last module and, where there are steps, whose it is."""

    first_nan: NanSite | None
    seeded: bool
    masked: NanSite | None = None  # where none reaches a result, the first that is computed
    by_device: bool = False  # whether the devices ran apart
    whose: Whose | None = None  # None for a lone module, or where the first cannot run
    as_written: NanSite | None = None  # that of the first module
    step: int | None = None  # the one that brings it in
    pass_name: str | None = None
    conclusion: str = ""
    why_not_compiled: str = ""  # where the real XLA's results should have been looked at too

    def to_json(self) -> dict[str, Any]:
        return {
            "first_nan": self.first_nan and self.first_nan.to_json(),
            "whose": self.whose,
            "step": self.step,
            "pass": self.pass_name,
            "seeded": self.seeded,
            "why_not_compiled": self.why_not_compiled or None,
        }

    def summary(self) -> str:
        whose = f", from step {self.step} of {self.pass_name}" if self.step else ""
        return super().summary() + whose

    def document(self) -> Iterator[DocumentPart]:
        if site := self.first_nan:
            yield Sentence(str(site), link=RowLink(None, site.computation, site.instruction))
            yield Tree(
                [TreeItem(text, Styled(label, "muted")) for label, text in self._facts(site)]
            )
            if site.is_converted:
                yield Sentence(_CONVERTED)
            if site.merged_in:
                yield Sentence(
                    f"It meets later ones in {site.merged_in}, which is not followed by element. "
                    "If it is masked after that, one of those reaches the result instead."
                )
        else:
            where = " in the interpreter" if self.why_not_compiled else ""
            yield Sentence(f"No NaN or infinity reaches a result{where}.")
            if self.masked:
                yield Sentence(
                    f"Passed over: {self.masked}, which is masked or only compared later."
                )
        if self.conclusion:
            yield Sentence(self.conclusion, link=RowLink(self.step) if self.step else None)
        if cause := self.why_not_compiled:
            yield Sentence(f"The compiled code may still make one. It was not run: {cause}.")
        if self.seeded:
            yield Sentence(SEEDED)

    def _facts(self, site: NanSite) -> Iterator[tuple[str, Sentence]]:
        iterations = iter(site.iterations)
        for opcode, name in site.callers:
            count = f", iteration {next(iterations)}" if opcode == "while" else ""
            yield "within", Sentence(f"{opcode} {name}{count}")
        yield "computation", Sentence(site.computation)
        if self.by_device:
            yield "device", Sentence(str(site.device))
        if site.element:
            yield "element", Sentence(str(list(site.element)))
        for name, value, text in site.operands:
            yield "operand", Sentence(f"{name} {text}" if value is None else f"{name} = {text}")
        for frame in site.stack[:_SHOWN_FRAMES]:
            yield "from", Sentence(FrameText(frame))


def first_nan(
    target: Target,
    inputs: object = None,
    *,
    budget: int = 1,
    module: str | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> FirstNan:
    """Runs the last module, and finds the instruction that makes its first NaN or infinity.

    Values that are masked before they reach a result are passed over. On a dump or a timeline
    it also says whose it is: the program's, a pass's, the backend's code's, or nobody's.
    """
    source = Input(target, module, num_partitions, replica_count, progress=progress, jobs=jobs)
    with suggesting_budget():
        last = source.module()
        execution, history = bound_inputs(source, last, inputs, budget_of(budget), progress)
        if history is None:
            answer = _answer(execution, last, execution.non_finite(last))
        else:
            answer = _with_owner(execution, history, last, source.warn)
            if not (answer.first_nan or answer.seeded) and isinstance(history.source, DumpSource):
                answer = _with_real_run(answer, history.source, execution, last)
    return replace(answer, warnings=source.all_warnings())


def _answer(execution: Execution, module: Module, found: NonFinite) -> FirstNan:
    first, masked = (each and site_of(each, module) for each in found[:2])
    is_seeded = execution.given is None and bool(module.entry.parameters)
    return FirstNan(first, is_seeded, masked, found.on_each_device)


def _with_real_run(
    answer: FirstNan, source: DumpSource, execution: Execution, last: Module
) -> FirstNan:
    """Adds what the real XLA gives to an answer that has no NaN."""
    try:
        found = compiled_nan(source, execution)
    except HloError as error:
        return replace(answer, why_not_compiled=error.cause.partition("\n")[0])
    if found is None:
        return replace(answer, conclusion=f"{answer.conclusion} XLA's own run has none either.")
    words = "No instruction makes it: it arises in the code that XLA generates."
    return replace(
        answer,
        first_nan=_result_site(found, last),
        by_device=False,
        whose="backend",
        conclusion=f"{words} bisect --with-xla finds the pass without which it is gone.",
    )


def _result_site(found: CompiledNan, module: Module) -> NanSite:
    """Names the instruction that gives the result, since the real run shows nothing earlier."""
    instruction = module.entry.root
    for index in found.result:
        if instruction.opcode != "tuple":
            break
        instruction = module.entry[instruction.operands[index]]
    stack = tuple(own_frames_first(module.stack(instruction)))
    where = instruction.name, instruction.opcode, module.entry.name, (), 0, found.element
    return NanSite(*where, (), _spelled(found.value), stack, ())


def _spelled(value: Array) -> str:
    return literal_text(value).replace("-nan", "nan")


def _with_owner(
    execution: Execution, history: History, last: Module, warn: Callable[[str], None]
) -> FirstNan:
    first, runs, errors = history.source.initial, [], []
    for module in (first, last):
        try:
            runs.append((module, execution.non_finite(module)))
        except HloError as error:
            errors.append(f"the {'first' if module is first else 'last'} module: {error}")
            if len(errors) == 2:
                raise
    answers = [_answer(execution, module, found) for module, found in runs]
    written, answer = answers[0].first_nan, answers[-1]
    if errors:
        warn(f"only one end was run, because of {errors[0]}")
        if written and errors[0].startswith("the last"):
            return replace(answer, whose="program", conclusion=_ONLY_FIRST)
        return replace(answer, conclusion="Only one of the first and the last module can run.")
    (_, at_first), (_, at_last) = runs
    if execution.is_new(at_last, last, at_first):
        return _with_step(replace(answer, as_written=written), execution, history, at_first)
    if written and answer.first_nan:
        site = replace(answer.first_nan, stack=answer.first_nan.stack or written.stack)
        words = f"It is the program's own: before any pass, {written}."
        return replace(
            answer, first_nan=site, whose="program", as_written=written, conclusion=words
        )
    if written:
        words = f"As the program is written, {written}, but the passes hide that."
        return replace(answer, whose="neither", as_written=written, conclusion=words)
    words = "Neither the program nor a pass makes one on these inputs."
    return replace(answer, whose="neither", conclusion=words)


def _with_step(
    answer: FirstNan, execution: Execution, history: History, at_first: NonFinite
) -> FirstNan:
    """Adds the step that brings in a NaN which the first module does not have."""

    def has_it(module: Module) -> bool | None:
        try:
            return execution.is_new(execution.non_finite(module), module, at_first)
        except HloError:
            return None

    step, unjudged = first_bad_step(history, has_it, execution.progress)
    own = f"one only in other results, where {answer.as_written}" if answer.as_written else "none"
    words = f"The program as written has {own}. Step {step.number} of {step.run.label} brings it in"
    words += f", or one of the {unjudged} before it that cannot run" if unjudged else ""
    words += f": {step.rewrite.reason}"
    return replace(
        answer, whose="pass", step=step.number, pass_name=step.pass_name, conclusion=words
    )


def site_of(origin: Origin, module: Module) -> NanSite:
    instruction = origin.instruction
    operands = tuple(
        OperandValue(name, None, each.spread or each.start)
        if isinstance(each, ArraySummary)
        else OperandValue(name, python_values(each)[0], literal_text(each))
        for name, each in zip(instruction.operands, origin.operands, strict=False)
    )
    stacks = (module.stack(each) for each in (instruction, *origin.callers[::-1]))
    return NanSite(
        instruction.name,
        instruction.opcode,
        origin.computation,
        origin.iterations,
        origin.device,
        origin.element,
        operands,
        _spelled(origin.value),
        tuple(own_frames_first(next(filter(None, stacks), []))),
        tuple((each.opcode, each.name) for each in origin.callers),
        origin.is_converted,
        origin.merged_in and origin.merged_in.name,
    )
