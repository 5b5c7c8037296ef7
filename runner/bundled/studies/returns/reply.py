"""The LLM as a shop would use it: deciding, and writing to the customer in the same call."""

from runner import Case, Context, Decision, Field

REPLY = Field("text", "Write the shop's reply to the customer, in the language of their email.")


async def answer_and_reply(ctx: Context, case: Case) -> Decision:
    state = {"policy": case.policy, "email": case["email"], "record": case["record"]}
    questions = {**case.questions, "reply": REPLY}
    judged = await ctx.ask(case.model, state=state, questions=questions, step="judge")
    return Decision.of(judged["action"], details={"reply": judged["reply"].value})
