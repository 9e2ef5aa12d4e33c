"""Drives headless Chromium and Firefox, with real keys and a real mouse.

Chromium speaks its DevTools protocol over a pipe. Firefox speaks WebDriver BiDi on a local port.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import zlib
from base64 import b64decode
from contextlib import contextmanager
from itertools import count
from threading import Timer

import pytest

BROWSERS = ("chromium", "firefox")

_PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
_CHROMIUM_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run
    --disable-background-networking --disable-component-update --disable-sync
    --disable-smooth-scrolling --remote-debugging-pipe"""
_FIREFOX_PREFERENCES = {"network.dns.disabled": True, "general.smoothScroll": False}
_SECONDS = 300
_TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


@contextmanager
def browser(name, profile):
    """Gives a `Page`, or skips the test where that browser is missing."""
    program = next(filter(None, map(shutil.which, _PROGRAMS[name])), None)
    if program is None:
        pytest.skip(f"needs {name} on PATH")
    if sys.platform == "win32":
        pytest.skip("the browser tests need a POSIX system")
    kind = _Chromium if name == "chromium" else _Firefox
    with kind.start(program, profile) as process:
        watchdog = Timer(_SECONDS, process.kill)
        watchdog.start()
        try:
            page = kind(process)
            if kind is _Firefox:  # it requests its own font for bullets at the first list in a file
                (first := profile / "list.html").write_text("<ul><li>first</ul>")
                page.open(first.as_uri())
                page.until("document.querySelector('li')")
            yield page
        finally:
            process.terminate()
            process.wait()
            watchdog.cancel()


class Page:
    """What both browsers can do. `errors` and `requests` are those since the last `open`."""

    def __init__(self):
        self._events, self._ids, self._session = [], count(1), {}

    def call(self, method, **parameters):
        request = {"id": next(self._ids), "method": method, "params": parameters, **self._session}
        self._send(json.dumps(request))
        while (message := self._next_message()).get("id") != request["id"]:
            pass
        assert "error" not in message, message
        return message["result"]

    def _next_message(self):
        message = json.loads(self._receive())
        if "method" in message:
            self._events.append(message)
        return message

    def _heard(self, method):
        return [event["params"] for event in self._events if event["method"] == method]

    def open(self, url):
        for address in ("about:blank", url):  # so that the page loads even if only its # differs
            self._events.clear()
            self._navigate(address)

    def value(self, expression):
        return json.loads(
            self._evaluate(f"(async () => JSON.stringify(await ({expression}) ?? null))()")
        )

    def until(self, condition):
        """Waits for an expression to be true, and then for the page to be painted."""
        self.value(f"""new Promise((done, fail) => {{
            setTimeout(() => fail(new Error("never true: " + {json.dumps(condition)})), 20000);
            const look = () => ({condition}) ? done() : setTimeout(look, 5);
            look();
        }}).then(() => {_TWO_FRAMES})""")

    def box(self, selector):
        """Its left, top, width and height in the window."""
        found = self.value(
            f"document.querySelector({json.dumps(selector)}).getBoundingClientRect()"
        )
        return [found[key] for key in ("x", "y", "width", "height")]

    def colour_at(self, x, y):
        """The red, green and blue of a pixel. No filter of PNG changes a picture's first one."""
        png = self.screenshot(x=round(x), y=round(y), width=1, height=1)
        starts = (found.end() for found in re.finditer(b"IDAT", png))
        data = b"".join(png[at : at + int.from_bytes(png[at - 8 : at - 4])] for at in starts)
        return tuple(zlib.decompress(data)[1:4])

    def click(self, selector):
        self.value(
            f"document.querySelector({json.dumps(selector)}).scrollIntoView({{block: 'nearest'}})"
        )
        x, y, width, height = self.box(selector)
        self.drag((x + min(width / 2, 40), y + min(height / 2, 10)))


class _Chromium(Page):
    @staticmethod
    def start(program, profile):
        flags = [*_CHROMIUM_FLAGS.split(), f"--user-data-dir={profile}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # it does not start as root otherwise
        # Chromium reads commands on descriptor 3 and answers on 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen([*shell, program, *flags], **pipes)

    def __init__(self, process):
        super().__init__()
        self._process, self._pending = process, b""
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")

    @property
    def errors(self):
        return self._heard("Runtime.exceptionThrown") + self._heard("Log.entryAdded")

    @property
    def requests(self):
        return [each["request"]["url"] for each in self._heard("Network.requestWillBeSent")]

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def press(self, *keys):
        for each in keys:
            key = each.removeprefix("Shift+")
            text = {"text": "\r"} if key == "Enter" else {"text": key} if len(key) == 1 else {}
            event = {"key": key, "modifiers": 8 * (key != each)}
            self.call("Input.dispatchKeyEvent", type="keyDown", **event, **text)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def drag(self, *points):
        kinds = ["mousePressed", *["mouseMoved"] * len(points[1:]), "mouseReleased"]
        for kind, (x, y) in zip(kinds, [*points, points[-1]], strict=True):
            held = {"button": "left", "buttons": int(kind != "mouseReleased"), "clickCount": 1}
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **held)

    def screenshot(self, **box):
        options = {"clip": box | {"scale": 1}} if box else {}
        return b64decode(self.call("Page.captureScreenshot", **options)["data"])

    def _navigate(self, url):
        self.call("Page.navigate", url=url)
        while not self._heard("Page.loadEventFired"):
            self._next_message()

    def _evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"]["value"]

    def _send(self, text):
        self._process.stdin.write(text.encode() + b"\0")
        self._process.stdin.flush()

    def _receive(self):
        while b"\0" not in self._pending:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium ended"
            self._pending += chunk
        text, _, self._pending = self._pending.partition(b"\0")
        return text


_WEBDRIVER_KEYS = {
    "Shift": "\ue008",
    "Enter": "\ue006",
    "Escape": "\ue00c",
    "PageDown": "\ue00f",
    "ArrowLeft": "\ue012",
    "ArrowUp": "\ue013",
    "ArrowRight": "\ue014",
    "ArrowDown": "\ue015",
}


class _Firefox(Page):
    @staticmethod
    def start(program, profile):
        pytest.importorskip("websocket", reason="driving Firefox needs websocket-client")
        lines = (f'user_pref("{k}", {json.dumps(v)});\n' for k, v in _FIREFOX_PREFERENCES.items())
        (profile / "user.js").write_text("".join(lines))
        flags = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([program, *flags], env=os.environ | {"HOME": str(profile)}, **pipes)

    def __init__(self, process):
        import websocket

        super().__init__()
        announced = (re.search(r"BiDi listening on (ws://\S+)", line) for line in process.stderr)
        if (address := next(filter(None, announced), None)) is None:
            pytest.skip("this Firefox does not start with WebDriver BiDi")
        options = {"suppress_origin": True, "http_no_proxy": ["*"], "timeout": _SECONDS}
        socket = websocket.create_connection(f"{address[1]}/session", **options)
        self._send, self._receive = socket.send, socket.recv
        self.call("session.new", capabilities={})
        self._context = self.call("browsingContext.create", type="tab")
        self.call(
            "session.subscribe",
            events=["log.entryAdded", "network.beforeRequestSent"],
            contexts=[self._context["context"]],
        )
        self._context = {"context": self._context["context"]}

    @property
    def errors(self):
        return self._heard("log.entryAdded")

    @property
    def requests(self):
        return [each["request"]["url"] for each in self._heard("network.beforeRequestSent")]

    def resize(self, width, height):
        viewport = {"width": width, "height": height}
        self.call("browsingContext.setViewport", viewport=viewport, **self._context)

    def press(self, *keys):
        actions = []
        for each in keys:
            held = [_WEBDRIVER_KEYS.get(key, key) for key in re.split(r"(?<=Shift)\+", each)]
            actions += [{"type": "keyDown", "value": key} for key in held]
            actions += [{"type": "keyUp", "value": key} for key in reversed(held)]
        self._perform("key", actions)

    def drag(self, *points):
        first, *rest = ({"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in points)
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self._perform("pointer", [first, down, *rest, up])

    def screenshot(self, **box):
        options = self._context | ({"clip": box | {"type": "box"}} if box else {})
        return b64decode(self.call("browsingContext.captureScreenshot", **options)["data"])

    def _perform(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self.call("input.performActions", actions=[source], **self._context)

    def _navigate(self, url):
        self.call("browsingContext.navigate", url=url, wait="complete", **self._context)

    def _evaluate(self, expression):
        answer = self.call(
            "script.evaluate", expression=expression, target=self._context, awaitPromise=True
        )
        assert answer["type"] == "success", answer
        return answer["result"]["value"]
