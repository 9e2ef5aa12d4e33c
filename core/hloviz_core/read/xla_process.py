"""Compiles and runs programs with the installed jaxlib, on the CPU, in a child process."""

import re
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, Self, TypeVar

from hloviz_core.child import ChildEndedError, ChildProcess
from hloviz_core.errors import HloError
from hloviz_core.read import xla_worker
from hloviz_core.read.xla_worker import XlaError

T = TypeVar("T")
Options = Mapping[str, str | bool | int | float]

_FATAL_LOG_LINE = re.compile(r"^F\d{4} [^\]]*\] (.*)", re.MULTILINE)
_ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "1"}


class XlaProcess:
    """The real XLA. A method raises `XlaError` where XLA refuses, aborts or takes too long."""

    def __init__(self, devices: int = 1) -> None:
        if find_spec("jaxlib") is None:
            raise HloError(
                "compiling with XLA needs jaxlib. Install the extra with pip install "
                "'hloviz[xla]' (in a clone, pip install '.[xla]')"
            )
        self.release = f"jaxlib {version('jaxlib')}"
        self._devices = devices
        self._child = ChildProcess(_ENVIRONMENT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.stop()

    def compile(
        self,
        program: str | bytes,
        options: Options | None = None,
        replicas: int = 1,
        partitions: int = 1,
        seconds: float | None = None,
    ) -> str:
        """Compiles HLO text, or StableHLO as bytes, and returns the optimized module's text.

        `options` are XLA's flags without their dashes.
        """
        arguments = program, dict(options or {}), replicas, partitions
        devices = max(self._devices, replicas * partitions)
        return self._call(xla_worker.compile_program, devices, *arguments, seconds=seconds)

    def run(self, arguments: Sequence[Any], seconds: float | None = None) -> list[list[Any]]:
        """Runs what was compiled last, on global arrays, with tuples flattened.

        For each result it returns one or more global arrays, which together hold every device's
        copy of it: more than one where a tile is replicated.
        """
        return self._call(xla_worker.run_program, list(arguments), seconds=seconds)

    def _call(self, function: Callable[..., T], *arguments: object, seconds: float | None) -> T:
        try:
            return self._child.call(function, *arguments, seconds=seconds)
        except ChildEndedError as error:
            fatal = _FATAL_LOG_LINE.search(error.output)
            raise XlaError(
                f"XLA aborted: {fatal[1]}" if fatal else f"XLA failed: {error}"
            ) from None
