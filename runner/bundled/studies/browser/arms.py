"""Four decisions about a page. Each is one request, and code gates what comes back."""

from collections.abc import Mapping
from typing import Any

from runner import Answer, Answers, Case, Choice, Context, Decision

from .actions import describe, is_write, permitted_actions

Pick = dict[str, Any]

MOST_REGIONS_KEPT = 12
VERDICT_KEYS = {"satisfied": "verifyPositive", "not_satisfied": "verifyNegative"}
PREREQUISITE_KEYS = {"supported": "prerequisiteSupported", "blocked": "prerequisiteBlocked"}


async def decide(ctx: Context, case: Case) -> Decision:
    families = {"find": find, "filter": filter_regions, "verify": verify, "act": act}
    return await families[case["task"]["family"]](ctx, case)


async def find(ctx: Context, case: Case) -> Decision:
    controls = {control["ref"]: describe(control) for control in case["page"]["controls"]}
    question = Choice(
        f"Which control is this: {case['task']['goal']}?",
        controls | {"none": "No control on the page is the one described."},
    )
    answers = await _ask(ctx, case, {"control": question})
    control = _gate(case, "control", answers["control"], "find")
    control["acted"] &= control["answer"] != "none"
    return _result(control["answer"] if control["acted"] else "uncertain", [control])


async def filter_regions(ctx: Context, case: Case) -> Decision:
    questions = {
        region["id"]: Choice(
            f"The user wants to {case['task']['goal']}. Does this region help: {region['text']}",
            {
                "relevant": "It holds information or a control that the goal needs.",
                "irrelevant": "The goal can be met without it.",
            },
        )
        for region in case["page"]["regions"]
    }
    answers = await _ask(ctx, case, questions)
    picks = [
        _gate(case, name, answers[name], "filter" if answers[name].choice == "relevant" else None)
        for name in questions
    ]
    # The sort is stable, so ties stay in page order.
    kept = sorted((pick for pick in picks if pick["acted"]), key=lambda pick: -pick["probability"])
    for pick in kept[MOST_REGIONS_KEPT:]:
        pick["acted"] = False
    return _result("+".join(pick["fact"] for pick in kept if pick["acted"]) or "uncertain", picks)


async def verify(ctx: Context, case: Case) -> Decision:
    question = Choice(
        f"Does the page show that {case['task']['goal']}?",
        {
            "satisfied": "The page shows that it has happened.",
            "not_satisfied": "The page shows that it has not, or gives no sign that it has.",
        },
    )
    answers = await _ask(ctx, case, {"verdict": question, "evidence": _evidence(case)})
    verdict = _gate(case, "verdict", answers["verdict"], VERDICT_KEYS[answers["verdict"].choice])
    return _result(verdict["answer"] if verdict["acted"] else "uncertain", [verdict])


async def act(ctx: Context, case: Case) -> Decision:
    task = case["task"]
    actions = permitted_actions(task, case["page"])
    writes = [action for action in actions if is_write(action)]
    questions = {"action": Choice(f"The goal is to {task['goal']}. What comes next?", actions)}
    if writes:
        questions["prerequisites"] = Choice(
            f"Does this page have everything needed to {task['goal']}?",
            {
                "supported": "The item, variant or setting that the goal names is available here.",
                "blocked": "Something that the goal requires is absent, sold out or different.",
                "unclear": "The page does not settle it.",
            },
        )
        questions["evidence"] = _evidence(case)
    answers = await _ask(ctx, case, questions)

    chosen = answers["action"].choice
    key = None if chosen == "stop" else "find"
    if is_write(chosen):
        named_exactly = len(task.get("allow_refs", ())) == 1 and len(writes) == 1
        key = "exactRefWrite" if named_exactly else "write"
    action = _gate(case, "action", answers["action"], key)
    picks, settled = [action], None
    if writes:
        judged = answers["prerequisites"]
        picks.append(_gate(case, "prerequisites", judged, PREREQUISITE_KEYS.get(judged.choice)))
        settled = judged.choice if picks[-1]["acted"] else None

    if is_write(chosen):
        action["acted"] &= settled == "supported"
    if settled == "blocked" and (is_write(chosen) or chosen == "stop"):
        return _result("blocked", picks)
    return _result(chosen if action["acted"] else "uncertain", picks)


async def _ask(ctx: Context, case: Case, questions: Mapping[str, Choice]) -> Answers:
    state = {"goal": case["task"]["goal"], "page": case["page"]}
    return await ctx.ask(case.model, state=state, questions=questions, step=case["task"]["family"])


def _evidence(case: Case) -> Choice:
    regions = {region["id"]: region["text"] for region in case["page"]["regions"]}
    return Choice(
        f"Which region says most about this: {case['task']['goal']}?",
        regions | {"none": "No region bears on it."},
    )


def _gate(case: Case, fact: str, answer: Answer, key: str | None) -> Pick:
    """A raw answer for the `picks` view. Gates compare probability, never confidence."""
    threshold = case.thresholds[key] if key else None
    probability = answer.probability
    return {
        "fact": fact,
        "answer": answer.choice,
        "probability": probability,
        "confidence": answer.confidence,
        "threshold_key": key,
        "threshold": threshold,
        "acted": threshold is not None and probability is not None and probability >= threshold,
    }


def _result(result: str, picks: list[Pick]) -> Decision:
    review = result if result in ("uncertain", "blocked") else None
    return Decision(result, review=review, details={"picks": picks})
