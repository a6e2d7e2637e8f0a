import pytest

import partwise
from tests.drawing import scribble

TURNING = {"rotate": 180, "scales": (0.7, 1.4), "mirror": True}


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
