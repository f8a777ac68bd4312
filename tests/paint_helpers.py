"""A running `texpipe paint`, and a page of it in Chromium. The benchmark uses them too."""

import http.client
import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


class Served:
    def __init__(self, *arguments, port=0):
        command = [sys.executable, "-m", "texpipe", "paint", *map(str, arguments), "--no-browser", f"--port={port}"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        found = next(filter(None, (re.search(r"http://\S+:(\d+)/\?token=(\w+)", line) for line in self.process.stdout)))
        self.address, self.port, self.token = found[0], int(found[1]), found[2]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def request(self, path, body=None, **headers):
        """The status and the response, whose `content` has been read."""
        headers = {"authorization": f"token {self.token}"} | {name.replace("_", "-"): headers[name] for name in headers}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, data, headers)
        response = connection.getresponse()
        response.content = response.read()
        connection.close()
        return response

    def call(self, name, body=None):
        response = self.request(f"/api/{name}", body)
        assert response.status == 200, response.content
        return json.loads(response.content)

    def wait_for(self, is_ready):
        state, deadline = self.call("state"), time.monotonic() + 120
        while not is_ready(state):
            assert time.monotonic() < deadline, state
            state = self.call(f"state?after={state['serial']}")
        return state


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


class Painter:
    """Works the page with the mouse and keys alone. Points are (x, y) in the image's pixels."""

    def __init__(self, context, address):
        self.page, self.errors = context.new_page(), []
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.goto(address)
        self.page.locator("#file", has_text="×").wait_for()  # noqa: RUF001
        self.page.locator("#classes li").first.wait_for()

    def frame(self):
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    @contextmanager
    def between_frames(self):
        """No frame is drawn meanwhile, as on a busy machine."""
        self.frame()
        self.page.evaluate(
            "() => { window.held = []; window.ask = requestAnimationFrame;"
            " window.requestAnimationFrame = (draw) => held.push(draw); }"
        )
        yield
        self.page.evaluate("() => { window.requestAnimationFrame = ask; held.forEach((draw) => ask(draw)); }")
        self.frame()

    def look(self, x, y, zoom, image=0, plane=0):
        self.view = x, y, zoom
        self.page.evaluate(f"location.hash = 'image={image}&plane={plane}&x={x}&y={y}&zoom={zoom}'")
        self.page.wait_for_url(f"**/#image={image}&plane={plane}&x={x:.2f}&y={y:.2f}&zoom=*")
        self.frame()
        self.box = self.page.locator("#canvas").bounding_box()

    def on_screen(self, x, y):
        """The middle of a pixel."""
        middle_x, middle_y, zoom = self.view
        left, top = self.box["x"] + self.box["width"] / 2, self.box["y"] + self.box["height"] / 2
        return left + (x + 0.5 - middle_x) * zoom, top + (y + 0.5 - middle_y) * zoom

    def stroke(self, *points, seconds=0):
        self.page.mouse.move(*self.on_screen(*points[0]))
        self.page.mouse.down()
        for point in points[1:]:
            self.page.mouse.move(*self.on_screen(*point))
        time.sleep(seconds)
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def saved(self):
        self.frame()
        self.page.locator("#saved").get_by_text("Saved", exact=True).wait_for()

    def current(self, *stages):
        self.frame()
        selectors = (f'body[data-preview="{stage}"]' for stage in stages or ("draft", "settled"))
        self.page.locator(",".join(selectors)).wait_for(timeout=120_000)
