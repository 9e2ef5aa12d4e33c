"""Makes a dump of every pass: of a program that is run, or of one file that is compiled."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from glob import escape
from pathlib import Path
from typing import NamedTuple

from hloviz_core.dump import Dump
from hloviz_core.dump.names import parse_name, timestamp_of
from hloviz_core.dump.recording import recording_into
from hloviz_core.dump.reports.failure import FAILURE_ENDING, Failure, described_signal
from hloviz_core.dump.reports.notes import write_note
from hloviz_core.dump.xla_flags import (
    EVERY_PASS,
    FlagText,
    flag_text,
    parse_flags,
    why_nothing_is_dumped,
)
from hloviz_core.errors import HloError
from hloviz_core.files import make_empty_directory
from hloviz_core.processes import CRASHES, run_command, signal_of
from hloviz_core.progress import Progress, no_progress
from hloviz_core.read.formats import is_stablehlo
from hloviz_core.read.jaxlib_bridge import XlaProcess
from hloviz_core.read.loading import read_content, select, text_of
from hloviz_core.read.parser import parse_modules
from hloviz_core.read.xla_worker import XlaError
from hloviz_core.real_xla.compiler import CpuCompiler, caveats
from hloviz_core.real_xla.dumping import compile_dumped
from hloviz_core.real_xla.repeat import MOST_REPEATED, ending_of, may_have_failed
from hloviz_core.temporary import probe_room

Warn = Callable[[Sequence[str]], None]

_OVERRIDDEN = ("xla_dump_to", "xla_dump_hlo_pass_re")


class Recording(NamedTuple):
    status: int  # the program's, as `subprocess` gives it; 1 for a compile that failed
    dump: Dump | None
    endings: Sequence[str] = ()  # on the compiles that died


def record_command(
    command: Sequence[str], directory: Path, warn: Warn, progress: Progress = no_progress
) -> Recording:
    """Runs a program with the dump flags after the user's own, since XLA takes the later value."""
    own = _own_flags(warn)
    ours = {
        "xla_dump_to": str(directory.absolute()),
        **EVERY_PASS,
        "xla_dump_include_timestamp": True,  # or two processes overwrite each other's files
    }
    flags = " ".join([own.read, *(flag_text(*each) for each in ours.items())]).strip()
    # A module that comes from the cache is not compiled, and so not dumped.
    environment = {**os.environ, "XLA_FLAGS": flags, "JAX_ENABLE_COMPILATION_CACHE": "false"}
    is_new = make_empty_directory(directory)
    try:
        with recording_into(directory):
            status = _run(command, environment)
            _refuse_full_disk(directory)
            if "xla_dump_include_timestamp" not in own.values:
                _drop_timestamps(directory)
    except HloError:
        if is_new:
            with suppress(OSError):  # it holds a dump, which is kept
                directory.rmdir()
        raise
    if status < 0:
        name = signal_of(status) or str(-status)
        warn([f"{command[0]} was ended by a signal: {described_signal(name)}"])
    otherwise = "the command compiled nothing with XLA, or set XLA_FLAGS itself"
    if status:
        otherwise = "the command failed before it compiled anything, or set XLA_FLAGS itself"
    dump = _open(directory, why_nothing_is_dumped(own.values) or otherwise, warn)
    return Recording(status, dump, list(_endings(dump, status, progress)) if dump else ())


def _run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    try:
        return run_command(command, environment)
    except OSError as error:
        raise HloError(f"cannot run {command[0]}: {error.strerror}") from None


def _endings(dump: Dump, status: int, progress: Progress) -> Iterator[str]:
    """Says where compiles died, and notes that in the dump, where any later jaxlib finds it."""
    signal = signal_of(status)
    if signal and signal not in CRASHES:  # a compile that was stopped would only crawl again
        return
    by_age = sorted(dump.modules, key=lambda each: -each.snapshots[-1].file.modified)
    suspects = list(filter(may_have_failed, by_age))
    newest = by_age[0]
    if status and not suspects and not any(dump.path.glob(f"{escape(newest.full_name)}*.o")):
        suspects = [newest]  # its code generation may not have ended
    has_failure = False
    for module in suspects[:MOST_REPEATED]:
        failure, doubt = ending_of(dump, module, progress, signal if module is newest else None)
        if failure:
            write_note(dump.path, module, FAILURE_ENDING, failure.as_json())
            has_failure = True
        if failure or doubt:
            yield f"{module.name}: {failure or doubt}"
    if signal and not has_failure:
        yield "No compile died in a pass. If a compiled program did, bisect --with-xla shows it"


def record_compile(
    file: str,
    directory: Path,
    warn: Warn,
    module: str | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
) -> Recording:
    """Compiles HLO or StableHLO with the installed jaxlib, for the CPU."""
    own = _own_flags(warn)
    name, content = read_content(file)
    parsed = select(parse_modules(text_of(content, name), name), module)
    warn([*parsed.warnings, *caveats(parsed)])
    program = content if is_stablehlo(content) else str(parsed)
    counts = replica_count or parsed.replica_count, num_partitions or parsed.num_partitions
    failure: Failure | XlaError | None
    with XlaProcess() as xla:
        is_new = make_empty_directory(directory)
        compiler = CpuCompiler(xla, program, counts=counts, file=name)
        try:
            with recording_into(directory):
                failure = compile_dumped(compiler, directory, {}).failure
        except XlaError as error:
            failure = error
    _refuse_full_disk(directory)
    if failure and not any(directory.iterdir()):
        if is_new:
            directory.rmdir()
        raise HloError(f"{name}: {failure}")
    cause = why_nothing_is_dumped(own.values) or "XLA wrote no file"
    dump = _open(directory, cause, warn)
    endings = [f"{name}: {failure}"] if failure else []
    return Recording(int(bool(failure) or dump is None), dump, endings)


def _own_flags(warn: Warn) -> FlagText:
    """Reads XLA_FLAGS. XLA takes a value that does not start like a flag for a file of flags."""
    text = os.environ.get("XLA_FLAGS", "")
    if text.strip() and not text.lstrip().startswith("-"):
        try:
            text = Path(text).read_text(encoding="utf-8")
        except (OSError, UnicodeDecodeError):
            raise HloError(f"XLA_FLAGS={text} is neither flags nor a file of flags") from None
    own = parse_flags(text)
    warn([f"record sets --{f} itself, in place of yours" for f in _OVERRIDDEN if f in own.values])
    if own.ignored:
        word = own.ignored.split()[0]
        warn([f"{word} in XLA_FLAGS is no flag, so XLA ignores it and all that follows it"])
    return own


def _refuse_full_disk(directory: Path) -> None:
    try:
        probe_room(directory)
    except OSError as error:
        raise HloError(
            f"cannot write into {directory}: {error.strerror}. The dump is kept, but XLA may not "
            "have written all of it. Free some space, and record again"
        ) from error


def _drop_timestamps(directory: Path) -> None:
    """Gives the files XLA's usual names, unless two processes used one module number."""
    stamped = [(file, time) for file in directory.glob("*") if (time := timestamp_of(file.name))]
    times = defaultdict(set)
    for file, time in stamped:
        if name := parse_name(file.name):
            times[name.module_id].add(time)
    if all(len(each) == 1 for each in times.values()):
        for file, time in stamped:
            if not (plain := file.with_name(file.name.removeprefix(f"{time}."))).exists():
                file.rename(plain)


def _open(directory: Path, cause_of_none: str, warn: Warn) -> Dump | None:
    try:
        dump = Dump(directory)
    except HloError:
        warn([f"no modules were dumped into {directory}: {cause_of_none}"])
        return None
    warn(dump.warnings)
    return dump
