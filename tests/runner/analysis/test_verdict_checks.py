"""What a verdict takes from a run: its groups, versions, labels, limits and prices."""

import json
import random
import shlex

import pytest

import runner
from runner.report.commands.verdict.advice import next_step, same_verdict
from runner.report.commands.verdict.answer import finding
from specs.cases.likeness import likeness
from tests import mock as server
from tests.recorded import answers
from tests.support import unpack

ARMS = """
from runner import Decision

async def llm(case): return case.text.split()[1]
async def good(case): return case.text.split()[1]
async def bad(case): return "a"
async def unsure(case):
    number, label = case.text.split()
    is_hard = int(number) % 100 == 0
    return Decision("ab"[label == "a"] if is_hard else label, probability=0.6 if is_hard else 0.9)
"""


@pytest.fixture
def here(recorded, monkeypatch):
    monkeypatch.chdir(recorded.folder)
    (recorded.folder / "arms.py").write_text(ARMS)
    return recorded.folder


def numbered(folder, count):
    rows = (f"{n} {'ab'[n % 2]},{'ab'[n % 2]}" for n in range(count))
    (folder / "c.csv").write_text("\n".join(["body,team", *rows]))
    return "c.csv"


def evaluate(cases, *arms, **more):
    more = {"text": "body", "label": "team", "run": "r", "progress": False} | more
    return runner.evaluate(cases=cases, arms=[f"arms.py:{arm}" for arm in arms], **more)


def study(folder, count, rest):
    head = f'[cases]\nfile = "{numbered(folder, count)}"\nstate = "body"\n'
    question = '[questions.team]\ninstructions = "Which?"\noptions = ["a", "b"]\n'
    (folder / "s.toml").write_text(head + question + rest)
    return runner.evaluate("s.toml", run="r", progress=False)


def opened(recorded):
    return runner.open_run(store=recorded.store.folder)


def two_arms(said, label=lambda case, truth: truth):
    """`said` has each case's label, and the dear and the cheap arm's answers."""
    return [
        {"arm": arm, "case": n, "label": label(n, truth), "answer": answer, "cost_usd": cost}
        for n, (truth, *given) in enumerate(said)
        for arm, answer, cost in zip(("llm", "cheap"), given, (0.001, 0.00001), strict=True)
    ]


def test_a_rare_class_that_is_lost_is_named_and_a_no_advertises_no_saving(recorded):
    recorded.add("lost", two_arms(["ffo"] * 27 + ["foo"] * 3 + ["ofo"] * 25 + ["ooo"] * 945))
    printed = recorded("verdict", "lost", status=1)
    assert printed.err.startswith('No: "cheap" cannot replace llm. It misses 30 of 30 f, where llm')
    assert "save" not in printed.err
    first = printed.table()[0]
    assert first["saving_usd"] is None
    assert [each["name"] for each in first["checks"] if each["status"] != "passed"] == [
        "each_label"
    ]
    assert recorded.rows("SELECT checks FROM policy_verdicts") == [{"checks": first["checks"]}]


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("Where is order #12?", "where is  order #4,500.10?", True),
        ("Refund ORD12 to me", "Refund ORD977 to me", True),
        ("注文123が届きません", "注文９が届きません", True),
        ("We need vitamin B6", "We need vitamin B12", False),
        ({"amount": "12.50", "country": "FR"}, {"amount": "9000", "country": "FR"}, False),
    ],
)
def test_texts_that_differ_only_in_numbers_are_alike_unless_numbers_are_the_content(
    one, other, is_same
):
    assert (likeness(one) == likeness(other)) == is_same


def test_near_copies_count_once_unless_the_groups_are_named(here):
    draws = random.Random(0)
    words = ["".join(draws.choices("klmnop", k=8)) for _ in range(20)]
    # Half of the texts are too long to be stored.
    cases = [
        {
            "body": f"{word} {'ab'[n % 2]} my order {copy}" + " and so on" * 500 * (n % 2),
            "team": "ab"[n % 2],
            "g": f"{n} {copy}",
        }
        for n, word in enumerate(words)
        for copy in range(10)
    ]
    plain = evaluate(cases, "llm", "good").verdict(replace="llm")
    assert (plain.verdict, plain.cases, plain.groups) == ("undecided", 200, 20)
    named = evaluate(cases, "llm", "good", group="g", run="named", store="other").verdict(
        replace="llm"
    )
    assert (named.verdict, named.groups) == ("yes", 200)


def test_a_near_copy_of_a_scored_case_is_left_out_of_training(here):
    def rows(things, order):
        return [
            {"body": f"the {each} of order {order}", "team": "ab"[len(each) % 2]} for each in things
        ]

    cases, train = rows(["hat", "coat"], 1), rows(["hat", "coat", "cap", "sock", "bag", "belt"], 2)
    run = runner.evaluate(
        cases=cases, train=train, text="body", label="team", arms="keywords", progress=False
    )
    assert "learnt from 4 training cases, leaving out 2" in str(run)


def test_labels_on_the_disagreements_give_the_true_difference_and_none_give_agreement(recorded):
    said = ["aab"] * 75 + ["aba"] * 33 + ["aaa", "bbb"] * 1446
    random.Random(0).shuffle(said)
    recorded.add("r", two_arms(said, label=lambda case, truth: None))
    run = opened(recorded)
    before = run.verdict()
    assert (before.verdict, before.difference, before.agreement) == ("undecided", None, 0.964)
    assert "of the 108 disagreements" in str(before)
    assert f"--by disagreement --pick {before.to_label}" in next_step(before)
    assert run.verdict(agreement=0.95).verdict == "yes"
    differing = [(n, each[0]) for n, each in enumerate(said) if each[1] != each[2]]
    picked = [{"id": n, "label": truth, "picked": "disagreement"} for n, truth in differing]
    run.add_labels(picked[:54], label_set="disagreement")
    assert run.verdict().difference == pytest.approx(-0.014, abs=0.006)
    run.add_labels(picked, label_set="disagreement")
    assert run.verdict().difference == pytest.approx(-0.014)
    assert run.verdict(replace="person", policy="cheap").difference is None
    bounded = run.verdict(max_error=0.2, policy="cheap")
    assert (bounded.verdict, bounded.checks[0].name) == ("undecided", "fair_labels")


@pytest.mark.parametrize("picked", ["suspect", "outcome", None])
def test_corrections_and_complaints_alone_give_no_yes(recorded, picked):
    """The cheap arm is 5 points worse, and is right wherever the dear one drew a complaint."""
    said = ["aba"] * 150 + ["aab"] * 250 + ["aaa", "bbb"] * 800
    recorded.add("r", two_arms(said, label=lambda case, truth: None))
    run = opened(recorded)
    run.add_labels(
        [{"id": n, "label": "a", "picked": picked} for n in range(150)], label_set="late"
    )
    found = run.verdict()
    assert (found.verdict, found.checks[0].status) == ("undecided", "open")


def test_a_model_is_never_scored_on_its_own_answers(here):
    arms = '[arms.llm]\nfunction = "arms.py:llm"\n[arms.good]\nfunction = "arms.py:good"\n'
    run = study(here, 200, arms + '[arms.ref]\nfunction = "arms.py:llm"\njudge = true\n')
    own = run.verdict(replace="person", policy="llm")
    assert own.verdict == "undecided"
    assert "agreement with itself" in finding(own).evidence
    other = run.verdict(replace="llm")
    assert other.verdict == "yes"
    assert "agreement, not accuracy" in finding(other).evidence


def test_labels_that_are_the_replaced_arms_answers_are_called_agreement(recorded):
    recorded.add("r", two_arms(["aab"] * 60 + ["aaa", "bbb"] * 200))
    assert "does not agree with llm well enough" in str(opened(recorded).verdict())


def test_every_question_must_pass(here):
    (here / "two.py").write_text(
        "async def llm(case): return dict.fromkeys(['team', 'other'], case.text[-1])\n"
        "async def cheap(case): return {'team': case.text[-1], 'other': 'a'}\n"
    )
    other = '[questions.other]\ninstructions = "And?"\nlabel = "team"\noptions = ["a", "b"]\n'
    arms = '[arms.llm]\nfunction = "two.py:llm"\n[arms.cheap]\nfunction = "two.py:cheap"\n'
    found = study(here, 200, 'label = "team"\n' + other + arms).verdict(
        replace="llm", question="team"
    )
    assert (found.verdict, found.difference) == ("no", 0)
    assert finding(found).evidence.startswith("On other: It is 50.0 points less accurate")


def test_a_studys_limits_are_checks_and_the_search_keeps_within_them(here):
    arms = '[arms.llm]\nfunction = "arms.py:llm"\n[arms.unsure]\nfunction = "arms.py:unsure"\n'
    limits = '[[limits]]\nmeasure = "false_auto_rate"\nmax = 0.005\n'
    limits += '[[limits]]\nmeasure = "accuracy"\nmax = 0\narms = ["llm"]\n'
    run = study(here, 1000, 'label = "team"\n' + arms + limits)
    found = run.verdict(replace="llm")
    assert (found.verdict, found.policy) == ("yes", "unsure if probability >= 0.9 else llm")
    assert [each.status for each in found.checks if each.name == "limit"] == ["passed"]
    broken = run.verdict(replace="llm", margin=0.05, policy="unsure")
    assert broken.verdict == "no"
    assert (
        "false_auto_rate is 1.0%, and the study's limit is at most 0.5%" in finding(broken).evidence
    )


def test_only_the_latest_version_is_tested_and_shipped_and_a_cut_run_is_finished_first(
    here, monkeypatch
):
    def respond(seen):
        number, label = seen.json["state"].split()
        if seen.number == 150:
            return server.refuse(401)
        version = "jev-1.14.0" if int(number) < 200 else "jev-1.15.0"
        return server.answer(seen, pick=int(label == "b"), version=version)

    with server.Mock() as mock:
        mock.respond = respond
        for name, value in mock.env.items():
            monkeypatch.setenv(name, value)
        asked = {"cases": numbered(here, 265), "text": "body", "label": "team", "run": "r"}
        asked |= {"arms": "jev-latest", "concurrency": 1, "rpm": 10**6, "progress": False}
        cut = runner.evaluate(**asked).verdict(max_error=0.05)
        run = runner.evaluate(**asked)
    assert (cut.verdict, next_step(cut)) == ("undecided", "Next, finish the run: runner resume r")
    found = run.verdict(max_error=0.05)
    assert (found.verdict, found.cases) == ("yes", 65)
    run.ship("p")
    [model] = json.loads((here / "p/policy.json").read_text())["models"].values()
    assert (model["pinned"], model["served_as"]) == (True, ["jev-1.15.0"])


def test_ship_acts_on_the_last_yes_and_replaces_no_other_policy_unasked(here):
    def held():
        evidence = json.loads((here / "live/evidence.json").read_text())
        return evidence["policy"], evidence["verdict"] and evidence["verdict"]["verdict"]

    run = evaluate(numbered(here, 200), "llm", "good", "bad")
    assert run.verdict(replace="llm", policy="good", agreement=0.98).passed
    assert not run.verdict(replace="llm", policy="bad").passed
    for _ in range(2):
        run.ship("live")
    assert held() == ("good", "yes")
    assert json.loads((here / "live/evidence.json").read_text())["verdict"]["agreement"] == 0.98
    with pytest.raises(runner.UserError, match='verdict on "bad" was no'):
        run.ship("new", policy="bad")
    with pytest.raises(runner.UserError, match='holds another policy, "good"'):
        run.ship("live", policy="llm")
    assert (held(), (here / "new").exists()) == (("good", "yes"), False)
    assert "untested" in str(run.ship("new", policy="llm"))
    run.ship("live", policy="bad", force=True)
    assert held() == ("bad", "no")


def test_free_arms_have_nothing_to_save_and_each_printed_command_does_what_it_says(here, recorded):
    run = evaluate(numbered(here, 400), "unsure", "bad")
    free = run.verdict()
    assert not free.passed
    assert finding(free).claim.startswith("Nothing to save: every arm is free. unsure is right")
    assert (
        recorded(*shlex.split(next_step(free).partition(": runner ")[2])).table()[0]["policy"]
        == free.policy
    )
    strict = run.verdict(max_error=0.012, min_recall={"A": 0.9})
    assert strict.policy != free.policy
    run.report("r.md")
    page = (here / "r.md").read_text()
    assert (same_verdict(strict) in page, "Proposed" in page) == (True, False)
    assert recorded(*shlex.split(same_verdict(strict))[1:]).table()[0]["policy"] == strict.policy


def test_with_a_price_unknown_it_asks_which_arm_to_replace(recorded):
    recorded.add("r", answers("x", "a" * 300) + answers("y", "a" * 300, cost_usd=1))
    assert "price of x is unknown" in recorded("verdict", status=2).err


def test_a_simulated_verdict_leads_to_the_real_models_and_a_batch_price_is_named(recorded):
    recorded.add("r", two_arms(["aaa", "bbb"] * 100), simulated=True)
    with recorded.store.journal("r") as journal:
        journal.append("attempts", {"arm": "llm", "batch": "one"})
    found = opened(recorded).verdict()
    assert finding(found).claim.startswith("Run the real models before you decide.")
    assert next_step(found).startswith("Next, run the real models")
    assert "at the batch price of llm" in str(found)


def test_no_seed_changes_the_answer(recorded):
    recorded.add("r", two_arms(["aab"] * 30 + ["aba"] * 25 + ["aaa", "bbb"] * 470))
    run = opened(recorded)
    assert (
        len({(each.verdict, each.ci_low) for each in (run.verdict(seed=0), run.verdict(seed=6))})
        == 1
    )


def test_a_verdict_that_the_release_stored_still_opens(recorded):
    unpack("verdict-e220e39", recorded.folder)
    run = opened(recorded)
    run.report(recorded.folder / "r.md")
    assert run.verdict().look == 2
    old, new = recorded.rows("FROM policy_verdicts ORDER BY look")
    assert (old["verdict"], old["tested_on"], old["checks"]) == ("yes", "test half, seed 0", None)
    assert (new["verdict"], new["cases"]) == ("yes", 2 * old["cases"])


def test_a_threshold_for_one_answer_is_the_same_when_tested_expected_and_at_work(here):
    run = evaluate(numbered(here, 200), "llm", "unsure")
    found = run.verdict(replace="llm", policy="unsure >= 0.5 except b >= 0.7 except a else llm")
    assert (found.verdict, found.after.stage_shares) == ("yes", (0.5, 0.5))
    assert run.ship("p").expected.questions["team"].stages == {"unsure": 100, "llm": 100}
    with runner.load_policy("p") as policy:
        deciders = [policy.decide(text).decided_by for text in ("1 b", "2 a", "100 a")]
    assert deciders == ["unsure", "llm", "llm"]
