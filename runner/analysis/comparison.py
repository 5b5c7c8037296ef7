"""Two runs, case by case: what varied between them, and what it changed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from runner.analysis.subject import SIGNIFICANCE, Findings, Row, Subject, mcnemar
from runner.output import figures
from runner.output.tables import Shown
from specs.errors import UserError
from specs.files.thresholds import joined

FIXED, VARIED, UNKNOWN = "same", "varied", "not recorded"


@dataclass(frozen=True, slots=True)
class Result:
    """One arm, question, label set and split, on the cases that both runs decided."""

    name: str
    broke: int
    fixed: int
    missing: int
    change: float
    """In accuracy, over every repeat."""
    p_value: float

    def regression(self, tolerance: float, *, must_be_clear: bool) -> str | None:
        if self.missing:
            return f"{self.name} lacks {self.missing:,} of the first run's cases"
        is_clear = self.p_value < SIGNIFICANCE and self.broke > self.fixed
        if -self.change > tolerance + 1e-12 and (is_clear or not must_be_clear):
            return (
                f"{self.name} fell by {-self.change * 100:.3g} points: it broke {self.broke:,} "
                f"cases and fixed {self.fixed:,}"
            )
        return None


def paired_names(first: Collection[str], second: Collection[str]) -> dict[str, str]:
    """Equal names pair up, and so do two names that are each alone."""
    if len(first) == len(second) == 1:
        return dict(zip(first, second, strict=True))
    return {name: name for name in first if name in second}


def compare(
    a: Subject, b: Subject, arms: Sequence[tuple[str, str]], flips: int, findings: Findings
) -> list[Result]:
    questions = paired_names(a.questions, b.questions)
    if not questions:
        raise UserError(f"runs {a.run!r} and {b.run!r} have no question in common")
    recorded = _recorded(a), _recorded(b)
    repeats = [
        [side.get(arm, {}).get("repeats", 1) for side, arm in zip(recorded, pair, strict=True)]
        for pair in arms
    ]
    if any(first != second for first, second in repeats):
        findings.note("The runs differ in repeats. Flips and tests use those that both have.")
    _pair_cases(a, b, arms, questions, [min(each) for each in repeats])
    rows = a.rows("""
        SELECT pair, question, label_set, split, count(*) FILTER (matched) AS matched,
            favg(a_share) FILTER (matched) AS a, favg(b_share) FILTER (matched) AS b,
            count(*) FILTER (a_right > b_right) AS broke,
            count(*) FILTER (b_right > a_right) AS fixed,
            count(*) FILTER (b_share IS NULL) AS only_in_a,
            count(*) FILTER (a_share IS NULL) AS only_in_b,
            count(*) FILTER (a_label <> b_label) AS relabelled
        FROM paired GROUP BY ALL ORDER BY question, label_set, split, pair""")
    if not any(row["matched"] for row in rows):
        raise UserError(
            f"runs {a.run!r} and {b.run!r} share no labelled case: their ids and label sets must "
            "be the same"
        )
    names = [first if first == second else f"{first}:{second}" for first, second in arms]
    served = [{arm: row["served"] for arm, row in side.items()} for side in recorded]
    _add_factors(a, b, arms, names, served, rows, findings)
    p_values = mcnemar(a.database, [(row["broke"], row["fixed"]) for row in rows])
    results = []
    for row, p_value in zip(rows, p_values, strict=True):
        name = names[row["pair"]]
        row["change"] = round(row["b"] - row["a"], 12) + 0.0 if row["matched"] else None
        findings.add(
            f"Paired result: A is {a.run}, and B is {b.run}", _shown(a, name, row, p_value)
        )
        where = [row[key] for key in ("question", "split") if len({r[key] for r in rows}) > 1]
        name += f" ({', '.join(where)})" * bool(where)
        results.append(
            Result(name, row["broke"], row["fixed"], row["only_in_a"], row["change"] or 0, p_value)
        )
    if any(row["only_in_a"] or row["only_in_b"] for row in rows):
        findings.note("Cases that only one run decided are counted, and left out of the result.")
    _add_flips(a, names, flips, sum(each.broke + each.fixed for each in results), findings)
    return results


def _pair_cases(
    a: Subject,
    b: Subject,
    arms: Sequence[tuple[str, str]],
    questions: Mapping[str, str],
    repeats: Sequence[int],
) -> None:
    """A case flips when its share of right repeats moves. That is judged on the `repeats` that
    both arms of a pair have, since a sign test is fair only between like samples.
    """

    def side(name: str) -> str:
        return f"""
            SELECT pair, asked AS question, label_set, case_id, any_value(split) AS split,
                avg(correct::INTEGER) AS {name}_share,
                avg(correct::INTEGER) FILTER (repeat <= shared) AS {name}_right,
                any_value(label) AS {name}_label,
                min(answer) FILTER (NOT correct) AS {name}_answer
            FROM _graded
            JOIN (
                SELECT unnest(${name}_arms) AS arm, unnest($pairs) AS pair,
                    unnest($repeats) AS shared
            ) USING (arm)
            JOIN (SELECT unnest(${name}_questions) AS question, unnest($a_questions) AS asked)
                USING (question)
            WHERE run = ${name}_run AND study = ${name}_study AND NOT disputed GROUP BY ALL"""

    a.rows(
        f"""CREATE OR REPLACE TEMP TABLE paired AS
        SELECT pair, question, label_set, case_id, coalesce(a.split, b.split) AS split, a_right,
            b_right, a_label, b_label, a_answer, b_answer, a_share, b_share,
            a_share IS NOT NULL AND b_share IS NOT NULL AS matched
        FROM ({side("a")}) a
        FULL JOIN ({side("b")}) b USING (pair, question, label_set, case_id)""",
        pairs=list(range(len(arms))),
        repeats=list(repeats),
        a_run=a.run,
        b_run=b.run,
        a_study=a.study,
        b_study=b.study,
        a_arms=[first for first, _ in arms],
        b_arms=[second for _, second in arms],
        a_questions=list(questions),
        b_questions=list(questions.values()),
    )


def _add_factors(
    a: Subject,
    b: Subject,
    arms: Sequence[tuple[str, str]],
    names: Sequence[str],
    served: Sequence[Mapping[str, str | None]],
    rows: Sequence[Row],
    findings: Findings,
) -> None:
    for pair, (name_a, name_b) in enumerate(arms):
        first, second = a.arms[name_a], b.arms[name_b]
        own = [row for row in rows if row["pair"] == pair]
        relabelled = sum(row["relabelled"] for row in own)
        same_cases = not relabelled and not any(r["only_in_a"] or r["only_in_b"] for r in own)
        asks_none = not (first.model or second.model) and "imported" not in (
            first.kind,
            second.kind,
        )
        absent = "none" if asks_none else None
        factors = {
            "model": _named_factor(first.model or absent, second.model or absent),
            "served version": _named_factor(
                served[0].get(name_a) or absent, served[1].get(name_b) or absent
            ),
            "questions": _factor(first.hashes.get("question"), second.hashes.get("question")),
            "state": _factor(first.hashes.get("state"), second.hashes.get("state")),
            "policy": _factor(first.hashes.get("policy"), second.hashes.get("policy")),
            "cases": FIXED if same_cases else VARIED,
        }
        if not same_cases and factors["state"] == VARIED:
            factors["state"] = _shared_states(a, b, first.spec, second.spec)
        findings.add("What varied", {"study": a.study, "arm": names[pair]} | factors)
        varied = [name for name, status in factors.items() if status not in (FIXED, UNKNOWN)]
        if "model" in varied and "served version" in varied:
            varied.remove("served version")
        varied += ["whether it was simulated"] * (a.simulated != b.simulated)
        if len(varied) > 1:
            findings.note(
                f"Warning: more than one thing varied for {names[pair]} ({', '.join(varied)}), so "
                "a difference cannot be put down to any one of them."
            )
        if relabelled:
            findings.note("Some labels differ between the runs. Each run is scored on its own.")
        for arm in (each for each in (first, second) if each.saw_truth):
            findings.note(f"{arm.name} saw the truth, so its score is a what-if.")


def _shared_states(a: Subject, b: Subject, first: Row, second: Row) -> str:
    """An arm's state hash covers every case, so a change of cases alone moves it too."""
    if any(spec.get(key) for spec in (first, second) for key in ("state", "images")):
        return VARIED
    [row] = a.rows(
        """SELECT bool_and(a.state_hash = b.state_hash) AS same
        FROM _cases a JOIN _cases b USING (case_id)
        WHERE a.run = $run AND a.study = $study AND b.run = $other AND b.study = $other_study""",
        other=b.run,
        other_study=b.study,
    )
    return FIXED if row["same"] else VARIED


def _recorded(subject: Subject) -> dict[str, Row]:
    """Each arm's repeats, and the versions that served it."""
    rows = subject.rows("""
        SELECT arm, max(repeat) AS repeats, string_agg(DISTINCT served_model, '+') AS served
        FROM _standing_decisions WHERE run = $run AND study = $study GROUP BY arm""")
    for row in rows:
        row["served"] = row["served"] and joined(row["served"].split("+"))
    return {row["arm"]: row for row in rows}


def _factor(first: str | None, second: str | None) -> str:
    return UNKNOWN if None in (first, second) else FIXED if first == second else VARIED


def _named_factor(first: str | None, second: str | None) -> str:
    status = _factor(first, second)
    return f"{first} to {second}" if status == VARIED else status


def _shown(a: Subject, name: str, row: Row, p_value: float) -> Row:
    matched, change = row["matched"], row["change"]
    verdict = "better" if row["fixed"] > row["broke"] else "worse"
    if p_value >= SIGNIFICANCE:
        verdict = "within the noise" if row["fixed"] or row["broke"] or change else "the same"
    elif (change > 0) != (row["fixed"] > row["broke"]):
        verdict = "mixed"
    return (
        {"study": a.study}
        | {key: row[key] for key in ("question", "label_set", "split")}
        | {
            "arm": name,
            "matched": matched,
            "A": figures.percent(row["a"], 1),
            "B": figures.percent(row["b"], 1),
            "change": Shown(change, "-" if change is None else f"{change * 100:+.3g} pts"),
            "broke": row["broke"],
            "fixed": row["fixed"],
            "p_value": figures.p_value(p_value if matched else None),
            "B is": verdict if matched else None,
            "only_in_a": row["only_in_a"],
            "only_in_b": row["only_in_b"],
        }
    )


def _add_flips(a: Subject, names: Sequence[str], most: int, total: int, findings: Findings) -> None:
    for row in a.rows(f"""
        FROM paired WHERE a_right <> b_right
        ORDER BY b_right > a_right, pair, question, label_set, len(case_id), case_id
        LIMIT {most}"""):
        label = row["a_label"] + f" to {row['b_label']}" * (row["a_label"] != row["b_label"])
        findings.add(
            "Cases that flipped",
            {"study": a.study}
            | {key: row[key] for key in ("question", "label_set", "split")}
            | {"arm": names[row["pair"]], "case_id": row["case_id"]}
            | {"flip": "fixed" if row["b_right"] > row["a_right"] else "broke", "label": label}
            | {side.upper(): _flipped_answer(row, side) for side in "ab"},
        )
    if total > most:
        findings.note(f"{most:,} of {total:,} flips are listed: --flips {total} lists them all.")


def _flipped_answer(row: Row, side: str) -> str | None:
    right, wrong = row[f"{side}_right"], row[f"{side}_answer"]
    if 0 < right < 1:
        return f"{wrong or 'no answer'} ({1 - right:.0%} wrong)"
    answer: str | None = row[f"{side}_label"] if right else wrong
    return answer
