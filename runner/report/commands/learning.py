"""What `learn` says."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from policy.live_audit import DEFAULT_SHARE as AUDITED_SHARE
from policy.routes import PERSON
from policy.verdict.checks import deciding
from runner.analysis.verdict import Verdict
from runner.output import figures
from runner.output.commands import command_line
from runner.output.display import Displayable
from runner.output.document import Finding, Section, sentences
from runner.output.tables import FOR_PEOPLE, table
from runner.report.commands.verdict import record, tries
from runner.report.commands.verdict.advice import next_step
from runner.report.commands.verdict.checks import detail, promised
from runner.report.commands.verdict.saving import period


class _RunEnded(Protocol):
    @property
    def run(self) -> str: ...
    @property
    def status(self) -> str: ...
    @property
    def store(self) -> Path: ...


class _Folder(Protocol):
    @property
    def path(self) -> Path: ...
    @property
    def warnings(self) -> list[str]: ...


@dataclass(frozen=True, kw_only=True, repr=False)
class Learned(Displayable):
    result: _RunEnded
    """The run that tested the student."""
    log: str
    """The run that holds the log."""
    warnings: list[str]
    notes: list[str]
    verdict: Verdict | None = None
    """None if the run was stopped."""
    shipped: _Folder | None = None

    @property
    def run(self) -> str:
        return self.result.run

    @property
    def passed(self) -> bool:
        return bool(self.verdict and self.verdict.passed)

    @property
    def policy(self) -> str | None:
        return self.verdict.policy if self.verdict and self.passed else None

    @property
    def path(self) -> Path | None:
        return self.shipped.path if self.shipped else None

    @property
    def local_share(self) -> float:
        """The share of the cases that the policy answers itself. 0 without a yes."""
        return self.verdict.after.stage_shares[0] if self.verdict and self.passed else 0.0

    def summary(self) -> Section:
        return self.written_as("table")

    def written_as(self, output_format: str) -> Section:
        if (verdict := self.verdict) is None:
            resume = command_line("resume", self.run, store=self.result.store)
            return Section(
                problems=[f"Run {self.run} is {self.result.status}. Go on with: {resume}"]
            )
        section = Section(simulated=verdict.simulated, missed_check=not self.passed)
        section.findings = [self._yes(verdict) if self.passed else self._not_yes(verdict)]
        if output_format not in FOR_PEOPLE:
            own = {
                "run": self.run,
                "local_share": self.local_share,
                "output": self.path and str(self.path),
            }
            section.add(table("Verdict", [record(verdict) | own]))
        section.warnings = [*self.warnings, *(self.shipped.warnings if self.shipped else ())]
        section.note(*self.notes, *tries(verdict))
        section.next_steps.append(self._next_step(verdict))
        return section

    def _yes(self, verdict: Verdict) -> Finding:
        teacher, share = verdict.replaces, figures.percent(self.local_share).text
        rest = "review" if teacher == PERSON else teacher
        whose = "a person's" if teacher == PERSON else f"that of {teacher}"
        claim = (
            f'Yes: "{verdict.policy}" answers {share} of the cases locally, and sends the rest to '
            f"{rest}."
        )
        if verdict.simulated:
            claim = f"Learn from real answers before you decide: this log is simulated. {claim}"
        bound = (
            f"With {round(100 - verdict.risk * 100, 1):g}% confidence, its answer is {whose} on at "
            f"least {promised(verdict.goal.agreement or 0)} of cases like these."
        )
        caveat = "That is agreement, not accuracy: where the log is wrong, the policy is too."
        overall = detail(deciding(verdict.checks), verdict)
        by_label = (
            detail(check, verdict)
            for check in verdict.checks
            if check.name == "min_recall" or (check.name == "each_label" and check.missed)
        )
        outlook = self._saving(verdict), self._longer(verdict)
        return Finding(claim, sentences(overall, *by_label, bound, caveat, *outlook))

    def _saving(self, verdict: Verdict) -> str:
        if verdict.replaces == PERSON:
            return f"People would see {figures.percent(verdict.after.to_people).text} of the cases."
        if verdict.saving_usd:
            usd, before = verdict.saving_usd, (verdict.before.cost_usd or 0) * verdict.volume
            return (
                f"For {period(verdict)}, it saves {verdict.asked.money.phrase(usd)} "
                f"({figures.percent(usd / before).text} of the cost), allowing for the live audit."
            )
        spared = figures.percent(self.local_share * (1 - AUDITED_SHARE)).text
        return f"It saves {spared} of the calls to {verdict.replaces}, allowing for the live audit."

    def _longer(self, verdict: Verdict) -> str:
        share = verdict.share_with_twice
        if share is None:
            return "A log twice as long would likely still be too short."
        if self.passed and share < self.local_share + 0.005:
            return "A log twice as long would add only what the student learns from it."
        return (
            f"A log twice as long would likely let it answer {figures.percent(share).text} or more."
        )

    def _not_yes(self, verdict: Verdict) -> Finding:
        check = deciding(verdict.checks)
        share = figures.percent(verdict.after.stage_shares[0]).text
        agreement = promised(verdict.goal.agreement or 0)
        if verdict.verdict == "no":
            claim = (
                f"No: the student learnt too little from this log to keep {agreement} agreement."
            )
        else:
            claim = f"Undecided: this log cannot show that the student keeps {agreement} agreement."
        tried = f"It was tried on just the {share} of the cases that it is surest of."
        longer = (
            self._longer(verdict) if verdict.verdict != "no" and check.name != "complete" else None
        )
        return Finding(
            claim, sentences(tried, detail(check, verdict), longer, "Nothing was shipped.")
        )

    def _next_step(self, verdict: Verdict) -> str:
        if self.path:
            files = ("--cases", "new.csv", "--output", "decided.csv")
            flags = ["--simulate"] if verdict.simulated else []
            apply = command_line("apply", str(self.path), *files, *flags, store=self.result.store)
            return f"Wrote {self.path}. Next: {apply}"
        if self.passed:
            return next_step(verdict)
        if deciding(verdict.checks).name == "complete":
            return "Next, get the answers that the log lacks, or remove rows that were never asked."
        report = command_line("report", self.run, store=self.result.store)
        return f"Next, try a longer log or a lower --agreement. To see where they differ: {report}"
