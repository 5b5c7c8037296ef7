import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("file", "named"), [("db.py", "db.py"), ("specs/__init__.py", "specs"), ("db/data.csv", None)]
)
def test_a_script_beside_a_module_named_like_ours_is_told_the_file(tmp_path, file, named):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).touch()
    script = [sys.executable, "-c", "from runner import Choice"]
    ended = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == bool(named)
    assert not named or f"{tmp_path / named} hides decision-runner's own" in ended.stderr
