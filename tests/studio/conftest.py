import os

import pytest

from tests import browser
from tests.studio.plans import HALF, centres, write_plan
from tests.studio.running import Person, served


@pytest.fixture(scope="session")
def chromium():
    if not ((browser.PROGRAM and browser.DRIVER) or os.environ.get("CI")):
        pytest.skip("needs chromium and chromedriver")
    with browser.chromium() as driver:
        # The sheet then jumps, and the tests need not wait for it.
        calm = {"features": [{"name": "prefers-reduced-motion", "value": "reduce"}]}
        driver.execute_cdp_cmd("Emulation.setEmulatedMedia", calm)
        yield driver


@pytest.fixture
def plan(tmp_path):
    return write_plan(tmp_path / "plan.pdf")


@pytest.fixture
def visitor(chromium, tmp_path):
    """With no page open yet. No script may fail; a request may, since some are refused."""
    (downloads := tmp_path / "downloads").mkdir()
    behaviour = {"behavior": "allow", "downloadPath": str(downloads)}
    chromium.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
    yield Person(chromium, downloads)
    chromium.get("about:blank")
    errors = (each for each in chromium.get_log("browser") if each["level"] == "SEVERE")
    assert [e["message"] for e in errors if e["source"] not in ("network", "console-api")] == []


@pytest.fixture
def server(plan):
    with served(plan.with_suffix(".studio"), plan) as running:
        yield running


@pytest.fixture
def person(visitor, server):
    """At the plan's first page."""
    return visitor.open(server.guard.address)


@pytest.fixture
def counting(person):
    """Having boxed the first valve, and seen the six of its style found."""
    person.box("valve", centres("valve")[0], HALF)
    assert person.settled() == {"valve": 6}
    return person
