"""Each analysis command on 100,000 cases by 4 arms. The answers are random, from a seed."""

import random
import sys
import tempfile
from pathlib import Path

from db.store import Store
from runner.arms.decided import GatedDecision
from runner.runs.records import imported_run
from runner.work.cases.rows import (
    ArmEntry,
    CaseRow,
    DecisionRow,
    LabelEntry,
    QuestionEntry,
    StratumEntry,
    StudyRow,
)
from scripts.benchmarks.measure import run_runner
from specs.cases.case_file import Stratum
from specs.decision import Decision

TARGET_S = 3
LABELS = ("a", "b", "c", "d")
PRICES_USD = {"small": 0.00002, "medium": 0.0001, "large": 0.001, "huge": 0.01}
COMMANDS = (
    "calibrate first",
    "calibrate first --max-error 0.05",
    "calibrate first --margin 0.05 --floor 0.8",
    "route first",
    "judges judged",
    "errors first --group plan=a --group start=*",
    "compare first second",
)


def write_run(store: Store, name: str, cases: int, label_sets: int = 1) -> None:
    truth, draws = random.Random(0), random.Random(name)
    study = StudyRow(
        study="random",
        questions=[QuestionEntry(question="q", kind="choice", options=LABELS)],
        arms=[ArmEntry(arm=arm, kind="imported", model=arm) for arm in PRICES_USD],
        strata=StratumEntry.each_of({Stratum(): cases}),
    )
    with imported_run(store, name, total=cases * len(PRICES_USD)) as journal:
        journal.append("studies", study)
        for number in range(cases):
            case_id, label = f"case-{number}", truth.choice(LABELS)
            labels = [LabelEntry(question="q", label=label)]
            for judge in range(1, label_sets):
                judged = label if draws.random() < 0.7 else draws.choice(LABELS)
                labels.append(LabelEntry(question="q", label=judged, label_set=f"judge-{judge}"))
            journal.append("cases", CaseRow.of("random", case_id, labels, Stratum()))
            for skill, (arm, price) in enumerate(PRICES_USD.items(), 2):
                chance = round(draws.random() ** (1 / skill), 4)
                answer = label if draws.random() < chance else draws.choice(LABELS)
                spread = {each: chance if each == answer else (1 - chance) / 3 for each in LABELS}
                lowest = {"lowest_probability": chance, "lowest_confidence": chance}
                decision = Decision(answer, chance, chance, spread, measures=lowest)
                gated = GatedDecision(question="q", kind="choice", decision=decision)
                row = DecisionRow.of("random", arm, case_id, [gated])
                row.cost_usd, row.time_ms, row.model = price, 100.0 * skill, arm
                journal.append("decisions", row)


def main(cases: int = 100_000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder) / "results")
        write_run(store, "first", cases)
        write_run(store, "second", cases)
        write_run(store, "judged", cases, label_sets=2)
        print(f"{cases:,} cases by {len(PRICES_USD)} arms; the target is under {TARGET_S} s each")
        for command in COMMANDS:
            measured = run_runner(*command.split(), cwd=folder)
            print(
                f"{measured.seconds:5.2f} s  {measured.cpu_s:5.2f} s of CPU  "
                f"{measured.peak_mb:5.0f} MB  runner {command}"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
