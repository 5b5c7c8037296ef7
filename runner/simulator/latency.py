"""How long each model takes at time scale 1. docs/reference/simulator.md has the sources."""

from dataclasses import dataclass
from math import cos, exp, log, sqrt, tau

from runner.simulator.wire import uniform


@dataclass(frozen=True, slots=True)
class ServiceTime:
    """A log-normal service time whose mean grows with the request."""

    base_s: float
    sigma: float
    per_question_s: float = 0.0
    per_1k_tokens_s: float = 0.0
    per_image_s: float = 0.0

    def seconds(self, seed: int, questions: int, tokens: int, images: int = 0) -> float:
        mean_s = (
            self.base_s
            + self.per_question_s * questions
            + self.per_1k_tokens_s * tokens / 1000
            + self.per_image_s * images
        )
        return mean_s * spread(seed, self.sigma)


def spread(seed: int, sigma: float) -> float:
    """A log-normal factor with mean 1."""
    normal = sqrt(-2 * log(uniform(seed, 101))) * cos(tau * uniform(seed, 102))
    return exp(sigma * normal - sigma * sigma / 2)


JEV = ServiceTime(0.185, 0.3, per_question_s=0.0004, per_1k_tokens_s=0.005, per_image_s=0.1)
CLEF = ServiceTime(0.33, 0.33, per_question_s=0.002, per_1k_tokens_s=0.02, per_image_s=0.15)
CLEF_FLASH = ServiceTime(0.24, 0.5, per_question_s=0.001, per_1k_tokens_s=0.01, per_image_s=0.08)
CLAIRIC = ServiceTime(0.08, 0.3, per_1k_tokens_s=0.09, per_image_s=0.15)
CLAIRIC_FLASH = ServiceTime(0.06, 0.3, per_1k_tokens_s=0.05, per_image_s=0.08)

LLM_FIRST_TOKEN_S = 0.8
LLM_TOKEN_S = 0.0038
LLM_THINKING_SIGMA = 0.45
LLM_OTHELLO_THINKING_TOKENS = 1585
LLM_TEXT_THINKING_TOKENS = 570


def llm_seconds(seed: int, output_tokens: int) -> float:
    """An LLM's time follows from how much it writes, thinking included."""
    return (LLM_FIRST_TOKEN_S + LLM_TOKEN_S * output_tokens) * spread(seed + 1, 0.15)
