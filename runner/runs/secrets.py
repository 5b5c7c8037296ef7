"""The keys that must never be written, wherever in a record they turn up."""

import os
from collections.abc import Iterable

from specs.model import Model

SHORTEST_KEY = 12
"""A shorter one is a placeholder, such as `ollama`, and may well be a word of the data."""
_ENDINGS = ("_API_KEY", "_API_TOKEN", "_AUTH_TOKEN", "_OAUTH_TOKEN", "_OIDC_TOKEN", "_AD_TOKEN")


def keys_at_hand(models: Iterable[Model]) -> set[str]:
    """An arm's own code may use a key that no model of the run does."""
    names = {name for name in os.environ if name.endswith(_ENDINGS)}
    names |= {"MODEL_ACCESS_KEY", *(model.key_variable or "" for model in models)}
    keys = (os.environ.get(name, "").strip() for name in names)
    return {key for key in keys if len(key) >= SHORTEST_KEY}
