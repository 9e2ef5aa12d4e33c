"""The manual's examples, with its two real accelerator dumps."""

import tarfile
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
GPU_DUMP = EXAMPLES / "gpu_ring_matmul.tar.xz"
TPU_DUMP = EXAMPLES / "tpu_ring_matmul.tar.xz"


def unpacked(archive, directory):
    """The files of a dump, in a directory that a test may change."""
    directory.mkdir(exist_ok=True)
    with tarfile.open(archive) as files:
        for member in filter(tarfile.TarInfo.isfile, files):
            (directory / Path(member.name).name).write_bytes(files.extractfile(member).read())
    return directory
