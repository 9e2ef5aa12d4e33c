"""Assertions on rules and passes. Each verifies the module after every step, and steps back."""

from hloviz_core.analysis.verify import verify
from hloviz_core.history.rules import RuleSource
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.match.canonical import canonical_lines
from hloviz_core.passes.pipeline import Pipeline, parse_pipeline
from hloviz_core.read import parse
from hloviz_core.rewrite.rule import Pass, Rule
from hloviz_core.rewrite.why import why


def module_of(text):
    """Bare instructions become the entry. Computations may come first, then a blank line."""
    if not isinstance(text, str):
        return text
    if "ENTRY" not in text:
        callees, brace, body = text.rpartition("}\n\n")
        text = f"{callees}{brace}ENTRY main {{\n{body}\n}}"
    return parse(text if "HloModule" in text else f"HloModule test\n{text}")


def pipeline_of(what):
    """From a rule, a pass, a pipeline, or a pipeline's text."""
    if isinstance(what, Rule):
        what = Pass(what.name, what.summary, (what,))
    if isinstance(what, Pass):
        return Pipeline((what,))
    return parse_pipeline(what) if isinstance(what, str) else what


def timeline_of(what, text):
    return HistoryCursor(History(RuleSource(module_of(text), pipeline_of(what))))


def run(what, text):
    """Gives the timeline at its end: see `.module` and `.history.steps`."""
    timeline = timeline_of(what, text)
    assert verify(timeline.module) == []
    states = [str(timeline.module)]
    for step in timeline:
        problems = verify(timeline.module)
        assert problems == [], f"after {step.rewrite.rule}: {problems}\n{timeline.module}"
        states.append(str(timeline.module))
    for state in reversed(states[:-1]):
        timeline.back()
        assert str(timeline.module) == state
    timeline.seek(len(states))
    return timeline


def canonical(module):
    return canonical_lines(module.entry)


def assert_rewrites(what, before, after):
    """`what` turns `before` into `after`, whatever the names. Gives the timeline at its end."""
    timeline = run(what, before)
    assert timeline.position > 0, f"nothing fired: {answers(what, before)}"
    found, expected = ("\n".join(canonical(m)) for m in (timeline.module, module_of(after)))
    assert found == expected, f"found:\n{found}\nexpected:\n{expected}"
    return timeline


def answers(what, text, at=None):
    module = module_of(text)
    home, instruction = module.find(at) if at else (module.entry, module.entry.root)
    return why(module, home.name, instruction.name, pipeline_of(what).passes)


def assert_declines(what, text, because, at=None):
    """Nothing fires at `at`, by default the entry's root, and a reason contains `because`."""
    assert verify(module_of(text)) == []
    found = answers(what, text, at)
    assert not any(answer.fires for answer in found), found
    assert any(because in answer.reason for answer in found), found
