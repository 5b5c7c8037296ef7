"""`runner ship` and `runner apply`, from a measured run to the user's own table."""

import csv
import json
import random
import zlib

import openpyxl
import pandas as pd
import polars as pl
import pytest

import runner
from specs.errors import UserError
from tests import mock as server
from tests.support import Cli, wait_until

WORDS = {"billing": ["invoice", "refund", "card"], "technical": ["crash", "error", "upload"]}
STUDY = """
[cases]
file = "cases.csv"
id = "id"
state = "body"
split = "split"

[questions.team]
instructions = "Which team?"
label = "team"
options = ["billing", "technical"]

[arms.jev]
threshold = 0.6

[arms.keywords]
rules = { billing = ["invoice"], technical = ["crash"] }

[arms.classifier]

[arms.own]
function = "arms.py:rule_first"
model = "jev"

[gate]
block = ["lawyer"]
"""
ARMS = """
from runner import Decision

async def rule_first(ctx, case):
    if "refund" in case.text:
        return Decision("billing")
    answers = await ctx.ask(case.model, state=case.state, questions=case.questions)
    return Decision.of(answers["team"])
"""
QUICK = ("--text", "body", "--options", "billing,technical")


def by_text(request):
    """The same reply to the same text, whenever it is asked."""
    reply = server.answer(request)
    luck = zlib.crc32(json.dumps(request.json["state"]).encode()) % 100
    sure = 0.5 + (luck + 1) / 202
    pick, other = ("billing", "technical") if luck % 2 else ("technical", "billing")
    for answer in reply.body["answers"].values():
        odds = {pick: sure, other: 1 - sure}
        answer.update(choice=pick, confidence=2 * sure - 1, probabilities=odds)
    return reply


def write(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def read(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def mock():
    with server.Mock() as started:
        yield started


@pytest.fixture(autouse=True)
def keyed(mock, cli, monkeypatch):
    mock.respond = by_text
    mock.requests.clear()
    monkeypatch.chdir(cli.folder)
    for name, value in mock.env.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def measured(tmp_path_factory, mock):
    cli, draw = Cli(tmp_path_factory.mktemp("measured")), random.Random(0)
    cli.env, mock.respond = mock.env, by_text
    rows = [("id", "split", "team", "body")]
    for number in range(90):
        team = draw.choice(list(WORDS))
        words = draw.choices([*WORDS[team], *WORDS[team], "lawyer", "please", "card"], k=3)
        rows.append((number, "dev" if number % 2 else "train", team, f"{' '.join(words)} {number}"))
    write(cli.folder / "cases.csv", rows)
    write(cli.folder / "new.csv", [(row[0], row[3]) for row in rows if row[1] != "train"])
    (cli.folder / "study.toml").write_text(STUDY)
    (cli.folder / "arms.py").write_text(ARMS)
    cli("eval", "study.toml", "--run", "pilot")
    return runner.open_run("pilot", store=cli.folder / "results"), cli.folder / "new.csv"


@pytest.mark.parametrize("arm", ["jev", "keywords", "classifier", "own"])
def test_a_shipped_arm_makes_the_measured_decisions(cli, measured, arm):
    run, new = measured
    run.ship("policy", policy=arm)
    cli("apply", "policy", "--cases", new, "--output", "out.csv")
    was = run.sql(f"SELECT case_id, answer, outcome, reason FROM decisions WHERE arm = '{arm}'")
    expected = {r["case_id"]: (r["answer"] or "", r["outcome"], r["reason"] or "") for r in was}
    assert {
        r["id"]: (r["answer"], r["outcome"], r["reason"]) for r in read(cli.folder / "out.csv")
    } == expected
    shipped = b"".join(p.read_bytes() for p in (cli.folder / "policy").rglob("*") if p.is_file())
    assert b"secret-test-key" not in shipped


def test_a_cascade_names_the_stage_that_decided(cli, measured):
    run, new = measured
    run.ship("policy", policy="jev if probability >= 0.9 else classifier")
    shown = cli("apply", "policy", "--cases", new, "-o", "out.csv", "--review-output", "ask.csv")
    rows = read(cli.folder / "out.csv")
    own = {(r["arm"], r["case_id"]): r for r in run.sql("FROM decisions")}
    assert {row["decided_by"] for row in rows} >= {"jev", "classifier"}
    for row in (each for each in rows if each["outcome"] == "auto"):
        stage = own[row["decided_by"], row["id"]]
        assert row["answer"] == stage["answer"]
        assert float(row["probability"]) == pytest.approx(stage["probability"], abs=1e-4)
    assert read(cli.folder / "ask.csv") == [row for row in rows if row["outcome"] == "review"]
    assert "expected" in shown.stdout.lower()
    cli("drift")


def test_an_edited_policy_says_that_its_evidence_is_gone(cli, measured):
    run, new = measured
    run.ship("policy", policy="jev")
    path = cli.folder / "policy" / "policy.json"
    path.write_text(path.read_text().replace("Which team?", "Whose is it?"))
    shown = cli("apply", "policy", "--cases", new, "--output", "out.csv")
    assert "no longer" in shown.stdout + shown.stderr


def test_a_simulated_policy_is_refused_for_real_use(cli, mock):
    cli("init", "demo")
    cli("eval", "demo", "--simulate", "--arms", "jev")
    assert "simulated" in cli("ship", "--policy", "jev", "-o", "policy").stdout
    arguments = ("apply", "policy", "--cases", "demo/cases.csv", "-o", "out.csv")
    assert "--allow-simulated" in cli(*arguments, status=2).stderr
    assert mock.requests == []


def test_the_table_is_kept_as_it_was_and_copies_are_paid_once(cli, mock):
    rows = [
        ("ref", "body", "answer"),
        ("007", "=1+1", "mine"),
        ("8", "a\nb", ""),
        ("9", "=1+1", "x"),
    ]
    write(cli.folder / "new.csv", rows)
    runner.apply(cases="new.csv", text="body", options=list(WORDS), arms="jev", output="out.xlsx")
    assert len(mock.requests) == 2
    header, *cells = openpyxl.load_workbook(cli.folder / "out.xlsx").active.iter_rows()
    assert [each.value for each in header][:3] == list(rows[0])
    assert len({each.value for each in header}) == len(header) == 8
    assert [[each.value or "" for each in row[:3]] for row in cells] == [list(r) for r in rows[1:]]
    assert all(each.data_type != "f" for row in cells for each in row)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
def test_every_format_has_the_same_answers(cli, suffix):
    write(cli.folder / "new.csv", [("body",), *((f"text {n}",) for n in range(5))])
    done = runner.apply(
        cases="new.csv", text="body", options=list(WORDS), arms="jev", output=f"out.{suffix}"
    )
    readers = {"csv": pl.read_csv, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet}
    table = readers.get(suffix, lambda path: pl.read_csv(path, separator="\t"))(f"out.{suffix}")
    stored = done.sql("SELECT answer FROM applied ORDER BY case_id")
    assert table["answer"].to_list() == [row["answer"] for row in stored]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_in_gives_a_frame_out(library):
    frame = library.DataFrame({"body": ["one", "two", "one"], "n": [1, 2, 3]})
    decided = runner.apply(cases=frame, text="body", options=list(WORDS), arms="jev")
    assert isinstance(decided, library.DataFrame)
    assert list(decided["n"]) == [1, 2, 3]
    assert decided["answer"][0] == decided["answer"][2]
    assert "answer" not in frame.columns


def test_a_killed_run_writes_nothing_and_resumes(cli, mock):
    write(cli.folder / "new.csv", [("body",), *((f"text {n}",) for n in range(60))])

    def slowly(request):
        reply = by_text(request)
        reply.delay_s = 0 if request.number <= 30 else 30
        return reply

    mock.respond = slowly
    arguments = ("--cases", "new.csv", *QUICK, "--arms", "jev", "-o", "out.csv", "--concurrency", 2)
    with cli.start("apply", *arguments) as process:
        wait_until(lambda: len(mock.requests) >= 32)
        process.kill()
    assert not (cli.folder / "out.csv").exists()
    mock.respond = by_text
    cli("resume", cli.value("SELECT run FROM runs"))
    assert len(mock.requests) == 62
    assert all(row["answer"] for row in read(cli.folder / "out.csv"))


def test_an_output_that_cannot_be_written_is_refused_before_any_call(cli, mock):
    write(cli.folder / "new.csv", [("body",), ("text",)])
    for output in ("new.csv", "out.docx"):
        with pytest.raises(UserError):
            runner.apply(
                cases="new.csv", text="body", options=list(WORDS), arms="jev", output=output
            )
    assert mock.requests == []


def test_a_run_is_not_done_until_its_file_is_written(cli, mock):
    write(cli.folder / "new.csv", [("body",), ("text",)])
    output = cli.folder / "out.csv"

    def take_the_name(request):
        output.mkdir()
        return by_text(request)

    mock.respond = take_the_name
    asked = {"text": "body", "options": list(WORDS), "arms": "jev", "run": "r"}
    stopped = runner.apply(cases="new.csv", output=output, **asked)
    assert (stopped.status, "out.csv" in stopped.reason) == ("stopped", True)
    assert cli.rows("SELECT status, reason FROM runs") == [
        {"status": "stopped", "reason": stopped.reason}
    ]
    output.rmdir()
    assert runner.resume("r").output == output
    assert (cli.value("SELECT status FROM runs"), len(mock.requests)) == ("done", 1)
    assert read(output)[0]["answer"]


def test_a_cascade_keeps_its_agreement_and_draws_the_same_rows_again(cli):
    write(cli.folder / "new.csv", [("body",), *((str(n),) for n in range(1500))])
    (cli.folder / "arms.py").write_text(
        "from runner import Decision\n"
        "async def dear(ctx, case):\n"
        "    return Decision('billing')\n"
        "async def cheap(ctx, case):\n"
        "    n = int(case.text)\n"
        "    answer = 'technical' if n > 1000 and n % 2 else 'billing'\n"
        "    return Decision(answer, probability=1 - n / 3000)\n"
    )
    arguments = ("--cases", "new.csv", *QUICK, "--arms", "arms.py:cheap", "--match", "arms.py:dear")
    shown = cli("apply", *arguments, "--agreement", 0.95, "-o", "one.csv").stdout
    cli("apply", *arguments, "-o", "two.csv")
    rows = read(cli.folder / "one.csv")
    assert sum(1 for row in rows if row["answer"] != "billing") <= 75
    assert sum(1 for row in rows if row["decided_by"] == "dear") < 700
    assert "not accuracy" in shown
    assert rows == read(cli.folder / "two.csv")


def test_a_cascade_whose_expensive_arm_often_fails_gives_no_guarantee(cli):
    write(cli.folder / "new.csv", [("body",), *((str(n),) for n in range(300))])
    (cli.folder / "arms.py").write_text(
        "async def cheap(case):\n"
        "    return 'billing'\n"
        "async def dear(case):\n"
        "    return 'billing' if int(case.text) % 4 else 1 / 0\n"
    )
    arms = {"arms": "arms.py:cheap", "match": "arms.py:dear"}
    done = runner.apply(cases="new.csv", text="body", options=list(WORDS), output="out.csv", **arms)
    assert (done.guarantee.holds, done.guarantee.failed) == (False, 75)
    assert "NO GUARANTEE" in str(done)
    assert done.summary().missed_check


def test_a_study_checks_a_routes_members_as_apply_does(cli, mock):
    write(cli.folder / "many.csv", [("body", "team"), *((f"text {n}", n) for n in range(300))])
    asked = {"cases": "many.csv", "text": "body", "arms": "keywords >= 0.9 else jev"}
    with pytest.raises(UserError, match="jev cannot take this"):
        runner.evaluate(**asked, label="team")
    with pytest.raises(UserError, match="jev cannot take this"):
        runner.apply(**asked, options=[str(n) for n in range(300)], output="out.csv")
    assert mock.requests == []
