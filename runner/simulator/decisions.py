"""Answers in the System One shape, which Jev and Clef share but for rounding and confidence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runner.simulator.judges import TextJudge, likeliest

MAX_OPTIONS = 255
MAX_LEVELS = 10


@dataclass(frozen=True, slots=True)
class Dialect:
    decimals: int
    choice_confidence: Callable[[list[float]], float]
    score_confidence: Callable[[list[float]], float]

    def answer(self, judge: TextJudge, question: dict[str, Any]) -> dict[str, Any]:
        """The answer to one question that has been validated."""
        kind, instructions = question["type"], question.get("instructions")
        criteria: Any = question.get("criteria")
        if kind == "noul":
            return {"type": kind, "noul": self._round(judge.noul(instructions, criteria or {}))}
        if kind == "choice":
            probabilities = judge.choice(instructions, criteria)
            names = list(criteria)
            return {
                "type": kind,
                "choice": names[likeliest(probabilities)],
                "confidence": self._confidence(self.choice_confidence, probabilities),
                # The real services do not keep the order sent either.
                "probabilities": dict(
                    sorted(zip(names, map(self._round, probabilities), strict=True))
                ),
            }
        probabilities = judge.score(instructions, criteria)
        return {
            "type": kind,
            "score": self._round(sum(at * p for at, p in enumerate(probabilities))),
            "confidence": self._confidence(self.score_confidence, probabilities),
            "legend": {str(at): level for at, level in enumerate(criteria)},
            "probabilities": {str(at): self._round(p) for at, p in enumerate(probabilities)},
        }

    def _confidence(
        self, formula: Callable[[list[float]], float], probabilities: list[float]
    ) -> float:
        return self._round(max(0.0, formula(probabilities))) if len(probabilities) > 1 else 1

    def _round(self, value: float) -> float:
        """Exact 0 and 1 are written as integers, as on the wire."""
        rounded = round(value, self.decimals)
        return int(rounded) if rounded.is_integer() else rounded


def _above_chance(probabilities: list[float]) -> float:
    n = len(probabilities)
    return (n * max(probabilities) - 1) / (n - 1)


def _closeness_to_mode(probabilities: list[float]) -> float:
    n, mode = len(probabilities), likeliest(probabilities)
    even_distance = sum(abs(at - (n - 1) / 2) for at in range(n)) / n
    return 1 - sum(p * abs(at - mode) for at, p in enumerate(probabilities)) / even_distance


def _concentration(probabilities: list[float]) -> float:
    n = len(probabilities)
    return (n * sum(p * p for p in probabilities) - 1) / (n - 1)


JEV = Dialect(2, _above_chance, _closeness_to_mode)
CLEF = Dialect(4, _concentration, _concentration)
