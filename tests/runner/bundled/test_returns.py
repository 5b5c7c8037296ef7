import json
from collections import defaultdict

import pytest

from tests.mock import VERSION, Mock, Response, refuse
from tests.support import ROOT, Cli

FOLDER = ROOT / "runner" / "bundled" / "studies" / "returns"
POLICY = (FOLDER / "policy.md").read_text("utf-8")
CASES = {
    case["id"]: case
    for case in map(json.loads, (FOLDER / "cases.jsonl").read_text("utf-8").splitlines())
}
ARMS = "haiku,exp1,exp2,exp3,exp4,exp3-code,exp4-code,exp3-explained,true-facts"
FAST = ("--simulate", "--time-scale", 1000, "--rpm", 0, "--format", "json")


def tables_of(result):
    tables = defaultdict(list)
    for row in json.loads(result.stdout):
        tables[row.pop("table")].append(row)
    return tables


def table(tables, start):
    [rows] = [rows for title, rows in tables.items() if title.startswith(start)]
    return rows


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("returns"))
    cli.result = cli("eval", "returns", "--arms", ARMS, *FAST)
    cli.sent = defaultdict(dict)
    for call in cli.rows("FROM calls"):
        cli.sent[call["arm"], call["step"]][call["unit"][8:12]] = json.loads(call["request"])
    return cli


def sent_by(simulated, arm, step):
    """Each case with the request that the step sent for it."""
    requests = simulated.sent[arm, step]
    assert requests.keys() == CASES.keys()
    return [(CASES[name], request) for name, request in requests.items()]


def test_every_arm_decides_every_case_and_the_tables_are_marked_simulated(simulated):
    counts = simulated.rows("SELECT arm, n, errors FROM accuracy")
    assert {row["arm"]: (row["n"], row["errors"]) for row in counts} == dict.fromkeys(
        ARMS.split(","), (100, 0)
    )
    tables = tables_of(simulated.result)
    for start in ("Correct by kind", "Accuracy by step", "Right of those", "Routing", "The judge"):
        assert all(row["simulated"] for row in table(tables, start))
    assert "model-written and model-labelled" in simulated.result.stderr
    assert "failed" not in simulated.result.stderr


def test_each_arm_asks_exactly_the_steps_of_its_layout(simulated):
    steps = "SELECT arm, list(DISTINCT step || '@' || model) AS steps FROM calls GROUP BY arm"
    six_steps = {"extract@clairic", "check@jev", "judge@jev"}
    assert {row["arm"]: set(row["steps"]) for row in simulated.rows(steps)} == {
        "haiku": {"judge@haiku"},
        "exp1": {"extract@clairic", "judge@jev"},
        "exp2": {"read@jev", "judge@jev"},
        "exp3": six_steps,
        "exp4": {"read@jev", "judge@jev"},
        "exp3-code": six_steps - {"judge@jev"},
        "exp4-code": {"read@jev"},
        "exp3-explained": six_steps | {"explain@haiku"},
    }


def test_haiku_is_sent_the_policy_the_email_and_the_record(simulated):
    for case, request in sent_by(simulated, "haiku", "judge"):
        content = json.loads(request["messages"][0]["content"][0]["text"])
        assert content["state"] == {
            "policy": POLICY,
            "email": case["email"],
            "record": case["record"],
        }


@pytest.mark.parametrize(("arm", "does_arithmetic"), [("exp1", True), ("exp3", False)])
def test_clairic_is_sent_the_record_and_the_email_but_no_policy(simulated, arm, does_arithmetic):
    for case, request in sent_by(simulated, arm, "extract"):
        assert json.loads(request["state"]) == {"record": case["record"], "email": case["email"]}
        assert request["reference_date"] == case["record"]["email_received"]
        types = {field["type"] for field in request["fields"].values()}
        assert bool(types & {"duration", "compute"}) == does_arithmetic


def test_the_reading_sees_the_email_and_orders_and_asks_for_a_count_only_of_several(simulated):
    for case, request in sent_by(simulated, "exp4", "read"):
        lines = case["record"]["order_lines"]
        assert request["state"] == {"email": case["email"], "orders": lines}
        several = any(line["quantity"] > 1 for line in lines)
        assert ("affected" in request["questions"]) == several
        assert len(request["questions"]) == 6 + several


def test_experiment_3_checks_the_copied_words_against_the_policy_without_the_record(simulated):
    copied = {
        row["case_id"]: row["facts"] for row in simulated.rows("FROM decisions WHERE arm = 'exp3'")
    }
    for case, request in sent_by(simulated, "exp3", "check"):
        assert list(request["state"]) == ["policy", "customer_words"]
        words = request["state"]["customer_words"]
        assert all(name.endswith(("_words", "circumstances")) for name in words)
        assert words.items() <= json.loads(copied[case["id"]])["extract"].items()
        assert list(request["questions"]) == ["happened", "used", "wish", "needs_staff"]


@pytest.mark.parametrize("arm", ["exp1", "exp2"])
def test_the_judge_of_experiments_1_and_2_gets_a_template_and_never_the_email(simulated, arm):
    for case, request in sent_by(simulated, arm, "judge"):
        assert list(request["state"]) == ["policy", "inquiry"]
        assert request["state"]["policy"] == POLICY
        inquiry = request["state"]["inquiry"]
        assert inquiry.startswith("Order: ")
        assert case["email"] not in inquiry
        assert "rule 5" not in inquiry


@pytest.mark.parametrize("arm", ["exp3", "exp4"])
def test_the_judge_of_experiments_3_and_4_gets_only_the_policy_and_the_rules(simulated, arm):
    actions = {case["action"] for case in CASES.values()}
    for _, request in sent_by(simulated, arm, "judge"):
        assert list(request["state"]) == ["policy", "rules_that_apply"]
        rules = request["state"]["rules_that_apply"]
        assert rules
        assert set(rules) <= {f"rule {number}" for number in range(1, 10)}
        assert set(rules.values()) <= actions


def test_experiments_2_and_4_share_one_reading_call_and_each_is_charged_for_it(simulated):
    assert simulated.sent["exp2", "read"] == simulated.sent["exp4", "read"]
    [paid] = simulated.rows(
        "SELECT count(*) AS n, sum(cost_usd) AS usd FROM attempts WHERE step = 'read'"
    )
    assert paid["n"] == 100
    for arm in ("exp2", "exp4"):
        charged = "SELECT sum(cost_usd) FROM calls WHERE step = 'read' AND arm = $arm"
        assert simulated.value(charged, arm=arm) == pytest.approx(paid["usd"])


def test_the_explanation_is_paid_for_but_left_out_of_the_arms_time_and_cost(simulated):
    totals = "SELECT sum(time_ms) AS ms, sum(cost_usd) AS usd FROM decisions WHERE arm = $arm"
    [plain], [explained] = (simulated.rows(totals, arm=arm) for arm in ("exp3", "exp3-explained"))
    assert explained == pytest.approx(plain)
    assert (
        simulated.value("SELECT count(*) FROM attempts WHERE step = 'explain' AND cost_usd > 0")
        == 100
    )
    assert (
        simulated.value("SELECT count(*) FROM decisions WHERE json_exists(details, 'reason')")
        == 100
    )


def test_the_true_facts_give_100_and_that_arm_alone_is_marked(simulated):
    marked = simulated.rows("SELECT arm, correct FROM accuracy WHERE saw_truth")
    assert marked == [{"arm": "true-facts", "correct": 100}]
    row = table(tables_of(simulated.result), "Correct by kind")[-1]
    assert list(row.values())[:6] == [
        "true-facts (saw the truth)",
        *("100/100", "40/40", "25/25", "35/35", "65/65"),
    ]


def test_experiment_1_marks_a_case_for_a_person_when_the_extractor_is_unsure(simulated):
    extracted = simulated.rows("FROM calls WHERE arm = 'exp1' AND step = 'extract'")
    deciding = ("item", "days", "refund_yen", "photos", "past_returns")
    unsure = {
        call["unit"]
        for call in extracted
        if min(json.loads(call["answers"])[name]["confidence"] for name in deciding) < 0.5
    }
    marked = simulated.rows("FROM decisions WHERE 'unsure_extraction' IN flags")
    assert 0 < len(unsure) < 100
    assert {row["unit"] for row in marked} == unsure


def test_the_routing_table_adds_up_the_decisions(simulated):
    by_arm = defaultdict(dict)
    for row in simulated.rows("FROM decisions WHERE arm IN ('exp1', 'haiku')"):
        by_arm[row["arm"]][row["case_id"]] = row
    first = by_arm["exp1"]
    rest = {name: by_arm["haiku"][name] for name in CASES if first[name]["probability"] < 0.8}
    correct = sum(row["correct"] for row in (first | rest).values())
    usd = sum(row["cost_usd"] for row in (*first.values(), *rest.values()))
    rows = {row["routing"]: row for row in table(tables_of(simulated.result), "Routing")}
    row = rows["sure: exp1; the rest: haiku"]
    assert (row["correct"], row["unseen_misses"]) == (f"{correct}/100", 100 - correct)
    assert (row["handed_on"], row["yen_per_100"]) == (len(rest), round(usd * 150, 1))
    assert not any("person" in name for name in rows)


def test_the_thresholds_table_has_the_lowest_probability_of_experiment_3s_checks(simulated):
    checks = simulated.rows("FROM calls WHERE arm = 'exp3' AND step = 'check'")
    lowest = [min(a["probability"] for a in json.loads(c["answers"]).values()) for c in checks]
    measured = "SELECT list(measures['check_probability']) FROM decisions WHERE arm = 'exp3'"
    assert sorted(simulated.value(measured)) == sorted(lowest)
    rows = table(tables_of(simulated.result), "Right of those")
    [row] = [row for row in rows if row["measure"] == "check_probability"]
    assert row["0.5"].endswith(f"/{sum(each >= 0.5 for each in lowest)}")


def test_an_llm_can_stand_in_for_the_extractor_on_the_practice_cases(cli):
    cli("eval", "returns", "--cases", FOLDER / "practice.jsonl", "--arms", "exp3-llm", *FAST)
    assert cli.rows("SELECT n, errors FROM accuracy") == [{"n": 2, "errors": 0}]
    assert cli.value("SELECT list(DISTINCT model) FROM calls WHERE step = 'extract'") == ["haiku"]


def test_a_swap_added_to_an_earlier_run_does_not_pay_for_its_reading_again(cli):
    command = ("eval", "returns", "--cases", FOLDER / "practice.jsonl", "--run", "try", *FAST)
    cli(*command)
    cli(*command, "--swap", "exp4:read.wish=truth")
    assert cli.value("SELECT n FROM swap_gains WHERE arm = 'exp4+read.wish=truth'") == 2
    assert cli.value("SELECT count(*) FROM attempts WHERE step = 'read'") == 2


def the_case(words):
    [name] = [name for name, case in CASES.items() if words in case["email"]]
    return name


MISREAD = the_case("rather disappointed")
MISDATED = the_case("started drifting")
MISJUDGED = the_case("また割れて届きました")
FAILED = the_case("Thoughts?")
JUDGED_WRONGLY = CASES[MISJUDGED]["truth"]["rules"]


def knowing_models(request):
    """Jev and Clairic answer from the true facts, but for one scripted fault in each of 4 cases."""
    body, usage = request.json, {"input_tokens": 100, "output_tokens": 0}
    state = body["state"]
    if "fields" in body:
        name = the_case(json.loads(state)["email"])
        truth = CASES[name]["truth"]
        facts = truth | {"event_words": name, "circumstances": []}
        facts["damage_words"] = "cracked" if truth["damage"] else None
        if name == MISDATED:
            facts["delivered"] = "2020-01-01"
        answers = {
            field: {"type": spec["type"], "value": facts.get(field), "confidence": 0.9}
            for field, spec in body["fields"].items()
        }
        result = {"model": "clairic-27b", "answers": answers, "usage": usage}
        return Response({"success": True, "result": result})
    if rules := state.get("rules_that_apply"):
        overridden = "rule 8" in rules and min(rules) > "rule 4"
        facts = {"action": "staff" if overridden else rules[min(rules)]}
        if rules == JUDGED_WRONGLY:
            facts = {"action": "repair"}
    elif "email" in state:
        name = the_case(state["email"])
        if name == FAILED:
            return refuse(400)
        slips = {MISREAD: {"needs_staff": True}, MISJUDGED: {"used": "used"}}
        facts = CASES[name]["truth"] | slips.get(name, {})
    else:
        facts = CASES[state["customer_words"]["event_words"]]["truth"]
    answers = {}
    for name, question in body["questions"].items():
        if question["type"] == "noul":
            answers[name] = {"type": "noul", "noul": float(facts[name])}
        else:
            spread = {option: float(option == str(facts[name])) for option in question["criteria"]}
            answers[name] = {"type": "choice", "choice": str(facts[name]), "confidence": 1.0}
            answers[name]["probabilities"] = spread
    return Response({"model": VERSION, "answers": answers, "usage": usage})


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("scripted"))
    with Mock() as mock:
        mock.respond = knowing_models
        cli.env = mock.env | {
            "CLOUDFLARE_BASE_URL": mock.url,
            "CLOUDFLARE_API_TOKEN": "test",
            "CLOUDFLARE_ACCOUNT_ID": "test",
        }
        swaps = ("--swap", "exp4:read=truth", "--swap", "exp3:work_out.days=truth")
        cli(
            "eval",
            "returns",
            "--arms",
            "exp3,exp4,exp4-code",
            *swaps,
            "--rpm",
            0,
            "--concurrency",
            8,
        )
    return cli


def blame(cli, arm):
    rows = cli.rows("FROM blame WHERE arm = $arm", arm=arm)
    return {row["case_id"]: (row["step"], row["cause"], row["wrong_facts"]) for row in rows}


def test_each_scripted_fault_is_blamed_on_its_own_step_and_nothing_else_is_missed(scripted):
    assert blame(scripted, "exp4") == {
        MISREAD: ("read", "wrong_fact", ["needs_staff"]),
        MISJUDGED: ("judge", "wrong_answer", None),
        FAILED: ("read", "error", None),
    }
    assert blame(scripted, "exp3") == {
        MISDATED: ("extract", "wrong_fact", ["delivered"]),
        MISJUDGED: ("judge", "wrong_answer", None),
    }


def test_a_failed_call_stays_in_the_denominator_of_each_fact_and_step(scripted):
    rows = scripted.rows("FROM fact_accuracy WHERE arm = 'exp4' AND step = 'read'")
    graded = {row["fact"]: (row["correct"], row["errors"], row["n"]) for row in rows}
    assert graded["wish"] == (99, 1, 100)
    assert graded["needs_staff"] == graded["used"] == (98, 1, 100)
    step = "SELECT correct, errors, n FROM step_accuracy WHERE arm = 'exp4' AND step = 'read'"
    assert scripted.rows(step) == [{"correct": 97, "errors": 1, "n": 100}]


def test_a_swap_fixes_just_the_misses_that_began_at_its_step(scripted):
    gains = {
        row["arm"]: (row["base_correct"], row["fixed"], row["broken"], row["saw_truth"])
        for row in scripted.rows("FROM swap_gains")
    }
    assert gains == {
        "exp4-code": (97, 1, 0, False),
        "exp4+read=truth": (97, 2, 0, True),
        "exp3+work_out.days=truth": (98, 1, 0, True),
    }
    assert list(blame(scripted, "exp4+read=truth")) == [MISJUDGED]
