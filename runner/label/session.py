"""One person's way through a study's cases: what to show next, and what to store."""

from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from runner.label.drafts import Drafts
from runner.label.prompts import Prompt, answers_from, prompts_for
from specs.cases.case_labels import ScoredQuestion
from specs.decision import answer_text
from specs.errors import UserError
from specs.questions import Image, Json


class OutOfTurn(Exception):
    """The page shows a case that is no longer the current one."""


@dataclass(slots=True)
class Progress:
    """How far the person is with one case."""

    case_id: str
    active_ms: float = 0.0
    revisions: int = 0
    """How many rows are stored for it."""


@dataclass(slots=True)
class Session:
    title: str
    policy: str | None
    notice: str | None
    questions: Sequence[ScoredQuestion]
    waiting: list[Progress]
    """The next case is the last."""
    decided: list[Progress]
    show: Callable[[str], tuple[Json, Sequence[Image]]]
    """A case's state and images."""
    save: Callable[[Progress, Mapping[str, str]], None]
    """Stores the answers to a case. With none, it stores the time alone, and withdraws any."""
    drafts: Drafts
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """What to ask, for a question that has no instructions."""
    turn: int = 0
    """Counts changes, so that a second tab or a doubled key cannot decide an unseen case."""
    _unsaved_ms: float = field(default=0.0, init=False)

    def view(self) -> dict[str, Any]:
        """All that the page is told. It has no label, and not even the case's id."""
        case, prompts, draft = None, [], {}
        if self.waiting:
            state, images = self.show(case_id := self.waiting[-1].case_id)
            case = {"state": _laid_out(state), "images": [_data_url(each) for each in images]}
            prompts, draft = self._prompts(), self.drafts.of(case_id)
        return {
            "title": self.title,
            "policy": self.policy,
            "notice": self.notice,
            "questions": [prompt.described() for prompt in prompts],
            "draft": draft,
            "turn": self.turn,
            "done": len(self.decided),
            "total": len(self.decided) + len(self.waiting),
            "case": case,
        }

    def decide(self, turn: int, typed: Mapping[str, str], active_ms: float) -> None:
        self._check(turn)
        prompts = self._prompts() if self.waiting else []
        if not prompts or set(typed) != {prompt.id for prompt in prompts}:
            raise UserError("Answer each of the case's questions.")
        self._store(self.waiting[-1], answers_from(prompts, typed), self._unsaved_ms + active_ms)
        self.drafts.keep(self.waiting[-1].case_id, {})
        self.decided.append(self.waiting.pop())
        self.turn += 1

    def draft(self, turn: int, typed: Mapping[str, str], active_ms: float) -> None:
        """Check and keep the answers so far to a case of several questions."""
        self._check(turn)
        prompts = {prompt.id: prompt for prompt in self._prompts()} if self.waiting else {}
        if not prompts or not typed.keys() <= prompts.keys():
            raise UserError("The case has no such question.")
        for name, text in typed.items():
            prompts[name].read(text)
        self.drafts.keep(self.waiting[-1].case_id, typed)
        self.add_time(turn, active_ms)

    def _prompts(self) -> list[Prompt]:
        state, _ = self.show(self.waiting[-1].case_id)
        return prompts_for(self.questions, state, self.descriptions)

    def undo(self, turn: int, active_ms: float) -> None:
        """Withdraw the latest decision. The time that it took stays with its case."""
        self._check(turn)
        if not self.decided:
            raise UserError("There is nothing to undo.")
        self.add_time(turn, active_ms)
        self.save_time()
        self._store(self.decided[-1], {}, 0)
        self.waiting.append(self.decided.pop())
        self.turn += 1

    def add_time(self, turn: int, active_ms: float) -> None:
        self._check(turn)
        if self.waiting:
            self._unsaved_ms += active_ms

    def save_time(self) -> None:
        """Keep the time spent on the current case, for when it is decided later."""
        if self._unsaved_ms:
            self._store(self.waiting[-1], {}, self._unsaved_ms)

    def _check(self, turn: int) -> None:
        if turn != self.turn:
            raise OutOfTurn("This page was out of date, so nothing was saved. It is current now.")

    def _store(self, case: Progress, answers: Mapping[str, str], more_ms: float) -> None:
        self.save(Progress(case.case_id, case.active_ms + more_ms, case.revisions), answers)
        case.active_ms += more_ms
        case.revisions += 1
        self._unsaved_ms = 0.0


def _laid_out(value: Json) -> Any:
    """Pairs and text, since JavaScript would reorder an object's keys and round long numbers."""
    if isinstance(value, dict):
        return {"pairs": [[str(key), _laid_out(each)] for key, each in value.items()]}
    if not isinstance(value, list):
        return "" if value is None else answer_text(value)
    if value and all(isinstance(row, dict) and list(row) == list(value[0]) for row in value):
        rows = [[_laid_out(cell) for cell in row.values()] for row in value]
        return {"columns": list(value[0]), "rows": rows}
    return {"list": [_laid_out(each) for each in value]}


def _data_url(image: Image) -> str:
    return f"data:image/{image.format};base64,{b64encode(image.data).decode()}"
