"""What the explorer opens: one history, and the other modules that the input holds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hloviz.api.expect import expect_path
from hloviz.api.targets.device import Device, hardware_for, named_hardware
from hloviz.api.targets.target import Input
from hloviz_core.errors import HloError
from hloviz_core.history.rules import RuleSource
from hloviz_core.history.timeline import History
from hloviz_core.ir import Module
from hloviz_core.profile.files import profile_files
from hloviz_core.read.loading import choose
from hloviz_core.words import scaled

if TYPE_CHECKING:
    from hloviz.api.targets.timeline import Timeline
    from hloviz_core.interpret.arrays import Array


class OfferedModule(NamedTuple):
    name: str
    size: str
    open: Callable[[], History]


@dataclass(frozen=True)
class OpenedInput:
    history: History
    modules: Sequence[OfferedModule] = ()  # where the input holds several
    opened: int = 0  # which of them `history` is of
    rule_files: Sequence[Path] = ()
    inputs: Mapping[str, Array] | None = None  # the user's arguments for `history`
    folders: tuple[Path, ...] = ()  # where source files may lie, besides the working directory
    position: int = 0  # the step to begin at
    device: Device = None  # to predict time for, if not the one that a dump describes
    profile: str | PathLike[str] | None = None  # of a dump's last module, or of any other input
    timeline: Timeline | None = None  # that was opened; a capture can compile itself again
    kept: tuple[History, ...] = ()  # those that are still used once another is opened, or none


def open_input(given: Input, inputs: object = None) -> OpenedInput:
    """Without `inputs`, it takes those that a capture kept."""
    opened = _open(given)
    path = Path(given.path)
    folders = (path, path.parent) if isinstance(given.target, str | PathLike) else ()
    return with_inputs(replace(opened, inputs=given.kept_inputs, folders=folders), inputs)


def with_timing(
    opened: OpenedInput, given: Input, device: Device, profile: str | PathLike[str] | None
) -> OpenedInput:
    """Raises `HloError` for a device that there is not. An input that is a profile is its own."""
    if device is not None:
        named_hardware(device)
    if profile is not None and not profile_files(expect_path(profile, "the path of a profile")):
        raise HloError(f"{profile} is no .xplane.pb, nor a folder that holds one")
    if given.path and given.profile:
        own = hardware_for(given)
        device, profile = device or (own.name if own else None), profile or given.path
    return replace(opened, device=device, profile=profile)


def with_inputs(opened: OpenedInput, inputs: object) -> OpenedInput:
    """Raises `HloError` where the inputs do not fit the first module."""
    if inputs is None:
        return opened
    from hloviz.api.arrays.arguments import fitting_arguments  # imports numpy

    history = opened.history
    return replace(opened, inputs=fitting_arguments(inputs, history.source.initial, history))


def is_dump(history: History) -> bool:
    """Whether its steps are those of an XLA compile."""
    return hasattr(history.source, "dump")


def _open(given: Input) -> OpenedInput:
    if given.timeline:
        history, position = given.history(), given.timeline.position
        return OpenedInput(history, position=position, timeline=given.timeline, kept=(history,))
    if dump := given.dump:
        offered = [
            OfferedModule(each.name, scaled(each.size, "B"), partial(given.replay, each.name))
            for each in dump.modules
        ]
        history, opened = given.history(), dump.modules.index(dump.find(given.module_name))
        return OpenedInput(history, offered if len(offered) > 1 else (), opened)

    def run(module: Module) -> History:
        return History(RuleSource(module, pipeline))

    pipeline, modules = given.pipeline(), given.modules
    names = [each.name for each in modules]
    opened = 0 if given.module_name is None else choose(names, given.module_name)
    offered = [
        OfferedModule(each.name, f"{each.instruction_count:,}", partial(run, each))
        for each in (modules if len(modules) > 1 else ())
    ]
    return OpenedInput(run(modules[opened]), offered, opened, given.rule_files)
