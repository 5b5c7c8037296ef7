"""An arm that is put to work: from a shipped folder, or straight from a study."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from runner.arms.arm import Arm
from runner.arms.baselines import baselines_in, fit, load_fitted
from runner.arms.brief import ArmBrief
from runner.arms.build import build_arm
from runner.arms.examples import ShownCase
from runner.arms.privacy import hash_key, not_approved
from runner.arms.shipped import ShippedArm
from runner.providers.catalog import Catalog, marked_name
from specs.cases.case_labels import ScoredQuestion
from specs.errors import UserError
from specs.files.policy_folder import (
    CODE,
    POLICY_FILE,
    Evidence,
    Profile,
    fingerprint,
    read_policy,
)
from specs.files.study import DataSpec
from specs.files.study_lock import short_hash

_VERSION_CHARS = 12


@dataclass(frozen=True, slots=True, kw_only=True)
class Deployment:
    name: str
    brief: ArmBrief
    arm: Arm
    data: DataSpec = field(default_factory=DataSpec)
    path: Path | None = None
    """The file that a sensitive one keeps its key beside."""
    evidence: Evidence | None = None
    edits: Sequence[str] = ()
    """The parts that differ from what was measured."""
    version: str | None = None
    """A shipped folder's version: the same for a copy, and for the same run shipped again."""

    @property
    def agreement(self) -> float | None:
        """What its verdict promises of its agreement with the arm that it replaces."""
        return self.evidence.verdict.agreement if self.evidence and self.evidence.verdict else None

    @property
    def expected(self) -> Profile | None:
        return self.evidence.expected if self.evidence and not self.edits else None

    def hash_key(self) -> bytes:
        return hash_key(self.path) if self.path and self.data.sensitive else b""

    def cautions(self) -> Iterator[str]:
        if self.edits:
            yield (
                f"The policy was edited after it was measured ({', '.join(self.edits)}), so its "
                "evidence no longer holds: measure it again."
            )
        given = self.evidence.verdict if self.evidence else None
        if given and given.verdict != "yes":
            yield (
                f"The verdict on this policy was {given.verdict}, so it is not shown to be good "
                "enough."
            )
        if self.evidence and self.evidence.simulated:
            yield (
                "The policy was measured on simulated answers, which say nothing about the real "
                "models."
            )

    def check_use(self, arms: Sequence[Arm], *, simulated: bool, allow_simulated: bool) -> None:
        if self.evidence and self.evidence.simulated and not (simulated or allow_simulated):
            raise UserError(
                "this policy was measured on simulated answers, which say nothing about the real "
                "models: measure it on a real run, try it with --simulate, or add --allow-simulated"
            )
        check_use(arms, self.data, simulated=simulated)


def check_use(arms: Sequence[Arm], data: DataSpec, *, simulated: bool) -> None:
    """Refuse a model that may not see the data, and a real run on simulated thresholds."""
    for arm in arms:
        for model in arm.models if data.sensitive and not simulated else ():
            if model not in data.approved_routes:
                raise UserError(not_approved(model))
        for entry in arm.measured:
            entry.check_use(simulated=simulated)


def load_shipped(folder: Path, catalog: Catalog) -> Deployment:
    """The `catalog` must already hold the folder's models."""
    policy, evidence = read_policy(folder)
    brief = ArmBrief(
        questions={name: ScoredQuestion.of(name, spec) for name, spec in policy.questions.items()},
        state=policy.state,
        images=policy.images,
        scale_images=policy.scale_images,
        catalog=catalog,
        arms=policy.arms,
        fitted=load_fitted(folder),
        examples={
            arm: [ShownCase(each.state, each.labels) for each in examples]
            for arm, examples in policy.examples.items()
        },
        folder=folder / CODE,
        gate=policy.gate,
        redact=policy.data.redact,
        policy=policy.policy_text,
        settled=policy.thresholds,
    )
    brief = with_untrained(brief, policy.arm)
    arm = build_arm(policy.arm, brief)
    was, now = evidence.fingerprint, fingerprint(policy, folder, outside_code(arm))
    return Deployment(
        name=policy.name,
        brief=brief,
        arm=arm,
        data=policy.data,
        path=folder / POLICY_FILE,
        evidence=evidence,
        edits=[name for name in was | now if was.get(name) != now.get(name)],
        version=short_hash([sorted(now.items()), evidence.run])[:_VERSION_CHARS],
    )


def load_as_arm(folder: Path, catalog: Catalog) -> ShippedArm:
    """The folder as an arm of a run. A model that it pins unlike `catalog` gets its own name."""
    pinned = read_policy(folder)[0].models
    own = catalog.with_pinned(pinned)
    deployment, models = load_shipped(folder, own), {}
    for name in dict.fromkeys([*deployment.arm.models, *pinned]):
        model = models[name] = own.get(name)
        if name not in catalog or marked_name(catalog.get(name)) != marked_name(model):
            group = model.limit_group or name
            models[name] = msgspec.structs.replace(
                model, name=marked_name(model), limit_group=group
            )
    return ShippedArm(
        arm=deployment.arm,
        version=deployment.version or "",
        screened=deployment.brief.state,
        models=models,
    )


def with_untrained(brief: ArmBrief, name: str) -> ArmBrief:
    """With every baseline of this arm that is not yet fitted, fitted on no cases."""
    waiting = baselines_in(build_arm(name, brief)).values()
    fitted = {each.name: fit(each, {}) for each in waiting if each.name not in brief.fitted}
    return replace(brief, fitted={**brief.fitted, **fitted})


def outside_code(arm: Arm) -> dict[str, str]:
    answerers = {each.name: each.answerer for each in (arm, *arm.members)}
    own = {f"code of {name}": each.code for name, each in answerers.items() if each.is_users_code}
    return {name: code for name, code in own.items() if code} | arm.imported_code()
