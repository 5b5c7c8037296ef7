"""The providers' own SDKs, over a real socket."""

import json
from base64 import b64decode

import anthropic
import openai
import pydantic
import pytest
import typesafe_sdk as typesafe

from runner.simulator.launch import SimulatorOptions, serve
from runner.simulator.wire import BAD_KEY
from tests.runner.simulator.samples import PNG, QUESTIONS, STATE, closed, turn
from tests.support import wait_until

HAIKU = {"model": "claude-haiku-5-5", "max_tokens": 16_000, "messages": turn(STATE)}


class Line(pydantic.BaseModel):
    name: str
    count: int


class Order(pydantic.BaseModel):
    urgent: bool
    note: str | None
    lines: list[Line]


@pytest.fixture(scope="module")
def url():
    with serve(SimulatorOptions(time_scale=10_000, rpm=0)) as url:
        yield url


def typesafe_client(url, key="k"):
    retry = typesafe.RetryPolicy(max_retries=0)
    return typesafe.TypeSafeClient(base_url=url, api_key=key, compression=False, retry=retry)


def anthropic_client(url, key="k"):
    return anthropic.Anthropic(base_url=url, api_key=key, max_retries=0)


def openai_client(url, key="k"):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


def test_the_typesafe_sdk_reads_every_kind_of_answer_and_the_model_list(url):
    with typesafe_client(url) as client:
        response = client.system_one(STATE, QUESTIONS, model="jev-latest")
        listed = client.models.list()
    assert response.model == "jev-1.14.0"
    assert response.answers["wish"].choice == "refund"
    assert response.answers["broken"].noul > 0.5
    assert response.answers["damage"].score > 1
    assert response.usage.input_tokens > 300
    assert response.request_id.startswith("req_")
    assert "jev-latest" in [model.name for model in listed.models]


def test_the_typesafe_sdk_can_send_an_image(url):
    image = typesafe.Image(b64decode(PNG))
    with typesafe_client(url) as client:
        response = client.system_one(
            "<photo>",
            QUESTIONS,
            assets={"<photo>": image},
            extra_headers={"TypeSafe-Danger-Zone-Images": "true"},
        )
    assert response.usage.input_tokens > 1300


def test_the_anthropic_sdk_reads_thinking_text_and_usage(url):
    schema = closed(wish={"type": "string", "enum": ["exchange", "refund"]})
    with anthropic_client(url) as client:
        message = client.messages.create(
            **HAIKU, output_config={"format": {"type": "json_schema", "schema": schema}}
        )
        parsed = client.messages.parse(**HAIKU, output_format=Order)
    assert [block.type for block in message.content] == ["thinking", "text"]
    assert json.loads(message.content[1].text) == {"wish": "refund"}
    assert message.usage.output_tokens > message.usage.output_tokens_details.thinking_tokens > 0
    anthropic.types.Message.model_validate(message.to_dict())
    assert isinstance(parsed.parsed_output.lines[0], Line)


def test_the_openai_sdk_reads_plain_and_structured_replies(url):
    with openai_client(url) as client:
        plain = client.chat.completions.create(model="any", messages=turn(STATE))
        parsed = client.chat.completions.parse(
            model="any", messages=turn(STATE), response_format=Order
        )
    assert "simulated" in plain.choices[0].message.content
    openai.types.chat.ChatCompletion.model_validate(plain.to_dict())
    assert isinstance(parsed.choices[0].message.parsed.lines[0], Line)


def errors_of(url, key="k", **changes):
    """What each SDK raises."""
    with typesafe_client(url, key) as client, pytest.raises(typesafe.TypeSafeAPIError) as jev:
        client.system_one(STATE, QUESTIONS, extra_body=changes)
    with anthropic_client(url, key) as client, pytest.raises(anthropic.APIStatusError) as haiku:
        client.messages.create(**HAIKU, extra_body=changes)
    with openai_client(url, key) as client, pytest.raises(openai.APIStatusError) as chat:
        client.chat.completions.create(model="any", messages=turn(STATE), extra_body=changes)
    return [type(error.value).__name__.removeprefix("TypeSafe") for error in (jev, haiku, chat)]


def test_the_sdks_recognise_a_bad_key_and_a_bad_request(url):
    assert errors_of(url, BAD_KEY) == ["AuthenticationError"] * 3
    assert errors_of(url, max_tokens=0) == ["BadRequestError"] * 3


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("429", ["RateLimitError"] * 3),
        ("529", ["InternalServerError", "OverloadedError", "InternalServerError"]),
    ],
)
def test_the_sdks_recognise_rate_limits_and_overload(kind, expected):
    with serve(SimulatorOptions(faults=1, fault_kinds=[kind])) as url:
        assert errors_of(url) == expected


def test_anthropics_own_sdk_runs_a_batch(url):
    params = {
        "model": "claude-haiku-5-5",
        "max_tokens": 20,
        "messages": [{"role": "user", "content": "Hi"}],
    }
    with anthropic.Anthropic(base_url=url, api_key="key") as client:
        api = client.messages.batches
        batch = api.create(requests=[{"custom_id": name, "params": params} for name in "ab"])
        wait_until(lambda: api.retrieve(batch.id).processing_status == "ended")
        results = {each.custom_id: each.result.type for each in api.results(batch.id)}
    assert results == {"a": "succeeded", "b": "succeeded"}


def test_openais_own_sdk_runs_a_batch(url):
    body = {"model": "gpt", "messages": [{"role": "user", "content": "Hi"}]}
    line = {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": body}
    with openai.OpenAI(base_url=f"{url}/v1", api_key="key") as client:
        file = client.files.create(file=("in.jsonl", json.dumps(line).encode()), purpose="batch")
        batch = client.batches.create(
            input_file_id=file.id, endpoint=line["url"], completion_window="24h"
        )
        wait_until(lambda: client.batches.retrieve(batch.id).status == "completed")
        batch = client.batches.retrieve(batch.id)
        result = json.loads(client.files.content(batch.output_file_id).text)
    assert (result["custom_id"], result["response"]["status_code"]) == ("a", 200)
