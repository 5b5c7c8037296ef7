"""The cap on spend, as a channel sees it: reserve before sending, settle afterwards."""

from dataclasses import dataclass

from runner.providers.billing import tier_factor
from specs.model import Model

UNCAPPED_OUTPUT_TOKENS = 4096


@dataclass(slots=True)
class Hold:
    """Money set aside for one attempt, or for `attempts` of them together."""

    model: str
    usd: float
    reservation: str | None = None
    attempts: int = 1


@dataclass(slots=True)
class Purse:
    """The rule of every cap. A call in flight counts at the most that it can cost."""

    spent_usd: float = 0.0
    held_usd: float = 0.0
    holds: int = 0

    def room_usd(self, cap_usd: float) -> float:
        return cap_usd - self.spent_usd - self.held_usd

    def take(self, usd: float, cap_usd: float, attempts: int = 1) -> bool:
        """Hold `usd` if it fits."""
        if usd > self.room_usd(cap_usd):
            return False
        self.held_usd += usd
        self.holds += attempts
        return True

    def settle(self, hold: Hold | None, charged_usd: float) -> None:
        self.spent_usd += charged_usd
        if hold:
            self.holds = max(0, self.holds - hold.attempts)
            self.held_usd = self.held_usd - hold.usd if self.holds else 0.0


class Budget:
    """A budget with no cap, which counts nothing. Runs and services have their own kinds."""

    is_capped = False

    async def hold(self, model: str, usd: float) -> Hold:
        """Wait until `usd` fits under the cap. Raise if it never can."""
        return Hold(model, usd)

    def reserve(self, hold: Hold) -> str | None:
        """Journal the hold, so that a call lost to a kill still counts as spent."""
        return hold.reservation

    def settle(self, hold: Hold | None, charged_usd: float, *, sent: bool) -> None:
        """Count what an attempt cost, and free its hold."""


class UsageForecast:
    """What a model's next call will use, learnt from how its usage has compared with estimates."""

    SMOOTHING = 0.1
    MARGIN = 1.25

    def __init__(self, model: Model, worst_input_ratio: float | None = None) -> None:
        self._model = model
        self.has_seen_usage = worst_input_ratio is not None
        self._worst_input_ratio = max(1.0, worst_input_ratio or 0)
        self._longest_output = 0
        self._seen = 0
        self.input_ratio = 1.0
        self.price_factor = max(1.0, tier_factor(model.options))
        """The factor of the dearest tier seen, which a project's settings may choose unasked."""
        self.output_tokens = float(min(1000, model.max_output_tokens or 0))

    def learn(self, estimated: int, input_tokens: int | None, output_tokens: int | None) -> None:
        self.has_seen_usage = True
        self._seen += 1
        weight = 1 / self._seen if self._seen * self.SMOOTHING < 1 else self.SMOOTHING
        if input_tokens is not None:
            ratio = input_tokens / (estimated or 1)
            self.input_ratio += weight * (ratio - self.input_ratio)
            if ratio > self._worst_input_ratio:
                self._worst_input_ratio = ratio
        if output_tokens is not None:
            self.output_tokens += weight * (output_tokens - self.output_tokens)
            if output_tokens > self._longest_output:
                self._longest_output = output_tokens

    def most_usd(self, estimated: int) -> float | None:
        """The most that a call is expected to cost: a generous prompt and the longest reply."""
        if self._model.price is None:
            return None
        longest = self._model.max_output_tokens or UNCAPPED_OUTPUT_TOKENS
        return self.price_factor * self._model.price.cost_usd(
            estimated * self._worst_input_ratio * self.MARGIN, max(longest, self._longest_output)
        )
