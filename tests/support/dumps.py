"""Real dumps of the programs beside this file, made by jaxlib once for each run of the tests."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from random import Random

import pytest
from filelock import FileLock

from hloviz_core.read import parse

PROGRAMS = Path(__file__).with_name("programs")
EVERY_PASS = "--xla_dump_hlo_pass_re=.* --xla_dump_large_constants"


def _root():
    """Workers of one xdist run share a directory. The system clears old ones away."""
    run = os.environ.get("PYTEST_XDIST_TESTRUNUID")
    if run:
        root = Path(tempfile.gettempdir(), f"hloviz-dumps-{run}")
        root.mkdir(exist_ok=True)
        return root
    if not _directories:
        _directories.append(tempfile.TemporaryDirectory(prefix="hloviz-dumps-"))
    return Path(_directories[0].name)


_directories = []


def real_dump(program, *arguments, flags=EVERY_PASS, may_fail=False):
    """The dump of a program, given by its path or its name in `programs`. Do not change it."""
    script = program if isinstance(program, Path) else PROGRAMS / f"{program}.py"
    key = hashlib.sha256(repr((str(script), arguments, flags)).encode()).hexdigest()[:12]
    dump = _root() / f"{script.stem}-{key}"
    with FileLock(dump.with_suffix(".lock")):
        if not dump.exists():
            draft = dump.with_suffix(".part")
            shutil.rmtree(draft, ignore_errors=True)
            environment = os.environ | {
                "XLA_FLAGS": f"--xla_dump_to={draft} {flags}",
                "JAX_ENABLE_COMPILATION_CACHE": "false",
                "JAX_PLATFORMS": "cpu",
            }
            command = [sys.executable, script, *arguments]
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            assert done.returncode == 0 or may_fail, done.stderr
            draft.rename(dump)
    return dump


def faulty_dump(program, *arguments, release="0.10", **options):
    """The dump of a program that one release compiles wrongly. The test skips on any other."""
    if not version("jaxlib").startswith(f"{release}."):
        pytest.skip(f"tests a fault of jaxlib {release}, and {version('jaxlib')} is installed")
    return real_dump(program, *arguments, **options)


def copy_of_module(dump, module, destination):
    """A dump that a test may change, with the snapshots of the modules whose names hold `module`."""
    destination.mkdir(parents=True, exist_ok=True)
    for file in dump.glob(f"*module_*{module}*"):
        if file.name.endswith((".txt", ".debug_options")):
            shutil.copy2(file, destination)
    return destination


def written_dump(directory, texts, module="module_0000.f"):
    """A dump made by hand, from the middle of each file's name to its text."""
    directory.mkdir(parents=True, exist_ok=True)
    for middle, text in texts.items():
        (directory / f"{module}.{middle}.txt").write_text(text)
    return directory


def unary_text(opcode="negate", header="", name="x"):
    """A module of one operation on its one parameter."""
    body = f"  {name} = f32[] parameter(0)\n  ROOT r = f32[] {opcode}({name})"
    return f"HloModule f{header}\n\nENTRY main {{\n{body}\n}}\n"


RUN = {
    "before_optimizations": unary_text(),
    "0000.p.after_pipeline-start.before_a": unary_text(),
    "0001.p.after_a.before_b": unary_text("abs"),
    "0002.p.after_c.before_d": unary_text("tanh"),
    "cpu_after_optimizations": unary_text("tanh"),
}
"""A whole compile for `written_dump`, in which the passes a and c each change the operation."""


def scrambled(module, seed=0):
    """The same module with its names dealt out anew, so that each means something else."""
    random, new_names = Random(seed), {}
    for names in (sorted({each.name for _, each in module.walk()}), sorted(module.computations)):
        new_names |= zip(names, random.sample(names, len(names)), strict=True)
    return parse(re.sub(r"%([\w.\-]+)", lambda found: f"%{new_names[found[1]]}", str(module)))


def with_source(text, file, line):
    """A module whose last instruction comes from this line, in the form that a compile keeps."""
    header, _, body = text.rstrip().removesuffix("}").rstrip().partition("\n")
    place = f"line={line} end_line={line} column=1 end_column=1"
    tables = (
        f'FileNames\n1 "{file}"\n\nFunctionNames\n1 "f"\n\n'
        f"FileLocations\n1 {{file_name_id=1 function_name_id=1 {place}}}\n\n"
        "StackFrames\n1 {file_location_id=1 parent_frame_id=1}"
    )
    return f'{header}\n\n{tables}\n\n{body}, metadata={{op_name="f" stack_frame_id=1}}\n}}\n'
