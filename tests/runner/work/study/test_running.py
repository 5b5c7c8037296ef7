"""Studies against a real server on loopback."""

import asyncio
import json

import pytest

from runner import Choice, Decision, UserError
from tests.mock import Response, answer, refuse

QUICK = {"cases": "cases.csv", "text": "body", "label": "team"}


def numbered(bench, count):
    rows = "".join(f"{n},text {n},{'billing' if n % 2 else 'technical'}\n" for n in range(count))
    bench.write("cases.csv", f"id,body,team\n{rows}")


def column(result, name, rest=""):
    query = f"SELECT {name} AS value FROM decisions WHERE run = $run {rest} ORDER BY arm, case_id"
    return [row["value"] for row in result.sql(query)]


def test_a_model_is_sent_the_state_and_nothing_else(bench):
    lines = [
        "\ufeffid,body,team,secret",
        'T-1,"請求書を\nください",billing,hush',
        "T-2,,technical,",
    ]
    text = "\r\n".join(lines)
    (bench.folder / "cases.csv").write_bytes(text.encode())
    result = bench.evaluate(**QUICK, arms="mock", instructions="Who takes it?")
    [sent] = bench.mock.requests
    assert sent.json["state"] == "請求書を\nください"
    assert sent.json["questions"]["team"]["instructions"] == "Who takes it?"
    assert not any(word in sent.body for word in (b"hush", b"T-1"))
    assert column(result, "[answer, outcome, served_model, error]") == [
        ["billing", "auto", "jev-1.14.0", None],
        [None, "review", None, "the case has no text"],
    ]


def test_errors_and_timeouts_stay_in_the_denominator(bench):
    def respond(request):
        number = int(request.json["state"].split()[1])
        pick = (number + 1) % 2 + (80 <= number < 90)
        return answer(request, pick=pick, delay_s=60 * (number >= 90))

    numbered(bench, 100)
    bench.mock.respond = respond
    result = bench.evaluate(**QUICK, arms="mock", timeout=4, outage_wait=0)
    [row] = result.accuracy
    assert (row["n"], row["correct"], row["errors"], row["accuracy"]) == (100, 80, 10, 0.8)
    assert column(result, "reason", "AND error IS NOT NULL") == ["timeout"] * 10
    assert "mock failed on 10 of 100" in str(result)


def test_repeats_are_separate_calls_and_a_run_can_only_be_extended(bench):
    bench.write("cases.csv", "id,body,team\n1,text,billing\n")
    bench.study("[arms.mock]\n[arms.twin]\nlike = 'mock'\nthreshold = 0.5")
    bench.mock.respond = lambda request: answer(request, pick=request.number)
    bench.evaluate(arms="mock", repeat=5)
    result = bench.evaluate(arms="mock", repeat=5)
    assert len(bench.mock.requests) == 5
    assert len(set(column(result, "answer"))) == 3

    result = bench.evaluate(repeat=6)
    assert len(bench.mock.requests) == 6, "the new arm asks what the first did, and shares it"
    assert [(row["n"], row["cases"]) for row in result.accuracy] == [(6, 1), (6, 1)]
    assert len(result.sql("FROM cases WHERE run = $run")) == 1

    bench.write("cases.csv", "id,body,team\n1,text,technical\n")
    with pytest.raises(UserError, match=r"the labels of study .* changed"):
        bench.evaluate(repeat=6)
    assert len(bench.mock.requests) == 6


def test_a_stopped_run_counts_what_is_left_and_resumes_without_asking_twice(bench):
    numbered(bench, 30)
    bench.study("[arms.mock]\n[[limits]]\nmeasure = 'accuracy'\nmin = 0.1")
    bench.mock.respond = lambda request: answer(request) if request.number < 6 else refuse(401)
    stopped = bench.evaluate(concurrency=1)
    [sheet] = stopped.sql("FROM sheet WHERE run = $run")
    assert (stopped.status, sheet["n"], sheet["not_attempted"]) == ("stopped", 5, 25)
    assert "NO PASS, because it has cases left" in str(stopped)

    bench.mock.respond = answer
    done = bench.evaluate()
    assert (done.passed, len(bench.mock.requests)) == (True, 31)
    assert sorted(map(int, column(done, "case_id"))) == list(range(30))


def test_retry_errors_asks_again_only_where_a_step_failed(bench):
    async def two_steps(ctx, case):
        await ctx.ask("mock", state=f"read {case.state}", questions=case.questions)
        return await ctx.ask("mock", state=case.state, questions=case.questions)

    numbered(bench, 3)
    bench.mock.respond = lambda each: (
        refuse(422) if each.json["state"] == "text 1" else answer(each)
    )
    assert bench.evaluate(**QUICK, arms=two_steps).accuracy[0]["errors"] == 1
    bench.mock.respond = answer
    result = bench.evaluate(**QUICK, arms=two_steps, retry_errors=True)
    assert [each.json["state"] for each in bench.mock.requests[6:]] == ["text 1"]
    assert column(result, "[revision, calls]", "AND error IS NULL") == [[0, 2], [1, 2], [0, 2]]


def test_a_new_version_stops_a_pinned_run_and_is_reported_apart_for_an_alias(bench):
    numbered(bench, 6)
    bench.mock.respond = lambda each: answer(
        each, version="jev-1.14.0" if each.json["state"] < "text 3" else "jev-2"
    )
    pinned = bench.evaluate(**QUICK, arms="mock", concurrency=1)
    assert pinned.status == "stopped"
    assert column(pinned, "reason") == [None, None, None, "version_mismatch"]
    alias = bench.evaluate(**QUICK, arms="alias", run="moving alias")
    versions = alias.sql("SELECT served_model, n FROM accuracy_by_version WHERE run = $run")
    assert {row["served_model"]: row["n"] for row in versions} == {"jev-1.14.0": 3, "jev-2": 3}
    assert "Accuracy by served version" in str(alias)


def test_shuffled_options_reach_the_wire_and_show_a_first_option_bias(bench):
    bench.write("cases.csv", "id,body,team\n1,text,billing\n2,more,technical\n")
    bench.study("[arms.mock]")
    result = bench.evaluate(shuffle_options=True, repeat=20)
    orders = {tuple(each.json["questions"]["team"]["criteria"]) for each in bench.mock.requests}
    hashes = result.sql("SELECT DISTINCT request_hash FROM calls WHERE run = $run")
    assert len(orders) == 6
    assert len(hashes) == len({each.body for each in bench.mock.requests})
    [bias] = result.sql("FROM order_bias WHERE run = $run")
    assert (bias["first_rate"], bias["chance"]) == (1, pytest.approx(1 / 3))
    assert "40/40 (100%)" in str(result)


def test_whatever_an_arm_raises_or_returns_fails_only_that_case(bench):
    def moody(case):
        returned = {
            "0": Decision("TECHNICAL ", float("nan"), details={"seen": {1, 2}}),
            "1": "sales",
            "2": None,
            "3": Decision("billing", probability="high"),
        }
        if case.id == "5":
            raise SystemExit("bye \ud800")
        return returned[case.id]

    result = bench.evaluate(
        cases=[{"id": n, "body": "x", "team": ["technical", "billing"][n % 2]} for n in range(6)],
        text="body",
        label="team",
        arms=moody,
    )
    rows = result.sql("FROM decisions WHERE run = $run ORDER BY case_id")
    assert [row["reason"] for row in rows] == [None, *["invalid_reply"] * 3, *["error"] * 2]
    assert (rows[0]["correct"], rows[0]["probability"]) == (True, None)
    assert json.loads(rows[0]["details"]) == {"seen": [1, 2]}
    assert rows[4]["error"] == "KeyError: '4'"
    frames = [line for line in rows[4]["traceback"].splitlines() if line.startswith("  File")]
    assert [frame.rpartition(" in ")[2] for frame in frames] == ["moody"]
    assert "return returned[case.id]" in rows[4]["traceback"]
    assert result.status == "done"


def test_arms_have_their_own_state_params_and_thresholds_and_judges_make_labels(bench):
    bench.write("cases.csv", "id,body,history,team,urgent\n1,a,billing,billing,yes\n2,b,review,,\n")
    bench.write(
        "arms.py",
        """
        from runner import Decision

        def judge(case):
            return case["history"]

        async def fixed(ctx, case, says):
            assert "history" not in repr(case)
            asked = await ctx.ask(case.model, state=case.state, questions=case.questions)
            details = dict(case.thresholds)
            team = Decision(says, threshold_key="write", details=details, facts={"read": {"n": 1}})
            return {"team": team} if says == "review" else {"team": team, "urgent": asked["urgent"]}
        """,
    )
    bench.study(
        """
        [questions.urgent]
        kind = "noul"
        instructions = "Urgent?"
        label = "urgent"
        [thresholds]
        write = 0.5
        [arms.a]
        function = "arms.py:fixed"
        model = "mock"
        params = { says = "billing" }
        measure = "lowest_probability"
        [arms.b]
        like = "a"
        params = { says = "review" }
        [arms.opus]
        function = "arms.py:judge"
        state = ["history"]
        only = ["team"]
        judge = true
        [tables]
        Mine = "SELECT count(*) / 4 AS case_rate FROM cases WHERE run = $run AND study = $study"
        Broken = "SELECT nonsense"
        """
    )
    result = bench.evaluate(thresholds={"write": 0.95})
    scores = {
        (row["arm"], row["question"], row["label_set"]): (row["correct"], row["errors"], row["n"])
        for row in result.accuracy
    }
    assert scores == {
        ("a", "team", "gold"): (1, 0, 1),
        ("a", "team", "opus"): (1, 0, 2),
        ("a", "urgent", "gold"): (1, 0, 1),
        ("b", "team", "gold"): (0, 0, 1),
        ("b", "team", "opus"): (1, 0, 2),
        ("b", "urgent", "gold"): (0, 1, 1),
    }
    [row, *_] = result.sql("FROM decisions WHERE run = $run AND arm = 'a' AND question = 'team'")
    assert row["measures"] == {"lowest_probability": 0.9, "lowest_confidence": 1.0}
    assert (row["reason"], row["threshold"]) == ("under_threshold", 0.95)
    assert (row["details"], row["facts"]) == ('{"write":0.95}', '{"read":{"n":1}}')
    assert column(result, "p_yes", "AND arm = 'a' AND question = 'urgent'") == [0.9, 0.9]
    assert len(bench.mock.requests) == 2
    assert all(text in str(result) for text in ("50.0%", "The table 'Broken' failed"))


def test_an_arm_can_build_its_options_for_each_case_inside_a_running_loop(bench):
    async def pick(ctx, case):
        return await ctx.ask("mock", state="?", questions={"ref": Choice("Which?", case["refs"])})

    async def notebook_cell():
        return bench.evaluate(arms=pick)

    rows = [{"refs": ["e1", "e2"], "ref": ["e2", "e1"]}, {"refs": ["e7", "e9"], "ref": "e9"}]
    bench.write("cases.jsonl", "\n".join(map(json.dumps, rows)))
    bench.write(
        "study.toml",
        'cases = { file = "cases.jsonl", state = ["refs"] }\n'
        'questions.ref = { open = true, label = "ref" }',
    )
    assert column(asyncio.run(notebook_cell()), "correct") == [True, False]


def test_an_invalid_reply_is_an_error_with_its_reason(bench):
    numbered(bench, 2)
    bench.mock.respond = lambda request: Response({"model": "jev-1.14.0", "answers": {}})
    result = bench.evaluate(**QUICK, arms=["mock", "keywords"])
    assert column(result, "reason") == ["no_match"] * 2 + ["invalid_reply"] * 2
    assert "matched the words of the options themselves" in str(result)


def test_a_baseline_answers_a_score_whose_levels_are_numbers(bench):
    bench.write("cases.csv", "body,stars\nawful,1\nfine,2\nsuperb,3\n")
    bench.study(
        "[arms.keywords]\nrules = { 1 = ['awful'], 2 = ['fine'], 3 = ['superb'] }",
        questions="[questions.stars]\nkind = 'score'\ninstructions = '?'\n"
        "levels = ['1', '2', '3']\nlabel = 'stars'",
    )
    assert column(bench.evaluate(), "[answer, label]") == [["0", "0"], ["1", "1"], ["2", "2"]]
