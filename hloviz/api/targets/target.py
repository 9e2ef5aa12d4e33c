"""What a question is asked of: a path, a module or a timeline, with the common options."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from hloviz.api.expect import expect, expect_path, one_or_many, optional_count
from hloviz.api.targets.stages import Stage, is_stage, read_stage
from hloviz.api.targets.timeline import Timeline
from hloviz_core.errors import DumpChanging, HloError
from hloviz_core.files import check_destination, check_npz_destination
from hloviz_core.history.timeline import History
from hloviz_core.ir import Module
from hloviz_core.profile.files import profile_files
from hloviz_core.progress import Progress, no_progress
from hloviz_core.read.loading import load_modules, select

if TYPE_CHECKING:
    from hloviz_core.dump import Dump, DumpedModule
    from hloviz_core.interpret.arrays import Array
    from hloviz_core.passes.pipeline import Pipeline
    from hloviz_core.profile.profile import Profile
    from hloviz_core.rewrite.rule import Pass, Rule

Target: TypeAlias = "str | PathLike[str] | Module | Timeline | Stage"
Passes: TypeAlias = "str | Iterable[str | Rule] | None"

_NAMED_MODULES = 5


@dataclass
class Input:
    """Gives the module or the history that a target stands for, and collects the warnings."""

    target: Target
    module_name: str | None = None
    num_partitions: int | None = None
    replica_count: int | None = None
    passes: Passes = None
    rules: Sequence[str | PathLike[str]] | None = None
    progress: Progress = no_progress
    jobs: int | None = None  # processes, for a large dump
    on_warnings: Callable[[Sequence[str]], None] | None = None  # to show them at once
    warnings: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self.allocated_bytes: int | None = None  # XLA's own figure, for a `Compiled`
        if is_stage(self.target):
            self.target, self.allocated_bytes = read_stage(self.target)
        if self.timeline is None and not isinstance(self.target, Module):
            expect_path(self.target, "a path, a Module, a Timeline, a Lowered or a Compiled")
        expect(self.module_name, str | None, "a module's name as text")
        optional_count(self.num_partitions, "num_partitions")
        optional_count(self.replica_count, "replica_count")
        optional_count(self.jobs, "jobs")
        expect(self.progress, Callable, "a function for progress")
        # Either may be an iterator, which can be read only once.
        self.rules = self.rule_files = [
            expect_path(each, "the path of a file of rules") for each in one_or_many(self.rules)
        ]
        if self.passes is not None and not isinstance(self.passes, str):
            self.passes = one_or_many(self.passes)

    @property
    def has_passes(self) -> bool:
        """Whether passes or rules are asked for."""
        return self.passes is not None or bool(self.rules)

    def destination(
        self, output: object, *also_read: object, is_folder: bool = False
    ) -> Path | None:
        """Raises `HloError`, before any work, for an output that cannot be written or is read."""
        path = None if output is None else expect_path(output, "a path to write")
        check_destination(path, self.target, *self.rule_files, *also_read, is_folder=is_folder)
        return path

    def npz_destination(self, output: object, *also_read: object) -> Path | None:
        """Like `destination`, but it also refuses to put arrays over a file of another kind."""
        if path := self.destination(output, *also_read):
            check_npz_destination(path)
        return path

    def warn(self, *messages: str) -> None:
        """Collects those that were not given before."""
        known = set(self.warnings)
        fresh = [each for each in messages if each not in known]
        self.warnings += fresh
        if self.on_warnings:
            self.on_warnings(fresh)

    def all_warnings(self, *histories: History) -> tuple[str, ...]:
        """Each warning so far once, with those that making the steps of these histories gave."""
        late = (each for history in histories for each in history.source.warnings)
        return tuple(dict.fromkeys((*self.warnings, *late)))

    @property
    def timeline(self) -> Timeline | None:
        return self.target if isinstance(self.target, Timeline) else None

    @property
    def path(self) -> str:
        """As messages name the target. For one in memory, that is its module's name."""
        if isinstance(self.target, str | PathLike):
            return str(self.target)
        return (self.timeline.module if self.timeline else self.modules[0]).name

    @cached_property
    def kept_inputs(self) -> Mapping[str, Array] | None:
        """The arguments of a capture, saved or not, by the first module's parameter names."""
        if self.timeline and self.timeline._inputs is not None:
            return self.timeline._inputs
        if self.dumped is None:
            return None
        from hloviz_core.dump.names import INPUTS_ENDING

        if (saved := self.dumped.report(INPUTS_ENDING)) is None:
            return None
        from hloviz_core.interpret.npz import read_npz

        return read_npz(saved.read(), name=saved.name)

    @property
    def donated(self) -> tuple[int, ...]:
        """The parameters that a capture saw donated, with those that JAX does not tell XLA of."""
        return self.timeline._donated if self.timeline else ()

    @cached_property
    def dump(self) -> Dump | None:
        """None where the target is a file of HLO, a module, or the timeline of our passes."""
        if self.timeline:
            source = self.timeline._dump_source
            return source.dump if source else None
        if isinstance(self.target, Module):
            return None
        is_text = self.path.endswith((".hlo", ".txt", ".hlo.gz", ".txt.gz"))
        if self.path == "-" or (is_text and not Path(self.path).is_dir()):
            return None  # without the time that importing the reader of dumps takes
        from hloviz_core.dump import Dump, is_dump

        try:
            return Dump(Path(self.path)) if is_dump(Path(self.path)) else None
        except HloError as error:
            if not isinstance(error, DumpChanging) and profile_files(Path(self.path)):
                return None
            raise

    @cached_property
    def profile(self) -> Profile | None:
        """The target, if it is a profile. A folder that holds a dump as well is that dump."""
        if not isinstance(self.target, str | PathLike) or self.dump:
            return None
        if not profile_files(Path(self.path)):
            return None
        from hloviz_core.profile.profile import Profile

        found = Profile(Path(self.path), self.progress)
        self.warn(*found.warnings)
        return found

    @cached_property
    def dumped(self) -> DumpedModule | None:
        """XLA's files on the chosen module, where the target is a dump or the timeline of one."""
        if self.timeline and self.timeline._dump_source:
            return self.timeline._dump_source.module
        return self.dump.find(self.module_name) if self.dump else None

    @cached_property
    def modules(self) -> list[Module]:
        """All that a file holds."""
        if isinstance(self.target, Module):
            return [self._with_devices(self.target)]
        if self.profile:
            return [self._with_devices(each.module) for each in self.profile.modules]
        return [self._with_devices(module) for module in load_modules(self.path)]

    def module(self) -> Module:
        """The one chosen. Of a dump or a timeline, as it is after the last step."""
        if self.timeline:
            module = self._with_devices(self.timeline._final_module(self.progress))
        elif self.dump is None:
            module = select(self.modules, self.module_name)
        else:
            module = self._with_devices(self.dump.final(self.module_name))
        self.warn(*self.choice_warnings, *module.warnings)
        return module

    @property
    def choice_warnings(self) -> list[str]:
        """Where hloviz chose among a dump's modules, since a result says nothing of the others."""
        if self.timeline or self.module_name is not None:
            return []
        if self.dump is None or len(self.dump.modules) == 1:
            return []
        chosen, *rest = (each.name for each in self.dump.modules)
        others = ", ".join(rest[:_NAMED_MODULES])
        if len(rest) > _NAMED_MODULES:
            others += ", …"
        size = f"the largest of {len(rest) + 1:,} modules"
        return [f"using {chosen}, {size}; choose {others} with --module"]

    def every_module(self) -> Iterator[Module]:
        """All that the path holds, unless --module chooses one."""
        if self.module_name is not None or self.timeline:
            yield self.module()
        elif self.dump is None:
            for module in self.modules:
                self.warn(*module.warnings)
                yield module
        else:
            for dumped in self.dump.modules:
                yield self._with_devices(self.dump.final(dumped.name))
            self.warn(*self.dump.warnings)

    def history(self, is_first_of_all: bool = False) -> History:
        """A dump's own steps, or for a file those of the passes."""
        if self.timeline:
            if self.has_passes:
                raise HloError("a timeline has its own steps. For passes or rules, give a module")
            if self.jobs and (replayed := self.timeline._dump_source):
                replayed.jobs = self.jobs
            return self.timeline._history
        if self.dump is None:
            from hloviz_core.history.rules import RuleSource

            pipeline = self.pipeline()  # a misspelt pass is told before a large file is read
            return History(RuleSource(self.module(), pipeline))
        if self.has_passes:
            raise HloError(
                f"{self.path} is a dump, whose steps are XLA's own. "
                "For --passes or --rules, name one of the files in it"
            )
        if self.num_partitions is not None or self.replica_count is not None:
            raise HloError(
                f"{self.path} is a dump, whose steps are for the devices that XLA compiled for. "
                "For --num-partitions or --replica-count, name one of the files in it"
            )
        history = self.replay(self.module_name)
        if not is_first_of_all:
            self.warn(*self.choice_warnings)
        self.warn(*history.source.warnings)
        return history

    def replay(self, module: str | None) -> History:
        """The history of any module of the dump."""
        from hloviz_core.history.replay import DumpSource

        assert self.dump is not None
        source = DumpSource(self.dump, module, self.jobs)
        source.progress = self.progress
        return History(source)

    def pipeline(self) -> Pipeline:
        """The passes in the order given. Rule files run first, unless `rules` has a place."""
        from hloviz_core.passes.pipeline import Pipeline, parse_pipeline
        from hloviz_core.passes.user_rules import load_rules, user_pass
        from hloviz_core.rewrite.rule import Rule

        own = load_rules(self.rule_files) if self.rule_files else None
        if self.passes is None or isinstance(self.passes, str):
            return parse_pipeline(self.passes, own)
        stages: list[Pass | Pipeline] = []
        for are_names, group in groupby(self.passes, lambda each: isinstance(each, str)):
            if are_names:
                stages += parse_pipeline(",".join(filter(None, map(str, group))), own).stages
                continue
            for each in group:
                stages.append(user_pass([expect(each, Rule, "a pass's name or a rule")]))
        return Pipeline(tuple(stages))

    def _with_devices(self, module: Module) -> Module:
        counts = {"replica_count": self.replica_count, "num_partitions": self.num_partitions}
        if given := {key: int(count) for key, count in counts.items() if count is not None}:
            module = module.copy()
            attributes = module.header.attributes.updated(given)
            module.header = module.header._replace(attributes=attributes)
        return module
