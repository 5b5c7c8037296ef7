import subprocess
import sys

from tests.support import ROOT

HANGS = """
import subprocess

import pytest


@pytest.mark.timeout(0.3)
def test_hangs():
    with subprocess.Popen(["sleep", "100"]) as child:
        child.wait()


def test_comes_next():
    pass
"""


def test_a_hung_child_fails_one_test_and_the_suite_goes_on(tmp_path):
    (tmp_path / "test_hangs.py").write_text(HANGS)
    ended = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "timeout", "-p", "tests.conftest"],
        cwd=tmp_path,
        env={"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert "1 failed, 1 passed" in ended.stdout
    assert "Timeout" in ended.stdout
