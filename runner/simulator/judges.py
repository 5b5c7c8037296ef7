"""The heuristics behind Choice, Noul and Score. They see the request and nothing else."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import exp, log, sqrt
from typing import Any
from zlib import crc32

import orjson

from runner.simulator.wire import fingerprint, uniform

FIRST_OPTION_LEAN = 0.4
CORNERS = frozenset({"A1", "H1", "A8", "H8"})
X_SQUARES = frozenset({"B2", "G2", "B7", "G7"})
C_SQUARES = frozenset({"A2", "B1", "G1", "H2", "A7", "B8", "H7", "G8"})
CHECK_WEIGHTS = {
    "corner": 2.5,
    "gives_corner": -1.5,
    "x_square": -1.0,
    "c_square": -0.5,
    "more_opponent_moves": -0.5,
    "quiet": 0.5,
}
SQUARE_WEIGHTS = (
    dict.fromkeys(CORNERS, CHECK_WEIGHTS["corner"])
    | dict.fromkeys(X_SQUARES, CHECK_WEIGHTS["x_square"])
    | dict.fromkeys(C_SQUARES, CHECK_WEIGHTS["c_square"])
)
_MAX_CACHED_OPTIONS_BYTES = 2**16
_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[^\W_{_CJK}]{{2,}}")
_CJK_RUN = re.compile(rf"[{_CJK}]+")
_STEM_LETTERS = 5
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """about an and any are as at be been but by can did do does for from had has have how if in
        is it its me my of on or our so than that the their them then there they this to was we
        were what when where which who will with would you your""",
    )
)


def terms(text: str) -> set[str]:
    """Words, cut to a rough stem, and pairs of neighbouring Chinese, Japanese or Korean signs."""
    distinct = " ".join(set(text.lower().split()))  # The search is the slow part.
    found = {
        word.removesuffix("s")[:_STEM_LETTERS]
        for word in _WORD.findall(distinct)
        if word not in _STOP_WORDS
    }
    if not text.isascii():
        for run in _CJK_RUN.findall(text):
            found.update(run[at : at + 2] for at in range(max(1, len(run) - 1)))
    return found


def plain_text(value: Any) -> str:
    """What a structure says: its values, and the keys of those that are true."""
    return value if isinstance(value, str) else "\n".join(_pieces(value))


def _pieces(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from (key,) if child is True else _pieces(child)
    elif isinstance(value, list):
        for child in value:
            yield from _pieces(child)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


class TextJudge:
    """Prefers whatever shares the most words with the state."""

    def __init__(self, state: Any, seed: int) -> None:
        self.seed = seed
        self._state = state
        self._terms: set[str] | None = None

    @property
    def state_terms(self) -> set[str]:
        if self._terms is None:
            self._terms = terms(plain_text(self._state))
        return self._terms

    def choice(self, instructions: Any, options: Mapping[str, Any]) -> list[float]:
        """A probability for each option, in the order sent."""
        merits = self._overlaps([[name, about] for name, about in options.items()])
        merits[0] += FIRST_OPTION_LEAN / 4
        return _distribution(merits, list(options), fingerprint(instructions, self.seed), 0.15, 2.0)

    def score(self, instructions: Any, levels: Sequence[Any]) -> list[float]:
        """A probability for each level, falling away on both sides of the best match."""
        merits = self._overlaps([["", level] for level in levels])
        seed = fingerprint(instructions, self.seed)
        best = max(range(len(levels)), key=lambda at: merits[at] + uniform(seed, at) / 2)
        peak = best + uniform(seed, 20) - 0.5
        return _softmax([-1.5 * (at - peak) ** 2 for at in range(len(levels))])

    def noul(self, instructions: Any, criteria: Mapping[str, Any]) -> float:
        """The probability of yes."""
        for_yes = terms(plain_text([instructions, criteria.get("true")]))
        for_no = terms(plain_text(criteria.get("false"))) - for_yes
        evidence = _overlap(for_yes, self.state_terms) - _overlap(for_no, self.state_terms)
        noise = uniform(fingerprint([instructions, criteria], self.seed)) - 0.5
        return _sigmoid(5 * evidence - 2.5 + 3 * noise)

    def _overlaps(self, options: list[list[Any]]) -> list[float]:
        encoded = orjson.dumps(options)
        weigh = _cached_weights if len(encoded) <= _MAX_CACHED_OPTIONS_BYTES else _term_weights
        weights = weigh(encoded)
        merits = [0.0] * len(options)
        # Sorted, because a set's order differs between processes and float sums depend on it.
        for term in sorted(weights.keys() & self.state_terms):
            for at, weight in weights[term]:
                merits[at] += weight
        return merits


class OthelloJudge(TextJudge):
    """Mildly prefers good squares, or good checks when it is given them in place of a board."""

    def choice(self, instructions: Any, options: Mapping[str, Any]) -> list[float]:
        checks = self._state.get("checks")
        if isinstance(checks, dict):
            merits = [_checks_merit(checks.get(move)) for move in options]
        else:
            merits = [SQUARE_WEIGHTS.get(move.upper(), 0.0) for move in options]
        merits[0] += FIRST_OPTION_LEAN
        return _distribution(merits, list(options), fingerprint(instructions, self.seed), 0.7, 1.7)

    def noul(self, instructions: Any, criteria: Mapping[str, Any]) -> float:
        """Knows the named squares, and guesses at whatever needs the board to be read."""
        noise = uniform(fingerprint(instructions, self.seed)) - 0.5
        if isinstance(instructions, dict):
            squares = _squares_asked_about(str(instructions.get("question")))
            if squares:
                is_one = str(instructions.get("move")).upper() in squares
                return _sigmoid((3 if is_one else -3) + 4 * noise)
        return _sigmoid(4 * noise - 0.5)


def judge_for(model: str, state: Any) -> TextJudge:
    """The judge of one request. Its noise is a hash of the model and the state."""
    is_othello = isinstance(state, dict) and "legal_moves" in state
    seed = fingerprint(state, fingerprint(model))
    return OthelloJudge(state, seed) if is_othello else TextJudge(state, seed)


def likeliest(probabilities: list[float]) -> int:
    return probabilities.index(max(probabilities))


def _checks_merit(checks: Any) -> float:
    if not isinstance(checks, dict):
        return 0.0
    return sum(weight for name, weight in CHECK_WEIGHTS.items() if checks.get(name) is True)


def _squares_asked_about(question: str) -> frozenset[str] | None:
    question = question.lower()
    if "x-square" in question:
        return X_SQUARES
    if "c-square" in question:
        return C_SQUARES
    return CORNERS if "corner" in question and "opponent" not in question else None


def _term_weights(encoded_options: bytes) -> dict[str, list[tuple[int, float]]]:
    """Each term's weight for each option: more in a name, less if long or shared with others."""
    options = [
        (terms(name), terms(plain_text(about))) for name, about in orjson.loads(encoded_options)
    ]
    holders = Counter(term for name, about in options for term in name | about)
    weights: dict[str, list[tuple[int, float]]] = {}
    for at, (name, about) in enumerate(options):
        for term in name | about:
            weight = 3 / sqrt(len(name)) if term in name else 3 / sqrt(len(about) + 2)
            weights.setdefault(term, []).append((at, weight / sqrt(holders[term])))
    return weights


_cached_weights = lru_cache(maxsize=128)(_term_weights)


def _overlap(wanted: set[str], present: set[str]) -> float:
    return len(wanted & present) / sqrt(len(wanted)) if wanted else 0.0


def _distribution(
    merits: list[float], names: list[str], seed: int, noise: float, sharpness: float
) -> list[float]:
    """Merits plus Gumbel noise, more or less sharply peaked from one question to the next."""
    sharpness *= 0.5 + uniform(seed)
    return _softmax(
        [
            sharpness * (merit - noise * log(-log(uniform(crc32(name.encode(), seed)))))
            for merit, name in zip(merits, names, strict=True)
        ]
    )


def _softmax(logits: list[float]) -> list[float]:
    top = max(logits)
    weights = [exp(logit - top) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


def _sigmoid(logit: float) -> float:
    return 1 / (1 + exp(min(50.0, -logit)))
