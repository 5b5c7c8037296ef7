"""Exit status 0, a pass and a narrow interval each need something that was checked."""

import pytest

import runner
from tests.mock import refuse

CASES = "id,split,body,team\n" + "".join(
    f"{n},{'dev' if n < 4 else 'test'},text {n},{'technical' if n % 4 == 3 else 'billing'}\n"
    for n in range(12)
)
ACCURATE = '[[limits]]\nmeasure = "accuracy"\nmin = 0.5\n'


def test_arms_that_no_limit_covers_do_not_pass(bench):
    bench.write("cases.csv", CASES)
    bench.study(f"[arms.mock]\n[arms.alias]\n{ACCURATE}arms = ['alias']")
    result = bench.evaluate(arms="mock")
    assert not result.passed
    assert "no limit covers the arms" in str(result)


def test_an_arm_that_failed_every_case_does_not_pass(bench):
    bench.write("cases.csv", CASES)
    bench.study("[arms.mock]")
    bench.mock.respond = lambda request: refuse(422)
    assert not bench.evaluate().passed


def test_copies_pass_no_bound_that_their_groups_would_miss(bench):
    rows = [f"text {n // 20},billing,{n // 20}" for n in range(120)]
    bench.write("cases.csv", "\n".join(["body,team,thread", *rows]))
    quick = {"cases": "cases.csv", "text": "body", "label": "team", "arms": "mock"}
    quick["options"] = ["billing", "technical"]
    assert "114 cases have the very text of an earlier one" in str(bench.evaluate(**quick))
    [grouped] = bench.evaluate(**quick, group="thread", run="grouped").accuracy
    assert (grouped["units"], round(grouped["ci_low"], 2)) == (6, 0.54)
    bench.study(
        f"[arms.mock]\n{ACCURATE.replace('0.5', '0.9')}bound = true", cases="group = 'thread'"
    )
    assert not bench.evaluate(run="bounded").passed
    bench.write(
        "a.csv",
        "\n".join(["case_id,answer,label,group", *(f"{n},a,a,{n // 20}" for n in range(120))]),
    )
    assert runner.import_results("a.csv", store=bench.store).accuracy[0]["units"] == 6


def test_a_look_before_the_freeze_is_counted(bench):
    bench.write("cases.csv", CASES.replace("text", "looked at"))
    bench.study("[arms.mock]", cases="split = 'split'")
    bench.evaluate(run="peek")
    bench.study(f"[arms.mock]\n{ACCURATE}", top="name = 'renamed'", cases="split = 'split'")
    runner.freeze("study.toml")
    said = str(bench.evaluate())
    assert "opened 2 times" in said
    assert "scored outside this lock, by peek (8 cases)" in said
    assert "1 pass rests on too few cases" in said


def test_the_lock_and_compare_see_an_imported_module_of_the_users_own(
    bench, monkeypatch, tmp_path_factory
):
    library = tmp_path_factory.mktemp("library")
    (library / "house_rules.py").write_text("import house_words\nTEAM = house_words.TEAM\n")
    (library / "house_words.py").write_text("import tomli_w\nTEAM = 'billing'\n")
    monkeypatch.syspath_prepend(library)
    bench.write("cases.csv", CASES)
    bench.write("arms.py", "import house_rules\ndef own(case):\n    return house_rules.TEAM\n")
    bench.study(f"[arms.own]\nfunction = 'arms.py:own'\n{ACCURATE}", cases="split = 'split'")
    assert "tomli_w = " in runner.freeze("study.toml").lock.read_text()
    before = bench.evaluate(split="dev")
    (library / "house_words.py").write_text("TEAM = 'technical'\n")
    assert runner.freeze("study.toml", check=True).changes == ["module house_words"]
    [factors] = before.compare(bench.evaluate(split="dev", run="edited")).factors
    assert factors.policy.status == "varied"


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        ("measure = 'recall'\nlabel = 'Billing'\nmin = 0.9", "pass"),
        ("measure = 'precision'\nlabel = 'billing'\nmin = 0.7\nbound = true", "miss"),
        ("measure = 'macro_f1'\nmin = 0.5", "miss"),
        ("measure = 'p95_ms'\nmax = 60000", "pass"),
        ("measure = 'p95_ms'\nmax = 60000\nbound = true", "miss"),
    ],
)
def test_limits_take_a_classifiers_measures_and_a_bound_on_latency(bench, limit, status):
    bench.write("cases.csv", CASES)
    bench.study(f"[arms.mock]\n[[limits]]\n{limit}")
    result = bench.evaluate(run=str(abs(hash(limit))))
    assert result.sql("SELECT status FROM verdicts WHERE run = $run") == [{"status": status}]
    assert result.passed == (status == "pass")


def test_a_description_changes_no_hash(bench):
    bench.write("cases.csv", CASES)
    bench.study("[arms.mock]")
    before = bench.load().identity()
    bench.study(
        "description = 'Who takes it.'\n[arms.mock]\ndescription = 'A mock.'",
        top="main_question = 'team'",
    )
    assert bench.load().identity() == before
