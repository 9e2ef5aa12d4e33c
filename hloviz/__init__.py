"""Step through XLA's compiler passes one rewrite at a time. docs/api.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hloviz.api.bisect import bisect
    from hloviz.api.blame import blame
    from hloviz.api.capture import capture
    from hloviz.api.check import check
    from hloviz.api.collectives import collectives
    from hloviz.api.diff import diff
    from hloviz.api.draw import draw
    from hloviz.api.first_nan import first_nan
    from hloviz.api.memory import memory
    from hloviz.api.overview import overview
    from hloviz.api.read import load, parse, verify
    from hloviz.api.reduce import reduce
    from hloviz.api.report import report
    from hloviz.api.run import evaluate, run
    from hloviz.api.stats import stats
    from hloviz.api.timeline import Step, Timeline, replay, trace
    from hloviz.api.why import why
    from hloviz.tui.explore import explore
    from hloviz_core.errors import HloError
    from hloviz_core.ir import Module, Shape
    from hloviz_core.rewrite.build import clone, constant, iota, op
    from hloviz_core.rewrite.node import Node
    from hloviz_core.rewrite.rule import Decline, Outcome, Replace, rule

__all__ = [
    "Decline",
    "HloError",
    "Module",
    "Node",
    "Outcome",
    "Replace",
    "Shape",
    "Step",
    "Timeline",
    "bisect",
    "blame",
    "capture",
    "check",
    "clone",
    "collectives",
    "constant",
    "diff",
    "draw",
    "evaluate",
    "explore",
    "first_nan",
    "iota",
    "load",
    "memory",
    "op",
    "overview",
    "parse",
    "reduce",
    "replay",
    "report",
    "rule",
    "run",
    "stats",
    "trace",
    "verify",
    "why",
]

# Every command imports this package, so each name is imported only when it is first used.
_HOMES = {
    "hloviz.api.bisect": ("bisect",),
    "hloviz.api.blame": ("blame",),
    "hloviz.api.capture": ("capture",),
    "hloviz.api.check": ("check",),
    "hloviz.api.collectives": ("collectives",),
    "hloviz.api.diff": ("diff",),
    "hloviz.api.draw": ("draw",),
    "hloviz.api.first_nan": ("first_nan",),
    "hloviz.api.memory": ("memory",),
    "hloviz.api.overview": ("overview",),
    "hloviz.api.read": ("load", "parse", "verify"),
    "hloviz.api.reduce": ("reduce",),
    "hloviz.api.report": ("report",),
    "hloviz.api.run": ("evaluate", "run"),
    "hloviz.api.stats": ("stats",),
    "hloviz.api.timeline": ("Step", "Timeline", "replay", "trace"),
    "hloviz.api.why": ("why",),
    "hloviz.tui.explore": ("explore",),
    "hloviz_core.errors": ("HloError",),
    "hloviz_core.ir": ("Module", "Shape"),
    "hloviz_core.rewrite.build": ("clone", "constant", "iota", "op"),
    "hloviz_core.rewrite.node": ("Node",),
    "hloviz_core.rewrite.rule": ("Decline", "Outcome", "Replace", "rule"),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(home), name)
        raise AttributeError(f"module 'hloviz' has no attribute {name!r}")

    def __dir__():
        return __all__
