"""The time of a bisect, and as a script, the table of verdicts on the models in docs/verdicts.md.

Usage: python benchmarks/verdicts.py [STEPS]. Of a model with more steps, a seeded sample of that
many is checked.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from random import Random

import hloviz
from harness import HLOVIZ, Row, model, model_names, process, transformer_dump
from hloviz_core.check.checker import Checker
from hloviz_core.check.verdict import STATUSES, Verdict
from hloviz_core.history.rules import RuleSource
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.passes.pipeline import parse_pipeline

SAMPLE = 500
CAUSES = {
    "may never occur": "a counterexample that could not be followed",
    "too large|past the budget|too many": "too large",
    "printed as": "an elided constant",
    "custom-call": "a custom-call",
    "side effect": "a side effect",
}


def rows() -> Iterator[Row]:
    dump = transformer_dump()
    listing, one, two = (
        process([*HLOVIZ, *arguments, dump], repeats=1).seconds
        for arguments in (["steps"], ["bisect"], ["bisect", "--jobs", "2"])
    )
    yield Row("`hloviz bisect` of the transformer's dump", one, "`hloviz steps`", listing)
    yield Row("The same with `--jobs 2`", two, "one job", one)


def cause_of(verdict: Verdict) -> str:
    found = (cause for pattern, cause in CAUSES.items() if re.search(pattern, verdict.reason))
    return next(found, verdict.reason)


def table_row(name: str, sample: int) -> str:
    history = History(RuleSource(hloviz.load(model(name)), parse_pipeline(None)))
    steps = list(history)
    chosen = sorted(Random(0).sample(range(len(steps)), min(sample, len(steps))))
    timeline, checker, verdicts = HistoryCursor(history), Checker(), []
    for index in chosen:
        timeline.seek(index + 1)
        verdicts.append(checker.check(timeline.module, steps[index].rewrite))
    counts = Counter(verdict.status for verdict in verdicts)
    causes = Counter(cause_of(each) for each in verdicts if each.status == "unchecked")
    share = counts["unchecked"] / max(len(chosen), 1)
    why = "; ".join(f"{count} {cause}" for cause, count in causes.most_common())
    cells = (name, f"{len(steps):,}", len(chosen), *(counts[each] for each in STATUSES))
    return f"| {' | '.join(map(str, cells))} | {share:.1%} | {why} |"


if __name__ == "__main__":
    titles = ("Model", "Steps", "Tried", *STATUSES, "Share unchecked", "Why")
    print(f"| {' | '.join(titles)} |\n{'| --- ' * len(titles)}|")
    for each in model_names():
        print(table_row(each, int(sys.argv[1]) if sys.argv[1:] else SAMPLE), flush=True)
