"""Rule two: a margin over the highest wrong answer, and never under a floor."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from db.schema import literal
from policy.calibration import margin_threshold
from runner.analysis.answers import ScoredAnswers, no_such_measure, value_of
from runner.analysis.chosen import ByMargin, ChosenThreshold
from runner.analysis.subject import BASIC_MEASURES, ChoosingAndScoringSplits, literals
from runner.output.tables import Row
from specs.errors import UserError, unknown

EVERY_KEY = "*"


@dataclass(frozen=True, slots=True, kw_only=True)
class MarginRule:
    margin: float
    floors: Mapping[str, float]
    """The floors by key, or under `EVERY_KEY`."""
    pools: Sequence[Collection[str]]
    write_keys: Collection[str]
    reference: str | None
    overrides: Mapping[tuple[str, str], float]
    """The thresholds that were given, by arm and key."""
    reason: str | None

    def pooled_with(self, key: str) -> set[str]:
        keys, pools = {key}, [*self.pools, self.write_keys]
        for _ in pools:
            keys = keys.union(*(pool for pool in pools if keys.intersection(pool)))
        return keys


def choose_by_margin(
    answers: ScoredAnswers,
    measure: str | None,
    parts: ChoosingAndScoringSplits | None,
    rule: MarginRule,
) -> list[ChosenThreshold]:
    """With no `parts`, every case counts: half of them would hide half of the wrong answers."""
    subject = answers.subject
    _read_gated(answers, measure)
    summary = subject.rows(
        """SELECT arm, key, max(threshold) AS threshold, count(*) FILTER (chooses) AS seen,
            min(measure) AS measure, max(value) FILTER (chooses AND NOT correct) AS highest
        FROM (SELECT *, coalesce(split = $choose, true) AS chooses FROM keyed)
        GROUP BY ALL ORDER BY arm, key""",
        choose=parts and parts.choose,
    )
    found = {(row["arm"], row["key"]): row for row in summary}
    declared = (key for arm in subject.arms.values() for key in arm.thresholds)
    keys = sorted({*(key for _, key in found), *declared})
    _check_names(rule, keys, answers)
    measures = {row["arm"]: row["measure"] for row in summary if row["measure"]}
    if measure and not measures:
        raise no_such_measure(answers.subject, measure)
    floors = _floors(rule, keys, found, answers)

    def choose(arm: str, key: str, measure: str) -> ChosenThreshold:
        pooled = [found[arm, each] for each in rule.pooled_with(key) if (arm, each) in found]
        evidence = _evidence(key, pooled, floors[key], rule)
        chosen = ChosenThreshold(
            study=subject.study,
            arm=arm,
            key=key,
            measure=measure,
            threshold=evidence.by_rule,
            chosen_on=parts.choose if parts else "all cases",
            scored_on=parts.score if parts else None,
            label_set=answers.label_sets.get(key),
            evidence=evidence,
        )
        return _overridden_or_withheld(chosen, rule)

    choices = [
        choose(arm, key, name)
        for arm in subject.arms
        for key in keys
        if arm in measures
        and not subject.arms[arm].saw_truth
        and (key not in subject.questions or (arm, key) in answers.present)
        and (name := found[arm, key]["measure"] if (arm, key) in found else measures[arm])
    ]
    return _with_wrong_counted(answers, choices, parts, rule) if choices else []


def _read_gated(answers: ScoredAnswers, measure: str | None) -> None:
    """Make the table `keyed`, of every answer under the key that gates it. An arm that lists
    picks is judged by those, since its own answer comes after its gates.
    """
    subject = answers.subject
    arms = f"run = $run AND study = $study AND arm IN ({literals(subject.arms)})"
    subject.rows(f"""
        CREATE OR REPLACE TEMP TABLE own_keys AS
        SELECT arm, case_id, repeat, a.question, e.threshold_key, e.threshold, a.outcome,
            e.details IS NOT NULL AS has_details
        FROM (
            SELECT arm, case_id, repeat, unnest(answers) AS a, unnest(evidence) AS e
            FROM _standing_decisions WHERE {arms}
        ) WHERE e.threshold_key IS NOT NULL OR e.threshold IS NOT NULL OR has_details""")
    any_details = subject.database.value("SELECT bool_or(has_details) FROM own_keys")
    subject.rows(f"""
        CREATE OR REPLACE TEMP TABLE gated_picks AS
        SELECT arm, case_id, split, threshold_key AS key, threshold, correct, acted, confidence,
            probability
        FROM picks WHERE {arms} AND {bool(any_details)} AND threshold_key IS NOT NULL
            AND correct IS NOT NULL AND NOT disputed AND {subject.in_cohorts}""")
    counts = "count(probability) AS probability, count(confidence) AS confidence"
    picked = {
        r["arm"]: r for r in subject.rows(f"SELECT arm, {counts} FROM gated_picks GROUP BY 1")
    }
    selects = []

    def select(arm: str, name: str | None, source: str) -> None:
        gated = f"{literal(name)}, {value_of(name)}" if name else "NULL::VARCHAR, NULL::DOUBLE"
        selects.append(f"SELECT arm, case_id, split, {gated}, {source} AND arm = {literal(arm)}")

    for arm, counted in picked.items():
        wanted = measure or subject.arms[arm].spec.get("measure")
        usable = (name for name in BASIC_MEASURES[::-1] if counted[name] and wanted in (None, name))
        select(
            arm, next(usable, None), "key, threshold, correct, acted FROM gated_picks WHERE true"
        )
    for arm, question in answers.present:
        if arm not in picked:
            source = f"""coalesce(threshold_key, question), threshold, correct,
                coalesce(outcome = 'auto', true)
                FROM answers LEFT JOIN own_keys USING (arm, case_id, repeat, question)
                WHERE answer IS NOT NULL AND (NOT held OR threshold_key IS NOT NULL)
                AND question = {literal(question)}"""
            select(arm, answers.measure_of(arm, question, measure), source)
    if not selects:
        raise UserError(f"run {subject.run!r} has no labelled answers: add labels or a judge arm")
    subject.rows(f"""
        CREATE OR REPLACE TEMP TABLE keyed AS FROM ({" UNION ALL ".join(selects)})
            AS gated(arm, case_id, split, measure, value, key, threshold, correct, acted)""")


def _check_names(rule: MarginRule, keys: Sequence[str], answers: ScoredAnswers) -> None:
    pooled = [key for pool in (*rule.pools, rule.write_keys) for key in pool]
    for key in (*rule.floors, *pooled, *(key for _, key in rule.overrides)):
        if key not in keys and key != EVERY_KEY:
            raise unknown("threshold key", key, keys)
    for arm in (*(arm for arm, _ in rule.overrides), *filter(None, [rule.reference])):
        answers.subject.arm(arm)


def _floors(
    rule: MarginRule,
    keys: Sequence[str],
    found: Mapping[tuple[str, str], Row],
    answers: ScoredAnswers,
) -> dict[str, float | None]:
    """A typed floor comes before the threshold that the reference ran with. A key that gated no
    answer may be no gate at all, so the floor for every key leaves it as the study has it.
    """
    shipped: dict[str, float] = {}
    if rule.reference:
        shipped = answers.subject.arms[rule.reference].thresholds
        for (arm, key), row in found.items():
            if arm == rule.reference and row["threshold"] is not None:
                shipped[key] = row["threshold"]
    floors = {key: rule.floors.get(EVERY_KEY, shipped.get(key)) for key in keys}
    for key in set(keys) - {key for _, key in found}:
        declared = (arm.thresholds.get(key, 0) for arm in answers.subject.arms.values())
        floors[key] = shipped.get(key, max(declared))
    return floors | dict(rule.floors)


def _evidence(key: str, pooled: Sequence[Row], floor: float | None, rule: MarginRule) -> ByMargin:
    highest = max((row["highest"] for row in pooled if row["highest"] is not None), default=None)
    return ByMargin(
        margin=rule.margin,
        floor=floor,
        highest_wrong=highest,
        by_rule=margin_threshold(highest, floor, rule.margin),
        answers=sum(row["seen"] for row in pooled),
        pool=sorted(rule.pooled_with(key)),
        reference=rule.reference,
    )


def _overridden_or_withheld(chosen: ChosenThreshold, rule: MarginRule) -> ChosenThreshold:
    arm, key, by_rule = chosen.arm, chosen.key, chosen.threshold
    if (override := rule.overrides.get((arm, key))) is not None:
        if (by_rule is None or override < by_rule) and not rule.reason:
            gives = "gives no threshold" if by_rule is None else f"gives {by_rule:g}"
            raise UserError(
                f"the rule {gives} for {key} of {arm}, so {override:g} needs a --reason to record"
            )
        return replace(chosen, threshold=override, overridden=True, override_reason=rule.reason)
    if by_rule is None:
        return replace(chosen, withheld="no_evidence")
    return replace(chosen, threshold=None, withheld="over_one") if by_rule > 1 else chosen


def _with_wrong_counted(
    answers: ScoredAnswers,
    choices: Sequence[ChosenThreshold],
    parts: ChoosingAndScoringSplits | None,
    rule: MarginRule,
) -> list[ChosenThreshold]:
    """Counts the cases with a wrong answer that gets through. A wrong write is one that took
    effect in the run, or one that the new threshold would let through and the old one did not.
    """
    rows = answers.subject.rows(
        f"""WITH chosen AS (
            SELECT unnest($arms) AS arm, unnest($keys) AS key, unnest($new::DOUBLE[]) AS new
        )
        SELECT arm, key, count(DISTINCT case_id) FILTER (
                coalesce(split = $score, true) AND value >= new) AS through,
            count(DISTINCT case_id) FILTER (key IN ({literals(rule.write_keys)}) AND (acted
                OR (arm IS DISTINCT FROM $reference AND value >= new AND value < threshold)))
                AS writes
        FROM keyed LEFT JOIN chosen USING (arm, key) WHERE NOT correct
        GROUP BY GROUPING SETS ((arm, key), (arm))""",
        arms=[each.arm for each in choices],
        keys=[each.key for each in choices],
        new=[each.threshold for each in choices],
        score=parts and parts.score,
        reference=rule.reference,
    )
    through = {(row["arm"], row["key"]): row["through"] for row in rows}
    writes = {row["arm"]: row["writes"] for row in rows if row["key"] is None}
    counted = []
    for each in choices:
        assert isinstance(each.evidence, ByMargin)
        evidence = replace(each.evidence, wrong_through=through.get((each.arm, each.key), 0))
        own, allowed = writes.get(each.arm, 0), writes.get(rule.reference, 0)
        if each.key in rule.write_keys:
            evidence = replace(evidence, wrong_writes=own, reference_writes=allowed)
        chosen = replace(each, evidence=evidence)
        if each.key in rule.write_keys and own > allowed:
            chosen = replace(chosen, threshold=None, overridden=False, withheld="wrong_writes")
        counted.append(chosen)
    return counted
