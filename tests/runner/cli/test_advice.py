"""Advice works: a flag that a message names is the command's own, and a next step runs."""

import ast
import html
import random
import re
import shlex
from functools import cache
from pathlib import Path

import pytest

from runner.label.server import LabelServer
from scripts import contract
from tests.inline import InlineCli
from tests.support import ROOT

FLAGS = {
    name: {each for flag in command.params for each in (*flag.opts, *flag.secondary_opts)}
    for name, command in contract.commands()
}
RUNS = ("eval", "apply", "games", "batch", "resume")
TABLES = ("eval", "apply", "label", "learn", "sheet", *(c for c in FLAGS if "import " in c))
ANALYSES = ("verdict", "calibrate", "route", "compare", "errors", "judges", "drift", "ship")
SPEAKS_FOR = {
    "db/export": ["import run"],
    "db/store": ["runs"],
    "games/settings": ["eval"],
    "games/solver": ["grade"],
    "games/": ["games", "eval", "plan"],
    "policy/power": ["plan"],
    "policy/baselines/": ["eval", "apply"],
    "specs/tables/": [each for each in TABLES if each != "import run"],
    "specs/cases/": ["eval", "apply"],
    "specs/errors": [],
    "specs/lists": ["eval", "apply", "label", "learn"],
    "specs/files/study_request": ["eval"],
    "specs/files/thresholds": ["eval", "apply"],
    "specs/files/policy_folder": ["apply", "serve"],
    "runner/cli/flags": [],
    "runner/cli/imports": ["import results"],
    "runner/cli/label": ["label"],
    "runner/analysis/comparison": ["compare"],
    "runner/analysis/drift": ["drift"],
    "runner/analysis/error_costs": ["errors"],
    "runner/analysis/margin": ["calibrate"],
    "runner/analysis/routing": ["route"],
    "runner/analysis/verdict": ["verdict"],
    "runner/analysis/": ANALYSES,
    "runner/api/calibration": ["calibrate"],
    "runner/api/evaluation": ["eval"],
    "runner/api/exports": ["export"],
    "runner/api/importing": ["import results"],
    "runner/api/judging": ["errors"],
    "runner/api/labels": ["import labels"],
    "runner/api/learning": ["learn"],
    "runner/api/models": ["models"],
    "runner/api/planning": ["plan"],
    "runner/api/reports": ["report"],
    "runner/api/routing": ["route"],
    "runner/api/running": ["games"],
    "runner/api/scope": ["verdict", "route"],
    "runner/api/sheets": ["sheet"],
    "runner/api/shipping": ["ship"],
    "runner/api/simulation": ["simulate"],
    "runner/api/stored": ["runs"],
    "runner/api/stores": ["import run"],
    "runner/api/studies": ["freeze"],
    "runner/api/tuning": ["tune"],
    "runner/api/verdicts": ["verdict"],
    "runner/arms/deployment": ["apply", "serve"],
    "runner/arms/": ["eval", "apply"],
    "runner/engine/": RUNS,
    "runner/label/": ["label"],
    "runner/output/junit": ["eval", "verdict", "compare", "drift"],
    "runner/output/tables": ["sql"],
    "runner/providers/catalog": [*RUNS, "models", "plan", "freeze"],
    "runner/providers/": [*RUNS, "serve"],
    "runner/report/commands/calibration": ["calibrate"],
    "runner/report/commands/comparison": ["compare"],
    "runner/report/commands/drift": ["drift"],
    "runner/report/commands/errors": ["errors"],
    "runner/report/commands/learning": ["learn"],
    "runner/report/commands/routing": ["route"],
    "runner/report/commands/shared": ["verdict", "route", "calibrate"],
    "runner/report/commands/verdict": ["verdict"],
    "runner/report/study/gating": ["calibrate"],
    "runner/report/match_findings": ["games"],
    "runner/report/operations": RUNS,
    "runner/report/": ["eval"],
    "runner/runs/names": ["eval"],
    "runner/runs/": RUNS,
    "runner/service/": ["serve"],
    "runner/work/apply/": ["apply"],
    "runner/work/cases/": ["eval", "apply", "resume"],
    "runner/work/imported/": ["import results"],
    "runner/work/labels/": ["import labels"],
    "runner/work/othello/matches": ["games"],
    "runner/work/othello/": ["eval"],
    "runner/work/shipping": ["ship"],
    "runner/work/study/logs": ["learn"],
    "runner/work/study/": ["eval"],
}
"""The commands whose user sees a module's messages. The first entry that fits holds."""
OF_ANOTHER_COMMAND = {
    "gtp-rhino --book=0",
    ", or add --skip-illegal",
    "Next, run the real models: repeat the run with your keys, and no --simulate.",
}
A_COMMAND = re.compile(rf"\brunner ({'|'.join(sorted(FLAGS, key=len, reverse=True))})\b")
A_FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*[a-z]\b")


def messages(tree):
    """Each text in the source, with {} for what is filled in. Not docstrings, nor flags' help."""
    passed = set()
    for node in ast.walk(tree):
        is_help = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Flag"
        if is_help or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            passed.update(ast.walk(node))
        elif node in passed:
            continue
        elif isinstance(node, ast.JoinedStr):
            passed.update(part for part in node.values if isinstance(part, ast.Constant))
            yield "".join(p.value if isinstance(p, ast.Constant) else "{}" for p in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and " " in node.value:
            yield node.value


@cache
def statements():
    """Those at the top of each module, with its path."""
    return [
        (path.relative_to(ROOT).as_posix(), statement)
        for package in ("db", "games", "policy", "specs", "runner")
        for path in (ROOT / package).rglob("*.py")
        if "bundled" not in path.parts
        for statement in ast.parse(path.read_text()).body
    ]


def commands_of(module, statement):
    name = getattr(statement, "name", "").removesuffix("_command")
    if module.startswith("runner/cli/") and name in FLAGS:
        return [name]
    return next((own for start, own in SPEAKS_FOR.items() if module.startswith(start)), None)


def test_each_flag_that_a_message_names_is_one_of_its_commands():
    """Or of another command that the message names."""
    wrong = []
    for module, statement in statements():
        for message in set(messages(statement)) - OF_ANOTHER_COMMAND:
            named = set().union(*(FLAGS[each] for each in A_COMMAND.findall(message)))
            for flag in set(A_FLAG.findall(message)) - named:
                if (commands := commands_of(module, statement)) is None:
                    wrong.append(f"{module} names {flag}: add the module to SPEAKS_FOR")
                elif lacking := [each for each in commands if flag not in FLAGS[each]]:
                    wrong.append(f"{module}: {', '.join(lacking)} has no {flag}: {message}")
    assert not wrong, "\n".join(wrong)


def test_a_command_that_is_ready_to_run_is_made_by_command_line():
    """Only that adds the store."""
    by_hand = [
        f"{module}: {quoted}"
        for module, statement in statements()
        for message in messages(statement)
        for quoted in re.findall("`runner [^`]*`", message)
        if "{}" in quoted and "--store" in FLAGS[A_COMMAND.search(quoted)[1]]
    ]
    assert not by_hand, "\n".join(by_hand)


def test_each_command_line_is_given_the_store():
    lacking = [
        getattr(statement, "name", module)
        for module, statement in statements()
        for node in ast.walk(statement)
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "command_line"
        if node.args and not node.keywords
    ]
    assert lacking == ["init_command"], "only it has no store"


STORE = "our store"
WORDS = {"billing": "invoice refund charge", "technical": "crash error freeze"}
ARMS = """
def careful(case):
    return "billing" if "invoice" in case.text else "technical"
def unsure(case):
    return Decision(careful(case), review="unclear" if "7" in case.text else None)
def broken(case):
    return careful(case) if "7" not in case.text else 1 / 0
from runner import Decision
"""
TABLE = ("--cases", "cases.csv", "--text", "body")
LABELLED = (*TABLE, "--label", "team")
OPTIONS = (*TABLE, "--options", "billing,technical")
SIMULATED = ("--simulate", "--time-scale", 1000, "--rpm", 0)
PRICED = ("--column", "text=body", "--model", "haiku", "--run", "log")
LEARNT = ("--agreement", 0.8, "-o", "learnt")
JOURNEYS = {
    "a study": [("eval", *LABELLED, "--arms", "arms.py:careful,arms.py:broken", "--run", "a b")],
    "a budget": [("eval", *LABELLED, "--arms", "haiku", *SIMULATED, "--budget", 0.03)],
    "no labels": [
        ("eval", *OPTIONS, "--arms", "arms.py:careful,keywords"),
        ("verdict", "--max-error", 0.05),
    ],
    "a file": [("apply", *OPTIONS, "--arms", "arms.py:unsure", "-o", "out.csv")],
    "an export": [("label", *OPTIONS, "--pick", 5, "--export", "to label.csv")],
    "a sitting": [("label", *OPTIONS, "--pick", 5), ("resume", "latest")],
    "an import": [("import", "results", "answers.csv", *PRICED), ("ship", "-o", "early")],
    "a log": [("learn", *TABLE, "--answer", "team", "--match", "person", *LEARNT)],
}
EXPECTED = {
    "a study": {"report", "verdict", "ship", "apply"},
    "a budget": {"resume", "report"},
    "no labels": {"report", "label"},
    "a file": {"report", "label"},
    "an export": {"import"},
    "a sitting": {"label"},
    "an import": {"verdict", "ship", "apply"},
    "a log": {"apply", "label", "drift"},
}


@pytest.fixture
def inline(tmp_path, monkeypatch):
    chance = random.Random(0)

    def filler():
        return " ".join("".join(chance.choices("bcdfgaeiou", k=6)) for _ in range(4))

    texts = [
        (f"{team[0]}{n}", f"{words} {filler()} {n}", team)
        for n in range(150)
        for team, words in WORDS.items()
    ]
    table = "id,body,team\n" + "".join(f"{','.join(row)}\n" for row in texts)
    answers = "case_id,body,label,answer,arm,cost_usd\n" + "".join(
        f"{','.join(row)},{row[2]},{arm},{usd}\n"
        for row in texts
        for arm, usd in (("dear", 0.01), ("cheap", 0.001))
    )
    files = {"cases.csv": table, "new.csv": table, "answers.csv": answers, "arms.py": ARMS}
    for name, content in files.items():
        (tmp_path / name).write_text(content)

    def ctrl_c(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr(LabelServer, "serve_forever", ctrl_c)
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.setattr("signal.signal", lambda number, handler: None)
    return InlineCli(tmp_path, monkeypatch)


def steps_in(ran):
    """In what a command printed, and in a report that it wrote."""
    said = ran.stdout + ran.stderr
    for page in re.findall(r"Wrote (report-.*?\.html)", said):
        said += html.unescape(re.sub("<[^>]*>", "\n", Path(page).read_text()))
    found = re.findall(r"(?m)(?:^|: |`)(runner [a-z]+ [^`\n]*)", said)
    # Without the store, it only mentions a command.
    return [shlex.split(step)[1:] for step in found if "--store" in step]


@pytest.mark.parametrize("journey", JOURNEYS)
def test_each_next_step_runs_in_a_store_that_is_not_the_default(inline, journey):
    first = [inline(*each, "--store", STORE, status=None) for each in JOURNEYS[journey]]
    waiting, taken = [step for ran in first for step in steps_in(ran)], {}
    if journey == "an export":
        exported = Path("to label.csv")
        header, *rows = exported.read_text().splitlines()
        exported.write_text("\n".join([header, *(f"{row}billing" for row in rows)]))
    while waiting:
        step = waiting.pop(0)
        kind = (step[0], *sorted({word for word in step if word.startswith("--")}))
        if kind in taken or step[0] == "sql":
            continue
        taken[kind] = ran = inline(*step, status=None)
        lacks_something = ran.returncode == 2 and (steps_in(ran) or "needs a key" in ran.stderr)
        assert ran.returncode in (0, 1, 3, 130) or lacks_something, f"{step}\n{ran.stderr}"
        waiting += steps_in(ran)
    assert {kind[0] for kind in taken} >= EXPECTED[journey], first[-1]
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("freeze study.toml", "set cases.encoding in the study file"),
        ("plan --accuracy 0.9 --target 0.8 --study study.toml", "set cases.encoding in the study"),
        ("batch job.toml", "set the key encoding in the job's table"),
        ("resume first", "repeat the command that began the run"),
        ("ship first -o out", "measure again"),
        ("eval --cases new.csv --text body --options cases.csv", "which is for the cases, save"),
    ],
)
def test_a_reader_says_what_stands_for_a_flag_that_cannot_reach_it(inline, command, advice):
    Path("job.toml").write_text('[[study]]\nstudy = "study.toml"')
    Path("study.toml").write_text(
        'default_arms = ["keywords"]\ncases = { file = "cases.csv", state = "body" }\n'
        'questions.team = { instructions = "Which?", label = "team" }'
    )
    if "first" in command:
        inline("eval", "study.toml", "--run", "first")
    Path("cases.csv").write_bytes(
        "option,body,team\na,déjà été à Noël,x\nb,".encode() + b"\xe9,y\n"
    )
    assert f"In place of --encoding, {advice}" in inline(*command.split(), status=2).stderr
