import random
from collections import Counter
from statistics import mean, median

import httpx
import orjson
import pytest

from runner.simulator.launch import SimulatorOptions, serve
from tests.runner.simulator.samples import (
    BODIES,
    CHAT,
    CLAIRIC,
    CLEF,
    HEADERS,
    MESSAGES,
    QUESTIONS,
    STATE,
    SYSTEM_ONE,
    WORKERS_AI,
    closed,
    post,
    reply,
    turn,
)

MIDDLING = ["C3", "D3", "E3", "F4", "C5", "E6"]
LETTER = (
    "Order A-104 was delivered on 3 December at 4:30 PM. The lid is cracked.\n"
    "I paid 4,200 yen. The box stood outside for 90 minutes.\n"
    "Colour: dark green"
)


def position(number, moves, **extra):
    state = {"current_player": "B", "legal_moves": moves, "move_number": number} | extra
    move = {"type": "choice", "instructions": "Move?", "criteria": dict.fromkeys(moves)}
    return {"state": state, "questions": {"move": move}}


def picks(service, moves, **extra):
    """300 answers, each with the moves in the order sent."""
    rng = random.Random(1)
    orders = [rng.sample(moves, len(moves)) for _ in range(300)]
    return [
        (order, reply(service, SYSTEM_ONE, **position(at, order, **extra))["answers"]["move"])
        for at, order in enumerate(orders)
    ]


def test_jev_and_clef_each_use_their_own_rounding_and_confidence(service):
    for number in range(50):
        state = f"letter {number}"
        jev = reply(service, SYSTEM_ONE, state=state)["answers"]
        p = list(jev["wish"]["probabilities"].values())
        assert p == [round(value, 2) for value in p]
        assert sum(p) == pytest.approx(1, abs=0.015)
        assert jev["wish"]["probabilities"][jev["wish"]["choice"]] == max(p)
        assert jev["wish"]["confidence"] == pytest.approx((3 * max(p) - 1) / 2, abs=0.013)
        p = list(jev["damage"]["probabilities"].values())
        distance = sum(value * abs(at - p.index(max(p))) for at, value in enumerate(p))
        assert jev["damage"]["score"] == pytest.approx(p[1] + 2 * p[2], abs=0.021)
        assert jev["damage"]["confidence"] == pytest.approx(1 - distance * 1.5, abs=0.03)
        clef = reply(service, CLEF, state=state)["answers"]
        for answer in (clef["wish"], clef["damage"]):
            squares = sum(value**2 for value in answer["probabilities"].values())
            assert answer["confidence"] == pytest.approx((3 * squares - 1) / 2, abs=4e-4)


@pytest.mark.parametrize(
    ("path", "asked", "served", "id_header"),
    [
        (SYSTEM_ONE, "jev-latest", "jev-1.14.0", "x-typesafe-request-id"),
        (SYSTEM_ONE, "jev-1.13.0", "jev-1.13.0", "x-typesafe-request-id"),
        (f"{WORKERS_AI}clef-omni", "clef-omni", "clef-omni", "cf-ai-req-id"),
        ("/accounts/a/ai/run/@cf/cloudflare/clef-flash", "clef-flash", "clef-flash", "cf-ray"),
        (CLAIRIC, "clairic", "clairic-27b", "cf-ai-req-id"),
        (MESSAGES, "claude-haiku-5-5", "claude-haiku-5-5", "request-id"),
        (CHAT, "llama3:8b", "llama3:8b", "x-request-id"),
    ],
)
def test_a_reply_names_its_model_its_request_and_the_simulator(
    service, path, asked, served, id_header
):
    first, second = (post(service, path, model=asked).headers for _ in range(2))
    assert reply(service, path, model=asked)["model"] == served
    assert first[id_header] != second[id_header]
    assert first["x-simulated"] == "1"


def test_answers_are_the_same_in_another_process_with_another_seed_and_order(service):
    with (
        serve(SimulatorOptions(time_scale=1e4, rpm=0, seed=9)) as url,
        httpx.Client(base_url=url) as client,
    ):
        for path, body in reversed(BODIES.items()):
            there = client.post(path, headers=HEADERS, content=orjson.dumps(body))
            assert there.content == post(service, path).body


def test_an_answer_does_not_depend_on_the_other_questions(service):
    together = reply(service, SYSTEM_ONE)["answers"]
    for name, question in QUESTIONS.items():
        assert (
            reply(service, SYSTEM_ONE, questions={"q": question})["answers"]["q"] == together[name]
        )


def test_othello_moves_vary_lean_to_the_first_and_spread_in_confidence(service):
    answers = picks(service, MIDDLING)
    assert {answer["choice"] for _, answer in answers} == set(MIDDLING)
    assert 0.2 < mean(answer["choice"] == order[0] for order, answer in answers) < 0.4
    assert 0.25 < mean(answer["confidence"] >= 0.5 for _, answer in answers) < 0.75


def test_good_squares_and_good_checks_are_preferred(service):
    by_square = Counter(answer["choice"] for _, answer in picks(service, ["A1", "B2", "D3"]))
    assert by_square["A1"] > by_square["D3"] > by_square["B2"]
    checks = {"C3": {"gives_corner": True}, "D3": {"quiet": True}, "E3": {"quiet": False}}
    by_checks = Counter(a["choice"] for _, a in picks(service, list(checks), checks=checks))
    assert by_checks["D3"] > by_checks["E3"] > by_checks["C3"]


def test_questions_about_named_squares_are_answered_from_the_square(service):
    questions = {
        move: {"type": "noul", "instructions": {"move": move, "question": "Is it a corner?"}}
        for move in ("H8", "D3")
    }
    state = position(1, ["H8", "D3"])["state"]
    answers = reply(service, SYSTEM_ONE, state=state, questions=questions)["answers"]
    assert answers["H8"]["noul"] > 0.5 > answers["D3"]["noul"]


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("My cards never arrived", "card_arrival"),
        ({"subject": "Help", "body": ["the PIN is locked"]}, "access"),
        ("商品を返金してください", "money"),
    ],
)
def test_text_goes_to_the_option_that_shares_its_words(service, state, expected):
    criteria = {"other": None, "card_arrival": None, "access": "locked PIN", "money": "返金の依頼"}
    questions = {"q": {"type": "choice", "criteria": criteria}}
    answers = reply(service, SYSTEM_ONE, state=state, questions=questions)["answers"]
    assert answers["q"]["choice"] == expected


def extracted(service, state, **fields):
    return reply(service, CLAIRIC, state=state, fields=fields, reference_date="2031-12-10")[
        "answers"
    ]


def test_clairic_extracts_typed_values_with_spans_and_nulls(service):
    answers = extracted(
        service,
        LETTER,
        order_id={"type": "text"},
        colour={"type": "text"},
        paid={"type": "number", "integer": True},
        delivered={"type": "date"},
        delivered_at={"type": "datetime"},
        outside={"type": "duration", "unit": "hours"},
        cracked={"type": "boolean"},
        part={"type": "enum", "enum": ["handle", "lid"]},
        damage={"type": "list", "items": "text", "instructions": "What is cracked"},
        box={"type": "object", "properties": {"colour": {"type": "text"}}},
        weight={"type": "estimate", "min": 0, "max": 10},
        coupon={"type": "text"},
        returned={"type": "date"},
        discount={"type": "number", "nullable": False},
    )
    assert {name: answer["value"] for name, answer in answers.items()} == {
        "order_id": "A-104",
        "colour": "dark green",
        "paid": 4200,
        "delivered": "2031-12-03",
        "delivered_at": "2031-12-03T16:30:00",
        "outside": 1.5,
        "cracked": True,
        "part": "lid",
        "damage": ["The lid is cracked"],
        "box": {"colour": "dark green"},
        "weight": 5,
        "coupon": None,
        "returned": None,
        "discount": 0,
    }
    assert LETTER[slice(*answers["order_id"]["span"])] == "A-104"
    assert LETTER[slice(*answers["damage"]["spans"][0])] == "The lid is cracked"
    assert answers["returned"]["p_null"] > 0.5 > answers["delivered"]["p_null"]
    assert answers["coupon"]["confidence"] > 0.5


@pytest.mark.parametrize(
    ("state", "name", "kind", "expected"),
    [
        ('{"item": "kettle", "price": 19.5}', "price", "number", 19.5),
        ('{"item":"kettle","price":19.5}', "item", "text", "kettle"),
        ("Shipped Feb 30, then shipped on March 2, 2026", "shipped", "date", "2026-03-02"),
        ("商品は11月5日に到着しました。", "到着", "date", "2031-11-05"),
        ("代金は3980円でした。", "代金", "number", 3980),
    ],
)
def test_extraction_reads_json_and_japanese(service, state, name, kind, expected):
    answers = extracted(service, state, f={"type": kind, "instructions": name})
    assert answers["f"]["value"] == expected


def llm_text(service, path, **changes):
    document = reply(service, path, **changes)
    if path == CHAT:
        return document["choices"][0]["message"]["content"]
    return document["content"][-1]["text"]


@pytest.mark.parametrize("path", [MESSAGES, CHAT])
def test_an_llm_answers_typed_questions_with_plain_values(service, path):
    bought = {"type": "field", "field": {"type": "date"}, "instructions": "When bought"}
    prompt = {
        "state": {"email": STATE, "bought": "May 4"},
        "questions": QUESTIONS | {"day": bought},
        "reference_date": "2030-06-01",
    }
    answers = orjson.loads(llm_text(service, path, messages=turn(prompt)))
    assert answers == {"wish": "refund", "broken": True, "damage": 2, "day": "2030-05-04"}


def test_another_program_gets_an_instance_of_its_schema(service):
    schema = closed(
        wish={"enum": ["exchange", "refund"]},
        count={"type": "integer", "minimum": 4, "maximum": 6},
        above={"type": "number", "exclusiveMinimum": 7, "multipleOf": 5},
        days={"type": "array", "minItems": 2, "items": {"type": "string", "format": "date"}},
        code={"type": "string", "maxLength": 3},
        version={"const": 2},
    )
    wanted = {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}
    assert orjson.loads(llm_text(service, CHAT, response_format=wanted)) == {
        "wish": "refund",
        "count": 5,
        "above": 10,
        "days": ["2026-01-01"] * 2,
        "code": "sim",
        "version": 2,
    }


def test_a_small_output_cap_ends_the_reply_before_its_text(service):
    message = reply(service, MESSAGES, max_tokens=5)
    assert (message["stop_reason"], message["usage"]["output_tokens"]) == ("max_tokens", 5)
    assert [block["type"] for block in message["content"]] == ["thinking"]
    assert reply(service, CHAT, max_tokens=2)["choices"][0]["finish_reason"] == "length"


def test_latencies_average_the_published_ones_with_a_spread(service):
    def delays(path, make):
        return sorted(post(service, path, **make(number)).delay_s for number in range(600))

    def letter(number):
        return {"state": f"letter {number}", "questions": QUESTIONS}

    haiku = delays(MESSAGES, lambda number: {"messages": turn(position(number, MIDDLING))})
    assert mean(haiku) == pytest.approx(6.85, rel=0.07)
    assert haiku[570] > 1.5 * median(haiku)
    on_text = delays(MESSAGES, lambda number: {"messages": turn(letter(number))})
    assert mean(on_text) == pytest.approx(3.0, rel=0.07)
    assert mean(delays(SYSTEM_ONE, letter)) == pytest.approx(0.19, rel=0.07)
    assert median(delays(CLEF, letter)) == pytest.approx(0.33, rel=0.07)
