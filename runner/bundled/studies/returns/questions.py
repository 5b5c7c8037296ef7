"""What each step asks. A question that has the name of a true fact is graded against it."""

from collections.abc import Mapping, Sequence
from typing import Any

from runner import Choice, Field, Noul

MEANING: dict[str, Choice | Noul] = {
    "happened": Choice(
        "Why is the customer writing?",
        {
            "fault": "The item is faulty, or failed in normal use.",
            "shipping_damage": "The item was already damaged when the parcel was opened.",
            "change_of_mind": "Nothing is wrong with the item, but they no longer want it.",
            "misuse": "They dropped the item, or used it against the instructions.",
            "other": "Another reason, which they state clearly.",
            "unclear": "They do not say what went wrong.",
        },
    ),
    "used": Choice(
        "Has the item in question been used?",
        {
            "used": "It has been used, if only once.",
            "unused": "It has never been used.",
            "not_stated": "There is no way to tell.",
        },
    ),
    "wish": Choice(
        "What does the customer want in the end?",
        {
            "refund": "Their money back.",
            "exchange": "A replacement.",
            "repair": "To have the item mended.",
            "not_stated": "None of these is asked for.",
        },
    ),
    "needs_staff": Noul(
        "Was someone hurt, was there an accident, does the customer complain strongly, "
        "or is the request one that the returns rules do not provide for?"
    ),
}
DAMAGE = Noul("Does the customer report a crack, break, chip or dent that a photo would show?")


def line_name(line: Mapping[str, Any]) -> str:
    return f"{line['order']} {line['item']}"


def reading(lines: Sequence[Mapping[str, Any]]) -> dict[str, Choice | Noul]:
    """Experiments 2 and 4. A decision model returns no numbers, so a count is a choice too."""
    options: dict[str, str | None] = dict.fromkeys(map(line_name, lines))
    options["unclear"] = "The email fits none of them, or more than one."
    questions = {
        "line": Choice("Which order line is the email about?", options),
        **MEANING,
        "damage": DAMAGE,
    }
    if (most := max(line["quantity"] for line in lines)) > 1:
        counts = [str(count) for count in range(1, most + 1)]
        questions["affected"] = Choice("How many pieces is the request about?", counts)
    return questions


def _whole(instructions: str) -> Field:
    return Field("number", instructions, {"integer": True})


def _quotes(instructions: str) -> Field:
    return Field("list", instructions, {"items": "text"})


_FROM_THE_RECORD = {
    "order": Field("text", "The record's number for the order that the email is about."),
    "item": Field("text", "The item that the email is about, as the record names it."),
    "warranty": Field("boolean", "Whether the record gives that item a warranty."),
    "photos": _whole("Photos attached, according to the record."),
    "past_returns": _whole("Returns in the past year, according to the record."),
}
_USE = Field("text", "What the customer says about having used the item.")
_WISH = Field("text", "What the customer asks the shop to do.")
_CIRCUMSTANCES = _quotes("Any other circumstances that the customer mentions.")

# Experiment 1: the extraction model does the arithmetic too.
VALUES = {
    "customer": Field("text", "The customer number."),
    **_FROM_THE_RECORD,
    "days": Field(
        "duration",
        "Time from that item's delivery to the day the email was received.",
        {"unit": "days", "integer": True},
    ),
    "refund_yen": Field(
        "compute",
        "The refund, if one were given: the unit price times the pieces to be returned.",
        {"unit": "JPY", "integer": True},
    ),
    "problems": _quotes("Each fault or piece of damage that the customer reports."),
    "use_words": _USE,
    "wish_words": _WISH,
    "circumstances": _CIRCUMSTANCES,
}

# Experiment 3: it only copies, and the customer's words stay their own.
WORDS = {
    "event_words": Field("text", "What the customer says has happened."),
    "cause_words": Field("text", "What the customer says led to it."),
    "use_words": _USE,
    "wish_words": _WISH,
    "damage_words": Field("text", "The customer's description of any crack, break, chip or dent."),
    "circumstances": _CIRCUMSTANCES,
}
COPIES = {
    "order_written": Field("text", "The order number exactly as the email itself gives it."),
    **_FROM_THE_RECORD,
    "received": Field("date", "The day the email was received, according to the record."),
    "delivered": Field("date", "The day that item was delivered."),
    "quantity": _whole("The quantity of that item ordered."),
    "unit_price": _whole("The unit price of that item, in yen."),
    "affected": _whole("How many pieces the request is about."),
    **WORDS,
}

REASON = Field("text", "Give the reason for the decision in 150 characters or fewer.")
