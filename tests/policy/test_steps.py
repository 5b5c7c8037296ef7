from datetime import date

import pytest

from policy.steps import Steps
from runner import Answer, Answers, Choice, Field, Noul, Score, UserError, code_step
from specs.answers import Usage

pytestmark = pytest.mark.anyio

READING = {"wish": Choice("Wish?", ["refund", "exchange"]), "broken": Noul("Broken?")}


class Model:
    """Says `exchange` and no, and keeps the ids of the questions that it was sent."""

    def __init__(self):
        self.sent = []

    async def ask(self, model, *, questions, step, **_):
        self.sent.append(list(questions))
        said = {"wish": Answer("choice", "exchange", 0.6), "broken": Answer("noul", False, 0.7)}
        return Answers(said, model, model, step, Usage(calls=1))


async def read(steps, questions=READING, **options):
    return await steps.ask("jev", state="text", questions=questions, step="read", **options)


async def test_asks_and_code_steps_are_kept_in_order_and_the_truth_stays_unseen():
    steps = Steps(Model(), None, truth={"wish": "refund", "days": 9}, swaps={})
    await read(steps)
    assert await code_step(steps, "dates", {"days": 3}) == {"days": 3}
    assert list(steps.facts.items()) == [
        ("read", {"wish": "exchange", "broken": False}),
        ("dates", {"days": 3}),
    ]


async def test_an_uncounted_ask_is_no_step():
    steps = Steps(Model(), None, truth={}, swaps={})
    await read(steps, counted=False)
    assert steps.facts == {}


async def test_a_code_step_passes_its_facts_through_where_no_steps_are_kept():
    assert await code_step(Model(), "dates", {"days": 3}) == {"days": 3}


async def test_a_step_swapped_whole_makes_no_call():
    model = Model()
    steps = Steps(model, None, truth={"wish": "refund", "broken": True}, swaps={"read": "truth"})
    answers = await read(steps)
    assert model.sent == []
    assert (answers["wish"].choice, answers["wish"].probability) == ("refund", 1)
    assert (answers["broken"].value, answers["broken"].noul) == (True, 1)


@pytest.mark.parametrize(
    ("truth", "target"),
    [({"wish": "refund"}, "read"), ({"wish": "refund", "broken": True}, "read.wish")],
)
async def test_a_step_swapped_in_part_sends_the_whole_request(truth, target):
    model = Model()
    answers = await read(Steps(model, None, truth=truth, swaps={target: "truth"}))
    assert model.sent == [["wish", "broken"]]
    assert (answers["wish"].value, answers["broken"].value) == ("refund", False)


async def test_a_function_gets_the_case_and_the_earlier_facts():
    async def by_code(case, facts):
        return {"action": f"{facts['wish']} for {case}"}

    steps = Steps(Model(), "case 1", truth={}, swaps={"judge": by_code})
    await read(steps)
    assert await code_step(steps, "judge", {"action": "?"}) == {"action": "exchange for case 1"}


@pytest.mark.parametrize(
    ("question", "text", "value"),
    [
        (READING["wish"], " Refund ", "refund"),
        (READING["broken"], "FALSE", False),
        (Score("How bad?", ["low", "high"]), "1", 1),
        (Field("number"), "1,200", 1200),
        (Field("list"), '["a"]', ["a"]),
        (Field("text"), "007", "007"),
    ],
)
async def test_a_true_fact_from_a_spreadsheet_takes_the_questions_type(question, text, value):
    steps = Steps(Model(), None, truth={"fact": text}, swaps={"read": "truth"})
    given = (await read(steps, {"fact": question}))["fact"].value
    assert (given, type(given)) == (value, type(value))


async def test_a_true_fact_takes_the_type_that_the_code_gave():
    truth = {"days": "31", "late": "yes", "on": "2026-03-04"}
    steps = Steps(Model(), None, truth=truth, swaps={"dates": "truth"})
    given = await code_step(steps, "dates", {"days": 1, "late": False, "on": date(2026, 1, 1)})
    assert given == {"days": 31, "late": True, "on": date(2026, 3, 4)}


@pytest.mark.parametrize(
    ("swap", "message"),
    [
        ("truth", "read.wish: 'repair' is not one of refund, exchange"),
        (lambda case, facts: "refund", "return a dict with keys among wish, broken"),
        (lambda case, facts: {"wsh": "refund"}, "return a dict with keys among wish, broken"),
    ],
)
async def test_a_value_that_does_not_fit_its_step_is_named(swap, message):
    steps = Steps(Model(), None, truth={"wish": "repair"}, swaps={"read": swap})
    with pytest.raises(UserError, match=message):
        await read(steps)
