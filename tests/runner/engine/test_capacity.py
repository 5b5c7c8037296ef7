"""The search for a server's capacity, against simulated queues."""

import heapq
import random
from statistics import median

import pytest

from runner.engine.slots import CapacitySearch


def settle(capacity, spread, *, slowdown=1.0, calls=30_000):
    """The limits and latencies of the second half, at a server of 100 ms a call."""
    draw, search = random.Random(0), CapacitySearch(1024)
    free, flying, now, seen = [0.0] * capacity, [], 0.0, []
    while len(seen) < calls:
        while len(flying) < search.limit:
            took = 0.1 * draw.lognormvariate(0, spread) * (slowdown if len(seen) > 5000 else 1)
            heapq.heapreplace(free, ends := max(free[0], now) + took)
            heapq.heappush(flying, (ends, now))
        now, sent = heapq.heappop(flying)
        search.note(sent, now, is_full=True)
        seen.append((search.limit, now - sent))
    return [median(column) for column in zip(*seen[calls // 2 :], strict=True)]


@pytest.mark.parametrize("capacity", [1, 4, 50, 300])
@pytest.mark.parametrize("spread", [0.02, 0.3])
def test_it_fills_a_server_without_queueing_there(capacity, spread):
    limit, latency = settle(capacity, spread)
    assert limit >= 0.7 * capacity
    assert latency < 0.1 * (1.2 if spread < 0.1 else 1.5)


def test_a_server_that_slows_for_everyone_does_not_starve_the_run():
    assert settle(5000, 0.1, slowdown=3)[0] > 500
