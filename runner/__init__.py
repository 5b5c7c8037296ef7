"""The names that users import. Each is loaded on first use, so that the command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from games.turn import Turn as Turn
    from policy.deadline import within_deadline as within_deadline
    from policy.steps import code_step as code_step
    from runner.api.applying import apply as apply
    from runner.api.evaluation import evaluate as evaluate
    from runner.api.importing import import_games as import_games
    from runner.api.importing import import_results as import_results
    from runner.api.labelling import label_cases as label_cases
    from runner.api.learning import learn as learn
    from runner.api.models import list_models as list_models
    from runner.api.planning import plan as plan
    from runner.api.result import Result as Result
    from runner.api.result import open_run as open_run
    from runner.api.running import batch as batch
    from runner.api.running import play as play
    from runner.api.running import resume as resume
    from runner.api.serving import serve as serve
    from runner.api.simulation import simulate as simulate
    from runner.api.stores import import_runs as import_runs
    from runner.api.stores import open_store as open_store
    from runner.api.studies import freeze as freeze
    from runner.api.studies import init_study as init_study
    from runner.api.tuning import tune as tune
    from runner.service.policy import load_policy as load_policy
    from specs.answers import Answer as Answer
    from specs.answers import Answers as Answers
    from specs.context import Context as Context
    from specs.decision import Case as Case
    from specs.decision import Decision as Decision
    from specs.errors import CallFailed as CallFailed
    from specs.errors import RunnerError as RunnerError
    from specs.errors import UserError as UserError
    from specs.questions import Choice as Choice
    from specs.questions import Field as Field
    from specs.questions import Image as Image
    from specs.questions import Noul as Noul
    from specs.questions import Score as Score

_HOMES = {
    "Answer": "specs.answers",
    "Answers": "specs.answers",
    "CallFailed": "specs.errors",
    "Case": "specs.decision",
    "Choice": "specs.questions",
    "Context": "specs.context",
    "Decision": "specs.decision",
    "Field": "specs.questions",
    "Image": "specs.questions",
    "Noul": "specs.questions",
    "Result": "runner.api.result",
    "RunnerError": "specs.errors",
    "Score": "specs.questions",
    "Turn": "games.turn",
    "UserError": "specs.errors",
    "apply": "runner.api.applying",
    "batch": "runner.api.running",
    "code_step": "policy.steps",
    "evaluate": "runner.api.evaluation",
    "freeze": "runner.api.studies",
    "import_games": "runner.api.importing",
    "import_results": "runner.api.importing",
    "import_runs": "runner.api.stores",
    "init_study": "runner.api.studies",
    "label_cases": "runner.api.labelling",
    "learn": "runner.api.learning",
    "list_models": "runner.api.models",
    "load_policy": "runner.service.policy",
    "open_run": "runner.api.result",
    "open_store": "runner.api.stores",
    "plan": "runner.api.planning",
    "play": "runner.api.running",
    "resume": "runner.api.running",
    "serve": "runner.api.serving",
    "simulate": "runner.api.simulation",
    "tune": "runner.api.tuning",
    "within_deadline": "policy.deadline",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    import_module("runner._clashes").refuse_clashes()
    value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value
