"""Collects batches, with each step in the journal before it is taken.

A batch is `submitting`, then `waiting`, and ends as `collected`, as `refused` (it never ran) or as
`lost` (answers were paid for and cannot be had). Then what the provider holds of it is deleted.
"""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from runner.engine.calls import Attempt
from runner.providers.base import Reply
from runner.providers.batches import BATCH_PRICE_FACTOR
from runner.providers.batches.base import RemoteBatch
from runner.runs.batches.books import ArrivedReply, Batch, BatchBooks, Spool
from runner.runs.batches.sender import WAITS_BETWEEN_TRIES_S, BatchClient, BatchSender
from runner.runs.run import Run
from specs.errors import shortened

APPEARS_WITHIN_S = 120.0
"""How long a batch whose reply was lost may take to show in its provider's list."""
OVERDUE_S = 25 * 3600.0
"""The vendors end a batch after a day. Azure does not, so we cancel it."""
CANCELS_WITHIN_S = 3600.0
SMALL_LOSS = 0.1
"""The share of a batch that is asked again without a stop."""


@dataclass(slots=True, eq=False)
class _FetchedResults:
    """What has come of a batch that has ended."""

    batch: Batch
    remote: RemoteBatch | None = None
    """None if the provider no longer knows it."""
    lines: set[str] = field(default_factory=set)
    answers: set[str] = field(default_factory=set)
    """The lines that were paid for."""
    new_usd: float = 0.0

    @property
    def answers_missing(self) -> int:
        """The answers lacking, by the provider's counts. With none, every request may be billed."""
        remote, requests = self.remote, self.batch.requests
        lines = requests if remote is None or remote.lines is None else remote.lines
        answers = lines if remote is None or remote.answers is None else remote.answers
        return max(0, min(lines - len(self.lines), answers - len(self.answers)))


class BatchDesk:
    def __init__(self, run: Run, spool: Spool) -> None:
        self._run, self._spool, self._books = run, spool, BatchBooks(run)
        self._client = BatchClient(run, self._books)
        self.sender = BatchSender(run, spool, self._books, self._client)
        self._fetched: list[_FetchedResults] = []
        self._answers_fetched = 0
        self._cancelled_at: dict[str, float] = {}

    @property
    def pending(self) -> list[Batch]:
        return self._books.pending

    def close(self) -> None:
        self._client.close()

    async def cancel(self) -> None:
        """What has run is still paid for, and so is still collected."""
        for batch in list(self._books.pending):
            if batch.remote_id is None:
                await self._search(batch)
            if batch.remote_id and batch.state == "waiting":
                await self._cancel(batch, batch.remote_id)

    async def _cancel(self, batch: Batch, remote_id: str) -> None:
        """The request may be refused because the batch has ended, which the next look shows."""
        self._cancelled_at[batch.batch] = time.monotonic()
        await self._client.try_briefly(
            batch.model, partial(self._client.api(batch.model).cancel, remote_id)
        )

    async def look(self) -> None:
        """Fetch the results of the batches that have ended."""
        for batch in list(self._books.pending):
            if batch.remote_id is None:
                await self._search(batch)
            if batch.remote_id:
                await self._look_at(batch, batch.remote_id)

    async def _look_at(self, batch: Batch, remote_id: str) -> None:
        remote = await self._client.ask(
            batch.model, partial(self._client.api(batch.model).poll, remote_id)
        )
        if remote is None or remote.has_ended:
            await self._fetch(batch, remote_id, remote)
        elif (cancelled_at := self._cancelled_at.get(batch.batch)) is None:
            if _age_s(batch) > OVERDUE_S:
                self._run.notify(f"batch {remote_id} is over a day old, so it is cancelled")
                await self._cancel(batch, remote_id)
            elif batch.state == "lost":
                self._books.accept(batch, remote_id)
        elif time.monotonic() - cancelled_at > CANCELS_WITHIN_S:
            self._settle(self._stored_of(batch))

    async def _search(self, batch: Batch) -> None:
        api = self._client.api(batch.model)
        known_ids = {each.remote_id for each in self._books.batches if each.remote_id}
        age_s = _age_s(batch)
        look = partial(api.search, batch.batch, batch.requests, batch.submitted_at, known_ids)
        search = await self._client.ask(batch.model, look)
        if search.found:
            self._books.accept(batch, search.found.id)
        elif search.is_conclusive and age_s > self._client.as_fast_as(api, APPEARS_WITHIN_S):
            if search.may_be_lost or batch.state == "lost":
                self._settle(_FetchedResults(batch))
            else:
                self._books.refuse(batch)
                self._books.pending.remove(batch)

    def _stored_of(self, batch: Batch) -> _FetchedResults:
        used = self._books.used_already(batch)
        paid = {name for name, was_paid in used.items() if was_paid}
        return _FetchedResults(batch, lines=set(used), answers=paid)

    async def _fetch(self, batch: Batch, remote_id: str, remote: RemoteBatch | None) -> None:
        api, fetched = self._client.api(batch.model), self._stored_of(batch)
        for wait_s in (*WAITS_BETWEEN_TRIES_S, None):
            if remote:
                fetched.remote = remote
                await self._client.ask(batch.model, partial(self._download, fetched, remote))
            if wait_s is None or not fetched.answers_missing:
                break
            await asyncio.sleep(self._client.as_fast_as(api, wait_s))
            remote = await self._client.ask(batch.model, partial(api.poll, remote_id))
            if remote and not remote.has_ended:
                return
        self._settle(fetched)

    def _download(self, fetched: _FetchedResults, remote: RemoteBatch) -> None:
        """It runs in a thread, and passes over the lines that it has from an earlier try."""
        batch = fetched.batch
        api = self._client.api(batch.model)
        for custom_id, reply in api.results(remote):
            of_batch, _, name = custom_id.rpartition("-")
            if of_batch != batch.batch or name in fetched.lines:
                continue
            if reply and api.is_simulated:
                reply = Reply(reply.status, {**reply.headers, "x-simulated": "true"}, reply.body)
            self._spool.add(name, _arrived(batch, reply))
            fetched.lines.add(name)
            if reply and reply.status < 300:
                cost_usd = api.provider.account(reply).cost_usd
                most_usd = batch.most_usd_each
                fetched.new_usd += most_usd if cost_usd is None else cost_usd * BATCH_PRICE_FACTOR
                fetched.answers.add(name)

    def _settle(self, fetched: _FetchedResults) -> None:
        """Count what the batch cost. Its row waits until the items have taken its results."""
        batch, missing = fetched.batch, fetched.answers_missing
        left_usd = max(0.0, self._books.counted_usd(batch) - fetched.new_usd)
        batch.written_off_usd = min(left_usd, missing * batch.most_usd_each) if missing else None
        batch.answers_lost = missing or None
        self._books.count(batch, batch.written_off_usd or 0.0, answers_usd=fetched.new_usd)
        unanswered = [
            name for name in self._spool.take_sent(batch.batch) if name not in fetched.lines
        ]
        if not (fetched.remote and fetched.remote.error):
            for name in unanswered:  # So that this round counts as one of their tries.
                self._spool.add(name, _arrived(batch, None))
        self._books.pending.remove(batch)
        self._books.kept_for_now.add(batch.batch)
        self._answers_fetched += len(fetched.answers)
        self._fetched.append(
            _FetchedResults(batch, fetched.remote)
        )  # Its lines would fill the memory.

    @property
    def has_results(self) -> bool:
        return bool(self._fetched)

    async def close_round(self) -> None:
        """Every item has had its chance at the results that were fetched."""
        halt = self._run.halt
        unclaimed = sum(1 for each in self._spool.take_the_rest() if self._record_unclaimed(*each))
        fetched, self._fetched = self._fetched, []
        answers, self._answers_fetched = self._answers_fetched, 0
        self._books.sync()
        ended = [each.batch for each in fetched]
        self._books.kept_for_now.difference_update(batch.batch for batch in ended)
        newly_lost = [batch for batch in ended if batch.answers_lost and batch.state != "lost"]
        for each in fetched:
            self._close(each.batch, each.remote)
        if newly_lost:
            self._tell_of_losses(newly_lost)
        if unclaimed > answers / 2:
            halt.stop_after_round(
                f"no item asked again for {unclaimed:,} answers of its batch. An arm must ask the "
                "same each time that it is given a case: mend it, or add --no-batch-api"
            )
        await self._client.delete_what_has_ended()
        await self.sender.learn_from([(each.batch, each.remote) for each in fetched])

    def _close(self, batch: Batch, remote: RemoteBatch | None) -> None:
        if remote and remote.error:
            batch.state = "refused"
            if not remote.is_queue_full:
                self._run.halt.stop_after_round(f"{batch.model} rejected a batch: {remote.error}")
        else:
            batch.state = "lost" if batch.answers_lost else "collected"
        self._books.write(batch)

    def _tell_of_losses(self, lost: list[Batch]) -> None:
        answers = sum(batch.answers_lost or 0 for batch in lost)
        usd = sum(batch.written_off_usd or 0 for batch in lost)
        names = shortened([batch.remote_id or batch.batch for batch in lost], 3)
        loss = (
            f"the provider no longer has {answers:,} of the results of {names}, so they are "
            f"written off as spent{f' (${usd:.4g})' if usd else ''}"
        )
        if answers <= SMALL_LOSS * sum(batch.requests for batch in lost):
            self._run.notify(f"{loss}, and asked again")
            return
        self._books.kept_for_now.update(batch.batch for batch in lost)
        if self._run.halt.after_round:
            self._run.notify(loss)
        self._run.halt.stop_after_round(
            f"{loss}. If the key or its workspace has changed, change it back. A resume looks "
            "once more, and then asks again"
        )

    def _record_unclaimed(self, name: str, arrived: ArrivedReply) -> bool:
        """An answer that no item claimed was paid for, so it counts in the run's spend."""
        if arrived.reply is None or arrived.reply.status >= 300:
            return False
        reading = self._client.api(arrived.model).provider.account(arrived.reply)
        cost_usd = reading.cost_usd and reading.cost_usd * BATCH_PRICE_FACTOR
        attempt = Attempt(
            unit="",
            arm="",
            step="unclaimed",
            model=arrived.model,
            request_hash=name,
            occurrence=0,
            part=0,
            attempt=1,
            final=False,
            outcome="cancelled",
            started_at=arrived.submitted_at,
            input_tokens=reading.input_tokens,
            output_tokens=reading.output_tokens,
            cost_usd=cost_usd,
            charged_usd=cost_usd,
            batch=arrived.batch,
        )
        self._run.append("attempts", attempt)
        return True


def _age_s(batch: Batch) -> float:
    return (datetime.now(UTC) - batch.submitted_at).total_seconds()


def _arrived(batch: Batch, reply: Reply | None) -> ArrivedReply:
    return ArrivedReply(
        batch=batch.batch, model=batch.model, submitted_at=batch.submitted_at, reply=reply
    )
