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
    module: Module, pipeline: Pipeline, worth_checking: Callable[[Step], bool]
) -> Step | None:
    timeline, checker = Timeline(History(RuleSource(module, pipeline))), Checker()
    for step in filter(worth_checking, timeline):
        if checker.check(timeline.module, step.rewrite).status == "differs":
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
        # A fork has the user's rules loaded already, and can be ended whatever they are doing.
        child = multiprocessing.get_context("fork").Process(target=self._try, args=(module,))
        child.start()
        try:
            child.join(self._seconds)
            self.timeouts += child.exitcode is None
            return child.exitcode == 0
        finally:
            child.kill()
            child.join()

    def _try(self, module: Module) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
        try:
            step = first_wrong_step(module, self._pipeline, lambda s: s.rewrite.rule == self._rule)
        except HloError:
            step = None
        os._exit(0 if step else 1)
