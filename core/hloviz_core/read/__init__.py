"""Files and pasted text to modules."""

from pathlib import Path

from hloviz_core.ir import Module
from hloviz_core.read.loading import load_modules, select
from hloviz_core.read.parser import parse_modules


def parse(text: str, module: str | None = None) -> Module:
    return select(parse_modules(text), module)


def load(path: str | Path, module: str | None = None) -> Module:
    return select(load_modules(path), module)
