"""`python -m tests.io.fixtures` writes the saved models of the current format, and records them.

Run it when the format changes. The files of a format that has been released are never rewritten:
raise `FORMAT_VERSION` first.
"""

import numpy as np

import partwise
from partwise._io.model_file import FORMAT_VERSION
from partwise.compose import build
from tests import photographs
from tests.drawing import crop, grid
from tests.io.model_files import SAVED
from tests.io.recordings import record_new_scenes
from tests.letters import ELL, LEAVES, TEE


def _mixed():
    """A rigid class with marks, beside one without."""
    model = partwise.learn({"valve": [crop("valve")], "cross": [crop("cross")]})
    page = grid(["valve", "valve with a stem"], seed=1).pixels
    right, wrong = sorted(list(model.detect(page, threshold=0))[:2], key=lambda each: each.xyxy)
    return model.correct([(page, right, True), (page, wrong, False)])


MODELS = {
    "built": lambda: build(LEAVES, [TEE, ELL], stride=3),
    "classless": lambda: partwise.discover([np.full((64, 64), 255, np.uint8)]),
    "learned": lambda: partwise.learn({"valve": [crop("valve")]}, shape="deformable"),
    "mixed": _mixed,
    "network-leaves": lambda: partwise.learn(
        {"valve": [crop("valve")]}, parts=SAVED / "network-leaves-1.partwise"
    ),
    "photographs": lambda: partwise.learn({"jug": [photographs.crop(n) for n in range(3)]}),
    "posed": lambda: partwise.learn({"flag": [crop("flag")]}, rotate=180),
    "turned": lambda: partwise.learn({"F": [crop("F")]}, shape="deformable", rotate=180),
    # These take long to learn.
    "cnn": lambda: partwise.load(SAVED / "cnn-1.partwise"),
    "discovered": lambda: partwise.load(SAVED / "discovered-1.partwise"),
}

if __name__ == "__main__":
    names = {f"{kind}-{FORMAT_VERSION}": make for kind, make in MODELS.items()}
    for name, make in names.items():
        make().save(SAVED / f"{name}.partwise")
    record_new_scenes(again=names)
