"""Opens the installed explorer on its tour, as `hloviz` does, and takes one step."""

import os
import pty
import sys
from importlib.util import find_spec
from pathlib import Path

assert find_spec("jaxlib") is None, "this check is of an install without the extra"

child, terminal = pty.fork()
if child == 0:
    program = Path(sys.executable).with_name("hloviz")
    os.execve(program, [program], os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "40"})

for awaited, key in ((b"quit", b"n"), (b"verdict", b"q")):
    screen = b""
    while awaited not in screen:
        screen += os.read(terminal, 1 << 16)
    os.write(terminal, key)
try:
    while os.read(terminal, 1 << 16):
        pass
except OSError:  # how Linux says that the other end has closed
    pass
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
