"""hloviz stats"""

from hloviz.api import stats as api
from hloviz.cli import options
from hloviz.cli.output import note, show


def stats(
    path: options.PathArgument,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
    json: options.JsonOption = False,
) -> None:
    """Count instructions, bytes written and FLOPs, by opcode.

    Where PATH holds several modules, each gets one line; --module shows the opcodes of one.
    The executed counts include every trip of a loop.
    A dump's modules are counted as XLA left them in the end.
    """
    result = api.stats(
        path, module=module, num_partitions=num_partitions, replica_count=replica_count
    )
    show(result, json)
    if len(result.modules) > 1 and not json:
        note("For the opcodes of one, add --module NAME.")
