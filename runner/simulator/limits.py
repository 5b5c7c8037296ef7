"""Request and token limits, as token buckets on the simulator's time scale."""

from dataclasses import dataclass

UNLIMITED_PER_MINUTE = 1e15
MIN_BURST_REAL_S = 0.5
"""A busy machine delivers evenly paced requests in clumps, however fast simulated time runs."""
REQUEST_BURST_S = 1.0
INPUT_BURST_S = 5.0
"""A client paces input by an estimate, which it corrects only when the reply arrives."""
OUTPUT_BURST_S = 60.0
"""A client cannot know the output of the calls that it has in flight."""


@dataclass(frozen=True, slots=True)
class Shortage:
    """Which limit was met, and the real seconds until it admits a request again."""

    resource: str
    wait_s: float


class Bucket:
    """Admits while anything is left and may go into debt, so no request is too big for it."""

    __slots__ = ("capacity", "level", "per_minute", "per_real_s", "updated")

    def __init__(self, per_minute: float, burst_s: float, time_scale: float, now: float) -> None:
        self.per_minute = per_minute
        self.per_real_s = per_minute * time_scale / 60
        self.capacity = max(1.0, self.per_real_s * max(burst_s / time_scale, MIN_BURST_REAL_S))
        self.level = self.capacity
        self.updated = now

    def refill(self, now: float) -> None:
        self.level = min(self.capacity, self.level + (now - self.updated) * self.per_real_s)
        self.updated = now

    @property
    def remaining(self) -> int:
        return max(0, int(self.level))

    @property
    def full_in_s(self) -> float:
        return (self.capacity - self.level) / self.per_real_s


class Meter:
    """The limits of one group of models. A limit of 0 has no bucket."""

    def __init__(
        self, rpm: float, input_tpm: float, output_tpm: float, *, time_scale: float, now: float
    ) -> None:
        self.buckets = {
            resource: Bucket(per_minute, burst_s, time_scale, now)
            for resource, per_minute, burst_s in (
                ("requests", rpm, REQUEST_BURST_S),
                ("input tokens", input_tpm, INPUT_BURST_S),
                ("output tokens", output_tpm, OUTPUT_BURST_S),
            )
            if 0 < per_minute < UNLIMITED_PER_MINUTE
        }

    def admit(self, input_tokens: int, output_tokens: int, now: float) -> Shortage | None:
        """Charge one request, or charge nothing and name the limit with the longest wait."""
        shortage = None
        for resource, bucket in self.buckets.items():
            bucket.refill(now)
            wait_s = -bucket.level / bucket.per_real_s
            if wait_s > (shortage.wait_s if shortage else 0):
                shortage = Shortage(resource, wait_s)
        if shortage is None:
            amounts = {"requests": 1, "input tokens": input_tokens, "output tokens": output_tokens}
            for resource, bucket in self.buckets.items():
                bucket.level -= amounts[resource]
        return shortage
