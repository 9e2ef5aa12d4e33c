"""The time and memory of `bisect` on each shared dump, and how many steps are unchecked.

`python benchmarks/verdicts.py dumps` prints the table for the dumps. With `models [STEPS]` it
prints one for the default pipeline on the models, and checks a seeded sample of that many steps.
"""

import json
import re
import sys
from collections import Counter
from random import Random

import hloviz
from harness import HLOVIZ, dump_names, model, model_names, process, shared_dump
from hloviz_core.check.checker import Checker
from hloviz_core.check.verdict import STATUSES, Verdict
from hloviz_core.history.rules import RuleSource
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.passes.pipeline import parse_pipeline

SAMPLE = 500
CAUSES = {
    "not shown to reach": "a counterexample that could not be followed",
    "too large|past the budget|too many": "too large",
    "printed as": "an elided constant",
    "custom-call": "a custom-call",
    "side effect": "a side effect",
}


def dump_row(name: str) -> str:
    dump = shared_dump(name)
    commands = [*HLOVIZ, "steps", dump], [*HLOVIZ, "bisect", dump, "--json"]
    turns = [[process(command, 1) for command in commands] for _ in range(3)]
    listing, search = (
        sorted(runs, key=lambda x: x.seconds)[1] for runs in zip(*turns, strict=True)
    )
    counts, ratio = json.loads(search.output)["counts"], search.seconds / listing.seconds
    times = f"{search.seconds:.1f} s", f"{listing.seconds:.1f} s"
    cells = (*(f"{counts[each]:,}" for each in STATUSES), f"{search.peak_megabytes:.0f} MB", *times)
    return f"| `{name}` | {' | '.join(cells)} | {ratio:.1f}×{', **missed**' * (ratio > 8)} |"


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


def main(what: str = "dumps", sample: str = str(SAMPLE)) -> None:
    if what == "dumps":
        titles = ("Dump", *STATUSES, "Memory", "`bisect`", "`steps`", "Ratio (target 8×)")
        rows = map(dump_row, dump_names())
    else:
        titles = ("Model", "Steps", "Tried", *STATUSES, "Share unchecked", "Why")
        rows = (table_row(name, int(sample)) for name in model_names())
    print(f"| {' | '.join(titles)} |\n{'| --- ' * len(titles)}|")
    for row in rows:
        print(row, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
