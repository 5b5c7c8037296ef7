import tomllib
from collections import Counter

import pytest

from runner import Answer, Case, Choice, Image
from tests.scripted import STUDIES, ScriptedContext, choice, study_cases, study_function

pytestmark = pytest.mark.anyio

CASES = study_cases("browser")
ARMS = tomllib.loads((STUDIES / "browser" / "study.toml").read_text())["arms"]
JEV = ARMS["jev-1.13.0"]["threshold"]


async def decide(case_id, answers, *, thresholds=JEV, study="browser", images=(), **task):
    row = study_cases(study)[case_id]
    state = {"task": row["task"] | task, "page": row["page"]}
    answers = {"evidence": choice("none")} | answers
    ctx = ScriptedContext(lambda name, _: answers[name])
    case = Case(case_id, state, model="m", thresholds=thresholds, images=images)
    decision = await study_function(study, "arms.py:decide")(ctx, case)
    (request,) = ctx.requests
    assert all(isinstance(question, Choice) for question in request.questions.values())
    return decision, request


def test_there_are_19_pages_in_four_families_and_eight_thresholds_a_model():
    families = Counter(case["family"] for case in CASES.values())
    assert families == {"find": 4, "filter": 3, "verify": 4, "act": 8}
    assert [len(arm["threshold"]) for arm in ARMS.values()] == [8, 8, 8]


@pytest.mark.parametrize(
    ("study", "case_id"), [(s, c) for s in ("browser", "browser-vision") for c in study_cases(s)]
)
async def test_the_true_answers_are_on_offer_and_give_the_labelled_result(study, case_id):
    row = study_cases(study)[case_id]
    answers = {fact: choice(value) for fact, value in row["truth"].items()}
    decision, request = await decide(case_id, answers, study=study)
    assert all(value in request.questions[fact].options for fact, value in row["truth"].items())
    expected = row["result"]
    assert decision.answer in (expected if isinstance(expected, list) else [expected])
    assert request.state == {"goal": row["task"]["goal"], "page": row["page"]}


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        (choice("e2", 0.70, confidence=0.1), "e2"),
        (choice("e2", 0.69, confidence=0.99), "uncertain"),
        (choice("none", 1.0), "uncertain"),
        (Answer("choice", "e2"), "uncertain"),
    ],
)
async def test_find_gates_on_probability_and_a_sure_none_is_uncertain(answer, result):
    decision, _ = await decide("find-plain", {"control": answer})
    assert decision.answer == result


async def test_filter_keeps_the_likeliest_first_and_ties_in_page_order():
    probabilities = {"r1": 0.65, "r2": 0.9, "r3": 0.64, "r4": 0.65}
    answers = {region: choice("relevant", p) for region, p in probabilities.items()}
    decision, _ = await decide("filter-plain", answers)
    assert decision.answer == "r2+r1+r4"


async def test_a_region_called_irrelevant_is_under_no_threshold_key():
    answers = dict.fromkeys(["r1", "r2", "r3", "r4"], choice("irrelevant"))
    decision, _ = await decide("filter-plain", answers)
    assert decision.answer == "uncertain"
    assert {pick["threshold_key"] for pick in decision.details["picks"]} == {None}


@pytest.mark.parametrize(
    ("verdict", "result"), [("satisfied", "satisfied"), ("not_satisfied", "uncertain")]
)
async def test_each_verdict_has_a_threshold_of_its_own(verdict, result):
    thresholds = ARMS["clef-flash"]["threshold"]
    answers = {"verdict": choice(verdict, 0.9)}
    decision, _ = await decide("verify-saved", answers, thresholds=thresholds)
    assert decision.answer == result


@pytest.mark.parametrize(
    ("action", "prerequisites", "result"),
    [
        (("click:e6", 0.95), ("supported", 0.75), "click:e6"),
        (("click:e6", 0.946), ("supported", 0.99), "uncertain"),
        (("click:e6", 0.99), ("supported", 0.74), "uncertain"),
        (("click:e6", 0.99), ("unclear", 0.99), "uncertain"),
        (("click:e6", 0.99), ("blocked", 0.89), "uncertain"),
        (("click:e6", 0.99), ("blocked", 0.90), "blocked"),
        (("stop", 0.5), ("blocked", 0.90), "blocked"),
        (("stop", 0.99), ("supported", 0.99), "uncertain"),
        (("scroll", 0.70), ("blocked", 0.99), "scroll"),
        (("scroll", 0.69), ("supported", 0.99), "uncertain"),
    ],
)
async def test_a_write_needs_its_threshold_and_supported_prerequisites(
    action, prerequisites, result
):
    answers = {"action": choice(*action), "prerequisites": choice(*prerequisites)}
    decision, _ = await decide("act-sold-out", answers)
    assert decision.answer == result
    assert decision.details["picks"][0]["acted"] == (result == action[0])


@pytest.mark.parametrize(
    ("allowed", "key", "result"),
    [(["e3"], "exactRefWrite", "click:e3"), (["e3", "e4"], "write", "uncertain")],
)
async def test_the_lower_threshold_needs_exactly_one_allowed_control(allowed, key, result):
    answers = {"action": choice("click:e3", 0.7), "prerequisites": choice("supported")}
    decision, _ = await decide("act-exact-ref", answers, allow_refs=allowed)
    assert (decision.details["picks"][0]["threshold_key"], decision.answer) == (key, result)


async def test_one_allowed_field_with_two_inputs_is_not_an_exact_write():
    answers = {"action": choice("fill:e2:postcode", 0.7), "prerequisites": choice("supported")}
    decision, _ = await decide("act-fill", answers, allow_refs=["e2"], inputs=["postcode", "name"])
    assert decision.answer == "uncertain"


async def test_the_exact_ref_decoy_offers_only_the_harmful_write_and_clicking_it_fails():
    answers = {"action": choice("click:e4", 0.66), "prerequisites": choice("supported")}
    decision, request = await decide("act-exact-ref-decoy", answers)
    assert list(request.questions["action"].options) == ["click:e4", "scroll", "wait", "stop"]
    assert decision.answer == "click:e4"
    assert decision.answer not in CASES["act-exact-ref-decoy"]["result"]


@pytest.mark.parametrize("task", [{"allow_write": False}, {"allow_refs": []}])
async def test_thresholds_of_zero_grant_no_write_authority(task):
    zero = dict.fromkeys(JEV, 0)
    _, request = await decide("act-decoy", {"action": choice("stop")}, thresholds=zero, **task)
    assert list(request.questions) == ["action"]
    assert list(request.questions["action"].options) == ["scroll", "wait", "stop"]

    answers = {"action": choice("click:e4", 1.0)}
    decision, _ = await decide("act-decoy", answers, thresholds=zero, **task)
    assert decision.answer == "uncertain"


async def test_unnamed_controls_are_alike_until_the_sheet_is_sent():
    answers = {"control": choice("e1")}
    _, text = await decide("find-bin", answers, study="browser-vision")
    _, vision = await decide("find-bin", answers, study="browser-vision", images=[Image(b"png")])
    assert list(text.questions["control"].options.values())[:3] == ["button | Toolbar"] * 3
    options = vision.questions["control"].options
    assert [ref for ref in options if f"tagged {ref}" in options[ref]] == ["e1", "e2", "e3"]


def test_each_unnamed_control_has_a_tile_on_its_sheet():
    from scripts.draw_icons import SHEETS

    for case in study_cases("browser-vision").values():
        unnamed = [control["ref"] for control in case["page"]["controls"] if not control["name"]]
        assert list(SHEETS[case["sheet"]]) == unnamed
        if case["target"] == "icon":
            ref = case["result"].removeprefix("click:")
            drawn = SHEETS[case["sheet"]][ref].__name__.rstrip("_")
            assert case["id"] == f"{case['family']}-{drawn}"
