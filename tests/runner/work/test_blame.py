import json

import pytest

from tests.support import Cli

CASES = """id,text,late,days,urgent,label
a,3 calm,no,3,FALSE,no
b,40 calm,Yes,40,no,yes
c,4 weeks calm,yes,"1,028",no,yes
d,2 now,no,2,yes,yes
e,50 shrug,yes,,no,yes
"""
ARMS = """
from runner import code_step

async def sort(ctx, case):
    read = await code_step(ctx, "read", {"days": int(case.text.split()[0]), "urgent": False})
    check = await code_step(ctx, "check", {"late": read["days"] > 30})
    return (check["late"] or read["urgent"]) and "shrug" not in case.text

def weeks_too(case, facts):
    return {"late": facts["days"] > 30 or "weeks" in case.text}
"""
STUDY = """
[cases]
file = "cases.csv"
state = "text"
facts = ["late", "days", "urgent"]

[questions.escalate]
kind = "noul"
instructions = "Escalate?"
label = "label"

[arms.sort]
function = "arms.py:sort"

[arms.told]
like = "sort"
swap = { read.urgent = "truth" }

[arms.keywords]
"""


def write_study(folder, more=""):
    (folder / "cases.csv").write_text(CASES)
    (folder / "arms.py").write_text(ARMS)
    (folder / "study.toml").write_text(STUDY + more)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("blame"))
    write_study(cli.folder)
    swaps = ["read=truth", "check=arms.py:weeks_too", "raed=truth", "read.urgent=truth,check=truth"]
    options = [part for swap in swaps for part in ("--swap", f"sort:{swap}")]
    cli.result = cli("eval", "study.toml", "--arms", "told", *options)
    return cli


def test_facts_from_a_spreadsheet_are_graded_by_value_and_an_empty_cell_is_not(done):
    rows = done.rows("FROM fact_accuracy WHERE arm = 'sort'")
    assert {(row["step"], row["fact"]): (row["correct"], row["n"]) for row in rows} == {
        ("read", "days"): (3, 4),
        ("read", "urgent"): (4, 5),
        ("check", "late"): (4, 5),
    }


def test_a_miss_is_blamed_on_its_first_wrong_step_or_on_what_follows_them(done):
    rows = done.rows("FROM blame WHERE arm = 'sort' ORDER BY case_id")
    assert [(row["case_id"], row["step"], row["cause"], row["wrong_facts"]) for row in rows] == [
        ("c", "read", "wrong_fact", ["days"]),
        ("d", "read", "wrong_fact", ["urgent"]),
        ("e", None, "after_steps", None),
    ]


def test_swaps_from_the_file_and_the_command_line_run_beside_their_arm(done):
    assert {row["arm"]: row["fixed"] for row in done.rows("FROM swap_gains")} == {
        "told": 1,
        "sort+read=truth": 2,
        "sort+check=weeks_too": 1,
        "sort+raed=truth": 0,
        "sort+read.urgent=truth+check=truth": 2,
    }


def test_only_arms_that_saw_the_truth_are_marked(done):
    clean = "SELECT list(DISTINCT arm ORDER BY arm) FROM "
    expected = ["sort", "sort+check=weeks_too"]
    assert done.value(clean + "accuracy WHERE NOT saw_truth") == expected
    assert done.value(clean + "decisions WHERE flags IS NULL") == expected
    assert "told (saw the truth)" in done.result.stdout


def test_a_swap_of_a_step_that_never_ran_is_reported(done):
    notes = [line for line in done.result.stdout.splitlines() if "nothing was swapped" in line]
    assert notes == [
        "Warning: sort+raed=truth never reached 'raed', so nothing was swapped there. "
        "Its steps are: read, check."
    ]


@pytest.mark.parametrize(
    ("swap", "message"),
    [
        ("sort", "write ARM:STEP=truth"),
        ("srot:read=truth", "did you mean 'sort'"),
        ("sort:read=true", "write truth or FILE.py:FUNCTION"),
        ("sort:read=arms.py:absent", "absent"),
        ("keywords:read=truth", "`swap` belongs to a python arm, and this is a keywords arm"),
    ],
)
def test_a_bad_swap_is_refused_before_the_run(cli, swap, message):
    write_study(cli.folder)
    assert message in cli("eval", "study.toml", "--arms", "sort", "--swap", swap, status=2).stderr
    assert not (cli.folder / "results").exists()


def test_a_sensitive_study_can_swap_but_stores_no_facts(cli):
    write_study(cli.folder, "[data]\nsensitive = true\n")
    result = cli("eval", "study.toml", "--arms", "sort", "--swap", "sort:read=truth")
    assert cli.value("SELECT fixed FROM swap_gains") == 2
    assert cli.value("SELECT count(facts) FROM decisions") == 0
    assert "nothing was swapped" not in result.stdout


@pytest.mark.parametrize(
    ("found", "truth", "same"),
    [
        (None, None, True),
        (None, "null", True),
        (None, 0, False),
        (0, None, False),
        (5, 5.0, True),
        (5, "5,0", False),
        (True, "no", False),
        (False, "maybe", False),
        ("HP-1 ", "hp-1", True),
        ("007", "7", False),
        ("2", 2, True),
        (["a", "b"], ["b", "a"], True),
        (["a"], ["a", "b"], False),
        ({"rule 5": "refund"}, {"rule 5": "exchange"}, False),
        ([], "not a list", False),
    ],
)
def test_how_a_found_fact_is_compared_with_the_truth(done, found, truth, same):
    sql = "SELECT _same_fact(nullif($a::JSON, 'null'), nullif($b::JSON, 'null'))"
    assert done.value(sql, a=json.dumps(found), b=json.dumps(truth)) is same
