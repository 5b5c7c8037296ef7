"""usage: with_pydantic_evals.py URL CASES CONCURRENCY. It stores nothing."""

import asyncio
import csv
import sys
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
from typesafe_sdk import AsyncTypeSafeClient, Choice


async def main(url: str, rows: list[dict[str, str]], concurrency: int) -> None:
    options = dict.fromkeys(row["label"] for row in rows)
    questions = {"label": Choice(instructions="Which label fits the text?", criteria=options)}
    client = AsyncTypeSafeClient(
        api_key="benchmark", base_url=url, model="jev-1.14.0", timeout=60, compression=False
    )

    async def decide(text: str) -> str:
        return (await client.system_one(text, questions)).choices["label"].choice

    cases = [Case(name=row["id"], inputs=row["text"], expected_output=row["label"]) for row in rows]
    dataset = Dataset(name="benchmark", cases=cases, evaluators=[EqualsExpected()])
    async with client:
        report = await dataset.evaluate(decide, max_concurrency=concurrency, progress=False)
    assert len(report.cases) == len(rows), report.failures[:1]


with Path(sys.argv[2]).open() as file:
    asyncio.run(main(sys.argv[1], list(csv.DictReader(file)), int(sys.argv[3])))
