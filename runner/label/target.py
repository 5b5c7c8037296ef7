"""Which study a person labels and in which run, checked against what the run already holds."""

from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import orjson

from db.database import IN_STUDY, Database
from db.journal import Journal
from runner.providers.catalog import load_catalog
from runner.runs.names import MAX_NAME_CHARS, RunFacts, StoredWork
from runner.runs.records import RunRecord
from runner.runs.settings import Settings
from runner.work import apply
from runner.work.apply.work import ApplyWork
from runner.work.study import load
from runner.work.study.finding import find_study
from runner.work.study.rows import study_row
from runner.work.study.work import StudyWork
from specs.decision import Case
from specs.errors import UserError, unknown
from specs.files.study import BASELINES
from specs.files.study_request import file_study
from specs.lists import listed
from specs.tables.tabular import MEMORY_NAMES

_ABOUT_THE_MODELS = (
    *("arms", "functions", "swap", "repeat", "shuffle_options"),
    *("threshold", "thresholds", "measure"),
)
_OF_THE_ARM = "run = $run AND study = $study AND arm = $arm"


@dataclass(slots=True)
class LabelTarget:
    run: str
    arm: str
    work: StudyWork
    spec: dict[str, Any]
    """What loads the study again, with no arms."""
    simulated: bool = False
    has_models: bool = False
    """False if only people have worked on the study."""
    cases_written: int = 0
    earlier_rate: float | None = None
    earlier_rows: list[dict[str, Any]] = field(default_factory=list)
    """The person's latest row for each case, oldest first."""

    @property
    def identity(self) -> dict[str, str]:
        """What every arm of a run must have seen alike."""
        plan = self.work.plan
        parts = {k: v for k, v in plan.parts().items() if k not in ("gate", "option order")}
        return parts | {"split": ",".join(sorted(plan.splits))}

    def record(self) -> RunRecord:
        """The record of a run that only people have worked on."""
        works = [StoredWork("study", self.spec, by_person=True)]
        return RunRecord("eval", Settings(), works, {f"study {self.work.name}": self.identity})

    def write_cases(self, journal: Journal) -> None:
        """Write the run and its cases, for labels alone, which give the study no arm."""
        count = self.work.plan.strata.total()
        if self.has_models or self.cases_written == count:
            return
        self.record().write(journal, "done", 0, 0)
        journal.append("studies", msgspec.structs.replace(study_row(self.work.plan), arms=[]))
        for record in islice(self.work.cases, self.cases_written, None):
            journal.append("cases", self.work.case_rows.of(record))

    @property
    def notice(self) -> str | None:
        if not self.simulated:
            return None
        return (
            f"The models of run {self.run} are simulated, so it cannot compare you with real ones."
        )


class CasesChanged(UserError):
    """The study is not the one that its run was made with."""

    def __init__(self, target: LabelTarget, parts: list[str]) -> None:
        super().__init__(
            f"run {target.run!r} was made with other {', '.join(parts)}: undo that change, or "
            "choose another --run"
        )
        self.target, self.parts = target, parts


def usual_run_name(given: dict[str, Any]) -> str | None:
    """The same command gives the same name, so that it goes on where it stopped."""
    study = [file_study(find_study(given["study"], Path.cwd())).name] if "study" in given else []
    cases = [Path(given["cases"]).stem] if "cases" in given else []
    if not study + cases:
        return None
    return "-".join(["label", *study, *cases, *listed(given.get("split"))])[:MAX_NAME_CHARS]


def applied_work(row: RunFacts) -> ApplyWork | None:
    """The work of a run of `apply`, if a file holds its rows. `row` is the run's."""
    works = [work for work in row.stored_works if work.kind == "apply"]
    if len(works) != 1 or (spec := works[0].spec)["cases"] in MEMORY_NAMES.values():
        return None
    functions = dict.fromkeys(spec.get("functions", ()), _by_a_person)
    catalog = msgspec.json.decode(row.settings or "{}", type=Settings).catalog()
    [work] = apply.load(spec, Path.cwd(), catalog, functions)
    [identity] = orjson.loads(row.identity).values()
    if identity["rows"] != work.texts.hash:
        raise UserError(f"{spec['cases']} has changed since run {row.run!r}: restore it")
    return work


def new_target(run: str, arm: str, given: dict[str, Any]) -> LabelTarget:
    if "study" not in given and not {"cases", "text", "options"} <= given.keys():
        raise UserError(
            "name a study, an existing run with --run, or a table: runner label --cases new.csv "
            "--text body --options billing,technical --output labelled.csv"
        )
    return _loaded(run, arm, given, was_run=False)


def existing_target(
    database: Database, row: RunFacts, arm: str, given: dict[str, Any]
) -> LabelTarget:
    """The study keeps the cases and splits that the run gave it."""
    run = row.run
    works = zip(row.stored_works, orjson.loads(row.identity).items(), strict=True)
    studies = {
        name.removeprefix("study "): (work, identity)
        for work, (name, identity) in works
        if work.kind == "study"
    }
    if not studies:
        raise UserError(f"run {run!r} has no study to label: choose another --run")
    name = given.get("study")
    if name is None and len(studies) > 1:
        raise UserError(f"run {run!r} has several studies: name one of {', '.join(studies)}")
    if name is None or name in studies:
        name = name or next(iter(studies))
        given = {key: value for key, value in given.items() if key != "study"}
    elif (name := file_study(find_study(name, Path.cwd())).name) not in studies:
        raise UserError(f"run {run!r}: {unknown('study', name, studies)}")
    work, identity = studies[name]
    target = _loaded(run, arm, work.spec | given, was_run="cases" not in given)
    target.has_models, target.simulated = not work.by_person, row.simulated
    if changed := [part for part, now in target.identity.items() if identity.get(part) != now]:
        raise CasesChanged(target, changed)
    _read_earlier(target, database)
    return target


def _read_earlier(target: LabelTarget, database: Database) -> None:
    names = {"run": target.run, "study": target.work.name, "arm": target.arm}
    for earlier in database.rows(f"FROM study_arms WHERE {_OF_THE_ARM}", **names):
        if earlier["kind"] != "person":
            raise _taken(target.arm)
        target.earlier_rate = orjson.loads(earlier["spec"])["hourly_rate_usd"]
    target.cases_written = database.value(f"SELECT count(*) FROM _cases WHERE {IN_STUDY}", **names)
    target.earlier_rows = database.rows(
        f"""SELECT case_id, revision, withdrawn, person_ms, answers FROM _decisions
        WHERE {_OF_THE_ARM}
        QUALIFY revision = max(revision) OVER (PARTITION BY case_id) ORDER BY decided_at""",
        **names,
    )


def _loaded(run: str, arm: str, spec: dict[str, Any], *, was_run: bool) -> LabelTarget:
    catalog = load_catalog()
    if not arm or not arm.isprintable() or "," in arm:
        raise UserError("--arm needs a name of printable characters, with no comma")
    if arm in catalog or arm in BASELINES:
        raise _taken(arm)
    spec = {key: value for key, value in spec.items() if key not in _ABOUT_THE_MODELS}
    [work] = load(spec | {"arms": [arm]}, Path.cwd(), catalog, {arm: _by_a_person}, was_run=was_run)
    plan = work.plan
    if arm in plan.spec.arms:
        raise _taken(arm)
    if plan.opens_test and (
        plan.lock is None or any(plan.lock.locked.get(k) != v for k, v in plan.parts().items())
    ):
        raise UserError(
            f"the test split of {work.name} opens only when the study is frozen and unchanged: "
            "see `runner freeze`, or choose another --split"
        )
    kept = {key: value for key, value in work.stored().spec.items() if key != "arms"}
    return LabelTarget(run, arm, work, kept)


def _by_a_person(case: Case) -> None:
    """Stands for an arm that is never called: the page answers."""


def _taken(arm: str) -> UserError:
    return UserError(f"{arm!r} names an arm that is not a person: choose another --arm")
