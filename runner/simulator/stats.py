"""What the server counts, for GET /stats. Memory does not grow with the number of requests."""

import time
from collections import Counter, deque
from typing import Any

_SLOTS_PER_MINUTE = 600


class BusiestMinute:
    """The largest total in any sliding minute of simulated time, to a tenth of a second."""

    def __init__(self) -> None:
        self.peak = 0
        self._total = 0
        self._slots: deque[list[int]] = deque()

    def add(self, amount: int, simulated_s: float) -> None:
        slots, slot = self._slots, int(simulated_s * _SLOTS_PER_MINUTE / 60)
        if slots and slots[-1][0] == slot:
            slots[-1][1] += amount
        else:
            slots.append([slot, amount])
            while slots[0][0] <= slot - _SLOTS_PER_MINUTE:
                self._total -= slots.popleft()[1]
        self._total += amount
        self.peak = max(self.peak, self._total)


class GroupStats:
    """The valid requests that one limit group received, admitted or not."""

    def __init__(self) -> None:
        self.requests = self.answered = self.rate_limited = 0
        self.input_tokens = self.output_tokens = 0
        self.first_at = self.last_at = time.time()
        self._requests = BusiestMinute()
        self._input = BusiestMinute()
        self._output = BusiestMinute()

    def count_arrival(self, input_tokens: int, simulated_s: float) -> None:
        self.requests += 1
        self.last_at = time.time()
        self._requests.add(1, simulated_s)
        self._input.add(input_tokens, simulated_s)

    def count_answer(self, input_tokens: int, output_tokens: int, simulated_s: float) -> None:
        self.answered += 1
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens
        self._output.add(output_tokens, simulated_s)

    def report(self) -> dict[str, Any]:
        return {
            "requests": self.requests,
            "answered": self.answered,
            "rate_limited": self.rate_limited,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "peak_rpm": self._requests.peak,
            "peak_input_tpm": self._input.peak,
            "peak_output_tpm": self._output.peak,
            "first_request_at": self.first_at,
            "last_request_at": self.last_at,
        }


class Stats:
    """Every POST ends as exactly one of answered, rate_limited, refused or a fault."""

    def __init__(self) -> None:
        self.in_flight = 0
        self.reset()

    def reset(self) -> None:
        self.requests = self.refused = self.connections = self.peak_in_flight = 0
        self.first_request_at: float | None = None
        self.last_reply_at: float | None = None
        self.faults: Counter[str] = Counter()
        self._groups: dict[str, GroupStats] = {}
        self._cpu_s = time.process_time()

    def count_request(self) -> None:
        self.requests += 1
        self.first_request_at = self.first_request_at or time.time()

    def group(self, name: str) -> GroupStats:
        if name not in self._groups:
            self._groups[name] = GroupStats()
        return self._groups[name]

    def report(self) -> dict[str, Any]:
        groups = self._groups
        return {
            "requests": self.requests,
            "answered": sum(group.answered for group in groups.values()),
            "rate_limited": sum(group.rate_limited for group in groups.values()),
            "refused": self.refused,
            "faults": dict(self.faults),
            "connections": self.connections,
            "in_flight": self.in_flight,
            "peak_in_flight": self.peak_in_flight,
            "first_request_at": self.first_request_at,
            "last_reply_at": self.last_reply_at,
            "cpu_s": time.process_time() - self._cpu_s,
            "groups": {name: group.report() for name, group in groups.items()},
        }
