"""Parsing, starting up, and how both grow with the module."""

import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from jaxlib import _hlo

import hloviz
from harness import HLOVIZ, SCRATCH, Row, model, model_names, process, seconds

_LARGE_BYTES = 500_000
_OPEN = "import hloviz, sys; hloviz.load(sys.argv[1]).entry.graph"


def rows() -> Iterator[Row]:
    yield _parsing()
    ours = process([*HLOVIZ, "--help"], repeats=15).seconds
    theirs = process([sys.executable, "-c", "import typer"], repeats=15).seconds
    yield Row("`hloviz --help`", ours, "importing typer", theirs, target=2)
    small, large = (
        process([sys.executable, "-c", _OPEN, path]) for path in (model("mixtral"), _tenfold())
    )
    work, peer = "Loading 437,140 instructions, with the entry's graph", "the same at 43,714"
    yield Row(f"{work}: time", large.seconds, peer, small.seconds, target=12)
    yield Row(f"{work}: memory", large.peak_megabytes, peer, small.peak_megabytes, "MB", 12)


def _parsing() -> Row:
    texts = [model(name).read_text() for name in model_names()]
    pairs = [_in_turns(text) for text in texts if len(text) > _LARGE_BYTES]
    ratio = median(ours / theirs for ours, theirs in pairs)
    theirs = median(theirs for _, theirs in pairs)
    work = f"`hloviz.parse`, median ratio over the {len(pairs)} models above 500 kB"
    return Row(work, ratio * theirs, "jaxlib's `hlo_module_from_text`", theirs, target=1)


def _in_turns(text: str) -> tuple[float, float]:
    """So that a slow moment of the machine falls on both."""
    parsers = (hloviz.parse, _hlo.hlo_module_from_text)
    turns = [[seconds(partial(parser, text), 1) for parser in parsers] for _ in range(9)]
    return median(ours for ours, _ in turns), median(theirs for _, theirs in turns)


def _tenfold() -> Path:
    """Ten renamed copies of Mixtral, whose entries make one entry of ten times the size."""
    header, _, rest = model("mixtral").read_text().partition("\n")
    callees, _, entry = rest.partition("\nENTRY ")
    body = entry.partition("\n")[2].rstrip().removesuffix("}").replace("  ROOT ", "  ")

    def copies(text: str) -> str:
        return "".join(re.sub(r"%(?=\w)", f"%c{copy}_", text) for copy in range(10))

    path = SCRATCH / "tenfold.hlo"
    path.write_text(f"{header}\n{copies(callees)}\nENTRY main {{\n{copies(body)}}}\n")
    return path
