"""The test that a rule still makes a step whose verdict is `differs`."""

from collections.abc import Callable

from hloviz_core.check.checker import Checker
from hloviz_core.child import ChildEndedError, ChildProcess
from hloviz_core.errors import HloError
from hloviz_core.history.rules import RuleSource
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.ir import Module
from hloviz_core.passes.pipeline import Pipeline
from hloviz_core.progress import Progress, no_progress
from hloviz_core.read import parse


def first_wrong_step(
    module: Module,
    pipeline: Pipeline,
    rule: str | None = None,
    quick: bool = False,
    progress: Progress = no_progress,
) -> StepRecord | None:
    """The first step that differs, of `rule` or of any. With `quick` it is only a suspicion."""
    cursor, checker = HistoryCursor(History(RuleSource(module, pipeline))), Checker()
    for step in cursor:
        progress(f"checking step {step.number:,}")
        if rule not in (None, step.rewrite.rule):
            continue
        if checker.check(cursor.module, step.rewrite, quick=quick).status == "differs":
            return step
    return None


class DiffersTest:
    """Passes a module on which one rule is still wrong, so the search keeps to one fault.

    Given a child process, tries run there and have a time limit. `pipeline` must then pickle.
    """

    def __init__(
        self,
        pipeline: Callable[[], Pipeline],
        rule: str,
        child: ChildProcess | None,
        seconds: float,
    ) -> None:
        self.timeouts = 0
        self._pipeline = pipeline
        self.rule = rule
        self._child = child
        self._seconds = seconds

    def __call__(self, module: Module, text: str, quick: bool = False) -> bool:
        arguments = text, self._pipeline, self.rule, quick
        if self._child is None:
            return _rule_differs(*arguments)
        self._child.call(_import_this_file)
        try:
            return self._child.call(_rule_differs, *arguments, seconds=self._seconds)
        except ChildEndedError as error:
            self.timeouts += error.timed_out
            return False


def _import_this_file() -> None:
    """Called in the child first, so that its start does not count against a try's time."""


def _rule_differs(text: str, pipeline: Callable[[], Pipeline], rule: str, quick: bool) -> bool:
    try:
        return first_wrong_step(parse(text), pipeline(), rule, quick) is not None
    except HloError:
        return False
