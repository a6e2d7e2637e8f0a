"""Who gets in, and what they can reach."""

import ast
import io
import json
import re
import signal
import subprocess
from pathlib import Path
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise._studio import demo, pictures
from tests.studio.plans import HALF, centres, write_plan
from tests.studio.running import fetch, served, started, until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    plan = write_plan(tmp_path_factory.mktemp("served") / "plan.pdf")
    with served(plan.with_suffix(".studio"), plan) as running:
        yield running


PATHS = "", "main.js", "api/state", "api/pages/1/1/tiles/3/0/0", "api/export/csv"


@pytest.mark.parametrize("path", PATHS)
def test_nothing_is_served_without_the_token_or_to_another_host_or_origin(server, path):
    address = server.guard.address
    root, port = address.rsplit("/", 2)[0], urlsplit(address).port

    assert fetch(address + path)[0] == 200
    assert (
        fetch(address + path, Host=f"localhost:{port}", Origin=f"http://localhost:{port}")[0] == 200
    )
    for other in (f"{root}/", f"{root}/guess/", f"{address[:-2]}/", f"{root}/%C3%BC/"):
        assert fetch(other + path)[0] == 403
    for header in ({"Host": f"studio.example:{port}"}, {"Origin": "null"}, {"Origin": root + "0"}):
        assert fetch(address + path, **header)[0] == 403


def test_another_origin_changes_nothing(server):
    action = {"type": "Remove", "id": 1}
    assert fetch(server.guard.address + "api/actions", action, Origin="https://a.example")[0] == 403
    assert not server.studio.project.work.drawings[1].closed


def test_the_browsers_ticket_works_once(server):
    assert [fetch(server.guard.ticket)[0] for _ in range(2)] == [200, 403]


@pytest.mark.parametrize("path", ["../guard.py", "%2e%2e/guard.py", "_web/../_api.py", "plan.pdf"])
def test_no_path_leads_to_another_file(server, path):
    assert fetch(server.guard.address + path)[0] == 404


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("api/actions", b"{"),
        ("api/actions", {"type": "AddRegion", "place": [1, 1], "box": [0, 0, 1]}),
        ("api/actions", {"type": "AddMiss", "class_id": 7, "place": [1, 1], "at": [1, 1]}),
        ("api/state?since=x", None),
        ("api/pages/7/1", None),
        ("api/pages/1/1/tiles/2/9/0", None),
        ("api/pages/1/1/tiles/4000/0/0", None),
        ("api/pages/1/1/close-up?of=1", None),
        ("api/export/exe", None),
        ("api/files?name=..", b"x"),
        ("api/files?name=a.partwise", b"x"),
    ],
)
def test_a_bad_request_gets_a_message(server, path, body):
    status, answer, _ = fetch(server.guard.address + path, body)
    assert status == 400 and json.loads(answer)["error"]


def test_an_upload_stays_in_the_projects_folder_and_replaces_no_namesake(server):
    for name, level in (("../../up.png", 0), ("C:\\x\\up.png", 9), ("up (2).png", 9)):
        Image.new("L", (9, 9), level).save(file := io.BytesIO(), "PNG")
        address = f"{server.guard.address}api/files?name={quote(name)}"
        assert fetch(address, file.getvalue())[0] == 200

    assert sorted(each.name for each in server.studio.copies.iterdir()) == ["up (2).png", "up.png"]


def test_tiles_fit_together_into_the_page(plan):
    page = partwise.Document(plan)[0]
    tiles = np.hstack([pictures.tile(page, 0, column, 0).convert("L") for column in range(2)])
    assert np.abs(tiles.astype(int) - next(partwise.read_pages(plan))).mean() < 0.05


def test_a_close_up_stands_as_the_example_does_however_its_match_lies():
    shape = np.full((120, 120), 255, np.uint8)
    shape[30:90, 40:46] = shape[30:36, 40:80] = 0
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) * HALF.real

    def close_up(pixels, turn, mirrored):
        page = type("Drawn", (), {"size": (120, 120)})()
        page.draw = lambda box, size: Image.fromarray(pixels).convert("RGB").resize(size, box=box)
        points = tuple((each.real, each.imag) for each in 60 + 60j + turn * corners)
        return np.asarray(pictures.close_up(page, points, mirrored)).astype(int)

    upright = close_up(shape, 1, False)
    for pixels, mirrored in ((np.rot90(shape), False), (np.rot90(shape[:, ::-1]), True)):
        assert np.abs(close_up(pixels, -1j, mirrored) - upright).mean() < 1
    assert np.abs(upright[:, ::-1] - upright).mean() > 10


def test_the_studio_uses_only_the_public_names():
    for file in Path(demo.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("partwise."):
                assert node.module.split(".")[1] in ("_studio", "_web"), file
            if isinstance(node, ast.Attribute) and re.match("_(?!_|asdict|replace)", node.attr):
                assert ast.unparse(node.value) == "self", file


@pytest.mark.slow
def test_the_command_opens_the_demo_until_a_drawing_is_given_and_ends_on_a_signal(tmp_path, plan):
    def drawings(address):
        return [each["name"] for each in json.loads(fetch(address + "api/state")[1])["drawings"]]

    with started(cwd=tmp_path, stderr=subprocess.PIPE) as (process, address):
        assert address.startswith("http://127.0.0.1:")
        assert drawings(address) == ["Demo building.pdf"]
        fetch(address + "api/files?name=mine.pdf", plan.read_bytes())
        assert drawings(address) == ["mine.pdf"]
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert "partwise.studio" in (said := process.stderr.read()) and said.count("\n") == 1

    with started("partwise.studio", "absent.pdf", cwd=tmp_path) as (_, again):
        assert urlsplit(again).path != urlsplit(address).path
        assert drawings(again) == ["mine.pdf"]
        assert "absent.pdf" in json.loads(fetch(again + "api/state")[1])["notices"][0]


@pytest.mark.slow
def test_what_is_in_view_is_searched_first_then_its_page_then_the_others(plan, monkeypatch):
    searched, detect = [], partwise.Model.detect

    def recording(model, image, **options):
        if isinstance(image, partwise.Page):
            searched.append((image.number, options["region"]))
        return detect(model, image, **options)

    monkeypatch.setattr(partwise.Model, "detect", recording)
    corner, view = centres("valve")[0] - HALF, (200, 100, 500, 400)
    box = [corner.real, corner.imag, corner.real + 68, corner.imag + 68]
    with served(plan.with_suffix(".studio"), plan) as server:
        fetch(server.guard.address + "api/view", {"place": [1, 2], "box": view})
        action = {"type": "AddExample", "name": "valve", "place": [1, 1], "box": box}
        fetch(server.guard.address + "api/actions", action)
        until(lambda: len(searched) == 3)

    assert searched == [(2, view), (2, None), (1, None)]
