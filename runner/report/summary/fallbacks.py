"""The table that counts how often a deadline's default held."""

from policy.deadline import CAUSES
from runner.analysis.study_results import IN_STUDY, Results
from runner.output import figures
from runner.output.tables import Table


def fallback_table(results: Results) -> Table:
    rows = results.rows(f"FROM fallbacks WHERE {IN_STUDY} ORDER BY arm, question")
    shown = [
        {"arm": row["arm"], "question": row["question"]}
        | {"default held": figures.share(row["fallbacks"], row["n"])}
        | {cause: row[cause] for cause in CAUSES}
        for row in rows
    ]
    return results.table("Fallbacks, which accuracy scores as the default", shown)
