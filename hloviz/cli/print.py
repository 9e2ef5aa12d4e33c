"""hloviz print"""

from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.output import warn, write_module
from hloviz_core.files import check_destination


def print_(
    path: options.PathArgument,
    output: options.OutputOption = None,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Print HLO that XLA reads. Of a dump, the module as XLA left it in the end.

    With -o, a name that ends in .pb gives an HloModuleProto, and .gz compresses.
    """
    check_destination(output, path)
    write_module(
        Input(path, module, num_partitions, replica_count, on_warnings=warn).module(), output
    )
