"""What each saved model is shown, and how its detections are written down.

`python -m tests.io.recordings` records the scenes that `saved/recorded.json` lacks. Run it in the
version that saved their model. It never rewrites a recording, since that is the evidence.
"""

import json
import tempfile
import zipfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import partwise
from tests import lamps, photographs
from tests.drawing import crop, grid, posed, scribble

SAVED = Path(__file__).parent / "saved"
RECORDED = SAVED / "recorded.json"
# Real data, and models learned from it, whose licences keep them out of the repository.
SHARED = Path(__file__).parents[3] / "shared"
# The least confidence that is written down.
FAINTEST = 0.01


class Scene(NamedTuple):
    model: str
    title: str
    pixels: Callable[[], np.ndarray]
    is_real: bool = False

    @property
    def name(self):
        return f"{self.model}: {self.title}"

    @property
    def model_file(self):
        return (SHARED / "saved" if self.is_real else SAVED) / f"{self.model}.partwise"


def rows_of(model, scene):
    """A model's detections in a scene, as they are written down."""
    return [
        {
            "label": each.label,
            "xyxy": [round(value, 2) for value in each.xyxy],
            "confidence": round(each.confidence, 4),
            "angle": round(each.angle, 1),
            "mirrored": each.mirrored,
            "parts": [child.part for child in each.parse.children],
        }
        for each in model.detect(scene.pixels(), threshold=FAINTEST)
    ]


def _scattered(*items):
    """Each (pixels, angle), in rows of four."""
    shape = 110 * -(-len(items) // 4), 440
    layers = [
        posed(pixels, shape, complex(55.3 + 110 * (i % 4), 54.6 + 110 * (i // 4)), angle)
        for i, (pixels, angle) in enumerate(items)
    ]
    return np.min(layers, axis=0)


def _valves():
    return grid(["valve", "circle", "valve", "E", "valve with a stem", "cross", "triangle"]).pixels


def _worn_valves():
    """Bent and ever more rubbed out, so that not every confidence is 0 or 1."""
    sheet = grid(["valve"] * 8, size=43, seed=7, wobble=0.05)
    for i, (_, (left, top, right, bottom)) in enumerate(sheet.truth):
        sheet.cover((left - 3, top - 3, left + 0.055 * i * (right - left), bottom + 3))
    return sheet.pixels


def _lamps():
    return lamps.page(99, columns=4, rows=2)[0].pixels


def _letters():
    """A T and an L, in the cells of 3 px and the two greys of the hand-built model."""
    pixels = np.full((24, 36), 215, np.uint8)
    pixels[4, 3:12] = pixels[6:9, 7] = 40
    pixels[9:15, 22] = pixels[16, 24:30] = 40
    return pixels


def _turned_flags():
    flags = [(crop("flag", seed=n, wobble=0.01 * n), 67 * n - 150) for n in range(6)]
    return _scattered(*flags, (crop("mirrored flag"), 20), (crop("circle"), 0))


def _turned_letters():
    """Without look-alikes, so that no confidence is near the threshold."""
    letters = [(crop("F", seed=20 + n), angle) for n, angle in enumerate((0, 25, 90, 160, -70))]
    return _scattered(*letters, (crop("L", seed=25), -30), (crop("circle"), 0))


def _marked_letters():
    """The page on which the first F was marked right, and the E wrong."""
    shapes = ("F", 40), ("E", 115), ("F", -100), ("circle", 0), ("flag", 70), ("L", 20)
    layers = [
        posed(crop(label, seed=11 + i), (240, 360), 60 + 60j + 120 * complex(i % 3, i // 3), angle)
        for i, (label, angle) in enumerate(shapes)
    ]
    return np.min(layers, axis=0)


def _valves_and_scribbles():
    """The model has scribbles 0 to 16."""
    valves = [crop("valve", seed=30), crop("valve", 46, seed=31, wobble=0.04), crop("circle")]
    scribbles = [scribble(n, shake=n) for n in (0, 2, 3, 5, 8, 11, 13, 16, 40)]
    return _scattered(*((each, 0) for each in valves + scribbles))


def _jugs():
    return photographs.shelf(5).pixels


def _covered_jugs():
    """Ever more hidden behind clutter, so that not every confidence is 0 or 1."""
    scene = photographs.shelf(9, seed=101)
    pixels = scene.pixels
    clutter = photographs.background(102, *pixels.shape[::-1])
    for i, (_, box) in enumerate(scene.truth):
        left, top, right, bottom = np.rint(box).astype(int)
        hidden = np.s_[top:bottom, left : left + round((0.2 + 0.05 * i) * (right - left))]
        pixels[hidden] = clutter[hidden]
    return pixels


@cache
def _real(archive, name, left=0, top=0):
    """Up to 1000 px square of an image of the shared data, or of a PDF's first page at 300 dpi."""
    with zipfile.ZipFile(SHARED / "data" / f"{archive}.zip") as files:
        if name.endswith(".pdf"):
            with tempfile.TemporaryDirectory() as folder:
                pixels = next(partwise.read_pages(files.extract(name, folder), dpi=300))
        else:
            with files.open(name) as file:
                pixels = np.array(Image.open(file).convert("L"))
    return pixels[top : top + 1000, left : left + 1000].copy()


def _real_scene(model, archive, name, *corner):
    return Scene(model, name, partial(_real, archive, name, *corner), is_real=True)


SCENES = [
    Scene("built-1", "letters", _letters),
    Scene("classless-1", "valves", _valves),
    Scene("discovered-1", "valves", _valves),
    Scene("discovered-1", "worn valves", _worn_valves),
    Scene("cnn-1", "lamps", _lamps),
    Scene("learned-1", "valves", _valves),
    Scene("learned-1", "worn valves", _worn_valves),
    Scene("mixed-1", "valves and scribbles", _valves_and_scribbles),
    Scene("mixed-1", "worn valves", _worn_valves),
    Scene("network-leaves-1", "valves", _valves),
    Scene("network-leaves-1", "worn valves", _worn_valves),
    Scene("photographs-1", "jugs", _jugs),
    Scene("photographs-1", "covered jugs", _covered_jugs),
    Scene("posed-1", "turned flags", _turned_flags),
    Scene("turned-1", "turned letters", _turned_letters),
    Scene("turned-1", "marked letters", _marked_letters),
    Scene("built-2", "letters", _letters),
    Scene("classless-2", "valves", _valves),
    Scene("cnn-2", "lamps", _lamps),
    Scene("discovered-2", "worn valves", _worn_valves),
    Scene("learned-2", "worn valves", _worn_valves),
    Scene("mixed-2", "valves", _valves),
    Scene("mixed-2", "worn valves", _worn_valves),
    Scene("network-leaves-2", "worn valves", _worn_valves),
    Scene("photographs-2", "covered jugs", _covered_jugs),
    Scene("posed-2", "turned flags", _turned_flags),
    Scene("turned-2", "turned letters", _turned_letters),
    *(_real_scene("cars-1", "cars", f"images/test-{n}.png") for n in range(4)),
    # The recorded angles are near the true quarter turns here. Elsewhere some are 14 degrees off.
    _real_scene("corrected-1", "sheets", "finish/sheet.pdf", 7860, 5000),
    _real_scene("music-1", "music", "images/W-29_N-14.png", 200, 400),
    _real_scene("pid-1", "pid", "images/sheet9.jpg", 1200, 600),
]


def record_new_scenes(again=()):
    """`again` names the models whose files have been replaced."""
    recorded = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    for scene in SCENES:
        if scene.name not in recorded or scene.model in again:
            recorded[scene.name] = rows_of(partwise.load(scene.model_file), scene)
    # One detection a line.
    entries = [
        f" {json.dumps(name)}: [" + ",".join(f"\n  {json.dumps(row)}" for row in rows) + "\n ]"
        for name, rows in sorted(recorded.items())
    ]
    RECORDED.write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    record_new_scenes()
