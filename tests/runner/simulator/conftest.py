import pytest

from runner.simulator.launch import SimulatorOptions
from runner.simulator.service import Service


@pytest.fixture(scope="module")
def service():
    """In real time, and with no limits."""
    return Service(SimulatorOptions(time_scale=1, rpm=0))
