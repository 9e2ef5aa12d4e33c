"""Drives headless Chromium through its debugging pipe, with real key presses."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from threading import Timer

import pytest

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --remote-debugging-pipe --window-size=1300,900"""
_SECONDS = 240


@contextmanager
def browser(profile):
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None or sys.platform == "win32":
        pytest.skip("needs chromium on PATH")
    flags = [*_FLAGS.split(), f"--user-data-dir={profile}"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")  # it does not start as root otherwise
    # Chromium reads commands on descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = Timer(_SECONDS, process.kill)
        watchdog.start()
        try:
            yield Page(process)
        finally:
            process.terminate()
            process.wait()
            watchdog.cancel()


class Page:
    def __init__(self, process):
        self.events = []
        self._process, self._ids, self._pending, self._session = process, count(1), b"", {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method, **parameters):
        request = {"id": next(self._ids), "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != request["id"]:
            pass
        return message["result"]

    def open(self, url):
        for address in ("about:blank", url):  # so that the page loads even if only its # differs
            self.events.clear()
            self.call("Page.navigate", url=address)
            while not self.heard("Page.loadEventFired"):
                self._receive()

    def heard(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def value(self, expression):
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def press(self, *keys):
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key)

    def _receive(self):
        while b"\0" not in self._pending:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium ended"
            self._pending += chunk
        text, _, self._pending = self._pending.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message
