"""The games and cases that a page embeds: all of them, or a seeded sample of a stated size."""

import base64
import gzip
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from games.checks import CHECKS
from runner.analysis.confusions import excerpt
from runner.output.document import Browser, counted
from runner.output.tables import Row
from runner.report.source import StoreQueries

SEED = 0
MOST_BODY_CHARS = 200_000


@dataclass(frozen=True, slots=True, kw_only=True)
class PageAllowance:
    games: int
    misses: int
    other_cases: int
    page_bytes: int
    """The most for all of a page's games and cases together, as packed."""
    read_bytes: int
    """Requests and replies are held in memory while they are packed."""


USUAL = PageAllowance(
    games=100, misses=2000, other_cases=200, page_bytes=6_000_000, read_bytes=40_000_000
)
EVERYTHING = PageAllowance(
    games=10**9, misses=10**9, other_cases=10**9, page_bytes=10**15, read_bytes=10**15
)


def games(source: StoreQueries, room: PageAllowance) -> Browser | None:
    """The games that each match's first player lost come first."""
    source = source.given(seed=SEED, most=room.games)
    drawn = _all(
        source,
        """
        SELECT match, game, black, white, black_score, white_score, ending, winner, error, unit,
            count(*) OVER () AS total
        FROM games LEFT JOIN (SELECT run, match, player_a FROM win_rates) USING (run, match)
        WHERE run = $run
        ORDER BY row_number() OVER (PARTITION BY match ORDER BY coalesce(winner = player_a, false),
            md5($seed || match || '/' || game)), md5($seed || match)
        LIMIT $most""",
    )
    if not drawn:
        return None
    total = drawn[0]["total"]
    drawn = _readable(source, drawn, [[game["unit"]] for game in drawn], room)
    calls = _calls(source, [game["unit"] for game in drawn])
    moves = defaultdict(list)
    for move in source.given(keys=[f"{game['match']}/{game['game']}" for game in drawn]).rows("""
        SELECT * EXCLUDE (run, unit, side, stage, empties, choices, calls)
        FROM moves LEFT JOIN (
            SELECT run, match, game, move_number, discs_lost, best_moves FROM move_quality
        ) USING (run, match, game, move_number)
        WHERE run = $run AND match || '/' || game IN $keys ORDER BY match, game, move_number"""):
        moves[move.pop("match"), move.pop("game")].append(move)
    for game in drawn:
        record = {"moves": moves[game["match"], game["game"]], "calls": calls[game.pop("unit")]}
        game["packed"] = _packed(record)
    kept = sorted(_fitting(drawn, room.page_bytes), key=lambda game: (game["match"], game["game"]))
    note = _extent(
        len(kept), total, "game", "evenly from the matches, the first player's losses first"
    )
    return Browser("board", "Step through a game", note, {"games": kept, "checks": CHECKS})


def cases(source: StoreQueries, plan: Row, room: PageAllowance) -> Browser | None:
    source = source.given(seed=SEED, misses=room.misses, others=room.other_cases)
    # Misses are what a reader looks for, and those of the arm that has fewest matter most.
    drawn = _all(
        source,
        """
        WITH missed AS (
            SELECT arm, case_id FROM _graded WHERE run = $run AND study = $study AND NOT correct
        ), placed AS (
            SELECT case_id, min(misses) AS place
            FROM missed JOIN (SELECT arm, count(*) AS misses FROM missed GROUP BY arm) USING (arm)
            GROUP BY case_id
        ), decided AS (
            SELECT case_id, place, md5($seed || case_id) AS draw FROM (
                SELECT DISTINCT case_id FROM _standing_decisions
                WHERE run = $run AND study = $study AND NOT judge
            ) SEMI JOIN (FROM _cases WHERE run = $run AND study = $study) USING (case_id)
            LEFT JOIN placed USING (case_id)
        )
        SELECT case_id, (SELECT count(*) FROM decided) AS total FROM (
            (FROM decided WHERE place IS NOT NULL ORDER BY place, draw LIMIT $misses)
            UNION ALL (FROM decided WHERE place IS NULL ORDER BY draw LIMIT $others)
        ) ORDER BY place NULLS LAST, draw""",
    )
    if not drawn:
        return None
    total, sensitive = drawn[0]["total"], plan["sensitive"]
    repeats = range(1, plan["repeats"] + 1)
    units = {
        case["case_id"]: [f"{plan['study']}/{case['case_id']}#{repeat}" for repeat in repeats]
        for case in drawn
    }
    ids = _readable(source, list(units), list(units.values()), room)
    within, decisions = "WHERE run = $run AND study = $study", defaultdict(list)
    _all(
        source,
        f"""CREATE OR REPLACE TEMP TABLE drawn_cases AS
        FROM _cases {within} AND case_id IN (SELECT unnest($ids))""",
        ids=ids,
    )
    with source.database.substituted(cases="drawn_cases"):
        calls = _calls(source, [unit for name in ids for unit in units[name]], bodies=not sensitive)
        about = {row["case_id"]: row for row in _all(source, "FROM cases")}
        for row in _all(source, f"SELECT {_DECISION} FROM decisions {within} ORDER BY ALL"):
            decisions[row.pop("case_id")].append(row | {"details": None} if sensitive else row)
    entries, with_text = [], set()
    for name in ids:
        state = None if sensitive else about[name]["state"]
        record: Row = {
            "state": state,
            "decisions": decisions[name],
            "calls": [call for unit in units[name] for call in calls[unit]],
        }
        if state or any(call["request"] for call in record["calls"]):
            with_text.add(name)
        entries.append(_entry(about[name], state, decisions[name]) | {"packed": _packed(record)})
    kept = _fitting(entries, room.page_bytes)
    kept.sort(key=lambda each: (not each["missedBy"], len(each["id"]), each["id"]))
    note = _extent(len(kept), total, "case", "misses first, beginning with the best arm's")
    if sensitive:
        note += " The study is sensitive, so no text, request or reply is here."
    arms = [arm["arm"] for arm in plan["arms"] if not arm["judge"]]
    arms += sorted({row["arm"] for rows in decisions.values() for row in rows} - set(arms))
    truthful = _all(source, "FROM study_arms WHERE run = $run AND study = $study AND saw_truth")
    data = {"cases": kept, "arms": arms, "sawTruth": [row["arm"] for row in truthful]}
    quotes = [each["id"] for each in kept if each["id"] in with_text]
    return Browser("cases", "Browse the cases", note, data, quotes)


_DECISION = """case_id, question, label_set, arm, repeat, unit, label, answer, correct, probability,
    confidence, outcome, reason, error, details"""


def _entry(case: Row, state: str | None, decisions: Sequence[Row]) -> Row:
    """What the list shows and filters by, without opening the case."""
    answers = defaultdict(set)
    for row in decisions:
        answers[row["question"], row["arm"]].add(row["answer"])
    given = defaultdict(set)
    for (question, _), distinct in answers.items():
        given[question].add(frozenset(distinct))
    wrong = [row for row in decisions if row["correct"] is False]
    tags = [case["split"], case["cohort"], *(case["slices"] or ())]
    if case["disputed"]:
        tags.append("disputed")
    return {
        "id": case["case_id"],
        "tags": [tag for tag in tags if tag != "all"],
        "excerpt": excerpt(state) if state else "",
        "missedBy": sorted({row["arm"] for row in wrong}),
        "mistakes": list(dict.fromkeys(map(_mistake, wrong))),
        "words": " ".join(
            dict.fromkeys(filter(None, (row[k] for row in decisions for k in ("label", "answer"))))
        ),
        "disagreed": any(len(distinct) > 1 for distinct in given.values()),
        "failed": any(row["answer"] is None for row in decisions),
    }


def _mistake(row: Row) -> tuple[str | None, ...]:
    return row["arm"], row["question"], row["label"], row["answer"]


def _readable(
    source: StoreQueries,
    items: list[Any],
    units: Sequence[Sequence[str | None]],
    room: PageAllowance,
) -> list[Any]:
    """The first items whose requests and replies fit in memory together, and at least one."""
    rows = _all(
        source,
        f"""SELECT unit, sum(least(coalesce(size, 0), {MOST_BODY_CHARS})) AS bytes FROM (
            SELECT unit, strlen(request::VARCHAR) AS size FROM _calls {_OF_UNITS}
            UNION ALL SELECT unit, strlen(reply) FROM attempts {_OF_UNITS}
        ) GROUP BY unit""",
        units=[unit for each in units for unit in each],
    )
    sizes = {row["unit"]: row["bytes"] for row in rows}
    used = 0
    for place, each in enumerate(units):
        used += sum(sizes.get(unit, 0) for unit in each)
        if place and used > room.read_bytes:
            return items[:place]
    return items


def _calls(
    source: StoreQueries, units: Sequence[str | None], *, bodies: bool = True
) -> dict[str | None, list[Row]]:
    """Each unit's calls in order, with the replies to every attempt."""

    def body(column: str) -> str:
        cut = f"left({column}::VARCHAR, {MOST_BODY_CHARS})"
        mark = f"if(length({column}::VARCHAR) > {MOST_BODY_CHARS}, ' [cut short here]', '')"
        return f"{f'{cut} || {mark}' if bodies else 'NULL'} AS {column}"

    def identity(row: Row) -> tuple[Any, ...]:
        return row["unit"], row["model"], row.pop("request_hash"), row.pop("occurrence")

    key = "unit, model, request_hash, occurrence, started_at"
    replies = defaultdict(list)
    asked = f"SELECT {key}, outcome, http_status, {body('reply')} FROM attempts {_OF_UNITS}"
    for row in _in_time(_all(source, asked, units=units)):
        replies[identity(row)].append({name: row[name] for name in _REPLY})
    calls: dict[str | None, list[Row]] = defaultdict(list)
    # Only a list that is written out is applied before the view puts each case's text back.
    asked = f"""SELECT {key}, {_CALL}, {body("request")}, {body("answers")} FROM calls
        WHERE run = $run AND unit IN $units"""
    for row in _in_time(_all(source.given(units=list(filter(None, units))), asked)):
        row["replies"] = replies[identity(row)]
        if any(each["reply"] for each in row["replies"]):
            del row["answers"]
        calls[row["unit"]].append(row)
    return calls


_CALL = "arm, step, served_model, outcome, error, source, service_ms"
_OF_UNITS = "WHERE run = $run AND unit IN (SELECT unnest($units::VARCHAR[]))"
_REPLY = ("outcome", "http_status", "reply")


def _all(source: StoreQueries, sql: str, **parameters: object) -> list[Row]:
    """Past the source's memory of queries, since these rows are large and are changed here."""
    return source.database.rows(source.text(sql), **parameters)


def _in_time(rows: list[Row]) -> list[Row]:
    """Sorted here, because DuckDB would copy every body to do it. Imported rows have no time."""
    rows.sort(key=lambda row: str(row["started_at"]))
    for row in rows:
        del row["started_at"]
    return rows


def _packed(record: Row) -> str:
    return base64.b64encode(gzip.compress(orjson.dumps(record), 6, mtime=0)).decode()


def _fitting(entries: list[Row], page_bytes: int) -> list[Row]:
    used = 0
    for place, entry in enumerate(entries):
        used += len(orjson.dumps(entry))
        if used > page_bytes:
            return entries[:place]
    return entries


def _extent(kept: int, total: int, noun: str, how: str) -> str:
    if kept == total:
        return f"The page holds {'all ' if total > 1 else ''}{counted(total, noun)}."
    return (
        f"To stay small, the page holds {kept:,} of the {counted(total, noun)}: {how}. The tables "
        "and charts count them all, and `runner report --everything` includes them all."
    )
