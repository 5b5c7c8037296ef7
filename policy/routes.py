"""Routing policies: which arm's answer stands, written as `jev if confidence >= 0.8 else haiku`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from specs.errors import UserError

PERSON = "person"
MAX_STAGES = 20

_PLAIN = r"[^\s'<>=,;]+"
_TOKEN = re.compile(rf"'(?:[^']|'')+'|>=|{_PLAIN}|[^\s,;]")
_KEYWORDS = ("if", "else", "and", "agree")
_FORMS = "write ARM if MEASURE >= 0.8 else ARM, or ARM and ARM agree else ARM"


@dataclass(frozen=True, slots=True)
class Stage:
    """Its first arm's answer stands if every arm gives it, and it clears any threshold."""

    arms: tuple[str, ...]
    threshold: float | None = None
    measure: str | None = None
    """None is the arm's usual one."""

    def __str__(self) -> str:
        names = " and ".join(map(_quoted, self.arms))
        if self.threshold is None:
            return f"{names} agree" if len(self.arms) > 1 else names
        gated = f" if {_quoted(self.measure)}" if self.measure else ""
        return f"{names}{gated} >= {self.threshold!r}"

    def settles(self, answers: Sequence[str | None], value: float | None) -> bool:
        """`answers` has None for an arm that failed, or whose gate holds its answer."""
        if None in answers or len(set(answers)) > 1:
            return False
        return self.threshold is None or (value is not None and value >= self.threshold)


@dataclass(frozen=True, slots=True)
class Route:
    """Each stage is tried in turn. The last is one arm, whose answer stands whatever it is."""

    stages: tuple[Stage, ...]

    def __str__(self) -> str:
        return " else ".join(map(str, self.stages))

    @property
    def arms(self) -> list[str]:
        return self.asked(len(self.stages) - 1)

    def asked(self, stage: int) -> list[str]:
        """The arms that a case has met by the end of a stage. None is asked twice."""
        return list(dict.fromkeys(arm for each in self.stages[: stage + 1] for arm in each.arms))

    def renamed(self, names: Mapping[str, str]) -> "Route":
        arms = (tuple(names.get(arm, arm) for arm in each.arms) for each in self.stages)
        return Route(tuple(replace(each, arms=next(arms)) for each in self.stages))


def parse_route(text: str) -> Route:
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(text.replace("≥", ">=")):
        if token.lower() == "else":
            parts.append([])
        else:
            parts[-1].append(token)
    if len(parts) > MAX_STAGES:
        raise UserError(f"a policy may have {MAX_STAGES} stages at most")
    stages = tuple(_stage(tokens, text) for tokens in parts)
    if len(stages[-1].arms) > 1 or stages[-1].threshold is not None:
        raise UserError(
            f"the policy {text!r} does not say who takes the rest: end it with else ARM"
        )
    return Route(stages)


def _stage(tokens: list[str], text: str) -> Stage:
    shape = "".join(map(_shape, tokens))
    names = [_unquoted(token) for token in tokens if _shape(token) == "N"]
    if shape == "N":
        return Stage((names[0],))
    if re.fullmatch("N(&N)+A", shape):
        if len(set(names)) < len(names):
            raise UserError(f"in the policy {text!r}, an arm agrees with itself: name two arms")
        return Stage(tuple(names))
    if shape in ("N≥N", "NIN≥N"):
        return Stage((names[0],), _threshold(names[-1]), names[1] if "I" in shape else None)
    raise UserError(f"cannot read {' '.join(tokens)!r} in the policy {text!r}: {_FORMS}")


def _shape(token: str) -> str:
    symbols = {"if": "I", "and": "&", "agree": "A", ">=": "≥"}
    return symbols.get(token.lower(), "?" if token in "'<>=" else "N")


def _threshold(text: str) -> float:
    try:
        if 0 <= (value := float(text)) <= 1:
            return value
    except ValueError:
        pass
    raise UserError(f"the threshold {text!r} is not a number from 0 to 1, such as 0.8")


def _quoted(name: str) -> str:
    is_plain = re.fullmatch(_PLAIN, name) and name.lower() not in _KEYWORDS
    return name if is_plain else "'" + name.replace("'", "''") + "'"


def _unquoted(token: str) -> str:
    return token[1:-1].replace("''", "'") if token.startswith("'") else token
