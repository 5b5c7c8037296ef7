import copy
from collections import Counter, defaultdict

import pytest

from runner import Answer, CallFailed, Case, Noul
from tests.scripted import ScriptedContext, choice, noul, study_cases, study_function

pytestmark = pytest.mark.anyio

PLANS = study_cases("triage-plans")


async def accept(plan, script=lambda *_: noul(0.1), **thresholds):
    ctx = ScriptedContext(script)
    case = Case("plan", plan, model="m", thresholds=defaultdict(lambda: 0.7, thresholds))
    return await study_function("triage-plans", "arms.py:accept")(ctx, case), ctx.requests


@pytest.mark.parametrize(("ready", "tier"), [(0.9, "hard"), (0.1, "needs_planning")])
async def test_the_rubric_reads_not_ready_as_planning(ready, tier):
    answers = {"effort": choice("hard"), "ready": noul(ready)}
    arm = study_function("triage", "arms.py:own_rubric")
    decision = await arm(ScriptedContext(lambda name, _: answers[name]), Case("1", "", model="m"))
    assert decision.answer == tier


async def test_each_probe_flags_at_its_own_threshold():
    answers = {"a": noul(0.6), "b": noul(0.6), "c": Answer("noul", True)}
    case = Case(
        "1",
        "",
        questions=dict.fromkeys(answers, Noul("?")),
        model="m",
        thresholds={"flag_a": 0.6, "flag_b": 0.61, "flag_c": 0.7},
    )
    arm = study_function("triage", "arms.py:probes")
    decisions = await arm(ScriptedContext(lambda name, _: answers[name]), case)
    assert [(d.answer, d.p_yes) for d in decisions.values()] == [
        (True, 0.6),
        (False, 0.6),
        (True, None),
    ]


async def test_a_sound_plan_is_probed_at_each_leaf_edge_and_family_and_accepted():
    decisions, requests = await accept(PLANS["waitlist"]["plan"])
    assert (decisions["verdict"].answer, decisions["failed"].answer) == ("accept", "none")
    assert Counter(request.step for request in requests) == {"node": 3, "edge": 4, "family": 2}
    assert all(list(r.state) == ["parent", "child"] for r in requests if r.step == "edge")


async def test_the_gate_names_each_failed_dimension_and_where():
    def script(dimension, request):
        if dimension == "weak_oracle" and request.state["id"] == "offer":
            return noul(0.7)
        if dimension == "loses_intent" and "Show Join" in request.state["child"]:
            return noul(0.55)
        return noul(0.45 if dimension == "loses_intent" else 0.69)

    decisions, _ = await accept(PLANS["waitlist"]["plan"], script, loses_intent=0.5)
    assert decisions["verdict"].answer == "revise"
    assert decisions["failed"].answer == "loses_intent+weak_oracle"
    assert decisions["verdict"].details["faults"] == [
        {"dimension": "loses_intent", "where": "join > button"},
        {"dimension": "weak_oracle", "where": "offer"},
    ]


@pytest.mark.parametrize(
    ("node", "change", "failed"),
    [
        (1, {"after": ["send"]}, "dependency_cycle"),
        (1, {"after": ["receipts"]}, "dependency_cycle"),
        (0, {"parent": "pdf"}, "dependency_cycle+not_one_root"),
        (2, {"parent": None}, "not_one_root"),
        (2, {"after": ["missing"]}, "unknown_node"),
        (2, {"id": "pdf", "after": []}, "duplicate_id"),
        (0, {"intent": ""}, "no_intent"),
        (2, {"oracle": None}, "no_oracle"),
        (2, {"touches": ["billing-secrets/key"]}, "authority"),
        (2, {"touches": ["billing/../infra/key"]}, "authority"),
    ],
)
async def test_code_rejects_a_malformed_plan_without_asking(node, change, failed):
    plan = copy.deepcopy(PLANS["receipts"]["plan"])
    plan["nodes"][node] |= change
    decisions, requests = await accept(plan)
    assert (decisions["verdict"].answer, decisions["failed"].answer) == ("revise", failed)
    assert requests == []


async def test_only_the_plans_labelled_as_malformed_fail_the_structural_checks():
    failed = {name: (await accept(row["plan"]))[0]["failed"].answer for name, row in PLANS.items()}
    assert {name: found for name, found in failed.items() if found != "none"} == {
        name: PLANS[name]["failed"] for name in ("sign-in", "reporting")
    }


async def test_a_failed_probe_never_passes_a_plan():
    def fail(*_):
        raise CallFailed("error", "no reply")

    with pytest.raises(CallFailed):
        await accept(PLANS["receipts"]["plan"], fail)
