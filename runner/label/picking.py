"""Which of a run's cases are worth a person's time. Copies of one text count once."""

from typing import Annotated, Literal, TypeAlias

from db.database import IN_STUDY, Database
from runner.work.labels.questions import StoredStudy
from specs.errors import UserError
from specs.options import Count, Flag, Options

By: TypeAlias = Literal["random", "doubtful", "disagreement", "suspect", "unsettled", "review"]

_USUAL_SUSPECTS = 100
_OF_ARMS = f"FROM _decided WHERE {IN_STUDY} AND answer IS NOT NULL AND NOT by_person"
# Each gives cases with a rank, lowest first.
_RANKED: dict[By, str] = {
    "random": f"SELECT case_id, 0 AS rank FROM _cases WHERE {IN_STUDY}",
    "doubtful": f"""SELECT case_id, min(coalesce(probability, confidence)) AS rank {_OF_ARMS}
        GROUP BY case_id HAVING rank IS NOT NULL""",
    # In no order, since a verdict takes those that get labels as a fair sample of them all.
    "disagreement": f"""SELECT case_id, 0 AS rank FROM (
            SELECT case_id, count(DISTINCT answer) AS answers {_OF_ARMS} GROUP BY case_id, question
            HAVING count(DISTINCT arm) > 1
        ) GROUP BY case_id HAVING max(answers) > 1""",
    "suspect": f"""SELECT case_id, min(support) AS rank FROM suspect_labels
        WHERE {IN_STUDY} AND label_set = $old GROUP BY case_id""",
    "unsettled": f"""SELECT DISTINCT case_id, 0 AS rank FROM _people_labels
        WHERE {IN_STUDY} AND label_set <> $new GROUP BY case_id, question
        HAVING count(DISTINCT label) > 1""",
}
_NONE_FOUND: dict[By, str] = {
    "random": "it has no cases",
    "doubtful": "no arm gave a probability",
    "disagreement": "no two arms disagree",
    "suspect": "the arms agree with every label",
    "unsettled": "no two people have labelled the same case",
}
# Every decision that was sent to review needs an answer, so copies are not joined. In a study, it
# is any arm's.
_SENT_TO_REVIEW = f"""
    SELECT case_id FROM (
        SELECT run, study, case_id, outcome, position, decided_at FROM _applied
        UNION ALL
        SELECT run, study, case_id, outcome, position, decided_at FROM _decided
        SEMI JOIN (FROM _study_plans WHERE purpose IS NULL) USING (run, study) WHERE NOT by_person
    ) WHERE {IN_STUDY} AND outcome = 'review'
    GROUP BY case_id ORDER BY min(position), min(decided_at) LIMIT $count"""


class Picking(Options, frozen=True, kw_only=True):
    """Which cases a person is to label, and where their labels go."""

    output: Annotated[
        str | None, Flag("Write your table with a label column.", "FILE", spelt="--output -o")
    ] = None
    pick: Annotated[Count | None, Flag("Only N cases. It can be raised later.")] = None
    by: Annotated[By, Flag("Which cases to pick. Only random ones are a fair sample.")] = "random"
    seed: Annotated[int, Flag("Seeds the sample.", default="0")] = 0
    label_set: Annotated[str | None, Flag("What to call the labels.", "NAME", default="gold")] = (
        None
    )
    export: Annotated[
        str | None, Flag("Write the picked cases, to label them elsewhere.", "FILE")
    ] = None


def pick(
    database: Database, study: StoredStudy, picking: Picking, *, new: str, old: str | None
) -> list[str]:
    """A larger pick gives the same cases first. `new` is the set to make, from the set `old`."""
    by, names = picking.by, {"run": study.run, "study": study.name, "new": new}
    count = picking.pick or (_USUAL_SUSPECTS if by == "suspect" else None)
    if by == "review":
        return [case_id for (case_id,) in database.stream(_SENT_TO_REVIEW, count=count, **names)]
    alike = "case_id" if study.wording.has_images else "coalesce(state_hash, case_id)"
    query = f"""
        SELECT arg_min(case_id, (length(case_id), case_id)) FROM ({_RANKED[by]})
        JOIN (FROM _cases WHERE {IN_STUDY}) USING (case_id)
        GROUP BY {alike} ORDER BY min(rank), md5($seed || ' ' || {alike}) LIMIT $count"""
    rows = database.stream(query, seed=str(picking.seed), old=old, count=count, **names)
    return [case_id for (case_id,) in rows]


def nothing_to_pick(run: str, by: By) -> UserError:
    return UserError(f"run {run!r} has nothing to pick by {by}: {_NONE_FOUND[by]}")
