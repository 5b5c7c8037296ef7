"""Writing gathered results as the rows that a study's own run would have left."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import orjson

from policy.gates import Gate
from runner.arms.decided import GatedDecision, joined
from runner.runs.lane import Recorder
from runner.work.cases.rows import (
    ArmEntry,
    CaseRow,
    DecisionRow,
    LabelEntry,
    QuestionEntry,
    StratumEntry,
    StudyRow,
    StudyWording,
    state_hash,
    unit_of,
)
from runner.work.imported.pricing import ImportPricing
from runner.work.imported.results import GatheredResults, ImportedCall, ImportedReply
from specs.cases.case_file import ALL, Stratum
from specs.decision import Decision
from specs.errors import shortened, unknown
from specs.tables.cells import fold

STUDY = "imported"

_TIMEOUT = re.compile(r"time(d|s)?[ _-]?out", re.IGNORECASE)


class ImportRecording:
    def __init__(
        self,
        results: GatheredResults,
        pricing: ImportPricing,
        review: Sequence[str],
        study: str = STUDY,
    ) -> None:
        self.results, self.pricing, self.study = results, pricing, study
        self.names = {column: names.shown() for column, names in results.names.items()}
        self.options = {question: results.options[question].shown() for question in results.kinds}
        spelt = {key: text for options in self.options.values() for key, text in options.items()}
        for label in review:
            if fold(label) not in spelt:
                raise unknown("--review label", label, spelt.values())
        for arm in filter(None, pricing.chosen):
            if arm not in self.names["arm"]:
                raise unknown("--model arm", arm, self.names["arm"].values())
        self.gates = {
            question: Gate(frozenset(options[k] for k in map(fold, review) if k in options))
            for question, options in self.options.items()
        }
        # Other tools number repeats from 0, or by their seeds.
        numbers: defaultdict[str, set[int | None]] = defaultdict(set)
        for arm, _, repeat in results.replies:
            numbers[arm].add(repeat)
        self.repeats = {
            arm: {n: place for place, n in enumerate(sorted(seen, key=lambda n: n or 0), 1)}
            for arm, seen in numbers.items()
        }
        self.labels: defaultdict[str, set[str]] = defaultdict(set)
        self.models: defaultdict[str, set[str | None]] = defaultdict(set)

    def write(self, journal: Recorder) -> None:
        strata: Counter[Stratum] = Counter()
        digest = hashlib.sha256()
        for case_id in sorted(self.results.cases):
            stratum, case = self._case(case_id)
            strata[stratum] += 1
            digest.update(msgspec.json.encode(case))
            if text := self.results.texts.get(case_id):
                # No other copy of the text exists, so it is kept however long it is.
                state = text if len(text) > 1 else next(iter(text.values()))
                case.state, case.state_hash = state, state_hash(orjson.dumps(state), b"")
            journal.append("cases", case)
        positions = {case_id: position for position, case_id in enumerate(self.results.cases)}
        for (arm, case_id, number), replies in self.results.replies.items():
            row = self._decision(journal, arm, case_id, self.repeats[arm][number], replies)
            row.position = positions[case_id]
            journal.append("decisions", row)
        columns = list(next(iter(self.results.texts.values()), {}))
        # A study's row has one number of repeats, and arms recorded elsewhere need not agree.
        for repeats in sorted({len(numbers) for numbers in self.repeats.values()}):
            arms = [arm for arm, numbers in self.repeats.items() if len(numbers) == repeats]
            study = StudyRow(
                study=self.study,
                questions=[self._question(question) for question in self.results.kinds],
                arms=[self._arm(arm) for arm in arms],
                strata=StratumEntry.each_of(strata),
                repeats=repeats,
                cases_hash=digest.hexdigest(),
                high_confidence=0.9,
                wording=StudyWording(text_columns=columns, is_keyed=len(columns) > 1),
                notes=[*self._notes(), *self.pricing.notes()],
            )
            journal.append("studies", study)

    def _case(self, case_id: str) -> tuple[Stratum, CaseRow]:
        stated = {what: value for what, (value, _) in self.results.cases[case_id].items()}
        subtype = stated.get("subtype")
        stratum = Stratum(
            stated.get("split", ALL),
            stated.get("cohort", ALL),
            stated.get("slice", ()),
            stated.get("disputed", False),
        )
        labels = []
        for question, label_set in sorted(what for what in stated if isinstance(what, tuple)):
            self.labels[question].update(stated[question, label_set])
            label, *also = (self.options[question][key] for key in stated[question, label_set])
            if label in self.gates[question].review:
                subtype = subtype or "out_of_scope"
            labels.append(
                LabelEntry(
                    question=self.names["question"][question],
                    label_set=self.names["label_set"][label_set],
                    label=label,
                    also=also or None,
                )
            )
        row = CaseRow.of(self.study, case_id, labels, stratum)
        row.subtype, row.case_group = subtype, stated.get("group")
        return stratum, row

    def _decision(
        self,
        journal: Recorder,
        key: str,
        case_id: str,
        repeat: int,
        replies: dict[str, ImportedReply],
    ) -> DecisionRow:
        arm = self.names["arm"][key]
        # Questions that give the very same figures were asked in one call.
        distinct = {reply.call: reply for reply in replies.values()}
        calls = [self.pricing.complete(arm, call) for call in distinct]
        self.models[key].update(call.model for call in calls)
        unit = unit_of(self.study, case_id, repeat)
        for call, reply in zip(calls, distinct.values(), strict=True):
            if reply.error or call.has_figures:
                journal.append("attempts", _attempt(unit, arm, call, reply))
        answers = [self._gated(question, reply) for question, reply in replies.items()]
        row = DecisionRow.of(self.study, arm, case_id, answers, repeat=repeat)
        row.model = _in_order(call.model for call in calls)
        row.served_model = _in_order(call.served_model for call in calls)
        row.calls, row.decided_at = len(calls), next(iter(replies.values())).decided_at
        row.time_ms = row.total_ms = _total(call.latency_ms for call in calls)
        row.input_tokens = _total(call.input_tokens for call in calls)
        row.output_tokens = _total(call.output_tokens for call in calls)
        row.cost_usd = _total(call.cost_usd for call in calls)
        row.error = next((reply.error for reply in replies.values() if reply.error), None)
        return row

    def _gated(self, question: str, reply: ImportedReply) -> GatedDecision:
        name, kind = self.names["question"][question], self.results.kinds[question]
        if reply.answer is None:
            failure = "timeout" if _timed_out(reply) else "error"
            return GatedDecision(question=name, kind=kind, decision=None, reason=failure)
        options = self.options[question]
        answer, probability, probabilities = options[reply.answer], reply.probability, None
        if reply.probabilities:
            recorded = orjson.loads(reply.probabilities)
            probabilities = {options.get(fold(key), key): p for key, p in recorded.items()}
            if probability is None:
                probability = probabilities.get(answer)
        if probability is None and kind == "noul" and reply.p_yes is not None:
            probability = reply.p_yes if answer == "yes" else round(1 - reply.p_yes, 12)
        decision = Decision(
            answer,
            probability=probability,
            confidence=reply.confidence,
            probabilities=probabilities,
            p_yes=reply.p_yes,
        )
        reason = self.gates[question].reason(decision)
        return GatedDecision(question=name, kind=kind, decision=decision, reason=reason)

    def _question(self, question: str) -> QuestionEntry:
        return QuestionEntry(
            question=self.names["question"][question],
            kind=self.results.kinds[question],
            options=sorted(set(self.options[question].values())),
            review=sorted(self.gates[question].review),
        )

    def _arm(self, key: str) -> ArmEntry:
        name = self.names["arm"][key]
        model, live = _in_order(self.models[key]), self.pricing.live_model(name, self.models[key])
        return ArmEntry(arm=name, kind="imported", model=model, spec=live and {"model": live})

    def _notes(self) -> list[str]:
        notes = []
        if not any(self.labels.values()):
            return [
                "No case has a label, so nothing is scored: --column label=NAME names them, and "
                "`runner drift` needs none."
            ]
        for question, options in self.options.items():
            labels = {options[key] for key in self.labels[question]}
            if strays := [text for text in dict.fromkeys(options.values()) if text not in labels]:
                listed = shortened([repr(text[:40]) for text in strays])
                notes.append(f"No case has these answers as its label: {listed}.")
        answered = Counter(arm for arm, _ in {key[:2] for key in self.results.replies})
        for arm, cases in sorted(answered.items()):
            if cases < len(self.results.cases):
                notes.append(
                    f"{self.names['arm'][arm]} has rows for {cases:,} of the "
                    f"{len(self.results.cases):,} cases, and its figures cover only those."
                )
        return notes


def _timed_out(reply: ImportedReply) -> bool:
    return bool(_TIMEOUT.search(reply.error or ""))


def _attempt(unit: str, arm: str, call: ImportedCall, reply: ImportedReply) -> dict[str, Any]:
    """The row behind `latency` and `costs`."""
    failure = "timeout" if _timed_out(reply) else "fail"
    return {
        "unit": unit,
        "arm": arm,
        "step": STUDY,
        "model": call.model or arm,
        "served_model": call.served_model,
        "attempt": 1,
        "final": True,
        "outcome": failure if reply.answer is None else "ok",
        "service_ms": call.latency_ms,
        "error": reply.error,
        "input_tokens": call.input_tokens,
        "output_tokens": call.output_tokens,
        "cost_usd": call.cost_usd,
    }


def _total(parts: Iterable[Any]) -> Any:
    figures = list(parts)
    return None if None in figures else sum(figures)


def _in_order(names: Iterable[str | None]) -> str | None:
    return joined(sorted(filter(None, names)))
