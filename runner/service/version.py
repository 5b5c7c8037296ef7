"""One shipped folder, loaded and checked for use in a service."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

import msgspec

from policy.live_audit import DEFAULT_SHARE
from policy.routes import PERSON, Route, parse_route
from runner.arms.arm import Arm
from runner.arms.build import build_arm
from runner.arms.deployment import Deployment, load_shipped
from runner.providers.catalog import load_catalog
from runner.providers.http import load_transport
from specs.errors import UserError
from specs.files.policy_folder import read_policy
from specs.lists import listed
from specs.model import NonNegative
from specs.options import Count, Flag, Fraction, ModelsFile, Options, Seconds


class ServiceSettings(Options, frozen=True, kw_only=True):
    """The arguments of `load_policy`, which hold for every version."""

    run: Annotated[str | None, Flag("Log every decision to this run.", "NAME")] = None
    store: Annotated[str | None, Flag("Log every decision to this store.", "DIR")] = None
    daily_budget: Annotated[
        NonNegative | None, Flag("A cap on a UTC day's spend, by all processes together.", "USD")
    ] = None
    audit: Annotated[
        Fraction | None,
        Flag(
            "The share of cases that the last stage decides too.",
            default=f"{DEFAULT_SHARE}, if the policy promises agreement",
        ),
    ] = None
    deadline_s: Annotated[
        Seconds, Flag("Past it, a case goes to review.", "SECONDS", spelt="--deadline")
    ] = 10.0
    max_waiting: Annotated[Count, Flag("Decisions at once. Past it, a case goes to review.")] = (
        10_000
    )
    retries: Annotated[int, msgspec.Meta(ge=0), Flag("Further attempts after a passing error.")] = 2
    simulate: Annotated[bool, Flag("Ask a local simulator, with no key and no cost.")] = False
    allow_simulated: Annotated[bool, Flag("Use a policy measured on simulated answers.")] = False
    models_file: ModelsFile = None
    http: Annotated[Literal["auto", "httpx", "fast"], Flag("The client that asks models.")] = "auto"

    shows_errors: ClassVar[bool] = True
    """Whether a caller may read an error of the arm's own code, which may quote anything."""

    @property
    def is_logged(self) -> bool:
        return bool(self.store or self.run)

    def anchored(self) -> Self:
        """With whole paths, since the host may change its folder before a fork or a swap."""
        return msgspec.structs.replace(
            self,
            store=self.store and str(Path(self.store).expanduser().absolute()),
            models_file=self.models_file and str(Path(self.models_file).absolute()),
        )


@dataclass(frozen=True, slots=True)
class LastStage:
    name: str
    alone: Arm
    """The policy without its earlier stages."""


class LoadedVersion:
    def __init__(self, folder: Path, settings: ServiceSettings) -> None:
        # A link may be pointed elsewhere while the files are read.
        self.folder = folder = folder.resolve()
        models_file = Path(settings.models_file) if settings.models_file else None
        self.catalog = load_catalog(models_file, read_policy(folder)[0].models)
        self.deployment = deployment = load_shipped(folder, self.catalog)
        self.id = deployment.version or ""
        self.arm = deployment.arm
        self._check_use(settings)
        self.last_stage = _last_stage(deployment)
        self.agreement = self._promise()
        """Its promised agreement with its last stage. None if no audit could test one."""
        self.audit_share = settings.audit or 0.0
        if settings.audit is None and self.agreement is not None:
            self.audit_share = DEFAULT_SHARE
        if self.audit_share and not self.last_stage:
            raise UserError("the policy has no last stage to audit against: leave audit out")
        self.warnings = list(deployment.cautions())
        if deployment.agreement is not None and self.agreement is None and settings.audit != 0:
            self.warnings.append(
                "The policy promises agreement with someone who is no stage that it can ask, so "
                "it is not audited: label a random sample of its log from time to time."
            )

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*listed(self.deployment.brief.state), *listed(self.arm.state)]))

    def check_replaces(self, earlier: "LoadedVersion") -> None:
        """Callers that were written for the earlier one must go on working."""
        if self.arm.questions.keys() != earlier.arm.questions.keys():
            raise UserError(
                f"{self.folder} answers {', '.join(self.arm.questions)}, and the policy at work "
                f"{', '.join(earlier.arm.questions)}: load it as a policy of its own"
            )
        given = {*earlier.columns, *earlier.arm.images}
        if new := [name for name in [*self.columns, *self.arm.images] if name not in given]:
            raise UserError(
                f"{self.folder} needs {new[0]!r}, which callers need not send today: send it, "
                "and then start the service again"
            )

    def _check_use(self, settings: ServiceSettings) -> None:
        self.deployment.check_use(
            [self.arm], simulated=settings.simulate, allow_simulated=settings.allow_simulated
        )
        for model in map(self.catalog.get, self.arm.models):
            if settings.daily_budget is not None and model.price is None:
                raise UserError(f"{model.name} has no price, so it cannot run under a daily budget")
            if not settings.simulate:
                self.catalog.open(model)
        if self.arm.asks_models:
            # Now, so that no decision waits for an import, and no fork interrupts one.
            load_transport(settings.http, use_proxy=not settings.simulate)

    def _promise(self) -> float | None:
        evidence, last = self.deployment.evidence, self.last_stage
        if evidence and evidence.verdict and last and evidence.verdict.replaces == last.name:
            return self.deployment.agreement
        return None


def _last_stage(deployment: Deployment) -> LastStage | None:
    arm, brief = deployment.arm, deployment.brief
    stages = parse_route(arm.spec.route).stages if arm.spec.route else ()
    if len(stages) < 2 or stages[-1].arms[0] == PERSON:
        return None
    spec = msgspec.structs.replace(arm.spec, route=str(Route(stages[-1:])))
    alone = build_arm(arm.name, replace(brief, arms={**brief.arms, arm.name: spec}))
    return LastStage(stages[-1].arms[0], alone)
