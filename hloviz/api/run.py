"""Runs a module."""

from collections.abc import Sequence
from typing import Any

from hloviz_core.ir import Module


def evaluate(module: Module, arguments: Sequence[object] | None = None) -> Any:
    """The result: an array, or nested tuples of arrays. Arguments default to seeded ones."""
    from hloviz_core.interpret import machine

    return machine.evaluate(module, arguments)
