"""A verdict, in a few sentences that a manager can forward."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from policy.verdict.board import Load
from policy.verdict.checks import VerdictCheck, deciding
from runner.analysis.verdict import USUAL_MAX_ERROR, Tested
from runner.output import figures
from runner.output.commands import command_line
from runner.output.display import Analysed
from runner.output.document import Finding, Section, counted, listed, sentences
from runner.output.tables import FOR_PEOPLE, Row, Shown, Table, table
from runner.report.commands.routing import assumption, gap_notes
from runner.report.commands.shared import Money, label_set_notes, section_about, split_warnings
from runner.report.commands.verdict_checks import detail, percent, promised, replaced_name, title
from specs.cases.case_file import GOLD

USUAL_VOLUME = 1000
_USUAL_LABELS = 200


@dataclass(frozen=True, kw_only=True, repr=False)
class Verdict(Tested, Analysed):
    money: Money
    monthly_cases: int | None
    options: Mapping[str, object]
    """What was asked, as the keywords of `Result.verdict`."""
    store: Path
    is_recorded: bool = True
    without_model: Sequence[str] = ()
    """The policy's imported arms that stand for no model, and so could answer no new case."""

    @property
    def volume(self) -> int:
        return self.monthly_cases or USUAL_VOLUME

    @property
    def saving_usd(self) -> float | None:
        """On `volume` cases. None for a no, and where a cost is unknown."""
        return None if self.verdict == "no" else self._saving_usd(self.after)

    def written_as(self, output_format: str) -> Section:
        section = section_about(self.about)
        if output_format not in FOR_PEOPLE:
            section.add(table("Verdict", [self.record()]))
        section.add(*self.tables())
        section.note(*self.notes())
        if self.passed and (self.saving_usd or 0) < 0:
            section.warnings.append(f"It is good enough, but costs more than {self.replaces}.")
        section.findings = [self.finding(), *map(Finding, self.consequences())]
        section.next_steps.append(self.next_step())
        section.missed_check = not self.passed
        return section

    def record(self) -> Row:
        unseen = self.unseen if self.unseen and self.unseen.cases else None
        return {
            "verdict": self.verdict,
            "policy": self.policy,
            "difference": self.difference,
            "ci_low": self.ci_low,
            "ci_high": self.ci_high,
            "saving_usd": self.saving_usd,
            "volume": self.volume,
            "replaces": self.replaces,
            "margin": self.goal.margin,
            "max_error": self.goal.max_error,
            "unseen_error": unseen and unseen.mean,
            "unseen_error_high": unseen and unseen.interval(self.risk)[1],
            "cases": self.cases,
            "more_cases": self.more_cases,
            "stage_shares": list(self.after.stage_shares),
            "left_to_people": self.after.to_people,
            "assumed": self.assumed,
            "look": self.look,
            "study": self.about.study,
            "question": self.question,
            "label_set": self.label_set,
            "cohort": self.cohort,
            "groups": self.groups,
            "agreement": self.agreement,
            "min_agreement": self.goal.agreement,
            "risk": self.risk,
            "checks": [
                {
                    "name": c.name,
                    "question": c.question,
                    "status": c.status,
                    "detail": detail(c, self),
                }
                for c in self.checks
            ],
        }

    def finding(self) -> Finding:
        """It leads with the check that decided."""
        first = deciding(self.checks)
        also = [c for c in self.checks if c.question == first.question and c is not first]
        wanted = ("overall", "min_recall", "each_label") if self.passed else ("overall",)
        also = [c for c in also if c.name in wanted and (c.name != "each_label" or c.missed)]
        if self.most_accurate:
            return Finding(self._headline(), self._threshold())
        if first.name == "fair_labels" and first.reason in ("own_answers", "corrected"):
            return Finding(self._headline(), self._said(first))
        evidence = [self._said(first), *(detail(check, self) for check in also), self._scores()]
        return Finding(self._headline(), sentences(*evidence, self._settling()))

    def consequences(self) -> list[str]:
        """Who would decide, what that saves, and what more labels would."""
        if self.verdict == "no" or deciding(self.checks).name not in ("overall", "min_recall"):
            return []
        return [each for each in (self._shares(), self._saving(), self._further()) if each]

    def tables(self) -> list[Table]:
        checks = [
            {"check": title(each, self), "result": each.status, "why": detail(each, self)}
            for each in self.checks
        ]
        loads = [
            self._load("before", self.replaces, self.before),
            self._load("after", self.policy, self.after),
        ]
        losses = [
            {
                "of": each.of,
                "name": each.name,
                "cases": each.cases,
                "before": figures.percent(each.replaced_accuracy),
                "after": figures.percent(each.policy_accuracy),
            }
            for each in self.losses
        ]
        errors = [
            {
                "label": each.label,
                "answer": each.answer,
                "cases": each.cases,
                "for example": Shown(each.examples, ", ".join(each.examples)),
            }
            for each in self.unseen_errors
        ]
        if self.most_accurate:
            return []
        mistakes = "differences" if self.is_of_agreement else "errors"
        found = (
            table("Checks", checks),
            table(f"For {self.period}", loads if self.consequences() else []),
            table("Where it loses most", losses),
            table(f"Commonest {mistakes} that no person would see", errors),
        )
        return [each for each in found if each]

    def notes(self) -> Iterator[str]:
        if self.most_accurate:
            return
        yield self._method()
        yield from (each for each in split_warnings(self.parts) if "train split" in each)
        if self.groups < self.cases:
            yield (
                f"Copies, and texts that differ only in numbers, count as one, as do the cases of "
                f"a named group: these are {counted(self.groups, 'independent case')}. `runner "
                "eval --group COLUMN` names the groups."
            )
        yield from self.tries()
        yield from self._scope()
        yield from assumption(self.assumed_person)
        if max(self.before.reviewed, self.after.reviewed):
            if not self.is_review_timed and not self.assumed:
                yield (
                    f"A person is assumed to take {self.review.seconds:g} s over each answer that "
                    "fails or is held for review: --person-seconds changes that."
                )
            if self.review.hourly_usd is None:
                yield "The cost leaves out that review: --hourly-rate prices it."
        yield from gap_notes(self.gaps)
        if self.about.time_scale != 1:
            yield (
                f"The simulator ran {self.about.time_scale:g} times faster than real, and so did "
                "its times."
            )

    def command(self, **changed: object) -> str:
        """The one that asks for this very verdict, but for what is changed."""
        flags = []
        for name, value in {**self.options, **changed}.items():
            if isinstance(value, Mapping):
                value = [f"{key}={each}" for key, each in value.items()]
            for each in value if isinstance(value, list) else [value]:
                flags += [f"--{name.replace('_', '-')}", str(each)]
        return command_line("verdict", self.run, *flags, store=self.store)

    def next_step(self) -> str:
        def command(*words: str) -> str:
            return command_line(*words, store=self.store)

        run, first = self.run, deciding(self.checks)
        which = ["--study", str(self.options["study"])] if "study" in self.options else []
        if self.simulated:
            return "Next, run the real models: repeat the run with your keys, and no --simulate."
        if self.most_accurate:
            bounded = self.command(max_error=USUAL_MAX_ERROR)
            return f"Next, test it with the share of errors that you can bear: {bounded}"
        if self.passed and self.is_at_work:
            switch = (
                "switch from shadow() to decide(), and " if "current" in self.gaps.cases else ""
            )
            return f"Next, {switch}keep watching it: {command('drift', run)}"
        if self.passed and self.is_imported and not self.has_text:
            return "To ship it, import their text too: `runner import results --column text=NAME`."
        if self.passed and self.without_model:
            return (
                f"To ship it, name a live model for {listed(self.without_model)}: import again "
                f"with `runner import results` and --model {self.without_model[0]}=MODEL."
            )
        if self.passed and not self.is_recorded:
            return f"Next, record this verdict, which `runner ship` then acts on: {self.command()}"
        if self.passed:
            ship = command("ship", run, *which, "--policy", self.policy, "--output", "shipped")
            return f"Next: {ship}"
        if self.verdict == "no":
            return f"Next, read the cases that it gets wrong: {command('report', run)}"
        if self.about.status != "done" and "current" not in self.gaps.cases:
            return f"Next, finish the run: {command('resume', run, *self.resume_flags)}"
        if first.name == "complete" and (first.missed or self.is_imported):
            return "Next, get the missing answers, and ask again."
        if first.name == "complete":
            return f"Next, ask the failed cases again: {command('resume', run, '--retry-errors')}"
        if first.losses and not first.losses.cases:
            return f"Next, see why every case goes to review: {command('report', run)}"
        if not self.goal.needs_labels and not self.goal.min_recall:
            return "Next, run more cases, or ask for a lower --agreement."
        label = ["label", "--run", run, *which]
        if self._needs_disagreements():
            pick = command(*label, "--by", "disagreement", "--pick", str(self.to_label))
            return f"Next, label where the arms differ, and ask again: {pick}"
        if self.sampling == "disagreements" and first.name != "fair_labels":
            return "Next, run more cases, and label their disagreements too."
        if first.name == "fair_labels" or self.labelled < self.decided:
            wanted = (
                _USUAL_LABELS
                if first.name == "fair_labels"
                else self.labelled + _roughly(self.more_cases or _USUAL_LABELS)
            )
            return f"Next, label a fair sample: {command(*label, '--pick', str(wanted))}"
        return "Next, label more cases, and run the study again."

    def _headline(self) -> str:
        policy = f'"{self.policy}"'
        is_compared = self.goal.margin is not None or self.goal.agreement is not None
        if self.assumed and not (is_compared and self.replaces == "person"):
            policy += ", with an assumed person,"
        aim = f"replace {replaced_name(self)}" if is_compared else "decide these cases"
        claim = {
            "yes": f"Yes: {policy} can {aim}.",
            "no": f"No: {policy} cannot {aim}.",
            "undecided": f"Undecided: this run cannot show whether {policy} can {aim}.",
        }[self.verdict]
        if self.verdict == "no" and self.is_of_agreement:
            claim = f"No: {policy} does not agree with {self.replaces} well enough to replace it."
        if best := self.most_accurate:
            claim = (
                f"Nothing to save: every arm is free. {best.policy} is right most often, on "
                f"{percent(best.accuracy)} of {counted(best.cases, 'case')}."
            )
        if self.simulated:
            answer, _, rest = claim.partition(":")
            lead = "Run the real models before you decide."
            return f"{lead} On these simulated answers, {answer.lower()}:{rest}"
        return claim

    def _threshold(self) -> str:
        bound = promised(self.goal.max_error or USUAL_MAX_ERROR)
        if any(check.status != "passed" for check in self.checks[1:]):
            return f"No threshold is shown to keep the errors that no person sees within {bound}."
        return (
            f'With at most {bound} wrong where no person looks, "{self.policy}" decides the most: '
            f"{figures.percent(1 - self.after.to_people).text} of the cases."
        )

    def _said(self, check: VerdictCheck) -> str:
        said = detail(check, self)
        return f"On {check.question}: {said}" if len(self.about.questions) > 1 else said

    def _scores(self) -> str | None:
        if self.is_of_agreement:
            if self.label_set and not self.goal.agreement:
                return (
                    f"The labels match the answers of {self.replaces}, so that is agreement, not "
                    "accuracy: where the two differ, either may be right."
                )
            return f"That is agreement, not accuracy: where {self.replaces} is wrong, it is too."
        if self.sampling == "disagreements":
            return f"That rests on {counted(self.labelled, 'label')}, among {self.cases:,} cases."
        if self.outcome is None or self.replaced is None:
            agreed = f"It gives the answer of {self.replaces} on {percent(self.agreement)}"
            return None if self.agreement is None else f"{agreed} of {self.cases:,} cases."
        if self.goal.margin is None:
            return None
        against = "" if self.label_set == GOLD else f", against the {self.label_set} labels,"
        of = f" of {self.question}" if len(self.about.questions) > 1 else ""
        return (
            f"On {counted(self.cases, 'case')}{of}{against} it was right on "
            f"{percent(self.outcome.accuracy)}, and {replaced_name(self)} on "
            f"{percent(self.replaced.accuracy)}."
        )

    def _settling(self) -> str | None:
        if self.verdict != "undecided" or deciding(self.checks).name == "complete":
            return None
        if self._needs_disagreements():
            return self._disagreements_to_label()
        if self.more_cases and self.sampling in ("fair", "disagreements"):
            kind = "labelled cases" if self.label_set and self.sampling == "fair" else "cases"
            return f"About {_roughly(self.more_cases):,} more {kind} would settle it."
        return None

    def _needs_disagreements(self) -> bool:
        is_only_a_margin = self.goal.max_error is None and not self.goal.min_recall
        is_lacking = self.sampling in ("none", "selective", "disagreements")
        done = self.labelled if self.sampling == "disagreements" else 0
        return is_only_a_margin and is_lacking and not self.assumed and self.to_label > done

    def _disagreements_to_label(self) -> str:
        which = "all" if self.to_label == self.disagreements else f"{self.to_label:,} of"
        return (
            f"Labels on {which} the {counted(self.disagreements, 'disagreement')} would show how "
            f"much {self.route.arms[0]} can take."
        )

    def _further(self) -> str | None:
        if self.passed and len(self.route.stages) > 1 and self._needs_disagreements():
            pick = ("--by", "disagreement", "--pick", str(self.to_label))
            label = command_line("label", "--run", self.run, *pick, store=self.store)
            return f"{self._disagreements_to_label()} To make them: {label}"
        if self.prospect:
            load, kind = self.prospect.load, "labelled cases" if self.label_set else "cases"
            usd = self._saving_usd(load)
            saves = f", and saves {self.money.phrase(usd)}" if usd and usd > 0 else ""
            return (
                f"About {_roughly(self.prospect.more_cases):,} more {kind} would likely prove "
                f'"{self.prospect.policy}", in which {self.route.arms[0]} takes '
                f"{figures.percent(load.stage_shares[0]).text}{saves}."
            )
        if self.passed and (stop := self.stopped_at):
            check = deciding(stop.checks)
            if check.name != "overall":
                return f'"{stop.route}" would cost less, and does not pass. {self._said(check)}'
        return None

    def _shares(self) -> str:
        shares = _whole_percents(self.after.stage_shares)
        taken = [
            f"{' with '.join(stage.arms)} takes {share}"
            for stage, share in zip(self.route.stages, shares, strict=True)
        ]
        said = f"Of the cases, {listed(taken, most=20)}."
        if reviewed := self.after.reviewed:
            share = figures.percent(reviewed).text
            return f"{said} Those shares include the {share} that fail or are held for a person."
        return said if self.after.to_people else f"{said} A person would see none of them."

    def _saving_usd(self, after: Load) -> float | None:
        adds_review = after.to_people > self.before.to_people + 1e-12
        if adds_review and self.review.hourly_usd is None:
            return None
        if self.before.cost_usd is None or after.cost_usd is None:
            return None
        return (self.before.cost_usd - after.cost_usd) * self.volume

    def _saving(self) -> str:
        usd, before, after = self.saving_usd, self.before, self.after
        save, add = ("saves", "adds") if self.passed else ("would save", "would add")
        said = []
        if usd and usd > 0 and before.cost_usd:
            share = figures.percent(usd / self.volume / before.cost_usd).text
            said.append(f"{save} {self.money.phrase(usd)} ({share} of the cost)")
        elif usd:
            said.append(f"{add} {self.money.phrase(-usd)}")
        if before.person_seconds is not None and after.person_seconds is not None:
            hours = (before.person_seconds - after.person_seconds) * self.volume / 3600
            if abs(hours) > 1e-9:
                said.append(
                    f"{save if hours > 0 else add} {abs(hours):,.1f} hours of people's time"
                )
        if not said:
            return (
                "A cost is unknown, so the saving is too." if usd is None else "It saves no money."
            )
        basis = ", as people are assumed here" if self._assumes_times else ""
        text = f"For {self.period}, it {listed(said)}{basis}."
        if usd is None and after.to_people > before.to_people:
            text += " Review is not free, so no saving is claimed until --hourly-rate prices it."
        if usd and self.batch_priced:
            text += (
                f" That is at the batch price of {listed(self.batch_priced)}: live calls cost more."
            )
        return text

    @property
    def period(self) -> str:
        cases = f"{self.volume:,} cases"
        return f"a month of {cases}" if self.monthly_cases else cases

    @property
    def _assumes_times(self) -> bool:
        is_reviewed = bool(self.before.reviewed or self.after.reviewed)
        return self.assumed or (is_reviewed and not self.is_review_timed)

    def _load(self, when: str, policy: str, load: Load) -> Row:
        hours = None if load.person_seconds is None else load.person_seconds * self.volume / 3600
        text = "-" if hours is None else f"{hours:,.1f}"
        is_assumed = load.to_people and self._assumes_times
        return {
            "when": when,
            "decided by": policy,
            f"cost, {self.money.currency}": self.money.of(
                load.cost_usd and load.cost_usd * self.volume
            ),
            "mean time a case": figures.milliseconds(load.seconds and load.seconds * 1000),
            "left to people": figures.percent(load.to_people),
            "people's hours": Shown(hours, f"{text} (assumed)" if is_assumed else text),
        }

    def _method(self) -> str:
        where = "every case" if self.parts.score == "all" else f"the {self.parts.score} split"
        sure = f"Each bound holds with {round(100 - self.risk * 100, 1):g}% confidence."
        if self.tried is None:
            return (
                f"The policy was given, and tested on {where}. If those cases suggested it, this "
                f"flatters it. {sure}"
            )
        if any(stage.exceptions for stage in self.route.stages) and self.parts.same_cases:
            where = "the two thirds of the cases that did not set the answers' own thresholds"
        shared = f", and {self.shares} such sequences shared the risk" if self.shares > 1 else ""
        return (
            f"Policies were tested on {where}, from the most cautious to the cheapest, until one "
            f"did not pass{shared}. {sure}"
        )

    def tries(self) -> Iterator[str]:
        if self.try_number > 1:
            yield (
                f"This is try {self.try_number} at this promise on these cases, so it had to be "
                "shown more surely than the first. New cases start afresh."
            )
        elif self.earlier:
            yield (
                "This is not the first verdict on these cases: the store has "
                f"{counted(len(self.earlier), 'earlier one')}."
            )
        if self.passed and any(e.verdict == "yes" and e.run != self.run for e in self.earlier):
            yield (
                "Another run has a yes on these cases, and the risks of the two add up. If you "
                "keep the best of several runs, confirm it on new cases."
            )

    def _scope(self) -> Iterator[str]:
        yield from label_set_notes(self.defaulted if self.label_set else ())
        for each in self.older:
            yield (
                f"{each.arm} changed its version, so only {each.latest} is tested: "
                f"{counted(each.cases, 'earlier case is', 'earlier cases are')} left out."
            )
        if len(self.about.cohorts) > 1:
            yield f"This is of the cohort {self.cohort} alone: --cohort picks another."
        for cohort, check in self.other_cohorts.items():
            yield f"In the cohort {cohort}: {detail(check, self)}"


def _whole_percents(shares: Sequence[float]) -> list[str]:
    """They add up to 100: the largest takes what the others' rounding leaves."""
    texts = [figures.percent(share).text for share in shares]
    largest = shares.index(max(shares))
    others = sum(float(text[:-1]) for place, text in enumerate(texts) if place != largest)
    texts[largest] = f"{round(100 - others, 6):g}%"
    return texts


def _roughly(count: int) -> int:
    step = 10 ** max(0, len(str(count)) - 2)
    return int(-(-count // step) * step)
