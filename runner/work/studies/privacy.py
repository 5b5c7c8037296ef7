"""The data gate of a sensitive study: which models it may ask, and what it may store."""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from policy.deadline import FALLBACK_FLAGS
from specs.answers import Answers
from specs.context import Context
from specs.decision import Decision
from specs.errors import CallFailed


class NotApproved(CallFailed):
    """A Python arm asked a model that the study does not approve. Nothing was sent."""


def not_approved(model: str) -> str:
    return (
        f"the study is sensitive and {model!r} is not an approved route: check its terms and "
        "add it to data.approved_routes, or use --simulate"
    )


class ApprovedOnly:
    """A `Context` that sends nothing to any other model."""

    def __init__(self, ctx: Context, approved: Collection[str]) -> None:
        self._ctx = ctx
        self._approved = approved

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ctx, name)

    async def ask(self, model: str, **request: Any) -> Answers:
        if model not in self._approved:
            raise NotApproved("error", not_approved(model))
        return await self._ctx.ask(model, **request)


def hidden(text: str) -> str:
    """Stands for free text. Equal texts stay equal, so an answer can still be graded."""
    if text == "null":
        return text
    return "hash:" + hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def without_free_text(decision: Decision, *, closed: bool) -> Decision:
    flags = [flag for flag in decision.flags if flag in FALLBACK_FLAGS]
    decision = replace(decision, details=None, facts=None, flags=flags)
    if not closed:
        decision.answer, decision.probabilities = hidden(decision.answer), None
    return decision
