"""Fitted baselines as files of data."""

from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile

import msgspec

from policy.baselines import Classifier, Keywords, MiniLM
from runner.arms.baselines import Fitted
from specs.errors import UserError
from specs.files.policy_folder import as_file

_INDEX = "baselines.json"


class _Saved(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    guess: str
    keywords: Keywords | None = None
    arrays: str | None = None


def save_fitted(folder: Path, fitted: Mapping[str, Mapping[str, Fitted]]) -> None:
    """MiniLM learns nothing, so it has no entry."""
    index: dict[str, dict[str, _Saved]] = {}
    for arm, questions in fitted.items():
        for question, each in questions.items():
            if isinstance(each.baseline, MiniLM):
                continue
            folder.mkdir(exist_ok=True)
            saved = index.setdefault(arm, {})[question] = _Saved(each.guess)
            if isinstance(each.baseline, Keywords):
                saved.keywords = each.baseline
            else:
                saved.arrays = f"classifier-{sum(map(len, index.values()))}.npz"
                each.baseline.save(folder / saved.arrays)
    if index:
        (folder / _INDEX).write_bytes(as_file(index))


def load_fitted(folder: Path) -> dict[str, dict[str, Fitted]]:
    if not (folder / _INDEX).exists():
        return {}
    try:
        index = msgspec.json.decode(
            (folder / _INDEX).read_bytes(), type=dict[str, dict[str, _Saved]]
        )
        return {
            arm: {
                name: Fitted(
                    each.keywords or Classifier.load(folder / Path(each.arrays or "").name),
                    each.guess,
                )
                for name, each in questions.items()
            }
            for arm, questions in index.items()
        }
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise UserError(f"cannot read {folder} ({error}): ship the policy again") from None
