"""A module as the content of a file, in the format that the file's name asks for."""

import gzip

from hloviz_core.errors import HloError
from hloviz_core.ir import Module
from hloviz_core.ir.literal import is_elided


def content_for(module: Module, file: str) -> bytes:
    if file.endswith(".gz"):
        return gzip.compress(content_for(module, file.removesuffix(".gz")), mtime=0)
    if not file.endswith(".pb"):
        return str(module).encode()
    if name := elided_constant(module):
        raise HloError(
            f"{name} is printed as {{...}}, and a proto would hold invented values for it. "
            "Write text, or dump again with --xla_dump_large_constants"
        )
    from hloviz_core.read.jaxlib_bridge import text_to_proto  # slow to import

    return text_to_proto(str(module), file)


def elided_constant(module: Module) -> str | None:
    """Names a constant that is printed as `{...}`, if there is one."""
    constants = (each for _, each in module.walk() if each.opcode == "constant")
    return next((each.name for each in constants if is_elided(each.literal)), None)
