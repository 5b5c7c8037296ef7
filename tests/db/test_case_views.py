"""The case views, on records built to known counts."""

from collections import Counter

import pytest
from msgspec.structs import replace
from scipy.stats import binomtest

from db.store import Store
from runner.arms.decided import GatedDecision
from runner.work.cases.rows import CaseRow, DecisionRow, LabelEntry, StratumEntry, StudyRow
from specs.answers import Usage
from specs.cases.case_file import Stratum
from specs.decision import Decision


def record(store, run, cases, arms, *, planned=(), **plan):
    """`cases` maps ids to a label and columns; `arms` maps names to (id, answer, reason) lists."""
    strata = Counter(planned)
    with store.journal(run) as journal:
        for case_id, (label, columns) in cases.items():
            columns = dict(columns)
            strata[stratum := columns.pop("stratum", Stratum())] += 1
            labels = [LabelEntry(question="q", label=label)] if label else []
            journal.append("cases", replace(CaseRow.of("s", case_id, labels, stratum), **columns))
        for arm, decided in arms.items():
            repeats = Counter()
            for case_id, answer, reason in decided:
                repeats[case_id] += 1
                decision = Decision(answer) if isinstance(answer, str) else answer
                gated = GatedDecision(question="q", kind="choice", decision=decision, reason=reason)
                row = DecisionRow.of("s", arm, case_id, [gated], repeat=repeats[case_id])
                row.charge(Usage(1, 0, 100, 120, 50, 0, None if reason == "timeout" else 0.01))
                journal.append("decisions", row)
        question = {"question": "q", "kind": "choice", "review": ["review"]}
        entries = [{"arm": arm, "kind": "model"} for arm in arms]
        strata = StratumEntry.each_of(strata)
        row = StudyRow(study="s", questions=[question], arms=entries, strata=strata, **plan)
        journal.append("studies", row)


def all_yes(count):
    return {str(number): ("yes", {}) for number in range(count)}


def right_on(numbers, count):
    return [(str(n), "yes" if n in numbers else "no", None) for n in range(count)]


def limit(measure, **fields):
    return {"measure": measure, "arms": [], "bound": False} | fields


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("views"))
    steady, shaky = right_on(range(17), 19) * 10, right_on([0], 1) * 7 + right_on([], 1) * 3
    record(store, "repeats", all_yes(19), {"steady": steady, "shaky": shaky + right_on([1], 2)[1:]})
    pairs = {
        "a": right_on(range(15), 21),
        "b": right_on([*range(5), 15], 20),
        "c": right_on(range(15), 20),
    }
    record(store, "pairs", all_yes(21), pairs)
    challenge = Stratum("test", "challenge", ("negation",))
    consecutive = Stratum("test", "consecutive")
    cases = {
        "right": ("billing", {"stratum": challenge}),
        "wrong": ("billing", {"stratum": challenge}),
        "outside": ("review", {"stratum": challenge, "subtype": "out_of_scope"}),
        "legal": ("review", {"stratum": challenge, "subtype": "high_impact"}),
        "slow": ("technical", {"stratum": challenge}),
        "disputed": ("billing", {"stratum": challenge._replace(disputed=True)}),
        "unlabelled": (None, {"stratum": challenge}),
    }
    decided = [
        ("right", Decision("billing", confidence=0.99), None),
        ("wrong", Decision("technical", confidence=0.9), None),
        ("outside", Decision("billing", confidence=0.5), None),
        ("legal", Decision("billing", confidence=0.95), "high_impact"),
        ("slow", None, "timeout"),
        ("disputed", "technical", None),
        ("unlabelled", "technical", None),
    ]
    limits = [
        limit("high_impact_miss_rate", maximum=0),
        limit("high_impact_miss_rate", maximum=0.5, bound=True),
        limit("ambiguous_miss_rate", maximum=1),
        limit("accuracy", minimum=0.2),
        limit("cost_per_1000_usd", maximum=1000),
        limit("accuracy", minimum=0, slice="absent"),
    ]
    record(store, "sheet", cases, {"a": decided}, limits=limits)
    record(store, "early", cases, {"a": decided}, limits=limits[:1], planned=[consecutive] * 3)
    with store.database() as database:
        yield lambda name, run: database.rows(f"FROM {name} WHERE run = $run ORDER BY ALL", run=run)


def test_intervals_count_cases_and_not_repeats(view):
    shaky, steady = view("accuracy", "repeats")
    assert (steady["n"], steady["correct"], steady["cases"]) == (190, 170, 19)
    assert (round(steady["ci_low"], 2), round(steady["ci_high"], 2)) == (0.67, 0.99)
    assert (shaky["cases"], shaky["accuracy"]) == (2, pytest.approx(1.7 / 2))
    assert shaky["ci_low"] == pytest.approx(binomtest(1, 2).proportion_ci().low)


def test_stability_counts_only_repeated_cases(view):
    counts = [
        (row["cases"], row["stable"], row["always_right"], row["sometimes_right"])
        for row in view("stability", "repeats")
    ]
    assert counts == [(1, 0, 0, 1), (19, 19, 17, 0)]


def test_comparisons_are_paired_exact_and_corrected(view):
    ab, ac, bc = view("comparisons", "pairs")
    cells = [ab[name] for name in ("both_right", "only_a", "only_b", "neither", "unmatched")]
    assert cells == [5, 10, 1, 4, 1]
    assert round(ab["p_value"], 4) == 0.0117
    assert ab["p_holm"] == bc["p_holm"] == pytest.approx(3 * ab["p_value"])
    assert (ac["p_value"], ac["p_holm"]) == (1, 1)


def test_errors_lower_recall_and_a_label_never_given_has_no_precision(view):
    scores = {
        row["label"]: (row["precision"], row["recall"]) for row in view("label_scores", "sheet")
    }
    assert scores == {"billing": (1 / 3, 0.5), "review": (None, 0), "technical": (0, 0)}
    pairs = {(row["label"], row["answer"]): row["n"] for row in view("confusion", "sheet")}
    assert (pairs["review", "billing"], pairs["technical", None], len(pairs)) == (2, 1, 4)


def test_the_sheet_gives_each_measure_with_its_denominator(view):
    in_slice, cohort = view("sheet", "sheet")
    expected = {
        "n": 5,
        "disputed": 1,
        "unlabelled": 1,
        "not_attempted": 0,
        "auto": 3,
        "review": 2,
        "false_auto_rate": 2 / 3,
        "false_auto_of_n": 2 / 5,
        "out_of_scope_miss_rate": 1,
        "high_impact_miss_rate": 0,
        "ambiguous_miss_rate": None,
        "high_confidence_error_rate": 2 / 4,
        "high_confidence_errors_auto": 1,
        "timed": 4,
        "timeouts": 1,
        "missing_usage": 1,
        "cost_per_1000_usd": None,
        "pending": 2,
        "resolution_error_rate": None,
    }
    assert {name: cohort[name] for name in expected} == expected
    assert in_slice == cohort | {"slice": "negation"}


def test_an_unattempted_cohort_has_no_rates_and_no_pass(view):
    row = view("sheet", "early")[-1]
    assert (row["cohort"], row["n"], row["not_attempted"]) == ("consecutive", 0, 3)
    assert {value for name, value in row.items() if name.endswith("_rate")} == {None}
    assert {row["status"] for row in view("verdicts", "early")} == {"unfinished"}


def test_a_limit_passes_only_if_it_is_measured_and_holds(view):
    statuses = {row["limit_number"]: row["status"] for row in view("verdicts", "sheet")}
    assert [statuses[number] for number in range(1, 7)] == [
        *("pass", "miss", "not_measured"),
        *("pass", "not_measured", "not_measured"),
    ]
