"""Writing gathered results as the rows that a study's own run would have left."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from policy.gates import Gate
from runner.runs.work import Recorder
from runner.work import case_rows
from runner.work.case_rows import ALL, Row, Stratum
from runner.work.imported.pricing import Pricing
from runner.work.imported.results import Call, Reply, Results
from specs.decision import Decision
from specs.errors import unknown
from specs.tables.tabular import fold

STUDY = "imported"

_TIMEOUT = re.compile(r"time(d|s)?[ _-]?out", re.IGNORECASE)
_FIGURES = ("input_tokens", "output_tokens", "cost_usd")


class Recording:
    def __init__(self, results: Results, pricing: Pricing, review: Sequence[str]) -> None:
        self.results, self.pricing = results, pricing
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
            stratum, row = self._case(case_id)
            strata[stratum] += 1
            digest.update(orjson.dumps(row))
            journal.append("cases", row)
        positions = {case_id: position for position, case_id in enumerate(self.results.cases)}
        for (arm, case_id, number), replies in self.results.replies.items():
            row = self._decision(journal, arm, case_id, self.repeats[arm][number], replies)
            journal.append("decisions", row | {"position": positions[case_id]})
        # A study's row has one number of repeats, and arms recorded elsewhere need not agree.
        for repeats in sorted({len(numbers) for numbers in self.repeats.values()}):
            arms = [arm for arm, numbers in self.repeats.items() if len(numbers) == repeats]
            row = case_rows.study_row(
                STUDY,
                questions=map(self._question, self.results.kinds),
                arms=map(self._arm, arms),
                strata=strata,
                repeats=repeats,
                cases_hash=digest.hexdigest(),
                high_confidence=0.9,
                notes=[*self._notes(), *self.pricing.notes()],
            )
            journal.append("studies", row)

    def _case(self, case_id: str) -> tuple[Stratum, Row]:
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
            names = self.names["question"][question], self.names["label_set"][label_set]
            labels.append(case_rows.label_entry(names[0], label, names[1], also))
        return stratum, case_rows.case_row(STUDY, case_id, labels, stratum, subtype=subtype)

    def _decision(
        self, journal: Recorder, key: str, case_id: str, repeat: int, replies: dict[str, Reply]
    ) -> Row:
        arm = self.names["arm"][key]
        # Questions that give the very same figures were asked in one call.
        distinct = {reply.call: reply for reply in replies.values()}
        calls = [self.pricing.complete(arm, call) for call in distinct]
        self.models[key].update(call.model for call in calls)
        unit = case_rows.unit_of(STUDY, case_id, repeat)
        for call, reply in zip(calls, distinct.values(), strict=True):
            if reply.error or any(figure is not None for figure in call[2:]):
                journal.append("attempts", _attempt(unit, arm, call, reply))
        time_ms = _total(call.latency_ms for call in calls)
        return case_rows.decision_row(
            STUDY,
            arm,
            case_id,
            [self._entry(question, reply) for question, reply in replies.items()],
            repeat=repeat,
            model=_joined(call.model for call in calls),
            served_model=_joined(call.served_model for call in calls),
            calls=len(calls),
            time_ms=time_ms,
            total_ms=time_ms,
            error=next((reply.error for reply in replies.values() if reply.error), None),
            **{name: _total(getattr(call, name) for call in calls) for name in _FIGURES},
        )

    def _entry(self, question: str, reply: Reply) -> tuple[Row, Row]:
        name, kind = self.names["question"][question], self.results.kinds[question]
        if reply.answer is None:
            return case_rows.answer_entry(name, kind, None, _failure(reply))
        options = self.options[question]
        answer, probability, probabilities = options[reply.answer], reply.probability, None
        if reply.probabilities:
            recorded = orjson.loads(reply.probabilities)
            probabilities = {options.get(fold(key), key): p for key, p in recorded.items()}
            if probability is None:
                probability = probabilities.get(answer)
        if probability is None and kind == "noul" and reply.p_yes is not None:
            probability = reply.p_yes if answer == "yes" else round(1 - reply.p_yes, 12)
        decision = Decision(answer, probability, reply.confidence, probabilities, reply.p_yes)
        return case_rows.answer_entry(name, kind, decision, self.gates[question].reason(decision))

    def _question(self, question: str) -> Row:
        return {
            "question": self.names["question"][question],
            "kind": self.results.kinds[question],
            "options": sorted(self.options[question].values()),
            "review": sorted(self.gates[question].review),
        }

    def _arm(self, key: str) -> Row:
        arm, model = self.names["arm"][key], _joined(self.models[key])
        return {"arm": arm, "kind": "imported", "model": model, "judge": False}

    def _notes(self) -> list[str]:
        notes = []
        for question, options in self.options.items():
            if strays := [
                text for key, text in options.items() if key not in self.labels[question]
            ]:
                listed = ", ".join(repr(text[:40]) for text in strays[:5])
                more = f" and {len(strays) - 5:,} more" if strays[5:] else ""
                notes.append(f"No case has these answers as its label: {listed}{more}.")
        answered = Counter(arm for arm, _ in {key[:2] for key in self.results.replies})
        for arm, cases in sorted(answered.items()):
            if cases < len(self.results.cases):
                notes.append(
                    f"{self.names['arm'][arm]} has rows for {cases:,} of the "
                    f"{len(self.results.cases):,} cases, and its figures cover only those."
                )
        return notes


def _failure(reply: Reply) -> str:
    return "timeout" if _TIMEOUT.search(reply.error or "") else "error"


def _attempt(unit: str, arm: str, call: Call, reply: Reply) -> Row:
    """The row behind `latency` and `costs`."""
    outcome = "ok" if reply.answer is not None else _failure(reply).replace("error", "fail")
    return {
        "unit": unit,
        "arm": arm,
        "step": STUDY,
        "model": call.model or arm,
        "served_model": call.served_model,
        "attempt": 1,
        "final": True,
        "outcome": outcome,
        "service_ms": call.latency_ms,
        "error": reply.error,
        **{name: getattr(call, name) for name in _FIGURES},
    }


def _total(parts: Iterable[Any]) -> Any:
    figures = list(parts)
    return None if None in figures else sum(figures)


def _joined(names: Iterable[str | None]) -> str | None:
    return "+".join(sorted(set(filter(None, names)))) or None
