import numpy as np
import pytest
from PIL import Image

import partwise
from tests.cli.conftest import run  # noqa: F401
from tests.drawing import grid

COUNTS = {"valve": 6, "flag": 4, "E": 2}  # on each sheet


@pytest.fixture(scope="session")
def pile(tmp_path_factory):
    folder, labels = tmp_path_factory.mktemp("pile"), np.repeat(list(COUNTS), list(COUNTS.values()))
    for seed in range(5):
        sheet = grid(np.random.default_rng(seed).permutation(labels).tolist(), seed=seed)
        Image.fromarray(sheet.pixels).save(folder / f"{seed}.png")
    return folder


@pytest.fixture(scope="session")
def discovery(run, pile, tmp_path_factory):  # noqa: F811
    path = tmp_path_factory.mktemp("discovered") / "pile.partwise"
    return path, run("discover", pile, "-o", path)


@pytest.fixture(scope="session")
def model(discovery):
    return partwise.load(discovery[0])


@pytest.fixture(scope="session")
def named(model):
    return model.rename(dict(zip(model.labels, COUNTS, strict=True)))


@pytest.fixture(scope="session")
def sheet():
    return grid(["valve", "E", "flag", "flag", "E", "valve"], seed=77)
