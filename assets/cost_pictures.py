"""Draws the memory plot and the difference of two compiles that the manual shows. It needs JAX.

Usage: python assets/cost_pictures.py
"""

import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import hloviz

ASSETS = Path(__file__).resolve().parent
EXAMPLES = ASSETS.parent / "docs/examples"
FLAGS = {"usual": "", "unfolded": "--xla_disable_hlo_passes=transpose-folding"}


def main() -> None:
    hloviz.memory(EXAMPLES / "tpu_ring_matmul.tar.xz", output=ASSETS / "memory.svg")
    with TemporaryDirectory() as scratch, chdir(scratch):
        for name, flags in FLAGS.items():
            record = [sys.executable, "-m", "hloviz", "record", "-o", name, "--", sys.executable]
            names_only = {"JAX_HLO_SOURCE_FILE_CANONICALIZATION_REGEX": ".*/"}
            environment = os.environ | names_only | {"XLA_FLAGS": flags}
            subprocess.run([*record, EXAMPLES / "two_products.py"], env=environment, check=True)
        hloviz.diff(*FLAGS, output=ASSETS / "diff.svg")


if __name__ == "__main__":
    main()
