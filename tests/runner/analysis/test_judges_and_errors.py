import random
from fractions import Fraction

import pytest
from sklearn.metrics import cohen_kappa_score

import runner
from runner.analysis.error_costs import best_arms
from tests.recorded import answers


def test_kappa_matches_scikit_learn(recorded):
    draws, rows = random.Random(3), []
    for case in range(200):
        first = draws.choice("aabcd")
        second = None if case % 9 == 0 else first if draws.random() < 0.6 else draws.choice("abe")
        labels = {"opus": first, "sonnet": second}
        rows += answers("m", "a", case, label=labels, split="dev" if case < 80 else "test")
    recorded.add("r", rows)
    found = {row["split"]: row for row in recorded.rows("FROM label_agreement")}
    for split in ("dev", "test", None):
        both = [r["label"] for r in rows if r["label"]["sonnet"] and split in (None, r["split"])]
        opus, sonnet = ([each[name] for each in both] for name in ("opus", "sonnet"))
        assert found[split]["kappa"] == pytest.approx(cohen_kappa_score(opus, sonnet))
        assert found[split]["cases"] == len(both)
    [printed] = recorded("judges").table("Agreement")
    assert printed["kappa"] == found[None]["kappa"]


def test_judges_says_where_a_ranking_flips_and_what_is_noise(recorded):
    labels = [{"opus": "a", "sonnet": "a"}] * 20 + [{"opus": "a", "sonnet": "b"}] * 4
    given = {"x": "a" * 24, "y": "a" * 20 + "b" * 4, "z": "c" * 24}
    rows = [
        row | {"label": label}
        for arm, text in given.items()
        for row, label in zip(answers(arm, text), labels, strict=True)
    ]
    recorded.add("r", rows)
    printed = recorded("judges", "r")
    whole = {r["label_set"]: r for r in printed.table("Rankings") if r["split"] == "all"}
    assert {name: row["ranking"] for name, row in whole.items()} == {
        "opus": "x > y > z",
        "sonnet": "y > x > z",
        "all agree": "x = y > z",
    }
    assert whole["opus"]["beyond the noise"] == ["x > z", "y > z"]
    assert whole["opus"]["top two, p"] == pytest.approx(0.125)
    assert "x leads y under opus, and trails it under sonnet" in printed.err
    agreed = [
        r for r in printed.table("Accuracy") if (r["label_set"], r["split"]) == ("all agree", "all")
    ]
    in_sql = recorded.rows("FROM agreed_accuracy ORDER BY arm")
    for found in (agreed, in_sql):
        assert [(r["cases"], r["accuracy"]) for r in found] == [(20, 1), (20, 1), (20, 0)]
    assert "100% of 24" in recorded("judges", "r", output="table").out


def triage(arm, bad_starts, needless_plans, unsure=0):
    """34 items need planning and 66 are ready."""
    given = ["hard"] * bad_starts + ["planning"] * (34 - bad_starts + needless_plans)
    given += ["unsure"] * unsure + ["bounded"] * (66 - needless_plans - unsure)
    labels = ["planning"] * 34 + ["hard"] * 66
    return [
        {"arm": arm, "case": case, "answer": answer, "label": label}
        for case, (answer, label) in enumerate(zip(given, labels, strict=True))
    ]


def test_the_published_errors_break_even_at_2_2(recorded):
    recorded.add("r", triage("haiku", 6, 30) + triage("jev", 16, 8, 3) + triage("words", 15, 15))
    groups = ("--group", "plan=Planning", "--group", "start=*")
    printed = recorded("errors", *groups, "--price", "plan:start=3")
    assert [
        (row["correct"], row["start as plan"], row["plan as start"], row["cost/100"])
        for row in printed.table("Errors")
    ] == [(64, 30, 6, 48), (76, 8, 16, 56), (70, 15, 15, 60)]
    ranges = [(row["from"], row["to"], row["best"]) for row in printed.table("best arm")]
    assert ranges == [(0, 2.2, "jev"), (2.2, None, "haiku")]
    held = recorded("errors", "--group=plan=planning,unsure", "--group=start=*", "--arms=jev")
    assert [(row["correct"], row["start as plan"]) for row in held.table()] == [(73, 11)]
    assert recorded.rows(
        "SELECT break_even(30, 6, 8, 16) AS price, break_even(30, 20, 8, 16) AS never, sum(n) AS n "
        "FROM collapsed('r', MAP {'planning': 'plan', '*': 'start'}) "
        "WHERE arm = 'jev' AND label = answer"
    ) == [{"price": 2.2, "never": None, "n": 76}]


def test_a_failed_decision_is_an_error_unless_it_is_given_a_place(recorded):
    recorded.add("r", answers("m", "ab-") + answers("m", "-", 3, label="b"))
    [plain], [placed] = (recorded("errors", *more).table() for more in ((), ("--no-answer", "b")))
    assert (plain["a as b"], plain["b as a"], placed["a as b"], placed["b as a"]) == (2, 1, 2, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--group plan=planning --group start=hard,bounded", "no --group has unsure"),
        ("--group plan=planing --group start=*", "did you mean 'planning'"),
        ("--group plan=planning --group start=planning", "in both"),
        ("--group plan=planning --group start=* --price plan:strat=2", "did you mean 'start'"),
        ("--price hard=2", "names no error"),
    ],
)
def test_every_label_needs_one_stated_place(recorded, arguments, message):
    recorded.add("r", triage("jev", 16, 8, 3))
    assert message in recorded("errors", *arguments.split(), status=2).err


def test_the_best_arm_of_each_range_is_the_cheapest_there():
    draws = random.Random(5)
    for _ in range(200):
        rates = {
            arm: (Fraction(draws.randrange(6)), Fraction(draws.randrange(6))) for arm in "abcde"
        }
        ranges = best_arms(rates)
        assert [*(start for _, start, _ in ranges), None] == [0, *(end for *_, end in ranges)]
        for best, start, end in ranges:
            price = start + 1 if end is None else (start + end) / 2
            costs = {arm: first + price * second for arm, (first, second) in rates.items()}
            assert best == [arm for arm in rates if costs[arm] == min(costs.values())]


def test_a_ranking_of_arms_on_different_cases_says_so(recorded):
    recorded.add("r", answers("x", "aabb") + answers("y", "aa"))
    assert "decided different cases" in recorded("judges").err


def test_many_rows_of_errors_are_shown_for_one_label_set(recorded):
    labels = {"gold": "a", "opus": "b", "sonnet": "c"}
    recorded.add("r", [row for n in range(14) for row in answers(f"m{n}", "a", label=labels)])
    shown = recorded("errors", output="table").out
    assert "Only gold is shown. --label-set picks one of opus, sonnet." in shown
    assert len(recorded("errors").table()) == 42


def test_the_break_even_price_has_an_interval_around_it(recorded):
    recorded.add("r", triage("haiku", 6, 30) + triage("jev", 16, 8))
    first, last = recorded("errors", "--group=plan=planning", "--group=start=*").table("best arm")
    low, high = first["to, 95%"]
    assert 0.5 < low < first["to"] < high < 20
    assert last["to, 95%"] is None


def test_a_run_of_the_dev_split_has_no_test_half(recorded):
    recorded.add("r", answers("x", "ab" * 9, split="dev") + answers("y", "a" * 18, split="dev"))
    printed = recorded("judges")
    assert {row["split"] for row in printed.table("Rankings")} == {
        "dev",
        "dev, half A",
        "dev, half B",
    }
    assert "only the dev split" in printed.err


def test_a_deleted_runs_verdict_is_still_a_look_at_its_cases(recorded):
    rows = answers("dear", "aaab" * 10, cost_usd=1, text="t") + answers(
        "cheap", "aabb" * 10, cost_usd=0, text="t"
    )
    looks = []
    for _ in range(2):
        recorded.add("try", rows)
        looks.append(runner.open_run("try", store=recorded.store.folder).verdict().look)
        runner.open_store(recorded.store.folder).delete("try")
    assert looks == [1, 2]
