"""The tour that opens when no file is given."""

from importlib.resources import files

from hloviz_core.history.rules import RuleSource
from hloviz_core.history.timeline import History
from hloviz_core.passes.all_gather_to_permute import match, permuted
from hloviz_core.passes.pipeline import Pipeline, parse_pipeline
from hloviz_core.read import parse
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Pass, Replace, rule

_SOUND_PASSES = "algsimp,all-gather-to-collective-permute-simplifier,layout_normalization,dce"


@rule(on="dynamic-slice")
def buggy_drop_self_pairs(cut: Node) -> Outcome:
    """WRONG ON PURPOSE: the all-gather rule, without pairs such as {1,1}"""
    found = match(cut)
    if isinstance(found, Decline):
        return found
    pairs = tuple((source, target) for source, target in found.pairs if source != target)
    return Replace(
        permuted(cut, found.gather, pairs),
        because="WRONG ON PURPOSE, as XLA's first version of this rule was: it drops self pairs "
        "as needless, but a device that is the target of no pair receives zeros",
    )


_BUGGY_PASS = Pass(
    "buggy-all-gather-demo",
    "Wrong on purpose, to show what the checker finds. Only the tour has it",
    (buggy_drop_self_pairs,),
)


def tour() -> History:
    module = parse(files(__name__).joinpath("tour.hlo").read_text(encoding="utf-8"))
    pipeline = Pipeline((*parse_pipeline(_SOUND_PASSES).stages, _BUGGY_PASS))
    return History(RuleSource(module, pipeline))
