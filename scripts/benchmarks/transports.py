"""The CPU that each transport spends on a call, with nothing else in the loop."""

import asyncio
import sys
import time
from contextlib import aclosing

import orjson

from runner.engine.loop import run_loop
from runner.providers import open_provider
from runner.providers.catalog import load_catalog
from runner.providers.http import open_transport
from scripts.benchmarks.server import server
from specs.questions import Noul, Request

CALLS = 20_000
IN_FLIGHT = 200


def cpu_ms_per_call(http: str, url: str, calls: int) -> float:
    provider = open_provider(load_catalog().get("jev"), simulator_url=url)
    body = provider.encode(Request("ticket text " * 117, {"late": Noul("Is it late?")}))

    async def measure() -> float:
        async with aclosing(open_transport(http, use_proxy=False)) as transport:

            async def send(count: int) -> None:
                for _ in range(count):
                    reply = await provider.send(transport, body)
                    assert reply.status == 200, orjson.loads(reply.body)

            await asyncio.gather(*(send(1) for _ in range(IN_FLIGHT)))
            each, began = calls // IN_FLIGHT, time.process_time()
            await asyncio.gather(*(send(each) for _ in range(IN_FLIGHT)))
            return (time.process_time() - began) * 1000 / (each * IN_FLIGHT)

    return run_loop(measure)


if __name__ == "__main__":
    total = int(sys.argv[1]) if sys.argv[1:] else CALLS
    with server(time_scale=1000, rpm=0, tpm=0) as local:
        for name in ("fast", "httpx"):
            print(f"{name}: {cpu_ms_per_call(name, local.url, total):.3f} ms of CPU a call")
