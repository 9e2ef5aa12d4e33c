"""What a question is asked of: a path, a module or a timeline, with the common options."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from hloviz_core.errors import HloError
from hloviz_core.ir import Module
from hloviz_core.read.loading import load_modules, select

if TYPE_CHECKING:
    from hloviz.api.timeline import Timeline
    from hloviz_core.dump import Dump
    from hloviz_core.history.timeline import History
    from hloviz_core.interpret.arrays import Array
    from hloviz_core.passes.pipeline import Pipeline

Target: TypeAlias = "str | PathLike[str] | Module | Timeline"

_NAMED_MODULES = 5


@dataclass(frozen=True)
class Input:
    """Gives the module or the history that a target stands for, and collects the warnings."""

    target: Target
    module_name: str | None = None
    num_partitions: int | None = None
    replica_count: int | None = None
    passes: str | None = None
    rules: Sequence[Path] | None = None
    on_warnings: Callable[[Sequence[str]], None] | None = None  # to show them at once
    warnings: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.target, str | PathLike | Module) and self.timeline is None:
            kind = type(self.target).__name__
            raise HloError(f"expected a path, a Module or a Timeline, but got a {kind}")

    @property
    def timeline(self) -> Timeline | None:
        if isinstance(self.target, str | PathLike | Module):
            return None
        from hloviz.api.timeline import Timeline

        return self.target if isinstance(self.target, Timeline) else None

    @property
    def path(self) -> str:
        """As messages name the target. For one in memory, that is its module's name."""
        if isinstance(self.target, str | PathLike):
            return str(self.target)
        return (self.target if isinstance(self.target, Module) else self.target.module).name

    @property
    def kept_inputs(self) -> Mapping[str, Array] | None:
        """The arguments that came with a capture, by the first module's parameter names."""
        return self.timeline._inputs if self.timeline else None

    @cached_property
    def dump(self) -> Dump | None:
        """None where the target is a file of HLO, a module, or the timeline of our passes."""
        if self.timeline:
            return getattr(self.timeline._timeline.history.source, "dump", None)
        if isinstance(self.target, Module):
            return None
        is_text = self.path.endswith((".hlo", ".txt", ".hlo.gz", ".txt.gz"))
        if self.path == "-" or (is_text and not Path(self.path).is_dir()):
            return None  # without the time that importing the reader of dumps takes
        from hloviz_core.dump import Dump, is_dump

        return Dump(Path(self.path)) if is_dump(Path(self.path)) else None

    @cached_property
    def modules(self) -> list[Module]:
        """All that a file holds."""
        if isinstance(self.target, Module):
            return [self._with_devices(self.target)]
        return [self._with_devices(module) for module in load_modules(self.path)]

    def module(self) -> Module:
        """The one chosen. Of a dump or a timeline, as it is after the last step."""
        if self.timeline:
            module = self._with_devices(self.timeline._final_module())
        elif self.dump is None:
            module = select(self.modules, self.module_name)
        else:
            module = self._with_devices(self.dump.final(self.module_name))
        self._warn([*self.choice_warnings, *module.warnings])
        return module

    @property
    def choice_warnings(self) -> list[str]:
        """Where hloviz chose among a dump's modules, since a result says nothing of the others."""
        if self.timeline or self.module_name is not None:
            return []
        if self.dump is None or len(self.dump.modules) == 1:
            return []
        chosen, *rest = (each.name for each in self.dump.modules)
        others = ", ".join(rest[:_NAMED_MODULES]) + ", …" * (len(rest) > _NAMED_MODULES)
        size = f"the largest of {len(rest) + 1:,} modules"
        return [f"using {chosen}, {size}; choose {others} with --module"]

    def every_module(self) -> Iterator[Module]:
        """All that the path holds, unless --module chooses one."""
        if self.module_name is not None or self.timeline:
            yield self.module()
        elif self.dump is None:
            for module in self.modules:
                self._warn(module.warnings)
                yield module
        else:
            for dumped in self.dump.modules:
                yield self._with_devices(self.dump.final(dumped.name))
            self._warn(self.dump.warnings)

    def history(self, is_first_of_all: bool = False) -> History:
        """A dump's own steps, or for a file those of the passes."""
        from hloviz_core.history.timeline import History

        if self.timeline:
            if self.passes is not None or self.rules:
                raise HloError("a timeline has its own steps. For passes or rules, give a module")
            return self.timeline._timeline.history
        if self.dump is None:
            from hloviz_core.history.rules import RuleSource

            pipeline = self.pipeline()  # a misspelt pass is told before a large file is read
            return History(RuleSource(self.module(), pipeline))
        if self.passes is not None or self.rules:
            raise HloError(
                f"{self.path} is a dump, whose steps are XLA's own. "
                "For --passes or --rules, name one of the files in it"
            )
        self.refuse_device_counts()
        from hloviz_core.history.replay import DumpSource

        source = DumpSource(self.dump, self.module_name)
        self._warn([*([] if is_first_of_all else self.choice_warnings), *source.warnings])
        return History(source)

    def refuse_device_counts(self) -> None:
        """For work on a dump's passes, which XLA ran for the counts that it recorded."""
        if self.num_partitions is not None or self.replica_count is not None:
            raise HloError(
                f"{self.path} is a dump, whose steps are for the devices that XLA compiled for. "
                "For --num-partitions or --replica-count, name one of the files in it"
            )

    def pipeline(self) -> Pipeline:
        from hloviz_core.passes.pipeline import parse_pipeline
        from hloviz_core.passes.user_rules import load_rules

        return parse_pipeline(self.passes, load_rules(self.rules) if self.rules else None)

    def _with_devices(self, module: Module) -> Module:
        counts = {"replica_count": self.replica_count, "num_partitions": self.num_partitions}
        if given := {key: count for key, count in counts.items() if count is not None}:
            module = module.copy()
            attributes = module.header.attributes.updated(given)
            module.header = module.header._replace(attributes=attributes)
        return module

    def _warn(self, messages: Sequence[str]) -> None:
        self.warnings.extend(messages)
        if self.on_warnings:
            self.on_warnings(messages)
