"""What a simulated LLM writes and caches, whichever route it is asked on."""

from dataclasses import dataclass
from datetime import date
from math import log
from typing import Any, TypeAlias

import orjson

from runner.simulator import latency, schemas
from runner.simulator.extraction import FieldReader
from runner.simulator.judges import OthelloJudge, TextJudge, judge_for, likeliest
from runner.simulator.wire import BYTES_PER_TOKEN, count_tokens, fingerprint, parse_json

PLAIN_REPLY = "This reply is simulated. Send a JSON schema to get a structured answer."
EFFORT_FACTORS = {
    "none": 0.0,
    "minimal": 0.1,
    "low": 0.4,
    "medium": 1.0,
    "high": 1.8,
    "xhigh": 2.8,
    "max": 4.0,
}

MOST_BREAKPOINTS = 4

_MOST_PREFIXES = 100_000
_UNLIKELY = -9999.0

Odds: TypeAlias = dict[str, dict[str | bool, float]]
"""For each Choice and Noul, the probability of each answer."""


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    thinking_tokens: int
    output_tokens: int
    """Thinking included."""
    cut: bool
    latency_s: float
    seed: int
    odds: Odds


def complete(
    model: str,
    user_texts: list[str],
    schema: dict[str, Any] | None,
    *,
    effort: str,
    max_tokens: int | None,
) -> Completion:
    """Answer the last user turn. Raises `ValueError` for a schema that has no instance."""
    user_texts = _in_one_layout(user_texts)
    judge, text, odds = _write(model, user_texts, schema)
    seed = fingerprint(user_texts, judge.seed)
    is_othello = isinstance(judge, OthelloJudge)
    usual = latency.LLM_OTHELLO_THINKING_TOKENS if is_othello else latency.LLM_TEXT_THINKING_TOKENS
    factor = EFFORT_FACTORS[effort] * latency.spread(seed, latency.LLM_THINKING_SIGMA)
    thinking = round(usual * factor)
    output = thinking + count_tokens(text)
    cut = max_tokens is not None and output > max_tokens
    if max_tokens is not None and cut:
        thinking, output = min(thinking, max_tokens), max_tokens
        text = text[: min(len(text) - 1, (output - thinking) * BYTES_PER_TOKEN)]
    return Completion(text, thinking, output, cut, latency.llm_seconds(seed, output), seed, odds)


def _in_one_layout(user_texts: list[str]) -> list[str]:
    """Our prompt in one piece, with its state first, so that no layout changes a reply."""
    whole = "".join(user_texts)
    if not whole.startswith('{"questions":'):
        return user_texts
    try:
        prompt = parse_json(whole.encode())
        return [orjson.dumps({"state": prompt["state"]} | prompt).decode()]
    except (ValueError, KeyError):
        return user_texts


def token_logprobs(done: Completion, top: int) -> list[dict[str, Any]]:
    """A Choice's or a Noul's value is one token, and so is each stretch of text between them."""
    tokens: list[dict[str, Any]] = []
    rest = done.text
    for name, odds in done.odds.items():
        key = orjson.dumps(name).decode() + ":"
        ranked = sorted(odds, key=odds.__getitem__, reverse=True)
        listed = [_token(orjson.dumps(value).decode(), odds[value]) for value in ranked]
        before, _, rest = rest.partition(key + listed[0]["token"])
        tokens.append(_token(before + key, 1) | {"top_logprobs": []})
        tokens.append(listed[0] | {"top_logprobs": listed[:top]})
    return [*tokens, _token(rest, 1) | {"top_logprobs": []}]


def _token(text: str, probability: float) -> dict[str, Any]:
    return {"token": text, "logprob": log(probability) if probability else _UNLIKELY, "bytes": None}


def _write(
    model: str, user_texts: list[str], schema: dict[str, Any] | None
) -> tuple[TextJudge, str, Odds]:
    for text in user_texts:
        if text.startswith("{"):
            try:
                return _answer_questions(model, parse_json(text.encode()))
            except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
                continue  # Another program's JSON, which is a prompt like any other.
    judge = judge_for(model, "\n".join(user_texts))
    if schema is None:
        return judge, PLAIN_REPLY, {}
    return judge, orjson.dumps(schemas.instance(schema, judge)).decode(), {}


def _answer_questions(model: str, prompt: dict[str, Any]) -> tuple[TextJudge, str, Odds]:
    """Answer the typed questions that decision-runner sends to an LLM."""
    state, reference = prompt["state"], prompt.get("reference_date")
    judge = judge_for(model, state)
    reader = None
    answers: dict[str, Any] = {}
    odds: Odds = {}
    for name, question in prompt["questions"].items():
        kind, instructions = question["type"], question.get("instructions")
        if kind == "choice":
            options = question["criteria"]
            chances = judge.choice(instructions, options)
            answers[name] = list(options)[likeliest(chances)]
            odds[name] = dict(zip(options, chances, strict=True))
        elif kind == "noul":
            yes = judge.noul(instructions, question.get("criteria") or {})
            answers[name] = yes >= 0.5
            odds[name] = {True: yes, False: 1 - yes}
        elif kind == "score":
            answers[name] = likeliest(judge.score(instructions, question["criteria"]))
        else:
            reader = reader or FieldReader(
                state, date.fromisoformat(reference) if reference else None
            )
            answers[name] = reader.value(name, {"instructions": instructions} | question["field"])
    return judge, orjson.dumps(answers).decode(), odds


@dataclass(frozen=True, slots=True)
class PromptPart:
    content: Any
    tokens: int
    is_marked: bool = False


@dataclass(frozen=True, slots=True)
class CacheUse:
    read: int
    written: int


class CachedPrefixes:
    """A marked start of a prompt is written once, and can be read at once. Nothing expires."""

    def __init__(self, shortest_tokens: int) -> None:
        self._shortest_tokens = shortest_tokens
        self._known: set[tuple[int, int]] = set()

    def use(self, model: str, parts: list[PromptPart]) -> CacheUse:
        """Raises `ValueError` for too many marks."""
        if len([part for part in parts if part.is_marked]) > MOST_BREAKPOINTS:
            raise ValueError(f"at most {MOST_BREAKPOINTS} cache breakpoints may be given")
        if len(self._known) > _MOST_PREFIXES:
            self._known.clear()
        digest, tokens, read, cached = fingerprint(model), 0, 0, 0
        for part in parts:
            digest, tokens = fingerprint(part.content, digest), tokens + part.tokens
            if part.is_marked and tokens >= self._shortest_tokens:
                if (digest, tokens) in self._known:
                    read = tokens
                self._known.add((digest, tokens))
                cached = tokens
        return CacheUse(read, cached - read)
