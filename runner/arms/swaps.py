"""An arm's `swap` table, made ready for `policy.steps`."""

from collections.abc import Iterable, Mapping
from typing import Any

from policy.steps import Swaps
from specs.cases.case_set import Label
from specs.errors import UserError
from specs.files.study import TRUTH, ArmSpec
from specs.files.study_lock import short_hash
from specs.files.study_request import Study
from specs.files.usercode import load_function


def load_swaps(spec: ArmSpec, study: Study) -> tuple[Swaps, str | None]:
    """The swaps, and a hash of the code that they bring."""
    swaps: dict[str, Any] = {}
    for target, source in spec.swap.items():
        if source != TRUTH and ".py:" not in source:
            raise UserError(f"the swap for {target} is {source!r}: write truth or FILE.py:FUNCTION")
        swaps[target] = source if source == TRUTH else load_function(source, study.folder)
    if spec.judge and TRUTH in spec.swap.values():
        raise UserError("a judge makes labels, so none of its steps may be swapped for the truth")
    hashes = [each.code_hash for each in swaps.values() if each != TRUTH]
    return swaps, short_hash(hashes) if hashes else None


def with_labels(facts: Mapping[str, Any] | None, labels: Iterable[Label]) -> dict[str, Any]:
    """The truth about a question is its label, in the first label set that has one."""
    return {each.question: each.label for each in reversed(list(labels))} | dict(facts or {})
