"""The steps of our own passes, as a source for a timeline."""

from __future__ import annotations

from collections.abc import Iterator

from hloviz_core.history.step import PassRun
from hloviz_core.ir import Module
from hloviz_core.passes.pipeline import Pipeline
from hloviz_core.rewrite.driver import run_pass
from hloviz_core.rewrite.rewrite import Rewrite
from hloviz_core.rewrite.rule import Pass

Steps = Iterator[tuple[PassRun, Rewrite]]


class RuleSource:
    def __init__(self, module: Module, pipeline: Pipeline) -> None:
        self.initial = module.copy()
        self.pipeline = pipeline
        self.passes: list[PassRun] = []
        self.warnings = module.warnings

    def rewrites(self) -> Steps:
        yield from self._run(self.initial.copy(), self.pipeline, ())

    def _run(self, module: Module, stage: Pass | Pipeline, path: tuple[str, ...]) -> Steps:
        if isinstance(stage, Pass):
            run = PassRun(len(self.passes), stage.name, path)
            self.passes.append(run)
            for rewrite in run_pass(module, stage):
                yield run, rewrite
            return
        again, rounds = True, 0
        while again:
            again, rounds = False, rounds + 1
            inner = (*path, f"fix #{rounds}") if stage.repeats else path
            for each in stage.stages:
                for step in self._run(module, each, inner):
                    again = stage.repeats
                    yield step
