import pytest

from runner.simulator.service import Service


@pytest.fixture(scope="module")
def service():
    """In real time, and with no limits."""
    return Service(time_scale=1, rpm=0)
