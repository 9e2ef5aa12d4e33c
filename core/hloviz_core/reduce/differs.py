"""The test that a rule still makes a step whose verdict is `differs`."""

import multiprocessing
import os
import signal
from collections.abc import Callable

from hloviz_core.check.checker import Checker
from hloviz_core.errors import HloError
from hloviz_core.history.rules import RuleSource
from hloviz_core.history.step import Step
from hloviz_core.history.timeline import History, Timeline
from hloviz_core.ir import Module
from hloviz_core.passes.pipeline import Pipeline


def first_wrong_step(
    module: Module,
    pipeline: Pipeline,
    worth_checking: Callable[[Step], bool],
    *,
    at_a_glance: bool = False,
) -> Step | None:
    timeline, checker = Timeline(History(RuleSource(module, pipeline))), Checker()
    check = checker.glance if at_a_glance else checker.check
    for step in filter(worth_checking, timeline):
        if check(timeline.module, step.rewrite).status == "differs":
            return step
    return None


class DiffersTest:
    """It holds on to one rule, so that the search cannot drift to another fault."""

    def __init__(self, pipeline: Pipeline, rule: str, seconds: float) -> None:
        self.timeouts = 0
        self._pipeline = pipeline
        self._rule = rule
        self._seconds = seconds

    def __call__(self, module: Module, text: str) -> bool:
        return self._finds(module, at_a_glance=False)

    def guess(self, module: Module, text: str) -> bool:
        """Much quicker on a large module, since it does not confirm what it suspects."""
        return self._finds(module, at_a_glance=True)

    def _finds(self, module: Module, at_a_glance: bool) -> bool:
        # A fork has the user's rules loaded already, and can be ended whatever they are doing.
        forks = multiprocessing.get_context("fork")
        child = forks.Process(target=self._try, args=(module, at_a_glance))
        child.start()
        try:
            child.join(self._seconds)
            self.timeouts += child.exitcode is None
            return child.exitcode == 0
        finally:
            child.kill()
            child.join()

    def _try(self, module: Module, at_a_glance: bool) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
        try:
            step = first_wrong_step(module, self._pipeline, self._is_ours, at_a_glance=at_a_glance)
        except HloError:
            step = None
        os._exit(0 if step else 1)

    def _is_ours(self, step: Step) -> bool:
        return step.rewrite.rule == self._rule
