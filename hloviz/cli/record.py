"""hloviz record"""

import os
import shlex
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hloviz.cli.output import note, warn
from hloviz_core.dump import Dump
from hloviz_core.errors import HloError
from hloviz_core.words import counted

_MOST_LISTED = 10
_OVERRIDDEN = ("--xla_dump_to", "--xla_dump_hlo_pass_re")


def record(
    command: Annotated[
        list[str], Argument(metavar="-- COMMAND...", help="Such as: -- python train.py")
    ],
    output: Annotated[
        Path, Option("-o", "--output", metavar="DIR", help="A new or empty directory.")
    ],
) -> None:
    """Run a JAX, TensorFlow or PyTorch/XLA program with every XLA pass dumped."""
    environment = dump_environment(os.environ, output.absolute())
    is_new = _prepare(output)
    try:
        status = _run(command, environment)
    except OSError as error:
        if is_new:
            output.rmdir()
        raise HloError(f"cannot run {command[0]}: {error.strerror}") from None
    if status < 0:
        note(f"{command[0]} was ended by a signal: {signal.strsignal(-status)}")
    _report(output)
    raise Exit(status if status >= 0 else 128 - status)


def dump_environment(environment: Mapping[str, str], directory: Path) -> dict[str, str]:
    """Of two values for one flag XLA takes the later, so the user's own come first."""
    own = _own_flags(environment.get("XLA_FLAGS", ""))
    warn([f"record sets {flag} itself, in place of yours" for flag in _OVERRIDDEN if flag in own])
    flags = [
        own,
        f"--xla_dump_to={_quoted(str(directory))}",
        "--xla_dump_hlo_as_text",
        "--xla_dump_hlo_pass_re=.*",
        "--xla_dump_large_constants",
    ]
    # A module that comes from the cache is not compiled, and so not dumped.
    changes = {"XLA_FLAGS": " ".join(flags).strip(), "JAX_ENABLE_COMPILATION_CACHE": "false"}
    return {**environment, **changes}


def _own_flags(value: str) -> str:
    """XLA takes a value that does not start like a flag for the name of a file of flags."""
    if not value.strip() or value.lstrip().startswith("-"):
        return value
    try:
        return Path(value).read_text()
    except (OSError, UnicodeDecodeError):
        raise HloError(f"XLA_FLAGS={value} is neither flags nor a file of flags") from None


def _quoted(value: str) -> str:
    """As XLA's own reader of flags undoes it."""
    if not any(c.isspace() for c in value):
        return value
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _prepare(directory: Path) -> bool:
    """True if it had to be made."""
    try:
        if not directory.exists():
            directory.mkdir(parents=True)
            return True
        if any(directory.iterdir()):
            raise HloError(
                f"{directory} is not empty, and two runs in one directory get mixed up. "
                "Choose another, or remove it"
            )
    except OSError as error:
        raise HloError(f"cannot dump into {directory}: {error.strerror}") from None
    return False


def _run(command: list[str], environment: dict[str, str]) -> int:
    """Outlives the command, so as to tell what it dumped before it was stopped."""
    with subprocess.Popen(command, env=environment) as child:
        # The terminal sends its interrupt to the command as well.
        on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        on_termination = signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        try:
            return child.wait()
        finally:
            signal.signal(signal.SIGINT, on_interrupt)
            signal.signal(signal.SIGTERM, on_termination)


def _report(directory: Path) -> None:
    try:
        dump = Dump(directory)
    except HloError:
        warn(
            [
                f"no modules were dumped into {directory}: the command compiled nothing with XLA, "
                "or set XLA_FLAGS itself"
            ]
        )
        return
    warn(dump.warnings)
    modules = dump.modules
    note(f"\nRecorded {counted(len(modules), 'module')} in {directory}:")
    width = max(len(module.name) for module in modules[:_MOST_LISTED])
    for module in modules[:_MOST_LISTED]:
        size = f"{-(-module.size // 1000):,} kB"
        note(f"  {module.name:{width}}  {size:>10}  {len(module.snapshots):>4} snapshots")
    if len(modules) > _MOST_LISTED:
        note(f"  and {len(modules) - _MOST_LISTED} smaller ones")
    path = shlex.quote(str(directory))
    note(f"Open the largest with: hloviz {path}")
    if len(modules) > 1:
        note(f"Or another with:       hloviz {path} --module {shlex.quote(modules[1].name)}")
