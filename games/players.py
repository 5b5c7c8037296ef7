"""From a player's name to the player."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from games import code_players, gtp, prompts
from games.model_players import (
    MajorityVote,
    ModelAtomic,
    OneQuestion,
    PythonAtomic,
    Router,
)
from games.settings import DEFAULT_FALLBACK, DEFAULT_MODEL, DEFAULT_THRESHOLD, PlayerSettings
from games.turn import Player
from games.user_player import UserPlayer
from specs.errors import UserError, unknown
from specs.files.thresholds import load_thresholds
from specs.files.usercode import UserFunction, load_function
from specs.model import ModelNames

_METHODS: dict[str, Callable[[str, str], Player]] = {
    "basic": partial(OneQuestion, prompt=prompts.basic),
    "strategy-loose": partial(OneQuestion, prompt=prompts.loose_strategy),
    "strategy": partial(OneQuestion, prompt=prompts.strategy),
    "majority-vote": MajorityVote,
    "jev-atomic": ModelAtomic,
    "python-atomic": PythonAtomic,
    "haiku": partial(OneQuestion, prompt=prompts.plain),
}
_CODE_PLAYERS: dict[str, Callable[[str], Player]] = {
    "random": partial(code_players.RulePlayer, rule=code_players.at_random),
    "greedy": partial(code_players.RulePlayer, rule=code_players.most_flips),
    "checklist": partial(code_players.RulePlayer, rule=code_players.by_checklist),
    "search": code_players.SearchPlayer,
}
PLAYERS = (*_METHODS, "router", *_CODE_PLAYERS, "gtp")


def make_player(
    name: str,
    catalog: ModelNames,
    settings: PlayerSettings,
    bundled: Mapping[str, tuple[Path, str]],
) -> Player:
    """`name` is METHOD, METHOD@MODEL, a model's name, or FILE.py:FUNCTION[@MODEL].

    `bundled` has further names, each of which stands for a folder and a FILE.py:FUNCTION in it.
    """
    if ".py:" in name or name.endswith(".py"):
        file, separator, rest = name.partition(".py:")
        function, at, model = rest.partition("@")
        written = load_function(file + separator + function, settings.base_folder)
        return _written(name, written, model if at else None, catalog)
    method, at, model = name.partition("@")
    if method in bundled:
        folder, reference = bundled[method]
        return _written(name, load_function(reference, folder), model if at else None, catalog)
    if method in _METHODS:
        model = model if at else "haiku" if method == "haiku" else DEFAULT_MODEL
        catalog.get(model)
        return _METHODS[method](name, model)
    if method == "router":
        return _router(name, model if at else None, catalog, settings)
    if method in PLAYERS and at:
        raise UserError(f"{method} asks no model: write {method!r} in place of {name!r}")
    if method in _CODE_PLAYERS:
        return _CODE_PLAYERS[method](name)
    if method == "gtp":
        command = gtp.find_engine(settings.gtp_command, settings.base_folder)
        return gtp.GtpPlayer(name, command, settings.gtp_timeout)
    models = [] if at else [each.name for each in catalog.listed()]
    # Any jev-* name is taken for a model, which a slip in typing jev-atomic is not.
    is_misspelt = get_close_matches(method.casefold(), ["jev-atomic"], cutoff=0.75)
    if name in models or (name in catalog and not is_misspelt):
        return OneQuestion(name, name, prompts.plain)
    raise unknown("player", method, dict.fromkeys([*PLAYERS, *bundled, *models]))


def _written(
    name: str, function: UserFunction, model: str | None, catalog: ModelNames
) -> UserPlayer:
    player = UserPlayer(name, function, model)
    for each in player.models:
        catalog.get(each)
    return player


def _router(name: str, model: str | None, catalog: ModelNames, settings: PlayerSettings) -> Router:
    first = settings.router_model if model is None else model
    fallback, threshold, measured = settings.router_fallback, settings.router_threshold, None
    catalog.get(fallback)
    if catalog.is_llm(first):
        raise UserError(
            f"{first} gives no confidence for the router to gate on: make it the "
            "--router-fallback, and put a decision model such as jev first"
        )
    if threshold is None and settings.router_thresholds_file:
        [measured] = load_thresholds(
            settings.base_folder / settings.router_thresholds_file,
            arm="python-atomic" if first == DEFAULT_MODEL else f"python-atomic@{first}",
            models={first: catalog.get(first).id},
            measure="confidence",
            needed=["move"],
        )
    if threshold is None:
        threshold = measured.values["move"] if measured else DEFAULT_THRESHOLD
    router = Router(name, first, fallback, float(threshold))
    router.measured = measured
    changes = [
        *([first] if model is None and first != DEFAULT_MODEL else []),
        *([f"threshold {threshold:g}"] if threshold != DEFAULT_THRESHOLD else []),
        *([f"else {fallback}"] if fallback != DEFAULT_FALLBACK else []),
    ]
    if changes:
        router.label = f"{name} ({', '.join(changes)})"
    return router


def check_thresholds(players: Iterable[Player], *, simulated: bool) -> None:
    for player in players:
        if isinstance(player, Router) and player.measured:
            player.measured.check_use(simulated=simulated)


def models_of(players: Iterable[Player]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(model for player in players for model in player.models))


def identity_of(players: Iterable[Player]) -> dict[str, str]:
    return {
        f"{what} of {each.name}": it for each in players for what, it in each.identity().items()
    }


def most_at_once(players: Sequence[Player]) -> int | None:
    """The cap on these players' games or positions in flight, if there is one."""
    caps = [player.max_games for player in players if player.max_games]
    if any(player.models or player.asks_any_model for player in players):
        return min(caps, default=None)
    # With no calls to wait for, more at once would only compete for the cores.
    return min(os.cpu_count() or 1, *caps) if caps else 1


def split_players(text: str, separator: str) -> list[str]:
    """The names in `a:b` or `a,b,c`. The colon of FILE.py:FUNCTION does not separate."""
    names: list[str] = []
    for part in map(str.strip, text.split(separator)):
        if separator == ":" and names and names[-1].endswith(".py"):
            names[-1] += f":{part}"
        else:
            names.append(part)
    return names
