"""Labels and dispositions that come after a run land on the right cases, or not at all."""

import json
from pathlib import Path

import pytest

import runner
from specs.errors import UserError

TEXTS = ["=billing on March", "billing card 4111 moved", "technical fault", "technical " * 500]
TEAMS = ["billing", "billing", "technical", "technical"]


def evaluated(folder, sensitive=False, redact=()):
    (folder / "cases.jsonl").write_text("\n".join(json.dumps({"body": text}) for text in TEXTS))
    rules = "".join(f"[[data.redact]]\npattern = '{pattern}'\n" for pattern in redact)
    (folder / "study.toml").write_text(f"""
        cases = {{file = "cases.jsonl", state = "body"}}
        questions.team = {{instructions = "?", options = ["billing", "technical"]}}
        arms.keywords = {{}}
        [data]
        sensitive = {str(sensitive).lower()}
        {rules}""")
    return runner.evaluate(folder / "study.toml", store=folder / "results", progress=False)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return evaluated(tmp_path_factory.mktemp("later"))


def added(run, rows, label_set, **options):
    run.add_labels(rows, label_set=label_set, **{"question": "team"} | options)
    found = run.sql(f"FROM labels WHERE label_set = '{label_set}' ORDER BY case_id")
    return [row["label"] for row in found]


def rows_of(order, text="body"):
    return [{"id": n, text: TEXTS[at], "label": TEAMS[at]} for n, at in enumerate(order, 1)]


@pytest.mark.parametrize("text", ["body", "text", "message"])
def test_a_tools_own_ids_put_no_label_on_another_case(run, text):
    with pytest.raises(UserError, match=f"rows 1, 3: the {text} is not that of the case"):
        run.add_labels(rows_of([2, 1, 0], text), question="team")


def test_texts_that_the_run_never_had_are_refused(run):
    with pytest.raises(UserError, match="rows 1, 2: the body"):
        run.add_labels([{"id": n, "body": "other", "team": "billing"} for n in (1, 4)])


def test_rows_with_no_id_are_matched_by_their_text(run):
    rows = [{"body": text, "team": team} for text, team in zip(TEXTS, TEAMS, strict=True)]
    rows[0]["body"] = "'=Billing  on March "
    assert added(run, rows[::-1], "by text") == TEAMS


def test_part_of_a_text_labels_no_case_that_differs_in_the_rest(tmp_path):
    cases = [{"subject": "Help", "body": text} for text in TEXTS[1:3]]
    given = {"text": ["subject", "body"], "options": TEAMS[1:3], "store": tmp_path}
    run = runner.evaluate(cases=cases, arms="keywords", **given)
    with pytest.raises(UserError, match="row 1 fits the cases 1, 2"):
        run.add_labels([{"subject": "Help", "label": "billing"}])
    assert run.add_labels([{"body": TEXTS[1], "label": "billing"}]).labels == 1


@pytest.mark.parametrize("sensitive", [False, True])
def test_redacted_and_hashed_texts_are_checked_too(tmp_path, sensitive):
    run = evaluated(tmp_path, sensitive, redact=["[0-9]{4}"])
    assert added(run, rows_of([0, 1, 2, 3]), "right") == TEAMS
    with pytest.raises(UserError, match="row 1: the body"):
        run.add_labels(rows_of([2, 1]), question="team")


def annotation(*chosen, control="team", **marks):
    return {"result": [{"from_name": control, "value": {"choices": [c]}} for c in chosen]} | marks


def export(*tasks):
    return [
        {"id": n, "data": {"body": TEXTS[n - 1], "label": "billing"}, "annotations": list(each)}
        for n, each in enumerate(tasks, 1)
    ]


def test_label_studios_cancelled_and_overruled_annotations_are_left_out(run):
    cancelled = annotation("billing", control="pick", was_cancelled=True)
    right, truth = (annotation("technical", control="pick", ground_truth=t) for t in (False, True))
    wrong = annotation("billing", control="pick")
    tasks = export([wrong, truth], [cancelled, right], [cancelled], [annotation(), right])
    assert added(run, tasks, "studio") == ["technical"] * 3
    with pytest.raises(UserError, match="row 1 has annotations that differ"):
        run.add_labels(export([wrong, right]), question="team")
    with pytest.raises(UserError, match=r"several controls \(pick, mood\)"):
        run.add_labels(export([wrong, annotation("sad", control="mood")]), question="team")


def test_a_tasks_text_is_checked_under_whatever_name_it_was_imported(run):
    data = [{"message": text, "source": "mail"} for text in TEXTS[2::-1]]
    tasks = [
        {"id": n, "data": each, "annotations": [annotation("billing")]}
        for n, each in enumerate(data, 1)
    ]
    with pytest.raises(UserError, match=r"rows 1, 3: the data\.message is not"):
        run.add_labels(tasks)


def test_a_new_label_in_two_spellings_is_one(run):
    assert added(run, {1: "réclamation", 2: "Re\u0301clamation."}, "new") == ["réclamation"] * 2


def test_labels_and_dispositions_are_read_alike(run, tmp_path):
    path = tmp_path / "later.csv"
    path.write_text("id,question,disposition,note\n1,team,Billing.,счёт\n", "koi8-r")
    assert added(run, path, "alike", label="disposition", encoding="koi8-r") == ["billing"]
    run.sheet(dispositions=path)
    assert [row["disposition"] for row in run.sql("FROM dispositions")] == ["billing"]
    path.write_text("id,question,disposition,body\n1,team,billing,technical fault\n")
    with pytest.raises(UserError, match="row 2: the body is not"):
        run.sheet(dispositions=path)


def applied():
    cases = [{"id": n, "body": f"billing {n}"} for n in range(10)]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    asked = {"text": "body", "id": "id", "options": ["billing", "technical"], "arms": "keywords"}
    return runner.apply(cases="cases.jsonl", output="out.csv", progress=False, **asked)


def imported():
    answers = ["billing"] * 9 + ["technical"]
    rows = [{"id": n, "text": f"billing {n}", "answer": each} for n, each in enumerate(answers)]
    return runner.import_results(rows)


@pytest.mark.parametrize("decided", [applied, imported])
def test_corrections_alone_give_no_accuracy(decided, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = decided()
    corrected = [{"id": n, "label": "technical" if n < 2 else None} for n in range(10)]
    assert run.add_labels(corrected).label_set == "outcomes"
    assert run.sql("FROM accuracy WHERE n > 0") == []
    assert "Outcomes came back for 2 cases" in str(runner.open_run(run.run))
    whole = [row | {"label": row["label"] or "billing"} for row in corrected]
    assert run.add_labels(whole).label_set == "gold"
    assert [row["n"] for row in run.sql("FROM accuracy WHERE label_set = 'gold'")] == [10]
