"""Learning is slow, so the tests share these models."""

import numpy as np
import pytest

import partwise
from partwise import _threads
from tests.drawing import crop, grid, scribble

SYMBOLS = ["E", "F", "L", "circle", "cross", "flag", "square"]
TURNING = {"rotate": 180, "scales": (0.7, 1.4), "mirror": True}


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


@pytest.fixture(scope="session")
def turning():
    """Four classes of one drawing each, at any pose."""
    return partwise.learn({str(n): [scribble(n)] for n in range(4)}, **TURNING)


@pytest.fixture(scope="session")
def library():
    """120 classes of one drawing each, with the default options."""
    return partwise.learn({str(n): [scribble(n)] for n in range(120)})


@pytest.fixture(scope="session")
def trained():
    """One class of two drawings, learned upright."""
    return partwise.learn({"0": [scribble(0, shake=n) for n in (1, 2)]})
