"""The probability of an LLM's Choice or Noul, from the log probabilities of its tokens.

Options may span several tokens and share their first ones, so the answer is followed token by
token. At each, the listed alternatives are for the answer, against it, or off the schema. The last
are left out, as a grammar leaves them out. An option that the list does not show is given the most
that one unlisted token could have, so a short list tends to lower the probability.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import exp
from typing import Any

import orjson

from runner.providers.decoding import is_number, mapping, sequence
from specs.answers import Answer
from specs.questions import Choice, Noul, Question

TOP_LOGPROBS = 20
"""The most that OpenAI and vLLM list."""


@dataclass(frozen=True, slots=True)
class _Token:
    text: bytes
    probability: float
    alternatives: list[Any]
    """As sent. Few tokens' alternatives are needed, so they are read on use."""


def add_probabilities(
    answers: Mapping[str, Answer], questions: Mapping[str, Question], listed: list[Any]
) -> None:
    """Fill in what `listed`, the reply's `logprobs.content`, shows. The rest stays unknown."""
    tokens = [token for token in map(_token, listed) if token is not None]
    if len(tokens) < len(listed):
        return
    for name, question in questions.items():
        answer = answers[name]
        if isinstance(question, Choice):
            answer.probability = _probability(tokens, name, answer.value, list(question.options))
        elif isinstance(question, Noul):
            answer.probability = _probability(tokens, name, answer.value, [True, False])
            if answer.probability is not None:
                of_no = round(1 - answer.probability, 12)
                answer.noul = answer.probability if answer.value else of_no


def _token(sent: Any) -> _Token | None:
    entry = mapping(sent)
    logprob, written = entry.get("logprob"), entry.get("token")
    if logprob is None or not is_number(logprob) or type(written) is not str:
        return None
    try:
        # A token may be part of a character, which only its bytes can show.
        text = bytes(sequence(entry.get("bytes"))) or written.encode()
    except (TypeError, ValueError):
        return None
    return _Token(text, exp(min(logprob, 0)), sequence(entry.get("top_logprobs")))


def _probability(
    tokens: Sequence[_Token], name: str, value: Any, options: Sequence[Any]
) -> float | None:
    chosen = orjson.dumps(value)
    literals = [orjson.dumps(option) for option in options]
    # Answers are matched in any letter case, unless that is all that tells two options apart.
    is_caseless = len({literal.lower() for literal in literals}) == len(literals)
    fold = bytes.lower if is_caseless else bytes
    chosen, rivals = fold(chosen), [fold(literal) for literal in literals if literal != chosen]
    text = fold(b"".join(token.text for token in tokens))
    key = re.escape(fold(orjson.dumps(name)))
    # The last match, since thinking may come first and quote an answer.
    matches = list(re.finditer(rb"%b\s*:(?=\s*%b)" % (key, re.escape(chosen)), text))
    if not matches:
        return None
    value_at = matches[-1].end()

    probability, on_path = 0.0, 1.0
    ends = accumulate(len(token.text) for token in tokens)
    for token, end in zip(tokens, ends, strict=True):
        if end <= value_at:
            continue
        if not rivals:
            break
        before = text[: end - len(token.text)]
        begun = {}
        for other in filter(None, map(_token, token.alternatives)):
            written = before + fold(other.text)
            if other.text != token.text and written.startswith(text[:value_at]):
                begun[other.text] = (written[value_at:].lstrip(), other.probability)
        remaining = _still_possible(text[value_at:end].lstrip(), rivals)
        dropped = [rival for rival in rivals if rival not in remaining]
        in_favour, against = _weigh(list(begun.values()), chosen, rivals)
        against += _most_unlisted(token, dropped, [start for start, _ in begun.values()], chosen)
        total = token.probability + in_favour + against
        if not total:
            return None
        probability += on_path * in_favour / total
        on_path *= token.probability / total
        rivals = remaining
    return min(1.0, round(probability + on_path, 12))


def _still_possible(start: bytes, literals: Sequence[bytes]) -> list[bytes]:
    return [each for each in literals if each.startswith(start) or start.startswith(each)]


def _weigh(
    alternatives: Sequence[tuple[bytes, float]], chosen: bytes, rivals: Sequence[bytes]
) -> tuple[float, float]:
    """The mass that can end only as the answer, and the mass that can end only as a rival."""
    in_favour = against = 0.0
    for start, probability in alternatives:
        fits_chosen = _still_possible(start, [chosen])
        fits_rivals = _still_possible(start, rivals)
        if fits_chosen and not fits_rivals:
            in_favour += probability
        elif fits_rivals and not fits_chosen:
            against += probability
    return in_favour, against


def _most_unlisted(
    token: _Token, dropped: Sequence[bytes], starts: Sequence[bytes], chosen: bytes
) -> float:
    """Each rival that this token rules out, and no alternative begins, could just miss the list."""
    telling = [start for start in starts if not _still_possible(start, [chosen])]
    seen = {rival for start in telling for rival in _still_possible(start, dropped)}
    unseen = len(set(dropped) - seen)
    if not unseen:
        return 0.0
    listed = {each.text: each.probability for each in filter(None, map(_token, token.alternatives))}
    lowest = min(listed.values(), default=1.0)
    left_over = 1 - sum((listed | {token.text: token.probability}).values())
    return max(0.0, min(left_over, lowest * unseen))
