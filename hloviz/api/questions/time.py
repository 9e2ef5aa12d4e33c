"""`hloviz.time`: which kernels the time of a run goes to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Literal

from hloviz.api.questions.predicted_time import predicted_timing
from hloviz.api.questions.stack_tree import is_by_stack
from hloviz.api.questions.timing import Timing
from hloviz.api.targets.device import Device, hardware_for
from hloviz.api.targets.module_at_step import ModuleAtStep
from hloviz.api.targets.target import Input, Passes, Target
from hloviz_core.cost.hardware import CHOICES
from hloviz_core.errors import HloError
from hloviz_core.progress import Progress, no_progress


def time(
    target: Target,
    *,
    device: Device = None,
    profile: str | PathLike[str] | None = None,
    measure: bool = False,
    step: int | None = None,
    by: Literal["kernel", "stack"] = "kernel",
    all: bool = False,
    module: str | None = None,
    passes: Passes = None,
    rules: Sequence[str | PathLike[str]] | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Timing:
    """Ranks the kernels by time, says what bounds each, and gives the time of one run.

    It predicts, for `device` or else for the device that a dump describes. It gives what was
    measured if the target is a profile, or `profile` is one of the same compile. With `measure`, it
    runs a capture under the profiler. `by` and `all` only choose what the text shows.
    """
    by_stack = is_by_stack(by, "kernel")
    given = Input(target, module, num_partitions, replica_count, passes, rules, progress, jobs)
    at = ModuleAtStep(given, step)
    hardware = hardware_for(given, device)
    is_as_run = step is None and not given.has_passes
    if measure or profile is not None or (given.profile and is_as_run):
        from hloviz.api.questions.measured_time import measured_timing, profile_for

        found = measured_timing(at, profile_for(at, profile, measure), hardware)
    elif hardware:
        found = predicted_timing(at, hardware)
    else:
        raise HloError(
            f"nothing says which accelerator {at.title} is for. Name one with --device: {CHOICES}. "
            "For measured time, give --profile"
        )
    return replace(found, _by_stack=by_stack, _is_whole=all, warnings=at.warnings)
