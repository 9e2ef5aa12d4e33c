"""The time and memory of `bisect` on each real dump, its verdicts, and what they rest on.

`python benchmarks/verdicts.py dumps [NAME ...]` prints the table for the dumps. With
`models [STEPS]` it prints one for the default pipeline on the models, and checks a seeded sample of
that many steps.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

import hloviz
from harness import (
    HLOVIZ,
    ONE_JOB,
    SCRATCH,
    SHARED,
    dump_names,
    model,
    model_names,
    process,
    shared_dump,
)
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
MET = "**missed**", "met"

CAPTURE = "nnx_transformer.py, captured"
_CAPTURING = """
import runpy, sys, hloviz
step, *given = map(runpy.run_path(sys.argv[1]).get, ("step", "params", "state", "tokens"))
hloviz.capture(step, *given).save(sys.argv[2])
"""


def captured() -> Path:
    """A capture of the flax.nnx transformer, which keeps its inputs."""
    program, folder = SHARED / "programs/libraries/nnx_transformer.py", SCRATCH / "capture"
    process([sys.executable, "-c", _CAPTURING, program, folder], 1)
    return folder


def dump_rows(names: Sequence[str]) -> Iterator[str]:
    """A row for each dump, and then a table of the evidence in all of them."""
    evidence = Counter[str]()
    for name in names:
        dump, target = (captured(), 20) if name == CAPTURE else (shared_dump(name), 8)
        listing = process([*HLOVIZ, "steps", dump, *ONE_JOB], 1)
        search = process([*HLOVIZ, "bisect", dump, "--json", *ONE_JOB], 1)
        answer, ratio = json.loads(search.output), search.seconds / listing.seconds
        evidence.update(answer["evidence_counts"])
        counts = (f"{answer['counts'][each]:,}" for each in STATUSES)
        times = f"{search.seconds:.1f} s", f"{listing.seconds:.1f} s"
        cells = *counts, f"{search.peak_megabytes:.0f} MB", *times, f"{ratio:.1f}×"
        yield f"| `{name}` | {' | '.join(cells)} | {target}×, {MET[ratio <= target]} |"
    yield "\n| Evidence | Verdicts | Share |\n| --- | --- | --- |"
    for kind, count in evidence.items():
        yield f"| `{kind}` | {count:,} | {count / max(evidence.total(), 1):.1%} |"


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


def main(what: str = "dumps", *arguments: str) -> None:
    if what == "dumps":
        titles = ("Dump", *STATUSES, "Memory", "`bisect`", "`steps`", "Ratio", "Target")
        rows = dump_rows(arguments or [*dump_names(), *dump_names("third-party"), CAPTURE])
    else:
        titles = ("Model", "Steps", "Tried", *STATUSES, "Share unchecked", "Why")
        sample = int(arguments[0]) if arguments else SAMPLE
        rows = (table_row(name, sample) for name in model_names())
    print(f"| {' | '.join(titles)} |\n{'| --- ' * len(titles)}|")
    for row in rows:
        print(row, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
