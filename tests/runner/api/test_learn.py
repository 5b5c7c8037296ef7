"""`learn`, and recorded answers as an arm."""

import json
import random

import pandas as pd
import pytest

import runner
from runner.cli import main
from runner.report.commands.verdict.advice import next_step
from tests import mock as server
from tests.encoder import needs_encoder

WORDS = {
    "billing": ["invoice", "refund", "charge", "payment", "receipt", "price"],
    "technical": ["crash", "error", "upload", "freeze", "bug", "timeout"],
}
ASKED = {"text": "body", "answer": "team", "agreement": 0.9, "progress": False}


def log_of(count, seed=0):
    draws = random.Random(seed)
    teams = draws.choices(list(WORDS), k=count)
    rows = ({"body": " ".join(draws.choices(WORDS[each], k=4)), "team": each} for each in teams)
    return pd.DataFrame(rows).assign(cost_usd=0.001)


@pytest.fixture
def jev(tmp_path, monkeypatch):
    """The live model, which gives the answers of `log_of`."""

    def respond(request):
        return server.answer(
            request, pick=int(request.json["state"].split()[0] not in WORDS["billing"])
        )

    monkeypatch.setattr("db.catalog.update", lambda folder: None)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models.toml").write_text("[jev]\nrpm = 0\n")
    with server.Mock() as mock:
        mock.respond = respond
        for name, value in mock.env.items():
            monkeypatch.setenv(name, value)
        yield mock


def read(path):
    return json.loads(path.read_text())


def test_a_log_becomes_a_policy_with_no_call_and_its_service_log_the_next_version(jev, tmp_path):
    needs_encoder()
    log = log_of(160)
    found = runner.learn(cases=log, match="jev", output="one", volume=10_000, **ASKED)
    assert (found.passed, jev.requests) == (True, [])
    assert found.verdict.route.arms == ["student", "jev"]
    assert found.verdict.saving_usd == pytest.approx(10 * found.local_share * 0.98)
    said = str(found)
    for words in (
        "locally",
        "at least 90%",
        "saves $",
        "not accuracy",
        "twice as long",
        "TypeSafe's",
    ):
        assert words in said
    assert "wording" in read(tmp_path / "one/evidence.json")["cautions"][0]
    tested = {
        row["text"]
        for row in found.result.sql("SELECT state ->> '$' AS text FROM cases WHERE run = $run")
    }
    assert f"learnt from {(~log.body.isin(tested)).sum()} training cases." in said

    with runner.load_policy("one", run="live", audit=0.7) as policy:
        assert policy.decide("Are you hiring gardeners?").decided_by == "jev"
        decided = [policy.decide(text, id=str(n)) for n, text in enumerate(log_of(110, 1).body)]
        for each in decided[:40]:
            policy.outcome(each.id, each.answer)
    calls = len(jev.requests)
    again = runner.learn("live", output="two", progress=False)
    assert (again.passed, again.verdict.goal.agreement, len(jev.requests)) == (True, 0.9, calls)
    unaudited = "FROM cases WHERE run = $run AND case_id NOT IN (SELECT case_id FROM audits)"
    assert again.result.sql(unaudited) == []
    one, two = (read(tmp_path / name / "policy.json") for name in ("one", "two"))
    assert [one[key] == two[key] for key in ("name", "state", "questions")] == [True] * 3


def test_peoples_answers_give_a_policy_that_sends_the_rest_to_review(jev, tmp_path, capsys):
    needs_encoder()
    log_of(120).drop(columns="cost_usd").to_csv("log.csv", index=False)
    flags = "--cases log.csv --text body --answer team --match person --agreement 90% -o p"
    with pytest.raises(SystemExit) as ended:
        main(["learn", *flags.split(), "--format", "json"])
    [row] = json.loads(capsys.readouterr().out)
    assert (ended.value.code or 0, row["verdict"], row["output"]) == (0, "yes", "p")
    with runner.load_policy("p") as policy:
        assert policy.decide("Are you hiring gardeners?").outcome == "review"
    # Another process can ship it too, since the store holds the log.
    runner.open_run(row["run"]).ship("p")


def test_where_nothing_can_be_learnt_it_says_so_and_ships_nothing(jev, tmp_path):
    needs_encoder()
    log = log_of(150).assign(team=random.Random(1).choices(list(WORDS), k=150))
    found = runner.learn(cases=log, match="haiku", output="p", **ASKED | {"agreement": 0.95})
    assert (found.passed, found.local_share, (tmp_path / "p").exists()) == (False, 0, False)
    assert "Nothing was shipped" in str(found)


def test_a_yes_names_the_answer_that_it_keeps_least(jev):
    needs_encoder()
    log = log_of(400)
    log.loc[log.index % 40 == 0, "team"] = "fraud"
    found = runner.learn(cases=log, match="haiku", **ASKED | {"agreement": 0.85})
    [worst] = (check for check in found.verdict.checks if check.name == "each_label")
    assert (found.passed, worst.label) == (True, "fraud")
    assert f"differs on {worst.missed:g} of {worst.losses.cases:g} fraud" in str(found)


def test_a_self_taught_apply_is_tested_on_its_audited_rows_alone(jev):
    needs_encoder()
    log_of(300)[["body"]].to_csv("new.csv", index=False)
    asked = {"text": "body", "options": list(WORDS), "agreement": 0.85, "progress": False}
    runner.apply(cases="new.csv", match="jev", output="out.csv", run="monday", **asked)
    found = runner.learn("monday", progress=False)
    audited = "SELECT case_id FROM cases WHERE run = 'monday' AND extra ->> 'audited' = 'true'"
    tested = found.result.sql(
        f"SELECT case_id IN ({audited}) AS is_fair FROM cases WHERE run = $run"
    )
    assert (found.passed, found.verdict.goal.agreement) == (True, 0.85)
    assert {row["is_fair"] for row in tested} == {True}


@pytest.mark.parametrize(
    ("log", "more", "message"),
    [
        (log_of(30), {}, "takes 31 to test on"),
        (log_of(99).assign(team="billing"), {}, "only the answer 'billing'"),
        (log_of(99), {"match": "haku"}, "did you mean 'haiku'"),
        (log_of(99), {"answer": "teem"}, "teem"),
        (log_of(99), {"match": None}, "--match"),
    ],
)
def test_a_log_that_cannot_teach_gets_one_line_and_stores_nothing(
    jev, tmp_path, log, more, message
):
    with pytest.raises(runner.UserError, match=message):
        runner.learn(cases=log, **ASKED | {"match": "haiku"} | more)
    assert not (tmp_path / "results").exists()


def test_an_import_can_be_labelled_trained_on_joined_and_shipped(jev, tmp_path):
    named = {"columns": {"answer": "team"}, "arms": "old", "models": "jev"}
    runner.import_results(log_of(40, 1), run="earlier", **named)
    log = log_of(200).set_axis([f"t{n}" for n in range(200)])
    imported = runner.import_results(log, run="log", **named)
    assert imported.add_labels(log.team.where(log.index != "t0")).labels == 199
    joined = runner.evaluate(cases="log", train="earlier", arms="keywords", progress=False)
    assert [(row["arm"], row["n"], row["accuracy"]) for row in joined.accuracy] == [
        ("keywords", 199, 1),
        ("old", 199, 1),
    ]
    verdict = joined.verdict(margin=0.05)
    assert (verdict.verdict, verdict.replaces, jev.requests) == ("yes", "old", [])
    assert verdict.saving_usd == pytest.approx(1)
    imported.ship("p", policy="old")
    with runner.load_policy("p") as policy:
        assert (policy.decide({"body": "crash"}).answer, len(jev.requests)) == ("technical", 1)
    rows = runner.apply(
        cases=[{"body": "refund"}], text="body", train="earlier", arms="keywords", progress=False
    )
    assert rows[0]["answer"] == "billing"


@pytest.mark.parametrize("models", [{}, {"small": "jev"}])
def test_an_import_is_sent_to_ship_only_if_it_can_be_shipped(jev, models):
    log = log_of(60).reset_index(names="id")
    both = pd.concat([log.assign(arm="small", cost_usd=0.0001), log.assign(arm="haiku")])
    imported = runner.import_results(both, columns={"answer": "team"}, models=models)
    advice = next_step(imported.verdict(margin=0.1))
    assert ("runner ship" if models else "--model small=MODEL") in advice
    if models:
        assert imported.ship("p").verdict == "yes"


def test_a_student_is_given_its_teachers_probabilities_and_people_overrule_them(jev, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "runner.work.study.training.fit", lambda arm, examples: seen.append(examples) or {}
    )
    rows = [
        {"id": n, "text": text, "answer": "a", "probabilities": {"a": 0.7, "b": 0.3}}
        for n, text in enumerate(["first", "second"])
    ]
    runner.import_results(rows, run="log").add_labels({1: "b"}, label_set="outcomes")
    cases = [{"body": "third", "team": "a"}, {"body": "fourth", "team": "b"}]
    runner.evaluate(
        cases=cases, text="body", label="team", train="log", arms="keywords", progress=False
    )
    assert seen[0]["team"] == [("first", "a", {"a": 0.7, "b": 0.3}), ("second", "b", None)]


def test_a_run_of_another_store_is_never_taken_for_its_namesake(jev):
    def logged(store, rows):
        frame = log_of(rows).rename(columns={"team": "answer"})
        return runner.import_results(frame, arms="jev", run="log", store=store)

    here, there = logged("here", 5), logged("there", 3)
    with pytest.raises(runner.UserError, match="the log has 3 different texts"):
        runner.learn(there, store="here")
    for analysis in (here.drift, here.compare):
        with pytest.raises(runner.UserError, match="different stores"):
            analysis(there)
