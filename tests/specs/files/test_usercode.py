import pickle
import shutil
import subprocess
import sys

import pytest

from specs.errors import UserError
from specs.files.usercode import code_hash, load_function


def write(folder, **files):
    for name, source in files.items():
        path = folder / f"{name.replace('__', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)


@pytest.fixture
def study(tmp_path):
    write(
        tmp_path / "study",
        arms="from . import policy\ndef sort(x):\n    return policy.double(x)\n",
        policy="def double(x):\n    from .parts.db import TWO\n    return TWO * x\n",
        parts__db="TWO = 2\n",
        unrelated="raise SystemExit\n",
    )
    return tmp_path / "study"


def test_files_named_like_ours_are_reached_by_relative_import(study):
    assert load_function("arms.py:sort", study)(4) == 8
    assert str(study) not in sys.path
    assert not list(study.rglob("__pycache__"))


def test_a_pickled_function_runs_where_its_folder_is_absent(study):
    pickled = pickle.dumps(load_function("arms.py:sort", study))
    shutil.rmtree(study)
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(21))"
    assert subprocess.check_output([sys.executable, "-c", script], input=pickled).strip() == b"42"


def test_an_edited_file_is_loaded_afresh(study):
    before = load_function("arms.py:sort", study)
    write(study, parts__db="TWO = 3\n")
    assert (before(1), load_function("arms.py:sort", study)(1)) == (2, 3)


def test_the_hash_follows_imported_code_and_nothing_else(study):
    before = code_hash(study / "arms.py")
    assert load_function("arms.py:sort", study).code_hash == before
    write(study, unrelated="", parts__db="TWO = 2\r\n")
    assert code_hash(study / "arms.py") == before
    write(study, parts__db="TWO = 3\n")
    assert code_hash(study / "arms.py") != before


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import policy", r"arms.py line 1: .*policy.py: write `from \. import policy`"),
        ("\nfrom unrelated import x", r"arms.py line 2: .*`from \.unrelated import"),
        ("def sort(:", "arms.py line 1: invalid syntax"),
        ("\n\n1 / 0", "arms.py line 3 failed while loading: ZeroDivisionError"),
        ("def sorts(): ...", "unknown function 'sort': did you mean 'sorts'"),
        ("sort = 3", "not a function"),
    ],
)
def test_a_fault_in_the_file_is_one_line_that_names_it(study, source, message):
    write(study, arms=source)
    with pytest.raises(UserError, match=message):
        load_function("arms.py:sort", study)


@pytest.mark.parametrize(
    ("reference", "message"), [("arms.sort", "file.py:function"), ("gone.py:f", "no file")]
)
def test_a_bad_reference_says_what_is_expected(study, reference, message):
    with pytest.raises(UserError, match=message):
        load_function(reference, study)
