"""A studio that runs, in this process or in its own; and a person at its page."""

import json
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

from partwise._studio.server import Server, listening
from partwise._studio.studio import Studio
from tests.browser import Page

# Seconds to wait for anything. A first search may have to compile its kernels.
PATIENCE = 300
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def served(project, *files):
    """Gives the server."""
    studio = Studio(project)
    for file in files:
        studio.open(file)
    server = Server(studio, listening(0))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join()
        studio.close()


@contextmanager
def started(*arguments, **options):
    """Gives the process of the command, and the address that it printed."""
    command = [sys.executable, "-m", "partwise", "studio", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def fetch(address, body=None, **headers):
    """The status, the bytes and the headers of the answer. A body that is not bytes is JSON."""
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    try:
        answer = _DIRECT.open(urllib.request.Request(address, data, headers))
    except urllib.error.HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, answer.read(), answer.headers


def until(condition, seconds=PATIENCE, pause=0.02):
    """Its first true value."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(pause)
    return value


class Person(Page):
    """Uses the page with real mouse and key events. Points are x + iy in the sheet's pixels."""

    def open(self, address):
        self.driver.get(address)
        until(lambda: self.text("#saved"), 60)
        return self

    def texts(self, selector):
        """Of those that are shown."""
        return self.run(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter(e => e.checkVisibility()).map(e => e.textContent)",
            selector,
        )

    def text(self, selector):
        return "".join(self.texts(selector))

    def click(self, selector):
        self.frame()
        self.one(selector).click()
        self.frame()

    def press(self, *keys, holding=None):
        chain = ActionChains(self.driver, duration=0)
        chain = chain.key_down(holding) if holding else chain
        chain.send_keys(*keys)
        (chain.key_up(holding) if holding else chain).perform()
        self.frame()

    def frame(self):
        self.driver.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0], 0))")

    def module(self, name, expression):
        """The value of an expression, in which `m` is one of the page's modules."""
        script = f"import('./{name}.js').then(m => arguments[0]({expression}))"
        return self.driver.execute_async_script(script)

    def view(self):
        """The sheet's point at the window's top left, and the zoom; once the sheet is still."""
        still = "m.pageInfo() && String(m.view().box) === String(m.view(false).box) && m.view()"
        view = until(lambda: self.module("viewer", still), 60)
        corner = self.one("#sheet").rect
        shift = complex(corner["x"], corner["y"]) / view["scale"]
        return complex(*view["box"][:2]) - shift, view["scale"]

    def is_sharp(self):
        return self.module("viewer", "m.viewer.world.getItemAt(0)?.getFullyLoaded() ?? false")

    def on_screen(self, *points):
        origin, scale = self.view()
        places = ((each - origin) * scale for each in points)
        return [(round(each.real), round(each.imag)) for each in places]

    def drag(self, start, end, holding=None):
        self.drag_on_screen(*self.on_screen(start, end), holding=holding)

    def drag_on_screen(self, first, *others, holding=None):
        chain = ActionChains(self.driver, duration=0)
        chain = chain.key_down(holding) if holding else chain
        pointer, keys = chain.w3c_actions.pointer_action, chain.w3c_actions.key_action
        pointer.move_to_location(*first).pointer_down()
        for each in others:
            pointer.move_to_location(*each)
        pointer.pointer_up()
        for _ in range(3 + len(others)):
            keys.pause()
        (chain.key_up(holding) if holding else chain).perform()
        self.frame()

    def click_at(self, point):
        self.drag_on_screen(*self.on_screen(point))

    def zoom_at(self, point, scale):
        """With the wheel, until a pixel of the sheet takes at least `scale` of the screen's."""
        for _ in range(30):
            if self.view()[1] >= scale:
                return
            origin = ScrollOrigin.from_viewport(*self.on_screen(point)[0])
            ActionChains(self.driver, duration=0).scroll_from_origin(origin, 0, -100).perform()
            self.frame()
        raise AssertionError("the wheel does not zoom")

    def box(self, name, centre, half):
        """Makes a class from the box that reaches `half` each way from `centre`."""
        self.press("b")
        self.drag(centre - half, centre + half)
        self.press(name, Keys.ENTER)
        until(lambda: name in self.counts() or self.text(".toast.error"), 60)

    def settled(self):
        """Waits until all is saved and searched, and gives the counts."""
        until(lambda: self.text("#saved") != "Saving…" and not self.texts("#progress"))
        return self.counts()

    def counts(self):
        names, counts = self.texts("#classes .name"), self.texts("#classes .count")
        pairs = zip(names, counts, strict=False)
        return {name: int(n.replace(",", "")) for name, n in pairs if name != "All symbols"}

    def table(self, title):
        """Of the totals."""
        self.press("t")
        rows = self.run(
            "return [...document.querySelectorAll(`[aria-label='${arguments[0]}'] tr`)]"
            ".map(row => [...row.cells].map(cell => cell.textContent))",
            title,
        )
        self.press(Keys.ESCAPE)
        return rows

    def export(self, kind):
        """The file that the browser saved."""
        before = set(self.downloads.iterdir())
        self.click("#show-exports")
        self.click(f"[data-export='{kind}']")

        def new():
            assert not self.text(".toast.error")
            files = set(self.downloads.iterdir()) - before
            return [each for each in files if each.name.endswith(kind.partition(".")[-1] or kind)]

        return until(new)[0]
