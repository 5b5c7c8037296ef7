"""Gathering the rows of results files into cases and decisions, and finding their faults."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from sys import intern
from typing import Any, NamedTuple

import orjson

from runner.work.imported.columns import ResultsFile, ResultsRow
from specs.cases.case_file import GOLD, split_name
from specs.cases.spellings import best_spelling, doubts, keys_of, label_key, written_labels
from specs.cases.values import structure_in, value_text
from specs.decision import answer_text, state_text
from specs.errors import UserError
from specs.tables.cells import fold, parse_bool

MAX_ROWS = 2_000_000
DEFAULT_QUESTION = "answer"

_KINDS = ("choice", "noul", "score", "field")
_MAX_FAULTS_NAMED = 5
_MAX_FAULTS_SOUGHT = 1000


class FileRow(NamedTuple):
    file: str
    row: int

    def __str__(self) -> str:
        return f"{self.file} row {self.row}"


class ImportedCall(NamedTuple):
    """What one answer took. Unknown is None."""

    model: str | None
    served_model: str | None
    latency_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None

    @property
    def has_figures(self) -> bool:
        return {self.latency_ms, self.input_tokens, self.output_tokens, self.cost_usd} != {None}


@dataclass(slots=True)
class ImportedReply:
    place: FileRow
    label_sets: tuple[str, ...]
    answer: str | None
    confidence: float | None
    probability: float | None
    p_yes: float | None
    probabilities: bytes | None
    """The distribution as JSON, which takes a fraction of a dict's memory."""
    error: str | None
    call: ImportedCall
    decided_at: datetime | None


class SeenNames:
    """Spellings that differ only in case or spacing are one name: the commonest of them."""

    def __init__(self) -> None:
        self.spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def key(self, text: str, weight: int = 1) -> str:
        key = intern(fold(text))
        self.spellings[key][text] += weight
        return key

    def shown(self) -> dict[str, str]:
        return {key: seen.most_common(1)[0][0] for key, seen in self.spellings.items()}


class SeenOptions(SeenNames):
    """One question's labels and answers."""

    def __init__(self) -> None:
        super().__init__()
        self.are_values = False
        """Whether they are a field's values, in which a full stop or a hyphen counts."""
        self.first_rows: dict[str, FileRow] = {}
        self.answered: set[str] = set()

    def label(self, text: str, place: FileRow) -> str:
        self.first_rows.setdefault(text, place)
        return self.key(text)

    def answer(self, text: str) -> str:
        # With no weight, an answer never changes how a label is spelt.
        key = self.key(text, 0)
        self.answered.add(key)
        return key

    def shown(self) -> dict[str, str]:
        """Each key's label. Spellings that can only mean one label show as the same."""
        if self.are_values:
            return super().shown()
        meanings = keys_of(self.spellings)
        variants: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for key, seen in self.spellings.items():
            variants[meanings[key]].update(seen)
        best = {meaning: best_spelling(+seen or seen) for meaning, seen in variants.items()}
        return {key: best[meaning] for key, meaning in meanings.items()}

    def doubts(self) -> Iterator[tuple[str, FileRow]]:
        """A label that some arm gave as its answer is an option, whatever it looks like."""
        labels = {text: self.spellings[fold(text)][text] for text in self.first_rows}
        answered = set(map(label_key, self.answered))
        for text, why in doubts(labels):
            if label_key(text) not in answered:
                yield f"the label {text[:60]!r} {why}", self.first_rows[text]


class _Structured(Exception):
    """A question's answers are lists or objects, so its labels are values and not options."""


@dataclass
class GatheredResults:
    """Everything in the files. Names are held as the keys of `names`."""

    cases: dict[str, dict[Any, tuple[Any, FileRow]]] = field(default_factory=dict)
    """Each case's split, cohort and so on, and its labels under (question, label set)."""
    replies: dict[tuple[str, str, int | None], dict[str, ImportedReply]] = field(
        default_factory=dict
    )
    """The replies by arm, case and repeat, and then by question."""
    kinds: dict[str, str] = field(default_factory=dict)
    names: defaultdict[str, SeenNames] = field(default_factory=lambda: defaultdict(SeenNames))
    options: defaultdict[str, SeenOptions] = field(default_factory=lambda: defaultdict(SeenOptions))
    """Each question's labels and answers."""
    texts: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each case's text, by column."""
    rows: int = 0
    question: str = DEFAULT_QUESTION
    """The question of rows which name none."""

    def add(self, cells: ResultsRow, default_arm: str | None) -> None:
        place = FileRow(str(cells.file.path), cells.number)
        if cells.flag("simulated"):
            raise ValueError("it is simulated, and an imported run counts as real: leave it out")
        case_id, arm = cells.text("case_id"), self._name(cells, "arm", default_arm)
        if case_id is None or arm is None:
            empty = "case_id" if case_id is None else "arm"
            raise ValueError(f"{empty} is empty: fill it in, or remove the row")
        question = self._name(cells, "question", self.question) or ""
        label_set = self._name(cells, "label_set", GOLD) or ""
        kind = fold(cells.text("kind") or "")
        if kind not in _KINDS:
            kind = self.kinds.get(question, "choice")
            if kind == "choice" and _is_structured(cells):
                raise _Structured(question)
        if self.kinds.setdefault(question, kind) != kind:
            raise ValueError(f"{question!r} was a {self.kinds[question]}, and is a {kind} here")
        self._add_case(cells, place, case_id, question, label_set)
        replies = self.replies.setdefault((arm, case_id, cells.count("repeat")), {})
        reply = self._reply(cells, place, question, label_set)
        earlier = replies.setdefault(question, reply)
        if earlier is reply:
            return
        if label_set in earlier.label_sets:
            raise ValueError(
                f"{arm!r} already answered case {case_id!r} in {earlier.place}: "
                "remove one, or tell them apart with an arm, repeat or question column"
            )
        if earlier.answer != reply.answer:
            raise ValueError(f"{arm!r} answered case {case_id!r} differently in {earlier.place}")
        earlier.label_sets += (label_set,)

    def _name(self, cells: ResultsRow, column: str, default: str | None = None) -> str | None:
        text = cells.text(column) or default
        return None if text is None else self.names[column].key(text)

    def _spelt(self, question: str, text: str) -> str:
        if self.kinds[question] == "noul":
            return answer_text(parse_bool(label_key(text)))
        return value_text(text) if self.kinds[question] == "field" else text

    def _answer(self, question: str, text: str) -> str:
        if self.kinds[question] == "choice" and len(inside := written_labels(text)) == 1:
            text = inside[0]
        return self.options[question].answer(self._spelt(question, text))

    def _add_case(
        self, cells: ResultsRow, place: FileRow, case_id: str, question: str, label_set: str
    ) -> None:
        labels = written_labels(cells.values.get("label"))
        if self.kinds[question] == "field":  # where a list is one value
            labels = list(filter(None, [cells.text("label")]))
        options = self.options[question]
        slices = {fold(name) for text in cells.texts("slice") for name in text.split(";")} - {""}
        stated: dict[Any, Any] = {
            (question, label_set): tuple(
                options.label(self._spelt(question, text.strip()), place) for text in labels
            ),
            "slice": tuple(sorted(slices)),
            "disputed": cells.flag("disputed"),
            "split": split_name(cells.text("split") or ""),
            "cohort": fold(cells.text("cohort") or ""),
            "group": cells.text("group"),
            "subtype": fold(cells.text("subtype") or "").replace(" ", "_").replace("-", "_"),
        }
        case = self.cases.setdefault(case_id, {})
        if (text := cells.values.get("text")) and state_text(text).strip():
            self.texts.setdefault(case_id, text)
        for what, value in stated.items():
            if value not in (None, (), ""):
                before, where = case.setdefault(what, (value, place))
                if before != value:
                    raise ValueError(
                        f"case {case_id!r} has the {what if isinstance(what, str) else 'label'} "
                        f"{_quoted(value)}, but {_quoted(before)} in {where}: make them agree"
                    )

    def _reply(
        self, cells: ResultsRow, place: FileRow, question: str, label_set: str
    ) -> ImportedReply:
        answer, distribution = cells.text("answer"), cells.distribution()
        model, served_model = cells.text("model"), cells.text("served_model")
        return ImportedReply(
            place=place,
            label_sets=(label_set,),
            answer=None if answer is None else self._answer(question, answer),
            confidence=cells.share("confidence"),
            probability=cells.share("probability"),
            p_yes=cells.share("p_yes"),
            probabilities=orjson.dumps(distribution) if distribution else None,
            error=(cells.text("error") or "no answer was recorded") if answer is None else None,
            decided_at=cells.moment(),
            call=ImportedCall(
                model=model and intern(model),
                served_model=served_model and intern(served_model),
                latency_ms=cells.latency_ms(),
                input_tokens=cells.count("input_tokens"),
                output_tokens=cells.count("output_tokens"),
                cost_usd=cells.amount("cost_usd"),
            ),
        )


def gather(
    files: Sequence[ResultsFile], arms: Sequence[str | None], question: str
) -> GatheredResults:
    """Read and check every row. `arms` has each file's arm, for rows that name none."""
    kinds: dict[str, str] = {}
    while True:
        try:
            return _gather(files, arms, GatheredResults(kinds=dict(kinds), question=question))
        except _Structured as found:
            kinds[found.args[0]] = "field"


def _is_structured(cells: ResultsRow) -> bool:
    """Whether the answer and the label are both structures. A list of one is just that answer."""
    if (structure := structure_in(cells.text("answer") or "")) is None:
        return False
    if structure_in(cells.text("label") or "") is None:
        return False
    inside = written_labels(structure)
    return len(inside) != 1 or structure_in(inside[0]) is not None


def _gather(
    files: Sequence[ResultsFile], arms: Sequence[str | None], results: GatheredResults
) -> GatheredResults:
    faults: dict[str, list[FileRow]] = {}
    for file, arm in zip(files, arms, strict=True):
        before = results.rows
        for cells in file:
            results.rows += 1
            if results.rows > MAX_ROWS:
                raise UserError(f"an import takes up to {MAX_ROWS:,} rows: split it into runs")
            try:
                results.add(cells, arm)
            except ValueError as error:
                faults.setdefault(str(error), []).append(FileRow(str(file.path), cells.number))
                if len(faults) >= _MAX_FAULTS_SOUGHT:
                    raise _refusal(faults) from None
        if results.rows == before:
            raise UserError(f"{file.path} has a header and no rows: add the answers")
    for question, options in results.options.items():
        options.are_values = results.kinds[question] == "field"
        if results.kinds[question] == "choice":
            faults |= {doubt: [place] for doubt, place in options.doubts()}
    if faults:
        raise _refusal(faults)
    return results


def _refusal(faults: dict[str, list[FileRow]]) -> UserError:
    named = [
        f"{places[0]}{f' and {len(places) - 1:,} more' if places[1:] else ''}: {fault}"
        for fault, places in list(faults.items())[:_MAX_FAULTS_NAMED]
    ]
    if rest := sum(map(len, list(faults.values())[_MAX_FAULTS_NAMED:])):
        more = f"{rest:,} more rows too"
        named.append(f"at least {more}" if len(faults) >= _MAX_FAULTS_SOUGHT else more)
    return UserError(f"{'; '.join(named)}. Nothing was imported")


def _quoted(value: Any) -> str:
    return repr(", ".join(value) if isinstance(value, tuple) else value)
