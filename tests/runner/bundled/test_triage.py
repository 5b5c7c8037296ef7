"""The triage studies on the simulator. Their tables are checked against the recorded answers."""

import ast
import csv
import json
import re
import sys
from collections import Counter

import pytest

from tests.mock import VERSION, Mock, Response, refuse
from tests.scripted import FAST, STUDIES, printed_tables
from tests.support import Cli

with (STUDIES / "triage" / "cases.csv").open(encoding="utf-8", newline="") as file:
    ITEMS = {row["id"]: row for row in csv.DictReader(file)}
PLAN = "needs_planning"
JUDGES = ("opus", "sonnet")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("triage"))
    cli.table = printed_tables(cli("eval", "triage", *FAST))
    cli.answers = {
        (row["arm"], row["question"], row["case_id"]): row
        for row in cli.rows("FROM decisions WHERE label_set = 'gold'")
    }
    judged = cli.rows("SELECT case_id, label FROM labels WHERE label_set = 'opus'")
    cli.opus = {row["case_id"]: row["label"] for row in judged}
    return cli


def only(rows, **wanted):
    (row,) = [row for row in rows if wanted.items() <= row.items()]
    return row


def mistakes(run, arm):
    routes = Counter(
        (label == PLAN, run.answers[arm, "tier", item]["answer"] == PLAN)
        for item, label in run.opus.items()
    )
    return routes[False, True], routes[True, False]


def test_the_halves_are_alike_and_no_text_is_repeated():
    assert len(ITEMS) == 64
    tiers = Counter((item["tier"], item["half"]) for item in ITEMS.values())
    assert all(abs(tiers[tier, "dev"] - tiers[tier, "test"]) <= 1 for tier, _ in tiers)
    for column in ("title", "description", "packet", "history"):
        assert len({item[column] for item in ITEMS.values()}) == 64


def test_only_judges_see_the_history_and_only_packet_arms_the_packet(run):
    calls = run.rows("SELECT arm, unit, request::VARCHAR AS request FROM calls")
    assert len(calls) == 64 * 12
    for call in calls:
        item = ITEMS[call["unit"].removeprefix("triage/").removesuffix("#1")]
        body = json.loads(call["request"])
        if "state" not in body:
            body = json.loads(body["messages"][0]["content"][-1]["text"])
        columns = ["title", "description"]
        if call["arm"] in JUDGES:
            columns += ["packet", "history"]
        elif call["arm"].endswith("-packet"):
            columns += ["packet"]
        assert body["state"] == {column: item[column] for column in columns}
        history = max(item["history"].split('"'), key=len)
        assert (history in call["request"]) == (call["arm"] in JUDGES)


def test_a_judge_must_name_a_route_and_a_router_need_not(run):
    offered = run.rows(
        """SELECT arm, bool_or(contains(request::VARCHAR, 'insufficient_evidence')) AS offered
        FROM calls WHERE arm IN ('jev', 'haiku', 'opus', 'sonnet') GROUP BY arm"""
    )
    assert {row["arm"] for row in offered if not row["offered"]} == set(JUDGES)
    assert len(run.opus) == 64


def test_ten_routers_are_scored_under_the_gold_labels_and_each_judge(run):
    rows = run.table("Exact agreement")
    assert Counter(row["labels"] for row in rows) == dict.fromkeys(
        ["gold", *JUDGES, "where both judges agree"], 10
    )
    agreed = Counter(
        ITEMS[item]["half"]
        for item, label in run.opus.items()
        if run.answers["jev", "tier", item]["answer"] == label
    )
    row = only(rows, labels="opus", arm="jev")
    assert (row["dev"], row["test"]) == (f"{agreed['dev']}/32", f"{agreed['test']}/32")
    assert len(run.table("How far")) == 3
    assert [(row["n"], row["errors"]) for row in run.table("Time and cost")] == [(64, 0)] * 12


def test_start_or_plan_counts_each_direction_and_the_break_even_price_equalises_them(run):
    row = only(run.table("Start or plan"), labels="opus", arm="jev")
    assert (row["ready_but_held"], row["bad_starts"]) == mistakes(run, "jev")
    priced = [row for row in run.table("Break-even") if row["labels"] == "opus" and row["price"]]
    assert priced
    for row in priced:
        found = {arm: mistakes(run, arm) for arm in (row["arm_a"], row["arm_b"])}

        def cheaper(price, found=found):
            return min((held + price * bad, name) for name, (held, bad) in found.items())[1]

        above, below = cheaper(row["price"] + 0.01), cheaper(row["price"] - 0.01)
        assert above != below
        assert row["cheaper"] == f"{above}, above that price"


def test_the_cascade_takes_haikus_answer_where_jev_is_unsure(run):
    right = 0
    for item, label in run.opus.items():
        jev, haiku = (run.answers[arm, "tier", item] for arm in ("jev", "haiku-rubric"))
        right += (jev if jev["confidence"] >= 0.8 else haiku)["answer"] == label
    assert only(run.table("Cascade"), labels="opus", first_arm="jev")["cascade"] == f"{right}/64"


def test_each_probe_has_an_auc_and_a_threshold_chosen_on_dev_alone(run):
    assert len(run.table("Probes: AUC")) == len(run.table("Probe thresholds")) == 7 * 2
    probe = {"arm": "probes-packet", "probe": "open_decision"}

    def scores(needs_plan, halves):
        return [
            run.answers[*probe.values(), name]["p_yes"]
            for name, item in ITEMS.items()
            if (item["tier"] == PLAN) == needs_plan and item["half"] in halves
        ]

    plan, ready = (scores(needs, ("dev", "test")) for needs in (True, False))
    auc = sum((a > b) + (a == b) / 2 for a in plan for b in ready) / len(plan) / len(ready)
    assert only(run.table("Probes: AUC"), **probe)["auc_gold"] == pytest.approx(auc, abs=0.0051)

    def flagged(threshold, needs_plan, half):
        return sum(p >= threshold for p in scores(needs_plan, [half]))

    plan, ready = (scores(needs, ["dev"]) for needs in (True, False))
    best = max(
        (flagged(t, True, "dev") * len(ready) - flagged(t, False, "dev") * len(plan), t)
        for t in plan + ready
    )[1]
    row = only(run.table("Probe thresholds"), **probe)
    caught, needless = flagged(best, True, "test"), flagged(best, False, "test")
    assert (row["threshold"], row["flagged_needing_plan"]) == (
        best,
        f"{caught}/{caught + needless}",
    )
    assert row["needs_caught"] == f"{caught}/{len(scores(True, ['test']))}"


def truthful_but_for(refused):
    """Judges always answer. Routers and probes are refused the item `refused`."""
    by_title = {item["title"]: item for item in ITEMS.values()}

    def respond(seen):
        state = seen.json["state"]
        item = by_title[state["title"]]
        if item["id"] == refused and "history" not in state:
            return refuse(400)
        ready = item["tier"] != PLAN
        truth = item | {"ready": "yes" * ready, "effort": item["tier"] if ready else "hard"}
        answers = {}
        for name, question in seen.json["questions"].items():
            if question["type"] == "noul":
                answers[name] = {"type": "noul", "noul": float(truth[name] == "yes")}
            else:
                spread = {option: float(option == truth[name]) for option in question["criteria"]}
                answers[name] = {"type": "choice", "choice": truth[name], "confidence": 1.0}
                answers[name]["probabilities"] = spread
        usage = {"input_tokens": 9, "output_tokens": 0}
        return Response({"model": VERSION, "answers": answers, "usage": usage})

    return respond


def test_a_copy_on_the_truth_misses_only_its_failed_item_and_every_table_counts_it(cli):
    cli("init", "mine", "--from", "triage")
    study = cli.folder / "mine" / "study.toml"
    study.write_text(re.sub(r'model = ".*"', 'model = "jev"', study.read_text()))
    assert ITEMS["W-113"]["tier"] == PLAN
    with Mock() as mock:
        mock.respond = truthful_but_for("W-113")
        options = ("--arms", "jev,haiku-rubric,probes,opus", "--rpm", 0, "--concurrency", 8)
        table = printed_tables(cli("eval", "mine", *options, "--format", "json", env=mock.env))

    def distinct(title, *columns):
        return {tuple(row[column] for column in columns) for row in table(title)}

    assert distinct("Exact agreement", "dev", "test", "items") == {("32/32", "31/32", 64)}
    assert distinct("How far", "agreed", "kappa") == {("64/64", 1)}
    assert distinct("Start or plan", "agreed", "bad_starts", "errors") == {("63/64", 1, 1)}
    assert distinct("Cascade", "handed_on", "cascade") == {(1, "63/64")}
    assert distinct("Probes: AUC", "scored", "auc_own", "needing_plan") == {("63/64", 1, "23/64")}
    assert {row["needs_caught"].partition("/")[2] for row in table("Probe thresholds")} == {"12"}
    assert distinct("Time and cost per item", "n", "errors") == {(64, 1)}


def test_a_copy_of_the_plan_gate_runs_and_prints_what_failed_and_where(cli):
    cli("init", "mine", "--from", "triage-plans")
    table = printed_tables(cli("eval", "mine", "--arms", "jev", *FAST))
    assert len(table("Each plan")) == 10
    row = only(table("Each plan"), plan="reporting")
    assert row["failed"] == "no_oracle at connection; authority at firewall"
    row = only(table("Each dimension"), dimension="dependency_cycle")
    assert (row["should_fail"], row["caught"], row["false_alarms"]) == (1, 1, 0)


@pytest.mark.parametrize(
    "path",
    sorted([*STUDIES.glob("browser*/*.py"), *STUDIES.glob("triage*/*.py")]),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_a_study_imports_only_runner_the_standard_library_and_its_own_files(path):
    modules = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level <= 1
            modules |= set() if node.level else {node.module}
    assert {name for name in modules if name.split(".")[0] not in sys.stdlib_module_names} <= {
        "runner"
    }
