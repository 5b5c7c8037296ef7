"""Whatever a command does, Python does too. A new command adds its function here."""

import inspect
import re
import subprocess
import sys
from functools import reduce

import pytest

import runner
from runner.api.simulation import Simulator
from runner.api.stores import OpenStore
from scripts import contract
from tests.support import ROOT

FUNCTIONS = {
    "games": "play",
    "eval": "evaluate",
    "batch": "batch",
    "resume": "resume",
    "runs": "open_store OpenStore.runs OpenStore.edit",
    "tune": "tune",
    "delete": "open_store OpenStore.delete",
    "check": "open_store OpenStore.check",
    "import run": "import_runs",
    "sql": "open_store OpenStore.stream",
    "report": "open_store OpenStore.report",
    "verdict": "open_run Result.verdict",
    "calibrate": "open_run Result.calibrate",
    "route": "open_run Result.route",
    "judges": "open_run Result.judges",
    "errors": "open_run Result.errors",
    "compare": "open_run Result.compare",
    "grade": "open_run Result.grade",
    "plan": "plan",
    "init": "init_study",
    "freeze": "freeze",
    "sheet": "open_run Result.sheet",
    "label": "label_cases",
    "import games": "import_games",
    "import results": "import_results",
    "import labels": "open_run Result.add_labels",
    "learn": "learn",
    "ship": "open_run Result.ship",
    "apply": "apply",
    "serve": "serve",
    "drift": "open_run Result.drift",
    "export": "open_store OpenStore.export",
    "models": "list_models",
    "simulate": "simulate Simulator.serve",
}
"""The calls that do what each command does. Between them, they take all of its flags."""
RENAMED = {
    ("delete", "is_confirmed"): "run",  # A program is never asked.
    ("compare", "run_a"): "name",
    ("compare", "run_b"): "later",
}
ONLY_FOR_PRINTING = "output_format"
CLASSES = {"OpenStore": OpenStore, "Simulator": Simulator}
COMMANDS = dict(contract.commands())


def functions(command):
    for path in FUNCTIONS[command].split():
        first, *rest = path.split(".")
        yield reduce(getattr, rest, CLASSES.get(first) or getattr(runner, first))


def test_every_command_has_a_function():
    assert sorted(FUNCTIONS) == sorted(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_has_a_parameter(name):
    offered = {each for function in functions(name) for each in contract.parameters(function)}
    missing = []
    for flag in COMMANDS[name].params:
        spellings = {flag.name, RENAMED.get((name, flag.name))}
        spellings |= {each.lstrip("-").replace("-", "_") for each in flag.opts}
        if flag.name != ONLY_FOR_PRINTING and not spellings & offered:
            missing.append(flag.opts[0])
    assert missing == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_function_is_typed_and_documented(name):
    page = (ROOT / "docs" / "reference" / "python.md").read_text()
    for path, function in zip(FUNCTIONS[name].split(), functions(name), strict=True):
        assert inspect.getdoc(function)
        assert re.search(rf"\b{path.rpartition('.')[2]}\(", page), f"the manual lacks {path}"
        for parameter in inspect.signature(function).parameters.values():
            assert parameter.kind is not parameter.VAR_KEYWORD, f"{path} takes any keyword"


def test_the_commands_hold_no_sql_and_no_unchecked_options():
    for path in (ROOT / "runner" / "cli").glob("*.py"):
        source = path.read_text()
        assert "database." not in source, path.name
        for decorator, parameters in re.findall(r"(?sm)^(@command.*?)^def (.*?)->", source):
            assert "lambda: " in decorator or "**" not in parameters, parameters


def test_help_and_the_start_of_a_run_import_nothing_heavy():
    script = """
import sys
from runner.cli import cli
cli.main(["--help"], standalone_mode=False)
assert not {"msgspec", "db", "runner.api"} & set(sys.modules)
cli.main(["eval", "--help"], standalone_mode=False)
heavy = {"duckdb", "jinja2", "matplotlib", "numba", "numpy", "pandas", "polars", "sklearn"}
heavy.add("games.players")
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert ran.returncode == 0, ran.stderr
