import pytest
from hypothesis import HealthCheck, settings

# The same few examples on every run. The first call of a kernel may have to compile it.
settings.register_profile(
    "partwise",
    max_examples=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("partwise")

# Fixtures that train for seconds, by folder. A test that needs one, even indirectly, is slow.
SLOW_FIXTURES = {"cli": "trained", "discovery": "discovery", "training": "start"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests stay in one process, since they share models that are slow to learn."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))
        if SLOW_FIXTURES.get(item.path.parent.name) in item.fixturenames:
            item.add_marker(pytest.mark.slow)
