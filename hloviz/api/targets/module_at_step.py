"""The module that a question is about: as a target leaves it, or after one of its steps."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from hloviz.api.expect import optional_count
from hloviz.api.targets.target import Input
from hloviz_core.errors import HloError, unless_damaged
from hloviz_core.ir import Module

if TYPE_CHECKING:
    from hloviz_core.dump import DumpedModule
    from hloviz_core.history.step import StepRecord
    from hloviz_core.history.timeline import History

_Report = TypeVar("_Report")


class ModuleAtStep:
    """Reads the module, its history and XLA's reports, each only when it is asked for."""

    def __init__(self, given: Input, step: int | None = None) -> None:
        self.given, self.progress = given, given.progress
        self.step = optional_count(step, "the step", least=0)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.given.all_warnings(*([self.history] if "history" in vars(self) else []))

    @cached_property
    def history(self) -> History:
        return self.given.history()

    @cached_property
    def module(self) -> Module:
        if self.step is None and not self.given.has_passes:
            return self.given.module()
        return self.history.module_at(self.position, self.progress)

    @cached_property
    def position(self) -> int:
        """The number of steps that lead to the module. To know it, they are all made."""
        made, wanted = 0, sys.maxsize if self.step is None else self.step
        while made < wanted and (step := self.history.step(made + 1)):
            self.progress(f"step {step.number:,}, {step.pass_name}")
            made += 1
        if self.step is not None and made < self.step:
            raise HloError(f"there is no step {self.step}: the last is {made}. See hloviz steps")
        return made

    @property
    def steps(self) -> list[StepRecord]:
        """Those that lead to the module."""
        return self.history.steps[: self.position]

    @cached_property
    def has_history(self) -> bool:
        """Whether steps lead to the module. A dump that cannot be replayed gives a warning."""
        given = self.given
        if self.step is not None or given.has_passes:
            return True
        if given.timeline:
            return given.timeline._offers_steps
        with unless_damaged(lambda error: given.warn(f"no pass can be named: {error}")):
            return given.dump is not None and self.position >= 0
        return False

    @property
    def is_last(self) -> bool:
        return self.step is None or self.history.step(self.position + 1) is None

    @cached_property
    def first_module(self) -> Module:
        """The compile's input, which still has the mesh's names and every donation."""
        if "history" in vars(self) or self.given.timeline:
            return self.history.source.initial
        if self.given.dumped is not None:
            from hloviz_core.dump.snapshots import read_snapshot

            warn = self.given.warn
            with unless_damaged(lambda error: warn(f"the first snapshot is skipped: {error}")):
                return read_snapshot(self.given.dumped.snapshots[0])
        return self.module

    def report(self, read: Callable[[DumpedModule], _Report], instead: str) -> _Report | None:
        """Reads a file beside the snapshots. If damaged, it warns of what happens `instead`."""
        with unless_damaged(lambda error: self.given.warn(f"{error}, so {instead}")):
            return None if self.given.dumped is None else read(self.given.dumped)
        return None

    @property
    def title(self) -> str:
        return self.module.name + (f" after step {self.step:,}" if self.step is not None else "")
