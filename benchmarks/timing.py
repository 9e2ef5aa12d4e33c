"""Predicted time against measurements and against XLA's estimates, and the speed of `time`.

Run this file to repeat the fit of the constants in `cost/hardware.py`.
"""

import csv
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from itertools import product
from math import exp, log
from pathlib import Path
from statistics import mean, median

import hloviz
from harness import HLOVIZ, SCRATCH, SHARED, Row, dump_names, process, shared_dump
from hloviz_core.cost.durations import KernelTimer, in_seconds
from hloviz_core.cost.hardware import HARDWARE, Hardware
from hloviz_core.cost.table import ChargeTable

Measured = list[tuple[hloviz.Module, float]]

_SHARES = [percent / 100 for percent in range(50, 101, 5)]
_GRIDS = {
    "matmul": {
        "launch_seconds": [halves * 0.5e-6 for halves in range(6, 16)],
        "compute_efficiency": _SHARES,
        "memory_efficiency": _SHARES,
    },
    "collectives": {
        "collective_seconds": [n * 1e-6 for n in range(10, 40)],
        "link_efficiency": _SHARES,
    },
}


def rows() -> Iterator[Row]:
    for table, what, target in (("matmul", "products", 1.15), ("collectives", "collectives", 1.25)):
        held_out = measured(table)[1::2]
        work = f"Predicted time of {len(held_out)} H100 {what} that were not fitted"
        found = [100 * exp(each) for each in errors(held_out, HARDWARE["h100"])]
        yield Row(f"{work}, median error", median(found), "the measured time", 100, "%", target)
        yield Row(f"{work}, worst error", max(found), "the measured time", 100, "%")
    yield from _tpu_ranking()
    yield from _profile()
    yield from _speed()


def measured(table: str) -> Measured:
    """Each row as a module, with its seconds. The even rows are fitted, and the odd ones judge."""
    with (SHARED / "measured" / f"h100-{table}.tsv").open() as file:
        found = list(csv.DictReader(file, delimiter="\t"))
    text_of = _product if table == "matmul" else _collective
    return [(hloviz.parse(text_of(row)), float(row["seconds"])) for row in found]


def errors(cases: Measured, hardware: Hardware) -> list[float]:
    """The logarithm of each factor between prediction and measurement."""
    times = (ChargeTable(module, timer=KernelTimer(hardware)).total.time for module, _ in cases)
    return [abs(log(in_seconds(x) / real)) for x, (_, real) in zip(times, cases, strict=True)]


def ten_slowest(dump: object) -> tuple[float, float]:
    """By XLA's estimates, the time of the ten that hloviz ranks slowest, and that of XLA's ten."""
    dumped = hloviz.replay(dump)._dump_source.module
    estimated = re.findall(
        r"%(\S+) = .*estimated_cycles", dumped.report("after_codegen.txt").text()
    )
    theirs = {x.name: x.seconds for x in hloviz.time(dump).kernels if x.name in estimated}
    ours = hloviz.time(hloviz.parse(str(hloviz.load(dump))), device="v5e")
    assert ours.basis == "estimate"
    # XLA has no estimates for collectives, so they are in neither ranking.
    ranked = [each.name for each in ours.kernels if each.lane == "computation"]
    return sum(theirs.get(name, 0) for name in ranked[:10]), sum([*theirs.values()][:10])


def _tpu_ranking() -> Iterator[Row]:
    for name in (each for each in dump_names() if "-tpu" in each):
        ours, theirs = ten_slowest(shared_dump(name))
        missed = round((theirs - ours) * 1e6, 6)
        work = f"XLA's cycles for its ten slowest kernels that our ten miss (`{name}`)"
        yield Row(work, missed, "all its ten", theirs * 1e6, "µs", target=0.2)


def _profile() -> Iterator[Row]:
    """A program whose kernels depend on one another, so that one runs at a time."""
    program = Path(__file__).parents[1] / "tests/support/programs/profiled.py"
    environment = os.environ | {"XLA_FLAGS": f"--xla_dump_to={SCRATCH}", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, program], env=environment, check=True)
    found = hloviz.time(folder := SCRATCH / "profiles/slow")
    joined = sum(each.seconds for each in found.kernels) * 1e3
    clock, release = float((folder / "clock.json").read_text()) * 1e3, version("jax")
    unjoined = found.unjoined_seconds * 1e3
    yield Row(
        f"CPU kernel time that does not join, JAX {release}", unjoined, "what does", joined, "ms", 0
    )
    work = f"Difference between the sum of those kernels and the clock, JAX {release}"
    yield Row(work, abs(joined - clock), "the clock", clock, "ms", target=0.2)


def _speed() -> Iterator[Row]:
    dumps = [each for each in dump_names() if "-cpu" not in each]
    for name in [*dumps, *(each for each in dump_names("third-party") if "llama" in each)]:
        ours, theirs = (
            process([*HLOVIZ, x, shared_dump(name)]).seconds for x in ("time", "memory")
        )
        yield Row(f"`time` (`{name}`)", ours, "`memory`", theirs, target=2)


def _product(row: dict[str, str]) -> str:
    kind, b, m, n, k = (row[key] for key in ("type", "batch", "m", "n", "k"))
    return f"""HloModule product
    ENTRY main {{
      x = {kind}[{b},{m},{k}] parameter(0)
      y = {kind}[{b},{k},{n}] parameter(1)
      ROOT z = {kind}[{b},{m},{n}] dot(x, y), lhs_batch_dims={{0}}, rhs_batch_dims={{0}},
        lhs_contracting_dims={{2}}, rhs_contracting_dims={{1}}
    }}"""


def _collective(row: dict[str, str]) -> str:
    opcode, count, size = row["opcode"], int(row["devices"]), int(row["result_bytes"])
    operand = {"all-gather": size // count, "reduce-scatter": size * count}.get(opcode, size)
    details = ", dimensions={0}" * (opcode != "all-reduce") + ", to_apply=add" * (
        "reduce" in opcode
    )
    return f"""HloModule collective, replica_count={count}
    add {{
      a = u8[] parameter(0)
      b = u8[] parameter(1)
      ROOT c = u8[] add(a, b)
    }}
    ENTRY main {{
      x = u8[{operand}] parameter(0)
      ROOT y = u8[{size}] {opcode}(x), replica_groups={{}}{details}
    }}"""


def fit() -> None:
    """Prints the constants with the least mean error on the even rows."""
    for table, grid in _GRIDS.items():
        cases = measured(table)[::2]
        choices = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        scores = [mean(errors(cases, replace(HARDWARE["h100"], **each))) for each in choices]
        print(table, choices[scores.index(min(scores))])


if __name__ == "__main__":
    fit()
