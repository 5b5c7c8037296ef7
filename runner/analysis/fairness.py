"""Label sets whose cases were picked by what the arms had said, and so give no fair score."""

from db.database import Database

_WHY = {
    "doubtful": "were picked because an arm was unsure, so they are no fair sample",
    "disagreement": "were picked because arms disagreed, so they are no fair sample",
    "review": "are of the cases that were sent to review, so they are no fair sample",
    "suspect": "were checked only where the arms contradicted them, which flatters the arms",
}


def unfair_sets(database: Database, run: str, study: str) -> dict[str, str]:
    """A warning for each."""
    if not database.may_have_rows("labels"):
        return {}
    rows = database.stream(
        """SELECT label_set, max(picked) FROM _added_labels
        WHERE run = $run AND study = $study AND list_contains($unfair, picked)
        GROUP BY ALL ORDER BY ALL""",
        run=run,
        study=study,
        unfair=list(_WHY),
    )
    return {name: f"Labels of the set {name} {_WHY[picked]}." for name, picked in rows}
