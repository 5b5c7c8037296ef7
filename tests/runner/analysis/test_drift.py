"""Drift sees real harm, and stays quiet otherwise."""

from datetime import datetime, timedelta

import msgspec
import pytest

import runner
from policy.drift import NIGHTLY_RISK
from runner.analysis.drift import shifts
from runner.report.commands.drift import checks
from runner.runs.records import RunRecord
from specs.files.policy_folder import CommonestText, Profile, QuestionCounts

START = datetime(2026, 3, 1)  # noqa: DTZ001


def profile(answers, time_ms=100, **counts):
    cases = sum(answers.values())
    usual = {"review": 0, "errors": 0, "stages": {"p": cases}, "sureness": {}}
    seen = QuestionCounts(cases=cases, answers=answers, **usual | counts)
    return Profile(questions={"q": seen}, versions={}, time_ms={str(time_ms): cases}, cost_usd={})


def drifted(before, after):
    found = shifts(before, {"all": after}, NIGHTLY_RISK)
    return [(each.measure, each.of) for each in found if each.drifted]


@pytest.mark.parametrize(("before", "after"), [(25, 0), (5, 30), (0, 20)])
def test_a_rare_answer_that_vanishes_grows_or_is_new_is_named(before, after):
    sides = (profile({"ok": 1000 - n, "fraud": n}) for n in (before, after))
    assert drifted(*sides) == [("answers", "fraud")]


def test_a_larger_shift_does_not_hide_a_rare_answer():
    before, after = {"a": 500, "b": 460, "fraud": 40}, {"a": 200, "b": 800}
    assert ("answers", "fraud") in drifted(profile(before), profile(after))


def test_what_is_small_or_for_the_better_is_no_drift():
    before = profile({"a": 50_000, "b": 50_000}, 900, errors=5000, labelled=900, correct=700)
    after = profile({"a": 52_000, "b": 48_000}, 100, labelled=900, correct=890)
    assert drifted(before, after) == []
    assert drifted(after, before) == [("accuracy", None), ("errors", None), ("latency", None)]


def test_a_text_that_was_always_common_is_no_flood():
    usual = CommonestText(rows=300, all_rows=1299, answer="a", review=False)
    repeating = profile({"a": 500, "b": 500}, commonest_text=usual)
    assert drifted(repeating, repeating) == []
    assert drifted(profile({"a": 500, "b": 500}), repeating) == [("flood", None)]


class Log:
    """A service's log, written with the times that a test gives."""

    def __init__(self, recorded):
        self.store, self.cases = recorded.store, 0
        with self.store.journal("live") as journal:
            RunRecord("log", simulated=False).write(journal, "done", 0, 0)

    def append(self, table, *rows):
        with self.store.journal("live") as journal:
            for row in rows:
                journal.append(table, {"study": "s"} | row)

    def load(self, day, version, expected):
        plan = {
            "recorded_at": START + timedelta(day),
            "purpose": "log",
            "repeats": 1,
            "questions": [{"question": "q", "kind": "choice", "options": ["a", "b"]}],
            "arms": [{"arm": "p", "kind": "keywords"}],
            "policy_version": version,
            "agreement": 0.98,
            "expected": msgspec.to_builtins(expected),
        }
        self.append("studies", plan)

    def decide(self, day, version, answers, text=None):
        ids = [str(self.cases + n) for n in range(len(answers))]
        self.cases += len(ids)
        where = {"split": "all", "cohort": "all", "disputed": False, "labels": []}
        self.append(
            "cases",
            *({"case_id": n, "state_hash": text or n, "state": text or n} | where for n in ids),
        )
        when = {"decided_at": START + timedelta(day + 0.1), "policy_version": version}
        usual = {"arm": "p", "repeat": 1, "revision": 0, "judge": False, "evidence": [{}]} | when
        given = ([{"question": "q", "answer": each, "outcome": "auto"}] for each in answers)
        self.append(
            "decisions",
            *(usual | {"case_id": n, "answers": each} for n, each in zip(ids, given, strict=True)),
        )
        return ids

    def label(self, ids, label, label_set, picked):
        about = {"question": "q", "label_set": label_set, "picked": picked, "recorded_at": START}
        self.append("labels", *({"case_id": n, "label": label} | about for n in ids))

    def drift(self):
        return runner.open_run("live", store=self.store.folder).drift()


EVEN = profile({"a": 500, "b": 500}, labelled=1000, correct=950)


@pytest.fixture
def log(recorded):
    log = Log(recorded)
    log.load(0, "v1", EVEN)
    return log


def test_last_nights_change_is_not_lost_in_a_long_log_and_an_old_one_is_forgotten(log):
    log.decide(0, "v1", "a" * 600)
    for day in range(2, 32, 2):
        log.decide(day, "v1", "ab" * 150)
    assert not log.drift().drifted
    log.decide(32, "v1", "a" * 100)
    said = str(log.drift())
    assert "The answer b has vanished, from 50.0% of cases in the last day" in said
    assert "runner label --run live" in said


def test_each_version_is_held_to_its_own_evidence_until_its_audit_fails(log):
    log.decide(0, "v1", "ab" * 100)
    log.load(0.3, "v2", profile({"a": 900, "b": 100}))
    [*_, last] = log.decide(0.3, "v2", "aaaaaaaaab" * 20)
    found = log.drift()
    assert not found.drifted
    assert {each.version for each in found.shifts} == {"v1", "v2"}

    audit = {"case_id": last, "policy_version": "v2", "answer": "a", "policy_answer": "b"}
    at = START + timedelta(0.5)
    log.append("audits", audit | {"settled": True, "fell_back": True, "audited_at": at})
    log.decide(0.5, "v2", "b" * 200)
    found = log.drift()
    assert found.drifted
    assert not any(each.drifted for each in found.shifts)
    assert str(found).startswith("The live audit showed the policy's promise broken")
    assert "No other drift was found" in str(found)
    assert "runner learn live" in str(found)
    assert [each.name for each in checks(found) if each.outcome != "passed"] == ["live audit"]

    log.load(0.7, "v1", EVEN)
    assert not log.drift().drifted


def test_fair_labels_and_outcomes_show_a_fall_and_corrections_alone_do_not(log):
    ids = log.decide(0, "v1", "ab" * 200)
    answered_a = ids[::2]
    log.label(answered_a[:15], "b", "outcomes", "outcome")
    log.label(answered_a[15:60], "b", "unsure", "doubtful")
    assert not log.drift().drifted
    log.label(answered_a[15:], "b", "outcomes", "outcome")
    assert "Outcomes show 50.0% of cases to be wrong, where 5.0% were" in str(log.drift())
    log.label(ids[:100], "a", "sample", "random")
    assert "Accuracy on the labelled cases went from 95.0% to 50.0%" in str(log.drift())


def test_a_flood_is_drift_and_the_report_says_what_the_terminal_does(log):
    log.decide(0, "v1", "ab" * 150)
    log.decide(0, "v1", "a" * 700, text="null")
    found = log.drift()
    assert "One text is 70.0% of the rows, which changes what is decided." in str(found)
    assert "That text is 'null'." in str(found)
    report = runner.open_run("live", store=log.store.folder).report(format="markdown")
    assert report.case_texts == 1
    in_report = " ".join(report.text.replace("\\", "").split())
    for line in found.summary().notes + found.summary().next_steps:
        assert line in in_report
    assert "| the commonest text's share of the rows | 301 | 0.1% | 70.0% |" in in_report


def test_a_log_with_no_versions_is_watched_from_its_last_change_of_evidence(recorded):
    log = Log(recorded)
    for day, evidence, answers in (
        (0, EVEN, "ab"),
        (0.3, profile({"a": 900, "b": 100}), "a" * 9 + "b"),
    ):
        log.load(day, None, evidence)
        log.decide(day, None, answers * (400 // len(answers)))
    found = log.drift()
    assert not found.drifted
    assert {each.cases for each in found.shifts} == {400}
