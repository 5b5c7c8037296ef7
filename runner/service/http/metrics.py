"""What `/metrics` tells Prometheus. The counts are of all workers together."""

import os
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from runner.service.decision import PolicyDecision
from runner.service.policy import Health

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
"""Where the library keeps the counts of several workers."""

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_OUR_REASONS = frozenset(
    """budget error high_impact invalid_reply no_match no_measure overloaded person review_chosen
    timeout under_threshold unfamiliar version_mismatch""".split()  # noqa: SIM905
)


class ServerMetrics:
    def __init__(self) -> None:
        self._counts = counts = CollectorRegistry()
        labels = ("policy_version", "question", "outcome", "reason", "decided_by")
        self._decisions = Counter("runner_decisions", "Decisions made.", labels, registry=counts)
        self._seconds = Histogram(
            "runner_decision_seconds", "The time of a case.", buckets=_SECONDS, registry=counts
        )
        self.refused = Counter(
            "runner_refused_requests", "Requests that got an error.", ["status"], registry=counts
        )
        self.reloads = Counter(
            "runner_reloads", "Reloads, by each worker.", ["result"], registry=counts
        )
        self._dropped = Counter(
            "runner_dropped", "Records not logged, and shadows or audits shed.", registry=counts
        )
        self._dropped_so_far = 0

    def count(self, decisions: dict[str, PolicyDecision]) -> None:
        for question, each in decisions.items():
            reason = each.reason or ""
            if reason and reason not in _OUR_REASONS:
                reason = "arm"  # An arm's own reason may be any text, even the case's.
            stage = each.decided_by or ""
            self._decisions.labels(each.policy_version, question, each.outcome, reason, stage).inc()
        self._seconds.observe(each.time_ms / 1000)

    def note_dropped(self, dropped: int) -> None:
        self._dropped.inc(max(0, dropped - self._dropped_so_far))
        self._dropped_so_far = dropped

    def text(self, health: Health) -> bytes:
        self.note_dropped(health.dropped)
        shown = CollectorRegistry()
        shown.register(_Gauges(health))
        if FOLDER_VARIABLE in os.environ:
            MultiProcessCollector(shown)  # type: ignore[no-untyped-call]
        else:
            shown.register(self._counts)
        return generate_latest(shown)


class _Gauges(Collector):
    def __init__(self, health: Health) -> None:
        self._health = health

    def collect(self) -> Iterator[Metric]:
        health = self._health
        info = GaugeMetricFamily("runner_policy", "The version at work.", labels=["policy_version"])
        info.add_metric([health.policy_version], 1)
        yield info
        has_fallen_back = health.status == "fallen_back"
        for name, meaning, value in (
            ("fallen_back", "1 once the audit shows the promise broken.", has_fallen_back),
            ("audited_cases", "Cases that this version's audit has judged.", health.audited),
            ("audit_disagreements", "Those that the last stage differs on.", health.disagreed),
            ("spent_today_usd", "Spend in this UTC day.", health.spent_today_usd),
            ("daily_budget_usd", "The cap on it.", health.daily_budget),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"runner_{name}", meaning, float(value))
