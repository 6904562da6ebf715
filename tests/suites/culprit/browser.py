# SPDX-License-Identifier: GPL-2.0
"""Headless Chromium, driven through its DevTools pipe."""

import base64
import contextlib
import json
import os
import subprocess
import tempfile

KEYS = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowRight": 39, "ArrowDown": 40}


class Page:
    def __init__(self, process):
        self.process, self.unread, self.count, self.events = process, b"", 0, []
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        size = {"width": 1400, "height": 980, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def receive(self):
        while b"\0" not in self.unread:
            more = self.process.stdout.read1()
            assert more, "Chromium has ended"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(message)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **parameters):
        self.count += 1
        request = {"id": self.count, "method": method, "params": parameters} | self.session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != self.count:
            pass
        assert "result" in reply, reply
        return reply["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=f"file://{path}")
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def value(self, expression):
        """Evaluate an expression, once the page has handled and drawn what came before."""
        drawn = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
        options = {"returnByValue": True, "awaitPromise": True}
        result = self.call(
            "Runtime.evaluate", expression=f"{drawn}.then(() => {expression})", **options
        )
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(e => e.innerText)")

    def press(self, *keys):
        for key in keys:
            event = {"key": key, "windowsVirtualKeyCode": KEYS[key]}
            text = "\r" if key == "Enter" else ""
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def type(self, text):
        self.call("Input.insertText", text=text)

    def click(self, selector):
        element = f"document.querySelector({selector!r})"
        self.value(f"{element}.scrollIntoView({{block: 'nearest'}})")
        box = self.value(f"{element}.getBoundingClientRect().toJSON()")
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def picture(self, path):
        self.value("scrollTo(0, 0)")
        with open(path, "wb") as file:
            file.write(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


@contextlib.contextmanager
def browser(folder, log):
    """Run the Chromium that scripts/setup/chromium.sh has unpacked."""
    libraries = f"{folder}/usr/lib/x86_64-linux-gnu"
    environment = os.environ | {
        "LD_LIBRARY_PATH": f"{libraries}:{libraries}/pulseaudio",
        "FONTCONFIG_FILE": f"{folder}/fonts.conf",
    }
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [
            *("timeout", "600", "sh", "-c", 'exec "$@" 3<&0 4>&1 1>&2', "sh"),
            f"{folder}/usr/lib/chromium/chromium-headless-shell",
            *("--remote-debugging-pipe", f"--user-data-dir={profile}"),
            *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
            *("--disable-background-networking", "--disable-component-update"),
            # It refuses to start as root otherwise.
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        with subprocess.Popen(command, env=environment, **pipes) as process:
            try:
                yield Page(process)
            finally:
                process.terminate()
