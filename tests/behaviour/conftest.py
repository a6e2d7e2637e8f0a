"""Learning is slow, so the tests share these models."""

from functools import cache

import numpy as np
import pytest

import partwise
from partwise import _threads
from tests.drawing import crop, grid, scribble
from tests.scribbles import HANDS

SYMBOLS = ["E", "F", "L", "circle", "cross", "flag", "square"]
TURNING = {"rotate": 180, "scales": (0.7, 1.4), "mirror": True}
# By default these drawings make rigid classes. Deformable ones must behave as well.
SHAPES = [pytest.param(None, id="default"), pytest.param("deformable", marks=pytest.mark.slow)]


@cache
def learn_symbols(shape):
    crops = {label: [crop(label, size, seed=size) for size in (38, 40, 42)] for label in SYMBOLS}
    return partwise.learn(crops, shape=shape)


@cache
def learn_hands(shape):
    return partwise.learn(HANDS, shape=shape)


@pytest.fixture(params=SHAPES)
def symbols(request):
    """Seven classes, from three crops each of about 40 px."""
    return learn_symbols(request.param)


@pytest.fixture
def rigid_symbols():
    """For tests of what does not depend on the kind of class."""
    return learn_symbols(None)


@pytest.fixture
def deformable_symbols():
    return learn_symbols("deformable")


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


@pytest.fixture(params=SHAPES)
def two_hands(request):
    """One class of two drawings, learned upright."""
    return learn_hands(request.param)


@pytest.fixture
def deformable():
    """Likewise, and always deformable."""
    return learn_hands("deformable")
