"""The thresholds file, which `runner calibrate` writes and studies and players load."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import msgspec

from specs.errors import UserError
from specs.files.tomlfile import FileTable, convert, read_toml
from specs.options import Fraction


class Thresholds(FileTable, frozen=True, kw_only=True):
    """The thresholds on one measure of one model, or of several models that one arm asks."""

    model: str
    """Names joined by +, or the arm's name if it asks no model."""
    measure: str
    version: str | None = None
    """The ids that those names stood for."""
    arm: str | None = None
    run: str | None = None
    rule: str | None = None
    chosen_on: str | None = None
    simulated: bool = False
    values: dict[str, Fraction] = {}
    withheld: dict[str, str] = {}
    """The keys that the rule gave no threshold, and why."""
    overrides: dict[str, str] = {}
    """The keys that were set in place of the rule's value, and why."""

    def check_use(self, *, simulated: bool) -> None:
        if self.simulated and not simulated:
            raise UserError(
                f"the thresholds of {self.model} were chosen on simulated answers, which say "
                "nothing about the real model: calibrate on a live run, or type a threshold"
            )


class _File(msgspec.Struct, forbid_unknown_fields=True):
    thresholds: list[Thresholds]


def read_thresholds(path: Path) -> list[Thresholds]:
    return convert(read_toml(path), _File, str(path)).thresholds


def thresholds_text(path: Path, entries: Sequence[Thresholds]) -> str:
    """The file with these entries, and what it holds for other arms, models, measures and keys."""
    import tomli_w

    merged = {_slot(each): each for each in (read_thresholds(path) if path.exists() else [])}
    for entry in entries:
        earlier = merged.get(_slot(entry))
        if earlier and entry.simulated and not earlier.simulated:
            raise UserError(
                f"{path.name} has real thresholds of {entry.model}, which simulated ones would "
                "replace: write to another file"
            )
        merged[_slot(entry)] = _on_top_of(earlier, entry) if earlier else entry
    return tomli_w.dumps(msgspec.to_builtins(_File(list(merged.values()))))


def load_thresholds(
    path: Path,
    *,
    arm: str,
    models: Mapping[str, str],
    measure: str | None,
    needed: Collection[str] = (),
    every_key: bool = False,
    exempt: Collection[str] = (),
) -> list[Thresholds]:
    """The entries for an arm that asks `models` (name: id), which must cover it in full. There is
    one for each measure, since a Choice and a Noul are gated on different ones.

    It needs a value for each key in `needed` and, with `every_key`, for each that the file has for
    any model. Keys that the user typed are `exempt`, which may leave nothing to load.
    """
    entries = read_thresholds(path)
    listed = {key for each in entries for key in (*each.values, *each.withheld) if every_key}
    if not (wanted := {*needed, *listed} - set(exempt)):
        return []
    own = _entries_for(entries, path, arm=arm, models=models, measure=measure)
    used = [each for each in own if wanted & each.values.keys()]
    keys = [key for each in used for key in each.values if key in wanted]
    if len(set(keys)) < len(keys) or len({each.arm for each in used}) > 1:
        choices = ", ".join(f"{each.measure} of arm {each.arm}" for each in used)
        raise UserError(
            f"{path.name} has several entries for {own[0].model} ({choices}): name the measure, "
            "or write a file for one arm with `runner calibrate --arms`"
        )
    if missing := sorted(wanted - set(keys)):
        reasons = (f" ({each.withheld[missing[0]]})" for each in own if missing[0] in each.withheld)
        raise UserError(
            f"{path.name} has no threshold of {own[0].model} for {', '.join(missing)}"
            f"{next(reasons, '')}: calibrate it, or type the threshold yourself"
        )
    return used


def _entries_for(
    entries: Sequence[Thresholds],
    path: Path,
    *,
    arm: str,
    models: Mapping[str, str],
    measure: str | None,
) -> list[Thresholds]:
    name, version = joined(models) or arm, joined(models.values())
    named = [each for each in entries if joined(each.model.split("+")) == name]
    found = [each for each in named if not each.version] + [
        each for each in entries if each.version and each.version == version
    ]
    if not found and named:
        raise UserError(
            f"{path.name} was measured on {named[0].version}, and {name} is now {version}: "
            "calibrate it again, or type a threshold"
        )
    if not found:
        others = ", ".join(dict.fromkeys(each.model for each in entries)) or "no model"
        raise UserError(
            f"{path.name} has thresholds for {others}, not for {name}: a threshold does not "
            "carry over to another model, so calibrate this one, or type a threshold"
        )
    gating = [each for each in found if measure in (None, each.measure)]
    if not gating:
        raise UserError(
            f"{path.name} has thresholds on the {found[0].measure} of {name}, not on its "
            f"{measure}: give `runner calibrate` --measure {measure}"
        )
    return [each for each in gating if each.arm == arm] or gating


def joined(names: Collection[str]) -> str:
    return "+".join(sorted(set(names)))


def _slot(entry: Thresholds) -> tuple[str | None, ...]:
    return entry.model, entry.version, entry.measure, entry.arm


def _on_top_of(earlier: Thresholds, entry: Thresholds) -> Thresholds:
    """One entry states how all of its keys were chosen, so only a like choice adds to it."""
    how = ("run", "rule", "chosen_on", "simulated")
    if any(getattr(earlier, name) != getattr(entry, name) for name in how):
        return entry
    replaced = {*entry.values, *entry.withheld}
    tables = {
        name: {key: value for key, value in getattr(earlier, name).items() if key not in replaced}
        | getattr(entry, name)
        for name in ("values", "withheld", "overrides")
    }
    return msgspec.structs.replace(entry, **tables)
