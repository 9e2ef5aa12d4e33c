"""Our own passes: the cost of a step as the module grows, and the pipeline on each model."""

import time
from collections.abc import Iterator
from statistics import median

from harness import HLOVIZ, Row, model, model_names, process, seconds
from hloviz_core.history.rules import RuleSource
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.passes.pipeline import parse_pipeline
from hloviz_core.read import parse

MIXTRAL_SECONDS = 20
STEPS = 400

BLOCK = """  row.{i} = f32[8] broadcast(bias), dimensions={{}}
  grid.{i} = f32[4,8] broadcast(row.{i}), dimensions={{1}}
  sum.{i} = f32[4,8] add(out.{last}, grid.{i})
  wave.{i} = f32[4,8] sine(sum.{i})
  out.{i} = f32[4,8] multiply(wave.{i}, sum.{i})
"""


def chain(instructions: int) -> HistoryCursor:
    """One computation, with a rewrite to make in every five instructions."""
    blocks = "".join(BLOCK.format(i=i + 1, last=i) for i in range(instructions // 5))
    inputs = "  bias = f32[] parameter(0)\n  out.0 = f32[4,8] parameter(1)\n"
    module = parse(f"HloModule chain\nENTRY main {{\n{inputs}{blocks}}}\n")
    timeline = HistoryCursor(History(RuleSource(module, parse_pipeline("algsimp"))))
    assert timeline.module.entry.graph  # the costlier case: every step then has it to patch
    return timeline


def step_microseconds(instructions: int) -> tuple[float, float]:
    """The median first visit to a step, which runs the rules, and the mean of later ones."""
    timeline, firsts = chain(instructions), []
    for _ in range(STEPS):
        start = time.perf_counter()
        assert timeline.forward()
        firsts.append(time.perf_counter() - start)
    later = seconds(lambda: (timeline.seek(0), timeline.seek(STEPS)), repeats=9) / (2 * STEPS)
    return 1e6 * median(firsts), 1e6 * later


def rows() -> Iterator[Row]:
    works = ("Making a step and taking it", "One step forward or back")
    for work, large, small in zip(
        works, step_microseconds(45_000), step_microseconds(4_500), strict=True
    ):
        yield Row(f"{work} at 45,000 instructions", large, "the same at 4,500", small, "µs", 1.5)
    for name in model_names():
        work = f"`hloviz opt`, default pipeline, {name}"
        ours = process([*HLOVIZ, "opt", model(name)], repeats=1).seconds
        if "mixtral" in name:
            yield Row(work, ours, "the goal", MIXTRAL_SECONDS, target=1)
        else:
            yield Row(
                work, ours, "`hloviz print`", process([*HLOVIZ, "print", model(name)]).seconds
            )
