"""The arms that need code. The other routers are tables in study.toml."""

from runner import Case, Choice, Context, Decision, Noul

RUBRIC: dict[str, Choice | Noul] = {
    "effort": Choice(
        "You triage a backlog for coding agents. How much effort does building this item take?",
        {
            "bounded": "One obvious edit in one place.",
            "standard": "A feature or fix across a few files, along familiar lines.",
            "hard": "Concurrency, data migration or a change that cuts across the system.",
        },
    ),
    "ready": Noul(
        "Is the item ready for an agent that cannot ask anyone a question?",
        yes="The outcome is decided, the inputs are at hand, and success can be checked.",
        no="Someone must first decide, supply, approve or divide something.",
    ),
}


async def own_rubric(ctx: Context, case: Case) -> Decision:
    """A tier and a separate ready flag. Not ready means planning, whatever the tier."""
    answers = await ctx.ask(case.model, state=case.state, questions=RUBRIC, step="route")
    effort, ready = answers["effort"].choice, answers["ready"].value
    return Decision(
        effort if ready else "needs_planning", details={"effort": effort, "ready": ready}
    )


async def hindsight(ctx: Context, case: Case) -> Decision:
    """A judge has to name a route. As a label, insufficient evidence would count as ready work."""
    tier = case.questions["tier"]
    assert isinstance(tier, Choice)
    routes = {name: text for name, text in tier.options.items() if name != "insufficient_evidence"}
    questions = {"tier": Choice(tier.instructions, routes)}
    answers = await ctx.ask(case.model, state=case.state, questions=questions, step="judge")
    return Decision.of(answers["tier"])


async def probes(ctx: Context, case: Case) -> dict[str, Decision]:
    """Every probe in one request. Each flags the item when P(yes) reaches its own threshold."""
    answers = await ctx.ask(case.model, state=case.state, questions=case.questions, step="probe")
    decisions = {}
    for probe, answer in answers.items():
        threshold = case.thresholds[f"flag_{probe}"]
        # An LLM gives no probability, so its yes or no stands.
        flagged = answer.value if answer.noul is None else answer.noul >= threshold
        decisions[probe] = Decision(flagged, p_yes=answer.noul, details={"flag_at": threshold})
    return decisions
