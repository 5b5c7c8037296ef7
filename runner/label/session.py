"""One person's way through a queue of cases: what to show next, and what to store."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from db.files import write_whole
from db.journal import JournalFull
from runner.label.prompts import Prompt, answers_from, prompts_for
from runner.label.sources import CaseSource
from runner.label.typed import day_in_words
from runner.providers.encoding import data_url
from specs.decision import answer_text, state_text
from specs.errors import UserError
from specs.questions import Json


class OutOfTurn(Exception):
    """The page shows a case, or a part of one, that is no longer the current one."""


@dataclass(slots=True)
class CaseProgress:
    """How far the person is with one case."""

    case_id: str
    active_ms: float = 0.0
    revisions: int = 0
    """How many rows are stored for it."""
    answers: Mapping[str, str] = field(default_factory=dict)
    """The answers by question, for an undo to bring back. Free text that is hashed is left out."""
    is_skipped: bool = False


class Drafts:
    """Half-answered and skipped cases. They are in no view, but outlive a stop."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sent: dict[str, dict[str, str]] = {}
        """The drafts by case. A case that was skipped untouched has an empty entry."""
        with suppress(FileNotFoundError, ValueError):
            self._sent = msgspec.json.decode(path.read_bytes(), type=dict[str, dict[str, str]])

    def of(self, case_id: str) -> dict[str, str]:
        return self._sent.get(case_id, {})

    def was_skipped(self, case_id: str) -> bool:
        return self._sent.get(case_id) == {}

    def keep(self, case_id: str, sent: Mapping[str, str]) -> None:
        self._sent[case_id] = dict(sent)
        try:
            self._write()
        except OSError as error:
            raise JournalFull(f"cannot write to the store: {error.strerror}") from error

    def drop(self, case_id: str) -> None:
        if self._sent.pop(case_id, None) is not None:
            with suppress(OSError):  # The case is decided, so its draft is never shown again.
                self._write()

    def _write(self) -> None:
        if not self._sent:
            self._path.unlink(missing_ok=True)
            return
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        self._path.touch(mode=0o600)
        write_whole(self._path, msgspec.json.encode(self._sent))


class LabelSession:
    def __init__(
        self,
        source: CaseSource,
        *,
        waiting: Sequence[CaseProgress],
        decided: Sequence[CaseProgress],
        save: Callable[[CaseProgress, Mapping[str, str]], None],
        drafts: Drafts,
        notice: str | None,
    ) -> None:
        """`save` stores a case's answers. With none, it stores the time, and withdraws any."""
        self._source, self._save, self._drafts = source, save, drafts
        self.notice = notice
        # The next case is the last. Those that were skipped before come after the others.
        self._waiting = sorted(waiting, key=lambda case: drafts.was_skipped(case.case_id))[::-1]
        self._passed = list(decided)
        """The cases that are decided or skipped, the latest last."""
        self._turn = 0
        """Counts changes, so that a second tab or a doubled key cannot answer the unseen."""
        self._saved = ""
        self._unsaved_ms = 0.0

    @property
    def decided(self) -> list[CaseProgress]:
        return [case for case in self._passed if not case.is_skipped]

    @property
    def total(self) -> int:
        return len(self._passed) + len(self._waiting)

    @property
    def undecided(self) -> int:
        return self.total - len(self.decided)

    def view(self) -> dict[str, Any]:
        """All that the page is told. It has no label, and not even the case's id."""
        source, case, draft = self._source, None, {}
        if self._waiting:
            state, images = source.show(case_id := self._waiting[-1].case_id)
            case = {
                "state": _laid_out(state),
                "images": [data_url(each) for each in images],
                "is_empty": not (images or state_text(state).strip()),
            }
            draft = self._drafts.of(case_id)
        done = len(self.decided)
        return {
            "title": source.title,
            "policy": source.policy,
            "today": source.reference_date and day_in_words(source.reference_date),
            "notice": self.notice,
            "questions": [prompt.described() for prompt in self._prompts()],
            "draft": draft,
            "saved": self._saved,
            "turn": self._turn,
            "done": done,
            "skipped": len(self._passed) - done,
            "total": self.total,
            "case": case,
        }

    def read(self, turn: int, sent: Mapping[str, str]) -> str:
        """How the answers would be read. Nothing is kept."""
        self._check(turn)
        prompts = {prompt.id: prompt for prompt in self._prompts()}
        if not sent or not sent.keys() <= prompts.keys():
            raise UserError("The case has no such question.")
        return ", ".join(
            each.in_words(sent[name]) for name, each in prompts.items() if name in sent
        )

    def draft(self, turn: int, sent: Mapping[str, str], active_ms: float) -> None:
        """Check and keep the answers so far to a case of several questions."""
        self.read(turn, sent)
        self._drafts.keep(self._waiting[-1].case_id, sent)
        self.add_time(turn, active_ms)
        self._turn += 1

    def decide(self, turn: int, sent: Mapping[str, str], active_ms: float) -> None:
        self._check(turn)
        prompts = self._prompts()
        if not prompts or set(sent) != {prompt.id for prompt in prompts}:
            raise UserError("Answer each of the case's questions.")
        case, answers = self._waiting[-1], answers_from(prompts, sent)
        self._store(case, answers, self._unsaved_ms + active_ms)
        self._saved = self.read(turn, sent)
        self._drafts.drop(case.case_id)
        case.answers = answers
        self._pass_on()

    def skip(self, turn: int, active_ms: float) -> None:
        """Leave the current case for another sitting."""
        self.add_time(turn, active_ms)
        if not self._waiting:
            raise UserError("There is nothing to skip.")
        self.save_time()
        case = self._waiting[-1]
        self._drafts.keep(case.case_id, self._drafts.of(case.case_id))
        case.is_skipped = True
        self._pass_on()

    def undo(self, turn: int, active_ms: float) -> None:
        """Withdraw the latest decision, which becomes a draft. Its time stays with its case."""
        self._check(turn)
        if not self._passed:
            raise UserError("There is nothing to undo.")
        self.add_time(turn, active_ms)
        self.save_time()
        case = self._passed[-1]
        if not case.is_skipped:
            self._drafts.keep(case.case_id, self._as_sent(case))
            self._store(case, {}, 0)
        case.is_skipped = False
        self._waiting.append(self._passed.pop())
        self._turn += 1

    def add_time(self, turn: int, active_ms: float) -> None:
        self._check(turn)
        if self._waiting:
            self._unsaved_ms += active_ms

    def save_time(self) -> None:
        """Keep the time spent on the current case, for when it is decided later."""
        if self._unsaved_ms:
            self._store(self._waiting[-1], {}, self._unsaved_ms)

    def _prompts(self) -> list[Prompt]:
        return self._prompts_of(self._waiting[-1]) if self._waiting else []

    def _prompts_of(self, case: CaseProgress) -> list[Prompt]:
        state, _ = self._source.show(case.case_id)
        return prompts_for(self._source, state)

    def _as_sent(self, case: CaseProgress) -> dict[str, str]:
        return {
            prompt.id: prompt.as_sent(stored)
            for prompt in self._prompts_of(case)
            if (stored := case.answers.get(prompt.part_of or prompt.id)) is not None
        }

    def _pass_on(self) -> None:
        self._passed.append(self._waiting.pop())
        self._turn += 1

    def _check(self, turn: int) -> None:
        if turn != self._turn:
            raise OutOfTurn("This page was out of date, so nothing was saved. It is current now.")

    def _store(self, case: CaseProgress, answers: Mapping[str, str], more_ms: float) -> None:
        self._save(replace(case, active_ms=case.active_ms + more_ms), answers)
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
