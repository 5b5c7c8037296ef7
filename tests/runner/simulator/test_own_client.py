"""The providers and the simulator are each written from the contracts, and must agree."""

from base64 import b64decode
from datetime import date
from urllib.parse import urlsplit

import pytest

from runner.providers import open_provider
from runner.providers.base import Reply
from runner.providers.catalog import load_catalog
from runner.simulator.launch import SimulatorOptions
from runner.simulator.service import Service
from specs.questions import Choice, Field, Image, Noul, Request, Score
from tests.runner.simulator.samples import PNG

pytestmark = pytest.mark.anyio

MODELS = """
[hosted-jev]
provider = "cloudflare"
id = "typesafe/jev"

[routed]
provider = "systemone"
id = "typesafe/jev-1.14"
base_url = "https://example.com/api"
path = "/alpha/decisions"

[clef-next]
like = "clef"
id = "clef-next"
"""
STATE = "The toaster is broken. Order A-104 was delivered on 3 May. I paid 40 euros, send it back."
DECISIONS = {
    "wish": Choice("What is wanted?", {"swap": "another size", "money": "what was paid back"}),
    "broken": Noul("Is the toaster broken?"),
    "damage": Score("How bad?", ["new", "worn", "broken"]),
}
FIELDS = {
    "order_id": Field("text"),
    "delivered": Field("date"),
    "paid": Field("number", options={"unit": "EUR"}),
    "coupon": Field("text"),
    "parts": Field("list", "Missing screws", {"items": "text"}),
}
BUNDLED = [model.name for model in load_catalog().listed()]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "models.toml"
    path.write_text(MODELS)
    service, catalog = Service(SimulatorOptions(rpm=0, models_file=str(path))), load_catalog(path)

    class Direct:
        async def post(self, url, headers, body):
            response = service.handle("POST", urlsplit(url).path, headers, body)
            return Reply(response.status, response.headers, response.body)

    async def ask(name, request):
        model = catalog.get(name)
        provider = open_provider(model, simulator_url="http://127.0.0.1:9")
        reading = provider.decode(request, await provider.send(Direct(), provider.encode(request)))
        assert reading.verdict == "ok", reading.error
        assert not model.pinned or model.is_version(reading.served_model)
        assert reading.request_id
        return reading

    return ask


@pytest.mark.parametrize(
    "name",
    [*BUNDLED, "hosted-jev", "routed", "clef-next", "systemone/x", "anthropic/x", "openai/x:8b"],
)
async def test_every_model_answers_choice_noul_and_score(ask, name):
    answers = (await ask(name, Request(STATE, DECISIONS))).answers
    assert [answer.value for answer in answers.values()] == ["money", True, 2]


@pytest.mark.parametrize("name", ["clairic", "haiku", "openai/x"])
async def test_the_models_that_extract_give_the_same_fields(ask, name):
    answers = (await ask(name, Request(STATE, FIELDS, reference_date=date(2030, 6, 1)))).answers
    assert [str(answer.value) for answer in answers.values()] == [
        "A-104",
        "2030-05-03",
        "40",
        "None",
        "[]",
    ]


@pytest.mark.parametrize("name", ["jev", "clef", "clairic", "haiku", "openai/x"])
async def test_an_image_is_accepted_and_charged_for(ask, name):
    without = await ask(name, Request(STATE, DECISIONS))
    with_image = await ask(name, Request(STATE, DECISIONS, images=[Image(b64decode(PNG))]))
    assert with_image.input_tokens - without.input_tokens == pytest.approx(1000, abs=20)
