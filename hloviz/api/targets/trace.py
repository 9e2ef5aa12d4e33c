"""Opens a timeline: of hloviz's own passes, or of an XLA dump."""

from collections.abc import Iterable
from pathlib import Path

from hloviz.api.expect import expect_path
from hloviz.api.targets.target import Input
from hloviz.api.targets.timeline import Timeline
from hloviz_core.history.timeline import History
from hloviz_core.ir import Module
from hloviz_core.rewrite.rule import Rule


def trace(module: Module, passes: str | Iterable[str | Rule] | None = None) -> Timeline:
    """The steps of passes and of your own rules, in the order given. `module` is left as it is."""
    return Timeline(Input(module, passes=passes).history())


def replay(path: str | Path, module: str | None = None, *, jobs: int | None = None) -> Timeline:
    """The steps that XLA took, inferred from a dump. Without `module`, on its largest."""
    from hloviz_core.dump import Dump
    from hloviz_core.history.replay import DumpSource

    dump = Dump(expect_path(path, "the path of a dump"))
    given = Input(path, module, jobs=jobs)
    return Timeline(History(DumpSource(dump, given.module_name, given.jobs)))
