"""The cost of recorded calls that give tokens and no charge."""

from collections import Counter
from collections.abc import Collection, Mapping

from runner.providers.catalog import Catalog
from runner.work.imported.results import ImportedCall
from specs.errors import UserError
from specs.model import Model
from specs.tables.cells import fold


class ImportPricing:
    def __init__(self, catalog: Catalog, chosen: Mapping[str, str]) -> None:
        """`chosen` names the model of an arm, or under "" that of every other arm."""
        self.catalog = catalog
        self.chosen = {fold(arm): name for arm, name in chosen.items()}
        for name in chosen.values():
            if catalog.get(name).price is None:
                raise UserError(f"--model {name} has no price: give it one in models.toml")
        self._found: dict[str, Model | None] = {}
        self._priced: dict[str, Model] = {}
        self._unpriced: Counter[str] = Counter()

    def complete(self, arm: str, call: ImportedCall) -> ImportedCall:
        """The call with its model and, where the file gave none, its cost at list price."""
        chosen = self._chosen_for(arm)
        call = call._replace(model=call.model or chosen)
        if call.cost_usd is not None or call.input_tokens is None:
            return call
        names = filter(None, (chosen, call.served_model, call.model or arm))
        model = next(filter(None, map(self._find, names)), None)
        if not model or not model.price or (model.price.output and call.output_tokens is None):
            self._unpriced[arm] += 1
            return call
        self._priced[arm] = model
        return call._replace(
            cost_usd=model.price.cost_usd(call.input_tokens, call.output_tokens or 0)
        )

    def live_model(self, arm: str, logged: Collection[str | None]) -> str | None:
        """The model that the arm's answers stand for: the one named for it, or its own."""
        if chosen := self._chosen_for(arm):
            return chosen
        found = (self._find(name) for name in logged if name and len(logged) == 1)
        return arm if arm in self.catalog else next((each.name for each in found if each), None)

    def notes(self) -> list[str]:
        priced = [
            f"The cost of {arm} is its tokens at the list price of {model.name}"
            + (f" on {model.price.as_of}." if model.price and model.price.as_of else ".")
            for arm, model in self._priced.items()
        ]
        return priced + [
            f"The cost of {count:,} calls of {arm} is unknown: pricing needs both token counts "
            "and a model with a price (--model)."
            for arm, count in self._unpriced.items()
        ]

    def _chosen_for(self, arm: str) -> str | None:
        return self.chosen.get(fold(arm)) or self.chosen.get("")

    def _find(self, name: str) -> Model | None:
        """The priced model with this name or id. An alias, `x-latest`, is priced as `x`."""
        if name not in self._found:
            known = [n for n in (name, name.removesuffix("-latest")) if n in self.catalog]
            models = [self.catalog.get(n) for n in known]
            models += [model for model in self.catalog.listed() if model.is_version(name)]
            self._found[name] = next((model for model in models if model.price), None)
        return self._found[name]
