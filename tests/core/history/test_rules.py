import pytest

from hloviz_core.errors import HloError
from hloviz_core.history.rules import branch
from hloviz_core.passes import PASSES
from hloviz_core.passes.pipeline import Pipeline, parse_pipeline
from hloviz_core.rewrite.build import op
from hloviz_core.rewrite.rule import Pass, Replace, rule
from hloviz_core.rewrite.why import why
from support.rules import timeline_of

TEXT = """x = f32[] parameter(0)
dead = f32[] sine(x)
a = f32[] abs(x)
b = f32[] abs(x)
c = f32[] abs(x)
t = (f32[]) tuple(a)
e = f32[] get-tuple-element(t), index=0
m = f32[] negate(e)
n = f32[] negate(a)
ROOT r = (f32[], f32[], f32[], f32[]) tuple(b, c, m, n)"""


def subjects(timeline):
    """Of all steps. Going back through them must give the first module."""
    timeline.seek(1000)
    timeline.seek(0)
    assert str(timeline.module) == str(timeline.history.source.initial)
    for step in timeline.history.steps:
        assert timeline.history.passes[step.run.index] is step.run
    return " ".join(step.rewrite.subject for step in timeline.history.steps)


def go_on(timeline, **how):
    timeline.history = branch(timeline, **how)


def chosen(timeline, pass_name, name):
    return why(timeline.module, "main", name, [PASSES[pass_name]])[0], "main", name


def test_fix_repeats_until_a_round_changes_nothing():
    assert subjects(timeline_of("cse,tuple-simplifier", TEXT)) == "b c e"
    timeline = timeline_of("fix(cse,tuple-simplifier),dce", TEXT)
    assert subjects(timeline) == "b c e n dead"
    assert [(run.name, *run.pipeline) for run in timeline.history.passes][3:] == [
        ("tuple-simplifier", "fix, round 2"),
        ("cse", "fix, round 3"),
        ("tuple-simplifier", "fix, round 3"),
        ("dce",),
    ]


def test_passes_that_undo_each_other_are_stopped():
    @rule(on="sine")
    def to_cosine(node):
        return Replace(op("cosine", node.shape, *node.operands), "")

    @rule(on="cosine")
    def to_sine(node):
        return Replace(op("sine", node.shape, *node.operands), "")

    loop = Pipeline((Pass("one", "", (to_cosine,)), Pass("two", "", (to_sine,))), repeats=True)
    timeline = timeline_of(loop, TEXT)
    with pytest.raises(HloError, match=r"to_cosine and to_sine undo each other .* fix\(one,two\)"):
        timeline.seek(1000)
    assert timeline.position < 20


@pytest.mark.parametrize(
    ("position", "expected"),
    [(0, "c e n dead"), (1, "b e n dead"), (2, "b c dead"), (4, "b c e n")],
)
def test_a_skipped_step_never_comes_back(position, expected):
    timeline = timeline_of("fix(cse,tuple-simplifier),dce", TEXT)
    timeline.seek(position)
    go_on(timeline, skip=True)
    assert subjects(timeline) == expected


def test_going_back_past_a_skip_and_branching_forgets_it():
    timeline = timeline_of("cse", TEXT)
    timeline.seek(1)
    go_on(timeline, skip=True)
    timeline.seek(0)
    go_on(timeline, skip=True)
    assert subjects(timeline) == "c"


def test_there_is_nothing_to_skip_at_the_end():
    timeline = timeline_of("cse", TEXT)
    timeline.seek(2)
    with pytest.raises(HloError, match="no next step"):
        branch(timeline, skip=True)


def test_another_pipeline_goes_on_from_here_and_the_old_history_stands():
    timeline = timeline_of("cse", TEXT)
    old = timeline.history
    timeline.seek(1)
    go_on(timeline, pipeline=parse_pipeline("dce,tuple-simplifier"))
    assert subjects(timeline) == "b dead e"
    assert str(timeline.history.source.pipeline) == "dce,tuple-simplifier"
    assert [step.rewrite.subject for step in old] == ["b", "c"]


@pytest.mark.parametrize(("position", "expected"), [(0, "e b c n"), (1, "b e c n"), (2, "b c e n")])
def test_a_chosen_rule_fires_and_the_pipeline_goes_on(position, expected):
    timeline = timeline_of("cse", TEXT)
    timeline.seek(position)
    go_on(timeline, apply=chosen(timeline, "tuple-simplifier", "e"))
    assert subjects(timeline) == expected
    assert timeline.history.steps[position].run.pipeline == ("by hand",)


def test_a_chosen_rule_right_after_an_edit_goes_on_with_the_edited_pipeline():
    timeline = timeline_of("cse", TEXT)
    timeline.seek(1)
    go_on(timeline, pipeline=parse_pipeline("dce"))
    go_on(timeline, apply=chosen(timeline, "tuple-simplifier", "e"))
    assert subjects(timeline) == "b e dead"


def test_a_chosen_rule_that_declines_says_why():
    timeline = timeline_of("cse", TEXT)
    with pytest.raises(HloError, match="does not fire at a: it has 2 users"):
        branch(timeline, apply=chosen(timeline, "dce", "a"))
