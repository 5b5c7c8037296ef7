"""A service that still routes tickets the old way, with the shipped policy in its shadow."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

import runner

policy = runner.load_policy("support", store="results", run="live")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with policy:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/tickets/{ticket}")
async def route(ticket: str, body: str) -> str:
    team = "billing" if "invoice" in body else "technical"  # the old path
    policy.shadow({"body": body}, current=team, id=ticket)
    return team


@app.post("/tickets/{ticket}/closed")
async def close(ticket: str, team: str) -> None:
    policy.outcome(ticket, team)
