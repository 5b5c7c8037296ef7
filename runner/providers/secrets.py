"""The keys that must never be written, wherever in a record they turn up."""

import os
import re
from collections.abc import Iterable

from runner.providers import PROVIDERS
from runner.providers.credentials import keys_in
from runner.providers.hosts import HOSTS
from specs.model import Model

SHORTEST_KEY = 12
"""A shorter one is a placeholder, such as `ollama`, and may well be a word of the data."""
_ENDINGS = ("_API_KEY", "_API_TOKEN", "_AUTH_TOKEN", "_OAUTH_TOKEN", "_OIDC_TOKEN", "_AD_TOKEN")
_LOOSE_ENDINGS = ("_KEY", "_TOKEN", "_SECRET", "_PASSWORD")
_LIKE_A_KEY = re.compile(r"(?=.*\d)[^\s/]\S{19,}")
"""Under a loose name, as in SORT_KEY, a value may be a word of the data, or a path."""


def keys_at_hand(models: Iterable[Model]) -> set[str]:
    """An arm's own code may use a key that no model of the run does."""
    names = {name for name in os.environ if name.endswith(_ENDINGS)}
    loose = (name for name in os.environ if name.endswith(_LOOSE_ENDINGS))
    names |= {name for name in loose if _LIKE_A_KEY.fullmatch(os.environ[name].strip())}
    hosts = [*HOSTS.values(), *(each.vendor for each in PROVIDERS)]
    names.update(*(host.key_variables for host in hosts))
    keys: set[str] = set()
    for model in models:
        names.add(model.key_variable or "")
        keys.update(filter(_LIKE_A_KEY.fullmatch, keys_in(model.headers)))
    keys.update(os.environ.get(name, "").strip() for name in names)
    return {key for key in keys if len(key) >= SHORTEST_KEY}
