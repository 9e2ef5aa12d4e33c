"""hloviz stats"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.output import note, print_json, warn
from hloviz_core.cost.statistics import Statistics, statistics
from hloviz_core.cost.totals import Cost
from hloviz_core.errors import HloError
from hloviz_core.words import scaled

_HEADINGS = ("instructions", "bytes", "FLOPs")


def stats(
    path: options.PathArgument,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
    json: options.JsonOption = False,
) -> None:
    """Count instructions, bytes written and FLOPs, by opcode.

    Where PATH holds several modules, each gets one line; --module shows the opcodes of one.
    A dump's modules are counted as XLA left them in the end.
    """
    given = Input(path, module, num_partitions, replica_count, on_warnings=warn)
    found = [statistics(each) for each in given.every_module()]
    if json:
        print_json({"modules": [_as_json(each) for each in found]})
    elif len(found) == 1:
        print("\n".join(_in_full(found[0])))
    else:
        rows = [(each.name, f"{each.computations:,}", *_cells(each.total)) for each in found]
        print("\n".join(_table([("module", "computations", *_HEADINGS), *rows])))
        note("For the opcodes of one, add --module NAME.")


def _as_json(found: Statistics) -> dict[str, object]:
    counts = (found.total.bytes, found.total.flops, found.argument_bytes, found.result_bytes)
    if max(counts) > sys.float_info.max:
        raise HloError(f"the counts of {found.name} are too large for JSON. Leave out --json")
    return {
        "name": found.name,
        "computations": found.computations,
        **asdict(found.total),
        "argument_bytes": found.argument_bytes,
        "result_bytes": found.result_bytes,
        "opcodes": {opcode: asdict(cost) for opcode, cost in found.opcodes.items()},
    }


def _in_full(found: Statistics) -> Iterator[str]:
    yield found.name
    yield from _table(
        [
            ("computations", f"{found.computations:,}"),
            ("instructions", f"{found.total.instructions:,}"),
            ("argument bytes", scaled(found.argument_bytes)),
            ("result bytes", scaled(found.result_bytes)),
        ]
    )
    yield ""
    rows = [(opcode, *_cells(cost)) for opcode, cost in found.opcodes.items()]
    yield from _table([("opcode", *_HEADINGS), *rows, ("total", *_cells(found.total))])


def _cells(cost: Cost) -> tuple[str, ...]:
    return f"{cost.instructions:,}", scaled(cost.bytes), scaled(cost.flops)


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    for label, *cells in rows:
        yield "  ".join([label.ljust(first), *map(str.rjust, cells, others)])
