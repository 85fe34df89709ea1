"""Headless Chromium on a local file, driven through its debugging pipe. It has no network."""

import base64
import contextlib
import fcntl
import json
import os
import select
import shutil
import subprocess

PROGRAM = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)

_OPTIONS = (
    *("--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--disable-dev-shm-usage"),
    *("--disable-background-networking", "--disable-component-update", "--disable-extensions"),
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe"),
)


class Page:
    def __init__(self, commands, answers):
        self._commands, self._answers, self._unread = commands, answers, b""
        self._count, self._session, self._events = 0, {}, []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in "Page", "Runtime", "Log":
            self.send(f"{domain}.enable")
        self.resize(1440, 1000)

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._answers], [], [], 120)[0], "the browser does not answer"
            more = os.read(self._answers, 1 << 20)
            assert more, "the browser has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        self._events.append(json.loads(message))
        return self._events[-1]

    def send(self, method, **params):
        self._count += 1
        command = {"id": self._count, "method": method, "params": params, **self._session}
        os.write(self._commands, json.dumps(command).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._count:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)

    def open(self, path):
        self._events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not any(event.get("method") == "Page.loadEventFired" for event in self._events):
            self._receive()

    def evaluate(self, expression):
        options = {"returnByValue": True, "awaitPromise": True}
        answer = self.send("Runtime.evaluate", expression=expression, **options)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        found = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"[...{found}].map((each) => each.textContent)")

    def drag(self, selector, start, end):
        """Between two shares of the element's width."""
        box = self.evaluate(f"""{{
            const found = document.querySelector({json.dumps(selector)});
            found.scrollIntoView({{block: "nearest"}});
            found.getBoundingClientRect().toJSON();
        }}""")
        y = box["y"] + box["height"] / 3
        for kind, share in ("Pressed", start), ("Moved", end), ("Released", end):
            place = {"x": box["x"] + share * box["width"], "y": y, "button": "left"}
            self.send("Input.dispatchMouseEvent", type=f"mouse{kind}", clickCount=1, **place)

    def click(self, selector):
        self.drag(selector, 0.5, 0.5)

    def type(self, selector, text):
        self.click(selector)
        self.evaluate(f"document.querySelector({json.dumps(selector)}).select()")
        self.send("Input.insertText", text=text)

    def screenshot(self):
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])

    def errors(self):
        """Exceptions, and requests or scripts that were blocked, since the page was opened."""
        kinds = "Runtime.exceptionThrown", "Log.entryAdded"
        return [event["params"] for event in self._events if event.get("method") in kinds]


@contextlib.contextmanager
def new_page(profile_folder):
    (their_commands, commands), (answers, their_answers) = os.pipe(), os.pipe()
    # The browser reads descriptor 3 and writes to 4.
    theirs = [fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (their_commands, their_answers)]
    shell = "bash", "-c", 'exec "$@" 3<&{} 4>&{}'.format(*theirs), "bash"
    arguments = *shell, PROGRAM, *_OPTIONS, f"--user-data-dir={profile_folder}"
    with subprocess.Popen(arguments, pass_fds=theirs, stderr=subprocess.DEVNULL) as process:
        for end in (their_commands, their_answers, *theirs):
            os.close(end)
        try:
            yield Page(commands, answers)
        finally:
            process.terminate()
            os.close(commands)
            os.close(answers)
