"""`hloviz.why`: why XLA left an instruction as it is, and what hloviz's own rules make of it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from os import PathLike
from typing import Any

from hloviz.api.expect import expect
from hloviz.api.questions.xla_reasons import WHICH_PASS, XlaAnswer, XlaReasons
from hloviz.api.result import Result
from hloviz.api.targets.module_at_step import ModuleAtStep
from hloviz.api.targets.target import Input, Passes, Target
from hloviz.render.document.parts import (
    DocumentPart,
    Gap,
    Heading,
    InstructionText,
    RowLink,
    Sentence,
    Styled,
    Tree,
    TreeItem,
)
from hloviz.render.text import clipped
from hloviz_core.errors import HloError
from hloviz_core.guessing import Guess
from hloviz_core.history.step import StepRecord
from hloviz_core.ir import Instruction
from hloviz_core.passes import PASSES
from hloviz_core.progress import Progress, no_progress
from hloviz_core.rewrite import why as rule_answers
from hloviz_core.rewrite.why import Answer
from hloviz_core.words import listed

_LINE_WIDTH = 200
_RECORDED, _DEDUCED = Styled("XLA wrote", "good"), Styled("deduced", "muted")
_NOT_XLAS_REASONS = "These are the rules of hloviz, and not those that XLA ran."
_NEEDED = "it sees only values, and XLA needs this copy for its buffer"


@dataclass(frozen=True, repr=False)
class Why(Result):
    """XLA's reasons for an instruction, and the answer of each of hloviz's rules on its opcode."""

    computation: str
    instruction: str
    xla: tuple[XlaAnswer, ...]
    rules: tuple[Answer, ...]
    _made_by: StepRecord | None
    _op: Instruction
    running: Collection[str] | None = (
        None  # the passes of the pipeline, where one is stepped through
    )

    def to_json(self) -> dict[str, Any]:
        return {
            "computation": self.computation,
            "instruction": self.instruction,
            "xla": [each._asdict() for each in self.xla],
            "rules": [each.as_json() for each in self.rules],
        }

    def summary(self) -> str:
        if self.xla:
            first = self.xla[0]
            return f"{first.question} {_RECORDED if first.recorded else _DEDUCED}: {first.answer}"
        if firing := [each.rule.name for each in self.rules if each.fires]:
            return f"{listed(firing)} would fire at {self.instruction}"
        return f"no rule fires at {self.instruction}"

    def document(self) -> Iterator[DocumentPart]:
        yield Sentence(InstructionText(clipped(str(self._op), _LINE_WIDTH), self._op))
        for question, answers in groupby(self.xla, lambda each: each.question):
            yield Heading(question)
            yield Tree([self._xla_item(each) for each in answers], is_prose=True)
        if not self.rules:
            yield Gap()
            yield Sentence(f"No rule of hloviz's own passes is on {self._op.opcode}.")
            return
        yield Heading(_NOT_XLAS_REASONS) if self.xla else Gap()
        # Those that fire lead, and those for any opcode come after those for this one.
        ranked = sorted(self.rules, key=lambda each: (not each.fires, each.rule.opcodes is None))
        yield Tree([self._rule_item(each) for each in ranked])

    def _xla_item(self, answer: XlaAnswer) -> TreeItem:
        maker = self._made_by if answer.question == WHICH_PASS else None
        sentence = Sentence(answer.answer, link=RowLink(maker.number) if maker else None)
        return TreeItem(sentence, _RECORDED if answer.recorded else _DEDUCED)

    def _rule_item(self, answer: Answer) -> TreeItem:
        notes = [answer.pass_.name]
        if self.running is not None and answer.pass_.name not in self.running:
            notes.append("not in the pipeline")
        if answer.preceded_by:
            notes.append(f"but {answer.preceded_by} is first")
        name, where = Styled(answer.rule.name, "name"), Styled(f" ({', '.join(notes)})", "muted")
        return TreeItem(Sentence(name, f": {answer.reason}", where), _outcome(answer))


def why(
    target: Target,
    name: str,
    *,
    step: int | None = None,
    module: str | None = None,
    passes: Passes = None,
    rules: Sequence[str | PathLike[str]] | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Why:
    """Says why XLA copies, sends or does not fuse an instruction, and why each rule fires or not.

    XLA's side is given for a dump and for a compiled module. `passes` chooses the rules to ask.
    """
    expect(name, str, "an instruction's name")
    given = Input(target, module, num_partitions, replica_count, passes, rules, progress, jobs)
    asked = replace(given, passes=given.passes or ",".join(PASSES)).pipeline().passes
    if step is None or given.dump or given.timeline:  # the passes are asked, but not run
        given = replace(given, passes=None, rules=None)
    at = ModuleAtStep(given, step)
    found = at.module
    try:
        home, op = found.find(name)
    except HloError as error:
        if given.dump is None or step is not None:
            raise
        hint = "This is the module as XLA left it; --step 0 asks about its input"
        raise HloError(f"{error.cause}\n{hint}") from None
    answers = rule_answers.why(found, home.name, op.name, asked, progress)
    xla: list[XlaAnswer] = []
    made_by = None
    if given.dump or found.is_scheduled or any(i.opcode == "fusion" for _, i in found.walk()):
        guess = Guess("deduce XLA's reasons", "they are left out", given.warn, progress)
        with guess as at.progress:
            reasons = XlaReasons(at, home, op)
            xla, made_by = list(reasons.answers()), reasons.made_by
            if reasons.is_for_a_buffer:
                answers = [
                    Answer(a.pass_, a.rule, False, _NEEDED) if a.fires else a for a in answers
                ]
    return Why(home.name, op.name, tuple(xla), tuple(answers), made_by, op, warnings=at.warnings)


def _outcome(answer: Answer) -> Styled:
    if not answer.fires:
        return Styled("declines", "muted")
    return Styled("matches" if answer.preceded_by else "fires", "good")
