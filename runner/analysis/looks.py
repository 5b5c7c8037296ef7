"""Earlier uses of held-out cases, by any run of the store, which make a result less of a test."""

from dataclasses import dataclass

from db.database import Database
from runner.analysis.subject import Subject, typed


@dataclass(frozen=True, slots=True, kw_only=True)
class EarlierVerdict:
    run: str
    policy: str
    verdict: str
    attempt: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class EarlierLook:
    run: str
    simulated: bool
    cases: int
    """How many of the test cases it decided, if it began before this run ended."""
    openings: int
    """For a deleted run: how often a study of this name opened its test split under a lock."""


# A case is known by its text, since a study may be renamed, copied or split anew.
_OWN = """SELECT state_hash FROM _cases
    WHERE run = $run AND study = $study AND split = $split AND state_hash IS NOT NULL"""


def earlier_verdicts(subject: Subject, question: str, split: str) -> list[EarlierVerdict]:
    """The verdicts on any of this split's cases, in runs that are simulated only if this one is."""
    with subject.database.widened():
        if not subject.rows("SELECT 1 FROM _policy_verdicts UNION SELECT 1 FROM _deleted_looks"):
            return []
        rows = subject.rows(
            f"""WITH given AS (
                FROM _policy_verdicts WHERE question = $question AND simulated = $simulated
            ), sharing AS (
                SELECT DISTINCT run, study, split AS tested_split FROM _cases
                SEMI JOIN given USING (run) SEMI JOIN ({_OWN}) USING (state_hash)
                UNION SELECT $run, $study, $split
            ), deleted AS (
                SELECT run, '' AS policy, unnest(verdicts, max_depth := 2) FROM _deleted_looks
                WHERE simulated = $simulated
                    AND list_has_any(state_hashes, (SELECT list(state_hash) FROM ({_OWN})))
            )
            SELECT run, policy, verdict, attempt FROM (
                FROM given SEMI JOIN sharing USING (run, study, tested_split)
                UNION ALL BY NAME FROM deleted WHERE question = $question
            ) ORDER BY recorded_at""",
            question=question,
            split=split,
            simulated=subject.about.simulated,
        )
    return [EarlierVerdict(**row) for row in rows]


def earlier_looks(database: Database, run: str, study: str) -> list[EarlierLook]:
    """The other runs that scored this study's test cases, and the deleted ones that saw them."""
    with database.widened():
        rows = database.rows(
            f"""WITH own AS ({_OWN}), ended AS (
                SELECT coalesce(ended_at, 'infinity') FROM runs WHERE run = $run
            ), seen AS (
                SELECT run, study_hash, count(*) AS cases FROM (
                    SELECT run, study_hash, unnest(state_hashes) AS state_hash FROM _deleted_looks
                    WHERE split = $split AND started_at < (FROM ended)
                ) SEMI JOIN own USING (state_hash) GROUP BY ALL
            )
            SELECT run, simulated, count(DISTINCT state_hash) AS cases, 0 AS openings,
                false AS is_deleted, started_at
            FROM _cases SEMI JOIN own USING (state_hash) JOIN runs USING (run)
            WHERE run <> $run AND len(labels) > 0 AND started_at < (FROM ended) GROUP BY ALL
            UNION ALL
            SELECT 'a deleted run', simulated, coalesce(cases, 0),
                if(study_hash = md5($study), openings, 0), true, started_at
            FROM _deleted_looks LEFT JOIN seen USING (run, study_hash) WHERE split = $split
            ORDER BY is_deleted, started_at""",
            run=run,
            study=study,
            split="test",
        )
    return [typed(EarlierLook, row) for row in rows if row["openings"] or row["cases"]]
