"""Finding and clicking controls that have an icon and no name, with or without a picture."""

from typing import Any

from runner import Answer, Answers, Case, Choice, Context, Decision

PREREQUISITE_KEYS = {"supported": "prerequisiteSupported", "blocked": "prerequisiteBlocked"}


async def decide(ctx: Context, case: Case) -> Decision:
    return await {"find": find, "act": act}[case["task"]["family"]](ctx, case)


async def find(ctx: Context, case: Case) -> Decision:
    options = _controls(case) | {"none": "No control on the page is the one described."}
    question = Choice(f"Which control is this: {case['task']['goal']}?", options)
    answers = await _ask(ctx, case, {"control": question})
    control = _gate(case, "control", answers["control"], "find")
    control["acted"] &= control["answer"] != "none"
    return _result(control["answer"] if control["acted"] else "uncertain", [control])


async def act(ctx: Context, case: Case) -> Decision:
    goal = case["task"]["goal"]
    clicks = {f"click:{ref}": f"Click {text}" for ref, text in _controls(case).items()}
    questions = {
        "action": Choice(
            f"The goal is to {goal}. What comes next?",
            clicks | {"stop": "Do nothing: none of these actions serves the goal."},
        ),
        "prerequisites": Choice(
            f"Does this page have everything needed to {goal}?",
            {
                "supported": "What the goal names is available here.",
                "blocked": "Something that the goal requires is absent.",
                "unclear": "The page does not settle it.",
            },
        ),
    }
    answers = await _ask(ctx, case, questions)
    chosen, judged = answers["action"], answers["prerequisites"]
    action = _gate(case, "action", chosen, None if chosen.choice == "stop" else "write")
    prerequisites = _gate(case, "prerequisites", judged, PREREQUISITE_KEYS.get(judged.choice))
    settled = judged.choice if prerequisites["acted"] else None
    action["acted"] &= settled == "supported"
    if settled == "blocked":
        return _result("blocked", [action, prerequisites])
    return _result(chosen.choice if action["acted"] else "uncertain", [action, prerequisites])


def _controls(case: Case) -> dict[str, str]:
    """An unnamed control points to its tile only when the contact sheet is sent."""
    described = {}
    for control in case["page"]["controls"]:
        tile = f"the icon tagged {control['ref']} in the picture" if case.images else None
        parts = [control["role"], control["name"] or tile, control["near"]]
        described[control["ref"]] = " | ".join(part for part in parts if part)
    return described


async def _ask(ctx: Context, case: Case, questions: dict[str, Choice]) -> Answers:
    return await ctx.ask(
        case.model,
        state={"goal": case["task"]["goal"], "page": case["page"]},
        questions=questions,
        images=case.images,
        step=case["task"]["family"],
    )


def _gate(case: Case, fact: str, answer: Answer, key: str | None) -> dict[str, Any]:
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


def _result(result: str, picks: list[dict[str, Any]]) -> Decision:
    review = result if result in ("uncertain", "blocked") else None
    return Decision(result, review=review, details={"picks": picks})
