"""What a policy did, beside what was expected of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from runner.output import figures
from runner.output.tables import Row, Table
from specs.files.policy_folder import Counts, Profile, QuestionCounts

MOST_ANSWERS = 15


def tables(columns: Mapping[str, Profile], *, spend: bool = True) -> Iterator[Table]:
    """The first column has counts too, unless it is itself what is expected."""
    first = next(iter(columns.values()))
    for question in first.questions:
        seen = {
            name: each.questions[question]
            for name, each in columns.items()
            if question in each.questions
        }
        about = f": {question}" if len(first.questions) > 1 else ""
        answers = _commonest({name: each.answers for name, each in seen.items()})
        if rows := [_row("answer", answer, seen, counts) for answer, counts in answers.items()]:
            shown, rest = rows[:MOST_ANSWERS], list(answers.values())[MOST_ANSWERS:]
            if rest:
                shown.append(_row("answer", f"{len(rest):,} others", seen, sum(rest, Counter())))
            yield Table.of(f"Answers{about}", shown, rows)
        stages = _commonest({name: each.stages for name, each in seen.items()})
        lines = {f"answered by {stage}": counts for stage, counts in stages.items()} | {
            "with no answer": {name: each.errors for name, each in seen.items()},
            "of all, sent to review": {name: each.review for name, each in seen.items()},
        }
        rows = [_row("cases", line, seen, counts) for line, counts in lines.items()]
        yield Table.of(f"Who decided{about}", rows)
    if spend:
        costs = {name: figures.dollars(per_1000(each)) for name, each in columns.items()}
        yield Table.of("Cost", [{"cost": "of 1,000 distinct cases"} | costs])


def per_1000(profile: Profile) -> float | None:
    """None if the cost of any case is unknown."""
    cases = next(iter(profile.questions.values())).cases
    known = sum(profile.cost_usd.values())
    total = sum(float(usd) * n for usd, n in profile.cost_usd.items())
    return 1000 * total / known if known >= cases else None


def _commonest(by_column: Mapping[str, Counts]) -> dict[str, Counter[str]]:
    """Each name's count in each column, in the order of the first column that has the name."""
    found: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for column, counts in by_column.items():
        for name, count in Counter(counts).most_common():
            found[name][column] = count
    return found


def _row(
    heading: str, name: str, seen: Mapping[str, QuestionCounts], counts: Mapping[str, int]
) -> Row:
    row: Row = {heading: name}
    for column, each in seen.items():
        share = figures.percent(counts[column] / each.cases, 1)
        row |= {column: share} if column == "expected" else {column: counts[column], "share": share}
    return row
