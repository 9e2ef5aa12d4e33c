"""`hloviz [PATH]`: the explorer."""

from __future__ import annotations

import gc
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from hloviz.api.inputs import Input
from hloviz.cli.options import (
    ModuleOption,
    NumPartitionsOption,
    PassesOption,
    ReplicaCountOption,
    RulesOption,
)
from hloviz.tui.state.subject import OfferedModule, Subject
from hloviz_core.collector import collector_paused
from hloviz_core.errors import HloError
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.rules import RuleSource
from hloviz_core.history.timeline import History
from hloviz_core.ir import Module
from hloviz_core.read.loading import choose
from hloviz_core.words import scaled

if TYPE_CHECKING:
    from hloviz_core.dump import Dump


def explore(
    path: Annotated[
        str | None,
        Argument(
            metavar="[PATH]",
            help="An HLO file (also .gz, or - for standard input), or an XLA dump. "
            "Without one, a short tour.",
        ),
    ] = None,
    passes: PassesOption = None,
    rules: RulesOption = None,
    module: ModuleOption = None,
    num_partitions: NumPartitionsOption = None,
    replica_count: ReplicaCountOption = None,
) -> None:
    """Open the explorer. Inside it, ? lists the keys."""
    given = Input(path or "", module, num_partitions, replica_count, passes, rules)
    with collector_paused():
        subject = _tour(given) if path is None else subject_of(given)
        from hloviz.tui import app  # bad input is refused without the wait for Textual

        gc.freeze()  # all of this stays, so no collection need look through it
    app.explore(subject.history, subject.modules, subject.opened, subject.rule_files)


def subject_of(given: Input) -> Subject:

    if dump := given.dump:
        offered = [
            OfferedModule(each.name, scaled(each.size, "B"), partial(_replay, dump, each.name))
            for each in dump.modules
        ]
        history, opened = given.history(), dump.modules.index(dump.find(given.module_name))
        return Subject(history, offered if len(offered) > 1 else (), opened)

    def run(module: Module) -> History:
        return History(RuleSource(module, pipeline))

    pipeline, modules = given.pipeline(), given.modules
    names = [each.name for each in modules]
    opened = 0 if given.module_name is None else choose(names, given.module_name)
    offered = [
        OfferedModule(each.name, f"{each.instruction_count:,}", partial(run, each))
        for each in (modules if len(modules) > 1 else ())
    ]
    return Subject(run(modules[opened]), offered, opened, given.rules or ())


def _replay(dump: Dump, module: str) -> History:
    return History(DumpSource(dump, module))


def _tour(given: Input) -> Subject:
    from hloviz.examples import tour

    if given.module_name or given.num_partitions or given.replica_count:
        raise HloError("the tour has one module, on four devices. Give a PATH to use these options")
    history = tour()
    if given.passes is not None or given.rules:
        history = History(RuleSource(history.source.initial, given.pipeline()))
    return Subject(history, rule_files=given.rules or ())
