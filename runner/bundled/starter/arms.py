"""An arm is a function that is given one case, may ask models, and returns its decision."""

from runner import Case, Context, Decision


async def rules_then_model(ctx: Context, case: Case) -> Decision:
    if "invoice" in case.text.lower():
        return Decision("billing")
    answers = await ctx.ask(case.model, state=case.state, questions=case.questions)
    return Decision.of(answers["team"])
