"""What a reply says that it used and cost, in each host's spelling.

Where the figures do not add up, the dearer reading is taken: a budget must not be passed in
silence, and a model must not look cheaper than it is.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from runner.providers.decoding import amount, mapping, sequence, text, tokens
from specs.model import Price

REGIONAL_FACTOR = 1.1
"""What Anthropic adds for inference in the US, and OpenAI for regional processing."""

_TICKS_PER_USD = 1e10
_CACHE_READS = (
    "cached_tokens",  # OpenAI, Azure, Gemini, xAI, Groq, Fireworks, vLLM; Together, at the top
    "prompt_cache_hit_tokens",  # DeepSeek
    "num_cached_tokens",  # Mistral
    "cache_read_input_tokens",  # gateways to Anthropic
)
_CACHE_WRITES = ("cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens")
_TOKEN_COUNTS = {"input_tokens", "output_tokens"}
_UNBILLED_REFUSALS = {None, "cyber", "general_harms"}
_TIER_FACTORS = {"flex": 0.5, "priority": 2.0, "fast": 2.0}


class Bill(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One reply's usage. Unknown is None."""

    input_tokens: int | None
    """The whole prompt, cached parts included."""
    output_tokens: int | None
    """Thinking included."""
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    factor: float = 1.0
    """Multiplies every rate."""
    stated_usd: float | None = None
    """The whole cost, where the host states it. It wins over any price."""
    fee_usd: float = 0.0
    """A gateway's own charge, on top of tokens that the provider bills to the user's key."""

    def cost_usd(self, price: Price | None) -> float | None:
        if self.stated_usd is not None:
            return self.stated_usd
        if price is None or self.input_tokens is None:
            return None
        if self.output_tokens is None and price.output:
            return None
        for_tokens = self._as_cached_usd(price, self.input_tokens, self.output_tokens or 0)
        return for_tokens * self.factor + self.fee_usd

    def saved_by_caching_usd(self, price: Price | None) -> float | None:
        if price is None or self.input_tokens is None:
            return None
        cached = self._as_cached_usd(price, self.input_tokens, 0)
        return (price.cost_usd(self.input_tokens, 0) - cached) * self.factor

    def _as_cached_usd(self, price: Price, input_tokens: int, output_tokens: int) -> float:
        return price.cost_usd(
            input_tokens,
            output_tokens,
            cache_read=self.cache_read,
            cache_write=self.cache_write,
            cache_write_1h=self.cache_write_1h,
        )


def tier_factor(fields: Mapping[str, Any]) -> float:
    """The price factor of OpenAI's `service_tier` or Anthropic's `speed`, in a reply or request."""
    return _TIER_FACTORS.get(str(fields.get("speed") or fields.get("service_tier")), 1.0)


def chat_bill(result: dict[str, Any], factor: float = 1.0) -> Bill:
    usage = mapping(result.get("usage"))
    prompt, completion = tokens(usage.get("prompt_tokens")), tokens(usage.get("completion_tokens"))
    total = tokens(usage.get("total_tokens"))
    details = mapping(usage.get("prompt_tokens_details"))
    read, written = _largest(_CACHE_READS, usage, details), _largest(_CACHE_WRITES, usage, details)
    if prompt is not None and read + written > prompt:
        # This host counts as Anthropic does, with the cached tokens apart.
        prompt += read + written
    output = completion
    thinking = _largest(
        ("reasoning_tokens",), usage, mapping(usage.get("completion_tokens_details"))
    )
    if completion is not None and thinking > completion:
        output = completion + thinking
    if prompt is not None and total is not None and total - prompt > (output or 0):
        # Gemini and xAI leave thinking out of `completion_tokens`, and bill it as output.
        output = total - prompt
    stated_usd, fee_usd = _charges(result)
    return Bill(
        input_tokens=prompt,
        output_tokens=output,
        cache_read=read,
        cache_write=written,
        factor=factor,
        stated_usd=stated_usd,
        fee_usd=fee_usd,
    )


def decision_bill(result: dict[str, Any], factor: float = 1.0) -> Bill:
    """System One, Cloudflare's models and OpenAI's decisions."""
    usage = mapping(result.get("usage"))
    prompt = tokens(usage.get("input_tokens"))
    output = tokens(usage.get("output_tokens"))
    if "provider_metadata" not in result and _TOKEN_COUNTS.issuperset(usage):
        return Bill(input_tokens=prompt, output_tokens=output, factor=factor)
    details = mapping(usage.get("input_tokens_details"))
    written = min(_largest(_CACHE_WRITES, details), prompt or 0)
    stated_usd, fee_usd = _charges(result)
    return Bill(
        input_tokens=prompt,
        output_tokens=output,
        cache_read=min(_largest(_CACHE_READS, details), (prompt or 0) - written),
        cache_write=written,
        factor=factor,
        stated_usd=stated_usd,
        fee_usd=fee_usd,
    )


def messages_bill(result: dict[str, Any]) -> Bill:
    """Anthropic's `input_tokens` leaves the cached ones out."""
    usage = mapping(result.get("usage"))
    written = tokens(usage.get("cache_creation_input_tokens")) or 0
    read = tokens(usage.get("cache_read_input_tokens")) or 0
    for_an_hour = tokens(mapping(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    for_an_hour = min(for_an_hour or 0, written)
    uncached = tokens(usage.get("input_tokens"))
    regional = REGIONAL_FACTOR if usage.get("inference_geo") == "us" else 1.0
    stated_usd, fee_usd = _charges(result)
    if stated_usd is None and _is_unbilled_refusal(result):
        stated_usd = 0.0
    return Bill(
        input_tokens=None if uncached is None else uncached + written + read,
        output_tokens=tokens(usage.get("output_tokens")),
        cache_read=read,
        cache_write=written - for_an_hour,
        cache_write_1h=for_an_hour,
        # Its own priority tier is paid for in advance, at no higher rate.
        factor=regional * tier_factor({"speed": usage.get("speed")}),
        stated_usd=stated_usd,
        fee_usd=fee_usd,
    )


def _is_unbilled_refusal(result: dict[str, Any]) -> bool:
    if result.get("stop_reason") != "refusal" or result.get("content") != []:
        return False
    return text(mapping(result.get("stop_details")).get("category")) in _UNBILLED_REFUSALS


def _largest(names: tuple[str, ...], *places: dict[str, Any]) -> int:
    """Some hosts give one count under two names, so they are never added."""
    counts = [tokens(place[name]) or 0 for place in places for name in names if name in place]
    return max(counts, default=0)


def _charges(result: dict[str, Any]) -> tuple[float | None, float]:
    """The whole cost if the host states it, and else any fee to add to the tokens' price."""
    usage = mapping(result.get("usage"))
    if (ticks := usage.get("cost_in_usd_ticks")) is not None and type(ticks) is int and ticks >= 0:
        return ticks / _TICKS_PER_USD, 0.0
    gateway = vercel_metadata(result)
    charged = _dollars(usage.get("cost"), gateway.get("cost"))
    at_market = _dollars(usage.get("market_cost"), gateway.get("marketCost"))
    # With the user's own provider key, a gateway states only its fee, which at Vercel is 0.
    if usage.get("is_byok") is True or (charged == 0 and at_market):
        upstream = _dollars(mapping(usage.get("cost_details")).get("upstream_inference_cost"))
        upstream, fee = upstream or at_market, charged or 0.0
        return (fee + upstream, 0.0) if upstream else (None, fee)
    return charged, 0.0


def vercel_metadata(result: dict[str, Any]) -> dict[str, Any]:
    """At the top of a decision, and in the message of a chat completion."""
    holder = result
    if "provider_metadata" not in result and (choices := sequence(result.get("choices"))):
        holder = mapping(mapping(choices[0]).get("message"))
    return mapping(mapping(holder.get("provider_metadata")).get("gateway"))


def _dollars(*values: Any) -> float | None:
    """The first that is an amount. Vercel writes its amounts as text."""
    for value in values:
        if type(value) is str:
            try:
                value = float(value)
            except ValueError:
                continue
        if (usd := amount(value)) is not None:
            return usd
    return None
