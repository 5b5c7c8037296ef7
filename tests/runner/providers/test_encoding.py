from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from types import MappingProxyType

import orjson
import pytest

from specs.errors import BadRequest
from specs.questions import Choice, Image, Noul, Request
from tests.runner.providers.wire import HOSTED, PNG, REQUEST, provider, sent


@dataclass
class Order:
    price: float


def nested(levels):
    value = "floor"
    for _ in range(levels):
        value = [value]
    return value


def asking(state, **more):
    return Request(state, {"q": Noul("Is it so?")}, **more)


@pytest.mark.parametrize("name", HOSTED)
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (asking(None), "state is None"),
        (asking(7), "state is 7"),
        (asking({"a": [float("nan")]}), "holds nan"),
        (asking([Order(float("inf"))]), "holds inf"),
        (asking({"a": {1, 2}}), "holds a set"),
        (asking(b"bytes"), "holds a bytes"),
        (asking("half a pair: \ud800"), "not JSON"),
        (asking(nested(65)), "nested over 64"),
        (asking(nested(400)), "nested over 64"),
        (asking("x", reference_date="2026-12-10"), "reference_date"),
        (asking("x", images=[b"raw"]), "Image"),
        (asking("x", images=[Image(PNG.data, "jpeg")]), "not jpeg"),
        (Request("x", {}), "at least one"),
        (Request("x", {"q": "Is it so?"}), "must be a Choice"),
        (Request("x", {3: Noul("Is it so?")}), "id must be"),
    ],
)
def test_what_cannot_be_sent_is_refused_with_its_cause(name, bad, cause):
    with pytest.raises(BadRequest, match=cause):
        sent(name, bad)


def test_the_nesting_limit_counts_the_whole_body():
    assert sent("jev", asking(nested(63)))["state"] == nested(63)
    with pytest.raises(BadRequest):
        sent("jev", asking(nested(64)))


def test_an_oversized_body_is_refused():
    with pytest.raises(BadRequest, match="clef takes 13,631,488"):
        sent("clef", asking("x" * 13 * 2**20))


def test_everyday_python_values_go_as_json():
    state = {1: date(2026, 1, 2), "a": (Decimal("1.5"), Order(2.0)), "b": MappingProxyType({})}
    expected = {"1": "2026-01-02", "a": [1.5, {"price": 2.0}], "b": {}}
    assert sent("jev", asking(state))["state"] == expected


@pytest.mark.parametrize("name", HOSTED)
def test_a_body_is_one_repeatable_line_with_options_in_the_order_given(name):
    def body(*options):
        return provider(name).encode(Request("two\nlines", {"q": Choice("Which?", options)}))

    forward, backward = body("zebra", "apple"), body("apple", "zebra")
    assert forward == body("zebra", "apple")
    assert b"\n" not in forward
    assert forward.index(b"zebra") < forward.index(b"apple")
    assert backward.index(b"apple") < backward.index(b"zebra")


@pytest.mark.parametrize("name", HOSTED)
def test_an_image_is_not_estimated_by_its_bytes(name):
    opened = provider(name)
    request = Request("x", REQUEST.questions, [Image(PNG.data + bytes(1_000_000))])
    assert 1000 < opened.estimate_input_tokens(request, opened.encode(request)) < 5000


@pytest.mark.parametrize("name", HOSTED)
def test_a_request_past_max_questions_is_split_in_order(configured, monkeypatch, name):
    monkeypatch.setenv("CLOUDFLARE_ACCOUNT_ID", "abc")
    toml = f'["{name}"]\nbase_url = "http://127.0.0.1:9"\nmax_questions = 2\noptions = {{seed = 1}}'
    opened = configured(name, toml)
    parts = opened.split(REQUEST)
    assert [list(part.questions) for part in parts] == [["wish", "hurt"], ["mood"]]
    assert orjson.loads(opened.encode(parts[1]))["seed"] == 1
