import gzip
import random

import orjson
import pytest

from runner.simulator.launch import SimulatorOptions
from runner.simulator.service import Service
from runner.simulator.wire import BAD_KEY, MAX_BODY_BYTES
from tests.runner.simulator.samples import (
    BODIES,
    BROKEN,
    CHAT,
    CLAIRIC,
    CLEF,
    DAMAGE,
    HEADERS,
    MESSAGES,
    PNG,
    SYSTEM_ONE,
    WISH,
    WORKERS_AI,
    closed,
    post,
    turn,
)
from tests.support import shared_data

ASSETS = {"<a>": {"type": "image", "format": "png", "data_base64": PNG}}
IMAGE_URL = f"data:image/png;base64,{PNG}"


def asking(question, **changes):
    return {"questions": {"q": question | changes}}


def options(count):
    return dict.fromkeys(map(str, range(count)))


def field(**spec):
    return {"fields": {"f": spec}}


def output(schema):
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


def strict(schema, name="n"):
    named = {"name": name, "strict": True, "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": named}}


def nested(depth):
    return [nested(depth - 1)] if depth else "x"


REFUSED = [
    (SYSTEM_ONE, {"model": "jev-newest"}, 400, "api_usage_error"),
    (SYSTEM_ONE, {"temperature": 0}, 400, "api_usage_error"),
    (SYSTEM_ONE, {"state": None}, 422, '"loc":["body","state"]'),
    (SYSTEM_ONE, {"state": nested(64)}, 400, "64 levels"),
    (SYSTEM_ONE, {"state": "x" * 130_000}, 400, "max_tokens_exceeded"),
    (SYSTEM_ONE, {"questions": {}}, 422, "too_short"),
    (SYSTEM_ONE, asking(WISH, type="rank"), 400, "api_usage_error"),
    (SYSTEM_ONE, asking(WISH, criteria=options(256)), 400, "255 options"),
    (SYSTEM_ONE, asking(WISH, criteria=["a"]), 422, '"q","criteria"'),
    (SYSTEM_ONE, asking(DAMAGE, criteria=["a"] * 11), 400, "10 levels"),
    (SYSTEM_ONE, asking(BROKEN, instructions=None), 422, "instructions"),
    (SYSTEM_ONE, {"assets": ASSETS}, 400, "Danger-Zone-Images"),
    (CLEF, {"model": "clef-flash"}, 400, "5006"),
    (CLEF, {"questions": dict.fromkeys(options(65), BROKEN)}, 422, "5012"),
    (CLEF, {"questions": {"a b": BROKEN}}, 422, "5012"),
    (CLEF, asking(WISH, criteria=options(1)), 422, "5012"),
    (CLEF, asking(DAMAGE, criteria=["a"]), 422, "5012"),
    (CLEF, asking(WISH, instructions=""), 422, "5012"),
    (CLEF, {"images": [IMAGE_URL] * 5}, 400, "5006"),
    (CLEF, {"images": ["https://example.com/a.png"]}, 400, "5004"),
    (CLEF, {"images": [{"content_type": "image/jpeg", "base64": PNG}]}, 400, "5004"),
    (f"{WORKERS_AI}clef-flash", {"model": "clef-flash", "state": "x" * 100_000}, 413, "5021"),
    (f"{WORKERS_AI}clef-max", {"model": "clef-max"}, 400, "5007"),
    (CLAIRIC, {"state": {"a": 1}}, 400, "5006"),
    (CLAIRIC, {"state": ""}, 400, "5006"),
    (CLAIRIC, {"reference_date": "yesterday"}, 400, "5006"),
    (CLAIRIC, {"fields": {"1st": {"type": "text"}}}, 422, "3030"),
    (CLAIRIC, field(type="text", null_threshold=0.5), 422, "3030"),
    (CLAIRIC, field(type="list"), 422, "needs items"),
    (CLAIRIC, field(type="number", decimals=7), 422, "3030"),
    (CLAIRIC, field(type="duration", unit="fortnights"), 422, "3030"),
    (CLAIRIC, field(type="estimate", min=5, max=1), 422, "3030"),
    (CLAIRIC, field(type="object", properties={"a": {"type": "date"}}), 422, "3030"),
    (MESSAGES, {"max_tokens": 0}, 400, "max_tokens"),
    (MESSAGES, {"temperature": 1}, 400, "temperature"),
    (MESSAGES, {"thinking": {"type": "enabled", "budget_tokens": 2000}}, 400, "thinking"),
    (MESSAGES, {"thinking": {"type": "disabled"}, "output_config": {"effort": "max"}}, 400, "max"),
    (MESSAGES, {"messages": [*turn("a"), {"role": "assistant", "content": "{"}]}, 400, "assistant"),
    (MESSAGES, output({"type": "object"}), 400, "additionalProperties"),
    (MESSAGES, output(closed(a={"type": "integer", "minimum": 0})), 400, "minimum"),
    (MESSAGES, output(closed(a={"type": "array", "minItems": 2})), 400, "minItems"),
    (MESSAGES, output(closed(a={"$ref": "#"})), 400, "recursion"),
    (MESSAGES, output(closed(**{k: {"type": ["null"]} for k in options(17)})), 400, "16 prop"),
    (MESSAGES, output(closed(**{k: {} for k in options(25)}) | {"required": []}), 400, "24 opt"),
    (CHAT, {"messages": []}, 400, "messages"),
    (CHAT, {"top_logprobs": 2}, 400, "logprobs"),
    (CHAT, {"response_format": {"type": "json_schema", "schema": {}}}, 400, "json_schema"),
    (CHAT, strict(closed(), name="a b"), 400, "name"),
    (CHAT, strict(closed(a={}) | {"required": []}), 400, "must be required"),
    (CHAT, strict(closed(a={"enum": list(range(1001))})), 400, "1000 enum"),
    (CHAT, strict(closed(a={"$ref": "#"})), 400, "too large"),
    ("/v1/other", {}, 404, '{"detail":"Not Found"}'),
]


@pytest.mark.parametrize(
    ("path", "changes", "status", "mention"), REFUSED, ids=map(str, range(len(REFUSED)))
)
def test_what_the_real_service_refuses_is_refused(service, path, changes, status, mention):
    response = post(service, path, **changes)
    assert response.status == status
    assert mention in response.body.decode()


@pytest.mark.parametrize(
    ("path", "headers", "changes"),
    [
        (SYSTEM_ONE, {}, {"state": nested(63)}),
        (SYSTEM_ONE, {}, asking(WISH, criteria=options(1))),
        (SYSTEM_ONE, {}, asking(WISH, criteria=options(255))),
        (SYSTEM_ONE, {}, {"questions": dict.fromkeys(options(200), BROKEN)}),
        (SYSTEM_ONE, {"TypeSafe-Danger-Zone-Long-Context": "true"}, {"state": "x" * 400_000}),
        (SYSTEM_ONE, {"TypeSafe-Danger-Zone-Images": "true"}, {"assets": ASSETS}),
        (CLEF, {}, {"questions": dict.fromkeys(options(64), BROKEN)}),
        (CLEF, {}, {"images": [IMAGE_URL, {"content_type": "image/png", "base64": PNG}]}),
        (CLAIRIC, {}, {"state": "", "images": [IMAGE_URL]}),
        (MESSAGES, {"Authorization": "", "X-Api-Key": "k"}, {}),
    ],
)
def test_requests_at_the_edge_of_the_contract_are_answered(service, path, headers, changes):
    assert post(service, path, HEADERS | headers, **changes).status == 200


@pytest.mark.parametrize("path", BODIES)
def test_a_missing_or_bad_key_is_refused(service, path):
    assert post(service, path, HEADERS | {"Authorization": f"Bearer {BAD_KEY}"}).status == 401
    missing = post(service, path, HEADERS | {"Authorization": "Bearer "})
    assert missing.status == (403 if path == SYSTEM_ONE else 401)


@pytest.mark.parametrize("path", BODIES)
@pytest.mark.parametrize("body", [b"", b"{", b"\xef\xbb\xbf{}", b'{"a":NaN}', b"[" * 5000])
def test_a_body_that_is_not_plain_json_is_refused(service, path, body):
    assert service.handle("POST", path, HEADERS, body).status == 400


def test_anthropic_needs_its_version_header(service):
    assert post(service, MESSAGES, {"x-api-key": "k"}).status == 400


def test_system_one_takes_gzip_but_not_a_bomb(service):
    def send(body, encoding="gzip"):
        headers = HEADERS | {"Content-Encoding": encoding}
        return service.handle("POST", SYSTEM_ONE, headers, gzip.compress(body, 1))

    assert send(orjson.dumps(BODIES[SYSTEM_ONE])).body == post(service, SYSTEM_ONE).body
    assert send(bytes(MAX_BODY_BYTES + 1)).status == 413
    assert send(b"{}", "br").status == 415


@pytest.mark.parametrize("name", [b"request", b"other"])
def test_a_form_that_lacks_a_part_is_refused(service, name):
    body = orjson.dumps(BODIES[SYSTEM_ONE] | {"assets": {"<a>": {"type": "image", "part": "a"}}})
    form = b'--b\r\ncontent-disposition: form-data; name="%s"\r\n\r\n%s\r\n--b--' % (name, body)
    headers = HEADERS | {"Content-Type": "multipart/form-data; boundary=b"}
    response = service.handle("POST", SYSTEM_ONE, headers, form)
    assert response.status == 400
    assert b"one part for each asset" in response.body


def test_unlisted_models_are_served_only_on_request(service):
    careful = Service(SimulatorOptions(any_model=False))
    assert [post(careful, path, model="x").status for path in (SYSTEM_ONE, MESSAGES)] == [400, 404]
    assert [post(service, path, model="x").status for path in (SYSTEM_ONE, MESSAGES)] == [200, 200]


@pytest.mark.parametrize(
    ("name", "path"), [("jev-401", SYSTEM_ONE), ("clairic-401", CLAIRIC), ("clairic-400", CLAIRIC)]
)
def test_errors_have_the_status_and_shape_of_recorded_ones(service, name, path):
    def shape(value):
        if isinstance(value, dict):
            return {key: shape(child) for key, child in value.items() if key != "message"}
        return list(map(shape, value)) if isinstance(value, list) else value

    sample = orjson.loads(shared_data("wire-samples", f"{name}.json").read_bytes())
    headers = {"authorization": f"Bearer {BAD_KEY if sample['status'] == 401 else 'k'}"}
    response = service.handle("POST", path, headers, orjson.dumps(sample["request"]))
    assert response.status == sample["status"]
    assert shape(orjson.loads(response.body)) == shape(sample["response"])


def test_a_mangled_request_is_answered_or_refused_but_never_crashes(service):
    rng = random.Random(0)
    junk = [None, True, -1, 1.5, 1e308, "", "text", "list", [], [[]], [{}], {}, {"type": []}]
    fields = {
        "a": {"type": "number", "minimum": 0, "decimals": 1, "enum": [1], "nullable": False},
        "b": {"type": "list", "items": {"properties": {"c": {"type": "text"}}}, "max_items": 2},
        "d": {"type": "forecast", "min": 0, "max": 9, "horizon": 2},
        "e": {"type": "duration", "unit": "days", "null_threshold": 0.5},
    }
    schema = closed(
        a={"$ref": "#/$defs/a"}, b={"anyOf": [{"enum": ["x"]}]}, c={"type": "array", "items": {}}
    ) | {"$defs": {"a": {"type": ["string"], "format": "date"}}}
    board = {"legal_moves": ["manual"], "checks": {"manual": {"corner": True}}}
    valid = [
        *BODIES.items(),
        (SYSTEM_ONE, BODIES[SYSTEM_ONE] | {"state": board}),
        (CLEF, BODIES[CLEF] | {"images": [{"content_type": "image/png", "base64": PNG}]}),
        (CLAIRIC, BODIES[CLAIRIC] | {"fields": fields}),
        (MESSAGES, BODIES[MESSAGES] | output(schema)),
        (CHAT, BODIES[CHAT] | strict(schema)),
    ]

    def mangle(value):
        if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
            return rng.choice(junk)
        copy = value.copy()
        deep = [k for k in copy if isinstance(copy[k], dict)] if isinstance(copy, dict) else []
        keys = list(copy) + deep * 3 if isinstance(copy, dict) else range(len(copy))
        key = rng.choice(keys)
        copy[key] = mangle(copy[key])
        return copy

    statuses = set()
    for path, body in valid * 500:
        statuses.add(service.handle("POST", path, HEADERS, orjson.dumps(mangle(body))).status)
    assert statuses == {200, 400, 422}
