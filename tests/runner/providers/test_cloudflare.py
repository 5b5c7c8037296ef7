import re
from datetime import date

import orjson
import pytest

from runner.providers.base import Reply
from specs.errors import BadRequest
from specs.questions import Choice, Field, Image, Noul, Request, Score
from tests.runner.providers.wire import (
    PNG,
    REQUEST,
    VALUES,
    clairic_reply,
    decode,
    enveloped,
    provider,
    sent,
    systemone_reply,
    values,
)
from tests.support import shared_data


def extract(field, **answer):
    return decode("clairic", clairic_reply(f=answer), request=Request("x", {"f": field}))


def test_clef_takes_ten_moves_of_seven_checks_in_two_requests():
    request = Request("x", {f"q{n}": Noul("Is it so?") for n in range(70)})
    assert [len(part.questions) for part in provider("clef").split(request)] == [64, 6]


@pytest.mark.parametrize(
    ("name", "rule"), [("clef", r"[\w.-]{1,100}"), ("clairic", r"[A-Za-z_][\w.-]{0,63}")]
)
def test_ids_that_break_the_rule_are_replaced_on_the_wire_only(name, rule):
    ids = ["is it?", "q0_is_it_", "返金", "x" * 101, "9 lives", "fine\n"]
    request = Request("x", {each: Noul("Is it so?") for each in ids})
    body = sent(name, request)
    wire_ids = list(body.get("questions") or body["fields"])
    assert len(wire_ids) == len(ids)
    assert all(re.fullmatch(rule, each, re.ASCII) for each in wire_ids)
    answers = {each: {"noul": n % 2, "value": n % 2 == 1} for n, each in enumerate(wire_ids)}
    reading = decode(name, enveloped(systemone_reply(**answers)), request=request)
    assert values(reading) == {each: n % 2 == 1 for n, each in enumerate(ids)}


def test_clef_needs_two_options_and_some_instructions():
    for question in (Choice("Which?", ["only"]), Score("How much?", ["only"])):
        with pytest.raises(BadRequest, match="clef takes 2 to"):
            sent("clef", Request("x", {"q": question}))
    body = sent("clef", Request("x", {"q": Choice(None, ["a", "b"])}))
    assert body["questions"]["q"]["instructions"]


@pytest.mark.parametrize("name", ["clef", "clairic"])
def test_images_go_as_data_urls_within_their_limits(name):
    (url,) = sent(name, Request("x", REQUEST.questions, [PNG]))["images"]
    assert url.startswith("data:image/png;base64,iVBORw0KGgo")
    large, huge = Image(PNG.data + bytes(3 * 2**20)), Image(PNG.data + bytes(4 * 2**20))
    for images in ([PNG] * 5, [large] * 3, [huge]):
        with pytest.raises(BadRequest, match="4 images at most"):
            sent(name, Request("x", REQUEST.questions, images))


def test_a_prompt_that_fills_the_context_is_flagged():
    reply = enveloped(systemone_reply() | {"usage": {"input_tokens": 24_500}})
    assert decode("clef-flash", reply).answers["wish"].flags == ("context_full",)
    assert decode("clef", reply).answers["wish"].flags == ()


def test_the_request_id_falls_back_to_the_ray():
    assert decode("clef", {}, status=401, headers={"cf-ray": "ray"}).request_id == "ray"


def test_jev_through_cloudflare_is_wrapped_twice(configured, monkeypatch):
    monkeypatch.setenv("CLOUDFLARE_API_TOKEN", "not-real")
    monkeypatch.setenv("CLOUDFLARE_ACCOUNT_ID", "abc")
    opened = configured("mine", '[mine]\nprovider = "cloudflare"\nid = "typesafe/jev"')
    body = orjson.loads(opened.encode(REQUEST))
    assert opened.url.endswith("/accounts/abc/ai/run")
    assert (body["model"], list(body["input"])) == ("typesafe/jev", ["state", "questions"])
    reply = enveloped({"state": "Completed", "result": systemone_reply()})
    assert values(opened.decode(REQUEST, Reply(200, {}, orjson.dumps(reply)))) == VALUES


def test_clairic_is_asked_decisions_as_fields():
    body = sent("clairic")
    assert orjson.loads(body["state"]) == REQUEST.state
    assert "reference_date" not in body
    assert body["fields"] == {
        "wish": {
            "type": "enum",
            "enum": ["repair", "refund", "exchange"],
            "nullable": False,
            "instructions": "What is wanted?\nrepair: mend it",
        },
        "hurt": {
            "type": "boolean",
            "nullable": False,
            "instructions": "Was anyone hurt?\ntrue: an injury is named",
        },
        "mood": {
            "type": "enum",
            "enum": ["calm", "annoyed", "furious"],
            "nullable": False,
            "instructions": "How upset is the writer?",
        },
    }
    hurt = decode("clairic", clairic_reply()).answers["hurt"]
    assert (hurt.value, hurt.probability, hurt.noul) == (False, 0.8, 0.2)


def test_levels_that_are_not_distinct_words_are_numbered():
    request = Request("x", {"f": Score(None, [{"stars": 1}, "good"])})
    field = sent("clairic", request)["fields"]["f"]
    assert (field["enum"], field["instructions"]) == (["0", "1"], '0: {"stars":1}\n1: good')
    assert values(decode("clairic", clairic_reply(f={"value": "1"}), request=request)) == {"f": 1}


@pytest.mark.parametrize("sample", ["clairic-present", "clairic-absent"])
def test_a_recorded_preview_exchange_is_reproduced_and_read(sample):
    recorded = orjson.loads(shared_data("wire-samples", f"{sample}.json").read_bytes())
    asked, answered = recorded["request"], recorded["response"]["result"]["answers"]
    fields = {}
    for name, spec in asked["fields"].items():
        options = dict(spec)
        fields[name] = Field(options.pop("type"), options.pop("instructions"), options)
    day = asked.get("reference_date")
    request = Request(asked["state"], fields, reference_date=day and date.fromisoformat(day))
    assert sent("clairic", request) == asked
    reading = decode("clairic", recorded["response"], request=request)
    assert values(reading) == {name: answer["value"] for name, answer in answered.items()}
    order = reading.answers["order_id"]
    assert asked["state"][slice(*order.details["span"])] == order.details["guess"]
    assert order.confidence == answered["order_id"]["confidence"]
    assert order.probability > 0.999
    assert reading.cost_usd == pytest.approx(reading.input_tokens * 0.24e-6)


def test_a_current_null_carries_its_own_confidence():
    answer = extract(Field("text"), value=None, valid=True, span=None, confidence=0.99).answers["f"]
    assert (answer.value, answer.probability, answer.flags) == (None, 0.99, ())


def test_a_field_that_the_model_could_not_write_is_flagged_and_a_choice_is_invalid():
    failed = {"value": None, "valid": False, "complete": False, "failure_reason": "length"}
    answer = extract(Field("text"), **failed, confidence=0).answers["f"]
    assert (answer.probability, answer.flags) == (None, ("incomplete", "not_valid"))
    assert answer.details["failure_reason"] == "length"
    assert extract(Choice("Which?", ["a", "b"]), **failed).verdict == "invalid"


def test_null_threshold_is_sent_only_where_it_is_taken():
    fields = {kind: Field(kind, None, {"null_threshold": 0.6}) for kind in ("text", "date")}
    assert sent("clairic", Request("x", fields))["fields"] == {
        "text": {"type": "text"},
        "date": {"type": "date", "null_threshold": 0.6},
    }


@pytest.mark.parametrize("name", ["clairic", "haiku", "openai/local"])
@pytest.mark.parametrize(
    ("field", "cause"),
    [
        (Field("money"), "unknown type 'money'"),
        (Field("number", None, {"units": "JPY"}), "did you mean 'unit'"),
        (Field("list"), "needs the option 'items'"),
        (Field("list", None, {"items": "txt"}), "did you mean 'text'"),
        (Field("enum", None, {"enum": "abc"}), "must be a list"),
        (Field("object", None, {"properties": ["a"]}), "must be a dict"),
    ],
)
def test_a_malformed_field_is_refused(name, field, cause):
    with pytest.raises(BadRequest, match=cause):
        sent(name, Request("x", {"f": field}))
