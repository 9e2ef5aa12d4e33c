"""How small the inferred steps of the shared dumps are, and how fast they are made.

`python benchmarks/steps.py [PART ...]` prints the sizes of the dumps with such names, and of all of
them together. `python benchmarks/run.py steps` prints the speed.
"""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness import Row, dump_names, in_turns, shared_dump
from hloviz_core.collector import collect_rarely
from hloviz_core.dump import Dump
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History
from hloviz_core.split.log import SMALL_STEP

# Steps that make one fusion, expand one instruction, handle dead code, or change only names,
# metadata or order.
_LEFT_OUT = ("fuse ", "expand ", "remove dead ", "add unused ")
_ONLY_FORM = ("rename", "update metadata", "reorder", "schedule")


@dataclass
class StepSizes:
    steps: int = 0
    bookkeeping: int = 0
    edits: list[int] = field(default_factory=list)  # of each step that counts
    collectives: list[int] = field(default_factory=list)  # of the step that makes each

    def add(self, steps: Iterable[StepRecord]) -> None:
        for step in steps:
            size, rule = len(step.removed) + len(step.added) + len(step.changed), step.rewrite.rule
            self.steps += 1
            self.bookkeeping += step.bookkeeping
            if not rule.startswith(_LEFT_OUT) and rule not in _ONLY_FORM:
                self.edits.append(size)
            moved = step.rewrite.correspondence.moved
            self.collectives += [
                size
                for edit in step.rewrite.delta.edits
                for name in edit.added
                if edit.after.instructions[name].facts.collective
                and (edit.computation, name) not in moved
            ]

    def row(self, name: str) -> str:
        large = sum(size for size in self.edits if size > SMALL_STEP) / sum(self.edits)
        small = sum(size <= SMALL_STEP for size in self.collectives)
        cells = (
            f"{self.steps:,} | {self.bookkeeping:,} | {sum(self.edits):,} | {large:.1%}",
            f"{max(self.edits):,} | {small:,} of {len(self.collectives):,}",
        )
        return f"| {name} | {' | '.join(cells)} |"


def rows() -> Iterator[Row]:
    """Each dump whose text the installed jaxlib can parse."""
    collect_rarely()  # as every command does
    for name in dump_names():
        dump = shared_dump(name)
        try:
            works = partial(_parse_with_jaxlib, dump), partial(_steps, dump)
            theirs, ours = in_turns(*works, repeats=5)
        except RuntimeError:
            continue
        yield Row(f"Replaying `{name}`", ours, "jaxlib parsing its snapshots", theirs, target=2.0)


def _steps(dump: Path) -> list[StepRecord]:
    return list(History(DumpSource(Dump(dump), jobs=1)))


def _parse_with_jaxlib(dump: Path) -> None:
    from jaxlib import _hlo

    for snapshot in Dump(dump).find().snapshots:
        _hlo.hlo_module_from_text(snapshot.file.read().decode())


def main() -> None:
    print(
        f"| Dump | Steps | Bookkeeping | Edits | In steps over {SMALL_STEP} | Largest step "
        f"| Collectives made in steps up to {SMALL_STEP} |\n" + "| --- " * 7 + "|"
    )
    total = StepSizes()
    for name in [*dump_names(), *dump_names("third-party")]:
        if any(part in name for part in sys.argv[1:] or [""]):
            steps, sizes = _steps(shared_dump(name)), StepSizes()
            sizes.add(steps)
            total.add(steps)
            print(sizes.row(f"`{name}`"), flush=True)
    print(total.row("All"))
    print("| Target | | | | at most 10% | 150 | nine in ten |")


if __name__ == "__main__":
    main()
