"""An arm on its own, as a service would hold it: no case file, no run and no store."""

import asyncio
import gc
import pickle
import statistics
import subprocess
import sys
import threading
import time
import weakref
from dataclasses import replace

import pytest

from runner.arms.baselines import TrainingCase, fit
from runner.arms.batching import Batcher
from runner.arms.brief import ArmBrief
from runner.arms.build import build_arm
from runner.providers.catalog import load_catalog
from specs.answers import Answer, Answers, Usage
from specs.cases.case_labels import ScoredQuestion
from specs.errors import CallFailed
from specs.files.study import ArmSpec, GateSpec, QuestionSpec, Redaction

pytestmark = pytest.mark.anyio

TEAM = QuestionSpec(instructions="Which team?", options=["billing", "technical"])
ROUTE = ArmSpec(route="jev if confidence >= 0.8 else haiku")
SURE = Answer("choice", "billing", probability=0.95, confidence=0.9)
UNSURE = Answer("choice", "billing", probability=0.6, confidence=0.2)
LLM = Answer("choice", "technical")
DOWN = CallFailed("timeout", "no reply")


class Models:
    """A context in which each model has one reply."""

    def __init__(self, **replies):
        self.replies, self.states = replies, []
        self.unit, self.usage, self.asked = "unit", Usage(), []

    async def ask(self, model, *, state, questions, **_):
        self.states.append(state)
        if isinstance(reply := self.replies[model], Exception):
            raise reply
        self.asked.append(Answers({"q": reply}, model, f"{model}-1", "ask", Usage()))
        return self.asked[-1]


def brief(spec=None, question=TEAM, **further):
    return ArmBrief(
        questions={"q": ScoredQuestion.of("q", question)},
        state="body",
        catalog=load_catalog(),
        arms={"arm": spec} if spec else {},
        **further,
    )


async def decide(arm, ctx, text="my invoice"):
    return (await arm.decide(ctx, arm.admit("1", text))).by_question["q"]


@pytest.mark.parametrize(
    ("spec", "replies", "expected"),
    [
        (ArmSpec(model="jev", threshold=0.5), {"jev": SURE}, ("billing", 0.95, None, "arm", "jev")),
        (
            ArmSpec(model="jev", threshold=0.5),
            {"jev": UNSURE},
            ("billing", 0.6, "under_threshold", "arm", "jev"),
        ),
        (ArmSpec(model="jev"), {"jev": DOWN}, (None, None, "timeout", None, None)),
        (ROUTE, {"jev": SURE}, ("billing", 0.95, None, "jev", "jev")),
        (ROUTE, {"jev": UNSURE, "haiku": LLM}, ("technical", None, None, "haiku", "haiku")),
        (ROUTE, {"jev": DOWN, "haiku": LLM}, ("technical", None, None, "haiku", "haiku")),
        (ROUTE, {"jev": UNSURE, "haiku": DOWN}, (None, None, "timeout", None, None)),
        (
            ArmSpec(route="jev >= 0.8 else person"),
            {"jev": UNSURE},
            ("billing", 0.6, "person", "jev", "jev"),
        ),
        (
            ArmSpec(model="jev", deadline_ms=100, default="technical"),
            {"jev": DOWN},
            ("technical", None, None, "default", None),
        ),
    ],
)
async def test_a_decision_is_that_of_the_stage_that_made_it(spec, replies, expected):
    arm = pickle.loads(pickle.dumps(build_arm("arm", brief(spec))))
    gated = await decide(arm, Models(**replies))
    assert (
        gated.answer,
        gated.probability,
        gated.reason,
        gated.decided_by,
        gated.model,
    ) == expected
    assert gated.outcome == ("review" if gated.reason else "auto")


async def test_the_block_reads_the_text_that_no_model_is_sent():
    guards = {"gate": GateSpec(block=["lawyer"]), "redact": [Redaction(pattern="lawyer")]}
    ctx = Models(jev=SURE)
    gated = await decide(build_arm("jev", brief(**guards)), ctx, "my lawyer")
    assert (gated.reason, ctx.states) == ("high_impact", ["my [redacted]"])


async def test_a_baseline_is_fitted_from_examples_and_rebuilt_from_its_fitted_form():
    examples = [TrainingCase(f"refund my {each}", "billing") for each in ("fee", "plan", "order")]
    examples += [
        TrainingCase(f"it crashes {each}", "technical") for each in ("now", "daily", "often")
    ]
    unfitted = brief()
    fitted = fit(build_arm("keywords", unfitted), {"q": examples})
    arm = build_arm("keywords", replace(unfitted, fitted={"keywords": fitted}))
    gated = await decide(arm, Models(), "crashes again")
    assert (gated.answer, gated.outcome, gated.model) == ("technical", "auto", None)


@pytest.mark.parametrize(
    ("spec", "reply"),
    [
        (ROUTE, Answer("score", 2, confidence=0.9)),
        (ArmSpec(model="jev", deadline_ms=100, default="3"), DOWN),
    ],
)
async def test_a_level_that_is_passed_on_is_not_read_again_as_a_name(spec, reply):
    stars = QuestionSpec(kind="score", instructions="Stars?", levels=["1", "2", "3"])
    gated = await decide(build_arm("arm", brief(spec, stars)), Models(jev=reply))
    assert gated.answer == "2"


def test_building_arms_loads_no_store():
    program = "import sys, runner.arms.build; print({'db', 'duckdb'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


async def decide_all(arm, count):
    cases = (arm.admit(str(number), f"text {number}") for number in range(count))
    return await asyncio.gather(*(arm.decide(Models(), case) for case in cases))


async def test_a_plain_function_that_computes_is_not_timed_for_its_neighbours_work():
    running, company = set(), []

    def work(case):
        running.add(case.id)
        started = time.thread_time()
        while time.thread_time() - started < 0.012:
            pass
        company.append(len(running))
        running.remove(case.id)
        return "billing"

    started = time.perf_counter()
    decided = await decide_all(build_arm("work", brief(functions={"work": work})), 32)
    whole_ms = (time.perf_counter() - started) * 1000
    assert statistics.median(company) <= 3
    assert 12 <= statistics.median(each.elapsed_ms for each in decided) <= whole_ms / 6


async def test_plain_functions_that_wait_still_wait_together_and_are_timed_for_it():
    everyone = threading.Barrier(8, timeout=60)

    def ask_a_service(case):
        everyone.wait()
        time.sleep(0.05)
        return "billing"

    decided = await decide_all(build_arm("ask", brief(functions={"ask": ask_a_service})), 8)
    assert [each.error for each in decided] == [None] * 8
    assert min(each.elapsed_ms for each in decided) >= 50


async def test_a_lone_text_starts_at_once_and_those_that_wait_form_batches():
    batches = []

    def work(texts):
        batches.append(len(texts))
        return [1 / int(text) for text in texts]

    batcher = Batcher(work, threads=1, most=8)
    assert await batcher.result_for("2") == 0.5
    waiting = [batcher.result_for(str(number)) for number in range(1, 12)]
    waiting.pop(0).cancel()
    assert await asyncio.gather(*waiting) == [1 / number for number in range(2, 12)]
    assert batches == [1, 7, 3]
    bad, good = await asyncio.gather(*map(batcher.result_for, "04"), return_exceptions=True)
    assert (type(bad), good) == (ZeroDivisionError, 0.25)


async def test_like_texts_share_a_batch_and_the_oldest_goes_first():
    batches = []
    batcher = Batcher(lambda texts: batches.append(texts) or texts, threads=1, most=3, likeness=len)
    texts = ["a", "bb", "c", "ddd", "ee", "f", "g", "h"]
    assert await asyncio.gather(*map(batcher.result_for, texts)) == texts
    assert batches == [["a", "c", "f"], ["bb", "ee", "ddd"], ["g", "h"]]
    batches.clear()
    await asyncio.gather(*map(replace(batcher, most=128).result_for, "a" * 100))
    assert list(map(len, batches)) == [25, 18, 16, 16, 16, 9]


def test_a_baseline_that_is_dropped_frees_its_weights_with_no_garbage_collection():
    """A service that reloads makes so few objects that a full collection may be hours away."""
    unfitted = brief()
    fitted = fit(build_arm("keywords", unfitted), {})
    arm = build_arm("keywords", replace(unfitted, fitted={"keywords": fitted}))
    weights = weakref.ref(fitted["q"].baseline)
    gc.disable()
    try:
        del arm, fitted
        assert weights() is None
    finally:
        gc.enable()
