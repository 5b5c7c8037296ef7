"""`list_models`: what is configured, and what could be called now."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import msgspec

from runner.engine.calls import Attempt
from runner.engine.engine import Engine
from runner.engine.loop import run_loop
from runner.engine.shared import EngineResources, Listener
from runner.output import figures
from runner.output.display import Displayable
from runner.output.document import Section
from runner.output.tables import RoundedCell, Table
from runner.providers import open_provider, provider_of
from runner.providers.base import Provider
from runner.providers.catalog import FAMILIES, Catalog, load_catalog
from runner.providers.http import open_transport
from specs.errors import CallFailed, UserError
from specs.lists import listed
from specs.model import Model
from specs.options import Flag, ModelsFile, takes_options
from specs.questions import Choice

KeyState: TypeAlias = Literal["set", "missing", "not needed", "by command", "unknown"]

_QUESTION = Choice("Which language is the text in?", ["English", "French"])
_PRICE_TOLERANCE = 0.1


@dataclass(frozen=True, kw_only=True)
class ListedModel:
    """Prices are US dollars per million tokens. Limits are per minute, and 0 is no limit."""

    model: str
    provider: str
    id: str
    pinned: bool
    input_usd: float | None
    output_usd: float | None
    price_date: date | None
    rpm: float
    input_tpm: float
    output_tpm: float
    concurrency: int
    key_variable: str | None
    key: KeyState
    problem: str | None
    """Whatever but a missing key would keep the model from a run."""


@dataclass(frozen=True, kw_only=True)
class ModelCheck:
    model: str
    works: bool
    served_model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    time_ms: float | None
    has_probability: bool
    simulated: bool
    problems: list[str]


@dataclass(frozen=True, kw_only=True, repr=False)
class Models(Displayable):
    models: list[ListedModel]
    models_file: Path | None
    checks: list[ModelCheck]

    @property
    def passed(self) -> bool:
        return not any(check.problems for check in self.checks)

    def summary(self) -> Section:
        if self.checks:
            rows = [_check_row(check) for check in self.checks]
            notes = [f"{problem}." for check in self.checks for problem in check.problems]
            simulated = any(check.simulated for check in self.checks)
            agrees = ["Each key works, and each reply agrees with the model's entry."]
            return Section.of(Table.of("", rows), notes=notes or agrees, simulated=simulated)
        section = Section.of(Table.of("", [_row(model) for model in self.models]))
        section.note(
            "Prices are US dollars per million tokens; limits are per minute, and 0 is no limit.",
            f"Any jev-* id is a name too, and so is any id after {'/, '.join(FAMILIES)}/.",
        )
        if self.models_file:
            section.note(f"With the changes in {self.models_file}.")
        section.note(*(model.problem for model in self.models if model.problem))
        return section


@takes_options
def list_models(
    names: Iterable[str] = (),
    *,
    check: Annotated[bool, Flag("Make one tiny real call to each of NAMES.")] = False,
    models_file: ModelsFile = None,
) -> Models:
    """These models, or all that are configured. Only `check` sends anything: one call to each."""
    if check and not listed(names):
        raise UserError("name the model to call, as in runner models --check jev")
    catalog = load_catalog(models_file)
    models = [catalog.get(name) for name in listed(names)] or catalog.listed()
    listed_models = [_listed(model, catalog) for model in models]
    for each in listed_models if check else ():
        if each.key == "missing":
            raise UserError(f"{each.model} needs a key: set {each.key_variable}")
    # All are opened first, so that a bad setting is found before anything is sent.
    opened = [(model, catalog.open(model)) for model in models] if check else []
    return Models(
        models=listed_models,
        models_file=catalog.user_file,
        checks=[_check(model, provider) for model, provider in opened],
    )


def _check_row(check: ModelCheck) -> dict[str, Any]:
    row = {
        name: value for name, value in vars(check).items() if name not in ("problems", "simulated")
    }
    shown = {
        "cost_usd": figures.dollars(check.cost_usd),
        "time_ms": figures.milliseconds(check.time_ms),
    }
    return row | shown


def _listed(model: Model, catalog: Catalog) -> ListedModel:
    variable, problem = model.key_variable, None
    key: KeyState = "unknown"
    try:
        catalog.get(model.name)
        if catalog.has_key_command(model.name):
            variable, key = None, "by command"  # Only a call runs it.
            provider_of(model).address(model)
        else:
            variable = provider_of(model).key_variable(model)
            key = _key_state(variable)
            if key != "missing":
                open_provider(model)
    except UserError as error:
        problem = str(error)
    price = model.price
    return ListedModel(
        model=model.name,
        provider=model.provider,
        id=model.id,
        pinned=model.pinned,
        input_usd=price.input if price else None,
        output_usd=price.output if price else None,
        price_date=price.as_of if price else None,
        rpm=model.rpm,
        input_tpm=model.input_tpm,
        output_tpm=model.output_tpm,
        concurrency=model.concurrency,
        key_variable=variable,
        key=key,
        problem=problem,
    )


def _key_state(variable: str | None) -> KeyState:
    if not variable:
        return "not needed"
    return "set" if os.environ.get(variable) else "missing"


def _row(model: ListedModel) -> dict[str, Any]:
    row = asdict(model)
    del row["problem"]
    return row | {name: _limit(row[name]) for name in ("rpm", "input_tpm", "output_tpm")}


def _limit(per_minute: float) -> RoundedCell:
    value = int(per_minute) if per_minute % 1 == 0 else per_minute
    return RoundedCell(value, f"{value:,}")


class _LastAttempt(Listener):
    def __init__(self) -> None:
        self.attempt: Attempt | None = None
        self.simulated = False

    def append(self, table: str, row: msgspec.Struct | dict[str, Any]) -> None:
        if isinstance(row, Attempt):
            self.attempt = row

    def saw_simulator(self) -> None:
        self.simulated = True


def _check(model: Model, provider: Provider) -> ModelCheck:
    """One tiny real call to the model, held against its entry."""
    listener = _LastAttempt()

    async def ask() -> str | None:
        transport = open_transport("auto", use_proxy=True)
        engine = Engine(
            lambda name: (model, provider),
            EngineResources(transport=transport, listener=listener, retries=0),
        )
        try:
            ctx = engine.context("check", "check")
            await ctx.ask(model.name, state="Good morning", questions={"language": _QUESTION})
        except CallFailed as error:
            return str(error)
        finally:
            await transport.aclose()
        return None

    error = run_loop(ask)
    last = listener.attempt
    answers = list((last.answers or {}).values()) if last else []
    return ModelCheck(
        model=model.name,
        works=error is None,
        served_model=last.served_model if last else None,
        input_tokens=last.input_tokens if last else None,
        output_tokens=last.output_tokens if last else None,
        cost_usd=last.cost_usd if last else None,
        time_ms=last.service_ms if last else None,
        has_probability=any(each.probability is not None for each in answers),
        simulated=listener.simulated,
        problems=[error] if error else _mismatches(model, last),
    )


def _mismatches(model: Model, attempt: Attempt | None) -> list[str]:
    assert attempt
    found, name = [], model.name
    if attempt.input_tokens is None:
        found.append(f"{name} reports no usage, so a budget assumes the most for each call")
    elif model.price is None and attempt.cost_usd is None:
        found.append(f"{name} has no price: give it one in models.toml")
    elif model.price and attempt.cost_usd is not None:
        priced = model.price.cost_usd(attempt.input_tokens, attempt.output_tokens or 0)
        if abs(attempt.cost_usd - priced) > _PRICE_TOLERANCE * priced:
            found.append(f"{name} cost ${attempt.cost_usd:.3g}, and its price gives ${priced:.3g}")
    if model.logprobs and not any(a.probability for a in (attempt.answers or {}).values()):
        found.append(f"{name} has logprobs = true, and its host gave none")
    return found
