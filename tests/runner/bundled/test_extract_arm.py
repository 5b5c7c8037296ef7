from datetime import date

import pytest

from runner import Answer, Case
from specs.decision import answer_text
from tests.scripted import ScriptedContext, study_cases, study_function

pytestmark = pytest.mark.anyio

CASES = study_cases("browser-extract")


def value(returned, confidence=0.99, **details):
    return Answer("field", returned, confidence=confidence, details=details)


async def extract(case_id, script):
    row = CASES[case_id]
    ctx = ScriptedContext(script)
    state = {"page": row["page"], "fields": row["fields"]}
    case = Case(case_id, state, model="m", thresholds={"extract": 0.8, "null": 0.4})
    arm = study_function("browser-extract", "arms.py:extract")
    decision = await arm(ctx, case, reference_date="2026-10-23")
    (request,) = ctx.requests
    return decision, {pick["fact"]: pick for pick in decision.details["picks"]}, request


def span(text, state):
    return [state.index(text), state.index(text) + len(text)]


def test_there_are_14_pages_and_30_fields():
    assert (len(CASES), sum(len(case["fields"]) for case in CASES.values())) == (14, 30)


@pytest.mark.parametrize("case_id", CASES)
async def test_the_true_values_give_the_label_and_map_to_the_labelled_sources(case_id):
    row = CASES[case_id]

    def truthful(name, request):
        truth = row["truth"][name]
        if name not in row["sources"]:
            return value(truth)
        if isinstance(truth, list):
            return value(truth, spans=[span(item, request.state) for item in truth])
        return value(truth, span=span(truth, request.state))

    decision, picks, _ = await extract(case_id, truthful)
    assert answer_text(decision.answer) == answer_text(row["truth"])
    assert {name: p["source"] for name, p in picks.items() if p["source"]} == row["sources"]


async def test_the_page_is_one_string_and_goes_with_the_reference_date():
    _, _, request = await extract("emoji", lambda *_: value(None))
    assert request.state.splitlines() == [
        "🎟️ You're going!",
        "🎉🎭 Booking reference TK-7730",
        "Doors open at 7.15 pm.",
        'button "Show tickets"',
    ]
    assert request.reference_date == date(2026, 10, 23)


@pytest.mark.parametrize(
    ("given", "source"),
    [([38, 45], "r1"), ([41, 48], None), ([37, 44], None), ([900, 907], None), (None, None)],
    ids=["code points", "UTF-16 units", "one short", "past the end", "no span"],
)
async def test_a_span_after_emoji_names_a_source_only_where_the_value_is(given, source):
    answers = {"reference": value("TK-7730", span=given), "doors": value(None)}
    _, picks, _ = await extract("emoji", lambda name, _: answers[name])
    assert picks["reference"]["source"] == source


async def test_a_doubtful_value_is_withheld_and_kept_as_a_guess():
    answers = {"reference": value("TK-7730", 0.79), "doors": value("19:15:42", 0.8)}
    decision, picks, _ = await extract("emoji", lambda name, _: answers[name])
    assert decision.answer == {"reference": None, "doors": "19:15:00"}
    assert (decision.review, picks["reference"]["answer"]) == ("withheld", "TK-7730")


async def test_an_empty_list_is_null_and_under_no_threshold_key():
    _, picks, _ = await extract("lists", lambda *_: value([]))
    assert {(p["answer"], p["threshold_key"], p["acted"]) for p in picks.values()} == {
        (None, None, False)
    }
