from pathlib import Path

import pytest

import partwise
from tests.cli.conftest import run  # noqa: F401

SAVED = Path(__file__).parents[1] / "io" / "saved"


@pytest.fixture(scope="session")
def saved():
    return SAVED


@pytest.fixture(scope="session")
def model():
    """Of valves. It has never seen one with a stem."""
    return partwise.load(SAVED / "learned-1.partwise")
