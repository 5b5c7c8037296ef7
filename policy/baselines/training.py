"""What the baselines that learn ask of their training cases."""

from collections.abc import Sequence

from specs.errors import UserError

MAX_LABELS = 1000
MAX_CHARACTERS = 5000
"""Learning reads this much from the start of each text."""


def check_training(baseline: str, texts: Sequence[str], labels: Sequence[str]) -> None:
    count = len(set(labels))
    if count < 2:
        raise UserError(
            f"{baseline} needs training cases of at least two labels, and has {count}: add some"
        )
    if count > MAX_LABELS:
        raise UserError(
            f"{baseline} takes up to {MAX_LABELS:,} labels, and the training cases have "
            f"{count:,}: check that the label column is the right one"
        )
    if not any(character.isalnum() for text in texts for character in text[:MAX_CHARACTERS]):
        raise UserError(f"{baseline} found no words in the training cases: check the text column")
