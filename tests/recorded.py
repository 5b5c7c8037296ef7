"""Runs made from rows of answers, and the commands that read them, in the test's own process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest
from msgspec.structs import replace

from db.store import Store
from runner.arms.decided import GatedDecision
from runner.cli import main
from runner.runs.records import RunRecord
from runner.work.cases.rows import CaseRow, DecisionRow, LabelEntry, StudyRow
from specs.cases.case_file import Stratum
from specs.decision import Decision


@dataclass
class Printed:
    out: str
    err: str

    def table(self, title=""):
        return [row for row in json.loads(self.out) if title in row.get("table", title)]


class Recorded:
    def __init__(self, folder):
        self.folder = folder
        self.store = Store(folder / "results")

    def add(self, run, rows, *, simulated=False, kind="choice", arms=None, status="done"):
        """A row has arm, case, answer and label, which may be {label set: label}. It may add
        split, cohort, slices, group, repeat, reason, facts, cost_usd, time_ms and any attribute
        of a Decision. `arms` adds to an arm's entry in the plan.
        """
        record = RunRecord("eval", simulated=simulated)
        names = dict.fromkeys(row["arm"] for row in rows)
        with self.store.journal(run) as journal:
            record.write(journal, status, len(rows), len(rows))
            plan = StudyRow(
                study="study",
                questions=[{"question": "q", "kind": kind}],
                arms=[{"arm": arm, "model": arm} | (arms or {}).get(arm, {}) for arm in names],
                strata=[],
            )
            journal.append("studies", plan)
            for row in {row["case"]: row for row in rows}.values():
                journal.append("cases", _case(row))
            for row in rows:
                journal.append("decisions", _decision(row, kind))

    def __call__(self, *arguments, status=0, output="json"):
        out, err = io.StringIO(), io.StringIO()
        options = ["--store", str(self.store.folder), "--format", output]
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), *options])
        assert (ended.value.code or 0) == status, out.getvalue() + err.getvalue()
        return Printed(out.getvalue(), err.getvalue())

    def rows(self, sql, **parameters):
        with self.store.database() as database:
            return database.rows(sql, **parameters)


def _case(row):
    labels = row["label"] if isinstance(row["label"], dict) else {"gold": row["label"]}
    entries = [
        LabelEntry(question="q", label=label, label_set=name)
        for name, label in labels.items()
        if label
    ]
    stratum = Stratum(
        row.get("split", "all"),
        row.get("cohort", "all"),
        row.get("slices", ()),
        disputed=row.get("disputed", False),
    )
    case = CaseRow.of("study", str(row["case"]), entries, stratum)
    case.state_hash = row.get("text") and f"{row['text']} {row['case']}"
    return replace(case, case_group=row.get("group"), facts=row.get("facts"))


def _decision(row, kind):
    attributes = {name: row[name] for name in Decision.__slots__ if name in row}
    decision = None if row["answer"] is None else Decision(**attributes)
    gated = GatedDecision(question="q", kind=kind, decision=decision, reason=row.get("reason"))
    gated.threshold = row.get("threshold")
    columns = ("repeat", "cost_usd", "time_ms", "by_person", "person_ms", "served_model")
    own = {name: row[name] for name in columns if name in row}
    return replace(DecisionRow.of("study", row["arm"], str(row["case"]), [gated]), **own)


def answers(arm, outcomes, start=0, **further):
    """Cases labelled `a`, one for each letter: the answer, or - for an error."""
    return [
        {"arm": arm, "case": start + n, "label": "a", "answer": None if each == "-" else each}
        | further
        for n, each in enumerate(outcomes)
    ]
