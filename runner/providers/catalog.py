"""Model names: the bundled `models.toml`, a user's changes to it, and the open families."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from runner.providers import PROVIDERS, open_provider, provider_of
from runner.providers.base import Provider
from runner.providers.credentials import KeyCommand
from runner.providers.entries import check_model, check_table, place_of_key, read_key_command
from runner.providers.hosts import HOSTS, Entry, Gateway
from runner.providers.listed_models import BUNDLED_FILE, bundled_entries, facts_of_version
from specs.errors import UserError, unknown
from specs.files.policy_folder import EVIDENCE_FILE, POLICY_FILE
from specs.files.study_lock import short_hash
from specs.files.tomlfile import convert, read_toml
from specs.model import IDENTITY_OF_A_MODEL, Model, PromptLayout

_PROVIDER_FAMILIES = {each.name: each for each in PROVIDERS if each.family is not None}
_GATEWAYS = {name: host for name, host in HOSTS.items() if isinstance(host, Gateway)}
FAMILIES = (*_PROVIDER_FAMILIES, *HOSTS, *(f"{name}-decisions" for name in _GATEWAYS))
"""What may stand before any id, as in `openai/ID`, to make a name that needs no entry."""

_JEV = re.compile(r"jev-[A-Za-z0-9][\w.-]*", re.ASCII)
_JEV_VERSION = re.compile(r"jev-\d+\.\d+\.\d+")
_OWN_LIMITS = {"base_url", "host", "key_variable", "key_command", "rpm", "input_tpm", "output_tpm"}
_MARKED = re.compile(r"@[0-9a-f]{6}$")


def marked_name(model: Model) -> str:
    """Its name in a run where a shipped folder pins it otherwise. The user's entry holds."""
    return f"{model.name}@{short_hash([getattr(model, key) for key in IDENTITY_OF_A_MODEL])[:6]}"


class Catalog:
    """Every model that a run can name."""

    def __init__(
        self,
        user_entries: dict[str, Entry],
        user_file: Path | None,
        pinned: Mapping[str, Model] | None = None,
        *,
        is_users_own: bool = False,
        stored_with_keys: Collection[str] = (),
    ) -> None:
        """`pinned` are a shipped policy's models. A user's entry may only move or pace them.

        An entry that holds a key is refused when it is used, unless it is in `stored_with_keys`.
        """
        self.user_file = user_file
        self._user_entries = user_entries
        self._pinned = pinned or {}
        self._is_users_own = is_users_own
        self._stored_with_keys = stored_with_keys
        self.places_of_keys: dict[str, str] = {}
        """By model, the part of the user's entry that seems to hold a key."""
        self._models: dict[str, Model] = {}
        self._key_commands: dict[str, KeyCommand] = {}
        self._earlier: list[Model] = []
        self.listed()

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (name in self._names() or _in_a_family(name))

    def get(self, name: str) -> Model:
        model = self._described(name)
        if name in self.places_of_keys and name not in self._stored_with_keys:
            raise UserError(
                f"{self._where(name)} {self.places_of_keys[name]} seems to hold a key, and the "
                "entry is stored with each run: use key_variable, or a header such as "
                '"Bearer ${MY_KEY}"'
            )
        return model

    def _described(self, name: str) -> Model:
        if name not in self._models:
            if name not in self:
                hint = f"; a name may start with {'/, '.join(FAMILIES)}/" if "/" in name else ""
                raise UserError(f"{unknown('model', name, self._names())}{hint}")
            self._models[name] = self._build(name)
        return self._models[name]

    def listed(self) -> list[Model]:
        """The models that a file names. The families, such as `openai/ID`, have no end."""
        return [self._described(name) for name in self._names()]

    def is_llm(self, name: str) -> bool:
        return provider_of(self._described(name)).is_llm

    def has_key_command(self, name: str) -> bool:
        self._described(name)
        return name in self._key_commands

    def open(self, model: Model, *, simulator_url: str | None = None) -> Provider:
        """As `open_provider`, with the entry's `key_command`."""
        if simulator_url is not None or not self.has_key_command(model.name):
            return open_provider(model, simulator_url=simulator_url)
        if not self._is_users_own:
            raise UserError(
                f"{self._where(model.name)} has a key_command, which is not run from a shipped "
                "folder, nor on the word of an imported run: put it in a file of your own, and "
                "give that to --models-file"
            )
        return provider_of(model).open(model, None, self._key_commands[model.name])

    def with_pinned(self, pinned: Mapping[str, Model]) -> "Catalog":
        """The same user's file, under another policy's models."""
        return Catalog(
            self._user_entries,
            self.user_file,
            pinned,
            is_users_own=self._is_users_own,
            stored_with_keys=self._stored_with_keys,
        )

    def keep_layouts(self, earlier: Iterable[Model]) -> None:
        """Lay prompts out as an earlier run did, so that its paid answers are found again."""
        self._earlier.extend(earlier)
        self._models.clear()

    def _names(self) -> list[str]:
        return list(dict.fromkeys([*bundled_entries(), *self._user_entries, *self._pinned]))

    def _where(self, name: str) -> str:
        return f"{self.user_file or BUNDLED_FILE.name}: [{name}]"

    def _build(self, name: str) -> Model:
        if (pinned := self._pinned.get(name)) is None:
            return self._from_files(name)
        check_model(pinned, f"the policy's model {name}")
        entry = name if name in self._user_entries else _MARKED.sub("", name)
        if (
            entry not in self._user_entries
            or (own := self._from_files(name, entry)).provider != pinned.provider
        ):
            self._key_commands.pop(name, None)  # The user's key is for the user's address.
            return pinned
        kept = {key: getattr(pinned, key) for key in IDENTITY_OF_A_MODEL}
        kept["limit_group"] = own.limit_group or (None if entry == name else entry)
        return replace(own, **kept, price=own.price if own.id == pinned.id else pinned.price)

    def _from_files(self, name: str, heading: str | None = None) -> Model:
        entry = self._entry(heading or name, ())
        if (command := entry.pop("key_command", None)) is not None:
            assert self.user_file
            folder = self.user_file.parent
            self._key_commands[name] = read_key_command(command, folder, self._where(name))
        for needed in ("provider", "id"):
            if needed not in entry:
                raise UserError(
                    f"{self._where(name)} has no {needed}: a new model needs provider and id, or "
                    f"like; to change one, use its name ({', '.join(bundled_entries())})"
                )
        model: Model = convert(
            {"finds_capacity": "concurrency" not in entry} | entry | {"name": name},
            Model,
            self._where(name),
        )
        check_model(model, self._where(name))
        if place := place_of_key(model):
            self.places_of_keys[name] = place
        if provider_of(model).is_llm and "prompt_layout" not in entry:
            return replace(model, prompt_layout=self._layout_for(model))
        return model

    def _layout_for(self, model: Model) -> PromptLayout:
        same_name = (each for each in self._earlier if each.name == model.name)
        same_id = (each for each in self._earlier if each.id == model.id)
        for earlier in chain(same_name, same_id):
            if earlier.provider == model.provider:
                return earlier.prompt_layout
        return "questions-first"

    def _entry(self, name: str, children: tuple[str, ...]) -> Entry:
        """Layers, each over the last: the parent or family, the bundled entry, the user's."""
        own = dict(self._user_entries.get(name, {}))
        parent = own.pop("like", None)
        if parent is not None:
            if parent not in self:
                error = unknown("model", str(parent), self._names())
                raise UserError(f"{self._where(name)} like: {error}")
            if parent in (name, *children):
                raise UserError(f"{self._where(name)} is like itself: name another model in like")
            entry = self._entry(parent, (name, *children))
        elif _JEV.fullmatch(name) and "provider" not in own:
            parent = "jev"
            if parent in children:
                raise UserError(f'{self._where(parent)} cannot be like {name}: set id = "{name}"')
            entry = _overlay(self._entry(parent, (name, *children)), {"id": name})
        elif of_family := _family_entry(name):
            entry = _overlay({}, of_family)
        else:
            entry = {}
        if "like" not in self._user_entries.get(name, {}):
            entry = entry | bundled_entries().get(name, {})
        if parent and not _OWN_LIMITS.isdisjoint(own):
            entry.pop("limit_group", None)
        return _overlay(entry, own)


def load_catalog(
    path: Path | str | None = None,
    pinned: Mapping[str, Model] | None = None,
    *,
    is_imported: bool = False,
    stored_with_keys: Collection[str] = (),
) -> Catalog:
    """The bundled models, changed by `path`, or else by `./models.toml` if there is one.

    `is_imported` says that an imported run named `path`, and not the user.
    """
    usual = Path("models.toml")
    if not (path or usual.is_file()):
        return Catalog({}, None, pinned)
    path = Path(path or usual)
    entries = read_toml(path)
    for name, entry in entries.items():
        check_table(name, entry, path)
    path = path.resolve()
    is_users_own = not (is_imported and path != usual.resolve()) and not _is_shipped(path)
    return Catalog(
        entries, path, pinned, is_users_own=is_users_own, stored_with_keys=stored_with_keys
    )


def _is_shipped(path: Path) -> bool:
    return any(
        (folder / POLICY_FILE).is_file() and (folder / EVIDENCE_FILE).is_file()
        for folder in path.parents
    )


def _family_entry(name: str) -> Entry | None:
    """What a name such as `openrouter/ID` stands for. None if it is of no family."""
    family, _, model_id = name.partition("/")
    if family not in FAMILIES or not re.fullmatch(r"\S+", model_id):
        return None
    if family in HOSTS:
        return {"host": family, **HOSTS[family].entry_for(model_id)}
    if family in _PROVIDER_FAMILIES:
        return _PROVIDER_FAMILIES[family].entry_for(model_id)
    host = family.removesuffix("-decisions")
    return {"host": host, **_GATEWAYS[host].decisions_entry(model_id)}


def _in_a_family(name: str) -> bool:
    return bool(_JEV.fullmatch(name) or _family_entry(name))


def _overlay(base: Entry, changes: Entry) -> Entry:
    """`changes` over `base`, without what was true only of the old host or the old version."""
    entry = dict(base)
    is_another_service = _differs("provider", base, changes) or _differs("host", base, changes)
    if "base_url" in changes or is_another_service:
        # A vendor's key goes to another host only when the user's own entry names it.
        entry.pop("key_variable", None)
        entry.pop("key_command", None)
    if "key_variable" in changes:
        entry.pop("key_command", None)
    if _differs("id", base, changes) or is_another_service:
        for field in ("price", "pinned", "served_as", "context_tokens"):
            entry.pop(field, None)
        entry |= _known_of_version(entry | changes)
    if isinstance(changes.get("price"), dict) and isinstance(entry.get("price"), dict):
        entry["price"] = {key: value for key, value in entry["price"].items() if key != "as_of"}
    return _merged(entry, changes)


def _differs(field: str, base: Entry, changes: Entry) -> bool:
    return field in changes and changes[field] != base.get(field)


def _known_of_version(entry: Entry) -> Entry:
    provider, host, model_id = entry.get("provider"), entry.get("host"), entry.get("id")
    facts = {} if "base_url" in entry else facts_of_version(provider, host, model_id)
    if provider == "systemone" and host is None and _JEV_VERSION.fullmatch(str(model_id)):
        facts["pinned"] = True
    return facts


def _merged(base: Entry, changes: Entry) -> Entry:
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }
