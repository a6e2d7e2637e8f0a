"""Learning is slow, so the tests share these models."""

import numpy as np
import pytest

import partwise
from partwise import _threads
from tests.drawing import crop, grid

SYMBOLS = ["E", "F", "L", "circle", "cross", "flag", "square"]


@pytest.fixture(scope="session")
def symbols():
    """Seven classes, from three crops each of about 40 px, with the default options."""
    return partwise.learn(
        {label: [crop(label, size, seed=size) for size in (38, 40, 42)] for label in SYMBOLS}
    )


@pytest.fixture(scope="session")
def page():
    """Two of each of the symbols."""
    return grid(SYMBOLS * 2)


@pytest.fixture(scope="session")
def oddities():
    """Classes of extreme sizes, and one with a transparent ground, from one example each."""
    ink = 255 - crop("flag")
    return partwise.learn(
        {
            "ruler": [crop("ruler", (200 * 6) ** 0.5, wobble=0)],
            "triangle": [crop("triangle", 10)],
            "valve": [crop("valve", 250)],
            "flag": [np.dstack([0 * ink] * 3 + [ink])],
        }
    )


@pytest.fixture
def set_num_threads(monkeypatch):
    """`partwise.set_num_threads`, undone after the test."""
    monkeypatch.setattr(_threads, "_count", _threads._count)
    return partwise.set_num_threads
