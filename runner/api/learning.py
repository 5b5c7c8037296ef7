"""`learn`: eval, verdict and ship in a row, for a student of a log."""

import hashlib
import os
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import Annotated

import msgspec

from policy.baselines.student import Student
from policy.routes import PERSON
from policy.sizing import cases_to_allow
from policy.verdict.risk import FIRST_RISK
from runner.api.evaluation import evaluate
from runner.api.frames import Cases
from runner.api.importing import ResultsOptions, read_results, store_results
from runner.api.stored import StoredRun, run_named, store_at
from runner.providers.catalog import Catalog, load_catalog
from runner.report.commands.learning import Learned
from runner.work.imported.recording import ImportRecording
from runner.work.shipping import refuse_to_overwrite
from runner.work.study.from_runs import terms_warning
from runner.work.study.logs import Log
from specs.errors import UserError
from specs.files import study as study_file
from specs.files.study import RunRows
from specs.files.study_request import name_after, question_after
from specs.lists import listed
from specs.options import (
    PYTHON_ONLY,
    Agreement,
    Encoding,
    Flag,
    ModelsFile,
    MonthlyCases,
    OpenFraction,
    Options,
    PathName,
    RunName,
    Sheet,
    StoreFolder,
    takes_options,
)
from specs.tables.tabular import MEMORY_NAMES

USUAL_AGREEMENT = 0.98
_TESTED_SHARE = 0.2
_MOST_TESTED = 10_000
_FEWEST_TO_LEARN_FROM = 20
_NOT_OF_A_LOG = ("arm", "label", "repeat", "question", "kind", "label_set", "split", "cohort")
"""The fields of an import that would make it more than one arm's answers to one question."""


class LearnOptions(Options, frozen=True, kw_only=True):
    cases: Annotated[str | None, Flag("The log, if it is no RUN: any table.", "FILE")] = None
    text: study_file.TextColumns = []
    answer: Annotated[str | None, Flag("The column of logged answers.", "COL")] = None
    match: Annotated[
        str | None,
        Flag(
            "The model that gave the answers, which gets the cases that the student is unsure of. "
            "With person, they go to review.",
            "ARM",
            default="the RUN's last stage",
        ),
    ] = None
    agreement: Annotated[
        Agreement | None,
        Flag("The share of all cases that must get its answer.", default="the RUN's, or 0.98"),
    ] = None
    output: Annotated[
        str | None, Flag("On a yes, the folder to ship to.", "DIR", spelt="--output -o")
    ] = None
    min_recall: Annotated[
        dict[str, OpenFraction],
        Flag("The least share of the cases with that answer to keep it.", "LABEL=SHARE"),
    ] = {}
    volume: MonthlyCases = None
    force: Annotated[bool, Flag("Replace another policy in that folder.")] = False
    instructions: study_file.Instructions = None
    options: study_file.AnswerOptions = None
    id: study_file.IdColumn = None
    group: study_file.GroupColumn = None
    encoder: Annotated[
        str | None, Flag("The student's sentence encoder.", "NAME", default="MiniLM")
    ] = None
    encoding: Encoding = None
    sheet: Sheet = None
    models_file: ModelsFile = None
    progress: Annotated[bool, PYTHON_ONLY] = True


@takes_options
def learn(
    log: str | StoredRun | None = None,
    *,
    cases: Cases | None = None,
    asked: LearnOptions,
    run: RunName = None,
    store: StoreFolder = None,
) -> Learned:
    """Train a student on part of a log, test it on the rest, and on a yes ship it. No calls.

    The log is a stored run, or else `cases`: a file, a list of dicts or a data frame.
    """
    if (log is None) == (cases is None):
        raise UserError(
            "name a run, or give a log: runner learn --cases log.csv --text body --answer team "
            "--match haiku --output support"
        )
    if asked.output:
        refuse_to_overwrite(Path(asked.output))
    catalog = load_catalog(asked.models_file)
    store_of_log = store
    if isinstance(log, StoredRun):
        store_of_log, log = str(log.store), log.run
        store = store or store_of_log
    if cases is not None:
        log = _imported(cases, asked, catalog, store)
    elif given := [key for key in ("text", "answer", "id", "group") if getattr(asked, key)]:
        raise UserError(f"--{given[0]} names a column of --cases, and a run has none: leave it out")
    opened = store_at(store_of_log)
    source = RunRows(
        store=str(opened.folder),
        run=run_named(opened, log),
        teacher=asked.match,
        encoder=asked.encoder,
    )
    read = Log(msgspec.structs.replace(source, part="test"))
    teacher = _teacher(read, catalog)
    agreement = asked.agreement or read.agreement or USUAL_AGREEMENT
    texts, fair = read.groups()
    source = msgspec.structs.replace(source, tested=_to_test(texts, fair, agreement))
    warnings = list(filter(None, [terms_warning(read, catalog)]))
    simulated = read.simulated
    del read
    result = evaluate(
        cases=msgspec.structs.replace(source, part="test"),
        train=msgspec.structs.replace(source, part="rest"),
        arms=[Student.name],
        instructions=asked.instructions,
        options=asked.options,
        models_file=asked.models_file,
        simulate=simulated,
        progress=asked.progress,
        run=run,
        store=store,
    )
    [plan] = result.sql("SELECT notes FROM _study_plans WHERE run = $run")
    notes = [note for note in plan["notes"] if note.startswith(Student.name)]
    learned = Learned(result=result, log=source.run, warnings=warnings, notes=notes)
    if result.status != "done":
        return learned
    verdict = result.verdict(
        replace=teacher, agreement=agreement, min_recall=asked.min_recall, volume=asked.volume
    )
    shipped = None
    if verdict.passed and asked.output:
        shipped = result.ship(asked.output, policy=verdict.policy, force=asked.force)
    return replace(learned, verdict=verdict, shipped=shipped)


def _imported(cases: Cases, asked: LearnOptions, catalog: Catalog, store: PathName | None) -> str:
    """The run that holds the log. The same log is stored once."""
    if not (asked.text and asked.answer and asked.match):
        raise UserError(
            "a log needs --text and --answer, its columns, and --match, the model that gave the "
            "answers or person"
        )
    is_priced = asked.match != PERSON and catalog.get(asked.match).price is not None
    columns = {"text": ",".join(listed(asked.text)), "answer": asked.answer}
    columns |= {"case_id": asked.id or "", "group": asked.group or ""}
    options = ResultsOptions(
        columns=dict.fromkeys(_NOT_OF_A_LOG, "") | columns,
        arms=asked.match,
        models=asked.match if is_priced else {},
        models_file=asked.models_file,
        encoding=asked.encoding,
        sheet=asked.sheet,
    )
    name = name_after(
        os.fspath(cases) if isinstance(cases, str | os.PathLike) else MEMORY_NAMES["cases"]
    )
    recording, _ = read_results(cases, options, question=question_after(asked.answer), study=name)
    _refuse_one_answer(recording, asked.answer)
    rows = len(recording.results.cases)
    _to_test(rows, rows, asked.agreement or USUAL_AGREEMENT)
    run = f"log-{_digest(recording, asked)}"
    if not store_at(store, create=True).has_run(run):
        store_results(recording, run, store)
    return run


def _digest(recording: ImportRecording, asked: LearnOptions) -> str:
    digest = hashlib.sha256(repr([recording.study, asked.text, asked.answer]).encode())
    for key, replies in recording.results.replies.items():
        stated = [value for value, _ in recording.results.cases[key[1]].values()]
        given = [msgspec.to_builtins(each) | {"place": None} for each in replies.values()]
        digest.update(
            msgspec.json.encode([key, stated, given, recording.results.texts.get(key[1])])
        )
    return digest.hexdigest()[:12]


def _refuse_one_answer(recording: ImportRecording, column: str) -> None:
    [options] = recording.options.values()
    if len(answers := set(options.values())) < 2:
        has = f"only the answer {answers.pop()!r}" if answers else "no answer"
        raise UserError(f"the column {column!r} has {has}, so there is nothing to learn")


def _teacher(log: Log, catalog: Catalog) -> str:
    if not log.teacher:
        raise UserError(
            f"run {log.stored.run!r} has several arms: name the one to match, with --match"
        )
    model = log.arms[log.teacher].live.model_asked(log.teacher)
    if model and log.teacher != PERSON and model not in log.origin.models and model not in catalog:
        raise UserError(
            f"{model} is no model that a policy could call: name the one that gave these answers "
            "with --match, or give --match person"
        )
    return log.teacher


def _to_test(texts: int, fair: int, agreement: float) -> int:
    """How many of the fairly drawn texts to keep from the student."""
    fewest = cases_to_allow(0, 1 - agreement, FIRST_RISK)
    if fair < fewest or texts < fewest + _FEWEST_TO_LEARN_FROM:
        has = f"{texts:,} different texts" if fair == texts else f"{fair:,} fairly drawn texts"
        raise UserError(
            f"the log has {has}, and agreement of {agreement * 100:g}% takes {fewest:,} to test on "
            "and more to learn from: give a longer log, or a lower --agreement"
        )
    # With few, the test needs room for three disagreements more than the student needs cases.
    roomy = min(cases_to_allow(3, 1 - agreement, FIRST_RISK), texts / 2)
    wanted = min(max(_TESTED_SHARE * texts, roomy, fewest), max(_MOST_TESTED, 20 * fewest))
    if fair < wanted:
        return fair
    # Further cases add nothing until they allow one more disagreement. A few spare ones make up
    # for copies, which count for less.
    sizes = (cases_to_allow(misses, 1 - agreement, FIRST_RISK) for misses in count())
    enough = max(takewhile(lambda size: size <= wanted, sizes))
    return min(fair, round(enough * 1.02))
