"""Fits a study's baselines, on training cases that are never the ones scored."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import orjson

from policy.baselines.base import FEWEST_TEXTS
from runner.arms.arm import Arm
from runner.arms.baselines import FittedBaseline, TrainingCase, fit
from specs.cases.case_set import CaseSet
from specs.cases.likeness import likeness
from specs.decision import state_text
from specs.errors import UserError
from specs.questions import Json
from specs.tables.cells import fold


class TrainedArms(NamedTuple):
    fitted: Mapping[str, FittedBaseline]
    notes: list[str]


def probabilities_column(question: str) -> str:
    """Where the training cases from a run keep those that their teacher gave."""
    return f"(probabilities of {question})"


def train(arm: Arm, cases: CaseSet, scored_splits: Collection[str]) -> TrainedArms:
    if not arm.answerer.learns:
        return TrainedArms(fit(arm, {}), [])
    if not cases.training_file and all(each.split != "train" for each in cases.strata):
        note = (
            f"{arm.name} had no rules and no training cases, so it matched the words of the "
            "options themselves. --train FILE lets it learn."
        )
        return TrainedArms(fit(arm, {}), [note])
    examples, notes = {}, []
    for question in arm.questions:
        kept, left_out = _examples(arm, question, cases, scored_splits)
        overlap = f", leaving out {left_out:,} that are also among those scored" if left_out else ""
        notes.append(f"{arm.name} learnt from {len(kept):,} training cases{overlap}.")
        examples[question] = kept
    fitted = fit(arm, examples)
    for question in examples.keys() & fitted.keys():
        labels = {each.label for each in examples[question]}
        if unlearnt := sorted(filter(fitted[question].baseline.never_gives, labels)):
            more = f" and {len(unlearnt) - 5:,} more" if len(unlearnt) > 5 else ""
            notes.append(
                f"{arm.name} never answers {', '.join(unlearnt[:5])}{more}: an answer needs "
                f"{FEWEST_TEXTS} different training cases to be learnt."
            )
    return TrainedArms(fitted, notes)


def _examples(
    arm: Arm, question: str, cases: CaseSet, scored_splits: Collection[str]
) -> tuple[list[TrainingCase], int]:
    """The examples that share no text or group with a scored case, and the number that do.

    Where the cases name no groups, texts that differ only in numbers are one.
    """
    state_of = (cases.training_file or cases.file).getter(arm.state)
    alike = _folded if cases.file.group_column else likeness
    shares = (cases.training_file or cases.file).find(probabilities_column(question))
    examples = []
    for file, record, labels in cases.training():
        if label := next((each.label for each in labels if each.question == question), None):
            state = arm.redact(state_of(record.cells))
            given = orjson.loads(text) if shares and (text := record.cells[shares]) else None
            examples.append(
                (TrainingCase(state_text(state), label, given), alike(state), file.group_of(record))
            )
    texts = {folded for _, folded, _ in examples}
    groups = {group for _, _, group in examples if group}
    scored_state = cases.file.getter(arm.state)
    for record in cases:
        if record.stratum.split in scored_splits:
            texts.discard(alike(arm.redact(scored_state(record.cells))))
            groups.discard(cases.file.group_of(record) or "")
    kept = [
        example
        for example, folded, group in examples
        if folded in texts and (not group or group in groups)
    ]
    if not kept:
        raise UserError(
            "every training case is also a case that it would be scored on, differs from one "
            "only in numbers, or has no label: train on other cases"
        )
    return kept, len(examples) - len(kept)


def _folded(state: Json) -> str:
    return fold(state_text(state))
