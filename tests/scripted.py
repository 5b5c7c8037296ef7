"""What tests of the bundled studies use, and a `Context` whose answers the test writes."""

import json
from types import SimpleNamespace

from runner import Answer, Answers
from specs.answers import Usage
from specs.files.usercode import load_function
from tests.support import ROOT

STUDIES = ROOT / "runner" / "bundled" / "studies"
FAST = ("--simulate", "--time-scale", 1000, "--rpm", 0, "--format", "json")


def printed_tables(completed):
    """A function that gives the rows of the table whose title starts with its argument."""
    assert "failed:" not in completed.stderr
    rows = json.loads(completed.stdout)
    return lambda title: [row for row in rows if row["table"].startswith(title)]


def study_function(study, reference):
    return load_function(reference, STUDIES / study).load()


def study_cases(study):
    cases = json.loads((STUDIES / study / "cases.json").read_text(encoding="utf-8"))
    return {case["id"]: case for case in cases}


def choice(option, probability=0.99, confidence=None):
    return Answer("choice", option, probability, confidence)


def noul(p_yes):
    return Answer("noul", p_yes >= 0.5, max(p_yes, 1 - p_yes), noul=p_yes)


class ScriptedContext:
    """`script(question_id, request)` gives an Answer, or raises. Each ask takes `total_ms`."""

    def __init__(self, script, total_ms=0):
        self.script = script
        self.total_ms = total_ms
        self.usage = Usage()
        self.requests = []

    async def ask(self, model, *, step="ask", **parts):
        request = SimpleNamespace(model=model, step=step, **parts)
        self.requests.append(request)
        usage = Usage(calls=1, total_ms=self.total_ms)
        self.usage += usage
        answers = {name: self.script(name, request) for name in request.questions}
        return Answers(answers, model, model, step, usage)
