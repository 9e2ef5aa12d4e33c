from hloviz.examples import tour
from hloviz_core.analysis.verify import verify
from hloviz_core.check.checker import Checker
from hloviz_core.history.timeline import HistoryCursor
from hloviz_core.passes import PASSES
from support.xla import xla_print


def test_the_tour_shows_each_pass_and_ends_with_the_labelled_bug():
    timeline, checker, verdicts = HistoryCursor(tour()), Checker(), []
    for step in timeline:
        assert verify(timeline.module) == []
        verdicts.append(checker.check(timeline.module, step.rewrite))
    *sound, last = timeline.history.steps
    shown = {step.pass_name for step in sound}
    assert shown >= {
        "algsimp",
        "layout_normalization",
        "all-gather-to-collective-permute-simplifier",
    }
    assert [verdict.status for verdict in verdicts] == ["same"] * len(sound) + ["differs"]
    assert "device 1" in "\n".join(verdicts[-1].lines())
    assert "WRONG ON PURPOSE" in last.rewrite.reason
    assert last.pass_name not in PASSES
    assert "source_target_pairs={{0,3},{2,0},{3,2}}" in xla_print(str(timeline.module))
