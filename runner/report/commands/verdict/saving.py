"""Who would decide under a verdict's policy, and what that saves."""

from collections.abc import Sequence

from policy.verdict.board import CostPerCase
from runner.analysis.verdict import Verdict
from runner.output import figures
from runner.output.document import listed
from runner.output.tables import RoundedCell, Row


def shares(found: Verdict) -> str:
    percents = _whole_percents(found.after.stage_shares)
    taken = [
        f"{' with '.join(stage.arms)} takes {share}"
        for stage, share in zip(found.route.stages, percents, strict=True)
    ]
    said = f"Of the cases, {listed(taken, most=20)}."
    if reviewed := found.after.reviewed:
        share = figures.percent(reviewed).text
        return f"{said} Those shares include the {share} that fail or are held for a person."
    return said if found.after.to_people else f"{said} A person would see none of them."


def saving(found: Verdict) -> str:
    usd, before, after = found.saving_usd, found.before, found.after
    save, add = ("saves", "adds") if found.passed else ("would save", "would add")
    said = []
    if usd and usd > 0 and before.cost_usd:
        share = figures.percent(usd / found.volume / before.cost_usd).text
        said.append(f"{save} {found.asked.money.phrase(usd)} ({share} of the cost)")
    elif usd:
        said.append(f"{add} {found.asked.money.phrase(-usd)}")
    if before.person_seconds is not None and after.person_seconds is not None:
        hours = (before.person_seconds - after.person_seconds) * found.volume / 3600
        if abs(hours) > 1e-9:
            said.append(f"{save if hours > 0 else add} {abs(hours):,.1f} hours of people's time")
    if not said:
        return "A cost is unknown, so the saving is too." if usd is None else "It saves no money."
    basis = ", as people are assumed here" if _assumes_times(found) else ""
    text = f"For {period(found)}, it {listed(said)}{basis}."
    if usd is None and after.to_people > before.to_people:
        text += " Review is not free, so no saving is claimed until --hourly-rate prices it."
    if usd and found.batch_priced:
        text += (
            f" That is at the batch price of {listed(found.batch_priced)}: live calls cost more."
        )
    return text


def period(found: Verdict) -> str:
    cases = f"{found.volume:,} cases"
    return f"a month of {cases}" if found.asked.monthly_cases else cases


def load_row(found: Verdict, when: str, policy: str, load: CostPerCase) -> Row:
    hours = None if load.person_seconds is None else load.person_seconds * found.volume / 3600
    text = "-" if hours is None else f"{hours:,.1f}"
    is_assumed = load.to_people and _assumes_times(found)
    return {
        "when": when,
        "decided by": policy,
        f"cost, {found.asked.money.currency}": found.asked.money.of(
            load.cost_usd and load.cost_usd * found.volume
        ),
        "mean time a case": figures.milliseconds(load.seconds and load.seconds * 1000),
        "left to people": figures.percent(load.to_people),
        "people's hours": RoundedCell(hours, f"{text} (assumed)" if is_assumed else text),
    }


def _assumes_times(found: Verdict) -> bool:
    is_reviewed = bool(found.before.reviewed or found.after.reviewed)
    return found.assumed or (is_reviewed and not found.is_review_timed)


def _whole_percents(shares: Sequence[float]) -> list[str]:
    """They add up to 100: the largest takes what the others' rounding leaves."""
    texts = [figures.percent(share).text for share in shares]
    largest = shares.index(max(shares))
    others = sum(float(text[:-1]) for place, text in enumerate(texts) if place != largest)
    texts[largest] = f"{round(100 - others, 6):g}%"
    return texts
