"""Parsing, starting up, and how both grow with the module."""

import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from jaxlib import _hlo

import hloviz
from harness import (
    HLOVIZ,
    SCRATCH,
    Row,
    dump_names,
    in_turns,
    model,
    model_names,
    process,
    shared_dump,
)
from hloviz_core.dump import Dump

_OPEN = "import hloviz, sys; hloviz.load(sys.argv[1]).entry.graph"


def rows() -> Iterator[Row]:
    yield from _parsing()
    ours = process([*HLOVIZ, "--help"], repeats=15).seconds
    theirs = process([sys.executable, "-c", "import typer"], repeats=15).seconds
    yield Row("`hloviz --help`", ours, "importing typer", theirs, target=2)
    small, large = (
        process([sys.executable, "-c", _OPEN, path]) for path in (model("mixtral"), _tenfold())
    )
    work, peer = "Loading 437,140 instructions, with the entry's graph", "the same at 43,714"
    yield Row(f"{work}: time", large.seconds, peer, small.seconds, target=12)
    yield Row(f"{work}: memory", large.peak_megabytes, peer, small.peak_megabytes, "MB", 12)


def _parsing() -> Iterator[Row]:
    """The models and the dumps' last modules, as they are and in each of XLA's styles."""
    texts = {name: model(name).read_text() for name in model_names()}
    for name in dump_names():
        texts[name] = Dump(shared_dump(name)).find().snapshots[-1].file.read().decode()
    times = {
        f"{name}, {style}": _in_turns(styled)
        for name, text in texts.items()
        for style, styled in _styles(text)
    }
    ranked = sorted(times, key=lambda name: times[name][0] / times[name][1])
    peer = "jaxlib's `hlo_module_from_text`"
    for which, name, target in (
        ("median", ranked[len(ranked) // 2], 1),
        ("worst", ranked[-1], 1.5),
    ):
        ours, theirs = (1000 * each for each in times[name])
        work = f"`hloviz.parse`, the {which} of {len(ranked)} texts ({name})"
        yield Row(work, ours, peer, theirs, "ms", target)


def _styles(text: str) -> Iterator[tuple[str, str]]:
    try:
        module = _hlo.hlo_module_from_text(text)
    except RuntimeError:  # a newer release wrote it, so there is no peer
        return
    yield "as written", text
    styles = {name: _hlo.HloPrintOptions() for name in ("default", "operand shapes", "no %")}
    styles["operand shapes"].print_operand_shape = True
    styles["no %"].print_percent = False
    for name, options in (styles | {"short": _hlo.HloPrintOptions.short_parsable()}).items():
        options.print_large_constants = "{...}" not in text
        yield name, module.to_string(options)


def _in_turns(text: str) -> list[float]:
    parsers = (hloviz.parse, _hlo.hlo_module_from_text)
    return in_turns(*(partial(parser, text) for parser in parsers), repeats=15)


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
