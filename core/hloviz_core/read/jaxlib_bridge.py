"""Converts protos and StableHLO with jaxlib. This is the only file that names its private API.

XLA aborts on some inputs, so the work is done in a child process, which runs this file.
"""

import subprocess
import sys
from importlib.util import find_spec

from hloviz_core.errors import HloError


def proto_to_text(data: bytes, file: str) -> str:
    return _in_child("from-proto", _module_within(data), f"{file} is an HLO proto").decode()


def stablehlo_to_text(data: bytes, file: str) -> str:
    return _in_child("from-stablehlo", data, f"{file} is StableHLO").decode()


def text_to_proto(text: str, file: str) -> bytes:
    return _in_child("to-proto", text.encode(), f"{file} is to be an HLO proto")


def _module_within(data: bytes) -> bytes:
    """Field 1 of a snapshot is an HloProto, of that a module, and of a module its name."""
    while True:
        length = width = 0
        for width, byte in enumerate(data[1:11], 1):
            length |= (byte & 0x7F) << (7 * (width - 1))
            if byte < 0x80:
                break
        inner = data[1 + width : 1 + width + length]
        if not inner.startswith(b"\n"):
            return data
        data = inner


def _in_child(job: str, data: bytes, subject: str) -> bytes:
    if find_spec("jaxlib") is None:
        raise HloError(
            f"{subject}, which needs jaxlib. Install the extra with pip install 'hloviz[xla]' "
            "(in a clone, pip install '.[xla]')"
        )
    # -P: a file in the working directory must not stand in for a library.
    command = [sys.executable, "-P", "-m", __name__, job]
    done = subprocess.run(command, input=data, capture_output=True, check=False)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        raise HloError(f"{subject}, but XLA cannot convert it: {' '.join(lines[:3])[:400]}")
    return done.stdout


def _convert(job: str, data: bytes) -> bytes:
    from jaxlib import _hlo, _jax

    if job == "to-proto":
        return bytes(_hlo.hlo_module_from_text(data.decode()).as_serialized_hlo_module_proto())
    if job == "from-stablehlo":
        data = _jax.mlir.mlir_module_to_xla_computation(data).as_serialized_hlo_module_proto()
    options = _hlo.HloPrintOptions()
    options.print_large_constants = True
    return str(_hlo.HloModule.from_serialized_hlo_module_proto(data).to_string(options)).encode()


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(_convert(sys.argv[1], sys.stdin.buffer.read()))
    except Exception as error:
        sys.exit(str(error))
