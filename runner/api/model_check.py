"""`runner models --check`: one tiny real call to a model, held against its entry."""

from dataclasses import dataclass
from typing import Any

import msgspec

from runner.engine.calls import Attempt
from runner.engine.engine import Engine
from runner.engine.loop import run_loop
from runner.engine.shared import Listener, Shared
from runner.providers.base import Provider
from runner.providers.http import open_transport
from specs.errors import CallFailed
from specs.model import Model
from specs.questions import Choice

_QUESTION = Choice("Which language is the text in?", ["English", "French"])
_PRICE_TOLERANCE = 0.1


@dataclass(frozen=True, kw_only=True)
class ModelCheck:
    model: str
    works: bool
    served_model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    time_ms: float | None
    has_probability: bool
    simulated: bool
    problems: list[str]


class _Heard(Listener):
    def __init__(self) -> None:
        self.attempt: Attempt | None = None
        self.simulated = False

    def append(self, table: str, row: msgspec.Struct | dict[str, Any]) -> None:
        if isinstance(row, Attempt):
            self.attempt = row

    def saw_simulator(self) -> None:
        self.simulated = True


def check_model(model: Model, provider: Provider) -> ModelCheck:
    heard = _Heard()

    async def ask() -> str | None:
        transport = open_transport("auto", use_proxy=True)
        engine = Engine(
            lambda name: (model, provider), Shared(transport=transport, listener=heard, retries=0)
        )
        try:
            ctx = engine.context("check", "check")
            await ctx.ask(model.name, state="Good morning", questions={"language": _QUESTION})
        except CallFailed as error:
            return str(error)
        finally:
            await transport.aclose()
        return None

    error = run_loop(ask)
    last = heard.attempt
    answers = list((last.answers or {}).values()) if last else []
    return ModelCheck(
        model=model.name,
        works=error is None,
        served_model=last.served_model if last else None,
        input_tokens=last.input_tokens if last else None,
        output_tokens=last.output_tokens if last else None,
        cost_usd=last.cost_usd if last else None,
        time_ms=last.service_ms if last else None,
        has_probability=any(each.probability is not None for each in answers),
        simulated=heard.simulated,
        problems=[error] if error else _mismatches(model, last),
    )


def _mismatches(model: Model, attempt: Attempt | None) -> list[str]:
    assert attempt
    found, name = [], model.name
    if attempt.input_tokens is None:
        found.append(f"{name} reports no usage, so a budget assumes the most for each call")
    elif model.price is None and attempt.cost_usd is None:
        found.append(f"{name} has no price: give it one in models.toml")
    elif model.price and attempt.cost_usd is not None:
        listed = model.price.cost_usd(attempt.input_tokens, attempt.output_tokens or 0)
        if abs(attempt.cost_usd - listed) > _PRICE_TOLERANCE * listed:
            found.append(f"{name} cost ${attempt.cost_usd:.3g}, and its price gives ${listed:.3g}")
    if model.logprobs and not any(a.probability for a in (attempt.answers or {}).values()):
        found.append(f"{name} has logprobs = true, and its host gave none")
    return found
