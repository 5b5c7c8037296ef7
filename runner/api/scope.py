"""The keywords that say which part of a run an analysis reads, and whose time costs what."""

from collections.abc import Collection
from typing import Annotated, Literal, TypeAlias

import msgspec

from db.database import Database
from policy.routes import PERSON
from runner.analysis.board import AssumedPerson, People
from runner.analysis.subject import ChoosingAndScoringSplits, Subject, parts_of, subjects
from runner.api.stored import StoredRun
from runner.output.figures import Money
from specs.errors import UserError
from specs.lists import comma_separated, listed
from specs.options import Flag, Fraction, Names, OneStudy, Options, Seed

_KNOWN = {
    "arm": "SELECT arm FROM study_arms WHERE run = $run",
    "label set": "SELECT label_set FROM labels WHERE run = $run",
    "label": "SELECT label FROM labels WHERE run = $run "
    "UNION SELECT answer FROM decisions WHERE run = $run",
    "key": "SELECT question FROM decisions WHERE run = $run "
    "UNION SELECT threshold_key FROM decisions WHERE run = $run",
}


class Scope(Options, frozen=True, kw_only=True):
    arms: Annotated[Names, Flag("These arms.", "A,B", default="all")] = []
    study: OneStudy = None
    question: Annotated[str | None, Flag("One question.", "ID")] = None
    cohort: Annotated[str | None, Flag("One cohort. Cohorts are never pooled.", "NAME")] = None


HalvesSeed: TypeAlias = Annotated[Seed, Flag("Seeds the halves of a run that has no splits.")]


class SplitOptions(Scope, frozen=True, kw_only=True):
    label_set: Annotated[
        str | None, Flag("The labels to score on.", "NAME", default="gold, or the fullest")
    ] = None
    measure: Annotated[
        str | None,
        Flag(
            "What thresholds compare: confidence, probability, lowest_confidence, "
            "lowest_probability or an arm's own.",
            "NAME",
            default="each arm's usual one",
        ),
    ] = None
    choose_on: Annotated[str | None, Flag("The split to choose on.", "SPLIT", default="dev")] = None
    score_on: Annotated[str | None, Flag("The split to score on.", "SPLIT", default="test")] = None
    seed: Annotated[HalvesSeed, Flag("Changes nothing: every case is used.", "N")] = 0


class PeopleOptions(Options, frozen=True, kw_only=True):
    hourly_rate: Annotated[
        Annotated[float, msgspec.Meta(ge=0, le=1e12)] | None,
        Flag(
            "What a person's hour costs, in the currency.", "AMOUNT", default="their recorded cost"
        ),
    ] = None
    person_accuracy: Annotated[
        Fraction | None,
        Flag(
            "Assume a person who is right this often, where none was measured.",
            default=f"{AssumedPerson().accuracy:g}",
        ),
    ] = None
    person_seconds: Annotated[
        Annotated[float, msgspec.Meta(ge=0, le=1e6)] | None,
        Flag(
            "What an assumed person takes over a case.",
            "SECONDS",
            default=f"{AssumedPerson().seconds:g}",
        ),
    ] = None
    person: Annotated[
        Names,
        Flag(
            "An arm that is a person, besides those from `runner label` and one named person.",
            "ARM",
        ),
    ] = []
    currency: Annotated[str, Flag("The currency of the costs.", "CODE")] = "USD"
    per_usd: Annotated[
        Annotated[float, msgspec.Meta(ge=1e-9, le=1e12)] | None,
        Flag("Units of it to one US dollar.", "RATE"),
    ] = None


def names(
    run: StoredRun, of: Literal["arm", "label set", "label", "key"], given: Names
) -> list[str]:
    """A typed list, in which a name of the run stays whole though it has a comma."""
    has_commas = any("," in text for text in listed(given))
    return comma_separated(given, known_names(run, of) if has_commas else ())


def known_names(run: StoredRun, of: str) -> list[str]:
    query = f"SELECT DISTINCT name FROM ({_KNOWN[of]}) AS known(name) WHERE name IS NOT NULL"
    return [row["name"] for row in run.sql(query)]


def subjects_in(
    database: Database, run: StoredRun, scope: Scope, arms: Collection[str]
) -> list[Subject]:
    return subjects(
        database,
        run.run,
        study=scope.study,
        arms=arms,
        question=scope.question,
        cohort=scope.cohort,
    )


def parts_in(subject: Subject, options: SplitOptions) -> ChoosingAndScoringSplits:
    return parts_of(subject, choose=options.choose_on, score=options.score_on)


def money_in(options: PeopleOptions) -> Money:
    currency, per_usd = options.currency.strip().upper() or "USD", options.per_usd
    if (currency == "USD" and per_usd not in (None, 1)) or (currency != "USD" and not per_usd):
        raise UserError("give --currency and --per-usd together: --currency JPY --per-usd 150")
    return Money(currency, per_usd or 1.0)


def people_in(options: PeopleOptions, recorded: Collection[str], *, needed: bool) -> People:
    """A person is assumed where one is `needed` or described, and no arm has that name."""
    rate, accuracy = options.hourly_rate, options.person_accuracy
    if PERSON in recorded and (accuracy, options.person_seconds) != (None, None):
        raise UserError(
            "this run measured a person: leave out --person-accuracy and --person-seconds"
        )
    is_assumed = PERSON not in recorded and (needed or accuracy is not None)
    return People(
        arms=comma_separated(options.person, recorded),
        hourly_usd=None if rate is None else rate / money_in(options).per_usd,
        assumed=assumed_in(options) if is_assumed else None,
    )


def assumed_in(options: PeopleOptions) -> AssumedPerson:
    usual, accuracy, seconds = AssumedPerson(), options.person_accuracy, options.person_seconds
    return AssumedPerson(
        accuracy=usual.accuracy if accuracy is None else accuracy,
        seconds=usual.seconds if seconds is None else seconds,
    )
