import os
import subprocess
import sys
import time

import pytest

from hloviz_core.child import ChildEndedError, ChildProcess


def test_a_child_is_kept_between_calls_and_replaced_when_it_ends():
    with ChildProcess() as child:
        first = child.call(os.getpid)
        assert child.call(print, "noise") is None
        with pytest.raises(ZeroDivisionError):
            child.call(divmod, 1, 0)
        assert child.call(os.getpid) == first != os.getpid()
        with pytest.raises(ChildEndedError, match="status 7") as ended:
            child.call(exec, "import os; os.write(2, b'last words'); os._exit(7)")
        assert ended.value.output == "last words"
        with pytest.raises(ChildEndedError, match="did not end within"):
            child.call(time.sleep, 600, seconds=0.05)
        assert child.call(os.getpid) != first


def test_a_busy_child_ends_when_its_parent_is_killed(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    busy = f"held = open({str(pipe)!r}, 'w')\nwhile True: pass"
    parent = f"from hloviz_core.child import ChildProcess; ChildProcess().call(exec, {busy!r})"
    with subprocess.Popen([sys.executable, "-c", parent]) as process, pipe.open() as held:
        process.kill()
        assert held.read() == ""  # which returns only once the child has let go of the pipe
