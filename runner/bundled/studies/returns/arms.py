"""Five ways to sort a return email. They differ in who reads it and in what the judge is shown."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from typing import Any

from runner import Answers, CallFailed, Case, Context, Decision, code_step

from . import questions
from .rules import action_for, rules_that_apply

Facts = Mapping[str, Any]

DECIDING_VALUES = ("item", "days", "refund_yen", "photos", "past_returns")
LOWEST_TRUSTED_CONFIDENCE = 0.5
SUMMARY_LINES = {
    "order": "Order",
    "item": "Item",
    "days": "Days since delivery",
    "refund_yen": "Refund in yen, if one is given",
    "warranty": "Warranty",
    "photos": "Photos attached",
    "past_returns": "Returns in the past year",
    "happened": "What happened",
    "problems": "Faults or damage",
    "damage": "Damage that a photo would show",
    "used": "Use",
    "use_words": "Use",
    "wish": "The customer wants",
    "wish_words": "The customer wants",
    "needs_staff": "Injury, accident, strong complaint or a request outside the rules",
    "circumstances": "Other circumstances",
}


async def one_call(ctx: Context, case: Case) -> Decision:
    """The policy, the email and the record, all at once."""
    state = {"policy": case.policy, "email": case["email"], "record": case["record"]}
    judged = await ctx.ask(case.model, state=state, questions=case.questions, step="judge")
    return Decision.of(judged["action"])


async def extract_then_judge(ctx: Context, case: Case, extractor: str) -> Decision:
    """Experiment 1: extracted values fill a template, and the judge applies the whole policy."""
    extracted = await _extract(ctx, case, extractor, questions.VALUES)
    judged = await _judge(ctx, case, inquiry=_summary(_values(extracted)))
    lowest = _lowest(extracted[name].confidence for name in DECIDING_VALUES)
    decision = Decision.of(judged["action"], measures={"extraction_confidence": lowest})
    if lowest is not None and lowest < LOWEST_TRUSTED_CONFIDENCE:
        # Only a mark. `review=` would hold the answer back, and so hide its misses from routing.
        decision.flags = [*decision.flags, "unsure_extraction"]
    return decision


async def read_then_judge(ctx: Context, case: Case) -> Decision:
    """Experiment 2: as experiment 1, with multiple choice and code in the extractor's place."""
    facts = await _read(ctx, case)
    judged = await _judge(ctx, case, inquiry=_summary(facts))
    return Decision.of(judged["action"])


async def extract_check_judge(
    ctx: Context,
    case: Case,
    extractor: str,
    explainer: str | None = None,
) -> Decision:
    """Experiment 3: copy, check each condition, then judge from the rules that apply."""
    copied = _values(await _extract(ctx, case, extractor, questions.COPIES))
    words = {name: copied[name] for name in questions.WORDS}
    checked = await ctx.ask(
        case.model,
        state={"policy": case.policy, "customer_words": words},
        questions=questions.MEANING,
        step="check",
    )
    worked_out = {
        "damage": bool(copied["damage_words"]),
        "days": _days_between(copied["delivered"], copied["received"]),
        "refund_yen": (copied["unit_price"] or 0) * (copied["affected"] or 1) or None,
    }
    facts = copied | _values(checked) | await code_step(ctx, "work_out", worked_out)
    decision = await _judge_by_rules(ctx, case, facts, explainer)
    decision.measures = {"check_probability": _lowest(a.probability for a in checked.values())}
    return decision


async def read_check_judge(ctx: Context, case: Case, explainer: str | None = None) -> Decision:
    """Experiment 4: experiment 2's reading, then experiment 3's rules and judge."""
    return await _judge_by_rules(ctx, case, await _read(ctx, case), explainer)


def judge_by_code(case: Case, facts: Facts) -> Facts:
    """Swapped in for the judge, to see how far a model departs from the policy."""
    return {"action": action_for(facts["rules"])}


async def _extract(ctx: Context, case: Case, extractor: str, fields: Facts) -> Answers:
    return await ctx.ask(
        extractor,
        state={"record": case["record"], "email": case["email"]},
        questions=fields,
        reference_date=date.fromisoformat(case["record"]["email_received"]),
        step="extract",
    )


async def _read(ctx: Context, case: Case) -> Facts:
    """Experiments 2 and 4 send this same request, so they share one call."""
    record = case["record"]
    lines = record["order_lines"]
    read = _values(
        await ctx.ask(
            case.model,
            state={"email": case["email"], "orders": lines},
            questions=questions.reading(lines),
            step="read",
        )
    )
    worked_out = dict.fromkeys(("order", "item", "warranty", "affected", "days", "refund_yen"))
    if line := {questions.line_name(line): line for line in lines}.get(read["line"]):
        affected = min(int(read.get("affected", 1)), line["quantity"])
        worked_out = {
            "order": line["order"],
            "item": line["item"],
            "warranty": line["warranty"],
            "affected": affected,
            "days": _days_between(line["delivered"], record["email_received"]),
            "refund_yen": line["unit_price"] * affected,
        }
    worked_out["photos"] = record["photos_attached"]
    worked_out["past_returns"] = record["returns_in_past_year"]
    return read | await code_step(ctx, "work_out", worked_out)


async def _judge(ctx: Context, case: Case, **shown: Any) -> Answers:
    """The judge is given the policy and `shown`, never the email."""
    state = {"policy": case.policy, **shown}
    return await ctx.ask(case.model, state=state, questions=case.questions, step="judge")


async def _judge_by_rules(
    ctx: Context, case: Case, facts: Facts, explainer: str | None
) -> Decision:
    rules = rules_that_apply(facts)
    # Naming the policy's own action here clears a harmless misreading of the blame for a miss.
    applied = await code_step(ctx, "rules", {"rules": rules, "action": action_for(rules)})
    judged = await _judge(ctx, case, rules_that_apply=applied["rules"])
    decision = Decision.of(judged["action"])
    if explainer:
        state = {
            "policy": case.policy,
            "rules_that_apply": applied["rules"],
            "decision": decision.answer,
        }
        # The decision is already made, so it stands even if no explanation comes.
        with suppress(CallFailed):
            explained = await ctx.ask(
                explainer,
                state=state,
                questions={"reason": questions.REASON},
                step="explain",
                counted=False,
            )
            decision.details = {"reason": explained["reason"].value}
    return decision


def _values(answers: Answers) -> dict[str, Any]:
    return {name: answer.value for name, answer in answers.items()}


def _lowest(measures: Iterable[float | None]) -> float | None:
    """An LLM that stands in for a model gives no probability or confidence."""
    return min((each for each in measures if each is not None), default=None)


def _days_between(first: str | None, last: str | None) -> int | None:
    if first is None or last is None:
        return None
    return (date.fromisoformat(last) - date.fromisoformat(first)).days


def _summary(facts: Facts) -> str:
    """A fixed template. It checks nothing: no deadline, no limit."""
    return "\n".join(
        f"{title}: {_in_words(facts[name])}"
        for name, title in SUMMARY_LINES.items()
        if name in facts
    )


def _in_words(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return "; ".join(map(str, value)) or "none"
    return "unknown" if value is None else str(value)
