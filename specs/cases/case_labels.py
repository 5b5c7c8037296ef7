"""Matching labels and answers, as people and arms write them, to a question's options."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from specs.cases.multi import members_of, members_written, noul_for, noul_ids, set_text
from specs.cases.spellings import doubts, label_key, written_labels
from specs.cases.values import value_text
from specs.decision import answer_text
from specs.errors import UserError, unknown
from specs.files.study import QuestionSpec, Wording
from specs.lists import listed
from specs.questions import Choice, Field, Noul, Question, Score
from specs.tables.cells import fold, yes_or_no


@dataclass(frozen=True, slots=True)
class ScoredQuestion:
    """One of a study's questions, with its options settled."""

    id: str
    spec: QuestionSpec
    options: tuple[str, ...] | None
    """Every possible answer as stored, or what a multi's sets hold. None where any text is."""
    review: frozenset[str]
    _spellings: dict[str, str]
    _loose: dict[str | bool, str]
    """The options by `label_key`, and by True and False where they are a yes and a no."""
    nouls: Mapping[str, "ScoredQuestion"] = field(default_factory=dict)
    """What a multi asks about each of its options."""

    @classmethod
    def of(cls, name: str, spec: QuestionSpec, found: Iterable[str] = ()) -> "ScoredQuestion":
        options = _options(name, spec, found)
        spellings = {fold(option): option for option in options or ()}
        if options and spec.kind == "score":
            levels = zip(spec.levels or (), options, strict=True)
            named = {fold(level): index for level, index in levels if isinstance(level, str)}
            if any(spellings.get(text, index) != index for text, index in named.items()):
                # Levels named 1 to 5 are what a label means, not the indexes 0 to 4.
                spellings = {}
            spellings |= named
        else:
            spellings |= {option: option for option in options or ()}
        question = cls(name, spec, options, frozenset(), spellings, _loosely(spellings))
        review = []
        for label in listed(spec.review):
            if (option := question.option(label)) is None:
                raise UserError(f"{name}: review: {unknown('label', label, options or ())}")
            review.append(option)
        nouls = {}
        if spec.kind == "multi":
            yes_or_no_spec = QuestionSpec(kind="noul", instructions=spec.instructions)
            ids = noul_ids(name, options or ())
            nouls = {option: cls.of(key, yes_or_no_spec) for option, key in ids.items()}
        return replace(question, review=frozenset(review), nouls=nouls)

    @property
    def kind(self) -> str:
        return self.spec.kind

    def match(self, value: Any) -> str | None:
        """A label or an answer as it is stored, or None if it is not one of the options."""
        if not self.nouls:
            return self.option(value)
        written = members_written(value, self.nouls)
        chosen = [option for option in map(self.option, written or ()) if option]
        if written is None or len(chosen) < len(written):
            return None
        return set_text(chosen, list(self.nouls))

    def known_or_new(self, value: Any) -> str:
        """A label that comes after the decisions, as it is stored.

        A choice takes one that is no option: the policy could not have known it, and has missed.
        What looks like a slip of spelling, a gap or a list is refused.
        """
        if (matched := self.match(value)) is not None:
            return matched
        written = labels_written(value, self.spec)
        if self.kind not in ("choice", "multi") or not self.options or not written:
            raise unknown("label", answer_text(value), self.choices())
        if len(written) > 1 and not self.nouls:
            raise UserError(f"{answer_text(value)!r:.80} is several labels: keep one")
        labels = [self.option(each) or " ".join(each.split()) for each in written]
        new = sorted(set(labels) - set(self.options))
        # Beside options that count as common, any near spelling is in doubt.
        for doubt in doubts(dict.fromkeys(self.options, 1000) | dict.fromkeys(new, 1)):
            if doubt.spelling in new:
                raise UserError(f"the label {doubt.spelling!r:.80} {doubt.why}")
        return set_text(labels, [*self.options, *new]) if self.nouls else labels[0]

    def needs_review(self, stored: str) -> bool:
        """Whether a stored label or answer is, or holds, one that means "ask a person"."""
        return not self.review.isdisjoint(members_of(stored) if self.nouls else [stored])

    def option(self, value: Any) -> str | None:
        """The one option that `value` spells, or the value itself where there are no options."""
        if self.options is None:
            return value_text(value, self.spec.type)
        if value is None:
            return None
        text = answer_text(value)
        if self.kind == "score" and type(value) is int:
            return text if text in self.options else None
        if option := self._spellings.get(text) or self._spellings.get(fold(text)):
            return option
        key = label_key(text)
        said = yes_or_no(key)
        return self._loose.get(key) or (None if said is None else self._loose.get(said))

    def labels_in(self, cell: Any) -> list[str]:
        """The right answers that a cell of a label column gives, as they are stored."""
        labels = map(self.match, [cell] if self.nouls else labels_written(cell, self.spec))
        return list(dict.fromkeys(label for label in labels if label is not None))

    def choices(self) -> list[str]:
        """What a user may write as a label."""
        if self.kind == "score":
            return list(self._spellings)
        return list(self.options or ())

    def asked(self, wording: Wording | None = None) -> dict[str, Question]:
        """What to ask, by id: the question, a Noul for each option of a multi, or nothing."""
        worded = self.worded(wording)
        if not (self.nouls and isinstance(worded, Choice)):
            return {} if worded is None else {self.id: worded}
        return {
            noul.id: noul_for(worded.instructions, option, worded.options[option])
            for option, noul in self.nouls.items()
        }

    def worded(self, wording: Wording | None = None) -> Question | None:
        """The question, in an arm's own words if it has any. None if it is open."""
        spec = self.spec
        if spec.open:
            return None

        def said(key: str) -> Any:
            own = getattr(wording, key, None)
            return getattr(spec, key) if own is None else own

        if spec.kind == "field":
            return Field(spec.type or "text", said("instructions"), spec.field_options)
        if spec.kind == "noul":
            return Noul(said("instructions"), said("yes"), said("no"))
        if spec.kind == "score":
            if len(said("levels")) != len(self.options or ()):
                raise UserError(f"{self.id}: an arm's wording must keep the number of levels")
            return Score(said("instructions"), said("levels"))
        choice = Choice(said("instructions"), said("options") or self.options or ())
        if set(choice.options) != set(self.options or ()):
            raise UserError(f"{self.id}: an arm's wording must keep the names of the options")
        return choice


def labels_written(cell: Any, spec: QuestionSpec) -> list[str]:
    """A list means that any of its labels is right, except where a list can be the answer."""
    if spec.kind == "multi":
        return members_written(cell, spec.options or ()) or []
    is_one_value = spec.kind == "field" or (spec.open and not isinstance(cell, list))
    if is_one_value or (isinstance(cell, str) and cell in (spec.options or ())):
        return [text] if cell is not None and fold(text := answer_text(cell)) else []
    return written_labels(cell)


def _loosely(spellings: Mapping[str, str]) -> dict[str | bool, str]:
    """A loose spelling that two options share means neither."""
    meant: dict[str | bool, set[str]] = {}
    for spelling, option in spellings.items():
        meant.setdefault(label_key(spelling), set()).add(option)
    options = set(spellings.values())
    said = {option: yes_or_no(option) for option in options}
    if len(options) == 2 and set(said.values()) == {True, False}:
        meant |= {bool(value): {option} for option, value in said.items()}
    return {key: found.pop() for key, found in meant.items() if len(found) == 1}


def _options(name: str, spec: QuestionSpec, found: Iterable[str]) -> tuple[str, ...] | None:
    if spec.kind == "field" and not spec.open and not spec.type:
        raise UserError(f'question {name!r} needs a `type`, such as "text" or "date"')
    if spec.kind != "field" and not spec.open and not spec.instructions:
        raise UserError(f"question {name!r} needs `instructions`")
    if spec.kind == "multi" and spec.open:
        raise UserError(f"question {name!r} is a multi, which needs fixed options: remove `open`")
    if spec.kind == "noul":
        return ("yes", "no")
    if spec.open or spec.kind == "field":
        return None
    if spec.kind == "score":
        if len(spec.levels or ()) < 2:
            raise UserError(f"question {name!r} needs two or more `levels`, lowest first")
        return tuple(map(str, range(len(spec.levels or ()))))
    options = tuple(dict.fromkeys(spec.options or found))
    if len(options) < 2:
        have = f"only the label {options[0]!r}" if options else "no labels"
        raise UserError(f"{name!r} has {have}: list two or more options (--options a,b)")
    if not all(option.strip() for option in options):
        raise UserError(f"question {name!r} has an option with no name: remove it")
    return options
