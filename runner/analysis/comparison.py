"""Two runs, case by case: what varied between them, and what it changed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from games.players import split_players
from runner.analysis.factors import ComparedArm, Factors, factors, sides_of, wordings_tried
from runner.analysis.statistics import SIGNIFICANCE, holm
from runner.analysis.subject import Analysis, FigureScope, Subject, literals, together, typed
from specs.errors import UserError

_KEYS = "pair, question, label_set, split, cohort"
_CHANGES = f"""
    WITH counted AS (
        SELECT {_KEYS}, count(*) FILTER (matched) AS matched,
            favg(a_share) FILTER (matched) AS a, favg(b_share) FILTER (matched) AS b,
            count(*) FILTER (a_right > b_right) AS broke,
            count(*) FILTER (b_right > a_right) AS fixed,
            count(*) FILTER (b_share IS NULL) AS only_in_a,
            count(*) FILTER (a_share IS NULL) AS only_in_b,
            coalesce(fsum(a_failed) FILTER (matched), 0) AS a_failed,
            coalesce(fsum(b_failed) FILTER (matched), 0) AS b_failed,
            count(*) FILTER (a_label <> b_label) AS relabelled
        FROM paired GROUP BY ALL
    ), tested AS (
        SELECT {_KEYS}, unnest([paired_test(gain, size)], max_depth := 2) FROM (
            SELECT {_KEYS}, fsum(b_share - a_share) AS gain, count(*) AS size
            FROM paired WHERE matched GROUP BY {_KEYS}, _unit(case_group, case_id)
        ) GROUP BY {_KEYS}
    )
    SELECT *, round(b - a, 12) + 0 AS change FROM counted LEFT JOIN tested USING ({_KEYS})
    ORDER BY question, label_set, split, cohort, pair"""


@dataclass(frozen=True, slots=True)
class Allowance:
    """The fall in accuracy that is not yet a regression."""

    tolerance: float = 0
    must_be_clear: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Change(FigureScope):
    """One arm, on the cases that both runs decided."""

    run: str
    """The later run, B."""
    arm: str
    matched: int
    a: float | None
    b: float | None
    change: float | None
    """B's accuracy less A's."""
    ci_low: float | None
    ci_high: float | None
    p_value: float | None
    p_holm: float | None = None
    """Corrected for all the rows of the comparison."""
    broke: int
    fixed: int
    only_in_a: int
    only_in_b: int
    a_failed: float
    b_failed: float
    """The matched cases with no answer, each counted by its share of the repeats."""

    @property
    def failures_may_explain(self) -> bool:
        """Whether they are a quarter or more of the change."""
        by_failures = (self.a_failed - self.b_failed) / (self.matched or 1)
        return bool(self.change) and by_failures / (self.change or 1) >= 0.25

    @property
    def is_clear(self) -> bool:
        return self.p_holm is not None and self.p_holm < SIGNIFICANCE

    def fell(self, allowed: Allowance) -> bool:
        is_past = -(self.change or 0) > allowed.tolerance + 1e-12
        return is_past and (self.is_clear or not allowed.must_be_clear)


@dataclass(frozen=True, slots=True, kw_only=True)
class Flip(FigureScope):
    arm: str
    case_id: str
    a_label: str
    b_label: str
    a_right: float
    b_right: float
    """The share of the repeats that were right."""
    a_answer: str | None
    b_answer: str | None
    """A wrong answer that the run gave."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Analysis):
    """Later runs, each against the first. `studies` has both sides of each pair."""

    changes: list[Change]
    """For each later run, arm, question, label set, split and cohort."""
    factors: list[Factors]
    flips: list[Flip]
    lacking: list[tuple[str, str]]
    """A later run, and a study, arm or question of the first that it does not have."""
    regressions: list[Change] = field(default_factory=list)
    """The changes that fell by more than is allowed, or that lack cases of the first run."""
    wordings: int = 0
    """How many the store has tried on these cases."""
    gates: bool = False
    """Whether a regression is a missed check."""

    @property
    def passed(self) -> bool:
        return not (self.regressions or self.lacking)


def paired_names(first: Collection[str], second: Collection[str]) -> dict[str, str]:
    """Equal names pair up, and so do two names that are each alone."""
    if len(first) == len(second) == 1:
        return dict(zip(first, second, strict=True))
    return {name: name for name in first if name in second}


def compare_runs(
    first: Mapping[str, Subject],
    later: Sequence[Mapping[str, Subject]],
    arms: Sequence[str],
    *,
    flips: int,
    allowed: Allowance,
    gates: bool,
) -> Comparison:
    """Each run is given as its studies. A comparison that `gates` refuses what could not fail."""
    pairs: list[Comparison] = []
    lacking: list[tuple[str, str]] = []
    for second in later:
        a, b = next(iter(first.values())), next(iter(second.values()))
        if gates:
            _refuse_mixed(a, b)
        if not (studies := paired_names(first, second)):
            raise UserError(f"runs {a.run!r} and {b.run!r} have no study of the same name")
        lacking += [(b.run, f"the study {name}") for name in first if name not in studies]
        pairs += [_compare(first[x], second[y], arms, flips=flips) for x, y in studies.items()]
    for pair in pairs if gates else ():
        _refuse_empty_baseline(pair, a)
    found = together(pairs)
    changes = _corrected(found.changes)
    with a.database.widened():
        wordings = max(map(wordings_tried, first.values()))
    return replace(
        found,
        changes=changes,
        lacking=lacking + found.lacking,
        regressions=[each for each in changes if each.only_in_a or each.fell(allowed)],
        wordings=wordings,
        gates=gates,
    )


def _compare(a: Subject, b: Subject, wanted: Sequence[str], *, flips: int) -> Comparison:
    arms = _paired_arms(a, b, wanted)
    questions = paired_names(a.questions, b.questions)
    if not questions:
        raise UserError(f"runs {a.run!r} and {b.run!r} have no question in common")
    of_a, of_b = sides_of(a), sides_of(b)
    sides = [(of_a[x], of_b[y]) for x, y in arms]
    _pair_cases(sides, questions)
    rows = a.rows(_CHANGES)
    if not any(row["matched"] for row in rows):
        raise UserError(
            f"runs {a.run!r} and {b.run!r} share no labelled case: their ids and label sets must "
            "be the same"
        )
    names = [first if first == second else f"{first}:{second}" for first, second in arms]
    varied = []
    for pair, (first, second) in enumerate(sides):
        own = [row for row in rows if row["pair"] == pair]
        relabelled = sum(row["relabelled"] for row in own)
        same = not relabelled and not any(row["only_in_a"] or row["only_in_b"] for row in own)
        varied.append(
            factors(first, second, name=names[pair], same_cases=same, relabelled=relabelled)
        )
    flipped = a.rows(f"""
        FROM paired WHERE a_right <> b_right
        ORDER BY b_right > a_right, pair, question, label_set, len(case_id), case_id
        LIMIT {flips:d}""")
    return Comparison(
        studies=[a.about, b.about],
        changes=[
            typed(Change, row, study=a.study, run=b.run, arm=names[row["pair"]]) for row in rows
        ],
        factors=varied,
        flips=[typed(Flip, row, study=a.study, arm=names[row["pair"]]) for row in flipped],
        lacking=[(b.run, what) for what in _lacking(a, b, every_arm=not wanted)],
    )


def _corrected(changes: Sequence[Change]) -> list[Change]:
    p_holm = iter(holm([each.p_value for each in changes if each.p_value is not None]))
    return [
        each if each.p_value is None else replace(each, p_holm=next(p_holm)) for each in changes
    ]


def _refuse_mixed(a: Subject, b: Subject) -> None:
    if a.about.simulated != b.about.simulated:
        simulated, real = (a, b) if a.about.simulated else (b, a)
        raise UserError(
            f"{simulated.run} is simulated and {real.run} is not, so neither can show a "
            "regression: compare two of one kind"
        )


def _refuse_empty_baseline(pair: Comparison, baseline: Subject) -> None:
    first = pair.studies[0]
    if first.status != "done" and any(change.only_in_b for change in pair.changes):
        raise UserError(
            f"run {first.run!r} is {first.status}, so some cases have nothing to be checked "
            "against: resume it first"
        )
    for arm in dict.fromkeys(change.arm for change in pair.changes):
        own = [change for change in pair.changes if change.arm == arm and change.matched]
        if own and all(change.a_failed >= change.matched - 1e-9 for change in own):
            raise UserError(
                f"{arm} answered no case in run {first.run!r}, so nothing could fall: ask again "
                f"with `{baseline.about.command('resume', first.run, '--retry-errors')}`"
            )


def _paired_arms(a: Subject, b: Subject, given: Sequence[str]) -> list[tuple[str, str]]:
    pairs = []
    for text in given:
        sides = [text] if text in a.arms else split_players(text, ":")
        if len(sides) > 2:
            raise UserError(f"cannot read --arms {text}: write ARM, or ARM_OF_A:ARM_OF_B")
        pairs.append((a.arm(sides[0]).name, b.arm(sides[-1]).name))
    if pairs := pairs or list(paired_names(a.arms, b.arms).items()):
        return pairs
    example = f"{next(iter(a.arms))}:{next(iter(b.arms))}"
    raise UserError(f"the runs have no arm of the same name: pair them, as in --arms {example}")


def _lacking(a: Subject, b: Subject, *, every_arm: bool) -> list[str]:
    arms = a.arms.keys() - paired_names(a.arms, b.arms).keys() if every_arm else ()
    questions = a.questions.keys() - paired_names(a.questions, b.questions).keys()
    return [f"the arm {name}" for name in sorted(arms)] + [
        f"the question {name}" for name in sorted(questions)
    ]


def _pair_cases(
    sides: Sequence[tuple[ComparedArm, ComparedArm]], questions: Mapping[str, str]
) -> None:
    """A case flips when its share of right repeats moves. That is judged on the repeats that both
    arms of a pair have, since more repeats alone would move it.
    """
    a, b = (side.subject for side in sides[0])

    def side(name: str, subject: Subject) -> str:
        return f"""
            SELECT pair, asked AS question, label_set, case_id, any_value(split) AS split,
                any_value(cohort) AS cohort, any_value(case_group) AS case_group,
                avg(correct::INTEGER) AS {name}_share,
                avg(correct::INTEGER) FILTER (repeat <= shared) AS {name}_right,
                avg((answer IS NULL)::INTEGER) AS {name}_failed,
                any_value(label) AS {name}_label,
                min(answer) FILTER (NOT correct) AS {name}_answer
            FROM _graded
            JOIN (
                SELECT unnest(${name}_arms) AS arm, unnest($pairs) AS pair,
                    unnest($repeats) AS shared
            ) USING (arm)
            JOIN (SELECT unnest(${name}_questions) AS question, unnest($a_questions) AS asked)
                USING (question)
            WHERE run = ${name}_run AND study = ${name}_study AND NOT disputed
                AND cohort IN ({literals(subject.cohorts)}) GROUP BY ALL"""

    a.rows(
        f"""CREATE OR REPLACE TEMP TABLE paired AS
        SELECT pair, question, label_set, case_id, coalesce(a.split, b.split) AS split,
            coalesce(nullif(a.cohort, 'all'), b.cohort, 'all') AS cohort,
            coalesce(a.case_group, b.case_group) AS case_group, a_right, b_right, a_label, b_label,
            a_answer, b_answer, a_share, b_share, a_failed, b_failed,
            a_share IS NOT NULL AND b_share IS NOT NULL AS matched
        FROM ({side("a", a)}) a
        FULL JOIN ({side("b", b)}) b USING (pair, question, label_set, case_id)""",
        pairs=list(range(len(sides))),
        repeats=[min(x.repeats, y.repeats) for x, y in sides],
        a_run=a.run,
        b_run=b.run,
        a_study=a.study,
        b_study=b.study,
        a_arms=[first.arm.name for first, _ in sides],
        b_arms=[second.arm.name for _, second in sides],
        a_questions=list(questions),
        b_questions=list(questions.values()),
    )
