"""Draws the pictures of `hloviz svg` and `hloviz report` that the README and the manual show.

Usage: python assets/make.py. It needs the test extra, and Chromium for the report.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ASSETS = Path(__file__).resolve().parent
EXAMPLES = ASSETS.parent / "docs" / "examples"
sys.path.insert(0, str(ASSETS.parent / "tests"))

import hloviz  # noqa: E402
from support.browser import browser  # noqa: E402


def draw_layers(scratch: Path) -> None:
    record = [
        sys.executable,
        "-m",
        "hloviz",
        "record",
        "-o",
        scratch / "dump",
        "--",
        sys.executable,
    ]
    environment = os.environ | {"JAX_HLO_SOURCE_FILE_CANONICALIZATION_REGEX": ".*/"}  # no paths
    subprocess.run([*record, EXAMPLES / "sharded_training.py"], env=environment, check=True)
    hloviz.draw(scratch / "dump", view="layers").save(ASSETS / "layers.svg")


def draw_step() -> None:
    steps = hloviz.replay(EXAMPLES / "gpu_ring_matmul.tar.xz")
    wanted = ("so all-reduce", "collective-permute asynchronous")
    step = next(x for x in steps if x.rule.endswith(wanted) and x.check().status == "same")
    (ASSETS / "step.svg").write_text(step.svg(), "utf-8")


def photograph_report(scratch: Path) -> None:
    hloviz.report(EXAMPLES / "wrapping_square.tar.xz", scratch / "report.html")
    with browser("chromium", scratch / "profile") as page:
        page.resize(1280, 760)
        page.open((scratch / "report.html").as_uri())
        page.until("document.querySelector('.pane')")
        (ASSETS / "report.png").write_bytes(page.screenshot())


def main() -> None:
    hloviz.draw(EXAMPLES / "tpu_ring_matmul.tar.xz", view="kernels").save(ASSETS / "kernels.svg")
    draw_step()
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        draw_layers(Path(scratch))
        photograph_report(Path(scratch))


if __name__ == "__main__":
    main()
