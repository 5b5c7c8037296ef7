import asyncio
import time

import uvloop

from runner.engine.limits import RequestBucket


class CountingLoop(uvloop.Loop):
    timers = 0

    def call_later(self, *arguments, **options):
        self.timers += 1
        return super().call_later(*arguments, **options)


def test_a_high_request_limit_is_kept_in_order_without_spinning():
    order = []

    async def send(bucket, number):
        await bucket.take()
        order.append(number)

    async def send_all():
        bucket = RequestBucket(30_000, 1)
        await asyncio.gather(*(send(bucket, number) for number in range(125)))

    started = time.monotonic()
    with asyncio.Runner(loop_factory=CountingLoop) as runner:
        runner.run(send_all())
        timers = runner.get_loop().timers
    elapsed_ms = (time.monotonic() - started) * 1000
    assert order == list(range(125))
    assert elapsed_ms >= 195  # A burst of 25, then 500 a second.
    assert 0 < timers <= 2 * elapsed_ms
